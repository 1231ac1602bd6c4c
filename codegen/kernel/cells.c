#include "codegen/kernel/cells.h"

#include "codegen/kernel/index.h"
#include "ir/support/invariant.h"

#include <stdlib.h>

Scalar scalar_of(Type type) {
  return type == TYPE_F32 ? SCALAR_F32 : type == TYPE_BOOL ? SCALAR_BOOL : SCALAR_I32;
}

Cell cell_anywhere(Pool *pool) {
  return (Cell){.guard = expr_bool(pool, true)};
}

const Expr *cell_position(Pool *pool, const Cell *cell, const Shape *shape) {
  if (cell->flat) return cell->flat;
  Layout dense = layout_dense(shape);
  return index_sum(pool, 0, shape->rank, dense.stride, cell->at);
}

static const Expr *both(Pool *pool, const Expr *a, const Expr *b) {
  return expr_binary(pool, EXPR_AND, a, b);
}

// ---- Memory ----

static const Array *array_of(Lowering *lowering, const Buffer *buffer) {
  Kernel *kernel = lowering->kernel;
  for (int i = 0; i < kernel->arguments.count; i++)
    if (kernel->arguments.items[i].buffer == buffer) return kernel->arguments.items[i].array;
  Array *array = NEW(lowering->pool->arena, Array);
  *array =
      (Array){.kind = ARRAY_ARGUMENT, .index = kernel->arguments.count, .type = buffer->node->type};
  const AccessList *writes = &lowering->step->group->writes;
  for (int i = 0; i < writes->count; i++) array->written |= writes->items[i].buffer == buffer;
  PUSH(lowering->pool->arena, kernel->arguments, (Argument){array, buffer});
  return array;
}

static const Expr *position_in(Pool *pool, const Buffer *buffer, const Cell *cell) {
  const Layout *layout = &buffer->layout;
  const Shape *shape = buffer->node->shape;
  if (layout_is_dense(layout, shape)) return cell_position(pool, cell, shape);
  if (!layout->panel) return index_sum(pool, 0, shape->rank, layout->stride, cell->at);
  const Expr *column = cell->at[shape->rank - 1];
  const Expr *line = index_sum(pool, 0, shape->rank - 1, layout->stride, cell->at);
  return index_add_multiple(pool,
                            index_add(pool, line, index_remainder(pool, column, layout->panel)),
                            layout->panel_stride, index_quotient(pool, column, layout->panel));
}

const Expr *load_cell(Lowering *lowering, const Buffer *buffer, const Cell *cell,
                      const Expr *copy) {
  Pool *pool = lowering->pool;
  const Expr *position = position_in(pool, buffer, cell);
  if (copy) position = index_add_multiple(pool, position, buffer->stride, copy);
  return expr_load(pool, array_of(lowering, buffer), position, cell->guard);
}

// ---- Indices ----

const Expr *loop_position(const Lowering *lowering, const Loop *loop) {
  Pool *pool = lowering->pool;
  int depth = 0;
  while (lowering->step->enclosing[depth] != loop) INVARIANT(++depth < MAX_SCAN_DEPTH);
  const Expr *turn = expr_call(pool, CALL_FIRST_TURN + depth, 0, loop->turns - 1);
  return loop->reversed ? index_add_multiple(pool, expr_index(pool, loop->turns - 1), -1, turn)
                        : turn;
}

const Expr *clamped_index(Pool *pool, const Expr *index, int64_t extent) {
  if (index->op == EXPR_CAST && index->operands[0]->type == SCALAR_INDEX &&
      index->operands[0]->min >= 0 && index->operands[0]->max < extent)
    return index->operands[0];
  const Expr *raised = expr_binary(pool, EXPR_MAXIMUM, index, expr_i32(pool, 0));
  return expr_cast(pool, expr_binary(pool, EXPR_MINIMUM, raised, expr_i32(pool, extent - 1)),
                   SCALAR_INDEX);
}

