// Steps that pick elements out of tensors, and that join them.
#include "compiler/interop/onnx/tensor/tensor.h"

#include <inttypes.h>

// ---- Slices ----

static bool is_whole(AxisRange range, int64_t length) {
  return range.step == 0 || (range.count == length && (range.step == 1 || length <= 1));
}

static const Tensor *slice_constant(Translator *t, const Tensor *x, const AxisRange *ranges) {
  Array array = *x->known;
  for (int axis = 0; axis < array.rank; axis++) {
    AxisRange range = ranges[axis];
    if (is_whole(range, array.shape[axis])) continue;
    if (range.count && array_size(&array)) array.data += range.start * array.strides[axis];
    if (range.count > 1) array.strides[axis] *= range.step;
    array.shape[axis] = range.count;
  }
  return constant_view(t, x, &array);
}

static const char *subscript(Translator *t, AxisRange range, int64_t length) {
  if (range.count == 1) return FORMAT(t, "%" PRId64, range.start == length - 1 ? -1 : range.start);
  int64_t stop = range.start + range.count * range.step;
  Text text = {.arena = t->arena};
  if (range.start != (range.step > 0 ? 0 : length - 1)) text_add(&text, "%" PRId64, range.start);
  text_add(&text, ":");
  if (stop >= 0 && stop < length) text_add(&text, "%" PRId64, stop);
  if (range.step != 1) text_add(&text, ":%" PRId64, range.step);
  return text.bytes;
}

const Tensor *tensor_slice(Translator *t, const Tensor *x, const AxisRange ranges[MAX_RANK]) {
  if (x->known) return slice_constant(t, x, ranges);
  Shape shape = x->shape, whole = tensor_file_shape(t, x);
  AxisSet cut = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (is_whole(ranges[axis], whole.extents[axis])) continue;
    if (tensor_has_batch_on(x, axis)) step_refuse_mixing(t);
    shape.extents[axis] = ranges[axis].count;
    cut |= 1U << axis;
  }
  if (!shape_size(&shape)) { // an empty part may still be joined to others
    shape = whole;
    for (int axis = 0; axis < shape.rank; axis++)
      if (axis_in(cut, axis)) shape.extents[axis] = ranges[axis].count;
    return constant_of(t, x->type, &shape, constant_elements(t, &shape));
  }
  Text text = {.arena = t->arena};
  size_t needed = 0;
  for (int i = 0; i < x->order.count; i++) {
    int axis = x->order.items[i];
    text_add(&text, "%s%s", i ? ", " : "",
             axis_in(cut, axis) ? subscript(t, ranges[axis], x->shape.extents[axis]) : ":");
    if (axis_in(cut, axis)) needed = text.length;
  }
  const Term *term = x->term;
  if (needed) term = TERM(t, FORMAT(t, "$0[%.*s]", (int)needed, text.bytes), term);
  return tensor_like(t, x, &shape, term, axes_without(x->order, cut & shape_unit_axes(&shape)));
}

const Tensor *tensor_part(Translator *t, const Tensor *x, int axis, int64_t start, int64_t count) {
  int64_t length = tensor_file_shape(t, x).extents[axis];
  if (start < 0 || count < 0 || start + count > length)
    step_refuse(t, "axis %d of %s has no elements %" PRId64 " to %" PRId64, axis,
                tensor_describe(t, x), start, start + count - 1);
  AxisRange ranges[MAX_RANK] = {0};
  ranges[axis] = (AxisRange){start, count, 1};
  return tensor_slice(t, x, ranges);
}

const Tensor *tensor_flip(Translator *t, const Tensor *x, int axis) {
  AxisRange ranges[MAX_RANK] = {0};
  int64_t length = tensor_file_shape(t, x).extents[axis];
  ranges[axis] = (AxisRange){length - 1, length, -1};
  return tensor_slice(t, x, ranges);
}

const Tensor *tensor_item(Translator *t, const Tensor *x, int axis, int64_t index) {
  Shape whole = tensor_file_shape(t, x);
  x = tensor_part(t, x, axis, index < 0 ? index + whole.extents[axis] : index, 1);
  return tensor_reshape(t, x, shape_without(&whole, 1U << axis));
}

// ---- Joining ----

