// For TFCC_GPU_DEBUG=separate. Tensors share one allocation, inside which a memory checker sees no
// overrun, so each launch works on copies that have allocations of their exact sizes.
#pragma once

#include "runtime/device/gpu/state.h"

// Calls `launch` with the GPU's addresses pointing at such copies of the step's arguments.
bool gpu_launch_separately(Gpu *gpu, const TfccStep *step,
                           bool (*launch)(Gpu *gpu, const TfccStep *step));
