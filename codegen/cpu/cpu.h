// The CPU back end, for one processor at a time.
#pragma once

#include "codegen/cpu/code.h"

// Adds all the plan's kernels to the code.
TfccTarget cpu_compile(CpuCode *code, const Plan *plan);
TfccKernel cpu_compile_kernel(CpuCode *code, const Step *step, const Kernel *kernel,
                              const Target *target);
