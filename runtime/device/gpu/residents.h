// Columns of the data that stay on the GPU, where they fit.
#pragma once

#include "runtime/device/gpu/state.h"

// Takes room for a column, unless it has been asked for before or does not fit.
bool gpu_keep_column(Gpu *gpu, const void *column, size_t bytes);
// Uploads more of those columns, but returns soon enough for the caller to answer a signal.
bool gpu_upload_columns(Gpu *gpu);
// 0 until all of the column is there.
CUdeviceptr gpu_find_column(const Gpu *gpu, const void *column, size_t bytes);
void gpu_forget_columns(Gpu *gpu);
