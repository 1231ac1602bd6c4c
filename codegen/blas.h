// Kernels that are plain matrix products, which a BLAS library can do.
#pragma once

#include "codegen/kernel/kernel.h"
#include "runtime/program.h"

// NULL unless the kernel only stores a product, and each of its matrices has evenly spaced lines.
const TfccMatmul *blas_matmul(const Kernel *kernel);
// The sizes of any contraction, as if its operands were gathered into dense matrices, or NULL.
const TfccMatmul *blas_sizes(const Kernel *kernel);
// A C expression for the address of a copy, or for NULL.
const char *blas_matmul_text(Arena *arena, const TfccMatmul *matmul);
