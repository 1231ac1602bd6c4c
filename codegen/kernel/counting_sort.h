// The loops of a kernel that sorts. Each thread owns a range of the keys. It reads all indices, and
// counts those below its range too, so the threads need nothing from each other.
#pragma once

#include "codegen/kernel/routine.h"

// Sorts the keys of the tasks from `first` up to `end`, of which each row has `tasks_per_row`.
void write_counting_sort(const Kernel *kernel, const Routine *routine, Block *block,
                         int64_t tasks_per_row, const Expr *first, const Expr *end);
