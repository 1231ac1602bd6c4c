// From an image back to its source, through tfcc's cache, and from there to code for the host.
#include "ir/support/table.h"
#include "ir/support/text.h"
#include "runtime/device/gpu/state.h"
#include "tests/stand_in/stand_in.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { INVALID_IMAGE = 200, NO_BINARY_FOR_GPU = 209, UNSUPPORTED_PTX = 222, NOT_FOUND = 500 };
static const char MODULE[] = "module", FUNCTION[] = "function", KERNEL[] = "\nKERNEL ";

// Without scalar replacement a vector stays one access, whose alignment can be checked.
static const char COMPILE[] =
    "g++ -x c++ -std=c++17 -w -pipe -O1 -fno-tree-sra -fno-strict-aliasing -ffp-contract=off "
    "-fno-math-errno -march=native -fno-exceptions -fPIC -fvisibility=hidden -fsanitize=thread "
    "--param tsan-instrument-func-entry-exit=0 -D__CUDA_ARCH__=800";

struct CUmod_st {
  Handle handle;
  Arena *arena;
  const char *source;
  int architecture, version;
  bool is_ptx;
  LIST(CUfunction) functions;
  void *libraries[2]; // without and with tensor cores
};

static size_t image_size(const void *image) {
  const Elf64_Ehdr *elf = image;
  if (strncmp(image, ELFMAG, SELFMAG) != 0) return strlen(image) + 1;
  size_t sections = elf->e_shoff + (size_t)elf->e_shnum * elf->e_shentsize;
  size_t segments = elf->e_phoff + (size_t)elf->e_phnum * elf->e_phentsize;
  return sections > segments ? sections : segments;
}

