// The part of nvrtc.h that tfcc calls, so that it builds without CUDA. A test holds these against
// the real header.
#pragma once

#include <stddef.h>

#ifndef __NVRTC_H__
typedef int nvrtcResult;
typedef struct NvrtcProgram *nvrtcProgram;
#endif

// X(member, symbol, parameters). Each returns an nvrtcResult, which is 0 for success.
#define NVRTC_FUNCTIONS(X)                                                                         \
  X(version, nvrtcVersion, (int *, int *))                                                         \
  X(count_architectures, nvrtcGetNumSupportedArchs, (int *))                                       \
  X(get_architectures, nvrtcGetSupportedArchs, (int *))                                            \
  X(create, nvrtcCreateProgram,                                                                    \
    (nvrtcProgram *, const char *, const char *, int, const char *const *, const char *const *))   \
  X(destroy, nvrtcDestroyProgram, (nvrtcProgram *))                                                \
  X(compile, nvrtcCompileProgram, (nvrtcProgram, int, const char *const *))                        \
  X(log_size, nvrtcGetProgramLogSize, (nvrtcProgram, size_t *))                                    \
  X(get_log, nvrtcGetProgramLog, (nvrtcProgram, char *))                                           \
  X(cubin_size, nvrtcGetCUBINSize, (nvrtcProgram, size_t *))                                       \
  X(get_cubin, nvrtcGetCUBIN, (nvrtcProgram, char *))                                              \
  X(ptx_size, nvrtcGetPTXSize, (nvrtcProgram, size_t *))                                           \
  X(get_ptx, nvrtcGetPTX, (nvrtcProgram, char *))
