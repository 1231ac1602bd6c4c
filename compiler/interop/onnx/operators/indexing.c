// Operators that cut, join, pad and index.
#include "compiler/interop/onnx/operators/operators.h"

#include "compiler/interop/onnx/operators/loops.h"
#include "compiler/interop/onnx/operators/shifts.h"
#include "compiler/interop/spelling.h"

#include <inttypes.h>

static int given_axis(Translator *t, int64_t otherwise) {
  return step_axis(t, step_integer(t, "axis", otherwise), step_input(t, 0)->shape.rank);
}

// ---- Cutting and joining ----

static AxisRange range_between(int64_t start, int64_t end, int64_t step, int64_t length) {
  int64_t last = length - (step < 0);
  start = clamp(start < 0 ? start + length : start, 0, last);
  end = clamp(end < 0 ? end + length : end, -(step < 0), last);
  int64_t count = length ? (end - start + step + (step < 0 ? 1 : -1)) / step : 0;
  return (AxisRange){start, count > 0 ? count : 0, step};
}

void read_slice(Translator *t, AxisRange ranges[MAX_RANK]) {
  const Tensor *x = step_input(t, 0);
  Integers starts = step_integers_or_input(t, "starts", 1),
           ends = step_integers_or_input(t, "ends", 2);
  Integers axes = step_integers_or_input(t, "axes", 3),
           steps = step_input_integers(t, 4, "its steps");
  if (ends.count != starts.count || (axes.items && axes.count != starts.count) ||
      (steps.items && steps.count != starts.count))
    step_refuse(t, "its starts, ends, axes and steps differ in number");
  Shape shape = tensor_file_shape(t, x);
  for (int i = 0; i < starts.count; i++) {
    int axis = step_axis(t, axes.items ? axes.items[i] : i, shape.rank);
    int64_t step = steps.items ? steps.items[i] : 1;
    if (step == 0) step_refuse(t, "a step is 0");
    ranges[axis] = range_between(starts.items[i], ends.items[i], step, shape.extents[axis]);
  }
}

static const Tensor *slice(Translator *t) {
  for (int i = 1; loop_depth(t) && i < 3; i++)
    if (step_input(t, i) && !step_input(t, i)->known) return moving_slice(t);
  AxisRange ranges[MAX_RANK] = {0};
  read_slice(t, ranges);
  return tensor_slice(t, step_input(t, 0), ranges);
}

static const Tensor *split(Translator *t) {
  const Tensor *x = step_input(t, 0);
  int axis = given_axis(t, 0), count = t->step.node->outputs.count;
  int64_t length = tensor_file_shape(t, x).extents[axis], each = quotient_up(length, count);
  Shape declared;
  bool is_settled = true;
  for (int i = 0; i < count; i++) is_settled = is_settled && step_is_settled(t, 1, i, &declared);
  Integers sizes = is_settled ? (Integers){0} : step_integers_or_input(t, "split", 1);
  if (sizes.count && sizes.count != count) step_refuse(t, "it needs a size for each output");
  int64_t start = 0;
  for (int i = 0; i < count; i++) {
    int64_t size = sizes.count ? sizes.items[i] : clamp(length - start, 0, each);
    if (step_is_settled(t, 1, i, &declared))
      size = declared.extents[step_axis(t, axis, declared.rank)];
    step_give(t, i, tensor_part(t, x, axis, start, size));
    start += size;
  }
  return t->step.outputs[0];
}

static const Tensor *concat(Translator *t) {
  int count = t->step.node->inputs.count, rank = 0;
  for (int i = 0; i < count; i++)
    if (step_input(t, i)->shape.rank > rank) rank = step_input(t, i)->shape.rank;
  return tensor_join(t, t->step.inputs, count, step_axis(t, step_integer(t, "axis", 1), rank));
}

// ---- Padding ----

typedef struct {
  int64_t widths[MAX_RANK][2];
  AxisSet axes; // that grow
} Padding;

// Negative widths cut, which is done here.
static Padding read_padding(Translator *t, const Tensor **x) {
  int rank = (*x)->shape.rank;
  Integers pads = step_integers_or_input(t, "pads", 1),
           axes = step_input_integers(t, 3, "its axes");
  int count = axes.items ? axes.count : rank;
  if (pads.count != 2 * count) step_refuse(t, "it needs two widths for each of %d axes", count);
  Padding padding = {0};
  for (int i = 0; i < count; i++) {
    int axis = step_axis(t, axes.items ? axes.items[i] : i, rank);
    int64_t before = pads.items[i], after = pads.items[count + i];
    int64_t first = before < 0 ? -before : 0, length = tensor_file_shape(t, *x).extents[axis];
    *x = tensor_part(t, *x, axis, first, length - first + (after < 0 ? after : 0));
    padding.widths[axis][0] = clamp(before, 0, INT32_MAX);
    padding.widths[axis][1] = clamp(after, 0, INT32_MAX);
    if (before > 0 || after > 0) padding.axes |= 1U << axis;
  }
  if (!shape_size(&(*x)->shape)) step_refuse(t, "it pads a tensor that has no elements");
  return padding;
}

