#include "codegen/cuda/nvrtc.h"

#include "codegen/cuda/nvrtc_api.h"
#include "codegen/cuda/toolkit.h"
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

enum { NEWEST_DEFAULT = 90 };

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

int nvrtc_lacks(const Nvrtc *nvrtc, ArchitectureList wanted) {
  for (int i = 0; i < wanted.count; i++) {
    bool found = false;
    for (int j = 0; j < nvrtc->supported.count; j++)
      found |= nvrtc->supported.items[j] == wanted.items[i];
    if (!found) return wanted.items[i];
  }
  return 0;
}

const Nvrtc *nvrtc_open(Arena *arena, ArchitectureList wanted) {
  PathList paths = toolkit_find_nvrtc(arena);
  const Nvrtc *best = NULL;
  for (int i = 0; i < paths.count; i++) {
    const Nvrtc *nvrtc = try_library(arena, paths.items[i]);
    if (nvrtc && !nvrtc_lacks(nvrtc, wanted)) return nvrtc;
    if (!best) best = nvrtc;
  }
  return best;
}

ArchitectureList nvrtc_default_architectures(Arena *arena, const Nvrtc *nvrtc) {
  ArchitectureList chosen = {0};
  for (int i = 0; i < nvrtc->supported.count; i++) {
    int next = nvrtc->supported.items[i];
    if (!chosen.count ||
        (next <= NEWEST_DEFAULT && next / 10 > chosen.items[chosen.count - 1] / 10))
      PUSH(arena, chosen, next);
  }
  return chosen;
}

// ---- Compiling ----

typedef struct {
  Arena *arena;
  const Nvrtc *nvrtc;
  Blob source;
  GpuCode code;
  bool is_cached;
  pid_t process;
  int results; // a file: the sizes and bytes of the report, and then of the cubin and the PTX
} NvrtcJob;

struct NvrtcJobs {
  LIST(NvrtcJob) list;
};

static PathList options_for(const NvrtcJob *job) {
  PathList options = {0};
  PUSH(job->arena, options, arena_format(job->arena, "-arch=sm_%d", job->code.architecture));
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

static const char *recipe_for(const NvrtcJob *job, const char *matmul) {
  Text recipe = {.arena = job->arena};
  text_add(&recipe, "%s by NVRTC %d.%d", matmul, job->nvrtc->major, job->nvrtc->minor);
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

NvrtcJobs *nvrtc_start(Arena *arena, const Nvrtc *nvrtc, const char *source,
                       ArchitectureList architectures) {
  NvrtcJobs *jobs = NEW(arena, NvrtcJobs);
  for (int i = 0; i < architectures.count; i++) {
    NvrtcJob job = {
        arena, nvrtc, {source, strlen(source)}, .code.architecture = architectures.items[i]};
    job.is_cached = find_in_cache(&job);
    if (!job.is_cached) {
      job.results = memfd_create("nvrtc", MFD_CLOEXEC);
      job.process = fork();
      if (job.process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(!compile(&job));
      }
    }
    PUSH(arena, jobs->list, job);
  }
  return jobs;
}

static const char *finish(NvrtcJob *job) {
  GpuCode *code = &job->code;
  int status = 0;
  if (job->process < 0) compile(job); // past the user's limit of processes
  while (job->process > 0 && waitpid(job->process, &status, 0) < 0 && errno == EINTR) continue;
  lseek(job->results, 0, SEEK_SET);
  bool is_whole =
      receive(job, &code->report) && receive(job, &code->cubin) && receive(job, &code->ptx);
  close(job->results);
  if (!is_whole) {
    const char *log = code->report.bytes ? code->report.bytes : "";
    return arena_format(job->arena, "%s failed for sm_%d%s%s%s%.2000s", job->nvrtc->path,
                        code->architecture, WIFSIGNALED(status) ? ": " : "",
                        WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "", *log ? "\n" : "",
                        log);
  }
  cache_keep(job->arena, recipe_for(job, "cubin"), job->source, code->cubin);
  cache_keep(job->arena, recipe_for(job, "PTX"), job->source, code->ptx);
  cache_keep(job->arena, recipe_for(job, "report"), job->source, code->report);
  return NULL;
}

const char *nvrtc_finish(NvrtcJobs *jobs, GpuCode *codes) {
  const char *first_problem = NULL;
  for (int i = 0; i < jobs->list.count; i++) {
    NvrtcJob *job = &jobs->list.items[i];
    const char *problem = job->is_cached ? NULL : finish(job);
    if (!first_problem) first_problem = problem;
    codes[i] = job->code;
  }
  return first_problem;
}
