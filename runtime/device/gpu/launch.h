// Puts a plan's launches on the GPU's streams, and its sums over GPUs on one more.
#pragma once

#include "runtime/device/gpu/state.h"

// Sees each launch of a batch in turn, in its place.
typedef struct {
  bool (*visit)(Gpu *gpu, const TfccStep *step, void *context);
  void *context;
  bool enters_loops; // even one that is a single launch, and so sees each of its stages
} Visitor;

typedef struct {
  unsigned x, y, z;
} GpuGrid;

// Any kernel, on the branch at hand.
bool gpu_start(Gpu *gpu, CUfunction function, GpuGrid grid, int shared_bytes, void **parameters);
// One stage of the step's launch, or its selection, for the rows and iterations in the GPU's call.
bool gpu_launch(Gpu *gpu, const TfccStep *step, int only);
// timing.c
bool gpu_time_launch(Gpu *gpu, const TfccStep *step, int only, double *seconds);
bool gpu_time_graph(Gpu *gpu, CUgraphExec graph, double *seconds);

// An entry once, or for each batch of a window. `visitor` may be NULL.
bool gpu_run_plan(Gpu *gpu, int entry, const Visitor *visitor);
bool gpu_run_batches(Gpu *gpu, WindowShape shape, const Visitor *visitor);

bool nccl_check(Gpu *gpu, ncclResult_t result);
