// Normalizations: the library's layers where the weights are fixed and plain, else their formulas.
#include "compiler/interop/onnx/operators/operators.h"

#include <inttypes.h>

static const char *epsilon_argument(Translator *t, double epsilon) {
  return FORMAT(t, ", epsilon = %s", number_literal(t, NUMBER_F32, epsilon));
}

static double given_epsilon(Translator *t) {
  return step_number(t, "epsilon", 1e-5);
}

// The elements of a known tensor that has one for each place along that axis of x, or NULL.
static const Tensor *vector_along(Translator *t, const Tensor *weight, const Tensor *x, int axis) {
  int own = axis - (x->shape.rank - weight->shape.rank);
  if (!weight->known || own < 0 || own > axis ||
      weight->shape.extents[own] != x->shape.extents[axis] ||
      shape_size(&weight->shape) != x->shape.extents[axis])
    return NULL;
  return tensor_along(t, weight, 0, 1);
}

static const Tensor *scaled_and_shifted(Translator *t, const Tensor *x, const Tensor *scale,
                                        const Tensor *offset) {
  return offset ? MAP(t, "$0 * $1 + $2", x, scale, offset) : MAP(t, "$0 * $1", x, scale);
}

// A layer that keeps the shape, and is handed x in that order.
static const Tensor *through_layer(Translator *t, const Tensor *x, Axes order, const char *call,
                                   const LayerWeight *weights) {
  const Term *term = layer_term(t, TERM(t, call, tensor_arranged(t, x, &order)), weights);
  return tensor_like(t, x, &x->shape, term, order);
}

const Tensor *layer_normalization_of(Translator *t, const Tensor *x, AxisSet axes, double epsilon,
                                     const Tensor *scale, const Tensor *offset) {
  int axis = __builtin_ctz(axes);
  const Tensor *gamma = axes == 1U << axis ? vector_along(t, scale, x, axis) : NULL;
  const Tensor *beta = offset ? vector_along(t, offset, x, axis) : NULL;
  const char *more = epsilon_argument(t, epsilon);
  if (!gamma || (offset && !beta))
    return scaled_and_shifted(t, tensor_apply_along(t, "standardized", more, x, axes), scale,
                              offset);
  return through_layer(
      t, x, axes_ending_with(tensor_order_along(t, x, axes), axes),
      FORMAT(t, "layer_normalization($0%s%s)", more, beta ? "" : ", center = false"),
      (LayerWeight[]){{"gamma", gamma}, {"beta", beta}, {0}});
}

const Tensor *group_normalization_of(Translator *t, const Tensor *x, int64_t groups, double epsilon,
                                     const Tensor *scale, const Tensor *offset) {
  Axes order = channels_last(t, x);
  const Tensor *gamma = vector_along(t, scale, x, 1), *beta = vector_along(t, offset, x, 1);
  const char *more = epsilon_argument(t, epsilon);
  if (gamma && beta && x->shape.extents[0] == 1)
    return through_layer(t, x, order,
                         FORMAT(t, "group_normalization($0, groups = %" PRId64 "%s)", groups, more),
                         (LayerWeight[]){{"gamma", gamma}, {"beta", beta}, {0}});
  Shape whole = tensor_file_shape(t, x),
        split = {3, {whole.extents[0], groups, whole.extents[1] / groups}};
  for (int axis = 2; axis < whole.rank; axis++) shape_append(&split, whole.extents[axis]);
  const Tensor *y = tensor_apply_along(t, "standardized", more, tensor_reshape(t, x, split),
                                       axes_between(2, split.rank));
  return scaled_and_shifted(t, tensor_reshape(t, y, whole), scale, offset);
}

static AxisSet trailing_axes(Translator *t) {
  int rank = step_input(t, 0)->shape.rank;
  return axes_between(step_axis(t, step_integer(t, "axis", -1), rank), rank);
}

static const Tensor *layer_normalization(Translator *t) {
  const Tensor *x = step_input(t, 0);
  AxisSet axes = trailing_axes(t);
  if (step_output_is_read(t, 1) || step_output_is_read(t, 2)) {
    const Tensor *mean = tensor_reduce(t, "mean", x, axes);
    const Tensor *variance = tensor_reduce(t, "mean", MAP(t, "square($0 - $1)", x, mean), axes);
    step_give(t, 1, mean);
    step_give(
        t, 2,
        MAP(t, "1 / sqrt($0 + $1)", variance, constant_scalar(t, NUMBER_F32, given_epsilon(t))));
  }
  return layer_normalization_of(t, x, axes, given_epsilon(t), step_input(t, 1), step_input(t, 2));
}

static const Tensor *rms_normalization(Translator *t) {
  const Tensor *x = step_input(t, 0);
  const Tensor *power = tensor_reduce(t, "mean", MAP(t, "square($0)", x), trailing_axes(t));
  return MAP(t, "$0 / sqrt($1 + $2) * $3", x, power,
             constant_scalar(t, NUMBER_F32, given_epsilon(t)), step_input(t, 1));
}

// An input with an element for each channel, so that it broadcasts to x.
static const Tensor *channel_input(Translator *t, int index) {
  const Tensor *x = step_input(t, 0), *given = step_input(t, index);
  channels_last(t, x);
  if (given->shape.rank != 1 || tensor_file_shape(t, given).extents[0] != x->shape.extents[1])
    step_refuse(t, "%s has no element for each channel of %s", tensor_describe(t, given),
                tensor_describe(t, x));
  return tensor_along(t, given, 1, x->shape.rank);
}

static const Tensor *instance_normalization(Translator *t) {
  const Tensor *x = step_input(t, 0), *scale = channel_input(t, 1);
  return group_normalization_of(t, x, x->shape.extents[1], given_epsilon(t), scale,
                                channel_input(t, 2));
}

