#include "compiler/interop/keras/settings.h"

#include "compiler/interop/keras/patterns.h"
#include "compiler/interop/keras/versions.h"
#include "compiler/interop/keras/weights.h"

// Settings with which a layer predicts as the def does without them.
static void leave_out_of_training(const Phrase *phrase, json_t *values) {
  static const struct {
    const char *key, *others, *cause;
  } settings[] = {{"stateful", "",
                   "Keras carries its state from batch to batch, but here every example starts as "
                   "after reset_states()"},
                  {"lora_rank", "lora_alpha", "its low-rank update has been added to its kernel"},
                  {"renorm", "renorm_clipping", "it renormalizes in training"}};
  for (int i = 0; i < COUNT_OF(settings); i++) {
    if (!is_nothing(json_object_get(values, settings[i].key)))
      refuse_training(phrase->keras, phrase->place, settings[i].cause);
    json_object_del(values, settings[i].key);
    remove_keys(phrase->keras->arena, values, settings[i].others);
  }
}

// ---- Settings that lie among the weights ----

// The shapes of its weights say all that `output_shape` and `bias_axes` do.
static void adapt_einsum_dense(const Phrase *phrase, const KerasLayer *layer, json_t *values) {
  Arena *arena = phrase->keras->arena;
  StoredWeights weights = weights_stored(phrase->keras, layer);
  for (int i = 0; i < weights.count && i < 2; i++)
    if (weights.items[i]->array)
      set_spelt(values, i ? "bias_shape" : "kernel_shape",
                list_literal(arena, weights.items[i]->array->form.shape,
                             weights.items[i]->array->form.rank));
  const char *equation = subscripts_for_example(phrase, json_text_at(values, "equation"), 1);
  json_object_set_new(values, "equation", json_string(equation));
  remove_keys(arena, values, "output_shape bias_axes");
}

static json_t *only_weight(Keras *keras, KerasLayer *layer) {
  StoredWeights weights = weights_claim(keras, layer);
  return weights.count == 1 ? weight_values(keras, weights.items[0]) : NULL;
}

// After adapt(), Keras 2 saves a summary of the data in place of the boundaries.
static void adapt_discretization(const Phrase *phrase, KerasLayer *layer, json_t *values) {
  Keras *keras = phrase->keras;
  const json_t *summary = only_weight(keras, layer);
  bool has_boundaries = json_is_array(json_object_get(values, "bin_boundaries"));
  if (!has_boundaries && summary)
    set_spelt(values, "bin_boundaries",
              arena_format(keras->arena, "%s(%s, %s)", use_def_named(keras, "summary_quantiles"),
                           spell_value(phrase, "", summary),
                           spell_value(phrase, "", json_object_get(values, "num_bins"))));
  else if (!has_boundaries)
    import_refuse(keras->import, phrase->place,
                  "the file lacks its boundaries; call adapt() before saving");
  remove_keys(keras->arena, values, "num_bins epsilon");
}

static void adapt_lookup(const Phrase *phrase, KerasLayer *layer, json_t *values) {
  Keras *keras = phrase->keras;
  json_t *idf_weights = only_weight(keras, layer);
  if (idf_weights) json_object_set(values, "idf_weights", idf_weights);
  if (is_nothing(json_object_get(values, "vocabulary"))) {
    json_t *adapted = saved_asset(keras->arena, &keras->saved, layer->group, "vocabulary.txt");
    if (!adapted)
      import_refuse(keras->import, phrase->place,
                    "the file lacks its vocabulary, which only .keras files hold");
    json_object_set_new(values, "vocabulary", adapted ? adapted : json_array());
  }
  if (json_integer_at(values, "num_oov_indices") <= 1 ||
      strcmp(json_text_at(values, "oov_method"), "floormod") == 0)
    remove_keys(keras->arena, values, "oov_method salt");
  remove_keys(keras->arena, values, "vocabulary_dtype vocabulary_size has_input_vocabulary");
}

// ---- All layers ----

static void adapt_to_layout(ChannelLayout layout, json_t *values) {
  json_object_del(values, "data_format");
  if (json_object_get(values, "axis"))
    json_object_set_new(values, "axis", json_integer(1 + layout.has_time + layout.rank));
}

void settings_adapt(const Phrase *phrase, KerasLayer *layer, const char *class, json_t *values) {
  if (phrase->layout.rank) adapt_to_layout(phrase->layout, values);
  adapt_to_version(phrase->keras, phrase->place, class, values);
  leave_out_of_training(phrase, values);
  if (strcmp(class, "EinsumDense") == 0) adapt_einsum_dense(phrase, layer, values);
  if (strcmp(class, "Discretization") == 0) adapt_discretization(phrase, layer, values);
  if (strcmp(class, "IntegerLookup") == 0) adapt_lookup(phrase, layer, values);
  if (strcmp(class, "MelSpectrogram") == 0 && !is_nothing(json_object_get(values, "power_to_db")))
    import_note(phrase->keras->import,
                "%s counts top_db from each example's peak, as Keras does in batches of one",
                phrase->place);
  if (strcmp(class, "RandomFourierFeatures") == 0) json_object_del(values, "kernel_initializer");
  if (strcmp(json_text_at(values, "output_mode"), "binary") == 0)
    json_object_set_new(values, "output_mode", json_string("multi_hot"));
  if (strstr(class, "LocallyConnected") && json_integer_at(values, "implementation") > 1)
    import_refuse(phrase->keras->import, phrase->place, "its `implementation` is not 1");
  if (strcmp(class, "Normalization") == 0) set_spelt(values, "epsilon", "1e-7");
  rename_key(values, "theta", "threshold");
  if (strcmp(class, "LeakyReLU") == 0) rename_key(values, "alpha", "negative_slope");
  if (strcmp(class, "GRU") == 0 && !json_object_get(values, "reset_after"))
    json_object_set_new(values, "reset_after", json_false()); // from before there was a choice
  if (json_equal(json_object_get(values, "strides"), json_object_get(values, "pool_size")))
    json_object_del(values, "strides");
  if (strstr(class, "Depthwise") || strstr(class, "Separable")) // inherited, and unused
    remove_keys(phrase->keras->arena, values,
                "kernel_initializer kernel_regularizer kernel_constraint");
  if (json_integer_value(json_object_get(values, "groups")) == 1 && strstr(class, "Conv"))
    json_object_del(values, "groups");
  json_t *noise = json_object_get(values, "noise_shape");
  if (json_array_size(noise)) {
    json_object_set_new(values, "noise_shape", noise = json_copy(noise));
    json_array_remove(noise, 0);
  }
  json_object_del(values, "dtype");
}
