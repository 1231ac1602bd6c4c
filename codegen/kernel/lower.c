// From a group of the plan to its kernel: the axes, the anchor's reduction, and the stores.
#include "codegen/kernel/cells.h"
#include "codegen/kernel/index.h"
#include "ir/support/invariant.h"

static const Expr *add_axis(Lowering *lowering, AxisRole role, const char *name, const Expr *extent,
                            int64_t usual) {
  if (expr_is(extent, 1)) return expr_index(lowering->pool, 0);
  Axis axis = {role, expr_variable(lowering->pool, name, 0, extent->max - 1), extent, usual};
  PUSH(lowering->pool->arena, lowering->kernel->axes, axis);
  return axis.variable;
}

static const Expr *add_fixed_axis(Lowering *lowering, AxisRole role, int64_t extent) {
  return add_axis(lowering, role, role == AXIS_REDUCED ? "k" : "i",
                  expr_index(lowering->pool, extent), extent);
}

static const Expr *add_reduced_axis(Lowering *lowering, int64_t extent) {
  return add_fixed_axis(lowering, AXIS_REDUCED, extent);
}

static const Expr *all_rows(Pool *pool) {
  return expr_call(pool, CALL_ROWS, 0, INT32_MAX);
}

static void add_rows(Lowering *lowering, AxisRole role, int64_t usual_rows) {
  Pool *pool = lowering->pool;
  int64_t chunk = lowering->step->chunk_rows;
  const Expr *rows = chunk == 0   ? all_rows(pool)
                     : chunk == 1 ? expr_index(pool, 1)
                                  : expr_call(pool, CALL_ROWS, 1, chunk);
  lowering->row = add_axis(lowering, role, "row", rows, chunk ? chunk : usual_rows);
}

static Cell add_cells(Lowering *lowering, const Shape *shape, AxisSet ordered) {
  Cell cell = cell_anywhere(lowering->pool);
  for (int axis = 0; axis < shape->rank; axis++)
    cell.at[axis] = add_fixed_axis(lowering, axis_in(ordered, axis) ? AXIS_ORDERED : AXIS_OUTPUT,
                                   shape->extents[axis]);
  return cell;
}

// ---- Terms ----

static const Expr *contraction_term(Lowering *lowering, const Node *node, const Cell *cell) {
  const Expr *by_label[MAX_LABELS] = {0};
  for (int axis = 0; axis < node->shape->rank; axis++)
    by_label[node->labels->result[axis]] = cell->at[axis];
  // The larger operand sets the order of the sum, which then runs along its memory.
  int first = shape_size(node->operands[1]->shape) > shape_size(node->operands[0]->shape);
  const Expr *factors[2];
  for (int turn = 0; turn < 2; turn++) {
    int side = turn ^ first;
    const Node *operand = node->operands[side];
    Cell of_operand = cell_anywhere(lowering->pool);
    for (int axis = 0; axis < operand->shape->rank; axis++) {
      const Expr **at = &by_label[node->labels->operand[side][axis]];
      if (!*at) *at = add_reduced_axis(lowering, operand->shape->extents[axis]);
      of_operand.at[axis] = *at;
    }
    factors[side] = lower_cell(lowering, operand, &of_operand);
  }
  return expr_binary(lowering->pool, EXPR_MULTIPLY, factors[0], factors[1]);
}

static const Expr *reduction_term(Lowering *lowering, const Node *node, const Cell *cell) {
  Pool *pool = lowering->pool;
  const Shape *shape = node->operands[0]->shape;
  const Expr *position = expr_index(pool, 0);
  Cell of_operand = cell_anywhere(pool);
  for (int axis = 0, kept = 0; axis < shape->rank; axis++) {
    if (!axis_in(node->reduce.axes, axis)) {
      of_operand.at[axis] = cell->at[kept++];
      continue;
    }
    of_operand.at[axis] = add_reduced_axis(lowering, shape->extents[axis]);
    position = index_add_multiple(pool, of_operand.at[axis], shape->extents[axis], position);
  }
  Kernel *kernel = lowering->kernel;
  kernel->reduction = node->reduce.kind == REDUCE_FIRST_MAX ? REDUCE_MAX : node->reduce.kind;
  if (kernel->reduction == REDUCE_ARGMAX) kernel->position = expr_cast(pool, position, SCALAR_I32);
  return lower_cell(lowering, node->operands[0], &of_operand);
}

static const Expr *fold_term(Lowering *lowering, const Node *node, const Cell *cell) {
  Cell inner = unfold_cell(lowering, node, cell, add_reduced_axis);
  return expr_select(lowering->pool, inner.guard, lower_cell(lowering, node->operands[0], &inner),
                     expr_number(lowering->pool, scalar_of(node->type), 0));
}

static const Expr *merge_term(Lowering *lowering, const Cell *cell, int64_t usual_rows) {
  Pool *pool = lowering->pool;
  const Step *step = lowering->step;
  const Access *sums = &step->group->reads.items[step->group->reads.count - 1];
  INVARIANT(step->chunk_rows > 0);
  const Expr *chunks = index_quotient_up(pool, all_rows(pool), step->chunk_rows);
  int64_t usual = (usual_rows + step->chunk_rows - 1) / step->chunk_rows;
  const Expr *slot =
      add_axis(lowering, AXIS_REDUCED, "slot",
               expr_binary(pool, EXPR_MINIMUM, chunks, expr_index(pool, step->slots)),
               usual < step->slots ? usual : step->slots);
  return load_cell(lowering, sums->buffer, cell, slot);
}

