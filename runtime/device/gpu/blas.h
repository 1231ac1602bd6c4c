// Plain matrix products through cuBLASLt.
#pragma once

#include "runtime/device/gpu/state.h"

// The best algorithms by the library's own estimate, among which tuning chooses.
enum { BLAS_CANDIDATES = 3, BLAS_WORKSPACE_BYTES = 32 << 20 }; // as its manual asks for on Hopper

// Does nothing for a program that has no such products.
bool gpu_start_blas(Gpu *gpu);
bool gpu_multiply(Gpu *gpu, const TfccKernel *kernel, int candidate, CUstream stream);