static const Tensor *join_constants(Translator *t, const Tensor *const *parts, int count, int axis,
                                    const Shape *shape) {
  double *elements = constant_elements(t, shape);
  int64_t rows = shape_span(shape, 0, axis), row = shape_span(shape, axis, shape->rank), done = 0;
  for (int i = 0; i < count; i++) {
    int64_t piece = shape_span(&parts[i]->shape, axis, shape->rank);
    for (int64_t r = 0; piece && r < rows; r++)
      array_read(parts[i]->known, r * piece, piece, elements + r * row + done);
    done += piece;
  }
  Tensor *y = constant_of(t, parts[0]->type, shape, elements);
  constant_trace(t, y, parts, count, rows);
  return y;
}

static const Tensor *join_terms(Translator *t, const Tensor **parts, int count, int axis,
                                Shape shape) {
  BatchPlace batch = tensors_share_batch(t, parts, count);
  if (batch.stride && batch.axis == axis) step_refuse_mixing(t);
  if (batch.stride) shape.extents[batch.axis] /= t->batch;
  Axes order = {0};
  for (int i = 0; i < count; i++)
    if (parts[i]->order.count > order.count) order = parts[i]->order;
  bool stacks = true;
  for (int i = 0; i < count; i++) {
    Axes own = tensor_order(parts[i]);
    order = axes_with(order, axes_as_set(&own));
    stacks &= parts[i]->shape.extents[axis] == 1 && axes_find(&own, axis) == NO_AXIS;
  }
  order = axes_with(order, 1U << axis);
  Axes each = axes_without(order, stacks ? 1U << axis : 0);

  const Term **terms = NEW_ARRAY(t->arena, const Term *, count);
  Text list = {.arena = t->arena};
  for (int i = 0; i < count; i++) {
    terms[i] = tensor_arranged(t, parts[i], &each);
    text_add(&list, "%s$%d", i ? ", " : "", i);
  }
  const char *pattern = FORMAT(t, "%s([%s], axis = %s)", stacks ? "stack" : "concatenate",
                               list.bytes, axes_places(t, &order, 1U << axis));
  Tensor *y = tensor_like(t, parts[0], &shape, term_of(t, pattern, terms, count), order);
  y->batch = batch;
  return y;
}

const Tensor *tensor_join(Translator *t, const Tensor *const *parts, int count, int axis) {
  const Tensor **kept = NEW_ARRAY(t->arena, const Tensor *, count);
  int kept_count = 0;
  for (int i = 0; i < count; i++)
    if (shape_size(&parts[i]->shape)) kept[kept_count++] = parts[i];
  if (kept_count < 2) return kept_count ? kept[0] : parts[0];

  Shape shape = tensor_file_shape(t, kept[0]);
  axis = step_axis(t, axis, shape.rank);
  bool all_known = kept[0]->known;
  for (int i = 1; i < kept_count; i++) {
    Shape next = tensor_file_shape(t, kept[i]);
    if (next.rank == shape.rank) shape.extents[axis] = next.extents[axis] += shape.extents[axis];
    if (!shape_equal(&next, &shape))
      step_refuse(t, "%s and %s cannot be joined along axis %d", tensor_describe(t, kept[0]),
                  tensor_describe(t, kept[i]), axis);
    all_known &= kept[i]->known != NULL;
  }
  return all_known ? join_constants(t, kept, kept_count, axis, &shape)
                   : join_terms(t, kept, kept_count, axis, shape);
}

// ---- Taking ----

static Shape taken_shape(Translator *t, const Shape *x, const Shape *indices, int axis) {
  Shape shape = {0};
  for (int i = 0; i < axis; i++) shape_append(&shape, x->extents[i]);
  for (int i = 0; i < indices->rank; i++) shape_append(&shape, indices->extents[i]);
  for (int i = axis + 1; i < x->rank; i++) shape_append(&shape, x->extents[i]);
  shape_check(t, &shape);
  return shape;
}

// Counted from the start.
static double *checked_positions(Translator *t, const Tensor *indices, int64_t length) {
  Integers given = constant_integers(t, indices);
  double *positions = constant_elements(t, &indices->shape);
  for (int i = 0; i < given.count; i++) {
    if (given.items[i] < -length || given.items[i] >= length)
      step_refuse(t, "index %" PRId64 " is out of range for a length of %" PRId64, given.items[i],
                  length);
    positions[i] = (double)(given.items[i] + (given.items[i] < 0 ? length : 0));
  }
  return positions;
}