// Axes are matched in the smallest groups of equal size, so divisions appear only within a group.
static Cell reshaped_cell(Pool *pool, const Cell *cell, const Shape *shape, const Shape *source) {
  Cell result = {.flat = cell_position(pool, cell, shape), .guard = cell->guard};
  for (int from = 0, to = 0; to < source->rank;) {
    const Expr *position = expr_index(pool, 0);
    int first = to;
    int64_t cells = 1;
    int64_t source_cells = source->extents[to++];
    while (cells != source_cells) {
      if (cells > source_cells) {
        source_cells *= source->extents[to++];
        continue;
      }
      cells *= shape->extents[from];
      position = index_add_multiple(pool, cell->at[from], shape->extents[from], position);
      from++;
    }
    for (int axis = to - 1; axis > first; axis--) {
      result.at[axis] = index_remainder(pool, position, source->extents[axis]);
      position = index_quotient(pool, position, source->extents[axis]);
    }
    result.at[first] = position;
  }
  return result;
}

static const Expr *lower_view(Lowering *lowering, const Node *node, const Cell *cell) {
  Pool *pool = lowering->pool;
  const View *view = node->view;
  const Shape *source = node->operands[0]->shape;
  Cell inner = {0};
  for (int axis = 0; axis < source->rank; axis++)
    inner.at[axis] = expr_index(pool, view->offset[axis]);
  for (int axis = 0; axis < node->shape->rank; axis++) {
    int along = view->source_axis[axis];
    if (along != NO_AXIS)
      inner.at[along] =
          index_add_multiple(pool, inner.at[along], view->stride[axis], cell->at[axis]);
  }
  const Expr *inside = expr_bool(pool, true);
  if (!view_is_inside(view, node->shape, source))
    for (int axis = 0; axis < source->rank; axis++)
      inside = both(pool, inside, index_within(pool, inner.at[axis], source->extents[axis]));
  inner.guard = both(pool, cell->guard, inside);
  const Expr *fill = expr_number(pool, scalar_of(node->type), view->fill);
  return expr_select(pool, inside, lower_cell(lowering, node->operands[0], &inner), fill);
}

// Solves place = sum of stride[i] * at[i] over the axes that fold onto one, from the coarsest down.
// If the finer axes together reach less than one stride of an axis, its index is a quotient.
// Otherwise that many earlier indices may reach the place too, and a reduced axis counts them.
static void unfold_axis(Lowering *lowering, const Node *fold, int target, const Expr *place,
                        const Expr *(*add_axis)(Lowering *, int64_t), Cell *inner) {
  Pool *pool = lowering->pool;
  const View *view = fold->view;
  const Shape *shape = fold->operands[0]->shape;
  AxisSet left = 0;
  int64_t reach = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (view->source_axis[axis] != target) continue;
    int64_t span = view->stride[axis] * (shape->extents[axis] - 1);
    left |= (AxisSet)1 << axis;
    reach += llabs(span);
    if (span < 0) place = index_offset(pool, place, -span); // count this axis from its far end
  }
  while (left) {
    int axis = NO_AXIS;
    for (int i = 0; i < shape->rank; i++)
      if (axis_in(left, i) &&
          (axis == NO_AXIS || llabs(view->stride[i]) > llabs(view->stride[axis])))
        axis = i;
    left &= ~((AxisSet)1 << axis);
    int64_t stride = llabs(view->stride[axis]);
    int64_t extent = shape->extents[axis];
    reach -= stride * (extent - 1);
    const Expr *at = NULL;
    if (reach / stride + 1 >= extent) {
      at = add_axis(lowering, extent);
      place = index_add_multiple(pool, place, -stride, at);
    } else {
      const Expr *back =
          reach < stride ? expr_index(pool, 0) : add_axis(lowering, reach / stride + 1);
      at = index_add_multiple(pool, index_quotient(pool, place, stride), -1, back);
      place = index_add_multiple(pool, index_remainder(pool, place, stride), stride, back);
    }
    inner->guard = both(pool, inner->guard, index_within(pool, at, extent));
    inner->at[axis] = view->stride[axis] > 0
                          ? at
                          : index_add_multiple(pool, expr_index(pool, extent - 1), -1, at);
  }
  inner->guard =
      both(pool, inner->guard, expr_binary(pool, EXPR_EQUAL, place, expr_index(pool, 0)));
}

