// A configuration lists layers, each with its "inbound nodes": the arguments of each call. These
// refer to tensors as [layer, call, result], which Keras 3 wraps in an object.
#include "compiler/interop/keras/network.h"

#include "compiler/interop/keras/classes.h"
#include "compiler/interop/keras/stripped_masks.h"

#include <stdlib.h>

enum { MOST_NESTED = 64 };

// A layer's calls in one network.
typedef struct {
  LIST(KerasCall *) calls;
  json_int_t first_number; // that references give to them
} LayerCalls;

typedef struct {
  Keras *keras;
  Table with_weights; // layers, by class and name
  Error *error;
} NetworkReader;

// Where a network stands.
typedef struct {
  const char *place, *group, *outermost;
  int depth;
} Nesting;

json_t *keep(const Keras *keras, json_t *value) {
  json_array_append_new(keras->kept, value);
  return value;
}

// ---- Refusing less than all ----

bool soften_refusals(const Keras *keras, int first, const char *consequence) {
  Import *import = keras->import;
  for (int i = first; i < import->refusals.count; i++)
    import_note(import, "%s; %s", import->refusals.items[i], consequence);
  bool were_any = import->refusals.count > first;
  import->refusals.count = first;
  return were_any;
}

bool refuse_only_training(const Keras *keras, int first) {
  bool were_any = soften_refusals(
      keras, first,
      keras->optimizer ? "so the train block is only a comment, and the model only predicts"
                       : "so a train block would not train this model as Keras does");
  keras->import->training_is_partial |= were_any;
  return were_any;
}

bool leave_out_refused(const Keras *keras, int first) {
  return soften_refusals(keras, first, "it is left out");
}

void refuse_training(const Keras *keras, const char *place, const char *cause) {
  import_refuse(keras->import, place, "%s", cause);
  refuse_only_training(keras, keras->import->refusals.count - 1);
}

void note_rounding(const Keras *keras, const char *type) {
  if (strstr(type, "float16"))
    import_note(keras->import, "Keras rounded to %s here and there, and tfcc rounds to f32", type);
}

// ---- Tensors ----

static const json_t *reference_in(const json_t *value) {
  if (strcmp(class_of(value), "__keras_tensor__") == 0)
    value = json_object_get(config_of(value), "keras_history");
  bool fits = json_is_string(json_array_get(value, 0)) &&
              json_is_integer(json_array_get(value, 1)) &&
              json_is_integer(json_array_get(value, 2));
  return fits ? value : NULL;
}

static LayerCalls *entry_of(const Network *network, const json_t *reference) {
  const char *name = json_string_value(json_array_get(reference, 0));
  return name ? table_find(&network->entries, name, strlen(name)) : NULL;
}

static json_int_t number_at(const json_t *reference, size_t index) {
  json_int_t number = json_integer_value(json_array_get(reference, index));
  return number >= 0 && number <= INT32_MAX ? number : INT32_MAX;
}

static KerasTensor resolve(const Network *network, const json_t *reference, int skipped) {
  const LayerCalls *entry = entry_of(network, reference);
  json_int_t call = entry ? number_at(reference, 1) - entry->first_number - skipped : -1;
  if (call < 0 || call >= entry->calls.count) return (KerasTensor){0};
  return (KerasTensor){entry->calls.items[call], (int)number_at(reference, 2)};
}

KerasTensor tensor_of(const Network *network, const json_t *value) {
  return resolve(network, reference_in(value), 0);
}

typedef LIST(const json_t *) References;

