// An NVRTC 12.9 that takes no time, for tests that only the stand-in will run. Its images merely
// name their source. $STAND_IN_NVRTC_FAILS makes it fail, and with "crash" die.
#include "codegen/gpu/cuda/nvrtc_api.h"
#include "ir/support/table.h"
#include "tests/stand_in/stand_in.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define X(member, symbol, parameters)                                                              \
  __attribute__((visibility("default"))) nvrtcResult symbol parameters;
NVRTC_FUNCTIONS(X)
#undef X

enum { COMPILATION_FAILED = 6 };
static const int ARCHITECTURES[] = {50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 120};

struct NvrtcProgram {
  unsigned long long hash;
  char cubin[64], ptx[64];
};

nvrtcResult nvrtcVersion(int *major, int *minor) {
  *major = 12;
  *minor = 9;
  return 0;
}

nvrtcResult nvrtcGetNumSupportedArchs(int *count) {
  *count = COUNT_OF(ARCHITECTURES);
  return 0;
}

nvrtcResult nvrtcGetSupportedArchs(int *architectures) {
  memcpy(architectures, ARCHITECTURES, sizeof ARCHITECTURES);
  return 0;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name,
                               int header_count, const char *const *headers,
                               const char *const *names) {
  REQUIRE(name && !header_count && !headers && !names, "the stand-in's NVRTC takes no headers");
  *program = zeroed(sizeof **program);
  (*program)->hash = hash_bytes(0, source, strlen(source));
  return 0;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
  free(*program);
  *program = NULL;
  return 0;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
  REQUIRE(count > 0, "NVRTC was given no architecture");
  snprintf(program->cubin, sizeof program->cubin, "cubin %s %016llx", options[0], program->hash);
  snprintf(program->ptx, sizeof program->ptx, "// PTX %s %016llx\n", options[0], program->hash);
  const char *failure = getenv("STAND_IN_NVRTC_FAILS");
  if (failure && strcmp(failure, "crash") == 0) raise(SIGKILL);
  return failure ? COMPILATION_FAILED : 0;
}

#define GETTERS(Name, text)                                                                        \
  nvrtcResult nvrtcGet##Name##Size(nvrtcProgram program, size_t *size) {                           \
    *size = strlen(text) + 1;                                                                      \
    return !program;                                                                               \
  }                                                                                                \
  nvrtcResult nvrtcGet##Name(nvrtcProgram program, char *bytes) {                                  \
    memcpy(bytes, text, strlen(text) + 1);                                                         \
    return !program;                                                                               \
  }
GETTERS(ProgramLog, "")
GETTERS(CUBIN, program->cubin)
GETTERS(PTX, program->ptx)
