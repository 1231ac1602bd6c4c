// A module's steps on a GPU. A launch costs more than a small kernel does, so small kernels share
// launches: side by side where they are independent, or one after another in the same blocks.
#pragma once

#include "codegen/blas.h"
#include "codegen/cuda/schedule.h"

// The parameters of a launch must fit 4096 bytes.
enum { MOST_LAUNCH_ARGUMENTS = 500 };

typedef struct {
  const GpuSchedule *schedule; // NULL for a product that cuBLAS does
  const Step *step;
  const Kernel *kernel;
  const Kernel *whole; // the kernel whose results are complete after this stage, or NULL
  double flops, flops_per_row;
  bool follows; // it runs in the blocks of the stage before it
} LaunchStage;

typedef LIST(const Buffer *) BufferList;

// The tree is that of the plan, with a launch for a KERNEL.
typedef struct {
  TfccStepKind kind;
  int inside;
  const Step *step; // for a launch, its first stage's
  LIST(LaunchStage) stages;
  BufferList arguments;
  const TfccMatmul *matmul;
} GpuStep;

typedef struct {
  LIST(GpuStep *) steps;
  int64_t work_bytes, row_bytes; // the plan's, and room for partial sums
} GpuEntry;

typedef struct {
  const Plan *plan;
  GpuEntry *entries;
  int64_t most_rows;
} GpuPlan;

GpuPlan plan_for_gpu(const Module *module, const Tuning *tuning);
int buffer_place(const BufferList *buffers, const Buffer *buffer); // or -1
