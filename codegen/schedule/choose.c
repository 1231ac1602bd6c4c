#include "codegen/kernel/bf16.h"
#include "codegen/kernel/math.h"
#include "codegen/schedule/choosing.h"

static void choose_for_cpu(Schedule *schedule) {
  Kernel *kernel = kernel_copy(schedule->kernel);
  kernel_substitute(kernel, &(Substitution){.pool = kernel->pool, .rule = expand_math});
  pair_terms(kernel);
  schedule->kernel = kernel;
  schedule->prefetches = schedule->target->uses[USE_PREFETCHING] && kernel_is_matmul(kernel);
  while (schedule->outputs < kernel->axes.count &&
         axis_at(schedule, schedule->outputs)->role != AXIS_REDUCED)
    schedule->outputs++;
  choose_sparse_operand(schedule);
  choose_register_tile(schedule);
  if (schedule->vector_axis != 1) schedule->sparse = NULL;
  schedule->is_sequential = schedule->sparse != NULL;
  choose_transposing(schedule);
  choose_panel(schedule);
  choose_matrix_tile(schedule);
  choose_k_block(schedule);
  choose_tasks(schedule);
}

Schedule choose_schedule(const Kernel *kernel, const Target *target) {
  Schedule schedule = {SCHEDULE_CPU, kernel, target, .split_k = 1};
  if (target->uses_blas && !kernel->row_tile && choose_library(&schedule)) return schedule;
  if (kernel->sorting)
    (target->is_gpu ? choose_gpu_sorting : choose_sorting)(&schedule);
  else if (!target->is_gpu)
    choose_for_cpu(&schedule);
  else if (!choose_tiled(&schedule))
    choose_direct(&schedule);
  return schedule;
}

Schedule choose_dense_twin(const Schedule *sparse) {
  Schedule dense = *sparse;
  dense.sparse = NULL;
  dense.m_block = dense.rows_per_task = 0;
  choose_register_tile(&dense);
  choose_tasks(&dense);
  return dense;
}
