// How many blocks share the keys of a sort. Each reads all indices, so it takes a warp's worth.
#include "codegen/schedule/choosing.h"

enum { MOST_KEYS = 2048 }; // each has a count for each warp, in shared memory

void choose_gpu_sorting(Schedule *schedule) {
  const Kernel *kernel = schedule->kernel;
  int64_t keys = kernel->sorting->keys;
  int64_t rows = sorts_each_row(kernel) ? kernel->axes.items[0].usual : 1;
  int64_t tasks = quotient_up(schedule->target->cores, rows);
  if (tasks > quotient_up(keys, WARP_THREADS)) tasks = quotient_up(keys, WARP_THREADS);
  if (tasks < quotient_up(keys, MOST_KEYS)) tasks = quotient_up(keys, MOST_KEYS);
  schedule->kind = SCHEDULE_SORTING;
  schedule->tasks = quotient_up(keys, quotient_up(keys, tasks));
  schedule->count = (TfccBlocks){schedule->tasks, sorts_each_row(kernel), 1};
}
