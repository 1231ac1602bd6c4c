// A pass on one GPU, cut into windows of batches. While a window runs, the host readies the next.
#pragma once

#include "runtime/device/gpu/graphs.h"

// Takes the memory for the pass and for rows that last. With several GPUs, all must have done
// this before any runs: allocating may wait for a GPU that is itself waiting in an all-reduce.
bool gpu_prepare_pass(Gpu *gpu, const Pass *pass);
// `visitor` may be NULL.
bool gpu_run_pass(Gpu *gpu, const Pass *pass, const Visitor *visitor);
// Both of those, inside the GPU's context.
bool gpu_run_visited(Gpu *gpu, const Pass *pass, const Visitor *visitor, Error *error);

// timing.c: a Device's `profile`.
bool gpu_profile(Device *device, const Pass *pass, const KernelTime **times, int *count,
                 Error *error);
