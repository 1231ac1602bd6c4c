// The operators of ai.onnx.ml that skl2onnx puts around a network, and its linear models.
#include "compiler/interop/onnx/operators/operators.h"

#include "compiler/interop/onnx/operators/stored.h"

#include <inttypes.h>
#include <math.h>

// Of two attributes that are alternatives.
static const Tensor *given_list(Translator *t, const char *name, const char *other) {
  const Tensor *x = step_attribute_tensor(t, step_attribute(t, name) ? name : other);
  if (!x || x->shape.rank != 1 || !x->shape.extents[0]) step_refuse(t, "it has no list %s", name);
  return x;
}

// ---- Features ----

static const Tensor *features(Translator *t) {
  const Tensor *x = step_input(t, 0);
  return type_is_float(x->type) ? x : MAP(t, "cast($0, f32)", x);
}

static const Tensor *scaler(Translator *t) {
  return MAP(t, "($0 - $1) * $2", features(t), given_list(t, "offset", ""),
             given_list(t, "scale", ""));
}

static const Tensor *normalizer(Translator *t) {
  const Tensor *x = features(t);
  AxisSet last = 1U << step_axis(t, -1, x->shape.rank);
  const Tensor *norm = step_text_is(t, "norm", "L2") ? tensor_reduce(t, "norm", x, last)
                       : step_text_is(t, "norm", "L1")
                           ? tensor_reduce(t, "sum", MAP(t, "abs($0)", x), last)
                           : tensor_reduce(t, "max", x, last);
  return MAP(t, "$0 / where($1 == 0, 1.0, $1)", x, norm);
}

static const Tensor *binarizer(Translator *t) {
  const Tensor *x = step_input(t, 0);
  const Tensor *pair[] = {x, constant_scalar(t, NUMBER_F32, step_number(t, "threshold", 0))};
  return tensor_map(t, "cast($0 > $1, dtype($0))", NULL, x->type, pair, 2);
}

static const Tensor *imputer(Translator *t) {
  const Tensor *x = step_input(t, 0);
  double gap =
      step_number(t, type_is_float(x->type) ? "replaced_value_float" : "replaced_value_int64", 0);
  const Tensor *operands[] = {x, given_list(t, "imputed_value_floats", "imputed_value_int64s"),
                              constant_scalar(t, x->type, gap)};
  if (isnan(gap)) return tensor_map(t, "where(isnan($0), $1, $0)", NULL, x->type, operands, 2);
  return tensor_map(t, "where($0 == $2, $1, $0)", NULL, x->type, operands, 3);
}

static const Tensor *extractor(Translator *t) {
  const Tensor *x = tensor_with_rank(t, step_input(t, 0), 2);
  return tensor_take(t, x, tensor_along(t, step_input(t, 1), 0, 1), x->shape.rank - 1);
}

// ---- Categories ----

// Where each element stands among the keys, or -1.
static const Tensor *key_number(Translator *t, const Tensor *x, const Tensor *keys) {
  int last = x->shape.rank;
  const double *values = constant_values(t, keys);
  bool has_nan = false;
  for (int64_t i = 0; i < keys->shape.extents[0]; i++) has_nan |= isnan(values[i]);
  const Tensor *operands[] = {tensor_with_new_axis(t, x, last), keys,
                              positions_along(t, keys->shape.extents[0], 0, 1)};
  const char *pattern =
      has_nan ? "where($0 == $1 or (isnan($0) and $1 != $1), $2, -1)" : "where($0 == $1, $2, -1)";
  const Tensor *hits = tensor_map(t, pattern, NULL, NUMBER_I64, operands, 3);
  return tensor_item(t, tensor_reduce(t, "max", hits, 1U << last), last, 0);
}

// Without `zeros` an unknown category is an error, as an index outside its axis.
static const Tensor *one_hot_encoder(Translator *t) {
  const Tensor *x = step_input(t, 0), *keys = given_list(t, "cats_int64s", "");
  if (type_is_float(x->type)) x = tensor_map(t, "cast($0, i32)", NULL, NUMBER_I64, &x, 1);
  int64_t count = keys->shape.extents[0];
  const char *call =
      step_integer(t, "zeros", 1)
          ? FORMAT(t, "one_hot($0, %" PRId64 ")", count)
          : FORMAT(t, "one_hot(as_index($0, %" PRId64 "), %" PRId64 ")", count, count);
  Tensor *y = tensor_on_last_axes(t, call, key_number(t, x, keys), 0, &keys->shape);
  y->type = NUMBER_F32;
  return y;
}