static int by_text(const void *left, const void *right) {
  return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void find_references(Arena *arena, const json_t *value, References *found) {
  if (reference_in(value)) {
    PUSH(arena, *found, reference_in(value));
    return;
  }
  for (size_t i = 0; i < json_array_size(value); i++)
    find_references(arena, json_array_get(value, i), found);
  LIST(const char *) keys = {0};
  FOR_EACH_MEMBER (member, value) PUSH(arena, keys, member.key);
  if (keys.count) qsort((void *)keys.items, (size_t)keys.count, sizeof *keys.items, by_text);
  for (int i = 0; i < keys.count; i++)
    find_references(arena, json_object_get(value, keys.items[i]), found);
}

static References references_in(Arena *arena, const json_t *value) {
  References found = {0};
  find_references(arena, value, &found);
  return found;
}

KerasTensors tensors_in(Arena *arena, const Network *network, const json_t *value) {
  References references = references_in(arena, value);
  KerasTensors tensors = {0};
  for (int i = 0; i < references.count; i++)
    PUSH(arena, tensors, resolve(network, references.items[i], 0));
  return tensors;
}

// ---- Layers and calls ----

static Network *read_network(NetworkReader *reader, const json_t *serialized, Nesting nesting);

static bool damaged(const NetworkReader *reader, const char *what) {
  return FAIL(reader->error, "%s is damaged: %s", reader->keras->import->path, what);
}

static bool is_network(const json_t *serialized) {
  const json_t *config = config_of(serialized);
  return strcmp(class_of(serialized), "Sequential") == 0 ||
         (json_object_get(config, "layers") && json_object_get(config, "output_layers"));
}

// Keras 3's legacy files tell them from layers only by what their configurations lack.
static bool is_operation(const Keras *keras, const KerasLayer *layer) {
  if (is_among(layer->class, "TFOpLambda SlicingOpLambda TensorFlowOpLayer")) return true;
  if (keras->is_version2 || layer->network || is_class(layer, "InputLayer")) return false;
  const char *module = json_text_at(layer->serialized, "module");
  if (json_object_get(layer->serialized, "module"))
    return strncmp(module, "keras.src.ops.", 14) == 0;
  return !json_object_get(layer->config, "trainable") &&
         !saved_list(&keras->saved, layer->name).count &&
         !(json_object_get(layer->config, "dtype") && layer_kind(layer->class));
}

// `counts` numbers the layers of each class, whose weights lie in dense/, dense_1/ and so on.
static KerasLayer *read_layer(NetworkReader *reader, const json_t *serialized, Nesting nesting,
                              Names *counts) {
  Keras *keras = reader->keras;
  Arena *arena = keras->arena;
  const char *class = class_of(serialized), *name = json_text_at(config_of(serialized), "name");
  if (!*name) name = json_text_at(serialized, "name");
  const char *group =
      arena_format(arena, "%slayers/%s/", nesting.group,
                   fresh_scope_name(counts, snake_case(arena, saved_class_of(serialized))));
  // Nothing marks a layer that two models share, except that its weights are saved only once.
  const char *identity = arena_format(arena, "%s/%s", class, name);
  bool has_weights = saved_weight(&keras->saved, group);
  KerasLayer *layer =
      has_weights ? NULL : table_find(&reader->with_weights, identity, strlen(identity));
  keras->shares_across |= layer != NULL;
  if (layer) return layer;
  const char *place = arena_format(arena, "%s%.200s", nesting.place, name);
  layer = NEW(arena, KerasLayer);
  *layer = (KerasLayer){
      .serialized = serialized,
      .config = config_of(serialized),
      .class = class,
      .name = name,
      .place = arena_format(arena, "layer %s (%.200s)", place, saved_class_of(serialized)),
      .group = group,
      .outermost = nesting.depth ? nesting.outermost : name};
  Nesting inside = {arena_format(arena, "%s/", place), layer->group, layer->outermost,
                    nesting.depth + 1};
  const json_t *model = serialized;
  if (is_class(layer, "TimeDistributed")) {
    model = json_object_get(layer->config, "layer");
    inside.group = arena_format(arena, "%slayer/", layer->group);
  }
  if (is_network(model) && !(layer->network = read_network(reader, model, inside))) return NULL;
  layer->is_operation = is_operation(keras, layer);
  if (has_weights) *table_place(&reader->with_weights, identity, strlen(identity)) = layer;
  PUSH(arena, keras->layers, layer);
  return layer;
}

static LayerCalls *add_entry(Arena *arena, Network *network, const char *name) {
  return *table_place(&network->entries, name, strlen(name)) = NEW(arena, LayerCalls);
}

static KerasCall *add_call(Arena *arena, const Network *network, LayerCalls *entry,
                           KerasLayer *layer) {
  KerasCall *call = NEW(arena, KerasCall);
  call->network = network;
  call->layer = layer;
  PUSH(arena, entry->calls, call);
  return call;
}

// A constant among the references is ["_CONSTANT_VALUE", -1, value]. The result is new.
static json_t *with_plain_constants(const json_t *value) {
  const char *name = json_string_value(json_array_get(value, 0));
  if (name && strcmp(name, "_CONSTANT_VALUE") == 0) return json_incref(json_array_get(value, 2));
  if (!json_is_array(json_array_get(value, 0))) return json_incref((json_t *)value);
  json_t *list = json_array();
  for (size_t i = 0; i < json_array_size(value); i++)
    json_array_append_new(list, with_plain_constants(json_array_get(value, i)));
  return list;
}

// Keras 2 gives only the first argument, as a list of references, and adds the named ones to each.
static void read_arguments(const Keras *keras, const json_t *node, KerasCall *call) {
  call->positional = json_object_get(node, "args");
  call->named = json_object_get(node, "kwargs");
  if (json_is_array(call->positional)) return;
  const json_t *first = json_array_size(node) == 1 ? json_array_get(node, 0) : node;
  const json_t *carrier = first;
  while (json_is_array(json_array_get(carrier, 0))) carrier = json_array_get(carrier, 0);
  call->named = json_array_get(carrier, 3);
  call->positional = keep(keras, json_pack("[o?]", with_plain_constants(first)));
}

// Keras 2 counts a nested model's own graph as its first call, in most cases.
static void find_first_numbers(Arena *arena, Network *network, const json_t *config) {
  References all = references_in(arena, json_object_get(config, "output_layers"));
  for (int i = 0; i < network->calls.count; i++) {
    find_references(arena, network->calls.items[i]->positional, &all);
    find_references(arena, network->calls.items[i]->named, &all);
  }
  for (int number = 1; number >= 0; number--)
    for (int i = 0; i < all.count; i++)
      if (entry_of(network, all.items[i]) && number_at(all.items[i], 1) == number)
        entry_of(network, all.items[i])->first_number = number;
}

static bool read_functional(NetworkReader *reader, const json_t *config, Nesting nesting,
                            Network *network) {
  Arena *arena = reader->keras->arena;
  Names counts = {.taken.arena = arena};
  const json_t *layers = json_object_get(config, "layers");
  bool is_keras3 = false;
  for (size_t i = 0; i < json_array_size(layers); i++) {
    const json_t *serialized = json_array_get(layers, i);
    KerasLayer *layer = read_layer(reader, serialized, nesting, &counts);
    if (!layer) return false;
    PUSH(arena, network->layers, layer);
    LayerCalls *entry = add_entry(arena, network, json_text_at(serialized, "name"));
    if (is_class(layer, "InputLayer")) add_call(arena, network, entry, layer);
    const json_t *nodes = json_object_get(serialized, "inbound_nodes");
    for (size_t k = 0; k < json_array_size(nodes); k++) {
      KerasCall *call = add_call(arena, network, entry, layer);
      read_arguments(reader->keras, json_array_get(nodes, k), call);
      is_keras3 |= json_object_get(json_array_get(nodes, k), "args") != NULL;
      PUSH(arena, network->calls, call);
    }
  }
  if (!is_keras3) find_first_numbers(arena, network, config);
  network->inputs = tensors_in(arena, network, json_object_get(config, "input_layers"));
  References outputs = references_in(arena, json_object_get(config, "output_layers"));
  for (int i = 0; i < outputs.count; i++) { // Keras 3 counts so only here, and only Functional ones
    const LayerCalls *entry = entry_of(network, outputs.items[i]);
    const KerasLayer *layer = entry && entry->calls.count ? entry->calls.items[0]->layer : NULL;
    bool skips = is_keras3 && layer && json_object_get(layer->config, "output_layers") &&
                 number_at(outputs.items[i], 1) > 0;
    PUSH(arena, network->outputs, resolve(network, outputs.items[i], skips));
  }
  return true;
}

// Without an InputLayer, the first layer or the model itself may know the input's shape.
static KerasLayer *implied_input(const Keras *keras, const json_t *config, const json_t *first) {
  while (strcmp(class_of(first), "Sequential") == 0 || json_object_get(config_of(first), "layers"))
    first = json_array_get(json_object_get(config_of(first), "layers"), 0);
  const json_t *shape = json_object_get(config, "build_input_shape");
  if (!json_is_array(shape)) shape = json_object_get(config_of(first), "batch_input_shape");
  KerasLayer *input = NEW(keras->arena, KerasLayer);
  *input = (KerasLayer){.config = keep(keras, json_pack("{s:O?}", "batch_shape", shape)),
                        .class = "InputLayer",
                        .name = "x",
                        .place = "the input"};
  return input;
}

static bool read_sequential(NetworkReader *reader, const json_t *config, Nesting nesting,
                            Network *network) {
  Keras *keras = reader->keras;
  Arena *arena = keras->arena;
  Names counts = {.taken.arena = arena};
  Table by_name = {.arena = arena};
  const json_t *layers = json_is_array(config) ? config : json_object_get(config, "layers");
  const json_t *first = json_array_get(layers, 0);
  bool has_input = strcmp(class_of(first), "InputLayer") == 0;
  KerasLayer *input =
      has_input ? read_layer(reader, first, nesting, &counts) : implied_input(keras, config, first);
  if (!input) return false;
  const char *previous = "input";
  KerasCall *call = add_call(arena, network, add_entry(arena, network, previous), input);
  PUSH(arena, network->inputs, (KerasTensor){call, 0});
  for (size_t i = has_input; i < json_array_size(layers); i++) {
    const char *name = json_text_at(config_of(json_array_get(layers, i)), "name");
    KerasLayer *layer = *name ? table_find(&by_name, name, strlen(name)) : NULL;
    if (!layer) {
      if (!(layer = read_layer(reader, json_array_get(layers, i), nesting, &counts))) return false;
      *table_place(&by_name, name, strlen(name)) = layer;
      PUSH(arena, network->layers, layer);
    }
    const json_t *positional = keep(keras, json_pack("[[sii]]", previous, 0, 0));
    previous = arena_format(arena, "%zu", i);
    call = add_call(arena, network, add_entry(arena, network, previous), layer);
    call->positional = positional;
    PUSH(arena, network->calls, call);
  }
  PUSH(arena, network->outputs, (KerasTensor){call, 0});
  return true;
}

// ---- Order ----

bool reads_masks(const KerasLayer *layer) {
  bool is_wrapped = is_class(layer, "TimeDistributed");
  const char *class = is_wrapped ? class_of(json_object_get(layer->config, "layer")) : layer->class;
  return has_trait(class, RECURRENT) || is_among(class, "Bidirectional GlobalAveragePooling1D") ||
         (!is_wrapped && is_among(class, "BatchNormalization Softmax Attention AdditiveAttention "
                                         "MultiHeadAttention GroupedQueryAttention"));
}

bool is_idle_mask(const KerasCall *call, const char *key) {
  return strcmp(key, "mask") == 0 && !reads_masks(call->layer) && !is_nested_model(call->layer);
}

KerasTensor spelt_mask(const KerasCall *call, int index) {
  const json_t *masks = is_nested_model(call->layer) ? json_object_get(call->named, "mask") : NULL;
  if (json_is_array(masks) && !reference_in(masks))
    return tensor_of(call->network, json_array_get(masks, (size_t)index));
  return index ? (KerasTensor){0} : tensor_of(call->network, masks);
}

static bool find_reads(Arena *arena, const Network *network, KerasCall *call) {
  References all = references_in(arena, call->positional);
  FOR_EACH_MEMBER (member, call->named)
    if (!is_idle_mask(call, member.key)) find_references(arena, member.value, &all);
  for (int i = 0; i < all.count; i++) {
    KerasCall *source = resolve(network, all.items[i], 0).call;
    if (!source) return false;
    source->uses++;
    source->has_later_uses |= number_at(all.items[i], 2) > 0;
    PUSH(arena, call->reads, source);
  }
  return true;
}

// Depth first, so that each branch is written in one piece; with a stack, since chains are long.
static bool order_from(const NetworkReader *reader, Network *network, KerasCall *output) {
  Arena *arena = reader->keras->arena;
  typedef struct {
    KerasCall *call;
    int next;
  } Visit;
  LIST(Visit) stack = {0};
  PUSH(arena, stack, (Visit){output, 0});
  while (stack.count) {
    Visit *top = &stack.items[stack.count - 1];
    KerasCall *call = top->call;
    if (call->progress == CALL_UNSEEN) {
      call->progress = CALL_ENTERED;
      if (!call->positional || !find_reads(arena, network, call))
        return damaged(reader, "a layer reads a tensor that the model does not have");
    }
    if (call->progress == CALL_ENTERED && top->next < call->reads.count) {
      KerasCall *source = call->reads.items[top->next++];
      if (source->progress == CALL_ENTERED) return damaged(reader, "its layers form a cycle");
      PUSH(arena, stack, (Visit){source, 0});
      continue;
    }
    if (call->progress == CALL_ENTERED) PUSH(arena, network->calls, call);
    call->progress = CALL_ORDERED;
    stack.count--;
  }
  return true;
}

// Keras 2 saves model.add_loss() and model.add_metric() as layers that nothing reads.
static bool order_terms(const NetworkReader *reader, Network *network, KerasCall *const *calls,
                        int count, const char *class) {
  int first = network->calls.count;
  for (int i = 0; i < count; i++)
    if (is_class(calls[i]->layer, class) && !order_from(reader, network, calls[i])) return false;
  for (int i = first; i < network->calls.count; i++) network->calls.items[i]->is_for_terms = true;
  return true;
}

static bool order_calls(const NetworkReader *reader, Network *network) {
  if (!network->inputs.count || !network->outputs.count)
    return damaged(reader, "a model has no input or no output");
  for (int i = 0; i < network->inputs.count; i++) {
    KerasCall *input = network->inputs.items[i].call;
    if (!input || input->positional) return damaged(reader, "an input is no InputLayer");
    input->progress = CALL_ORDERED;
  }
  KerasCall *const *all = network->calls.items;
  int count = network->calls.count;
  memset(&network->calls, 0, sizeof network->calls);
  for (int i = 0; i < network->outputs.count; i++) {
    KerasCall *output = network->outputs.items[i].call;
    if (!output) return damaged(reader, "an output comes from no layer");
    output->uses++;
    output->has_later_uses |= network->outputs.items[i].index > 0;
    if (!order_from(reader, network, output)) return false;
  }
  network->output_calls = network->calls.count;
  if (!order_terms(reader, network, all, count, "AddLoss")) return false;
  network->loss_calls = network->calls.count;
  return order_terms(reader, network, all, count, "AddMetric");
}

static Network *read_network(NetworkReader *reader, const json_t *serialized, Nesting nesting) {
  if (nesting.depth > MOST_NESTED) {
    error_set(reader->error, "%s nests models past the limit of %d", reader->keras->import->path,
              MOST_NESTED);
    return NULL;
  }
  Network *network = NEW(reader->keras->arena, Network);
  network->entries.arena = reader->keras->arena;
  const json_t *config = config_of(serialized);
  bool is_sequential = strcmp(class_of(serialized), "Sequential") == 0;
  if (!(is_sequential ? read_sequential : read_functional)(reader, config, nesting, network) ||
      !order_calls(reader, network))
    return NULL;
  find_stripped_masks(reader->keras, network);
  return network;
}

bool network_read(Keras *keras, Error *error) {
  const json_t *model = keras->saved.model;
  if (!is_network(model))
    return FAIL(
        error,
        "%s holds a model of the class %s, whose call() is Python code that the file lacks" REMEDY
        "only Sequential and Functional models can be imported",
        keras->import->path, quoted(keras->arena, class_of(model)));
  NetworkReader reader = {.keras = keras, .with_weights.arena = keras->arena, .error = error};
  return (keras->model = read_network(&reader, model, (Nesting){"", "", "", 0})) != NULL;
}