Cell unfold_cell(Lowering *lowering, const Node *fold, const Cell *cell,
                 const Expr *(*add_axis)(Lowering *, int64_t)) {
  Pool *pool = lowering->pool;
  Cell inner = {.guard = cell->guard};
  for (int axis = 0; axis < fold->operands[0]->shape->rank; axis++)
    inner.at[axis] = expr_index(pool, 0);
  for (int target = 0; target < fold->shape->rank; target++)
    unfold_axis(lowering, fold, target,
                index_offset(pool, cell->at[target], -fold->view->offset[target]), add_axis,
                &inner);
  return inner;
}

// ---- Values ----

static const Expr *lower_fold(Lowering *lowering, const Node *node, const Cell *cell) {
  Cell inner = unfold_cell(lowering, node, cell, NULL);
  return expr_select(lowering->pool, inner.guard, lower_cell(lowering, node->operands[0], &inner),
                     expr_number(lowering->pool, scalar_of(node->type), 0));
}

static const Expr *lower_along(Lowering *lowering, const Node *node, const Cell *cell, int axis,
                               const Expr *at) {
  Cell moved = *cell;
  moved.at[axis] = at;
  moved.flat = NULL;
  return lower_cell(lowering, node, &moved);
}

static const Expr *lower_concat(Lowering *lowering, const Node *node, const Cell *cell) {
  enum { MOST_UNROLLED = 8 };
  Pool *pool = lowering->pool;
  const Expr *at = cell->at[node->axis];
  int count = node->operand_count;
  bool equal_parts = count <= MOST_UNROLLED;
  for (int i = 1; i < count; i++)
    equal_parts &= node->operands[i]->shape == node->operands[0]->shape;
  if (equal_parts) {
    int64_t extent = node->operands[0]->shape->extents[node->axis];
    const Expr *parts[MOST_UNROLLED];
    for (int i = 0; i < count; i++)
      parts[i] = lower_along(lowering, node->operands[i], cell, node->axis,
                             index_remainder(pool, at, extent));
    return expr_choose(pool, index_quotient(pool, at, extent), parts, count);
  }
  const Expr *value = NULL;
  for (int i = 0; i < count; i++) {
    int64_t extent = node->operands[i]->shape->extents[node->axis];
    const Expr *inside = index_within(pool, at, extent);
    Cell guarded = *cell;
    guarded.guard = both(pool, cell->guard, inside);
    const Expr *part = lower_along(lowering, node->operands[i], &guarded, node->axis, at);
    value = value ? expr_select(pool, inside, part, value) : part;
    at = index_offset(pool, at, -extent);
  }
  return value;
}

static const Expr *lower_mix(Lowering *lowering, const Node *node, const Cell *cell) {
  Pool *pool = lowering->pool;
  int axis = node->mix.axis;
  int rows = (int)node->shape->extents[axis];
  int columns = (int)node->operands[0]->shape->extents[axis];
  const Expr **values = NEW_ARRAY(pool->arena, const Expr *, columns);
  const Expr **results = NEW_ARRAY(pool->arena, const Expr *, rows);
  for (int j = 0; j < columns; j++)
    values[j] = lower_along(lowering, node->operands[0], cell, axis, expr_index(pool, j));
  for (int i = 0; i < rows; i++)
    results[i] = mix_row(pool, node->mix.matrix, rows, columns, i, values);
  return expr_choose(pool, cell->at[axis], results, rows);
}

static const Expr *lower_gather(Lowering *lowering, const Node *node, const Cell *cell) {
  const Node *source = node->operands[0];
  int index_rank = node->operands[1]->shape->rank;
  Cell of_index = {.guard = cell->guard};
  Cell of_source = {.guard = cell->guard};
  for (int axis = 0; axis < index_rank; axis++) of_index.at[axis] = cell->at[node->axis + axis];
  for (int axis = 0; axis < source->shape->rank; axis++)
    if (axis != node->axis)
      of_source.at[axis] = cell->at[axis < node->axis ? axis : axis + index_rank - 1];
  of_source.at[node->axis] =
      clamped_index(lowering->pool, lower_cell(lowering, node->operands[1], &of_index),
                    source->shape->extents[node->axis]);
  return lower_cell(lowering, source, &of_source);
}

