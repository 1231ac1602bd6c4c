// A layer's call as a call of a def.
#include "compiler/interop/keras/classes.h"
#include "compiler/interop/keras/layout.h"
#include "compiler/interop/keras/masks.h"
#include "compiler/interop/keras/nested.h"
#include "compiler/interop/keras/settings.h"
#include "compiler/interop/keras/versions.h"

// ---- The def and its configuration ----

static void spell_cells(const LayerTranslation *translation);
static void adapt_bidirectional(LayerTranslation *translation);

static const char *unsupported_cause(const json_t *serialized) {
  if (strcmp(class_of(serialized), "Lambda") == 0)
    return "it holds Python code, which is never run; use keras.ops in its place";
  if (strcmp(class_of(serialized), "RNN") == 0)
    return "its cell is Python code that is not in the file";
  return is_custom(serialized) ? "it is a custom layer, whose Python code is not in the file"
                               : "there is no such layer in the library";
}

static bool look_at(LayerTranslation *translation, const json_t *serialized) {
  Keras *keras = translation->phrase.keras;
  const char *class = translation->class = class_of(serialized);
  const LayerKind *kind = layer_kind(class);
  bool is_wrapper = is_among(class, "Bidirectional TimeDistributed");
  translation->phrase.def = signature_of(keras, def_name(class));
  if (!(kind || is_wrapper) || is_custom(serialized) || !translation->phrase.def) {
    bool is_inner = serialized != translation->call->layer->serialized;
    refuse(translation, arena_format(keras->arena, "%s%s%s", is_inner ? class : "",
                                     is_inner ? ": " : "", unsupported_cause(serialized)));
    return false;
  }
  translation->traits = kind ? kind->traits : 0;
  translation->values = editable(keras, config_of(serialized));
  settings_adapt(&translation->phrase, translation->call->layer, class, translation->values);
  if (strcmp(class, "StackedRNNCells") == 0) spell_cells(translation);
  return true;
}

// The layer inside a wrapper, waiting for its input.
static const char *spell_inner(const LayerTranslation *outer, const json_t *serialized,
                               const char *more) {
  Arena *arena = outer->phrase.keras->arena;
  LayerTranslation inner = *outer;
  inner.phrase.waits = true;
  inner.phrase.axis_shift = -1;
  if (!look_at(&inner, serialized)) return "none";
  if (strcmp(outer->class, "Bidirectional") == 0
          ? !(inner.traits & RECURRENT)
          : is_among(inner.class, "TimeDistributed Masking")) {
    refuse(outer, arena_format(arena, "it cannot hold a %s", inner.class));
    return "none";
  }
  if (strcmp(inner.class, "Bidirectional") == 0)
    adapt_bidirectional(&inner);
  else
    json_object_del(inner.values, "zero_output_for_mask");
  const char *arguments = with_argument(arena, spell_arguments(&inner.phrase, inner.values), more);
  const char *name = use_def(outer->phrase.keras, inner.phrase.def);
  return *arguments ? arena_format(arena, "%s(%s)", name, arguments) : name;
}

static void spell_cells(const LayerTranslation *translation) {
  Arena *arena = translation->phrase.keras->arena;
  const json_t *cells = json_object_get(translation->values, "cells");
  const char *list = "";
  for (size_t i = 0; i < json_array_size(cells); i++) {
    const json_t *cell = json_array_get(cells, i);
    bool is_frozen = json_is_false(json_object_get(config_of(cell), "trainable"));
    const char *more =
        arena_format(arena, "name = %s%s", quoted(arena, json_text_at(config_of(cell), "name")),
                     is_frozen ? ", trainable = false" : "");
    list = with_argument(arena, list, spell_inner(translation, cell, more));
  }
  set_spelt(translation->values, "cells", arena_format(arena, "[%s]", list));
}

static void adapt_bidirectional(LayerTranslation *translation) {
  Keras *keras = translation->phrase.keras;
  json_t *values = translation->values;
  const json_t *forward = json_object_get(values, "layer");
  const json_t *backward = json_object_get(values, "backward_layer");
  if (!is_nothing(json_object_get(config_of(forward), "go_backwards")))
    refuse(translation, "its first layer goes backwards");
  const char *first = spell_inner(translation, forward, "");
  json_t *turned = editable(keras, backward), *config = editable(keras, config_of(backward));
  json_object_del(config, "go_backwards");
  json_object_set(turned, "config", config);
  if (*class_of(backward) && strcmp(spell_inner(translation, turned, ""), first) != 0)
    set_spelt(values, "backward_layer", spell_inner(translation, backward, ""));
  else
    json_object_del(values, "backward_layer");
  set_spelt(values, "layer", first);
  if (strstr(class_of(forward), "ConvLSTM")) set_spelt(values, "time_axis", "0");
  translation->traits = RECURRENT;
}

