// Operators that write updates into a copy of a tensor. Where several meet, the last one counts,
// or they are combined.
#include "compiler/interop/onnx/operators/operators.h"

#include "compiler/interop/onnx/operators/shifts.h"

#include <math.h>

typedef struct {
  const char *name;
  const char *function, *reducer; // that combine two, and an axis
  ElementFunction *fold;
  double neutral; // NaN if the element itself serves
} Combination;

static const Combination *given_combination(Translator *t) {
  static const Combination combinations[] = {
      {"add", "$0 + $1", "sum", elements_add, 0},
      {"mul", "$0 * $1", "prod", elements_multiply, 1},
      {"max", "maximum($0, $1)", "max", elements_maximum, NAN},
      {"min", "minimum($0, $1)", "min", elements_minimum, NAN}};
  for (int i = 0; i < COUNT_OF(combinations); i++)
    if (step_text_is(t, "reduction", combinations[i].name)) return &combinations[i];
  return NULL;
}

// ---- With indices that come at run time ----

// All three have one rank, and the indices broadcast to the updates.
static const Tensor *scatter_along(Translator *t, const Tensor *x, const Tensor *indices,
                                   const Tensor *updates, int axis) {
  const Tensor *all[] = {x, indices, updates};
  BatchPlace batch = tensors_share_batch(t, all, 3);
  if (batch.stride && batch.axis == axis) step_refuse_mixing(t);
  Axes varying = tensor_order(all[1]), order = {1, {axis}};
  AxisSet units = shape_unit_axes(&all[0]->shape);
  varying = axes_without(varying, 1U << axis | units);
  for (int i = 0; i < varying.count; i++) order.items[order.count++] = varying.items[i];
  Axes index_order = order, own[] = {tensor_order(all[0]), tensor_order(all[2])};
  order = axes_ending_with(order, (axes_as_set(own) | axes_as_set(own + 1)) & ~axes_as_set(&order) &
                                      ~units);
  const Combination *combination = given_combination(t);
  const Term *term =
      TERM(t, FORMAT(t, "scattered_%s($0, $1, $2)", combination ? combination->reducer : "last"),
           tensor_arranged(t, all[0], &order), tensor_arranged(t, all[1], &index_order),
           tensor_arranged(t, all[2], &order));
  if (x->type == NUMBER_BOOL && combination) term = TERM(t, "$0 != 0", term);
  return tensor_like(t, &(Tensor){.type = x->type, .batch = batch}, &all[0]->shape, term, order);
}

// ---- With fixed ones ----

// How many updates each of `size` rows gets at most.
static int64_t most_updates(Translator *t, Integers targets, int64_t size) {
  double *counts = constant_elements(t, &(Shape){1, {size}}), most = 1;
  for (int i = 0; i < targets.count; i++) {
    if (targets.items[i] < 0 || targets.items[i] >= size)
      step_refuse(t, "an index is out of range");
    most = fmax(most, ++counts[targets.items[i]]);
  }
  return (int64_t)most;
}

// Each row of x, which lie along its first `count` axes, reads its updates from a table.
static const Tensor *scatter_by_table(Translator *t, const Tensor *x, int count, Integers targets,
                                      const Tensor *updates) {
  const Combination *combination = given_combination(t);
  Shape whole = tensor_file_shape(t, x),
        table = shape_without(&whole, axes_between(count, whole.rank));
  int64_t size = shape_size(&table), width = most_updates(t, targets, size);
  if (!combination) width = 1;
  shape_append(&table, width);
  double *sources = constant_elements(t, &table), *is_new = constant_elements(t, &table);
  double *filled = constant_elements(t, &(Shape){1, {size}});
  // A gap may read any update, but only one of its own example.
  int64_t each = size / t->batch * width;
  for (int64_t i = 0; tensor_has_batch_on(updates, 0) && each && i < size * width; i++) {
    int64_t first = i / each * updates->batch.stride;
    sources[i] = (double)first;
  }
  for (int i = 0; i < targets.count; i++) {
    int64_t place = targets.items[i] * width + (int64_t)filled[targets.items[i]]++ % width;
    sources[place] = i;
    is_new[place] = 1;
  }
  Shape mask = table;
  while (mask.rank <= whole.rank) shape_append(&mask, 1);
  const Tensor *operands[] = {
      constant_of(t, NUMBER_BOOL, &mask, is_new),
      tensor_take(t, updates, constant_of(t, NUMBER_I64, &table, sources), 0),
      combination && !isnan(combination->neutral)
          ? constant_scalar(t, x->type, combination->neutral)
          : tensor_with_new_axis(t, x, count)};
  const Tensor *y = tensor_map(t, "where($0, $1, $2)", elements_choose, x->type, operands, 3);
  if (width > 1) y = tensor_reduce(t, combination->reducer, y, 1U << count);
  const Tensor *pair[] = {x, tensor_reshape(t, y, whole)};
  if (!combination) return pair[1];
  y = tensor_map(t, combination->function, combination->fold, x->type, pair, 2);
  return x->type == NUMBER_BOOL ? tensor_map(t, "$0 != 0", NULL, NUMBER_BOOL, &y, 1) : y;
}

// ---- The nodes ----

