// A schedule as one stage, or with split-K as partial sums and their total.
#include "codegen/gpu/loops/loops.h"

#include "codegen/kernel/counting_sort.h"
#include "codegen/kernel/index.h"

// The partial sums lie as [rows][splits][elements].
static Buffer *partials_buffer(const Kernel *kernel, const AxisGroup *outputs, int64_t splits) {
  Arena *arena = kernel->pool->arena;
  Shape *shape = NEW(arena, Shape);
  *shape = (Shape){.rank = 2, .extents = {splits, outputs->fixed}};
  bool batched = outputs->rows != NULL;
  Buffer *buffer = NEW(arena, Buffer);
  *buffer = (Buffer){-1,
                     scalar_number_type(kernel->pool, kernel->term->type),
                     shape,
                     batched,
                     .layout = layout_dense(shape),
                     .stride = batched ? shape_size(shape) : 0,
                     .space = batched ? SPACE_ROWS : SPACE_WORK};
  buffer->bytes = buffer_row_bytes(buffer);
  return buffer;
}

static const Expr *partial_sum(Kernel *user, const Buffer *buffer, const AxisGroup *outputs,
                               const Expr *split, bool written) {
  Pool *pool = user->pool;
  KernelArray *array = NEW(pool->arena, KernelArray);
  *array = (KernelArray){ARRAY_ARGUMENT, user->arguments.count, buffer->type, .written = written};
  PUSH(pool->arena, user->arguments, (KernelArgument){array, buffer});
  const Expr *position = index_scale(pool, split, outputs->fixed);
  int64_t stride = 1;
  for (int i = outputs->axes.count - 1; i >= 0; i--) {
    const Axis *axis = &outputs->axes.items[i];
    position = index_add_multiple(pool, position, axis_is_fixed(axis) ? stride : buffer->stride,
                                  axis->variable);
    stride *= axis->usual;
  }
  return expr_load(pool, array, position, NULL);
}

static void write_sorting_threads(GpuStage *stage) {
  Pool *pool = stage->kernel->pool;
  Routine *routine = &stage->routine;
  AxisGroup rows = group_of_role(stage->kernel, AXIS_OUTPUT);
  const Expr *tasks = index_scale(pool, group_vectors(pool, &rows, 1), stage->schedule.tasks);
  const Expr *task = index_add_multiple(pool, routine->thread, BLOCK_THREADS, routine->block);
  Block *body = block_if(pool, &routine->body, expr_binary(pool, EXPR_LESS, task, tasks));
  task = block_let_below(pool, body, "task", task, tasks);
  write_counting_sort(stage->kernel, routine, body, stage->schedule.tasks, task,
                      index_offset(pool, task, 1));
}

static void add_stage(GpuStages *stages, const Schedule *schedule, const Kernel *kernel,
                      const Expr *split) {
  Pool *pool = kernel->pool;
  GpuStage *stage = stages->items[stages->count++] = NEW(pool->arena, GpuStage);
  *stage = (GpuStage){*schedule, kernel, split, {pool, .argument_count = kernel->arguments.count}};
  const Expr *rows = group_of_role(kernel, AXIS_OUTPUT).rows;
  int64_t most = count_blocks(schedule->count, rows ? rows->max : 1);
  stage->routine.block = expr_variable(pool, "block", 0, (most < INT32_MAX ? most : INT32_MAX) - 1);
  stage->routine.thread = expr_variable(pool, "thread", 0, BLOCK_THREADS - 1);
  if (schedule->kind == SCHEDULE_DIRECT) write_direct(stage);
  if (schedule->kind == SCHEDULE_TILED) write_tiled(stage);
  if (schedule->kind == SCHEDULE_SORTING) write_sorting_threads(stage);
}

GpuStages write_gpu_loops(const Schedule *schedule) {
  const Kernel *kernel = schedule->kernel;
  Pool *pool = kernel->pool;
  GpuStages stages = {0};
  int64_t splits = schedule->split_k;
  if (splits == 1) {
    add_stage(&stages, schedule, kernel, NULL);
    return stages;
  }
  AxisGroup outputs = group_of_role(kernel, AXIS_OUTPUT);
  const Expr *split = expr_variable(pool, "split", 0, splits - 1);
  stages.partials = partials_buffer(kernel, &outputs, splits);
  Kernel *first = kernel_copy(kernel), *total = kernel_copy(kernel);
  first->writes.items[0] =
      (Write){partial_sum(first, stages.partials, &outputs, split, true), kernel->reduced};
  first->writes.count = 1;
  add_stage(&stages, schedule, first, split);

  total->axes.count = 0;
  for (int i = 0; i < outputs.axes.count; i++)
    PUSH(pool->arena, total->axes, outputs.axes.items[i]);
  PUSH(pool->arena, total->axes, (Axis){AXIS_REDUCED, split, expr_index(pool, splits), splits});
  total->term = partial_sum(total, stages.partials, &outputs, split, false);
  Target *unsplit = arena_copy(pool->arena, schedule->target, sizeof(Target));
  unsplit->uses[USE_SPLIT_K] = false;
  add_stage(&stages, (Schedule[]){choose_schedule(total, unsplit)}, total, NULL);
  return stages;
}
