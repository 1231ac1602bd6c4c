// Operators that make constants, tell shapes and rearrange axes.
#include "compiler/interop/onnx/operators/operators.h"

#include "compiler/interop/onnx/operators/stored.h"

#include <math.h>

const Tensor *integer_list(Translator *t, const int64_t *items, int count) {
  const void *copy = arena_copy(t->arena, items, (size_t)count * sizeof *items);
  Array array = array_dense(copy, NUMBER_I64, 1, (int64_t[]){count});
  return constant_of_array(t, &array);
}

// ---- Constants ----

static const Tensor *constant(Translator *t) {
  if (t->step.node->attributes.count != 1) step_refuse(t, "it has no single value");
  return stored_constant(t, step_attribute_tensor(t, t->step.node->attributes.items[0].name));
}

static const Tensor *constant_of_shape(Translator *t) {
  Shape shape;
  if (!step_is_settled(t, 0, 0, &shape))
    shape = shape_from(t, step_input_integers(t, 0, "its shape"));
  const Tensor *value = step_attribute_tensor(t, "value");
  value = value ? tensor_reshape(t, value, (Shape){0}) : constant_scalar(t, NUMBER_F32, 0);
  return tensor_expand(t, value, shape);
}

static const Tensor *range(Translator *t) {
  double start = constant_number(t, step_known_input(t, 0, "its start"));
  double limit = constant_number(t, step_known_input(t, 1, "its limit"));
  double delta = constant_number(t, step_known_input(t, 2, "its step"));
  double count = ceil((limit - start) / delta);
  if (!(count <= INT32_MAX)) step_refuse(t, "the range is endless or too long");
  Shape shape = {1, {count > 0 ? (int64_t)count : 0}};
  double *elements = constant_elements(t, &shape);
  for (int64_t i = 0; i < shape.extents[0]; i++) elements[i] = start + (double)i * delta;
  return constant_of(t, step_input(t, 0)->type, &shape, elements);
}

static const Tensor *identity(Translator *t) {
  return stored_identity(t, step_input(t, 0));
}

// ---- Shapes ----

static int clamped_axis(int64_t axis, int rank) {
  return (int)clamp(axis < 0 ? axis + rank : axis, 0, rank);
}

static const Tensor *shape_of(Translator *t) {
  Shape shape = tensor_file_shape(t, step_input(t, 0));
  int start = clamped_axis(step_integer(t, "start", 0), shape.rank);
  int end = clamped_axis(step_integer(t, "end", shape.rank), shape.rank);
  return integer_list(t, shape.extents + start, end > start ? end - start : 0);
}

static const Tensor *size_of(Translator *t) {
  Shape shape = tensor_file_shape(t, step_input(t, 0));
  return constant_scalar(t, NUMBER_I64, (double)shape_size(&shape));
}

static const Tensor *reshape(Translator *t) {
  const Tensor *x = step_input(t, 0);
  Shape old = tensor_file_shape(t, x), shape;
  if (step_is_settled(t, 1, 0, &shape)) return tensor_reshape(t, x, shape);
  shape = shape_from(t, step_input_integers(t, 1, "its shape"));
  int open_axis = NO_AXIS;
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t *length = &shape.extents[axis];
    if (*length == 0 && axis < old.rank && !step_integer(t, "allowzero", 0))
      *length = old.extents[axis];
    if (*length == -1 && open_axis == NO_AXIS) open_axis = axis, *length = 1;
  }
  shape_check(t, &shape);
  if (open_axis != NO_AXIS && shape_size(&shape))
    shape.extents[open_axis] = shape_size(&old) / shape_size(&shape);
  return tensor_reshape(t, x, shape);
}

static const Tensor *flatten(Translator *t) {
  Shape old = tensor_file_shape(t, step_input(t, 0));
  int64_t given = step_integer(t, "axis", 1);
  int axis = given == old.rank ? old.rank : step_axis(t, given, old.rank);
  return tensor_reshape(t, step_input(t, 0),
                        (Shape){2, {shape_span(&old, 0, axis), shape_span(&old, axis, old.rank)}});
}

static const Tensor *squeeze(Translator *t) {
  Shape shape = tensor_file_shape(t, step_input(t, 0));
  if (!step_is_settled(t, 1, 0, &shape)) {
    Integers axes = step_integers_or_input(t, "axes", 1);
    shape = shape_without(&shape, axes.count ? step_axis_set(t, axes, shape.rank)
                                             : shape_unit_axes(&shape));
  }
  return tensor_reshape(t, step_input(t, 0), shape);
}

static const Tensor *unsqueeze(Translator *t) {
  Shape old = tensor_file_shape(t, step_input(t, 0)), shape = {0};
  if (step_is_settled(t, 1, 0, &shape)) return tensor_reshape(t, step_input(t, 0), shape);
  Integers axes = step_integers_or_input(t, "axes", 1);
  int rank = old.rank + shape_from(t, axes).rank;
  shape_check(t, &(Shape){.rank = rank});
  AxisSet added = step_axis_set(t, axes, rank);
  if (__builtin_popcount(added) != axes.count) step_refuse(t, "it names an axis twice");
  for (int axis = 0, next = 0; axis < rank; axis++)
    shape_append(&shape, axis_in(added, axis) ? 1 : old.extents[next++]);
  return tensor_reshape(t, step_input(t, 0), shape);
}

