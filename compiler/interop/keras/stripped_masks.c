#include "compiler/interop/keras/stripped_masks.h"

#include "compiler/interop/keras/nested.h"
#include "compiler/interop/keras/versions.h"

// ---- The order in which Keras runs calls ----

static void reach(KerasCall *call, int depth, int *count) {
  if (!call->arrival) call->arrival = ++*count;
  if (depth > call->depth) call->depth = depth;
}

// A call's depth is its longest way to an output, and never less than that of a later call of its
// layer. Keras runs the deepest first, and equals in the order in which this walk comes upon them.
static void measure_depths(Arena *arena, const Network *network) {
  Table last_calls = {.arena = arena}; // by layer
  for (int i = network->calls.count - 1, count = 0; i >= 0; i--) {
    KerasCall *call = network->calls.items[i];
    void **later = table_place(&last_calls, (const void *)&call->layer, sizeof call->layer);
    reach(call, *later ? ((const KerasCall *)*later)->depth : 0, &count);
    *later = call;
    for (int k = 0; k < call->reads.count; k++)
      reach(call->reads.items[k], call->depth + 1, &count);
  }
}

static bool runs_before(const KerasCall *a, const KerasCall *b) {
  return !b || a->depth > b->depth || (a->depth == b->depth && a->arrival < b->arrival);
}

// ---- Tensors under several names ----

static KerasTensor origin_of(KerasTensor tensor) {
  for (KerasTensor earlier; (earlier = tensor_passed_on(tensor.call)).call;) tensor = earlier;
  return tensor;
}

static bool is_idle(const KerasLayer *layer, const json_t *x) {
  if (is_nested_model(layer)) return layer->network->gives_its_input;
  const char *type = json_text_at(layer->config, "dtype");
  if (layer->is_operation)
    return is_among(layer->class, "Cast ConvertToTensor") &&
           (!*type || strcmp(type, json_text_at(config_of(x), "dtype")) == 0);
  if (is_custom(layer->serialized)) return false;
  if (is_class(layer, "Activation"))
    return strcmp(json_text_at(layer->config, "activation"), "linear") == 0;
  return strstr(layer->class, "Dropout") ||
         is_among(layer->class, "GaussianNoise Identity ActivityRegularization");
}

KerasTensor tensor_passed_on(const KerasCall *call) {
  const json_t *x = json_array_get(call->positional, 0);
  bool is_trained = json_is_true(json_object_get(call->named, "training"));
  return !is_trained && is_idle(call->layer, x) ? tensor_of(call->network, x) : (KerasTensor){0};
}

// ---- Stripping ----

static void strip(Arena *arena, KerasTensor tensor, const KerasCall *by, bool restores) {
  if (!tensor.call) return;
  KerasTensor origin = origin_of(tensor);
  PUSH(arena, origin.call->strippings, (MaskStripping){origin.index, tensor.call, by, restores});
}

// NULL if the tensor has its mask when the reader runs.
static const MaskStripping *last_stripping(KerasTensor tensor, const KerasCall *reader) {
  KerasTensor origin = origin_of(tensor);
  const MaskStripping *last = NULL;
  for (int i = 0; i < origin.call->strippings.count; i++) {
    const MaskStripping *each = &origin.call->strippings.items[i];
    if (each->index != origin.index || !runs_before(each->by, reader)) continue;
    if (!last || runs_before(last->by, each->by) ||
        (last->by == each->by && each->given == tensor.call))
      last = each;
  }
  return last && !last->restores ? last : NULL;
}

void find_stripped_masks(const Keras *keras, Network *network) {
  if (saved_before(keras, "3.8")) return;
  network->gives_its_input =
      network->inputs.count == 1 && network->outputs.count == 1 &&
      origin_of(network->outputs.items[0]).call == network->inputs.items[0].call;
  measure_depths(keras->arena, network);
  for (int i = 0; i < network->calls.count; i++) {
    const KerasCall *call = network->calls.items[i];
    if (is_class(call->layer, "MultiHeadAttention")) {
      static const char *const KEYS[] = {"query", "value", "key"};
      for (size_t k = 0; k < COUNT_OF(KEYS); k++) {
        const json_t *named = json_object_get(call->named, KEYS[k]);
        strip(keras->arena, tensor_of(network, named ? named : json_array_get(call->positional, k)),
              call, false);
      }
    } else if (is_nested_model(call->layer)) {
      KerasTensors given = network_arguments(keras, network, call);
      const KerasTensors *inputs = &call->layer->network->inputs;
      for (int k = 0; k < given.count && k < inputs->count; k++) {
        bool strips = last_stripping(inputs->items[k], NULL) != NULL;
        if (strips || spelt_mask(call, k).call) strip(keras->arena, given.items[k], call, !strips);
      }
    }
  }
}

bool mask_is_stripped(const Keras *keras, KerasTensor tensor) {
  const MaskStripping *stripping = last_stripping(tensor, tensor.call->network->reader);
  if (stripping && stripping->given != tensor.call)
    refuse_training(keras, stripping->by->layer->place,
                    "it takes a mask from other layers, which may keep it in training");
  return stripping != NULL;
}
