#include "codegen/schedule/axis_group.h"
#include "codegen/kernel/index.h"

void group_add(Pool *pool, AxisGroup *group, Axis axis) {
  PUSH(pool->arena, group->axes, axis);
  group->usual *= axis.usual;
  if (axis_is_fixed(&axis)) {
    group->fixed *= axis.usual;
    return;
  }
  group->rows = axis.extent;
  for (int i = group->axes.count - 1; i > 0; i--) group->axes.items[i] = group->axes.items[i - 1];
  group->axes.items[0] = axis;
}

AxisGroup group_of_role(const Kernel *kernel, AxisRole role) {
  AxisGroup group = NO_AXES;
  for (int i = 0; i < kernel->axes.count; i++)
    if (kernel->axes.items[i].role == role) group_add(kernel->pool, &group, kernel->axes.items[i]);
  return group;
}

int group_width(const AxisGroup *group) {
  if (group->fixed == 1) return 1;
  return group->axes.items[group->axes.count - 1].usual % VECTOR_WIDTH ? 1 : VECTOR_WIDTH;
}

const Expr *group_vectors(Pool *pool, const AxisGroup *group, int width) {
  return index_scale(pool, group->rows ? group->rows : expr_index(pool, 1), group->fixed / width);
}

void group_bind(const AxisGroup *group, Substitution *substitution, const Expr *vector, int width,
                int lane) {
  Pool *pool = substitution->pool;
  const Expr *position = index_offset(pool, index_scale(pool, vector, width), lane);
  for (int i = group->axes.count - 1; i >= 0; i--) {
    const Axis *axis = &group->axes.items[i];
    substitution_add(substitution, axis->variable,
                     i ? index_remainder(pool, position, axis->usual) : position);
    if (i) position = index_quotient(pool, position, axis->usual);
  }
}

bool group_is_contiguous_in(Pool *pool, const AxisGroup *group, const Expr *expr) {
  if (!group->axes.count) return false;
  const Expr *last = group->axes.items[group->axes.count - 1].variable;
  ExprList all = expr_order(pool, &expr, 1);
  for (int i = 0; i < all.count; i++) {
    int64_t stride = 0;
    if (all.items[i]->op == EXPR_LOAD &&
        index_stride(pool, all.items[i]->operands[0], last, &stride) && stride == 1)
      return true;
  }
  return false;
}
