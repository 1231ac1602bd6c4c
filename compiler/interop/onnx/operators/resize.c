// Resizing, one axis after another. Which elements each new one reads, and how much of each, is
// worked out here, so that the model only takes, multiplies and sums.
#include "compiler/interop/onnx/operators/operators.h"

#include "compiler/interop/spelling.h"
#include "ir/support/invariant.h"

#include <math.h>

// Of the tables for one axis, which are computed element by element.
enum { MOST_TABLE_ELEMENTS = 1 << 22 };

typedef struct {
  int64_t from, to;
  double scale;
} AxisScaling;

static bool is_mode(Translator *t, const char *mode) {
  return strcmp(step_text(t, "mode", "nearest"), mode) == 0;
}

static bool is_upsample(const Translator *t) {
  return t->opset < 11;
}

static bool is_measured(Translator *t, const char *way) {
  const char *usual = is_upsample(t) ? "asymmetric" : "half_pixel";
  return strcmp(step_text(t, "coordinate_transformation_mode", usual), way) == 0;
}

// Where element i of the result lies in the input.
static double source_of(Translator *t, AxisScaling stretch, double i) {
  double from = (double)stretch.from, to = (double)stretch.to;
  if (is_measured(t, "asymmetric")) return i / stretch.scale;
  if (is_measured(t, "align_corners")) return stretch.to == 1 ? 0 : i * (from - 1) / (to - 1);
  if (is_measured(t, "tf_half_pixel_for_nn")) return (i + 0.5) / stretch.scale;
  if (is_measured(t, "pytorch_half_pixel") && stretch.to == 1) return 0;
  double shift = is_measured(t, "half_pixel_symmetric") ? (from - to / stretch.scale) / 2 : 0;
  return shift + (i + 0.5) / stretch.scale - 0.5;
}

// In f32, like the runtimes, so that a position meant to be whole is.
static double nearest_element(Translator *t, double position) {
  position = (float)position;
  if (is_upsample(t) || step_text_is(t, "nearest_mode", "floor")) return floor(position);
  if (step_text_is(t, "nearest_mode", "ceil")) return ceil(position);
  if (step_text_is(t, "nearest_mode", "round_prefer_ceil")) return floor(position + 0.5);
  return ceil(position - 0.5);
}

// Keys's cubic, or a triangle, at that distance.
static double weight_at(Translator *t, double d) {
  if (!is_mode(t, "cubic")) return fmax(1 - d, 0);
  if (d >= 2) return 0;
  double a = step_number(t, "cubic_coeff_a", -0.75);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

static double inside(double element, AxisScaling stretch) {
  return fmin(fmax(element, 0), (double)stretch.from - 1);
}

static double *table_elements(Translator *t, const Shape *shape) {
  shape_check(t, shape);
  if (shape_size(shape) > MOST_TABLE_ELEMENTS)
    step_refuse(t, "one of its axes needs over %d weights", MOST_TABLE_ELEMENTS);
  return constant_elements(t, shape);
}

static const Tensor *nearest_elements(Translator *t, AxisScaling stretch) {
  Shape shape = {1, {stretch.to}};
  double *elements = table_elements(t, &shape);
  for (int64_t i = 0; i < stretch.to; i++)
    elements[i] = inside(nearest_element(t, source_of(t, stretch, (double)i)), stretch);
  return constant_of(t, NUMBER_I64, &shape, elements);
}

static const Tensor *interpolate(Translator *t, const Tensor *x, int axis, AxisScaling stretch) {
  double narrowing = step_integer(t, "antialias", 0) ? fmin(stretch.scale, 1) : 1;
  int64_t reach = (int64_t)ceil((is_mode(t, "cubic") ? 2 : 1) / narrowing), taps = 2 * reach;
  bool excludes_outside = step_integer(t, "exclude_outside", 0);
  Shape shape = {2, {stretch.to, taps}};
  double *elements = table_elements(t, &shape), *weights = table_elements(t, &shape);
  for (int64_t i = 0; i < stretch.to; i++) {
    double position = source_of(t, stretch, (double)i), total = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
      double element = floor(position) + (double)(tap + 1 - reach);
      if (!excludes_outside || element == inside(element, stretch))
        total += weights[i * taps + tap] = weight_at(t, narrowing * fabs(position - element));
      // A neighbour without weight is not read, since it may be NaN.
      elements[i * taps + tap] =
          inside(weights[i * taps + tap] != 0 ? element : round(position), stretch);
    }
    for (int64_t tap = 0; tap < taps; tap++) weights[i * taps + tap] /= total;
  }
  const Tensor *taken = tensor_take(t, x, constant_of(t, NUMBER_I64, &shape, elements), axis);
  while (shape.rank < taken->shape.rank - axis) shape_append(&shape, 1);
  const Tensor *y = MAP(t, "$0 * $1", taken, constant_of(t, NUMBER_F32, &shape, weights));
  return tensor_item(t, tensor_reduce(t, "sum", y, 1U << (axis + 1)), axis + 1, 0);
}

