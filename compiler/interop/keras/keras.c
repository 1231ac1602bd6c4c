// Writes the model file: a def for each nested model, and pipes wherever layers form a chain.
#include "compiler/interop/keras/keras.h"

#include "compiler/interop/keras/gaps.h"
#include "compiler/interop/keras/masks.h"
#include "compiler/interop/keras/nested.h"
#include "compiler/interop/keras/operations.h"
#include "compiler/interop/keras/optimizer.h"
#include "compiler/interop/keras/stripped_masks.h"
#include "compiler/interop/keras/synonyms.h"
#include "compiler/interop/keras/training.h"
#include "compiler/interop/keras/weights.h"

// Where a network's weights go.
typedef struct {
  const char *path;
  Names *scopes;
  bool is_frozen; // by the call around it
} Surroundings;

static const char *write_body(Keras *keras, Network *network, Surroundings around);

// ---- Names ----

static const char *fresh_variable(Keras *keras, const char *wanted) {
  if (names_hold(&keras->identifiers, wanted))
    wanted = arena_format(keras->arena, "%s_out", wanted);
  return fresh_identifier(&keras->identifiers, wanted);
}

static bool is_frozen(const Keras *keras, const KerasLayer *layer) {
  const json_t *inner = config_of(json_object_get(layer->config, "layer"));
  bool says_so = json_is_false(json_object_get(layer->config, "trainable")) ||
                 json_is_false(json_object_get(inner, "trainable"));
  if (!layer->network || (says_so && keras->is_version2)) return says_so;
  bool any_is = false; // in Keras 3 a model's own flag was only ever handed down to its layers
  for (int i = 0; i < layer->network->layers.count; i++) {
    const KerasLayer *part = layer->network->layers.items[i];
    if (part->is_operation || is_class(part, "InputLayer")) continue;
    if (!is_frozen(keras, part)) return false;
    any_is = true;
  }
  return any_is;
}

// ---- Nested models ----

static void write_def(Keras *keras, const KerasLayer *layer, Surroundings around) {
  Network *network = layer->network;
  Text heading = {.arena = keras->arena};
  const char *wrapped = json_text_at(config_of(json_object_get(layer->config, "layer")), "name");
  network->def = fresh_identifier(&keras->identifiers, *wrapped ? wrapped : layer->name);
  text_add(&heading, "def %s(", network->def);
  for (int i = 0; i < network->inputs.count; i++) {
    KerasCall *input = network->inputs.items[i].call;
    input->variable = network->inputs.count == 1 ? "x" : fresh_variable(keras, input->layer->name);
    input->mask = input->first_mask && input->first_mask != LOST_MASK
                      ? arena_format(keras->arena, "mask_of(%s)", input->variable)
                      : input->first_mask;
    text_add(&heading, "%s%s", i ? ", " : "", input->variable);
  }
  const char *body = write_body(keras, network, around);
  add_code_line(&keras->import->source, arena_format(keras->arena, "%s) {", heading.bytes));
  text_add(&keras->import->source, "%s}\n\n", body);
}

// Calls of one name share their weights only within a scope. So where a layer belongs to two
// models, the nested ones open no scopes of their own.
static void meet_layer(Keras *keras, KerasLayer *layer, Surroundings around) {
  if (layer->scope) return;
  bool opens_none = layer->network && keras->shares_across;
  layer->scope = opens_none ? "" : fresh_scope_name(around.scopes, layer->name);
  layer->path = opens_none ? "" : arena_format(keras->arena, "%s%s/", around.path, layer->scope);
  bool freezes = is_frozen(keras, layer);
  layer->is_frozen = freezes && (!around.is_frozen || keras->shares_across);
  if (!layer->network) return;
  Names own = {.taken.arena = keras->arena};
  write_def(
      keras, layer,
      (Surroundings){layer->path, opens_none ? around.scopes : &own, freezes || around.is_frozen});
}

// ---- Bodies ----

// Calls that feed only each other, and have not been written yet.
typedef struct {
  const KerasCall *last;
  LIST(KerasStep) steps;
} PipedCalls;

