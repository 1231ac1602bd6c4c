#include "compiler/interop/keras/gaps.h"

#include "compiler/interop/keras/masks.h"
#include "compiler/interop/keras/weights.h"
#include "runtime/support/heap.h"

bool turns_into_gap(const Keras *keras, int first) {
  if (keras->import->allows_gaps) return soften_refusals(keras, first, "it is a gap to fill in");
  keras->import->could_leave_gaps |= keras->import->refusals.count > first;
  return false;
}

static void write_gap(const Keras *keras, const char *name, const char *parameters,
                      const char *weights) {
  Import *import = keras->import;
  add_code_line(&import->source, arena_format(keras->arena, "def %s(%s) {", name, parameters));
  text_add(&import->source,
           "%s  check false, \"" GAP_MESSAGE
           "\\nhelp: write the def `%s`, and remove its check\"\n  x\n}\n\n",
           weights, name);
  import->gaps++;
}

const char *function_gap(Keras *keras, const char *name) {
  const char *def = table_find(&keras->activation_gaps, name, strlen(name));
  if (def) return def;
  def = fresh_identifier(&keras->identifiers, *name ? name : "activation");
  if (*name && *name != '_' && !strstr(name, "lambda")) // else the name tells none apart
    *table_place(&keras->activation_gaps, name, strlen(name)) = (void *)def;
  add_comment(&keras->import->source, "A gap for an activation.");
  write_gap(keras, def, "x", "");
  return def;
}

// ---- Layers ----

// What the file tells of the layer. A Lambda's function is pickled, and stays unread.
static void describe(const Keras *keras, const KerasCall *call) {
  Arena *arena = keras->arena;
  Text *source = &keras->import->source;
  add_comment(source,
              arena_format(arena, "A gap for the %s.", printable(arena, call->layer->place)));
  json_t *settings = keep(keras, json_object()), *all = editable(keras, call->layer->config);
  json_object_update(all, (json_t *)call->named);
  FOR_EACH_MEMBER (member, all) {
    bool is_code =
        json_object_get(config_of(member.value), "code") ||
        (is_class(call->layer, "Lambda") && json_is_string(json_array_get(member.value, 0)));
    if (!is_code && !json_is_null(member.value) &&
        !(json_is_object(member.value) && is_nothing(member.value)) &&
        !is_among(member.key,
                  "name trainable dtype training mask module function_type output_shape_type"))
      json_object_set(settings, member.key, member.value);
  }
  AUTO_FREE char *text = json_print(settings, 0);
  if (json_object_size(settings))
    add_comment(source, arena_format(arena, "Its settings: %s", printable(arena, text)));
}

// "layers/mine/inner/vars/0" gives "inner/weight_0", and "mine/inner/kernel:0" "inner/kernel".
static const char *short_name(const Keras *keras, const KerasLayer *layer, const char *path) {
  if (keras->saved.is_legacy) {
    const char *rest = path_below(path, layer->name);
    return arena_format(keras->arena, "%.*s", (int)strcspn(rest ? rest : path, ":"),
                        rest ? rest : path);
  }
  const char *rest = path + strlen(layer->group), *vars = strstr(rest, "vars/");
  return vars ? arena_format(keras->arena, "%.*sweight_%s", (int)(vars - rest), rest, vars + 5)
              : rest;
}

static const char *declare_weights(Keras *keras, KerasLayer *layer, Names *locals) {
  Text text = {.arena = keras->arena};
  StoredWeights weights = weights_claim(keras, layer);
  for (int i = 0; i < weights.count; i++) {
    const Hdf5Array *array = weights.items[i]->array;
    if (!array || array->problem || !array_size(&array->form)) continue;
    const char *name = fresh_identifier(locals, short_name(keras, layer, weights.items[i]->path));
    PUSH(keras->arena, layer->gap_weights, (GapWeight){name, array});
    text_add(&text, "  param %s = zeros(%s)\n", name,
             list_literal(keras->arena, array->form.shape, array->form.rank));
    keras->resumes = false; // nothing tells which of the optimizer's states are theirs
  }
  return text_string(&text);
}

// The def takes each tensor of the call by itself, and then the first one's mask.
KerasStep gap_step(Keras *keras, const Network *network, KerasCall *call) {
  Arena *arena = keras->arena;
  KerasLayer *layer = call->layer;
  KerasTensors tensors = tensors_in(arena, network, call->positional);
  FOR_EACH_MEMBER (member, call->named) {
    KerasTensors more = tensors_in(arena, network, member.value);
    for (int i = 0; i < more.count && !is_idle_mask(call, member.key); i++)
      PUSH(arena, tensors, more.items[i]);
  }
  Names locals = names_for_identifiers(arena);
  const char *parameters = fresh_identifier(&locals, "x");
  KerasStep step = {tensors.count ? tensor_text_of(keras, tensors.items[0]) : "none",
                    .arguments = ""};
  for (int i = 1; i < tensors.count; i++) {
    parameters = with_argument(arena, parameters, fresh_identifier(&locals, "x"));
    step.arguments = with_argument(arena, step.arguments, tensor_text_of(keras, tensors.items[i]));
  }
  bool may_use_mask = tensors.count && !layer->is_operation && !is_class(layer, "Lambda");
  const char *mask = may_use_mask ? mask_of(keras, tensors.items[0]) : NULL;
  if (mask && mask != LOST_MASK) {
    parameters = with_argument(arena, parameters, "mask = none");
    step.arguments = with_argument(arena, step.arguments, arena_format(arena, "mask = %s", mask));
  }
  names_reserve(&locals, "mask");
  if (!layer->gap) {
    layer->gap = fresh_identifier(&keras->identifiers, layer->name);
    describe(keras, call);
    write_gap(keras, layer->gap, parameters,
              layer->is_operation ? "" : declare_weights(keras, layer, &locals));
  }
  if (layer->gap_weights.count)
    step.arguments = with_argument(arena, step.arguments, common_arguments_of(keras, call, true));
  step.function = layer->gap;
  call->gives_list = call->has_later_uses;
  call->variable =
      fresh_identifier(&keras->identifiers, arena_format(arena, "%s_out", layer->name));
  call->mask = mask; // only its code tells whether it passes one on
  if (mask && mask != LOST_MASK) {
    call->mask =
        arena_format(arena, "mask_of(%s%s)", call->variable, call->gives_list ? "[0]" : "");
    call->uses++; // so that it gets its variable
  }
  call->layout = (ChannelLayout){0};
  return step;
}