static const char *map_file(const char *path, size_t *size) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  struct stat status;
  void *bytes = MAP_FAILED;
  if (file >= 0 && fstat(file, &status) == 0)
    bytes = mmap(NULL, *size = (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  if (file >= 0) close(file);
  return bytes == MAP_FAILED ? NULL : bytes;
}

// A file of the cache holds its recipe, a zero, the source, the image and a hash.
static void read_entry(CUmodule module, const char *path, const void *image, size_t image_bytes) {
  size_t size = 0;
  const char *recipe = map_file(path, &size);
  if (!recipe) return;
  size_t start = strnlen(recipe, size) + 1, tail = image_bytes + sizeof(uint64_t);
  if (size > start + tail && memcmp(recipe + size - tail, image, image_bytes) == 0 &&
      strstr(recipe, "NVRTC ")) {
    char *rest = strstr(recipe, "NVRTC ") + strlen("NVRTC ");
    module->version = 1000 * (int)strtol(rest, &rest, 10);
    module->version += 10 * (int)strtol(rest + 1, &rest, 10);
    module->architecture = (int)strtol(strstr(rest, "sm_") + strlen("sm_"), NULL, 10);
    module->is_ptx = strncmp(recipe, "PTX", 3) == 0;
    module->source =
        arena_format(module->arena, "%.*s", (int)(size - tail - start), recipe + start);
  }
  munmap((void *)recipe, size);
}

static void find_source(CUmodule module, const void *image) {
  static const char *const places[][2] = {
      {"TFCC_CACHE", ""}, {"XDG_CACHE_HOME", "/tfcc"}, {"HOME", "/.cache/tfcc"}};
  for (int i = 0; i < COUNT_OF(places) && !module->source; i++) {
    const char *root = getenv(places[i][0]);
    glob_t found;
    if (!root || glob(arena_format(module->arena, "%s%s/*.tfcc-cache", root, places[i][1]),
                      GLOB_NOSORT, NULL, &found))
      continue;
    for (size_t k = 0; k < found.gl_pathc && !module->source; k++)
      read_entry(module, found.gl_pathv[k], image, image_size(image));
    globfree(&found);
  }
  REQUIRE(module->source, "the image's source is not in tfcc's cache; compile the program again");
}

// As in "const float *p0 /* rows x 784 */".
static Parameter read_parameter(const char *text) {
  const char *note = strstr(text, "/* ");
  Parameter parameter = {.size = strchr(text, '*')      ? 8
                                 : strstr(text, "Call") ? sizeof(GpuCall)
                                                        : 4,
                         .is_const = strstr(text, "const") != NULL,
                         .is_restricted = strstr(text, "__restrict__") != NULL,
                         .for_each_row = strstr(text, "rows x") != NULL};
  if (note)
    parameter.bytes =
        strtoll(strpbrk(note, "0123456789"), NULL, 10) * (strstr(text, "char")     ? 1
                                                          : strstr(text, "Bf16")   ? 2
                                                          : strstr(text, "double") ? 8
                                                                                   : 4);
  return parameter;
}

static void find_functions(CUmodule module) {
  for (const char *at = module->source; (at = strstr(at, KERNEL));) {
    CUfunction function = handle_create(FUNCTION, sizeof *function);
    at += strlen(KERNEL);
    snprintf(function->name, sizeof function->name, "%.*s", (int)strcspn(at, "("), at);
    function->module = module;
    function->architecture = module->architecture;
    function->most_shared_bytes = 48 << 10;
    function->has_mma = strncmp(at, "tf32_", 5) == 0 || strncmp(at, "bf16_", 5) == 0;
    LIST(Parameter) parameters = {0};
    for (at = strchr(at, '('); *at != ')'; at += 1 + strcspn(at + 1, ",)"))
      PUSH(module->arena, parameters,
           read_parameter(arena_format(module->arena, "%.*s", (int)strcspn(at + 1, ",)"), at + 1)));
    function->parameters = parameters.items;
    function->parameter_count = parameters.count;
    PUSH(module->arena, module->functions, function);
  }
}

static CUresult check_image(CUmodule module) {
  int driver = 0, architecture = current_context()->architecture;
  cuDriverGetVersion(&driver);
  if (module->architecture > architecture) return NO_BINARY_FOR_GPU;
  if (module->is_ptx) return module->version > driver ? UNSUPPORTED_PTX : 0;
  if (module->architecture / 10 != architecture / 10) return NO_BINARY_FOR_GPU;
  return module->version / 1000 > driver / 1000 ? INVALID_IMAGE : 0;
}

static void unload(CUmodule module) {
  for (int i = 0; i < module->functions.count; i++)
    handle_destroy(module->functions.items[i], FUNCTION);
  arena_destroy(module->arena);
  handle_destroy(module, MODULE);
}

CUresult cuModuleLoadData(CUmodule *loaded, const void *image) {
  LOCKED;
  require_no_capture("loading a module");
  CUmodule module = handle_create(MODULE, sizeof *module);
  module->arena = arena_create();
  find_source(module, image);
  find_functions(module);
  log_line("module %s_%d", module->is_ptx ? "compute" : "sm", module->architecture);
  CUresult result = check_image(module);
  if (result)
    unload(module);
  else
    *loaded = module;
  return result;
}

CUresult cuModuleUnload(CUmodule module) {
  LOCKED;
  finish_all_streams();
  unload(handle_check(module, MODULE));
  return 0;
}

static const char *host_source(CUmodule module, bool has_mma) {
  Text text = {.arena = module->arena};
  text_add(&text, "#include \"%s/device.cuh\"\n#line 1\n%s\n", STAND_IN_SOURCE, module->source);
  for (int i = 0; i < module->functions.count; i++) {
    CUfunction function = module->functions.items[i];
    if (function->has_mma != has_mma) continue;
    text_add(&text, "ENTRY(%s", function->name);
    for (int k = 0; k < function->parameter_count; k++) text_add(&text, ", Passed{p[%d]}", k);
    text_add(&text, ")\n");
  }
  return text_string(&text);
}

static void *compile(CUmodule module, bool has_mma) {
  Arena *arena = module->arena;
  const char *source = host_source(module, has_mma);
  size_t size = 0;
  const char *header = map_file(STAND_IN_SOURCE "/device.cuh", &size);
  REQUIRE(header, "cannot read %s/device.cuh", STAND_IN_SOURCE);
  uint64_t hash = hash_bytes(hash_bytes(sizeof(Hooks), COMPILE, sizeof COMPILE), header, size);
  munmap((void *)header, size);
  const char *path = arena_format(arena, "%s/%016llx.so", STAND_IN_MODULES,
                                  (unsigned long long)hash_bytes(hash, source, strlen(source)));
  if (access(path, R_OK) != 0) {
    const char *command = arena_format(
        arena,
        "mkdir -p '%s' && t='%s.%d' && %s -c -o \"$t.o\" - && cc -shared -o \"$t\" \"$t.o\" -lm"
        " && rm \"$t.o\" && mv \"$t\" '%s'",
        STAND_IN_MODULES, path, getpid(), COMPILE, path);
    FILE *compiler = popen(command, "we"); // NOLINT(cert-env33-c): all its words are the build's
    REQUIRE(compiler && fputs(source, compiler) >= 0 && pclose(compiler) == 0,
            "g++ cannot compile the kernels");
  }
  // The kernels find their shared memory in this library, which was opened privately.
  Dl_info self;
  if (dladdr(shared_memory, &self)) dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  REQUIRE(library, "%s", dlerror());
  return library;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  LOCKED;
  handle_check(function, FUNCTION);
  int architecture = current_context()->architecture;
  REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
              value <= most_shared_bytes(architecture),
          "%s: sm_%d has no %d bytes of shared memory", function->name, architecture, value);
  function->most_shared_bytes = (unsigned)value;
  return 0;
}

CUresult cuModuleGetFunction(CUfunction *found, CUmodule module, const char *name) {
  LOCKED;
  handle_check(module, MODULE);
  for (int i = 0; i < module->functions.count; i++) {
    CUfunction function = module->functions.items[i];
    if (strcmp(function->name, name) != 0 || (function->has_mma && module->architecture < 80))
      continue;
    void **library = &module->libraries[function->has_mma];
    if (!*library) *library = compile(module, function->has_mma);
    *(void **)&function->entry = dlsym(*library, arena_format(module->arena, "enter_%s", name));
    *found = function;
    return 0;
  }
  return NOT_FOUND;
}