static const Tensor *pad_by_library(Translator *t, const Tensor *x, const Padding *padding,
                                    const char *more) {
  Axes order = tensor_order_along(t, x, padding->axes);
  Shape shape = x->shape;
  Text widths = {.arena = t->arena};
  for (int i = 0; i < order.count; i++) {
    const int64_t *pair = padding->widths[order.items[i]];
    shape.extents[order.items[i]] += pair[0] + pair[1];
    text_add(&widths, "%s%s", i ? ", " : "", list_literal(t->arena, pair, 2));
  }
  const char *call = FORMAT(t, "pad($0, [%s]%s)", widths.bytes, more);
  return tensor_like(t, x, &shape, TERM(t, call, tensor_arranged(t, x, &order)), order);
}

static const Tensor *pad_with(Translator *t, const Tensor *x, const Padding *padding,
                              const Tensor *fill) {
  if (!fill || constant_is_all(fill, 0)) return pad_by_library(t, x, padding, "");
  if (fill->known)
    return pad_by_library(
        t, x, padding,
        FORMAT(t, ", constant_values = %s", number_literal(t, x->type, constant_number(t, fill))));
  const Tensor *ones = tensor_map(t, "ones(shape($0))", NULL, NUMBER_F32, &x, 1);
  const Tensor *operands[] = {pad_by_library(t, ones, padding, ""),
                              pad_by_library(t, x, padding, ""),
                              tensor_reshape(t, fill, (Shape){0})};
  return tensor_map(t, "where($0 > 0, $1, $2)", NULL, x->type, operands, 3);
}

static const Tensor *pad(Translator *t) {
  const Tensor *x = step_input(t, 0);
  Padding padding = read_padding(t, &x);
  if (!padding.axes) return x;
  const char *mode = step_text(t, "mode", "constant");
  if (strcmp(mode, "constant") != 0)
    return pad_by_library(t, x, &padding, FORMAT(t, ", mode = \"%s\"", mode));
  return pad_with(t, x, &padding,
                  step_attribute(t, "value") ? step_attribute_tensor(t, "value")
                                             : step_input(t, 2));
}

// ---- Indexing ----

static double from_start(const double *x) {
  return x[0] < 0 ? x[0] + x[1] : x[0];
}

const Tensor *counted_from_start(Translator *t, const Tensor *indices, int64_t length) {
  const Tensor *operands[] = {indices, constant_scalar(t, NUMBER_I64, (double)length)};
  indices = tensor_map(t, "where($0 < 0, $0 + $1, $0)", from_start, indices->type, operands, 2);
  Integers given = indices->known ? constant_integers(t, indices) : (Integers){0};
  for (int i = 0; i < given.count; i++)
    if (given.items[i] < 0 || given.items[i] >= length)
      step_refuse(t, "an index is out of range for a length of %" PRId64, length);
  return indices;
}

// A program checks that an input which it uses as an index counts from 0. That suits the tokens of
// an embedding, but any other index may also count from the end.
static const Tensor *indices_along(Translator *t, int axis) {
  const Tensor *x = step_input(t, 0), *indices = step_input(t, 1);
  if (indices->known || tensor_is_learned(x) || x->stored) return indices;
  return counted_from_start(t, indices, tensor_file_shape(t, x).extents[axis]);
}

static const Tensor *gather(Translator *t) {
  int axis = given_axis(t, 0);
  const Tensor *x = step_input(t, 0), *indices = step_input(t, 1);
  if (indices->shift) {
    BatchPlace batch = {axis + indices->batch.axis, indices->batch.stride};
    index_within_example(t, &x, &indices, axis);
    return tensor_of_batch(t, tensor_take(t, x, indices, axis), batch);
  }
  const Tensor *item = loop_item(t, x, indices, axis);
  return item ? item : tensor_take(t, x, indices_along(t, axis), axis);
}

const Tensor *positions_along(Translator *t, int64_t count, int axis, int rank) {
  Shape shape = {1, {count}};
  double *elements = constant_elements(t, &shape);
  for (int64_t i = 0; i < count; i++) elements[i] = (double)i;
  return tensor_along(t, constant_of(t, NUMBER_I64, &shape, elements), axis, rank);
}

static double next_position(const double *x) {
  return x[0] * x[1] + x[2];
}

