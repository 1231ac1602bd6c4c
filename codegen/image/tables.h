// The parts of a TfccProgram that all back ends share.
#pragma once

#include "codegen/kernel/kernel.h"

// Fills in the columns, variables and entries.
void tabulate_module(TfccProgram *program, const Module *module, NumberType real);
// All but the steps of its plans, which the back end adds through `plans`.
TfccTarget target_table(const Plan *plan, TfccPlan **plans);
// Shares the step's prefetches among the kernel's tasks, each of which fetches so many bytes.
void tabulate_fetches(Arena *arena, TfccKernel *table, const Step *step, int64_t task_bytes);
// All but its kernel, barriers and launch.
TfccStep step_table(const Step *step);
// All that does not depend on its code.
TfccKernel kernel_table(Arena *arena, const Step *step, const KernelArgument *arguments, int count);
