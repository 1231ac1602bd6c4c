// Where a tensor's axes and its batch are, and how to get them where an operator needs them.
#include "compiler/interop/onnx/tensor/tensor.h"

#include "compiler/interop/spelling.h"
#include "ir/support/invariant.h"

// ---- Lists of axes ----

Axes axes_of_set(AxisSet set) {
  return axes_with((Axes){0}, set);
}

int axes_find(const Axes *axes, int axis) {
  for (int i = 0; i < axes->count; i++)
    if (axes->items[i] == axis) return i;
  return NO_AXIS;
}

AxisSet axes_as_set(const Axes *axes) {
  AxisSet set = 0;
  for (int i = 0; i < axes->count; i++) set |= 1U << axes->items[i];
  return set;
}

Axes axes_without(Axes axes, AxisSet set) {
  Axes rest = {0};
  for (int i = 0; i < axes.count; i++)
    if (!axis_in(set, axes.items[i])) rest.items[rest.count++] = axes.items[i];
  return rest;
}

Axes axes_with(Axes axes, AxisSet set) {
  for (int axis = 0; axis < MAX_RANK; axis++) {
    if (!axis_in(set, axis) || axes_find(&axes, axis) != NO_AXIS) continue;
    int place = axes.count++;
    for (; place > 0 && axes.items[place - 1] > axis; place--)
      axes.items[place] = axes.items[place - 1];
    axes.items[place] = axis;
  }
  return axes;
}

Axes axes_ending_with(Axes axes, AxisSet set) {
  axes = axes_without(axes, set);
  for (int axis = 0; axis < MAX_RANK; axis++)
    if (axis_in(set, axis)) axes.items[axes.count++] = axis;
  return axes;
}

const char *axes_places(Translator *t, const Axes *order, AxisSet set) {
  int64_t places[MAX_RANK];
  int count = 0;
  for (int i = 0; i < order->count; i++)
    if (axis_in(set, order->items[i])) places[count++] = i;
  if (count != 1) return list_literal(t->arena, places, count);
  return FORMAT(t, "%d", places[0] == order->count - 1 ? -1 : (int)places[0]);
}

const char *axes_lengths(Translator *t, const Axes *order, const Shape *shape) {
  int64_t lengths[MAX_RANK];
  for (int i = 0; i < order->count; i++) lengths[i] = shape->extents[order->items[i]];
  return list_literal(t->arena, lengths, order->count);
}

// ---- Tensors ----

void shape_check(Translator *t, const Shape *shape) {
  if (shape->rank > ONNX_MAX_RANK) step_refuse(t, "it needs more than %d axes", ONNX_MAX_RANK);
  double size = 1;
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t length = shape->extents[axis];
    size *= length ? (double)length : 1;
    if (length < 0 || length > INT32_MAX || size > 0x1p40)
      step_refuse(t, "the shape %s is impossible or too large", shape_text(t->arena, shape));
  }
}

Tensor *tensor_copy(Translator *t, const Tensor *x) {
  return arena_copy(t->arena, x, sizeof *x);
}

Tensor *tensor_like(Translator *t, const Tensor *x, const Shape *shape, const Term *term,
                    Axes order) {
  shape_check(t, shape);
  if (!shape_size(shape)) step_refuse(t, "its result has no elements");
  return tensor_copy(
      t,
      &(Tensor){.type = x->type, .shape = *shape, .batch = x->batch, .term = term, .order = order});
}

Shape tensor_file_shape(const Translator *t, const Tensor *x) {
  Shape shape = x->shape;
  if (x->batch.stride) shape.extents[x->batch.axis] *= t->batch;
  return shape;
}

const char *tensor_describe(Translator *t, const Tensor *x) {
  Shape shape = tensor_file_shape(t, x);
  return FORMAT(t, "%s%s", number_name(x->type), shape_text(t->arena, &shape));
}

// A learned constant keeps all its elements even if they happen to be equal.
Axes tensor_order(const Tensor *x) {
  if (!x->known) return x->order;
  AxisSet varying = 0;
  for (int axis = 0; axis < x->shape.rank; axis++) {
    bool is_uniform = tensor_is_learned(x) ? x->shape.extents[axis] == 1 || !x->known->strides[axis]
                                           : constant_is_uniform(x, axis);
    if (!is_uniform) varying |= 1U << axis;
  }
  return axes_of_set(varying);
}

Axes tensor_order_along(Translator *t, const Tensor *x, AxisSet axes) {
  if (x->batch.stride && axis_in(axes, x->batch.axis)) step_refuse_mixing(t);
  return axes_with(tensor_order(x), axes);
}

// ---- Terms in a given order ----

const Term *term_reshaped(Translator *t, const Term *term, const Axes *order, const Shape *shape) {
  if (strncmp(term->pattern, "reshape($0", strlen("reshape($0")) == 0) term = term->operands[0];
  return TERM(t, FORMAT(t, "reshape($0, %s)", axes_lengths(t, order, shape)), term);
}

