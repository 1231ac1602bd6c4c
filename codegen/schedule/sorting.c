// How many tasks share the keys of a sort. Every thread reads all indices, so few keys get one.
#include "codegen/schedule/choosing.h"

enum { LEAST_KEYS = 512 }; // for a task

void choose_sorting(Schedule *schedule) {
  const Kernel *kernel = schedule->kernel;
  const Target *target = schedule->target;
  int64_t keys = kernel->sorting->keys;
  int64_t rows = sorts_each_row(kernel) ? kernel->axes.items[0].usual : 1;
  int64_t most = quotient_up(keys, LEAST_KEYS);
  int64_t wanted = quotient_up(target->cores, rows);
  schedule->kind = SCHEDULE_SORTING;
  schedule->tasks = wanted < most ? wanted : most;
  schedule->rows_per_task = sorts_each_row(kernel);
}