static const Expr *anchor_term(Lowering *lowering, const Cell *cell, int64_t usual_rows) {
  const Group *group = lowering->step->group;
  if (group->kind == GROUP_MERGE) return merge_term(lowering, cell, usual_rows);
  if (group->anchor->op == OP_BATCH_SUM) add_rows(lowering, AXIS_REDUCED, usual_rows);
  const Node *core = group->core;
  switch (core->op) {
  case OP_CONTRACT: return contraction_term(lowering, core, cell);
  case OP_REDUCE: return reduction_term(lowering, core, cell);
  case OP_FOLD: return fold_term(lowering, core, cell);
  default: return lower_cell(lowering, core->operands[0], cell);
  }
}

// ---- Stores ----

static const Expr *row_of(const Lowering *lowering, const Buffer *buffer) {
  return buffer->node->batched ? lowering->row : NULL;
}

// Stores the value, on top of what is there wherever `adds` holds.
static void add_write(Lowering *lowering, const Buffer *buffer, const Cell *cell, const Expr *value,
                      const Expr *adds) {
  Pool *pool = lowering->pool;
  const Expr *place = load_cell(lowering, buffer, cell, row_of(lowering, buffer));
  value = expr_cast(pool, value, place->type);
  if (adds)
    value =
        expr_binary(pool, EXPR_ADD, expr_load(pool, place->array, place->operands[0], adds), value);
  PUSH(pool->arena, lowering->kernel->writes, (Write){place, value});
}

static void lower_write(Lowering *lowering, const Access *write, const Cell *cell) {
  Pool *pool = lowering->pool;
  const Group *group = lowering->step->group;
  const Expr *zero = expr_index(pool, 0);
  const Expr *terms_before = zero;
  if (group->kind == GROUP_PARTIAL) terms_before = expr_call(pool, CALL_ACCUMULATE, 0, 1);
  Cell target = cell_anywhere(pool);
  int rank = 0;
  if (write->stacked) target.at[rank++] = loop_position(lowering, write->stacked);
  for (int axis = 0; axis < group->shape->rank; axis++) {
    if (axis_in(write->totalled, axis))
      terms_before = index_add(pool, terms_before, cell->at[axis]);
    else
      target.at[rank++] = cell->at[axis];
  }
  add_write(lowering, write->buffer, &target, lower_cell(lowering, write->value, cell),
            terms_before == zero ? NULL : expr_binary(pool, EXPR_LESS, zero, terms_before));
}

// A scatter runs over its values, not over its result.
static void lower_scatter(Lowering *lowering, const Node *node, int64_t usual_rows) {
  Pool *pool = lowering->pool;
  const Group *group = lowering->step->group;
  if (node->batched) add_rows(lowering, group->batched ? AXIS_OUTPUT : AXIS_ORDERED, usual_rows);
  const Node *values = node->operands[0];
  int index_rank = node->operands[1]->shape->rank;
  Cell cell = add_cells(lowering, values->shape, (((AxisSet)1 << index_rank) - 1) << node->axis);
  Cell of_index = cell_anywhere(pool);
  Cell target = cell_anywhere(pool);
  for (int axis = 0; axis < index_rank; axis++) of_index.at[axis] = cell.at[node->axis + axis];
  for (int axis = 0; axis < node->shape->rank; axis++)
    if (axis != node->axis)
      target.at[axis] = cell.at[axis < node->axis ? axis : axis + index_rank - 1];
  target.at[node->axis] = clamped_index(pool, lower_cell(lowering, node->operands[1], &of_index),
                                        node->shape->extents[node->axis]);
  add_write(lowering, group->writes.items[0].buffer, &target, lower_cell(lowering, values, &cell),
            expr_bool(pool, true));
}

static void lower_group(Lowering *lowering, int64_t usual_rows) {
  const Group *group = lowering->step->group;
  Kernel *kernel = lowering->kernel;
  AxisSet totalled = 0;
  for (int i = 0; i < group->writes.count; i++) totalled |= group->writes.items[i].totalled;
  if (group->batched) add_rows(lowering, AXIS_OUTPUT, usual_rows);
  Cell cell = add_cells(lowering, group->shape, totalled);
  if (group->core) {
    const Expr *term = anchor_term(lowering, &cell, usual_rows);
    kernel->term = term->type == SCALAR_BOOL ? expr_cast(kernel->pool, term, SCALAR_I32) : term;
    kernel->reduced = expr_register(kernel->pool, "reduced",
                                    kernel->position ? SCALAR_I32 : kernel->term->type, 0);
  }
  for (int i = 0; i < group->writes.count; i++)
    lower_write(lowering, &group->writes.items[i], &cell);
}

Kernel *lower_kernel(Arena *arena, Pool *pool, const Step *step, int64_t usual_rows) {
  INVARIANT(step->kind == STEP_KERNEL);
  Kernel *kernel = NEW(arena, Kernel);
  *kernel = (Kernel){.pool = pool ? pool : pool_create(arena),
                     .name = step->group->name,
                     .usual_rows = usual_rows,
                     .in_chunk = step->chunk_rows && step->group->kind != GROUP_MERGE};
  Lowering lowering = {.pool = kernel->pool, .kernel = kernel, .step = step, .done.arena = arena};
  const Node *core = step->group->core;
  if (core && core->op == OP_SCATTER)
    lower_scatter(&lowering, core, usual_rows);
  else
    lower_group(&lowering, usual_rows);
  tidy_axes(kernel);
  return kernel;
}