static const Tensor *group_normalization(Translator *t) {
  const Tensor *x = step_input(t, 0), *scale = channel_input(t, 1);
  int64_t groups = step_integer(t, "num_groups", 0);
  if (groups < 1 || x->shape.extents[1] % groups != 0)
    step_refuse(t, "num_groups does not divide the channels");
  return group_normalization_of(t, x, groups, given_epsilon(t), scale, channel_input(t, 2));
}

static const Tensor *statistics_input(Translator *t, int index) {
  const Tensor *x = step_input(t, index);
  return x->stored ? x->stored : x;
}

// It is not folded into a convolution, so that it goes on learning statistics in training. In
// prediction it becomes part of the kernel before it anyway.
static const Tensor *batch_normalization(Translator *t) {
  const Tensor *x = step_input(t, 0), *scale = channel_input(t, 1), *offset = channel_input(t, 2);
  const Tensor *mean = channel_input(t, 3), *variance = channel_input(t, 4);
  if (step_integer(t, "training_mode", 0) || t->step.node->outputs.count > 1 ||
      (t->opset < 7 && !step_integer(t, "is_test", 0)))
    step_refuse(t,
                "it is in training mode, where the examples of a batch affect each other; in "
                "PyTorch, export after model.eval() with dynamo=False, do_constant_folding=False");
  if (!statistics_input(t, 3)->known || !statistics_input(t, 4)->known)
    return scaled_and_shifted(t,
                              MAP(t, "($0 - $1) / sqrt($2 + $3)", x, mean, variance,
                                  constant_scalar(t, NUMBER_F32, given_epsilon(t))),
                              scale, offset);
  bool is_affine = scale->provenance && offset->provenance &&
                   scale->provenance->role != STORED_AS_CONSTANT &&
                   offset->provenance->role != STORED_AS_CONSTANT;
  const char *call = FORMAT(t, "batch_normalization($0, momentum = %s%s%s)",
                            number_literal(t, NUMBER_F32, step_number(t, "momentum", 0.9)),
                            epsilon_argument(t, given_epsilon(t)),
                            is_affine ? "" : ", center = false, scale = false");
  LayerWeight weights[] = {{"gamma", is_affine ? step_input(t, 1) : NULL},
                           {"beta", is_affine ? step_input(t, 2) : NULL},
                           {"moving_mean", statistics_input(t, 3)},
                           {"moving_variance", statistics_input(t, 4)},
                           {0}};
  const Tensor *y = through_layer(t, x, channels_last(t, x), call, weights);
  return is_affine ? y : scaled_and_shifted(t, y, scale, offset);
}

static const Tensor *unit_norm(Translator *t) {
  const Tensor *x = step_input(t, 0);
  AxisSet axes = 1U << step_axis(t, step_integer(t, "axis", -1), x->shape.rank);
  bool is_euclidean = step_integer(t, "p", 2) == 2;
  const Tensor *norm = is_euclidean ? tensor_reduce(t, "norm", x, axes)
                                    : tensor_reduce(t, "sum", MAP(t, "abs($0)", x), axes);
  return MAP(t, "$0 / where($1 == 0, 1.0, $1)", x, norm);
}

static const Tensor *mean_variance_normalization(Translator *t) {
  const Tensor *x = step_input(t, 0);
  Integers given = step_integers(t, "axes");
  AxisSet axes =
      step_axis_set(t, given.items ? given : (Integers){3, (int64_t[]){0, 2, 3}}, x->shape.rank);
  if (!axes) axes = axes_between(0, x->shape.rank);
  return MAP(t, "($0 - $1) / ($2 + $3)", x, tensor_reduce(t, "mean", x, axes),
             tensor_reduce(t, "std", x, axes),
             constant_scalar(t, NUMBER_F32, step_number(t, "epsilon", 1e-9)));
}

static const Tensor *local_response(Translator *t) {
  const Tensor *x = step_input(t, 0);
  int64_t size = step_integer(t, "size", 0);
  if (size < 1 || size > INT16_MAX) step_refuse(t, "its size is %" PRId64, size);
  const char *call = FORMAT(t, "local_response_normalization($0, %" PRId64 ", %s, %s, %s)", size,
                            number_literal(t, NUMBER_F32, step_number(t, "alpha", 1e-4)),
                            number_literal(t, NUMBER_F32, step_number(t, "beta", 0.75)),
                            number_literal(t, NUMBER_F32, step_number(t, "bias", 1)));
  Axes order = channels_last(t, x);
  return tensor_like(t, x, &x->shape, TERM(t, call, tensor_arranged(t, x, &order)), order);
}

const Operator onnx_normalizing_operators[] = {
    FLOAT_OPERATOR("BatchNormalization", 6, 5, 5,
                   "epsilon momentum training_mode is_test spatial=1", batch_normalization),
    FLOAT_OPERATOR("InstanceNormalization", 6, 3, 3, "epsilon", instance_normalization),
    FLOAT_OPERATOR("GroupNormalization", 21, 3, 3, "epsilon num_groups stash_type",
                   group_normalization),
    FLOAT_OPERATOR("LayerNormalization", 17, 2, 3, "axis epsilon stash_type", layer_normalization),
    FLOAT_OPERATOR("RMSNormalization", 23, 2, 2, "axis epsilon stash_type", rms_normalization),
    FLOAT_OPERATOR("LpNormalization", 1, 1, 1, "axis p=1|2", unit_norm),
    FLOAT_OPERATOR("MeanVarianceNormalization", 9, 1, 1, "axes epsilon",
                   mean_variance_normalization),
    FLOAT_OPERATOR("LRN", 1, 1, 1, "alpha beta bias size", local_response),
    {0},
};