static const Tensor *transpose(Translator *t) {
  int rank = step_input(t, 0)->shape.rank;
  Integers given = step_integers(t, "perm");
  if (given.items &&
      (given.count != rank || step_axis_set(t, given, rank) != axes_between(0, rank)))
    step_refuse(t, "perm does not name each of the %d axes once", rank);
  Axes axes = {.count = rank};
  for (int i = 0; i < rank; i++)
    axes.items[i] = given.items ? step_axis(t, given.items[i], rank) : rank - 1 - i;
  return tensor_permute(t, step_input(t, 0), axes);
}

static const Tensor *expand(Translator *t) {
  Shape shape;
  if (!step_is_settled(t, 1, 0, &shape))
    shape = shape_from(t, step_input_integers(t, 1, "its shape"));
  return tensor_expand(t, step_input(t, 0), shape);
}

// An axis of n elements becomes [repeats, n], by broadcasting, and then one axis again.
static const Tensor *tile(Translator *t) {
  const Tensor *x = step_input(t, 0);
  Shape shape = tensor_file_shape(t, x), repeats;
  if (step_is_settled(t, 1, 0, &repeats)) {
    for (int axis = 0; axis < repeats.rank && axis < shape.rank; axis++)
      repeats.extents[axis] /= shape.extents[axis] ? shape.extents[axis] : 1;
  } else {
    repeats = shape_from(t, step_input_integers(t, 1, "its repeats"));
  }
  shape_check(t, &repeats);
  if (repeats.rank != shape.rank)
    step_refuse(t, "it needs a repeat for each of %d axes", shape.rank);
  for (int axis = 0; axis < shape.rank; axis++) {
    if (repeats.extents[axis] == 1) continue;
    x = tensor_with_new_axis(t, x, axis);
    Shape split = tensor_file_shape(t, x);
    split.extents[axis] = repeats.extents[axis];
    shape.extents[axis] *= repeats.extents[axis];
    x = tensor_reshape(t, tensor_expand(t, x, split), shape);
  }
  return x;
}

// ---- Between channels and space ----

static Shape image_shape(Translator *t, int64_t *block) {
  Shape shape = tensor_file_shape(t, step_input(t, 0));
  *block = step_integer(t, "blocksize", 0);
  if (shape.rank != 4 || *block < 1 || *block > INT16_MAX)
    step_refuse(t, "it needs four axes and a block size");
  return shape;
}

static const Tensor *depth_to_space(Translator *t) {
  int64_t b = 0;
  Shape shape = image_shape(t, &b);
  int64_t n = shape.extents[0], c = shape.extents[1] / (b * b);
  int64_t h = shape.extents[2], w = shape.extents[3];
  const Tensor *x = step_input(t, 0);
  if (step_text_is(t, "mode", "CRD"))
    x = tensor_permute(t, tensor_reshape(t, x, (Shape){6, {n, c, b, b, h, w}}),
                       (Axes){6, {0, 4, 2, 5, 3, 1}});
  else
    x = tensor_permute(t, tensor_reshape(t, x, (Shape){6, {n, b, b, c, h, w}}),
                       (Axes){6, {0, 4, 1, 5, 2, 3}});
  x = tensor_reshape(t, x, (Shape){4, {n, h * b, w * b, c}});
  return tensor_permute(t, x, (Axes){4, {0, 3, 1, 2}});
}

static const Tensor *space_to_depth(Translator *t) {
  int64_t b = 0;
  Shape shape = image_shape(t, &b);
  int64_t n = shape.extents[0], c = shape.extents[1];
  int64_t h = shape.extents[2] / b, w = shape.extents[3] / b;
  const Tensor *x = tensor_reshape(t, step_input(t, 0), (Shape){6, {n, c, h, b, w, b}});
  x = tensor_permute(t, x,
                     step_text_is(t, "mode", "CRD") ? (Axes){6, {0, 2, 4, 1, 3, 5}}
                                                    : (Axes){6, {0, 2, 4, 3, 5, 1}});
  x = tensor_reshape(t, x, (Shape){4, {n, h, w, b * b * c}});
  return tensor_permute(t, x, (Axes){4, {0, 3, 1, 2}});
}

const Operator onnx_shape_operators[] = {
    OPERATOR("Constant", 1, 0, 0, "value value_float value_floats value_int value_ints", constant),
    OPERATOR("ConstantOfShape", 9, 1, 1, "value", constant_of_shape),
    OPERATOR("Range", 11, 3, 3, "", range),
    {"Identity", 1, 1, 1, "", identity, MAY_TAKE_SEQUENCES, NULL, NULL},
    OPERATOR("Shape", 1, 1, 1, "start end", shape_of),
    OPERATOR("Size", 1, 1, 1, "", size_of),
    OPERATOR("Reshape", 5, 2, 2, "allowzero", reshape),
    OPERATOR("Flatten", 1, 1, 1, "axis", flatten),
    OPERATOR("Squeeze", 1, 1, 2, "axes", squeeze),
    OPERATOR("Unsqueeze", 1, 1, 2, "axes", unsqueeze),
    OPERATOR("Transpose", 1, 1, 1, "perm", transpose),
    OPERATOR("Expand", 8, 2, 2, "", expand),
    OPERATOR("Tile", 6, 2, 2, "", tile),
    OPERATOR("DepthToSpace", 1, 1, 1, "blocksize mode=DCR|CRD", depth_to_space),
    OPERATOR("SpaceToDepth", 1, 1, 1, "blocksize mode=DCR|CRD", space_to_depth),
    {0},
};
