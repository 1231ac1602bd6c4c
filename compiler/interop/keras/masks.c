#include "compiler/interop/keras/masks.h"

#include "compiler/interop/keras/classes.h"
#include "compiler/interop/keras/stripped_masks.h"
#include "compiler/interop/keras/versions.h"

const char LOST_MASK[] = "none";
const char LOST_MASK_CAUSE[] = "its mask cannot be followed through the layers before it";

const char *mask_of(const Keras *keras, KerasTensor tensor) {
  const char *mask = tensor.call ? tensor.call->mask : NULL;
  if (!mask || mask_is_stripped(keras, tensor)) return NULL;
  const KerasLayer *layer = tensor.call->layer;
  if (!is_nested_model(layer)) return tensor.index == 0 ? mask : NULL; // the others are states
  if (mask == LOST_MASK || tensor.index >= layer->network->outputs.count) return LOST_MASK;
  mask = mask_of(keras, layer->network->outputs.items[tensor.index]);
  if (!mask || mask == LOST_MASK) return mask;
  return arena_format(keras->arena, "mask_of(%s)", tensor_text_of(keras, tensor));
}

// Keras 3 lost the masks of lists before 3.4, and ends those of recurrent layers from 3.16 on.
const char *mask_after(const Keras *keras, const KerasLayer *layer, const char *mask) {
  bool takes_list =
      has_trait(layer->class, MERGES) || is_among(layer->class, "Attention AdditiveAttention");
  if (takes_list && !keras->is_version2 && saved_before(keras, "3.4")) return NULL;
  bool ends =
      has_trait(layer->class, RECURRENT) || is_among(layer->class, "Bidirectional TimeDistributed");
  if (ends && mask && !*keras->saved.version)
    import_note(keras->import,
                "%s drops its mask, as in Keras 3.16; the file does not tell whether it is from an "
                "earlier one, which passed it on",
                layer->place);
  return ends && !saved_before(keras, "3.16") ? NULL : mask;
}

// Keras 2's TimeDistributed passes on the mask that its layer gives, or else one for its steps.
const char *mask_after_steps(Keras *keras, const char *mask, bool is_kept) {
  if (!keras->is_version2 || is_kept || !mask || mask == LOST_MASK) return mask;
  return arena_format(keras->arena, "%s(%s)", use_def_named(keras, "steps_in_use"), mask);
}

// ---- Merges ----

// "[a, none]", LOST_MASK, or NULL if no input has a mask.
static const char *masks_of_inputs(const LayerTranslation *translation) {
  enum { LONGEST = 1000 }; // each merge may double the text
  const Keras *keras = translation->phrase.keras;
  const char *list = "";
  bool has_any = false;
  for (int i = 0; i < translation->inputs.count; i++) {
    const char *mask = mask_of(keras, translation->inputs.items[i]);
    if (mask == LOST_MASK || (mask && strlen(mask) > LONGEST)) return LOST_MASK;
    list = with_argument(keras->arena, list, mask ? mask : "none");
    has_any |= mask != NULL;
  }
  return has_any ? arena_format(keras->arena, "[%s]", list) : NULL;
}

// From Keras 3.4 on, these three leave the masked steps of each input out.
static void merge_with_masks(LayerTranslation *translation, const char *masks) {
  Keras *keras = translation->phrase.keras;
  if (saved_before(keras, "3.4") || !is_among(translation->class, "Multiply Maximum Minimum"))
    return;
  if (masks == LOST_MASK) refuse(translation, LOST_MASK_CAUSE);
  translation->phrase.def =
      signature_of(keras, arena_format(keras->arena, "masked_%s", translation->class));
  set_spelt(translation->values, "masks", masks);
}

// A step was real if it was so in all inputs, and from Keras 3.4 on if it is so in any.
static const char *merged_mask(LayerTranslation *translation) {
  Phrase *phrase = &translation->phrase;
  Keras *keras = phrase->keras;
  const char *masks = masks_of_inputs(translation), *merged = NULL;
  if (!masks) return NULL;
  merge_with_masks(translation, masks);
  bool needs_all = saved_before(keras, "3.4");
  const json_t *axis = json_object_get(translation->values, "axis");
  if (axis && json_integer_value(axis) != -1) {
    if (masks == LOST_MASK || phrase->layout.rank) return LOST_MASK;
    const json_t *parts = json_object_get(translation->values, phrase->def->bindings.items[0].name);
    return arena_format(keras->arena, "%s(%s, %s, %s, %s)", use_def_named(keras, "joined_mask"),
                        spell_value(phrase, "", parts), masks, spell_value(phrase, "axis", axis),
                        needs_all ? "all" : "any");
  }
  for (int i = 0; i < translation->inputs.count; i++) {
    const char *mask = mask_of(keras, translation->inputs.items[i]);
    if (!mask && !needs_all) return NULL;
    if (!mask || masks == LOST_MASK || (merged && strcmp(merged, mask) == 0)) continue;
    merged = merged
                 ? arena_format(keras->arena, "(%s %s %s)", merged, needs_all ? "and" : "or", mask)
                 : mask;
  }
  return masks == LOST_MASK ? LOST_MASK : merged;
}

// ---- Masks as arguments ----

bool masks_only_in_training(const KerasLayer *layer) {
  return is_class(layer, "BatchNormalization");
}

void refuse_unmasked_statistics(const Keras *keras, const KerasLayer *layer) {
  refuse_training(keras, layer->place, "its mask cannot reach batch normalization");
}