static const Tensor *take_constant(Translator *t, const Tensor *x, const Tensor *indices,
                                   int axis) {
  Shape shape = taken_shape(t, &x->shape, &indices->shape, axis);
  int64_t length = x->shape.extents[axis], count = shape_size(&indices->shape);
  int64_t run = shape_span(&x->shape, axis + 1, x->shape.rank);
  const double *positions = checked_positions(t, indices, length);
  double *elements = constant_elements(t, &shape);
  for (int64_t i = 0, size = shape_size(&shape); i * run < size; i++)
    array_read(x->known, (i / count * length + (int64_t)positions[i % count]) * run, run,
               elements + i * run);
  return constant_of(t, x->type, &shape, elements);
}

// x[arange(batch), ...] is exported as positions in an axis that holds the batch. It is taken if
// the indices' first axis is the batch, and each example names the same elements of its own.
static const Tensor *own_positions(Translator *t, const Tensor *x, const Tensor *indices) {
  if (!indices->known || !indices->shape.rank || indices->shape.extents[0] != t->batch)
    step_refuse_mixing(t);
  int64_t stride = x->batch.stride, each = shape_size(&indices->shape) / t->batch;
  double *positions = checked_positions(t, indices, x->shape.extents[x->batch.axis] * t->batch);
  for (int64_t i = 0; i < each * t->batch; i++) {
    int64_t position = (int64_t)positions[i], block = position / stride;
    if (block % t->batch != i / each) step_refuse_mixing(t);
    int64_t own = block / t->batch * stride + position % stride;
    positions[i] = (double)own;
  }
  return tensor_beside_batch(t, constant_of(t, indices->type, &indices->shape, positions),
                             (BatchPlace){0, 1});
}

static const Term *take_term(Translator *t, const Tensor *x, const Axes *order, int axis,
                             const Term *indices) {
  bool is_table = tensor_is_learned(x) && x->shape.rank == 2 && order->count == 2 && axis == 0;
  if (is_table) {
    const char *call = FORMAT(t, "embedding($0, %" PRId64 ", %" PRId64 ")", x->shape.extents[0],
                              x->shape.extents[1]);
    return layer_term(t, TERM(t, call, indices), (LayerWeight[]){{"embeddings", x}, {0}});
  }
  return TERM(t, FORMAT(t, "take($0, $1, axis = %s)", axes_places(t, order, 1U << axis)),
              tensor_arranged(t, x, order), indices);
}

const Tensor *tensor_take(Translator *t, const Tensor *x, const Tensor *indices, int axis) {
  if (type_is_float(indices->type) || indices->type == NUMBER_BOOL)
    step_refuse(t, "its indices are %s", tensor_describe(t, indices));
  if (indices->known && !indices->shape.rank)
    return tensor_item(t, x, axis, constant_integers(t, indices).items[0]);
  if (x->known && indices->known && !tensor_is_learned(x))
    return take_constant(t, x, indices, axis);

  int added = indices->shape.rank - 1;
  BatchPlace batch = x->batch;
  if (tensor_has_batch_on(x, axis)) {
    indices = own_positions(t, x, indices);
    batch.stride = 1;
  } else if (indices->batch.stride) {
    if (batch.stride) step_refuse_mixing(t);
    batch = (BatchPlace){axis + indices->batch.axis, indices->batch.stride};
  } else {
    if (indices->known) checked_positions(t, indices, x->shape.extents[axis]);
    if (batch.axis > axis) batch.axis += added;
  }
  Shape shape = taken_shape(t, &x->shape, &indices->shape, axis);
  Axes source = axes_with(tensor_order(x), 1U << axis), inner = tensor_order(indices), order = {0};
  for (int i = 0; i < source.count; i++) {
    int from = source.items[i];
    if (from != axis) order.items[order.count++] = from > axis ? from + added : from;
    for (int k = 0; from == axis && k < inner.count; k++)
      order.items[order.count++] = axis + inner.items[k];
  }
  const Term *term = take_term(t, x, &source, axis, tensor_arranged(t, indices, &inner));
  Tensor *y = tensor_like(t, x, &shape, term, order);
  y->batch = batch;
  return y;
}
