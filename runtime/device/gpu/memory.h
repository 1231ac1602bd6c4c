// A GPU's memory: one allocation for the model and its batches.
#pragma once

#include "runtime/device/gpu/state.h"
#include "runtime/support/arithmetic.h"

enum { MOST_WINDOW_STEPS = 64 };

static inline size_t gpu_aligned(int64_t bytes) {
  return (size_t)round_up(bytes, 256);
}
static inline int64_t gpu_capacity(int64_t rows) {
  if (!rows) return TFCC_CAPACITY_MULTIPLE;
  return round_up(rows, TFCC_CAPACITY_MULTIPLE);
}

// Places in the header.
size_t header_move(int index);
size_t header_settings(const TfccProgram *program);

// How many batches of this size a slot can carry.
int64_t gpu_steps_in_slot(const Gpu *gpu, int entry, int64_t rows);
// Makes room for such batches, and places the entry's spaces. The variables keep their values.
bool gpu_reserve(Gpu *gpu, int entry, int64_t rows);
void gpu_release(Gpu *gpu);
// For a batch of the rows in the GPU's call.
CUdeviceptr gpu_address(const Gpu *gpu, TfccAddress address);

// These wait for all earlier work, and for the copy.
bool gpu_write(Gpu *gpu, CUdeviceptr to, const void *from, size_t bytes);
bool gpu_read(Gpu *gpu, void *to, CUdeviceptr from, size_t bytes);