const Tensor *flat_position(Translator *t, const Shape *shape, const Tensor *const *indices,
                            int count) {
  const Tensor *position = constant_scalar(t, NUMBER_I64, 0);
  for (int axis = 0; axis < count; axis++) {
    const Tensor *operands[] = {position,
                                constant_scalar(t, NUMBER_I64, (double)shape->extents[axis]),
                                counted_from_start(t, indices[axis], shape->extents[axis])};
    position =
        axis ? tensor_map(t, "$0 * $1 + as_index($2, $1)", next_position, NUMBER_I64, operands, 3)
             : operands[2];
  }
  return position;
}

const Tensor *with_axes_merged(Translator *t, const Tensor *x, int count) {
  Shape whole = tensor_file_shape(t, x), merged = {1, {shape_span(&whole, 0, count)}};
  for (int axis = count; axis < whole.rank; axis++) shape_append(&merged, whole.extents[axis]);
  return tensor_reshape(t, x, merged);
}

// Of the first input.
static const Tensor *elements_at(Translator *t, const Tensor *positions, int axis) {
  int rank = step_input(t, 0)->shape.rank;
  const Tensor *pair[] = {step_input(t, 0), positions};
  Shape shape = tensor_file_shape(t, pair[1]);
  if (shape.rank != rank || type_is_float(pair[1]->type))
    step_refuse(t, "its indices are %s", tensor_describe(t, pair[1]));
  if (pair[0]->known && pair[1]->known) {
    const Tensor *indices[MAX_RANK];
    for (int i = 0; i < rank; i++)
      indices[i] = i == axis ? pair[1] : positions_along(t, shape.extents[i], i, rank);
    return tensor_take(t, with_axes_merged(t, pair[0], rank),
                       flat_position(t, &pair[0]->shape, indices, rank), 0);
  }
  for (int i = 0; i < rank; i++)
    if (i != axis) pair[0] = tensor_part(t, pair[0], i, 0, shape.extents[i]);
  BatchPlace batch = tensors_share_batch(t, pair, 2);
  if (batch.stride && batch.axis == axis) step_refuse_mixing(t);
  Axes order = axes_with(tensor_order(pair[0]), 1U << axis);
  order = axes_with(order, axes_between(0, rank) & ~shape_unit_axes(&pair[1]->shape));
  const char *call =
      FORMAT(t, "take_along_axis($0, $1, axis = %s)", axes_places(t, &order, 1U << axis));
  const Term *term =
      TERM(t, call, tensor_arranged(t, pair[0], &order), tensor_arranged(t, pair[1], &order));
  return tensor_like(t, &(Tensor){.type = pair[0]->type, .batch = batch}, &pair[1]->shape, term,
                     order);
}

static const Tensor *gather_elements(Translator *t) {
  int axis = given_axis(t, 0);
  return elements_at(t, indices_along(t, axis), axis);
}

static double mirrored(const double *x) {
  return x[0] < x[1] ? x[1] - 1 - x[0] : x[0];
}

// tf2onnx writes a plain reversal so, with all lengths whole.
static const Tensor *reverse_sequence(Translator *t) {
  const Tensor *x = step_input(t, 0), *lengths = step_input(t, 1);
  Shape whole = tensor_file_shape(t, x);
  int time = step_axis(t, step_integer(t, "time_axis", 0), whole.rank);
  int rows = step_axis(t, step_integer(t, "batch_axis", 1), whole.rank);
  if (constant_is_all(lengths, (double)whole.extents[time])) return tensor_flip(t, x, time);
  const Tensor *pair[] = {positions_along(t, whole.extents[time], time, whole.rank),
                          tensor_along(t, lengths, rows, whole.rank)};
  const Tensor *sources =
      tensor_map(t, "where($0 < $1, $1 - 1 - $0, $0)", mirrored, lengths->type, pair, 2);
  return elements_at(t, tensor_expand(t, sources, whole), time);
}

const Tensor *position_of_rows(Translator *t, const Shape *shape, const Tensor *rows,
                               int64_t leading, int *count) {
  Shape own = tensor_file_shape(t, rows);
  int last = own.rank - 1;
  if (last < 0 || leading < 0 || leading > last || own.extents[last] < 1 ||
      leading + own.extents[last] > shape->rank || type_is_float(rows->type))
    step_refuse(t, "its indices, %s, do not fit", tensor_describe(t, rows));
  *count = (int)(leading + own.extents[last]);
  const Tensor *indices[MAX_RANK];
  for (int i = 0; i < *count; i++)
    indices[i] = i < leading ? positions_along(t, own.extents[i], i, last)
                             : tensor_item(t, rows, last, i - leading);
  return flat_position(t, shape, indices, *count);
}

