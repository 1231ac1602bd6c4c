#include "codegen/gpu/cuda/nvrtc.h"

#include "codegen/gpu/cuda/nvrtc_api.h"
#include "codegen/gpu/cuda/toolkit.h"
#include "ir/support/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct NvrtcApi {
#define X(member, symbol, parameters) nvrtcResult(*member) parameters; // NOLINT(*-parentheses)
  NVRTC_FUNCTIONS(X)
#undef X
};

// A library is never closed: NVRTC registers handlers that run at exit.
static const Nvrtc *try_library(Arena *arena, const char *path) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return NULL;
  NvrtcApi *api = NEW(arena, NvrtcApi);
  bool whole = true;
#define X(member, symbol, parameters)                                                              \
  whole &= (*(void **)&api->member = dlsym(library, #symbol)) != NULL;
  NVRTC_FUNCTIONS(X)
#undef X
  Nvrtc *nvrtc = NEW(arena, Nvrtc);
  *nvrtc = (Nvrtc){.api = api, .path = path};
  ArchitectureList *list = &nvrtc->supported;
  if (!whole || api->version(&nvrtc->major, &nvrtc->minor) ||
      api->count_architectures(&list->count) || list->count < 1)
    return NULL;
  list->items = NEW_ARRAY(arena, int, list->count);
  if (api->get_architectures(list->items)) return NULL;

  // NVRTC asks the loader for these by name alone, which finds them only if they are open already.
  PathList builtins = toolkit_find_builtins(arena, path);
  for (int i = 0; i < builtins.count; i++) dlopen(builtins.items[i], RTLD_NOW | RTLD_LOCAL);
  return nvrtc;
}

// The first one wanted that it does not support, or 0.
static int nvrtc_lacks(const Nvrtc *nvrtc, ArchitectureList wanted) {
  for (int i = 0; i < wanted.count; i++) {
    bool found = false;
    for (int j = 0; j < nvrtc->supported.count; j++)
      found |= nvrtc->supported.items[j] == wanted.items[i];
    if (!found) return wanted.items[i];
  }
  return 0;
}

static const Nvrtc *open_best(Arena *arena, ArchitectureList wanted) {
  PathList paths = toolkit_find_nvrtc(arena);
  const Nvrtc *best = NULL;
  for (int i = 0; i < paths.count; i++) {
    const Nvrtc *nvrtc = try_library(arena, paths.items[i]);
    if (nvrtc && !nvrtc_lacks(nvrtc, wanted)) return nvrtc;
    if (!best) best = nvrtc;
  }
  return best;
}

static ArchitectureList default_architectures(Arena *arena, const Nvrtc *nvrtc) {
  ArchitectureList chosen = {0};
  for (int i = 0; i < nvrtc->supported.count; i++) {
    int next = nvrtc->supported.items[i];
    if (!chosen.count ||
        (next <= NEWEST_DEFAULT_GPU && next / 10 > chosen.items[chosen.count - 1] / 10))
      PUSH(arena, chosen, next);
  }
  return chosen;
}

const Nvrtc *nvrtc_open(Arena *arena, ArchitectureList *architectures, Error *error) {
  const Nvrtc *nvrtc = open_best(arena, *architectures);
  if (!nvrtc) {
    error_set(error, "NVRTC was not found" REMEDY "load a CUDA module, or see `tfcc doctor`");
    return NULL;
  }
  if (!architectures->count) *architectures = default_architectures(arena, nvrtc);
  int lacking = nvrtc_lacks(nvrtc, *architectures);
  if (!lacking) return nvrtc;
  error_set(error, "NVRTC %d.%d has no sm_%d%s; it has", nvrtc->major, nvrtc->minor, lacking,
            lacking < 75 && nvrtc->major > 12 ? ", which needs NVRTC 12" : "");
  for (int i = 0; i < nvrtc->supported.count; i++)
    error_add(error, "%s sm_%d", i ? "," : "", nvrtc->supported.items[i]);
  return NULL;
}

// ---- Compiling ----

struct NvrtcJob {
  Arena *arena;
  const Nvrtc *nvrtc;
  Blob source;
  int architecture;
  GpuCode code;
  bool is_cached;
  pid_t process;
  int results; // a file: the sizes and bytes of the report, and then of the cubin and the PTX
};

static PathList options_for(const NvrtcJob *job) {
  PathList options = {0};
  PUSH(job->arena, options, arena_format(job->arena, "-arch=sm_%d", job->architecture));
  // A value that two kernels compute must round alike in both, so only schedules fuse a multiply
  // and an add. Denormals are flushed, as on the CPU.
  PUSH(job->arena, options, "--fmad=false");
  PUSH(job->arena, options, "--ftz=true");
  PUSH(job->arena, options, "--ptxas-options=-v");
  // From 12.9 on, NVRTC would start the driver for a cache of its own.
  if (job->nvrtc->major * 100 + job->nvrtc->minor >= 1209) {
    PUSH(job->arena, options, "--no-cache");
    PUSH(job->arena, options, "--minimal");
  }
  return options;
}

static const char *recipe_for(const NvrtcJob *job, const char *product) {
  Text recipe = {.arena = job->arena};
  text_add(&recipe, "%s by NVRTC %d.%d", product, job->nvrtc->major, job->nvrtc->minor);
  PathList options = options_for(job);
  for (int i = 0; i < options.count; i++) text_add(&recipe, " %s", options.items[i]);
  return text_string(&recipe);
}

static bool find_in_cache(NvrtcJob *job) {
  GpuCode *code = &job->code;
  code->cubin = cache_find(job->arena, recipe_for(job, "cubin"), job->source);
  code->ptx = cache_find(job->arena, recipe_for(job, "PTX"), job->source);
  code->report = cache_find(job->arena, recipe_for(job, "report"), job->source);
  return code->cubin.bytes && code->ptx.bytes && code->report.bytes;
}

static bool send(const NvrtcJob *job, nvrtcProgram program,
                 nvrtcResult (*get_size)(nvrtcProgram, size_t *),
                 nvrtcResult (*get)(nvrtcProgram, char *)) {
  size_t size = 0;
  if (get_size(program, &size)) return false;
  char *bytes = arena_allocate(job->arena, size + 1, 1);
  return !get(program, bytes) && write(job->results, &size, sizeof size) == sizeof size &&
         write(job->results, bytes, size) == (ssize_t)size;
}

static bool receive(const NvrtcJob *job, Blob *blob) {
  if (read(job->results, &blob->size, sizeof blob->size) != sizeof blob->size) return false;
  char *bytes = arena_allocate(job->arena, blob->size + 1, 1);
  blob->bytes = bytes;
  return read(job->results, bytes, blob->size) == (ssize_t)blob->size;
}

static bool compile(const NvrtcJob *job) {
  const NvrtcApi *api = job->nvrtc->api;
  nvrtcProgram program;
  if (api->create(&program, job->source.bytes, "model.cu", 0, NULL, NULL)) return false;
  PathList options = options_for(job);
  nvrtcResult failure = api->compile(program, options.count, options.items);
  bool sent = send(job, program, api->log_size, api->get_log) && !failure &&
              send(job, program, api->cubin_size, api->get_cubin) &&
              send(job, program, api->ptx_size, api->get_ptx);
  api->destroy(&program);
  return sent;
}

NvrtcJob *nvrtc_start(Arena *arena, const Nvrtc *nvrtc, const char *source, int architecture) {
  NvrtcJob *job = NEW(arena, NvrtcJob);
  *job = (NvrtcJob){arena, nvrtc, {source, strlen(source)}, .architecture = architecture};
  job->is_cached = find_in_cache(job);
  if (job->is_cached) return job;
  job->results = memfd_create("nvrtc", MFD_CLOEXEC);
  job->process = fork();
  if (job->process != 0) return job;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  _exit(!compile(job));
}

const GpuCode *nvrtc_finish(NvrtcJob *job, Error *error) {
  GpuCode *code = &job->code;
  if (job->is_cached) return code;
  int status = 0;
  if (job->process < 0) compile(job); // past the user's limit of processes
  while (job->process > 0 && waitpid(job->process, &status, 0) < 0 && errno == EINTR) continue;
  lseek(job->results, 0, SEEK_SET);
  bool is_whole =
      receive(job, &code->report) && receive(job, &code->cubin) && receive(job, &code->ptx);
  close(job->results);
  if (!is_whole) {
    const char *log = code->report.bytes ? code->report.bytes : "";
    error_set(error, "%s failed for sm_%d%s%s%s%s", job->nvrtc->path, job->architecture,
              WIFSIGNALED(status) ? ": " : "",
              WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "", *log ? "\n" : "", log);
    return NULL;
  }
  cache_keep(job->arena, recipe_for(job, "cubin"), job->source, code->cubin);
  cache_keep(job->arena, recipe_for(job, "PTX"), job->source, code->ptx);
  cache_keep(job->arena, recipe_for(job, "report"), job->source, code->report);
  return code;
}
