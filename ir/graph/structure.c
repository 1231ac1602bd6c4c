// Builders that join, pick and sum elements.
#include "ir/graph/intern.h"

#include <math.h>

static const Node *concat_known(Graph *graph, const Node *draft) {
  double *numbers = NEW_ARRAY(graph->arena, double, shape_size(draft->shape));
  double *next = numbers;
  for (int64_t outer = 0; outer < shape_span(draft->shape, 0, draft->axis); outer++) {
    for (int i = 0; i < draft->operand_count; i++) {
      const Node *part = draft->operands[i];
      int64_t run = shape_span(part->shape, draft->axis, part->shape->rank);
      for (int64_t element = 0; element < run; element++)
        *next++ = known_element(part, outer * run + element);
    }
  }
  return graph_literal(graph, draft->type, draft->shape, numbers);
}

const Node *graph_concat(Graph *graph, const Node *const *parts, int count, int axis) {
  INVARIANT(count >= 1 && axis >= 0 && axis < parts[0]->shape->rank);
  if (count == 1) return parts[0];
  Shape shape = *parts[0]->shape;
  int64_t extent = 0;
  bool known = true;
  for (int i = 0; i < count; i++) {
    shape.extents[axis] = parts[i]->shape->extents[axis];
    INVARIANT(parts[i]->type == parts[0]->type && shape_equal(&shape, parts[i]->shape));
    extent += shape.extents[axis];
    known &= node_is_known(parts[i]);
  }
  shape.extents[axis] = extent;
  Node draft = {.op = OP_CONCAT,
                .type = parts[0]->type,
                .shape = &shape,
                .operand_count = count,
                .operands = parts,
                .axis = axis};
  if (known && shape_size(&shape) <= MAX_FOLDED_ELEMENTS) return concat_known(graph, &draft);
  return intern_node(graph, &draft);
}

const Node *graph_mix(Graph *graph, const Node *x, int axis, int extent, const double *matrix,
                      int copy) {
  INVARIANT(op_accepts(OP_MIX, x->type) && axis >= 0 && axis < x->shape->rank);
  Shape shape = *x->shape;
  matrix = intern_bytes(graph, matrix, (size_t)(extent * shape.extents[axis]) * sizeof *matrix);
  shape.extents[axis] = extent;
  return intern_node(graph, &(Node){.op = OP_MIX,
                                    .type = x->type,
                                    .shape = &shape,
                                    .operand_count = 1,
                                    .operands = &x,
                                    .mix = {matrix, axis, copy}});
}

const Node *graph_reduce(Graph *graph, const Node *x, Reduction kind, AxisSet axes) {
  INVARIANT(op_accepts(OP_REDUCE, x->type) && (uint64_t)axes >> x->shape->rank == 0);
  Shape shape = shape_without(x->shape, axes);
  int64_t count = shape_size(x->shape) / shape_size(&shape);
  if (kind == REDUCE_ARGMAX && (count == 1 || x->op == OP_CONSTANT)) {
    return graph_constant(graph, TYPE_I32, &shape, 0);
  }
  if (count == 1) return graph_reshape(graph, x, &shape);
  if (x->op == OP_CONSTANT) {
    double factors[] = {x->number, kind == REDUCE_SUM ? (double)count : 1};
    return graph_constant(graph, x->type, &shape, op_evaluate(OP_MULTIPLY, x->type, factors));
  }

  AxisSet units = axes & shape_unit_axes(x->shape);
  AxisSet rest = 0;
  for (int axis = 0, kept = 0; axis < x->shape->rank; axis++) {
    if (!axis_in(units, axis)) rest |= (AxisSet)axis_in(axes, axis) << kept++;
  }
  Shape source = shape_without(x->shape, units);
  x = graph_reshape(graph, x, &source);
  Type type = kind == REDUCE_ARGMAX ? TYPE_I32 : x->type;
  return intern_node(graph, &(Node){.op = OP_REDUCE,
                                    .type = type,
                                    .shape = &shape,
                                    .operand_count = 1,
                                    .operands = &x,
                                    .reduce = {kind, rest}});
}