// Without `is_result`, the chain's value gets its variable.
static void write_chain(Text *body, PipedCalls *chain, bool is_result) {
  if (!chain->steps.count) return;
  Arena *arena = body->arena;
  const KerasStep *steps = chain->steps.items;
  const char *start = is_result ? "  " : arena_format(arena, "  %s = ", chain->last->variable);
  bool is_piped = chain->steps.count > 1 && *steps[0].subject != '[';
  if (is_piped || !steps[0].function)
    add_code_line(body, arena_format(arena, "%s%s", start, steps[0].subject));
  else
    add_code_line(body,
                  arena_format(arena, "%s%s(%s%s%s)", start, steps[0].function, steps[0].subject,
                               *steps[0].arguments ? ", " : "", steps[0].arguments));
  for (int i = !is_piped; i < chain->steps.count; i++)
    if (steps[i].function)
      add_code_line(body,
                    arena_format(arena, "    |> %s(%s)", steps[i].function, steps[i].arguments));
  chain->steps.count = 0;
}

static bool is_only_use(const PipedCalls *chain, const char *text) {
  return chain->steps.count && chain->last->uses == 1 && text == chain->last->variable;
}

static bool adds_term(const KerasLayer *layer) {
  return is_among(layer->class, "AddLoss AddMetric");
}

static void note_strays(const Keras *keras, const Network *network) {
  for (int i = 0; i < network->layers.count; i++) {
    const KerasLayer *layer = network->layers.items[i];
    if (!layer->scope && !layer->is_operation && !is_class(layer, "InputLayer") &&
        !adds_term(layer))
      import_note(keras->import, "%s leads to no output, and is left out", layer->place);
  }
}

typedef struct {
  Keras *keras;
  Network *network;
  Surroundings around;
  Text text;
  PipedCalls chain;
} ModelBody;

static void write_term(ModelBody *body, const KerasCall *call) {
  const Keras *keras = body->keras;
  const KerasLayer *layer = call->layer;
  KerasTensor term = tensor_of(body->network, json_array_get(call->positional, 0));
  bool is_loss = is_class(layer, "AddLoss");
  write_chain(&body->text, &body->chain, false);
  // Keras logs the mean of several numbers, but descends on their sum.
  if (!term.call || (is_loss && !term.call->is_scalar))
    import_refuse(keras->import, layer->place, "its term is not one number for the batch");
  else if (is_loss)
    text_add(&body->text, "  add_loss(%s, name = \"added_terms\")\n", tensor_text_of(keras, term));
  else
    text_add(&body->text, "  add_metric(%s, %s)\n", tensor_text_of(keras, term),
             quoted(keras->arena, json_text_at(layer->config, "metric_name")));
}

static void offer_masks(const ModelBody *body, const KerasCall *call) {
  const Network *inner = call->layer->network;
  if (!inner || call->layer->scope) return;
  KerasTensors given = network_arguments(body->keras, body->network, call);
  for (int i = 0; i < given.count && i < inner->inputs.count; i++)
    inner->inputs.items[i].call->first_mask = argument_mask(body->keras, call, i);
}

static void write_call(ModelBody *body, KerasCall *call) {
  Keras *keras = body->keras;
  bool is_layer = !call->layer->is_operation;
  body->network->reader = call;
  offer_masks(body, call);
  if (is_layer) meet_layer(keras, call->layer, body->around);
  int refusals = keras->import->refusals.count;
  KerasStep step = is_layer ? layer_step(keras, body->network, call)
                            : operation_step(keras, body->network, call);
  if (!is_layer) call->mask = mask_of(keras, tensor_passed_on(call));
  if (keras->import->refusals.count == refusals) weights_check_count(keras, call->layer);
  bool may_be_gap = !call->layer->network && !call->is_for_terms;
  if ((may_be_gap && turns_into_gap(keras, refusals)) || call->layer->gap)
    step = gap_step(keras, body->network, call);
  else
    call->variable = fresh_variable(keras, call->layer->name);
  if (!step.function || step.needs_variable || !is_only_use(&body->chain, step.subject))
    write_chain(&body->text, &body->chain, false);
  PUSH(keras->arena, body->chain.steps, step);
  if (step.then)
    PUSH(keras->arena, body->chain.steps,
         (KerasStep){.function = step.then, .arguments = step.then_arguments});
  body->chain.last = call;
}

