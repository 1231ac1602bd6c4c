#include "codegen/kernel/elements.h"

#include "codegen/kernel/index.h"
#include "ir/support/invariant.h"

#include <stdlib.h>

Scalar scalar_of(Type type) {
  return type == TYPE_F32 ? SCALAR_REAL : type == TYPE_BOOL ? SCALAR_BOOL : SCALAR_I32;
}

Element element_anywhere(Pool *pool) {
  return (Element){.guard = expr_bool(pool, true)};
}

static const Expr *element_position(Pool *pool, const Element *element, const Shape *shape) {
  if (element->flat) return element->flat;
  Layout dense = layout_dense(shape);
  return index_sum(pool, 0, shape->rank, dense.stride, element->at);
}

static const Expr *both(Pool *pool, const Expr *a, const Expr *b) {
  return expr_binary(pool, EXPR_AND, a, b);
}

// ---- Memory ----

static const KernelArray *array_of(KernelBuilder *builder, const Buffer *buffer) {
  Kernel *kernel = builder->kernel;
  KernelArray *array = NULL;
  for (int i = 0; i < kernel->arguments.count; i++)
    if (kernel->arguments.items[i].buffer == buffer)
      array = (KernelArray *)kernel->arguments.items[i].array;
  if (!array) {
    array = NEW(builder->pool->arena, KernelArray);
    *array = (KernelArray){
        .kind = ARRAY_ARGUMENT, .index = kernel->arguments.count, .type = buffer->type};
    PUSH(builder->pool->arena, kernel->arguments, (KernelArgument){array, buffer});
  }
  array->written |= accesses_have(&builder->step->group->writes, buffer);
  return array;
}

static const Expr *position_in(Pool *pool, const Buffer *buffer, const Element *element) {
  const Layout *layout = &buffer->layout;
  const Shape *shape = buffer->shape;
  if (layout_is_dense(layout, shape)) return element_position(pool, element, shape);
  if (!layout->panel) return index_sum(pool, 0, shape->rank, layout->stride, element->at);
  const Expr *column = element->at[shape->rank - 1];
  const Expr *line = index_sum(pool, 0, shape->rank - 1, layout->stride, element->at);
  return index_add_multiple(pool,
                            index_add(pool, line, index_remainder(pool, column, layout->panel)),
                            layout->panel_stride, index_quotient(pool, column, layout->panel));
}

const Expr *load_element(KernelBuilder *builder, const Buffer *buffer, const Element *element,
                         const Expr *copy) {
  Pool *pool = builder->pool;
  Packing packing = buffer->layout.packing;
  Element pair = *element;
  if (buffer->cut.tiles) {
    int axis = buffer->cut.axis;
    pair.flat = NULL;
    pair.at[axis] = index_add_multiple(pool, pair.at[axis], -buffer->shape->extents[axis],
                                       loop_position(builder, buffer->cut.tiles));
  }
  const Expr **halved = packing.kind == PAIRS_OF_ROWS ? &copy : &pair.at[packing.axis];
  const Expr *half = packing.kind ? index_remainder(pool, *halved, 2) : NULL;
  if (half) *halved = index_quotient(pool, *halved, 2);
  const Expr *position = position_in(pool, buffer, &pair);
  if (half) position = index_add_multiple(pool, half, 2, position);
  int64_t stride = buffer->stride * (packing.kind == PAIRS_OF_ROWS ? 2 : 1);
  if (copy) position = index_add_multiple(pool, position, stride, copy);
  return expr_load(pool, array_of(builder, buffer), position, element->guard);
}

// ---- Indices ----