// ---- The call's own arguments ----

static bool take_call_arguments(LayerTranslation *translation) {
  const KerasCall *call = translation->call;
  const Phrase *phrase = &translation->phrase;
  json_t *values = translation->values;
  const char *first = phrase->def->bindings.items[0].name;
  const char *const later[] = {translation->traits & RECURRENT ? "initial_state" : "value", "key"};
  FOR_EACH_MEMBER (member, call->named) {
    const char *key = member.key;
    if (is_among(key, "inputs sequences x")) key = first;
    if (strcmp(key, "training") != 0 && !is_idle_mask(call, key))
      json_object_set(values, key, member.value);
  }
  for (size_t i = 0; i < json_array_size(call->positional); i++) {
    const char *key = i == 0 ? first : i <= 2 ? later[i - 1] : "a further argument";
    if (i == 1 && strcmp(translation->class, "Softmax") == 0) key = "mask";
    json_object_set(values, key, json_array_get(call->positional, i));
  }
  json_t *subject = json_object_get(values, first);
  translation->inputs = tensors_in(phrase->keras->arena, phrase->network, subject);
  bool is_list = json_is_array(subject) && !tensor_of(phrase->network, subject).call;
  if (is_list && translation->traits & RECURRENT && translation->inputs.count > 1) {
    json_t *states = json_copy(subject); // Keras 2 lists them after the sequence
    json_array_remove(states, 0);
    json_object_set_new(values, "initial_state", states);
    translation->inputs.count = 1;
  }
  if (is_list && translation->inputs.count == 1 && !(translation->traits & MERGES))
    json_object_set(values, first, json_array_get(subject, 0));
  for (int i = 0; i < translation->inputs.count; i++)
    if (!translation->inputs.items[i].call) translation->inputs.count = 0;
  if (!translation->inputs.count) refuse(translation, "it is called on no tensor");
  return translation->inputs.count > 0;
}

// One axis of positions is the default, and by far the most usual.
static void adapt_attention(const LayerTranslation *translation) {
  json_t *values = translation->values;
  const json_t *shape = json_object_get(config_of(json_object_get(values, "query")), "shape");
  if (!shape) shape = json_object_get(values, "query_shape");
  if (json_array_size(shape) == json_array_size(json_object_get(values, "attention_axes")) + 2)
    json_object_del(values, "attention_axes");
  if (json_equal(json_object_get(values, "value_dim"), json_object_get(values, "key_dim")))
    json_object_del(values, "value_dim");
  rename_key(values, "causal", "use_causal_mask");
}

// ---- Steps ----

// Keras numbers the names that it makes up.
static bool is_made_up(Arena *arena, const KerasLayer *layer) {
  const char *stem = snake_case(arena, layer->class), *rest = layer->name + strlen(stem);
  if (strncmp(layer->name, stem, strlen(stem)) != 0) return false;
  return !*rest || (*rest == '_' && !rest[1 + strspn(rest + 1, "0123456789")]);
}

const char *common_arguments_of(const Keras *keras, const KerasCall *call, bool has_weights) {
  Arena *arena = keras->arena;
  const KerasLayer *layer = call->layer;
  const char *text = "";
  // A layer that is called twice goes on with its draws, where two layers of one seed share theirs.
  bool is_seeded = json_is_integer(json_object_get(layer->config, "seed"));
  if (has_weights || is_seeded || !is_made_up(arena, layer))
    text = arena_format(arena, "name = %s", quoted(arena, layer->scope));
  if (has_weights && layer->is_frozen) text = with_argument(arena, text, "trainable = false");
  // Keras 3 long saved a layer's default of false, which fit() then overrode.
  const json_t *training = json_object_get(call->named, "training");
  if (json_is_true(training) || (json_is_false(training) && (keras->is_version2 || layer->network)))
    text =
        with_argument(arena, text, json_is_true(training) ? "training = true" : "training = false");
  return text;
}

// Keras 3 takes the statistics of each step apart, and Keras 2 of all together.
static bool normalizes_by_steps(const LayerTranslation *translation, const json_t *inner) {
  enum { MOST_UNROLLED = 64 }; // each step is compiled by itself
  const Keras *keras = translation->phrase.keras;
  const KerasLayer *layer = translation->call->layer;
  if (!is_trained_normalization(inner) || keras->is_version2) return false;
  const json_t *shape =
      json_object_get(json_object_get(layer->serialized, "build_config"), "input_shape");
  if (json_integer_value(json_array_get(shape, 1)) <= MOST_UNROLLED) return true;
  refuse_training(keras, layer->place, "Keras takes the statistics of each of over 64 steps apart");
  return false;
}