// The calls that only add_loss or add_metric need. If one is refused, none is written, and
// `take_back` says what follows from that.
static bool write_terms(ModelBody *body, int first, int end, bool take_back(const Keras *, int)) {
  Keras *keras = body->keras;
  if (first == end) return true;
  write_chain(&body->text, &body->chain, false);
  bool *was_met = NEW_ARRAY(keras->arena, bool, keras->layers.count);
  for (int i = 0; i < keras->layers.count; i++) was_met[i] = keras->layers.items[i]->scope;
  int refusals = keras->import->refusals.count;
  ModelBody terms = {keras, body->network, body->around, .text.arena = keras->arena};
  for (int i = first; i < end; i++) {
    KerasCall *call = body->network->calls.items[i];
    if (adds_term(call->layer))
      write_term(&terms, call);
    else
      write_call(&terms, call);
  }
  if (!take_back(keras, refusals)) {
    text_add(&body->text, "%s", text_string(&terms.text));
    return true;
  }
  for (int i = 0; i < keras->layers.count; i++)
    if (!was_met[i]) keras->layers.items[i]->scope = keras->layers.items[i]->path = NULL;
  return false;
}

// The variable is bound again, since it names the output.
static void put_channels_first(ModelBody *body, KerasCall *call) {
  Arena *arena = body->keras->arena;
  if (body->chain.last != call) write_chain(&body->text, &body->chain, false);
  KerasStep step = {call->variable, "moveaxis",
                    .arguments = arena_format(arena, "-1, %d", -call->layout.rank - 1)};
  PUSH(arena, body->chain.steps, step);
  body->chain.last = call;
  call->layout = (ChannelLayout){0};
}

// The output remembers its mask, for the loss or for the model around it.
static const char *write_output(ModelBody *body, KerasTensor output) {
  const Keras *keras = body->keras;
  if (output.call->layout.rank && !output.call->gives_list) put_channels_first(body, output.call);
  const char *text = tensor_text_of(keras, output), *mask = mask_of(keras, output);
  bool is_wanted = body->network != keras->model || keras->optimizer;
  if (!is_wanted || !mask || mask == LOST_MASK) return text;
  write_chain(&body->text, &body->chain, false);
  if (strcmp(mask, arena_format(keras->arena, "mask_of(%s)", text)) == 0) return text;
  const char *masked = arena_format(keras->arena, "with_mask(%s, %s)", text, mask);
  if (body->network->outputs.count == 1 || output.call->gives_list) return masked;
  add_code_line(&body->text, arena_format(keras->arena, "  %s = %s", text, masked));
  return text; // which names the output
}

static const char *write_body(Keras *keras, Network *network, Surroundings around) {
  ModelBody body = {keras, network, around, .text.arena = keras->arena};
  for (int i = 0; i < network->output_calls; i++) write_call(&body, network->calls.items[i]);
  if (write_terms(&body, network->output_calls, network->loss_calls, refuse_only_training))
    write_terms(&body, network->loss_calls, network->calls.count, leave_out_refused);
  note_strays(keras, network);
  network->reader = NULL;
  Text outputs = {.arena = keras->arena};
  const char *result = NULL;
  for (int i = 0; i < network->outputs.count; i++) {
    result = write_output(&body, network->outputs.items[i]);
    text_add(&outputs, "%s%s", i ? ", " : "", result);
  }
  bool ends_in_chain = network->outputs.count == 1 && is_only_use(&body.chain, result);
  write_chain(&body.text, &body.chain, ends_in_chain);
  if (!ends_in_chain)
    add_code_line(
        &body.text,
        arena_format(keras->arena, network->outputs.count > 1 ? "  [%s]" : "  %s", outputs.bytes));
  return text_string(&body.text);
}

// ---- Inputs ----

// Keras's inputs are floats unless told otherwise, also where they can only be indices.
static bool only_indexes(const Network *network, const KerasCall *input) {
  bool any = false;
  for (int i = 0; i < network->calls.count; i++) {
    const KerasCall *call = network->calls.items[i];
    for (int k = 0; k < call->reads.count; k++) {
      if (call->reads.items[k] != input || is_class(call->layer, "NotEqual")) continue;
      if (!is_class(call->layer, "Embedding")) return false;
      any = true;
    }
  }
  return any;
}

static const char *input_type(const Keras *keras, const KerasCall *input) {
  const KerasLayer *layer = input->layer;
  const char *type = json_text_at(layer->config, "dtype");
  if (!is_nothing(json_object_get(layer->config, "sparse")) ||
      !is_nothing(json_object_get(layer->config, "ragged")))
    import_refuse(keras->import, layer->place, "it is sparse or ragged");
  if (is_among(type, "uint8 bool")) return "u8";
  if (strstr(type, "int") || only_indexes(keras->model, input)) return "i32";
  if (*type && !strstr(type, "float"))
    import_refuse(keras->import, layer->place, "it holds %s", type);
  return "f32";
}

