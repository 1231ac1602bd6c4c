// A module's steps on a GPU. A launch costs more than a small kernel does, so small kernels share
// launches: side by side where they are independent, or one after another in the same blocks.
#pragma once

#include "codegen/gpu/loops/loops.h"

// The parameters of a launch must fit 4096 bytes.
enum { MOST_LAUNCH_ARGUMENTS = 500 };

typedef struct {
  const GpuStage *code;
  const Step *step;
  const Kernel *whole; // the kernel whose results are complete after this stage, or NULL
  double flops, flops_per_row;
  bool follows; // it runs in the blocks of the stage before it
} LaunchStage;

// The tree is that of the plan, with a launch for a KERNEL.
typedef struct {
  TfccStepKind kind;
  int inside;
  const Step *step; // for a launch, its first stage's
  LIST(LaunchStage) stages;
  LIST(KernelArgument) arguments; // each with the array of a stage that writes it, if any does
  int function, shared_bytes;     // see TfccLaunch
} GpuStep;

typedef struct {
  LIST(GpuStep *) steps;
  int64_t work_bytes, row_bytes; // the plan's, and room for partial sums
} GpuEntry;

typedef struct {
  const Plan *plan;
  GpuEntry *entries;
  int64_t most_rows;
  LIST(const char *) definitions; // in CUDA, each after those that it calls
  LIST(const char *) functions;   // the names of those that launches start
} GpuPlan;

GpuPlan *pack_launches(const Plan *plan);
int argument_place(const GpuStep *launch, const Buffer *buffer); // or -1

// The matmul that cuBLAS does in place of a launch, or NULL.
static inline const TfccMatmul *library_call(const GpuStep *launch) {
  return launch->stages.items[0].code->schedule.call;
}
