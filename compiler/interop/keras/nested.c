#include "compiler/interop/keras/nested.h"

#include "compiler/interop/keras/masks.h"
#include "compiler/interop/keras/versions.h"

bool is_trained_normalization(const json_t *serialized) {
  return strcmp(class_of(serialized), "BatchNormalization") == 0 &&
         !json_is_false(json_object_get(config_of(serialized), "trainable"));
}

static bool updates_state(const KerasLayer *layer) {
  for (int i = 0; layer->network && i < layer->network->layers.count; i++)
    if (updates_state(layer->network->layers.items[i])) return true;
  return is_trained_normalization(layer->serialized);
}

KerasTensors network_arguments(const Keras *keras, const Network *outer, const KerasCall *call) {
  const json_t *first = json_array_get(call->positional, 0);
  return tensors_in(keras->arena, outer, first ? first : json_object_get(call->named, "inputs"));
}

const char *argument_mask(const Keras *keras, const KerasCall *call, int index) {
  KerasTensor spelt = spelt_mask(call, index);
  if (spelt.call) return tensor_text_of(keras, spelt);
  return mask_of(keras, network_arguments(keras, call->network, call).items[index]);
}

// The def was written for the masks of the model's first call.
static void pass_masks_through(Keras *keras, Network *outer, KerasCall *call, bool is_as_first) {
  const Network *inner = call->layer->network;
  if (!is_as_first && inner->uses_masks)
    import_refuse(keras->import, call->layer->place, "only some of its calls have a mask");
  else if (!is_as_first && updates_state(call->layer))
    refuse_unmasked_statistics(keras, call->layer);
  outer->uses_masks |= inner->uses_masks;
  call->gives_list = inner->outputs.count > 1;
  for (int i = 0; i < inner->outputs.count; i++)
    if (mask_of(keras, inner->outputs.items[i])) call->mask = ""; // mask_of has that of each output
  if (!is_as_first) call->mask = LOST_MASK;
  call->uses += call->mask != NULL; // so that it gets its variable
}

// A model inside TimeDistributed, which hands each step its part of the mask.
static KerasStep distributed_step(Keras *keras, Network *outer, KerasCall *call,
                                  KerasTensor input) {
  Arena *arena = keras->arena;
  const KerasLayer *layer = call->layer;
  const Network *inner = layer->network;
  const char *mask = mask_of(keras, input);
  const char *arguments = arena_format(arena, "%s(name = \"\")", inner->def);
  if (mask && updates_state(layer) && normalization_reads_mask(keras, NULL))
    refuse_unmasked_statistics(keras, layer);
  if (mask && inner->uses_masks) {
    if (mask == LOST_MASK || !inner->inputs.items[0].call->first_mask)
      import_refuse(keras->import, layer->place, "%s", LOST_MASK_CAUSE);
    arguments = arena_format(arena, "%s(layer = %s, name = \"\"), mask = %s",
                             use_def_named(keras, "on_masked"), arguments, mask);
  }
  outer->uses_masks |= inner->uses_masks;
  if (updates_state(layer)) arguments = with_argument(arena, arguments, "unroll = true");
  const char *given = mask_of(keras, inner->outputs.items[0]);
  bool is_new = given && strcmp(given, "mask_of(x)") != 0;
  call->mask = is_new && keras->is_version2
                   ? LOST_MASK
                   : mask_after(keras, layer, mask_after_steps(keras, mask, given != NULL));
  return (KerasStep){tensor_text_of(keras, input), "time_distributed", .arguments = arguments};
}

static KerasStep nested_step(Keras *keras, Network *outer, KerasCall *call, KerasTensors inputs) {
  Arena *arena = keras->arena;
  const Network *inner = call->layer->network;
  KerasStep step = {.function = inner->def, .arguments = ""};
  bool is_as_first = true;
  for (int i = 0; i < inputs.count; i++) {
    const char *text = tensor_text_of(keras, inputs.items[i]);
    const char *mask = argument_mask(keras, call, i);
    const char *first_mask = inner->inputs.items[i].call->first_mask;
    is_as_first &= !mask == !first_mask && (mask == LOST_MASK) == (first_mask == LOST_MASK);
    if (first_mask) text = arena_format(arena, "with_mask(%s, %s)", text, mask ? mask : "none");
    if (i)
      step.arguments = with_argument(arena, step.arguments, text);
    else
      step.subject = text;
  }
  pass_masks_through(keras, outer, call, is_as_first);
  return step;
}

KerasStep network_step(Keras *keras, Network *outer, KerasCall *call) {
  const KerasLayer *layer = call->layer;
  KerasTensors inputs = network_arguments(keras, outer, call);
  int wanted = is_nested_model(layer) ? layer->network->inputs.count : 1;
  if (inputs.count != wanted || inputs.count != layer->network->inputs.count) {
    import_refuse(keras->import, layer->place, "it takes %d tensors, but gets %d", wanted,
                  inputs.count);
    return (KerasStep){.subject = "none"};
  }
  KerasStep step = is_nested_model(layer) ? nested_step(keras, outer, call, inputs)
                                          : distributed_step(keras, outer, call, inputs.items[0]);
  step.arguments =
      with_argument(keras->arena, step.arguments, common_arguments_of(keras, call, true));
  return step;
}
