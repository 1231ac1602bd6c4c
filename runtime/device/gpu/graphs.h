// Runs windows of many steps as CUDA graphs, and keeps the latest of those.
#pragma once

#include "runtime/device/gpu/launch.h"

// Captures what `work` puts on the GPU's stream. The caller destroys the instance.
typedef bool GpuWork(Gpu *gpu, const void *context);
bool gpu_record(Gpu *gpu, GpuWork *work, const void *context, CUgraphExec *instance);

// The header on the GPU says where the window's rows are. `visitor` may be NULL.
bool gpu_run_window(Gpu *gpu, WindowShape shape, bool has_rows, const Visitor *visitor);
void gpu_forget_graphs(Gpu *gpu);