// `shape` with the `count` axes from `axis` on replaced by those of `middle`.
static Shape splice(const Shape *shape, int axis, int count, const Shape *middle) {
  INVARIANT(axis >= 0 && axis + count <= shape->rank);
  Shape result = {0};
  for (int i = 0; i < axis; i++) shape_append(&result, shape->extents[i]);
  for (int i = 0; i < middle->rank; i++) shape_append(&result, middle->extents[i]);
  for (int i = axis + count; i < shape->rank; i++) shape_append(&result, shape->extents[i]);
  return result;
}

const Node *graph_gather(Graph *graph, const Node *x, const Node *indices, int axis) {
  INVARIANT(indices->type == TYPE_I32);
  Shape shape = splice(x->shape, axis, 1, indices->shape);
  if (x->op == OP_CONSTANT) return graph_constant(graph, x->type, &shape, x->number);
  if (indices->op == OP_CONSTANT) {
    double index = fmax(0, fmin(indices->number, (double)(x->shape->extents[axis] - 1)));
    x = graph_slice(graph, x, axis, (int64_t)index, shape_size(indices->shape), 0, 0);
    return graph_reshape(graph, x, &shape);
  }
  const Node *operands[] = {x, indices};
  return intern_node(graph, &(Node){.op = OP_GATHER,
                                    .type = x->type,
                                    .shape = &shape,
                                    .operand_count = 2,
                                    .operands = operands,
                                    .axis = axis});
}

const Node *graph_scatter(Graph *graph, const Node *values, const Node *indices, int axis,
                          int64_t extent) {
  INVARIANT(indices->type == TYPE_I32 && op_accepts(OP_SCATTER, values->type));
  Shape shape = splice(values->shape, axis, indices->shape->rank, &(Shape){1, {extent}});
  Shape gathered = splice(&shape, axis, 1, indices->shape);
  INVARIANT(shape_equal(&gathered, values->shape));
  if (node_is_constant(values, 0)) return graph_constant(graph, values->type, &shape, 0);
  const Node *operands[] = {values, indices};
  return intern_node(graph, &(Node){.op = OP_SCATTER,
                                    .type = values->type,
                                    .shape = &shape,
                                    .operand_count = 2,
                                    .operands = operands,
                                    .axis = axis});
}

// Whether x only rearranges an operand that is no larger, so that the operand can be summed first.
static bool sums_before_moving(const Node *x) {
  if (x->op == OP_RESHAPE) return true;
  return x->op == OP_VIEW && x->view->fill == 0 &&
         shape_size(x->operands[0]->shape) <= shape_size(x->shape);
}

// The sum is moved below reshapes and views, to the node that computes its terms, so that a plan
// can fuse the two.
static const Node *batch_sum(Graph *graph, const Node *x, int moves) {
  if (x->op == OP_SCATTER && !x->operands[1]->batched)
    return graph_rebuild(graph, x,
                         (const Node *[]){graph_batch_sum(graph, x->operands[0]), x->operands[1]});
  if (moves > 0 && sums_before_moving(x)) {
    const Node *sum = batch_sum(graph, x->operands[0], moves - 1);
    return graph_rebuild(graph, x, &sum);
  }
  return intern_node(graph, &(Node){.op = OP_BATCH_SUM,
                                    .type = x->type,
                                    .shape = x->shape,
                                    .operand_count = 1,
                                    .operands = &x});
}

const Node *graph_batch_sum(Graph *graph, const Node *x) {
  INVARIANT(op_accepts(OP_BATCH_SUM, x->type));
  if (x->batched) return batch_sum(graph, x, MAX_MOVES_SEEN_THROUGH);
  if (node_is_constant(x, 0)) return x;
  const Node *rows = graph_cast(graph, graph_setting(graph, SETTING_BATCH_ROWS), x->type);
  return graph_binary(graph, OP_MULTIPLY, x, rows);
}