// `held` becomes the axes of the result: those of `order` along which x changes.
static const Term *transposed_term(Translator *t, const Tensor *x, const Axes *order, Axes *held) {
  Axes have = tensor_order(x);
  *held = axes_without(*order, ~axes_as_set(&have));
  if (x->known) {
    if (!shape_size(&x->shape)) return constant_term(t, x);
    Array array = *x->known;
    array.rank = held->count;
    for (int i = 0; i < held->count; i++) {
      array.shape[i] = x->known->shape[held->items[i]];
      array.strides[i] = x->known->strides[held->items[i]];
    }
    return constant_term(t, constant_view(t, x, &array));
  }
  const Term *term = x->term;
  if (held->count < have.count) {
    INVARIANT(!(axes_as_set(&have) & ~axes_as_set(order) & ~shape_unit_axes(&x->shape)));
    have = axes_without(have, ~axes_as_set(order));
    term = term_reshaped(t, term, &have, &x->shape);
  }
  int64_t sources[MAX_RANK];
  bool moves = false;
  for (int i = 0; i < held->count; i++) {
    sources[i] = axes_find(&have, held->items[i]);
    moves |= sources[i] != i;
  }
  if (!moves) return term;
  if (held->count == 2) return TERM(t, "transpose($0)", term);
  return TERM(t, FORMAT(t, "transpose($0, %s)", list_literal(t->arena, sources, held->count)),
              term);
}

static const Term *with_gaps(Translator *t, const Term *term, const Axes *held, const Axes *order) {
  int first = held->count ? axes_find(order, held->items[0]) : order->count;
  if (order->count - first == held->count) return term;
  Text subscripts = {.arena = t->arena};
  for (int i = first; i < order->count; i++)
    text_add(&subscripts, "%s%s", i > first ? ", " : "",
             axes_find(held, order->items[i]) == NO_AXIS ? "none" : ":");
  return TERM(t, FORMAT(t, "$0[%s]", subscripts.bytes), term);
}

const Term *tensor_aligned(Translator *t, const Tensor *x, const Axes *order) {
  Axes held;
  const Term *term = transposed_term(t, x, order, &held);
  return with_gaps(t, term, &held, order);
}

const Term *tensor_arranged(Translator *t, const Tensor *x, const Axes *order) {
  Axes held;
  const Term *term = transposed_term(t, x, order, &held);
  if (held.count == order->count) return term;
  const char *lengths = axes_lengths(t, order, &x->shape);
  if (!(axes_as_set(order) & ~axes_as_set(&held) & ~shape_unit_axes(&x->shape)))
    return term_reshaped(t, term, order, &x->shape);
  return TERM(t, FORMAT(t, "broadcast_to($0, %s)", lengths), with_gaps(t, term, &held, order));
}

const Term *tensor_in_file_order(Translator *t, const Tensor *x) {
  Axes all = axes_of_set(axes_between(0, x->shape.rank));
  return tensor_arranged(t, x, &all);
}

// ---- The batch ----

// The axis is seen as [outer, batch, stride], and must not change along the middle one.
const Tensor *constant_share(Translator *t, const Tensor *x, BatchPlace batch) {
  Shape share = x->shape;
  share.extents[batch.axis] /= t->batch;
  Array split = *x->known;
  int64_t step = split.strides[batch.axis];
  int middle = batch.axis + 1;
  split.rank += 2;
  for (int axis = split.rank - 1; axis > middle + 1; axis--) {
    split.shape[axis] = split.shape[axis - 2];
    split.strides[axis] = split.strides[axis - 2];
  }
  const int64_t lengths[] = {share.extents[batch.axis] / batch.stride, t->batch, batch.stride};
  const int64_t strides[] = {step * batch.stride * t->batch, step * batch.stride, step};
  memcpy(split.shape + batch.axis, lengths, sizeof lengths);
  memcpy(split.strides + batch.axis, strides, sizeof strides);
  if (!constant_is_uniform(constant_view(t, x, &split), middle)) return NULL;
  split.shape[middle] = 1;
  return tensor_reshape(t, constant_view(t, x, &split), share);
}

const Tensor *tensor_beside_batch(Translator *t, const Tensor *x, BatchPlace batch) {
  if (!batch.stride) return x;
  if (x->batch.stride) {
    if (x->batch.axis != batch.axis || x->batch.stride != batch.stride) step_refuse_mixing(t);
    return x;
  }
  Shape share = x->shape;
  if (share.extents[batch.axis] <= 1) return x;
  if (share.extents[batch.axis] % (t->batch * batch.stride) != 0) step_refuse_mixing(t);
  share.extents[batch.axis] /= t->batch;
  if (x->known) {
    x = constant_share(t, x, batch);
    if (!x) step_refuse_mixing(t);
    return x;
  }
  if (axes_find(&x->order, batch.axis) == NO_AXIS)
    return tensor_like(t, x, &share, x->term, x->order);
  if (!x->recipe) step_refuse_mixing(t);
  Recipe recipe = *x->recipe;
  for (int i = 0; i < recipe.count; i++)
    recipe.operands[i] = tensor_beside_batch(t, recipe.operands[i], batch);
  return tensor_map(t, recipe.pattern, NULL, x->type, recipe.operands, recipe.count);
}

BatchPlace tensors_share_batch(Translator *t, const Tensor **tensors, int count) {
  BatchPlace batch = {0};
  for (int i = 0; i < count; i++)
    if (tensors[i]->batch.stride) batch = tensors[i]->batch;
  for (int i = 0; i < count; i++) tensors[i] = tensor_beside_batch(t, tensors[i], batch);
  return batch;
}