static bool only_repeats(Translator *t, AxisScaling stretch) {
  const double *elements = constant_values(t, nearest_elements(t, stretch));
  for (int64_t i = 0; i < stretch.to; i++)
    if ((int64_t)elements[i] != i / (stretch.to / stretch.from)) return false;
  return true;
}

// The library's layer, if this is an image grown by whole factors in one of its two ways, or NULL.
static const Tensor *up_sampling_layer(Translator *t, const Tensor *x,
                                       const AxisScaling *stretches) {
  if (x->shape.rank != 4 || stretches[0].scale != 1 || stretches[1].scale != 1) return NULL;
  bool is_bilinear = is_mode(t, "linear") &&
                     (is_measured(t, "half_pixel") || is_measured(t, "pytorch_half_pixel"));
  Shape shape = x->shape;
  int64_t factors[2];
  for (int i = 0; i < 2; i++) {
    AxisScaling stretch = stretches[2 + i];
    INVARIANT(stretch.from > 0);
    factors[i] = stretch.to / stretch.from;
    shape.extents[2 + i] = stretch.to;
    if ((double)factors[i] != stretch.scale ||
        !(is_bilinear || (is_mode(t, "nearest") && only_repeats(t, stretch))))
      return NULL;
  }
  Axes order = channels_last(t, x);
  const char *call = FORMAT(t, "up_sampling2d($0, %s%s)", list_literal(t->arena, factors, 2),
                            is_bilinear ? ", interpolation = \"bilinear\"" : "");
  return tensor_like(t, x, &shape, TERM(t, call, tensor_arranged(t, x, &order)), order);
}

static void read_stretches(Translator *t, const Shape *shape, AxisScaling *stretches) {
  const Tensor *scales = step_known_input(t, is_upsample(t) ? 1 : 2, "its scales");
  bool by_scales = scales && shape_size(&scales->shape);
  Integers axes = step_integers(t, "axes");
  Shape declared;
  bool is_settled = !by_scales && !axes.count && step_is_settled(t, 3, 0, &declared);
  const Tensor *given = by_scales    ? scales
                        : is_settled ? integer_list(t, declared.extents, declared.rank)
                                     : step_known_input(t, 3, "its sizes");
  int count = axes.count ? axes.count : shape->rank;
  if (!given || shape_size(&given->shape) != count)
    step_refuse(t, "it needs a scale or a size for each of %d axes", count);
  for (int axis = 0; axis < shape->rank; axis++)
    stretches[axis] = (AxisScaling){shape->extents[axis], shape->extents[axis], 1};
  const double *values = constant_values(t, given);
  for (int i = 0; i < count; i++) {
    AxisScaling *stretch = &stretches[step_axis(t, axes.count ? axes.items[i] : i, shape->rank)];
    double from = (double)stretch->from;
    double to = floor(by_scales ? (float)(from * values[i]) : values[i]);
    if (!(to >= 1 && to <= INT32_MAX && from >= 1))
      step_refuse(t, "it asks for a length of %g", to);
    if (by_scales && (float)(from * values[i]) != to && is_measured(t, "align_corners") &&
        !is_mode(t, "nearest"))
      step_refuse(t,
                  "runtimes disagree on aligned corners with a scale that gives a fraction of an "
                  "element; export it with a size instead");
    *stretch = (AxisScaling){stretch->from, (int64_t)to, by_scales ? values[i] : to / from};
  }
}

static const Tensor *resize(Translator *t) {
  const Tensor *x = step_input(t, 0);
  Shape shape = tensor_file_shape(t, x);
  AxisScaling stretches[MAX_RANK] = {0};
  read_stretches(t, &shape, stretches);
  const Tensor *grown = up_sampling_layer(t, x, stretches);
  if (grown) return grown;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (stretches[axis].scale == 1) continue;
    if (tensor_has_batch_on(x, axis)) step_refuse_mixing(t);
    x = is_mode(t, "nearest") ? tensor_take(t, x, nearest_elements(t, stretches[axis]), axis)
                              : interpolate(t, x, axis, stretches[axis]);
  }
  return x;
}

const Operator onnx_resizing_operators[] = {
    FLOAT_OPERATOR("Resize", 11, 1, 4,
                   "mode=nearest|linear|cubic axes cubic_coeff_a exclude_outside antialias "
                   "extrapolation_value keep_aspect_ratio_policy=stretch "
                   "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil "
                   "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|"
                   "pytorch_half_pixel|align_corners|asymmetric|tf_half_pixel_for_nn",
                   resize),
    FLOAT_OPERATOR("Upsample", 9, 2, 2, "mode=nearest|linear", resize),
    {0},
};
