#include "runtime/support/library_search.h"

#include "runtime/support/heap.h"

#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Set by CUDA's own scripts, by Cray's, EasyBuild's and NVIDIA's modules, by conda and by venv.
static const char *const ROOT_VARIABLES[] = {
    "NCCL_HOME",   "NCCL_ROOT",        "EBROOTNCCL", "CUDA_HOME",  "CUDA_PATH",
    "CUDA_ROOT",   "CUDATOOLKIT_HOME", "EBROOTCUDA", "NVHPC_ROOT", "CONDA_PREFIX",
    "VIRTUAL_ENV", "LD_LIBRARY_PATH",  NULL};

static const char *const SYSTEM_ROOTS[] = {
    "usr/local/cuda", "usr/local/cuda-*", "opt/cuda", "usr/local", "usr", NULL};

// Below a root: toolkits, conda, Debian, the HPC SDK, NVIDIA's wheels and all others.
static const char *const LIBRARY_FOLDERS[] = {".",
                                              "lib64",
                                              "lib",
                                              "lib/*-linux-gnu",
                                              "cuda/lib64",
                                              "math_libs/lib64",
                                              "comm_libs/nccl/lib",
                                              "lib/python3*/*-packages/nvidia/*/lib",
                                              "lib*/python3*/*-packages/*.libs",
                                              NULL};

extern const char tfcc_prefix[] __attribute__((weak)); // tfcc itself has none
static char own_prefix[PATH_MAX];

static void read_own_prefix(void) {
  char self[PATH_MAX] = "";
  if (readlink("/proc/self/exe", self, sizeof self - 1) > 0)
    snprintf(own_prefix, sizeof own_prefix, "%s", dirname(dirname(self)));
}

const char *installation_prefix(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (tfcc_prefix) return tfcc_prefix;
  pthread_once(&once, read_own_prefix);
  return own_prefix;
}

bool library_find_in(const char *folder, const char *pattern, const LibrarySearch *search) {
  HeapText text;
  FILE *stream = heap_text_begin(&text);
  for (const char *c = folder; *c; c++)
    fprintf(stream, "%s%c", strchr("*?[{\\", *c) ? "\\" : "", *c);
  fprintf(stream, "/%s", pattern);
  AUTO_FREE char *whole = heap_text_end(&text);
  AUTO(globfree) glob_t found = {0};
  glob(whole, GLOB_BRACE, NULL, &found);
  bool accepted = false;
  for (size_t i = found.gl_pathc; !accepted && i--;)
    accepted =
        access(found.gl_pathv[i], R_OK) == 0 && search->accept(found.gl_pathv[i], search->context);
  return accepted;
}

// `root` is a pattern, relative to the folder.
static bool find_below(const char *folder, const char *root, const LibrarySearch *search) {
  bool accepted = false;
  for (const char *const *inner = LIBRARY_FOLDERS; !accepted && *inner; inner++) {
    AUTO_FREE char *pattern =
        heap_format("%s%s%s/%s", root, *root ? "/" : "", *inner, search->name);
    accepted = library_find_in(folder, pattern, search);
  }
  return accepted;
}

// Relative folders are passed over: a library is code, and the current folder may be anyone's.
static bool find_along(const char *variable, const char *root, const LibrarySearch *search) {
  bool accepted = false;
  for (const char *rest = getenv(variable); !accepted && rest && *rest; rest += *rest == ':') {
    int length = (int)strcspn(rest, ":");
    AUTO_FREE char *folder = heap_format("%.*s", length, rest);
    accepted = *folder == '/' && find_below(folder, root, search);
    rest += length;
  }
  return accepted;
}

bool library_find(const LibrarySearch *search) {
  const char *chosen = search->chosen, *prefix = installation_prefix();
  struct stat status;
  if (chosen && *chosen)
    return stat(chosen, &status) == 0 && S_ISREG(status.st_mode)
               ? search->accept(chosen, search->context)
               : find_below(chosen, "", search);
  for (const char *const *variable = ROOT_VARIABLES; *variable; variable++)
    if (find_along(*variable, "", search)) return true;
  if (*prefix && (find_below(prefix, ".deps/nvrtc", search) || find_below(prefix, "", search)))
    return true;
  if (find_along("PATH", "..", search) || find_along("HOME", ".local", search)) return true;
  for (const char *const *root = SYSTEM_ROOTS; *root; root++)
    if (find_below("", *root, search)) return true;
  return false;
}