// Keras 3's Functional models spell out the mask that a layer gets; the others leave it implied.
static const char *offer_mask(const LayerTranslation *translation, const char *key,
                              const char *mask) {
  const json_t *given = json_object_get(translation->values, key);
  const Keras *keras = translation->phrase.keras;
  const KerasLayer *layer = translation->call->layer;
  if (masks_only_in_training(layer) && !normalization_reads_mask(keras, layer->config)) {
    json_object_del(translation->values, key);
    return mask;
  }
  if (tensor_of(translation->phrase.network, given).call)
    return spell_value(&translation->phrase, key, given);
  if (mask == LOST_MASK && masks_only_in_training(layer)) {
    refuse_unmasked_statistics(keras, layer);
    return mask;
  }
  if (mask == LOST_MASK) refuse(translation, LOST_MASK_CAUSE);
  if (mask) set_spelt(translation->values, key, mask);
  return mask;
}

// Returns the mask that the layer may pass on.
static const char *offer_lone_mask(const LayerTranslation *translation, const char *mask) {
  const Phrase *phrase = &translation->phrase;
  json_t *values = translation->values;
  if (translation->traits & RECURRENT && json_is_array(json_object_get(values, "mask")) &&
      !tensor_of(phrase->network, json_object_get(values, "mask")).call) // one for each state too
    json_object_set(values, "mask", json_array_get(json_object_get(values, "mask"), 0));
  // Keras 3 hands a mask only to a call that takes one tensor.
  bool is_withheld =
      !phrase->keras->is_version2 &&
      tensors_in(phrase->keras->arena, phrase->network, json_object_get(values, "initial_state"))
          .count;
  const char *taken = offer_mask(translation, "mask", is_withheld ? NULL : mask);
  return taken ? taken : mask;
}

// Attention and AdditiveAttention take the masks of the query and the value as a list. Keras 3
// keeps a list that was saved, even one of None.
static void offer_mask_pair(const LayerTranslation *translation, const char *mask) {
  const Phrase *phrase = &translation->phrase;
  json_t *values = translation->values;
  if (!phrase->keras->is_version2 && json_is_array(json_object_get(values, "mask"))) return;
  const char *second = mask_of(translation->phrase.keras, translation->inputs.items[1]);
  if (mask == LOST_MASK || second == LOST_MASK) offer_mask(translation, "mask", LOST_MASK);
  if ((mask || second) &&
      !tensors_in(phrase->keras->arena, phrase->network, json_object_get(values, "mask")).count)
    set_spelt(values, "mask",
              arena_format(phrase->keras->arena, "[%s, %s]", mask ? mask : "none",
                           second ? second : "none"));
}

// From Keras 3.8 on, MultiHeadAttention replaces a `query_mask` by the one that its query has.
static void offer_attention_masks(const LayerTranslation *translation, const char *query_mask) {
  const Phrase *phrase = &translation->phrase;
  json_t *values = translation->values;
  if (strcmp(translation->class, "MultiHeadAttention") == 0 &&
      !saved_before(phrase->keras, "3.8") && query_mask != LOST_MASK)
    json_object_del(values, "query_mask");
  offer_mask(translation, "query_mask", query_mask);
  offer_mask(translation, "value_mask",
             mask_of(phrase->keras, tensor_of(phrase->network, json_object_get(values, "value"))));
  offer_mask(translation, "key_mask",
             mask_of(phrase->keras, tensor_of(phrase->network, json_object_get(values, "key"))));
}

static bool keeps_mask(const json_t *serialized) {
  const json_t *config = config_of(serialized), *inner = json_object_get(config, "layer");
  const char *class = class_of(serialized);
  if (inner) return keeps_mask(inner);
  return has_trait(class, RECURRENT) ? !is_nothing(json_object_get(config, "return_sequences"))
                                     : has_trait(class, KEEPS_MASK);
}

const char *pass_masks(LayerTranslation *translation) {
  const Phrase *phrase = &translation->phrase;
  json_t *values = translation->values;
  const char *mask = mask_of(translation->phrase.keras, translation->inputs.items[0]);
  if (dropped_masks(phrase->keras, translation->class)) return NULL;
  if (translation->traits & MERGES) return merged_mask(translation);
  if (mask && is_class(translation->call->layer, "GroupNormalization") &&
      phrase->keras->is_version2 && !saved_before(phrase->keras, "2.13"))
    refuse(translation, "it leaves padded steps out of its statistics");
  if (strcmp(translation->class, "Softmax") == 0 && saved_before(phrase->keras, "2.4")) return mask;
  if (has_parameter(phrase->def, "query_mask")) {
    offer_attention_masks(translation, mask);
  } else if (strstr(translation->class, "Attention") && translation->inputs.count > 1) {
    offer_mask_pair(translation, mask);
  } else if (reads_masks(translation->call->layer)) {
    mask = offer_lone_mask(translation, mask);
  }
  if (!mask) json_object_del(values, "zero_output_for_mask");
  const KerasLayer *layer = translation->call->layer;
  if (is_class(layer, "TimeDistributed"))
    return mask_after_steps(phrase->keras, mask, keeps_mask(layer->serialized));
  return keeps_mask(layer->serialized) ? mask : NULL;
}

void start_mask(const LayerTranslation *translation, KerasStep *step) {
  Keras *keras = translation->phrase.keras;
  json_t *values = translation->values;
  if (strcmp(translation->class, "Masking") == 0) {
    translation->call->mask = arena_format(
        keras->arena, "any(%s != %s, -1)", step->subject,
        spell_value(&translation->phrase, "mask_value", json_object_get(values, "mask_value")));
    step->needs_variable = true;
  } else if (!is_nothing(json_object_get(values, "mask_zero")) &&
             is_nothing(json_object_get(values, "reverse")) &&
             (keras->is_version2 || !is_class(translation->call->layer, "TimeDistributed"))) {
    translation->call->mask = arena_format(keras->arena, "%s != 0", step->subject);
    step->needs_variable = true;
  }
  json_object_del(values, "mask_zero");
}
