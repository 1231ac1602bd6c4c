// A heavy launch has several candidates: cuBLAS's algorithms under --blas, and then its variants.
// They are timed when a program first starts on a kind of GPU, and the choices are kept in the
// cache.
#pragma once

#include "runtime/device/gpu/state.h"

// For the entry's launches, in batches of so many rows. Call it before the variables have values.
bool gpu_tune(Gpu *gpu, int entry, int64_t rows);
// Equal launches of other entries get the same. One that was not timed gets 0.
int gpu_candidate(const Gpu *gpu, const TfccStep *step);
