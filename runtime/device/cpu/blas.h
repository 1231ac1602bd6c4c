// OpenBLAS, opened on demand. It runs on the device's own threads, and starts none of its own.
#pragma once

#include "runtime/device/device.h"

// Fails if the target leaves products to OpenBLAS, and that is missing.
bool blas_open_for(const TfccTarget *target, int entry_count, Error *error);
// The call's share of the kernel's product.
void blas_multiply(const TfccKernel *kernel, const TfccCall *call, void *const *arguments);

// For comparison, sets what OpenBLAS takes for each kernel's product on dense matrices, with that
// many threads of its own. False if it is missing, or there is no product.
bool blas_time_matmuls(KernelTime *kernels, int count, int64_t rows, int threads);
