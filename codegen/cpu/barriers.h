// Threads meet only before a step that touches memory which another thread may still be using.
#pragma once

#include "codegen/cpu/code.h"

// By step, for the kernels of the same steps.
const bool *place_barriers(Arena *arena, const EntryPlan *plan, const CpuKernel *kernels,
                           bool replicating);