const Expr *loop_position(const KernelBuilder *builder, const Loop *loop) {
  Pool *pool = builder->pool;
  int depth = 0;
  while (builder->step->enclosing[depth] != loop) INVARIANT(++depth < MAX_SCAN_DEPTH);
  const Expr *iteration = expr_call(pool, CALL_FIRST_ITERATION + depth, 0, loop->trip_count - 1);
  return loop->reversed
             ? index_add_multiple(pool, expr_index(pool, loop->trip_count - 1), -1, iteration)
             : iteration;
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
static Element reshaped_element(Pool *pool, const Element *element, const Shape *shape,
                                const Shape *source) {
  Element result = {.flat = element_position(pool, element, shape), .guard = element->guard};
  for (int from = 0, to = 0; to < source->rank;) {
    const Expr *position = expr_index(pool, 0);
    int first = to;
    int64_t elements = 1;
    int64_t source_elements = source->extents[to++];
    while (elements != source_elements) {
      if (elements > source_elements) {
        source_elements *= source->extents[to++];
        continue;
      }
      elements *= shape->extents[from];
      position = index_add_multiple(pool, element->at[from], shape->extents[from], position);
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

static const Expr *lower_view(KernelBuilder *builder, const Node *node, const Element *element) {
  Pool *pool = builder->pool;
  const View *view = node->view;
  const Shape *source = node->operands[0]->shape;
  Element inner = {0};
  for (int axis = 0; axis < source->rank; axis++)
    inner.at[axis] = expr_index(pool, view->offset[axis]);
  for (int axis = 0; axis < node->shape->rank; axis++) {
    int along = view->source_axis[axis];
    if (along != NO_AXIS)
      inner.at[along] =
          index_add_multiple(pool, inner.at[along], view->stride[axis], element->at[axis]);
  }
  const Expr *inside = expr_bool(pool, true);
  if (!view_is_inside(view, node->shape, source))
    for (int axis = 0; axis < source->rank; axis++)
      inside = both(pool, inside, index_within(pool, inner.at[axis], source->extents[axis]));
  inner.guard = both(pool, element->guard, inside);
  const Expr *fill = expr_number(pool, scalar_of(node->type), view->fill);
  return expr_select(pool, inside, lower_element(builder, node->operands[0], &inner), fill);
}

// Solves place = sum of stride[i] * at[i] over the axes that fold onto one, from the coarsest down.
// If the finer axes together reach less than one stride of an axis, its index is a quotient.
// Otherwise that many earlier indices may reach the place too, and a reduced axis counts them.
static void unfold_axis(KernelBuilder *builder, const Node *fold, int target, const Expr *place,
                        const Expr *(*add_reduced)(KernelBuilder *, int64_t), Element *inner) {
  Pool *pool = builder->pool;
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
      at = add_reduced(builder, extent);
      place = index_add_multiple(pool, place, -stride, at);
    } else {
      const Expr *back =
          reach < stride ? expr_index(pool, 0) : add_reduced(builder, reach / stride + 1);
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

const Expr *lower_fold(KernelBuilder *builder, const Node *fold, const Element *element,
                       const Expr *(*add_reduced)(KernelBuilder *, int64_t)) {
  Pool *pool = builder->pool;
  Element inner = {.guard = element->guard};
  for (int axis = 0; axis < fold->operands[0]->shape->rank; axis++)
    inner.at[axis] = expr_index(pool, 0);
  for (int target = 0; target < fold->shape->rank; target++)
    unfold_axis(builder, fold, target,
                index_offset(pool, element->at[target], -fold->view->offset[target]), add_reduced,
                &inner);
  return expr_select(pool, inner.guard, lower_element(builder, fold->operands[0], &inner),
                     expr_number(pool, scalar_of(fold->type), 0));
}

// ---- Values ----

static const Expr *lower_along(KernelBuilder *builder, const Node *node, const Element *element,
                               int axis, const Expr *at) {
  Element moved = *element;
  moved.at[axis] = at;
  moved.flat = NULL;
  return lower_element(builder, node, &moved);
}

static const Expr *lower_concat(KernelBuilder *builder, const Node *node, const Element *element) {
  enum { MOST_UNROLLED = 8 };
  Pool *pool = builder->pool;
  const Expr *at = element->at[node->axis];
  int count = node->operand_count;
  bool equal_parts = count <= MOST_UNROLLED;
  for (int i = 1; i < count; i++)
    equal_parts &= node->operands[i]->shape == node->operands[0]->shape;
  if (equal_parts) {
    int64_t extent = node->operands[0]->shape->extents[node->axis];
    const Expr *parts[MOST_UNROLLED];
    for (int i = 0; i < count; i++)
      parts[i] = lower_along(builder, node->operands[i], element, node->axis,
                             index_remainder(pool, at, extent));
    return expr_choose(pool, index_quotient(pool, at, extent), parts, count);
  }
  const Expr *value = NULL;
  for (int i = 0; i < count; i++) {
    int64_t extent = node->operands[i]->shape->extents[node->axis];
    const Expr *inside = index_within(pool, at, extent);
    Element guarded = *element;
    guarded.guard = both(pool, element->guard, inside);
    const Expr *part = lower_along(builder, node->operands[i], &guarded, node->axis, at);
    value = value ? expr_select(pool, inside, part, value) : part;
    at = index_offset(pool, at, -extent);
  }
  return value;
}

static const Expr *lower_mix(KernelBuilder *builder, const Node *node, const Element *element) {
  Pool *pool = builder->pool;
  int axis = node->mix.axis;
  int rows = (int)node->shape->extents[axis];
  int columns = (int)node->operands[0]->shape->extents[axis];
  const Expr **values = NEW_ARRAY(pool->arena, const Expr *, columns);
  const Expr **results = NEW_ARRAY(pool->arena, const Expr *, rows);
  for (int j = 0; j < columns; j++)
    values[j] = lower_along(builder, node->operands[0], element, axis, expr_index(pool, j));
  for (int i = 0; i < rows; i++)
    results[i] = mix_row(pool, node->mix.matrix, rows, columns, i, values);
  return expr_choose(pool, element->at[axis], results, rows);
}

static const Expr *lower_gather(KernelBuilder *builder, const Node *node, const Element *element) {
  const Node *source = node->operands[0];
  int index_rank = node->operands[1]->shape->rank;
  Element of_index = {.guard = element->guard};
  Element of_source = {.guard = element->guard};
  for (int axis = 0; axis < index_rank; axis++) of_index.at[axis] = element->at[node->axis + axis];
  for (int axis = 0; axis < source->shape->rank; axis++)
    if (axis != node->axis)
      of_source.at[axis] = element->at[axis < node->axis ? axis : axis + index_rank - 1];
  of_source.at[node->axis] =
      clamped_index(builder->pool, lower_element(builder, node->operands[1], &of_index),
                    source->shape->extents[node->axis]);
  return lower_element(builder, source, &of_source);
}

// NaN becomes the least integer, as in NumPy on x86-64, so that it cannot pass for an index.
static const Expr *lower_cast(Pool *pool, const Node *node, const Expr *x) {
  if (node->operands[0]->type == TYPE_F32 && node->type == TYPE_I32)
    x = expr_select(pool, expr_binary(pool, EXPR_EQUAL, x, x), x, expr_real(pool, INT32_MIN));
  return expr_cast(pool, x, scalar_of(node->type));
}

static const Expr *lower_elementwise(KernelBuilder *builder, const Node *node,
                                     const Element *element) {
  Pool *pool = builder->pool;
  const Expr *operands[3] = {0};
  for (int i = 0; i < node->operand_count; i++)
    operands[i] = lower_element(builder, node->operands[i], element);
  switch (node->op) {
  case OP_COPY:
  case OP_WITH_DERIVATIVE:
  case OP_STOP_GRADIENT: return operands[0];
  case OP_CAST: return lower_cast(pool, node, operands[0]);
  case OP_SELECT: return expr_select(pool, operands[0], operands[1], operands[2]);
  case OP_RANDOM: {
    const Expr *row = expr_index(pool, 0);
    if (node->batched)
      row = index_add(pool, expr_call(pool, CALL_FIRST_ROW, 0, INT64_C(1) << 48), builder->row);
    return random_expr(pool, node->site, expr_cast(pool, row, SCALAR_I32), operands[0]);
  }
  default:
    return node->operand_count == 1
               ? expr_unary(pool, expr_op_of(node->op), operands[0])
               : expr_binary(pool, expr_op_of(node->op), operands[0], operands[1]);
  }
}

static const Expr *compute(KernelBuilder *builder, const Node *node, const Element *element) {
  Pool *pool = builder->pool;
  switch (node->op) {
  case OP_CONSTANT: return expr_number(pool, scalar_of(node->type), node->number);
  case OP_IOTA: return expr_cast(pool, element_position(pool, element, node->shape), SCALAR_I32);
  case OP_SETTING: return expr_setting(pool, node->index);
  case OP_SCAN_INDEX:
    return expr_cast(pool, loop_position(builder, node->scan.loop), SCALAR_I32);
    CASE_ELEMENTWISE return lower_elementwise(builder, node, element);
  case OP_RESHAPE: {
    Element source = reshaped_element(pool, element, node->shape, node->operands[0]->shape);
    return lower_element(builder, node->operands[0], &source);
  }
  case OP_VIEW: return lower_view(builder, node, element);
  case OP_FOLD: return lower_fold(builder, node, element, NULL);
  case OP_CONCAT: return lower_concat(builder, node, element);
  case OP_MIX: return lower_mix(builder, node, element);
  case OP_GATHER: return lower_gather(builder, node, element);
  case OP_LITERAL: // from here on: always loaded from memory, or the kernel's reduction root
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

const Expr *lower_element(KernelBuilder *builder, const Node *node, const Element *element) {
  Pool *pool = builder->pool;
  const Group *group = builder->step->group;
  if (node == group->root) return expr_cast(pool, builder->kernel->reduced, scalar_of(node->type));
  if (expr_is(element->guard, false)) return expr_number(pool, scalar_of(node->type), 0);
  for (int i = 0; i < group->reads.count; i++) {
    const Access *read = &group->reads.items[i];
    if (read->value != node) continue;
    const Expr *row = read->buffer->batched ? builder->row : NULL;
    return expr_cast(pool, load_element(builder, read->buffer, element, row),
                     scalar_of(node->type));
  }
  int key[MAX_RANK + 2] = {node->id, element->guard->id};
  for (int axis = 0; axis < node->shape->rank; axis++) {
    INVARIANT(element->at[axis]);
    key[2 + axis] = element->at[axis]->id;
  }
  size_t size = (size_t)(2 + node->shape->rank) * sizeof *key;
  const Expr *value = table_find(&builder->done, key, size);
  if (value) return value;
  value = compute(builder, node, element);
  *table_place(&builder->done, key, size) = (void *)value;
  return value;
}
