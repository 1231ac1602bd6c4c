// Launches as CUDA source. Equal stages and equal launches are written once, whatever their target.
#pragma once

#include "codegen/gpu/launches/launches.h"
#include "runtime/support/error.h"

// Gives the plan its definitions and each launch its function. `known` holds all earlier
// definitions.
bool write_cuda(GpuPlan *plan, Table *known, Error *error);
// One file for the plans of one architecture.
const char *cuda_source(Arena *arena, GpuPlan *const *plans, int count);
