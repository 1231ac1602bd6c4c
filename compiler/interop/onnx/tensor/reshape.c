// Steps that give a tensor's elements other axes. They make a term only when they must.
#include "compiler/interop/onnx/tensor/tensor.h"

const Tensor *tensor_permute(Translator *t, const Tensor *x, Axes source_axes) {
  if (x->known) {
    Array array = *x->known;
    for (int axis = 0; axis < array.rank; axis++) {
      array.shape[axis] = x->known->shape[source_axes.items[axis]];
      array.strides[axis] = x->known->strides[source_axes.items[axis]];
    }
    return constant_view(t, x, &array);
  }
  Tensor *y = tensor_like(t, x, &x->shape, x->term, x->order);
  for (int axis = 0; axis < x->shape.rank; axis++)
    y->shape.extents[axis] = x->shape.extents[source_axes.items[axis]];
  for (int i = 0; i < x->order.count; i++)
    y->order.items[i] = axes_find(&source_axes, x->order.items[i]);
  if (x->batch.stride) y->batch.axis = axes_find(&source_axes, x->batch.axis);
  return y;
}

const Tensor *tensor_move_axis(Translator *t, const Tensor *x, int from, int to) {
  Axes rest = axes_of_set(axes_between(0, x->shape.rank) & ~(1U << from)), axes = {0};
  for (int axis = 0; axis < x->shape.rank; axis++)
    axes.items[axes.count++] = axis == to ? from : rest.items[axis - (axis > to)];
  return tensor_permute(t, x, axes);
}

const Tensor *tensor_with_rank(Translator *t, const Tensor *x, int rank) {
  int added = rank - x->shape.rank;
  if (added <= 0) return x;
  Shape shape = {0};
  for (int axis = 0; axis < rank; axis++)
    shape_append(&shape, axis < added ? 1 : x->shape.extents[axis - added]);
  if (x->known) return tensor_reshape(t, x, shape);
  Tensor *y = tensor_like(t, x, &shape, x->term, x->order);
  for (int i = 0; i < y->order.count; i++) y->order.items[i] += added;
  y->batch.axis += added;
  return y;
}

const Tensor *tensor_with_new_axis(Translator *t, const Tensor *x, int axis) {
  Shape old = tensor_file_shape(t, x), shape = {0};
  for (int i = 0; i <= old.rank; i++)
    shape_append(&shape, i == axis ? 1 : old.extents[i - (i > axis)]);
  return tensor_reshape(t, x, shape);
}

const Tensor *tensor_along(Translator *t, const Tensor *x, int axis, int rank) {
  Shape shape = {0}, whole = tensor_file_shape(t, x);
  for (int i = 0; i < rank; i++) shape_append(&shape, i == axis ? shape_size(&whole) : 1);
  return tensor_reshape(t, x, shape);
}

const Tensor *tensor_expand(Translator *t, const Tensor *x, Shape shape) {
  shape_check(t, &shape);
  Shape own = tensor_file_shape(t, x), both;
  if (!shape_broadcast(&own, &shape, &both))
    step_refuse(t, "%s does not broadcast to %s", tensor_describe(t, x),
                shape_text(t->arena, &shape));
  shape_check(t, &both);
  x = tensor_with_rank(t, x, both.rank);
  if (x->batch.stride) both.extents[x->batch.axis] = x->shape.extents[x->batch.axis];
  AxisSet grown = shape_unit_axes(&x->shape) & ~shape_unit_axes(&both);
  if (!x->known) {
    Axes order = axes_without(x->order, grown);
    return tensor_like(t, x, &both, tensor_arranged(t, x, &order), order);
  }
  Array array = *x->known;
  for (int axis = 0; axis < both.rank; axis++) {
    array.shape[axis] = both.extents[axis];
    if (axis_in(grown, axis)) array.strides[axis] = 0;
  }
  return constant_view(t, x, &array);
}

// ---- Reshaping ----

// The fewest old axes and new axes, in a row, that hold the same elements. Length 1 is left out.
typedef struct {
  Axes from, to;
} Regrouping;

static Axes long_axes(const Shape *shape) {
  return axes_of_set(axes_between(0, shape->rank) & ~shape_unit_axes(shape));
}

