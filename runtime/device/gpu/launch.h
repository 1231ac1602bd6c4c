// Puts a plan's kernels on the GPU's stream, and its sums over GPUs on a second one.
#pragma once

#include "runtime/device/gpu/state.h"

// Sees each kernel of a batch in turn, in place of its launch.
typedef struct {
  bool (*visit)(Gpu *gpu, const TfccStep *step, void *context);
  void *context;
} Visitor;

// One stage of the step's launch, or ALL_STAGES, for the rows and iterations in the GPU's call.
bool gpu_launch(Gpu *gpu, const TfccStep *step, int only);

// An entry once, or for each batch of a window. `visitor` may be NULL.
bool gpu_run_plan(Gpu *gpu, int entry, const Visitor *visitor);
bool gpu_run_batches(Gpu *gpu, WindowShape shape, const Visitor *visitor);
// How many launches one batch takes.
int64_t gpu_count_launches(const TfccStep *steps, int count);

bool nccl_check(Gpu *gpu, ncclResult_t result);
