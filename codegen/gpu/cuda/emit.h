// A routine as CUDA C++. It only translates, but four loads or stores of one statement that lie
// side by side and are aligned become one.
#pragma once

#include "codegen/gpu/loops/loops.h"

typedef struct {
  const char *text; // a function's parameters and body
  int shared_bytes;
} CudaFunction;

// The function takes the Call, the block's number, its part if any, and the kernel's arguments.
CudaFunction emit_cuda(const GpuStage *stage, const bool *are_cached); // by argument
// The function TYPE_product that tiles call, and the kernel TYPE_peak that does nothing else.
const char *emit_matrix_function(Arena *arena, const MatrixInstruction *matrix);
