// How many tasks share the keys of a sort. Every thread reads all indices, so few keys get one.
#include "codegen/schedule/choosing.h"

enum {
  LEAST_KEYS = 512,   // for a CPU's task
  BUSY_THREADS = 128, // on each of a GPU's multiprocessors
};

void choose_sorting(Schedule *schedule) {
  const Kernel *kernel = schedule->kernel;
  const Target *target = schedule->target;
  int64_t keys = kernel->sorting->keys;
  int64_t rows = sorts_each_row(kernel) ? kernel->axes.items[0].usual : 1;
  int64_t most = target->is_gpu ? keys : quotient_up(keys, LEAST_KEYS);
  int64_t wanted = quotient_up((int64_t)target->cores * (target->is_gpu ? BUSY_THREADS : 1), rows);
  schedule->kind = SCHEDULE_SORTING;
  schedule->tasks = wanted < most ? wanted : most;
  schedule->rows_per_task = sorts_each_row(kernel);
  schedule->count = sorts_each_row(kernel)
                        ? (BlockCount){1, schedule->tasks, BLOCK_THREADS}
                        : (BlockCount){.blocks = quotient_up(schedule->tasks, BLOCK_THREADS)};
  schedule->is_small = true;
}
