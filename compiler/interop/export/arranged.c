#include "compiler/interop/export/arranged.h"

void dims_add(Dims *dims, int label, int64_t extent) {
  shape_append(&dims->shape, extent);
  dims->labels[dims->shape.rank - 1] = (int8_t)label;
}

int dims_find(const Dims *dims, int label) {
  for (int axis = 0; axis < dims->shape.rank; axis++)
    if (dims->labels[axis] == label && dims->shape.extents[axis] != 1) return axis;
  return NO_AXIS;
}

Dims dims_without(const Dims *dims, const Dims *others) {
  Dims rest = {0};
  for (int axis = 0; axis < dims->shape.rank; axis++)
    if (dims->shape.extents[axis] != 1 && dims_find(others, dims->labels[axis]) == NO_AXIS)
      dims_add(&rest, dims->labels[axis], dims->shape.extents[axis]);
  return rest;
}

Dims dims_squeezed(const Dims *dims) {
  return dims_without(dims, &(Dims){0});
}

void dims_include(Dims *dims, const Dims *more) {
  Dims added = dims_without(more, dims);
  for (int axis = 0; axis < added.shape.rank; axis++)
    dims_add(dims, added.labels[axis], added.shape.extents[axis]);
}

Dims plain_dims(const Shape *shape, bool batched) {
  Dims dims = {0};
  if (batched) dims_add(&dims, BATCH_LABEL, OPEN_EXTENT);
  for (int axis = 0; axis < shape->rank; axis++) dims_add(&dims, axis, shape->extents[axis]);
  return dims;
}

Dims dims_like(const Dims *held, const Dims *wanted) {
  if (dims_without(wanted, held).shape.rank) return *wanted;
  Dims dims = {0};
  for (int axis = 0; axis < held->shape.rank; axis++) {
    int place = dims_find(wanted, held->labels[axis]);
    if (place != NO_AXIS && held->shape.extents[axis] != 1)
      dims_add(&dims, held->labels[axis], wanted->shape.extents[place]);
  }
  return dims;
}

Dims dims_of(const Arranged *x) {
  Dims dims = {0};
  for (int axis = 0; axis < x->operand->shape.rank; axis++) {
    int64_t extent = x->operand->shape.extents[axis];
    dims_add(&dims, extent == 1 ? NO_AXIS : x->labels[axis], extent);
  }
  return dims;
}

bool has_batch(const Arranged *x) {
  return shape_size(&x->operand->shape) < 0;
}

Arranged relabelled(const Arranged *x, const int8_t *labels) {
  Arranged y = *x;
  for (int axis = 0; axis < x->operand->shape.rank; axis++)
    if (x->operand->shape.extents[axis] > 1) y.labels[axis] = labels[x->labels[axis]];
  return y;
}

Arranged arranged_as(OnnxBuilder *b, Operand *y, const Dims *dims) {
  Arranged x = {.operand = emit_reshape(b, y, &dims->shape)};
  memcpy(x.labels, dims->labels, sizeof x.labels);
  return x;
}

Operand *broadcastable_to(OnnxBuilder *b, const Arranged *x, const Dims *dims) {
  Dims held = dims_of(x);
  INVARIANT(!dims_without(&held, dims).shape.rank);
  AxisSet units = shape_unit_axes(&held.shape); // they fill the gaps, which may spare a Reshape
  Shape order = {0}, shape = {0};
  for (int axis = 0; axis < dims->shape.rank; axis++) {
    int from = dims->shape.extents[axis] == 1 ? NO_AXIS : dims_find(&held, dims->labels[axis]);
    if (from == NO_AXIS && !shape.rank && dims->shape.rank - axis > held.shape.rank) continue;
    shape_append(&shape, from == NO_AXIS ? 1 : held.shape.extents[from]);
    if (from == NO_AXIS && units) from = __builtin_ctz(units), units &= units - 1;
    if (from != NO_AXIS) shape_append(&order, from);
  }
  for (; units; units &= units - 1) shape_append(&order, __builtin_ctz(units));
  return emit_reshape(b, emit_transpose(b, x->operand, &order), &shape);
}

Operand *laid_out(OnnxBuilder *b, const Arranged *x, const Dims *dims) {
  return emit_expand(b, broadcastable_to(b, x, dims), &dims->shape);
}

Operand *merged(OnnxBuilder *b, const Arranged *x, const Dims *groups, int count,
                const Dims *rest) {
  Dims all = {0};
  Shape shape = {0};
  for (int i = 0; i < count; i++) {
    dims_include(&all, &groups[i]);
    shape_append(&shape, shape_size(&groups[i].shape));
  }
  for (int axis = 0; rest && axis < rest->shape.rank; axis++) {
    dims_add(&all, rest->labels[axis], rest->shape.extents[axis]);
    shape_append(&shape, rest->shape.extents[axis]);
  }
  return emit_reshape(b, laid_out(b, x, &all), &shape);
}