static int find_regroupings(const Shape *from, const Shape *to, Regrouping *groups) {
  Axes old = long_axes(from), new = long_axes(to);
  int count = 0;
  for (int i = 0, k = 0; i < old.count; count++) {
    Regrouping *group = &groups[count];
    *group = (Regrouping){0};
    int64_t old_size = 1, new_size = 1;
    do {
      if (old_size <= new_size)
        old_size *= from->extents[group->from.items[group->from.count++] = old.items[i++]];
      else
        new_size *= to->extents[group->to.items[group->to.count++] = new.items[k++]];
    } while (old_size != new_size);
  }
  return count;
}

// False if the axes to be merged do not lie evenly in memory.
static bool restride(const Array *old, const Shape *from, Array *array, const Shape *to) {
  Regrouping groups[MAX_RANK];
  for (int count = find_regroupings(from, to, groups); count-- > 0;) {
    const Regrouping *group = &groups[count];
    int64_t stride = old->strides[group->from.items[group->from.count - 1]], next = stride;
    for (int i = group->from.count - 1; i >= 0; next *= from->extents[group->from.items[i--]])
      if (old->strides[group->from.items[i]] != next) return false;
    for (int i = group->to.count - 1; i >= 0; stride *= to->extents[group->to.items[i--]])
      array->strides[group->to.items[i]] = stride;
  }
  return true;
}

static const Tensor *reshape_constant(Translator *t, const Tensor *x, const Shape *shape) {
  Array array = array_dense(x->known->data, x->known->type, shape->rank, shape->extents);
  if (shape_size(shape) && !restride(x->known, &x->shape, &array, shape))
    return reshape_constant(t, constant_densely(t, x), shape);
  return constant_view(t, x, &array);
}

// The batch keeps its place in row-major order, and has to fall within one of the new axes.
static BatchPlace batch_after_reshape(Translator *t, const Tensor *x, const Shape *shape) {
  int64_t after = x->batch.stride * shape_span(&x->shape, x->batch.axis + 1, x->shape.rank);
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    if (shape->extents[axis] % (after * t->batch) == 0) return (BatchPlace){axis, after};
    if (after % shape->extents[axis] != 0) break;
    after /= shape->extents[axis];
  }
  step_refuse_mixing(t);
}

// The term can stay as it is if the axes of each group stand side by side in it, in order.
static bool is_side_by_side(const Axes *order, const Axes *group) {
  int first = axes_find(order, group->items[0]);
  for (int i = 1; i < group->count; i++)
    if (axes_find(order, group->items[i]) != (first == NO_AXIS ? NO_AXIS : first + i)) return false;
  return true;
}

static const Tensor *reshape_term(Translator *t, const Tensor *x, const Shape *shape,
                                  BatchPlace batch) {
  Regrouping groups[MAX_RANK];
  int count = find_regroupings(&x->shape, shape, groups);
  Axes old = axes_without(x->order, shape_unit_axes(&x->shape));
  bool transposes = false;
  for (int i = 0; i < count; i++) {
    if (is_side_by_side(&old, &groups[i].from)) continue;
    transposes = true;
    old = axes_of_set(axes_as_set(&old) | axes_as_set(&groups[i].from));
  }
  Axes order = {0};
  bool regroups = false;
  for (int place = 0; place < old.count; place++) {
    for (const Regrouping *group = groups; group < groups + count; group++) {
      if (group->from.items[0] != old.items[place]) continue;
      for (int i = 0; i < group->to.count; i++) order.items[order.count++] = group->to.items[i];
      regroups |= group->from.count > 1 || group->to.count > 1;
    }
  }
  const Term *term = regroups && !transposes ? x->term : tensor_arranged(t, x, &old);
  if (regroups && order.count == 1)
    term = TERM(t, "flatten($0)", term);
  else if (regroups)
    term = term_reshaped(t, term, &order, shape);
  Tensor *y = tensor_like(t, x, shape, term, order);
  y->batch = batch;
  if (transposes && count == 1 && order.count == 1 &&
      !(axes_as_set(&old) & ~axes_as_set(&x->order)))
    y->unflattened = x;
  return y;
}

const Tensor *tensor_reshape(Translator *t, const Tensor *x, Shape shape) {
  shape_check(t, &shape);
  Shape whole = tensor_file_shape(t, x);
  if (shape_size(&whole) != shape_size(&shape))
    step_refuse(t, "%s cannot take the shape %s", tensor_describe(t, x),
                shape_text(t->arena, &shape));
  if (x->known) return reshape_constant(t, x, &shape);
  BatchPlace batch = x->batch.stride ? batch_after_reshape(t, x, &shape) : x->batch;
  if (batch.stride) shape.extents[batch.axis] /= t->batch;
  return reshape_term(t, x, &shape, batch);
}