// `positions` is a list, and has a row of x's first `count` axes for each row of the updates.
static const Tensor *scatter_rows(Translator *t, const Tensor *x, int count,
                                  const Tensor *positions, const Tensor *updates) {
  Shape whole = tensor_file_shape(t, x), given = tensor_file_shape(t, updates);
  Shape row = shape_without(&whole, axes_between(0, count)), own = shape_without(&given, 1U);
  if (!shape_equal(&row, &own) || given.extents[0] != tensor_file_shape(t, positions).extents[0])
    step_refuse(t, "its updates, %s, do not fit", tensor_describe(t, step_input(t, 2)));
  if (!shape_size(&given)) return x;
  bool adds_within_examples = step_text_is(t, "reduction", "add") && !updates->known &&
                              !tensor_has_batch_on(updates, 0) &&
                              !(x->batch.stride && x->batch.axis < count);
  if (positions->known) {
    Integers targets = constant_integers(t, positions);
    most_updates(t, targets, shape_span(&whole, 0, count));
    if (!adds_within_examples) return scatter_by_table(t, x, count, targets, updates);
  }
  const Tensor *y = scatter_along(t, with_axes_merged(t, x, count),
                                  tensor_along(t, positions, 0, given.rank), updates, 0);
  return tensor_reshape(t, y, whole);
}

static const Tensor *scatter_nd(Translator *t) {
  const Tensor *x = step_input(t, 0), *rows = step_input(t, 1), *updates = step_input(t, 2);
  BatchPlace batch = {0}; // if each example is taken by itself
  if (rows->shift) {
    if (updates->shape.rank <= rows->batch.axis) step_refuse_mixing(t);
    updates = tensor_of_example(t, updates, rows->batch);
    batch = index_within_example(t, &x, &rows, NO_AXIS);
  }
  Shape shape = tensor_file_shape(t, x);
  int count = 0;
  const Tensor *positions = position_of_rows(t, &shape, rows, 0, &count);
  if (updates->shape.rank != rows->shape.rank - 1 + shape.rank - count)
    step_refuse(t, "its updates, %s, do not fit", tensor_describe(t, updates));
  const Tensor *y = scatter_rows(t, x, count, tensor_along(t, positions, 0, 1),
                                 with_axes_merged(t, updates, rows->shape.rank - 1));
  return batch.stride ? tensor_of_batch(t, y, batch) : y;
}

// The indices reach along all other axes.
static const Tensor *scatter_whole(Translator *t, const Tensor *x, const Tensor *indices,
                                   const Tensor *updates, int axis) {
  int rank = x->shape.rank;
  Shape whole = tensor_file_shape(t, x);
  Axes varying = tensor_order(indices);
  if (!indices->known || (axes_as_set(&varying) & ~(1U << axis) && !(x->known && updates->known)))
    return scatter_along(t, x, indices, updates, axis);
  const Tensor *coordinates[MAX_RANK];
  if (axes_as_set(&varying) & ~(1U << axis)) {
    for (int i = 0; i < rank; i++)
      coordinates[i] = i == axis ? indices : positions_along(t, whole.extents[i], i, rank);
    return scatter_rows(t, x, rank,
                        tensor_along(t, flat_position(t, &whole, coordinates, rank), 0, 1),
                        tensor_along(t, updates, 0, 1));
  }
  for (int i = 0; i < rank; i++)
    if (i != axis) indices = tensor_part(t, indices, i, 0, 1);
  const Tensor *y =
      scatter_rows(t, tensor_move_axis(t, x, axis, 0), 1, tensor_along(t, indices, 0, 1),
                   tensor_move_axis(t, updates, axis, 0));
  return tensor_move_axis(t, y, 0, axis);
}

// Beyond the indices' own lengths, x stays as it is.
static const Tensor *scatter_corner(Translator *t, const Tensor *x, const Tensor *indices,
                                    const Tensor *updates, int axis) {
  Shape whole = tensor_file_shape(t, x), given = tensor_file_shape(t, indices);
  for (int i = 0; i < whole.rank; i++) {
    int64_t length = given.extents[i];
    if (i == axis || length == whole.extents[i]) continue;
    const Tensor *parts[] = {
        scatter_corner(t, tensor_part(t, x, i, 0, length), indices, updates, axis),
        tensor_part(t, x, i, length, whole.extents[i] - length)};
    return tensor_join(t, parts, 2, i);
  }
  return scatter_whole(t, x, indices, updates, axis);
}

static const Tensor *scatter_elements(Translator *t) {
  const Tensor *x = step_input(t, 0), *indices = step_input(t, 1), *updates = step_input(t, 2);
  int axis = step_axis(t, step_integer(t, "axis", 0), x->shape.rank);
  Shape given = tensor_file_shape(t, indices);
  if (given.rank != x->shape.rank || updates->shape.rank != given.rank ||
      type_is_float(indices->type))
    step_refuse(t, "its indices, %s, do not fit", tensor_describe(t, indices));
  if (!shape_size(&given)) return x;
  for (int i = 0; i < given.rank; i++) updates = tensor_part(t, updates, i, 0, given.extents[i]);
  indices = counted_from_start(t, indices, tensor_file_shape(t, x).extents[axis]);
  return scatter_corner(t, x, indices, updates, axis);
}

#define REDUCTIONS "reduction=none|add|mul|max|min"

const Operator onnx_scatter_operators[] = {
    OPERATOR("ScatterND", 11, 3, 3, REDUCTIONS, scatter_nd),
    OPERATOR("ScatterElements", 11, 3, 3, "axis " REDUCTIONS, scatter_elements),
    OPERATOR("Scatter", 9, 3, 3, "axis", scatter_elements),
    {0},
};