// Most layers carry the axis of time along by themselves, which is faster than a loop over it.
static bool unwrap_time_distributed(LayerTranslation *translation) {
  const json_t *inner = json_object_get(translation->call->layer->config, "layer");
  const LayerKind *kind = layer_kind(class_of(inner));
  bool goes_by_steps = normalizes_by_steps(translation, inner);
  if (!kind || !(kind->traits & CARRIES_AXES) || goes_by_steps) {
    set_spelt(translation->values, "layer", spell_inner(translation, inner, "name = \"\""));
    translation->unrolls = goes_by_steps;
  } else {
    translation->phrase.axis_shift = 0;
    if (!look_at(translation, inner)) return false;
  }
  return true;
}

static bool gives_list(const KerasCall *call, const json_t *values) {
  const json_t *inner = config_of(json_object_get(call->layer->config, "layer"));
  return !is_nothing(json_object_get(inner ? inner : values, "return_state")) ||
         !is_nothing(json_object_get(values, "return_attention_scores")) ||
         json_is_null(json_object_get(values, "merge_mode"));
}

// The saved kernel has been normalized already.
static bool unwrap_spectral_normalization(LayerTranslation *translation) {
  const KerasLayer *layer = translation->call->layer;
  refuse_training(translation->phrase.keras, layer->place,
                  "it changes its kernel before each step");
  return look_at(translation, json_object_get(layer->config, "layer"));
}

static bool look_through_wrappers(LayerTranslation *translation) {
  const KerasLayer *layer = translation->call->layer;
  if (is_class(layer, "SpectralNormalization") && !is_custom(layer->serialized))
    return unwrap_spectral_normalization(translation);
  if (!look_at(translation, layer->serialized)) return false;
  if (is_class(layer, "Bidirectional")) adapt_bidirectional(translation);
  return !is_class(layer, "TimeDistributed") || unwrap_time_distributed(translation);
}

static KerasStep left_out_step(Keras *keras, const Network *network, const KerasCall *call) {
  KerasTensors inputs = network_arguments(keras, network, call);
  if (inputs.count != 1 || json_is_true(json_object_get(call->named, "training"))) {
    import_refuse(keras->import, call->layer->place, "there is no such layer in the library");
    return (KerasStep){.subject = "none"};
  }
  refuse_training(keras, call->layer->place, "it acts only in training, and is left out");
  return (KerasStep){.subject = tensor_text_of(keras, inputs.items[0])};
}

// Every layer of Keras takes this argument, but not every def.
static void penalize_output(const LayerTranslation *translation, KerasStep *step) {
  const char *key = "activity_regularizer";
  const json_t *penalty = json_object_get(translation->values, key);
  if (is_nothing(penalty) || has_parameter(translation->phrase.def, key) ||
      translation->call->gives_list)
    return;
  step->then_arguments = spell_value(&translation->phrase, key, penalty);
  step->then = use_def_named(translation->phrase.keras, "penalized");
  json_object_del(translation->values, key);
}

KerasStep layer_step(Keras *keras, Network *network, KerasCall *call) {
  const KerasLayer *layer = call->layer;
  if (layer->network) return network_step(keras, network, call);
  if (has_trait(layer->class, LEFT_OUT) && !is_custom(layer->serialized))
    return left_out_step(keras, network, call);
  LayerTranslation translation = {
      .phrase = {keras, network, layer->place, .axis_shift = -1, .layout = layout_taken(call)},
      .call = call};
  KerasStep step = {.subject = "none"};
  if (!look_through_wrappers(&translation) || !take_call_arguments(&translation)) return step;
  if (strstr(translation.class, "Attention")) adapt_attention(&translation);
  if (is_trained_normalization(json_object_get(layer->config, "layer")) &&
      mask_of(keras, translation.inputs.items[0]) && normalization_reads_mask(keras, NULL))
    refuse_unmasked_statistics(keras, layer);
  network->uses_masks |= reads_masks(layer) && !masks_only_in_training(layer);
  call->gives_list = gives_list(call, translation.values);
  call->mask = mask_after(keras, layer, pass_masks(&translation));
  adapt_masked_rows(keras, translation.phrase.def, translation.values);
  call->layout = layout_given(call, translation.phrase.layout);

  const char *first = translation.phrase.def->bindings.items[0].name;
  step.subject =
      spell_value(&translation.phrase, first, json_object_get(translation.values, first));
  start_mask(&translation, &step);
  penalize_output(&translation, &step);
  if (strcmp(translation.class, "Reshape") == 0) translation.phrase.positional = 2;
  step.arguments = spell_arguments(&translation.phrase, translation.values);
  if (translation.unrolls)
    step.arguments = with_argument(keras->arena, step.arguments, "unroll = true");
  step.function = use_def(keras, translation.phrase.def);
  const LayerKind *kind = layer_kind(translation.class);
  bool has_weights = !kind || kind->weights[0].name || kind->traits & RECURRENT;
  step.arguments =
      with_argument(keras->arena, step.arguments, common_arguments_of(keras, call, has_weights));
  return step;
}
