// Tensors that are known at import. Most are strided views of the file's own bytes.
#include "compiler/interop/onnx/tensor/tensor.h"

#include <math.h>

Tensor *constant_of_array(Translator *t, const Array *array) {
  Tensor *x = NEW(t->arena, Tensor);
  x->type = array->type;
  x->known = arena_copy(t->arena, array, sizeof *array);
  for (int axis = 0; axis < array->rank; axis++) shape_append(&x->shape, array->shape[axis]);
  return x;
}

const Tensor *constant_view(Translator *t, const Tensor *x, const Array *array) {
  Tensor *view = constant_of_array(t, array);
  view->type = x->type;
  view->provenance = x->provenance;
  return view;
}

static void *take_elements(Translator *t, const Shape *shape, size_t width) {
  int64_t size = shape_size(shape);
  if (size > t->elements_left)
    step_refuse(t, "a constant of the shape %s is too large to compute",
                shape_text(t->arena, shape));
  t->elements_left -= size;
  return arena_allocate(t->arena, (size_t)size + 1, width);
}

double *constant_elements(Translator *t, const Shape *shape) {
  shape_check(t, shape);
  return take_elements(t, shape, sizeof(double));
}

Tensor *constant_of(Translator *t, NumberType type, const Shape *shape, const double *values) {
  Array array = array_dense(values, NUMBER_F64, shape->rank, shape->extents);
  if (type_is_float(type) && type != NUMBER_F64) {
    float *rounded = take_elements(t, shape, sizeof(float));
    for (int64_t i = 0, size = shape_size(shape); i < size; i++) rounded[i] = (float)values[i];
    array = array_dense(rounded, NUMBER_F32, shape->rank, shape->extents);
  }
  Tensor *x = constant_of_array(t, &array);
  x->type = type;
  return x;
}

const Tensor *constant_scalar(Translator *t, NumberType type, double value) {
  return constant_of(t, type, &(Shape){0}, arena_copy(t->arena, &value, sizeof value));
}

const double *constant_values(Translator *t, const Tensor *x) {
  double *values = take_elements(t, &x->shape, sizeof(double));
  if (shape_size(&x->shape)) array_read(x->known, 0, shape_size(&x->shape), values);
  return values;
}

void constant_trace(Translator *t, Tensor *copy, const Tensor *const *parts, int count,
                    int64_t rows) {
  const Provenance *first = NULL;
  for (int i = 0; i < count; i++)
    if (!first || (!first->is_learned && tensor_is_learned(parts[i]))) first = parts[i]->provenance;
  if (!first) return;
  Provenance *own = copy->provenance = arena_copy(t->arena, first, sizeof *first);
  own->elements = copy->known;
  own->parts = arena_copy(t->arena, parts, (size_t)count * sizeof *parts);
  own->width = number_size(copy->known->type);
  own->rows = rows;
}

const Tensor *constant_densely(Translator *t, const Tensor *x) {
  if (array_is_dense(x->known)) return x;
  Tensor *y = constant_of(t, x->type, &x->shape, constant_values(t, x));
  constant_trace(t, y, &x, 1, 1);
  return y;
}

Integers constant_integers(Translator *t, const Tensor *x) {
  const double *values = constant_values(t, x);
  int64_t *items = take_elements(t, &x->shape, sizeof(int64_t));
  if (shape_size(&x->shape) > INT32_MAX) step_refuse(t, "a list of integers is too long");
  Integers list = {(int)shape_size(&x->shape), items};
  for (int i = 0; i < list.count; i++) items[i] = (int64_t)fmax(fmin(values[i], 0x1p61), -0x1p61);
  return list;
}

double constant_number(Translator *t, const Tensor *x) {
  if (shape_size(&x->shape) != 1)
    step_refuse(t, "it needs one number, but has %s", tensor_describe(t, x));
  return constant_values(t, x)[0];
}

bool arrays_are_equal(const Array *a, const Array *b) {
  enum { BLOCK = 256 };
  if (a->rank != b->rank || memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) != 0)
    return false;
  if (a->data == b->data &&
      memcmp(a->strides, b->strides, (size_t)a->rank * sizeof *a->strides) == 0)
    return true;
  double left[BLOCK], right[BLOCK];
  for (int64_t done = 0, size = array_size(a); done < size; done += BLOCK) {
    int64_t count = size - done < BLOCK ? size - done : BLOCK;
    array_read(a, done, count, left);
    array_read(b, done, count, right);
    for (int i = 0; i < count; i++)
      if (left[i] != right[i] && !(isnan(left[i]) && isnan(right[i]))) return false;
  }
  return true;
}

// Cuts every broadcast axis down to one element, so that looking at all elements is cheap.
static Array distinct_elements(const Tensor *x) {
  Array array = *x->known;
  for (int axis = 0; axis < array.rank; axis++)
    if (array.strides[axis] == 0 && array.shape[axis] > 1) array.shape[axis] = 1;
  return array;
}

bool constant_is_uniform(const Tensor *x, int axis) {
  Array all = distinct_elements(x);
  Array first = all;
  first.strides[axis] = 0;
  return all.shape[axis] <= 1 || arrays_are_equal(&all, &first);
}

bool constant_is_all(const Tensor *x, double value) {
  if (!x->known) return false;
  Array all = distinct_elements(x);
  Array same = {.data = (const unsigned char *)&value, .type = NUMBER_F64, .rank = all.rank};
  memcpy(same.shape, all.shape, sizeof same.shape);
  return arrays_are_equal(&all, &same);
}

// Zeros and one other value, which is 1 or very negative.
bool constant_is_mask(const Tensor *x) {
  bool has_zero = false, has_other = false;
  for (int64_t i = 0, size = shape_size(&x->shape); i < size; i++) {
    double value = 0;
    array_read(x->known, i, 1, &value);
    if (value != 0 && value != 1 && value > -100) return false;
    *(value == 0 ? &has_zero : &has_other) = true;
  }
  return has_zero && has_other;
}
