#include "codegen/cuda/schedule.h"
#include "codegen/kernel/index.h"

void span_add(Pool *pool, AxisGroup *span, Axis axis) {
  PUSH(pool->arena, span->axes, axis);
  span->usual *= axis.usual;
  if (axis_is_fixed(&axis)) {
    span->fixed *= axis.usual;
    return;
  }
  span->rows = axis.extent;
  for (int i = span->axes.count - 1; i > 0; i--) span->axes.items[i] = span->axes.items[i - 1];
  span->axes.items[0] = axis;
}

AxisGroup span_of_role(const Kernel *kernel, AxisRole role) {
  AxisGroup span = span_empty();
  for (int i = 0; i < kernel->axes.count; i++)
    if (kernel->axes.items[i].role == role) span_add(kernel->pool, &span, kernel->axes.items[i]);
  return span;
}

int span_width(const AxisGroup *span) {
  if (span->fixed == 1) return 1;
  return span->axes.items[span->axes.count - 1].usual % VECTOR_WIDTH ? 1 : VECTOR_WIDTH;
}

const Expr *span_groups(Pool *pool, const AxisGroup *span, int width) {
  return index_scale(pool, span->rows ? span->rows : expr_index(pool, 1), span->fixed / width);
}

void span_bind(const AxisGroup *span, Substitution *substitution, const Expr *group, int width,
               int lane) {
  Pool *pool = substitution->pool;
  const Expr *position = index_offset(pool, index_scale(pool, group, width), lane);
  for (int i = span->axes.count - 1; i >= 0; i--) {
    const Axis *axis = &span->axes.items[i];
    substitution_add(substitution, axis->variable,
                     i ? index_remainder(pool, position, axis->usual) : position);
    if (i) position = index_quotient(pool, position, axis->usual);
  }
}

bool span_is_contiguous_in(Pool *pool, const AxisGroup *span, const Expr *expr) {
  if (!span->axes.count) return false;
  const Expr *last = span->axes.items[span->axes.count - 1].variable;
  ExprList all = expr_order(pool, &expr, 1);
  for (int i = 0; i < all.count; i++) {
    int64_t stride = 0;
    if (all.items[i]->op == EXPR_LOAD &&
        index_stride(pool, all.items[i]->operands[0], last, &stride) && stride == 1)
      return true;
  }
  return false;
}

int64_t count_blocks(BlockCount count, int64_t rows) {
  return count.blocks *
         (count.row_elements ? divide_up(rows * count.row_elements, count.block_elements) : 1);
}

void schedule_set_count(GpuSchedule *schedule, BlockCount count, const Expr *rows) {
  Pool *pool = schedule->kernel->pool;
  int64_t most = count_blocks(count, rows ? rows->max : 1);
  schedule->count = count;
  schedule->block = expr_variable(pool, "block", 0, (most < INT32_MAX ? most : INT32_MAX) - 1);
  schedule->thread = expr_variable(pool, "thread", 0, BLOCK_THREADS - 1);
}

const Expr *block_let_below(Pool *pool, Block *block, const char *name, const Expr *value,
                            const Expr *limit) {
  if (limit->max <= 1) return expr_index(pool, 0);
  if (value->max < limit->max) return block_let(pool, block, name, value);
  Statement *let = block_add(pool, block, STATEMENT_LET);
  let->variable = expr_variable(pool, name, 0, limit->max - 1);
  let->begin = value;
  return let->variable;
}

Block *block_repeat(Pool *pool, Block *block, const char *name, const Expr *trip_count, int unroll,
                    const Expr **counter) {
  return block_unrolled_for(pool, block, name, expr_index(pool, 0), trip_count, unroll, counter);
}

void add_element_writes(const GpuSchedule *schedule, Substitution *element, const Expr *split,
                        WriteList *writes) {
  const Kernel *kernel = schedule->kernel;
  if (schedule->split) substitution_add(element, schedule->split, split);
  for (int i = 0; i < kernel->writes.count; i++) {
    Write write = kernel->writes.items[i];
    PUSH(kernel->pool->arena, *writes,
         (Write){substitute(element, write.place), substitute(element, write.value)});
  }
}
