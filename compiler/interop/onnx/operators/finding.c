// Operators whose results have as many elements as they find, so what they search must be fixed.
// Exporters write them for a fixed mask, or for the segments of a fixed mesh.
#include "compiler/interop/onnx/operators/operators.h"

#include <stdlib.h>

// A row for each axis, and a column for each element that is not zero.
static const Tensor *nonzero_places(Translator *t, const Tensor *x) {
  const double *values = constant_values(t, x);
  int64_t size = shape_size(&x->shape);
  Shape shape = {2, {x->shape.rank}};
  for (int64_t i = 0; i < size; i++) shape.extents[1] += values[i] != 0;
  double *places = constant_elements(t, &shape);
  for (int64_t i = 0, column = 0; i < size; column += values[i++] != 0)
    for (int64_t axis = x->shape.rank - 1, rest = i; values[i] != 0 && axis >= 0;
         rest /= x->shape.extents[axis--])
      places[axis * shape.extents[1] + column] = (double)(rest % x->shape.extents[axis]);
  return constant_of(t, NUMBER_I64, &shape, places);
}

static const Tensor *nonzero(Translator *t) {
  return nonzero_places(t, step_known_input(t, 0, "what it searches"));
}

static const Tensor *compress(Translator *t) {
  const Tensor *x = step_input(t, 0), *mask = step_known_input(t, 1, "its mask");
  if (!step_attribute(t, "axis")) x = tensor_along(t, x, 0, 1);
  return tensor_take(t, x, tensor_item(t, nonzero_places(t, tensor_along(t, mask, 0, 1)), 0, 0),
                     step_axis(t, step_integer(t, "axis", 0), x->shape.rank));
}

static int compare_places(const void *a, const void *b, void *values) {
  double first = *(const double *)a, second = *(const double *)b;
  double left = ((const double *)values)[(int64_t)first],
         right = ((const double *)values)[(int64_t)second];
  return left != right ? (left > right) - (left < right) : (first > second) - (first < second);
}

const Tensor *sorting_order(Translator *t, const Tensor *list, bool descends) {
  const double *values = constant_values(t, list);
  double *places = constant_elements(t, &list->shape), *keys = constant_elements(t, &list->shape);
  for (int64_t i = 0; i < list->shape.extents[0]; i++) {
    places[i] = (double)i;
    keys[i] = descends ? -values[i] : values[i];
  }
  qsort_r(places, (size_t)list->shape.extents[0], sizeof *places, compare_places, keys);
  return constant_of(t, NUMBER_I64, &list->shape, places);
}

static const Tensor *unique(Translator *t) {
  const Tensor *x = step_known_input(t, 0, "what it searches");
  if (type_is_float(x->type) || (step_attribute(t, "axis") && x->shape.rank != 1))
    step_refuse(t, "it is not supported for %s", tensor_describe(t, x));
  x = tensor_along(t, x, 0, 1);
  Integers order = constant_integers(t, sorting_order(t, x, false));
  const double *values = constant_values(t, x);
  double *firsts = constant_elements(t, &x->shape), *kinds = constant_elements(t, &x->shape),
         *counts = constant_elements(t, &x->shape);
  Shape found = {1, {0}};
  for (int i = 0; i < order.count; i++) {
    int64_t place = order.items[i];
    if (!i || values[place] != values[order.items[i - 1]])
      firsts[found.extents[0]++] = (double)place;
    kinds[place] = (double)(found.extents[0] - 1);
    counts[found.extents[0] - 1]++;
  }
  const Tensor *places = constant_of(t, NUMBER_I64, &found, firsts);
  step_give(t, 1, places);
  step_give(t, 2, constant_of(t, NUMBER_I64, &x->shape, kinds));
  step_give(t, 3, constant_of(t, NUMBER_I64, &found, counts));
  return tensor_take(t, x, places, 0);
}

const Operator onnx_finding_operators[] = {
    OPERATOR("NonZero", 9, 1, 1, "", nonzero),
    OPERATOR("Compress", 9, 2, 2, "axis", compress),
    OPERATOR("Unique", 11, 1, 1, "axis sorted=1", unique),
    {0},
};
