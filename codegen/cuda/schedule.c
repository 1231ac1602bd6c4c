// Picks a kernel's schedule, and cuts a long sum into splits and their total.
#include "codegen/cuda/schedule.h"

#include "codegen/kernel/index.h"

static Kernel *copy_kernel(const Kernel *kernel) {
  Arena *arena = kernel->pool->arena;
  Kernel *copy = arena_copy(arena, kernel, sizeof *kernel);
  copy->axes.items = NULL;
  copy->axes.count = copy->axes.capacity = 0;
  copy->arguments.capacity = copy->arguments.count; // so that a push moves them
  return copy;
}

// A bound on the rows lets most indices be 32 bits wide. A block for some rows implies one row.
static Kernel *with_bounded_rows(const Kernel *kernel, int64_t most_rows) {
  Kernel *copy = copy_kernel(kernel);
  for (int i = 0; i < kernel->axes.count; i++) {
    Axis axis = kernel->axes.items[i];
    if (!axis_is_fixed(&axis))
      axis.extent = expr_call(kernel->pool, CALL_ROWS, axis.role == AXIS_OUTPUT, most_rows);
    PUSH(kernel->pool->arena, copy->axes, axis);
  }
  return copy;
}

// The partial sums lie as [rows][splits][elements].
static Buffer *partials_buffer(const Kernel *kernel, const AxisGroup *outputs, int64_t splits) {
  Arena *arena = kernel->pool->arena;
  Shape *shape = NEW(arena, Shape);
  *shape = (Shape){.rank = 2, .extents = {splits, outputs->fixed}};
  Node *node = NEW(arena, Node);
  *node = (Node){.type = kernel->term->type == SCALAR_F32 ? TYPE_F32 : TYPE_I32,
                 .batched = outputs->rows != NULL,
                 .shape = shape};
  Buffer *buffer = NEW(arena, Buffer);
  *buffer = (Buffer){.id = -1, .node = node, .layout = layout_dense(shape)};
  buffer->space = node->batched ? SPACE_ROWS : SPACE_WORK;
  buffer->stride = node->batched ? buffer->layout.size : 0;
  buffer->bytes = buffer->layout.size * type_bytes(node->type);
  return buffer;
}

static const Expr *partial_sum(Kernel *user, const Buffer *buffer, const AxisGroup *outputs,
                               const Expr *split, bool written) {
  Pool *pool = user->pool;
  Storage *array = NEW(pool->arena, Storage);
  *array = (Storage){ARRAY_ARGUMENT, user->arguments.count, buffer->node->type, .written = written};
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

static GpuSchedule *add_stage(GpuStages *stages, const Kernel *kernel, int64_t splits) {
  GpuSchedule *schedule = NEW(kernel->pool->arena, GpuSchedule);
  *schedule = (GpuSchedule){.kernel = kernel, .splits = splits};
  return stages->stages[stages->count++] = schedule;
}

static void split(GpuStages *stages, const Kernel *kernel, int64_t splits) {
  Pool *pool = kernel->pool;
  AxisGroup outputs = span_of_role(kernel, AXIS_OUTPUT);
  const Expr *split = expr_variable(pool, "slice", 0, splits - 1);
  stages->partials = partials_buffer(kernel, &outputs, splits);

  Kernel *first = copy_kernel(kernel);
  first->axes = kernel->axes;
  first->writes = (WriteList){0};
  PUSH(pool->arena, first->writes,
       (Write){partial_sum(first, stages->partials, &outputs, split, true), kernel->reduced});
  add_stage(stages, first, splits)->split = split;

  Kernel *total = copy_kernel(kernel);
  for (int i = 0; i < outputs.axes.count; i++)
    PUSH(pool->arena, total->axes, outputs.axes.items[i]);
  PUSH(pool->arena, total->axes, (Axis){AXIS_REDUCED, split, expr_index(pool, splits), splits});
  total->term = partial_sum(total, stages->partials, &outputs, split, false);
  add_stage(stages, total, 1);
}

GpuStages schedule_for_gpu(const Kernel *kernel, const Tuning *tuning, int64_t most_rows) {
  kernel = with_bounded_rows(kernel, most_rows);
  int64_t splits = tuning->register_tiles ? tiled_splits(kernel, !tuning->direct_matmuls) : 0;
  bool tiled = splits > 0;
  if (!tiled) splits = direct_splits(kernel);

  GpuStages stages = {0};
  if (splits > 1 && tuning->split_sums)
    split(&stages, kernel, splits);
  else
    add_stage(&stages, kernel, 1);
  for (int i = 0; i < stages.count; i++) {
    if (i == 0 && tiled)
      schedule_tiled(stages.stages[i]);
    else
      schedule_direct(stages.stages[i], tuning->joined_launches);
  }
  return stages;
}
