// A schedule as a stage, and split-K. The partial sums are added by a tree of one or two levels, in
// a fixed order, whichever block comes to do it.
#include "codegen/gpu/loops/loops.h"

#include "codegen/kernel/index.h"

Buffer *plain_buffer(Arena *arena, NumberType type, int64_t size, bool batched) {
  const Shape *shape = arena_copy(arena, &(Shape){1, {size}}, sizeof(Shape));
  Buffer *buffer = NEW(arena, Buffer);
  *buffer = (Buffer){-1,
                     type,
                     shape,
                     batched,
                     .layout = layout_dense(shape),
                     .stride = batched ? size : 0,
                     .space = batched ? SPACE_ROWS : SPACE_WORK};
  int64_t unit = batched ? 4 : 4 * TFCC_CAPACITY_MULTIPLE;
  buffer->bytes = quotient_up(buffer_row_bytes(buffer), unit) * unit;
  return buffer;
}

Buffer *counter_buffer(Arena *arena, int64_t count, bool batched) {
  Buffer *buffer = plain_buffer(arena, NUMBER_I32, count, batched);
  buffer->space = SPACE_SCRATCH;
  if (!batched) buffer->bytes /= TFCC_CAPACITY_MULTIPLE;
  return buffer;
}

// One for each group of splits, and one for the groups if there are several.
static int64_t counters_per_tile(const Schedule *schedule) {
  int64_t groups = schedule->split_k / schedule->split_fan;
  return groups + (groups > 1);
}

// The partial sums lie as [rows][splits][elements].
SplitBuffers split_buffers(const Schedule *variants, int count) {
  const Kernel *kernel = variants->kernel;
  Pool *pool = kernel->pool;
  int64_t splits = variants->split_k, blocks = 0;
  if (splits == 1) return (SplitBuffers){0};
  for (int i = 0; i < count; i++)
    if (blocks_for(variants[i].count, 1) > blocks) blocks = blocks_for(variants[i].count, 1);
  AxisGroup outputs = group_of_role(kernel, AXIS_OUTPUT);
  bool batched = outputs.rows != NULL;
  return (SplitBuffers){
      plain_buffer(pool->arena, scalar_number_type(pool, kernel->term->type),
                   splits * outputs.fixed, batched),
      counter_buffer(pool->arena, blocks / splits * counters_per_tile(variants), batched)};
}

static void add_argument(Kernel *kernel, const Buffer *buffer) {
  KernelArray *array = NEW(kernel->pool->arena, KernelArray);
  *array = (KernelArray){ARRAY_ARGUMENT, kernel->arguments.count, buffer->type, .written = true};
  PUSH(kernel->pool->arena, kernel->arguments, (KernelArgument){array, buffer});
}

static const Expr *partial_sum(const Kernel *kernel, const Expr *split) {
  Pool *pool = kernel->pool;
  KernelArgument partials = kernel->arguments.items[kernel->arguments.count - 2];
  AxisGroup outputs = group_of_role(kernel, AXIS_OUTPUT);
  const Expr *position = index_scale(pool, split, outputs.fixed);
  int64_t stride = 1;
  for (int i = outputs.axes.count - 1; i >= 0; i--) {
    const Axis *axis = &outputs.axes.items[i];
    position = index_add_multiple(
        pool, position, axis_is_fixed(axis) ? stride : partials.buffer->stride, axis->variable);
    stride *= axis->usual;
  }
  return expr_load(pool, partials.array, position, NULL);
}

static const Expr *total_of(const Kernel *kernel, const Expr *first, int64_t count,
                            int64_t stride) {
  const Expr *total = partial_sum(kernel, first);
  for (int64_t i = 1; i < count; i++)
    total = reduction_step(kernel, total,
                           partial_sum(kernel, index_offset(kernel->pool, first, i * stride)));
  return total;
}

static const Kernel *storing_partial(const Kernel *kernel, const Expr *split, const Expr *value) {
  Kernel *copy = kernel_copy(kernel);
  copy->writes.items[0] = (Write){partial_sum(kernel, split), value};
  copy->writes.count = 1;
  return copy;
}

static Block *if_last_of(const GpuStage *stage, Block *body, const Expr *counter, int64_t blocks) {
  const Kernel *kernel = stage->kernel;
  Pool *pool = kernel->pool;
  counter = index_add_multiple(pool, counter, counters_per_tile(&stage->schedule), stage->tile);
  const KernelArray *counters = kernel->arguments.items[kernel->arguments.count - 1].array;
  return block_call(pool, body, "arrives_last",
                    ARGUMENTS(expr_load(pool, counters, counter, NULL), expr_index(pool, blocks)));
}

void finish_sums(const GpuStage *stage, Block *body, Epilogue *epilogue, const void *writer) {
  const Kernel *kernel = stage->kernel;
  Pool *pool = kernel->pool;
  if (stage->schedule.split_k == 1) {
    epilogue(writer, kernel, body);
    return;
  }
  int64_t fan = stage->schedule.split_fan, groups = stage->schedule.split_k / fan;
  const Expr *group = index_quotient(pool, stage->split, fan),
             *first = index_scale(pool, group, fan);
  epilogue(writer, storing_partial(kernel, stage->split, kernel->reduced), body);
  body = if_last_of(stage, body, group, fan);
  const Expr *total = total_of(kernel, first, fan, 1);
  if (groups > 1) {
    epilogue(writer, storing_partial(kernel, first, total), body);
    body = if_last_of(stage, body, expr_index(pool, groups), groups);
    total = total_of(kernel, expr_index(pool, 0), groups, fan);
  }
  Kernel *last = kernel_copy(kernel);
  Substitution totalled = {.pool = pool};
  substitution_add(&totalled, kernel->reduced, total);
  kernel_substitute(last, &totalled);
  epilogue(writer, last, body);
}

GpuStage *write_gpu_loops(const Schedule *schedule, SplitBuffers buffers, const Expr *part) {
  Kernel *kernel = kernel_copy(schedule->kernel);
  Pool *pool = kernel->pool;
  if (buffers.partials) {
    add_argument(kernel, buffers.partials);
    add_argument(kernel, buffers.counters);
  }
  GpuStage *stage = NEW(pool->arena, GpuStage);
  *stage = (GpuStage){*schedule, kernel, part,
                      .routine = {pool, .argument_count = kernel->arguments.count}};
  if (schedule->kind == SCHEDULE_LIBRARY) return stage;
  Routine *routine = &stage->routine;
  const Expr *rows = group_of_role(kernel, AXIS_OUTPUT).rows;
  int64_t most = blocks_for(schedule->count, rows ? rows->max : 1), splits = schedule->split_k;
  routine->block = expr_variable(pool, "block", 0, (most < INT32_MAX ? most : INT32_MAX) - 1);
  routine->thread = expr_variable(pool, "thread", 0, BLOCK_THREADS - 1);
  stage->tile =
      block_let(pool, &routine->body, "tile", index_quotient(pool, routine->block, splits));
  stage->split =
      block_let(pool, &routine->body, "split", index_remainder(pool, routine->block, splits));
  if (schedule->kind == SCHEDULE_DIRECT) write_direct(stage);
  if (schedule->kind == SCHEDULE_TILED) write_tiled(stage);
  if (schedule->kind == SCHEDULE_SORTING) write_sorting(stage);
  return stage;
}
