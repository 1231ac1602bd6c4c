// The meaning of a kernel, on memory that remembers who touched it.
#pragma once

#include "codegen/kernel/kernel.h"
#include "runtime/program.h"

// There is one for each byte, and an element lives in its first.
typedef struct {
  double value;
  const Buffer *owner;
  int32_t writer, reader; // by Clock: the last that wrote, and the first of a kernel that read
} Memory;

// An argument, from the row or partial accumulator at which the kernel starts.
typedef struct {
  const Buffer *buffer;
  Memory *memory;
  int64_t copies; // rows or partial accumulators that the kernel may touch
} Span;

// Counts the elements of output axes, over all kernels.
typedef int32_t Clock;

Memory *span_element(const Span *span, int64_t position);
void evaluate_kernel(const Kernel *kernel, const TfccCall *call, const Span *spans, Clock *clock);
// One expression without loads, given the values of its variables. Checks ranges as well.
double evaluate_expr(Pool *pool, const Expr *expr, const Expr *const *variables,
                     const int64_t *values, int count);