static const char *input_shape(const Keras *keras, const KerasLayer *layer) {
  const json_t *saved = json_object_get(layer->config, "batch_shape");
  if (!saved) saved = json_object_get(layer->config, "batch_input_shape");
  const GivenShape *given = import_given_shape(keras->import, layer->name);
  int rank = (int)json_array_size(saved) - 1;
  bool is_open = rank < 0, fits = given && (is_open || given->rank == rank);
  Text lengths = {.arena = keras->arena};
  for (int axis = 0; axis < rank; axis++) {
    json_int_t length = json_integer_value(json_array_get(saved, (size_t)axis + 1));
    text_add(&lengths, "%s%s", axis ? ", " : "",
             length ? arena_format(keras->arena, "%lld", length) : "?");
    is_open |= !length;
    fits = fits && (!length || length == given->lengths[axis]);
  }
  if (fits) return list_literal(keras->arena, given->lengths, given->rank);
  if (is_open || (given && (given->input || keras->model->inputs.count == 1)))
    import_refuse(keras->import, layer->place, "its shape is [%s]; give %s with --shape %s=A,B,...",
                  rank < 0 ? "unknown" : text_string(&lengths),
                  given ? "one that fits" : "all lengths", layer->name);
  return rank > 0 ? arena_format(keras->arena, "[%s]", lengths.bytes) : "";
}

// ---- The model ----

static void write_model(Keras *keras) {
  Import *import = keras->import;
  Arena *arena = keras->arena;
  Network *model = keras->model;
  const char *slash = strrchr(import->path, '/');
  text_add(&import->source, "# Imported from %s, which Keras %s saved.\n\n",
           printable(arena, slash && slash[1] ? slash + 1 : import->path),
           *keras->saved.version ? printable(arena, keras->saved.version) : "3");
  Text heading = {.arena = arena};
  for (int i = 0; i < model->inputs.count; i++) {
    KerasCall *input = model->inputs.items[i].call;
    input->variable = fresh_identifier(&keras->identifiers, input->layer->name);
    text_add(&heading, "%s%s: %s%s", i ? ", " : "", input->variable, input_type(keras, input),
             input_shape(keras, input->layer));
  }
  names_reserve(&keras->identifiers, "x"); // which the defs call their input
  const char *name = fresh_identifier(&keras->identifiers, import->name);
  Names scopes = {.taken.arena = arena};
  const char *body = write_body(keras, model, (Surroundings){"", &scopes, false});
  training_write(keras);
  add_code_line(&import->source, arena_format(arena, "model %s(%s) {", name, heading.bytes));
  text_add(&import->source, "%s}\n", body);
}

static void find_precision(Keras *keras) {
  keras->real = NUMBER_F32;
  for (int i = 0; i < keras->layers.count; i++) {
    const json_t *config = keras->layers.items[i]->config;
    const char *type = json_text_at(config_of(json_object_get(config, "dtype")), "name");
    if (!*type) type = json_text_at(config, "dtype");
    if (strstr(type, "float64")) {
      keras->real = NUMBER_F64;
      import_note(keras->import,
                  "Keras computed in float64; to keep its digits, compile with --precision f64");
    }
    note_rounding(keras, type);
  }
}

// What Keras trains then depends on its backend.
static void check_frozen_whole(const Keras *keras) {
  const KerasLayer whole = {.network = keras->model};
  if (json_is_false(json_object_get(config_of(keras->saved.model), "trainable")) &&
      keras->optimizer && !is_frozen(keras, &whole))
    refuse_training(keras, "the model", "it is frozen as a whole, but some of its layers are not");
}

bool import_keras(Import *import, Error *error) {
  Keras keras = {.import = import,
                 .arena = import->arena,
                 .kept = json_array(),
                 .identifiers = names_for_identifiers(import->arena)};
  bool done = saved_open(&keras.saved, import, error);
  if (done) {
    keras.is_version2 = strncmp(keras.saved.version, "2.", 2) == 0;
    signatures_read(&keras);
    synonyms_resolve(&keras, keras.saved.model);
    normalize_flags(&keras, keras.saved.model);
    normalize_flags(&keras, keras.saved.training);
    done = network_read(&keras, error) && weights_pair_up(&keras, error) &&
           optimizer_read(&keras, error);
  }
  if (done) {
    find_precision(&keras);
    write_model(&keras);
    check_frozen_whole(&keras);
    done = import->refusals.count || keras_weights_take(&keras, error);
  }
  saved_close(&keras.saved);
  json_decref(keras.kept);
  return done;
}
