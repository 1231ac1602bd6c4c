#include "compiler/interop/keras/versions.h"

#include "compiler/interop/keras/arguments.h"

bool saved_before(const Keras *keras, const char *version) {
  return *keras->saved.version && strverscmp(keras->saved.version, version) < 0;
}

bool is_multi_backend(const Keras *keras) {
  return saved_before(keras, "2.4") && !ends_with(keras->saved.version, "-tf");
}

bool is_from_theano(const Keras *keras) {
  return strcmp(keras->saved.backend, "theano") == 0;
}

bool sums_activity_penalties(const Keras *keras) {
  return keras->is_version2 ? is_multi_backend(keras) : saved_before(keras, "3.14");
}

// tf.keras has a kernel of its own for images and volumes.
static bool is_fused(const Keras *keras, const json_t *config) {
  const json_t *axis = json_object_get(config, "axis");
  return keras->is_version2 && is_nothing(json_object_get(config, "synchronized")) &&
         json_integer_value(json_is_array(axis) ? json_array_get(axis, 0) : axis) >= 3;
}

bool normalization_reads_mask(const Keras *keras, const json_t *config) {
  return !saved_before(keras, keras->is_version2 ? "2.12" : "3.4") && !is_fused(keras, config);
}

bool dropped_masks(const Keras *keras, const char *class) {
  if (strcmp(class, "MultiHeadAttention") == 0) return saved_before(keras, "2.10");
  return keras->is_version2 && is_among(class, "Rescaling Normalization");
}

// Before TensorFlow 1.13, whose tf.keras called itself 2.2.4-tf, as all did up to 2.1.
static bool is_early(const Keras *keras) {
  return is_multi_backend(keras) || saved_before(keras, "2.2.4");
}

static bool has_unclear_version(const Keras *keras) {
  return strcmp(keras->saved.version, "2.2.4-tf") == 0;
}

// Only TensorFlow 1 saved a type with each initializer.
static bool has_typed_initializer(const json_t *config, const char *key) {
  return json_object_get(config_of(json_object_get(config, key)), "dtype") != NULL;
}

static void adapt_batch_normalization(const Keras *keras, json_t *values) {
  if (!json_is_false(json_object_get(values, "trainable"))) {
    if (is_fused(keras, values) || (is_multi_backend(keras) && !saved_before(keras, "2.1.3")))
      json_object_set_new(values, "unbiased", json_true());
  } else if (is_early(keras) ||
             (has_unclear_version(keras) && has_typed_initializer(values, "beta_initializer"))) {
    json_object_set_new(values, "freezes_statistics", json_false());
  }
}

static void adapt_upsampling(const Keras *keras, const char *place, json_t *values) {
  const char *interpolation = json_text_at(values, "interpolation");
  if (is_early(keras) && strcmp(interpolation, "bilinear") == 0)
    json_object_set_new(values, "half_pixel_centers", json_false());
  if (has_unclear_version(keras) && !*interpolation)
    import_note(keras->import,
                "%s: this TensorFlow did not save the interpolation, and \"nearest\" is assumed; "
                "if it was \"bilinear\", write that and half_pixel_centers = false",
                place);
}

static void adapt_padding(const Keras *keras, const char *place, const char *class,
                          json_t *values) {
  const json_t *sizes =
      json_object_get(values, strstr(class, "Pool") ? "pool_size" : "kernel_size");
  bool is_even = false, is_wide = false, is_strided = false;
  for (size_t i = 0; i < json_array_size(sizes); i++) {
    is_even |= json_integer_value(json_array_get(sizes, i)) % 2 == 0;
    is_wide |= json_integer_value(json_array_get(sizes, i)) > 3;
    is_strided |= json_integer_value(json_array_get(json_object_get(values, "strides"), i)) != 1;
  }
  // These had more than half a window of padding on Theano.
  bool is_odd_one = strstr(class, "Pool") ? is_wide : strstr(class, "Separable") && is_even;
  if (is_from_theano(keras) ? is_odd_one : is_even || is_strided)
    import_refuse(keras->import, place, "padding = \"same\" with this window, as %s placed it",
                  keras->saved.backend);
  else if (is_even || is_strided)
    json_object_set_new(values, "padding", json_string("half"));
}

static void adapt_activity_regularization(const Keras *keras, json_t *values) {
  const char *const keys[] = {"l1", "l2"};
  for (int i = 0; i < COUNT_OF(keys); i++) {
    double factor = json_number_value(json_object_get(values, keys[i]));
    if (factor != 0)
      set_spelt(values, keys[i],
                arena_format(keras->arena, "%s * batch_rows",
                             float_literal(keras->arena, keras->real, factor)));
  }
}

// Before Keras 3.10, a softmax over nothing but masked scores was even.
void adapt_masked_rows(const Keras *keras, const Declaration *def, json_t *values) {
  bool has_mask = false;
  FOR_EACH_MEMBER (member, values)
    has_mask |= ends_with(member.key, "mask") && !json_is_boolean(member.value) &&
                !is_nothing(member.value);
  if (has_mask && saved_before(keras, "3.10") && has_parameter(def, "zero_masked_rows"))
    json_object_set_new(values, "zero_masked_rows", json_false());
}

void adapt_to_version(const Keras *keras, const char *place, const char *class, json_t *values) {
  if (strcmp(class, "BatchNormalization") == 0) adapt_batch_normalization(keras, values);
  if (strcmp(class, "Bidirectional") == 0 && is_early(keras))
    json_object_set_new(values, "zero_output_for_mask", json_false());
  if (strcmp(class, "RandomCrop") == 0 && saved_before(keras, "3.8"))
    json_object_set_new(values, "otherwise",
                        json_string(saved_before(keras, "3.6") ? "resized" : "corner"));
  if (strcmp(class, "UpSampling2D") == 0) adapt_upsampling(keras, place, values);
  if (strcmp(class, "ActivityRegularization") == 0 && sums_activity_penalties(keras))
    adapt_activity_regularization(keras, values);
  if (is_among(keras->saved.backend, "theano cntk mxnet") &&
      strcmp(json_text_at(values, "padding"), "same") == 0)
    adapt_padding(keras, place, class, values);
}