static const Tensor *gather_rows(Translator *t) {
  const Tensor *x = step_input(t, 0), *rows = step_input(t, 1);
  int64_t leading = step_integer(t, "batch_dims", 0);
  BatchPlace batch = {0}; // if each example is taken by itself
  if (rows->shift && !leading) {
    batch = rows->batch;
    index_within_example(t, &x, &rows, NO_AXIS);
  } else if (x->batch.stride || rows->batch.stride) {
    BatchPlace own = x->batch.stride ? x->batch : rows->batch;
    if (rows->shift) step_refuse_mixing(t);
    if (own.axis < leading && leading < rows->shape.rank && leading <= x->shape.rank) batch = own;
  }
  if (leading && batch.stride) {
    x = tensor_of_example(t, x, batch);
    rows = tensor_of_example(t, rows, batch);
  }
  Shape shape = tensor_file_shape(t, x);
  int count = 0;
  const Tensor *positions = position_of_rows(t, &shape, rows, leading, &count);
  const Tensor *y = tensor_take(t, with_axes_merged(t, x, count), positions, 0);
  return batch.stride ? tensor_of_batch(t, y, batch) : y;
}

// ---- Masks ----

static double is_at_least(const double *x) {
  return x[0] - x[1] >= x[2];
}

static double is_at_most(const double *x) {
  return x[0] - x[1] <= x[2];
}

static double is_on(const double *x) {
  return x[0] - x[1] == x[2];
}

// Compares column - row with a diagonal's number.
static const Tensor *beside_diagonal(Translator *t, const char *comparison, ElementFunction *fold,
                                     const Tensor *diagonal) {
  Shape shape = tensor_file_shape(t, step_input(t, 0));
  if (shape.rank < 2) step_refuse(t, "it needs two axes");
  const Tensor *operands[] = {positions_along(t, shape.extents[shape.rank - 1], 1, 2),
                              positions_along(t, shape.extents[shape.rank - 2], 0, 2),
                              tensor_reshape(t, diagonal, (Shape){0})};
  return tensor_map(t, FORMAT(t, "$0 - $1 %s $2", comparison), fold, NUMBER_BOOL, operands, 3);
}

static const Tensor *triangle(Translator *t) {
  const Tensor *x = step_input(t, 0), *k = step_input(t, 1);
  if (!k) k = constant_scalar(t, NUMBER_I64, 0);
  const Tensor *kept = step_integer(t, "upper", 1) ? beside_diagonal(t, ">=", is_at_least, k)
                                                   : beside_diagonal(t, "<=", is_at_most, k);
  const Tensor *operands[] = {kept, x, constant_scalar(t, x->type, 0)};
  return tensor_map(t, "where($0, $1, $2)", elements_choose, x->type, operands, 3);
}

static const Tensor *eye_like(Translator *t) {
  const Tensor *k = constant_scalar(t, NUMBER_I64, (double)step_integer(t, "k", 0));
  Tensor *y = tensor_copy(t, beside_diagonal(t, "==", is_on, k));
  y->type = step_type(t, "dtype", step_input(t, 0)->type);
  return y;
}

static const Tensor *one_hot(Translator *t) {
  const Tensor *indices = step_input(t, 0), *values = step_input(t, 2);
  if (values->shape.rank != 1) step_refuse(t, "its values are %s", tensor_describe(t, values));
  int axis = step_axis(t, step_integer(t, "axis", -1), indices->shape.rank + 1);
  int64_t depth = step_length(t, 1, axis, "its depth");
  indices = tensor_with_new_axis(t, indices, axis);
  if (type_is_float(indices->type))
    indices = tensor_map(t, "cast($0, i32)", NULL, NUMBER_I64, &indices, 1);
  const Tensor *operands[] = {indices, positions_along(t, depth, axis, indices->shape.rank),
                              tensor_item(t, values, 0, 1), tensor_item(t, values, 0, 0)};
  return tensor_map(t, FORMAT(t, "where($0 == $1 or $0 + %" PRId64 " == $1, $2, $3)", depth), NULL,
                    values->type, operands, 4);
}

const Operator onnx_indexing_operators[] = {
    OPERATOR("Slice", 1, 1, 5, "starts ends axes", slice),
    OPERATOR("Split", 2, 1, 2, "axis split num_outputs", split),
    OPERATOR("Concat", 4, 1, ANY_NUMBER, "axis", concat),
    OPERATOR("Pad", 2, 1, 4, "pads value mode=constant|reflect|edge|wrap", pad),
    OPERATOR("Gather", 1, 2, 2, "axis", gather),
    OPERATOR("GatherElements", 11, 2, 2, "axis", gather_elements),
    OPERATOR("GatherND", 11, 2, 2, "batch_dims", gather_rows),
    OPERATOR("ReverseSequence", 10, 2, 2, "batch_axis time_axis", reverse_sequence),
    OPERATOR("Trilu", 14, 1, 2, "upper", triangle),
    OPERATOR("EyeLike", 9, 1, 1, "dtype k", eye_like),
    OPERATOR("OneHot", 9, 3, 3, "axis", one_hot),
    {0},
};