static const Expr *lower_elementwise(Lowering *lowering, const Node *node, const Cell *cell) {
  Pool *pool = lowering->pool;
  const Expr *operands[3] = {0};
  for (int i = 0; i < node->operand_count; i++)
    operands[i] = lower_cell(lowering, node->operands[i], cell);
  switch (node->op) {
  case OP_COPY:
  case OP_WITH_DERIVATIVE:
  case OP_STOP_GRADIENT: return operands[0];
  case OP_CAST: return expr_cast(pool, operands[0], scalar_of(node->type));
  case OP_SELECT: return expr_select(pool, operands[0], operands[1], operands[2]);
  case OP_RANDOM: {
    const Expr *row = expr_index(pool, 0);
    if (node->batched)
      row = index_add(pool, expr_call(pool, CALL_FIRST_ROW, 0, INT64_C(1) << 48), lowering->row);
    return random_expr(pool, node->site, expr_cast(pool, row, SCALAR_I32), operands[0]);
  }
  default:
    return node->operand_count == 1
               ? expr_unary(pool, expr_op_of(node->op), operands[0])
               : expr_binary(pool, expr_op_of(node->op), operands[0], operands[1]);
  }
}

static const Expr *compute(Lowering *lowering, const Node *node, const Cell *cell) {
  Pool *pool = lowering->pool;
  switch (node->op) {
  case OP_CONSTANT: return expr_number(pool, scalar_of(node->type), node->number);
  case OP_IOTA: return expr_cast(pool, cell_position(pool, cell, node->shape), SCALAR_I32);
  case OP_SETTING: return expr_setting(pool, node->index);
  case OP_SCAN_INDEX:
    return expr_cast(pool, loop_position(lowering, node->scan.loop), SCALAR_I32);
    CASE_ELEMENTWISE return lower_elementwise(lowering, node, cell);
  case OP_RESHAPE: {
    Cell source = reshaped_cell(pool, cell, node->shape, node->operands[0]->shape);
    return lower_cell(lowering, node->operands[0], &source);
  }
  case OP_VIEW: return lower_view(lowering, node, cell);
  case OP_FOLD: return lower_fold(lowering, node, cell);
  case OP_CONCAT: return lower_concat(lowering, node, cell);
  case OP_MIX: return lower_mix(lowering, node, cell);
  case OP_GATHER: return lower_gather(lowering, node, cell);
  case OP_LITERAL: // these are always read from memory, or are the kernel's anchor
  case OP_INPUT:
  case OP_VARIABLE:
  case OP_SCAN_CARRY:
  case OP_REDUCE:
  case OP_CONTRACT:
  case OP_SCATTER:
  case OP_BATCH_SUM:
  case OP_SCAN:
  case OP_SCAN_FINAL:
  case OP_SCAN_STACK: break;
  }
  UNREACHABLE();
}

const Expr *lower_cell(Lowering *lowering, const Node *node, const Cell *cell) {
  Pool *pool = lowering->pool;
  const Group *group = lowering->step->group;
  if (node == group->anchor)
    return expr_cast(pool, lowering->kernel->reduced, scalar_of(node->type));
  if (expr_is(cell->guard, false)) return expr_number(pool, scalar_of(node->type), 0);
  for (int i = 0; i < group->reads.count; i++) {
    const Access *read = &group->reads.items[i];
    if (read->value != node) continue;
    const Expr *row = read->buffer->node->batched ? lowering->row : NULL;
    return expr_cast(pool, load_cell(lowering, read->buffer, cell, row), scalar_of(node->type));
  }
  int key[MAX_RANK + 2] = {node->id, cell->guard->id};
  for (int axis = 0; axis < node->shape->rank; axis++) {
    INVARIANT(cell->at[axis]);
    key[2 + axis] = cell->at[axis]->id;
  }
  size_t size = (size_t)(2 + node->shape->rank) * sizeof *key;
  const Expr *value = table_find(&lowering->done, key, size);
  if (value) return value;
  value = compute(lowering, node, cell);
  *table_place(&lowering->done, key, size) = (void *)value;
  return value;
}