static const Tensor *label_encoder(Translator *t) {
  const Tensor *keys = given_list(t, "keys_floats", "keys_int64s");
  const Tensor *values = given_list(t, "values_floats", "values_int64s");
  if (!shape_equal(&keys->shape, &values->shape)) step_refuse(t, "it needs a value for each key");
  double other = type_is_float(values->type) ? step_number(t, "default_float", 0)
                                             : step_number(t, "default_int64", -1);
  const Tensor *parts[] = {tensor_with_rank(t, constant_scalar(t, values->type, other), 1), values};
  const Tensor *number = key_number(t, step_input(t, 0), keys);
  return tensor_take(t, tensor_join(t, parts, 2, 0),
                     tensor_map(t, "$0 + 1", NULL, NUMBER_I64, &number, 1), 0);
}

// ---- Models ----

static const Tensor *linear_scores(Translator *t) {
  const Tensor *x = features(t), *kernel = given_list(t, "coefficients", ""), *bias = NULL;
  if (x->shape.rank != 2 || !x->shape.extents[1] || x->known)
    step_refuse(t, "it takes rows of data, not %s", tensor_describe(t, x));
  Shape shape = {2, {kernel->shape.extents[0] / x->shape.extents[1], x->shape.extents[1]}};
  kernel = tensor_reshape(t, stored_parameter(t, kernel, "weight"), shape);
  if (step_attribute(t, "intercepts"))
    bias = tensor_reshape(t, stored_parameter(t, given_list(t, "intercepts", ""), "bias"),
                          (Shape){1, {shape.extents[0]}});
  return dense_layer(t, x, tensor_move_axis(t, kernel, 0, 1), bias);
}

static const Tensor *linear_classifier(Translator *t) {
  const Tensor *scores = linear_scores(t);
  const char *names = step_text(t, "classlabels_strings", NULL);
  const Tensor *labels = names ? numbered_classes(t, names, scores->shape.extents[1])
                               : given_list(t, "classlabels_ints", "");
  if (labels->shape.extents[0] != scores->shape.extents[1] || scores->shape.extents[1] < 2)
    step_refuse(t, "it needs a score for each of its classes");
  step_give(t, 1,
            step_text_is(t, "post_transform", "SOFTMAX")
                ? tensor_apply_along(t, "softmax", "", scores, 2U)
            : step_text_is(t, "post_transform", "LOGISTIC") ? MAP(t, "sigmoid($0)", scores)
                                                            : scores);
  Tensor *best = tensor_reduce(t, "argmax", scores, 2U);
  best->type = NUMBER_I64;
  return tensor_take(t, labels, tensor_item(t, best, 1, 0), 0);
}

static const Tensor *zip_map(Translator *t) {
  translator_note(t, FORMAT(t, "%s has a column for each class, where the file has a dictionary",
                            t->step.node->outputs.items[0]));
  return step_input(t, 0);
}

#define TABULAR(name, inputs, attributes, translate)                                               \
  OPERATOR("ai.onnx.ml." name, 0, inputs, inputs, attributes, translate)

const Operator onnx_tabular_operators[] = {
    TABULAR("ArrayFeatureExtractor", 2, "", extractor),
    TABULAR("Binarizer", 1, "threshold", binarizer),
    TABULAR("Imputer", 1,
            "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
            imputer),
    TABULAR("LabelEncoder", 1,
            "keys_floats keys_int64s values_floats values_int64s default_float default_int64",
            label_encoder),
    TABULAR("LinearClassifier", 1,
            "classlabels_ints classlabels_strings coefficients intercepts multi_class "
            "post_transform=NONE|LOGISTIC|SOFTMAX",
            linear_classifier),
    TABULAR("LinearRegressor", 1, "coefficients intercepts post_transform=NONE targets",
            linear_scores),
    TABULAR("Normalizer", 1, "norm=MAX|L1|L2", normalizer),
    TABULAR("OneHotEncoder", 1, "cats_int64s zeros", one_hot_encoder),
    TABULAR("Scaler", 1, "offset scale", scaler),
    TABULAR("ZipMap", 1, "classlabels_int64s classlabels_strings", zip_map),
    {0},
};
