// What `x + y`, `x[:, 0]`, keras.ops and tf.* leave in a Functional model. Their axes and shapes
// count the batch.
#include "compiler/interop/keras/classes.h"
#include "compiler/interop/keras/step.h"

// These see every cell, or every example, by itself. The names are the library's.
static const char CELLWISE[] =
    "add subtract multiply divide floor_divide mod power matmul negative maximum minimum clip "
    "where equal not_equal less less_equal greater greater_equal logical_and logical_or "
    "logical_xor logical_not abs absolute sign floor ceil round square sqrt rsqrt reciprocal exp "
    "expm1 log log1p log2 log10 sin cos tan sinh cosh tanh arcsin arccos arctan arctan2 erf relu "
    "relu6 leaky_relu elu selu celu gelu silu swish hard_silu hard_sigmoid sigmoid log_sigmoid "
    "softplus softsign softmax log_softmax normalize stop_gradient cast zeros_like ones_like "
    "swapaxes moveaxis linear divide_no_nan";
// Without an axis these would span the batch.
static const char ALONG_AN_AXIS[] =
    "sum mean max min prod var std any all argmax argmin logsumexp cumsum cumprod flip roll "
    "repeat expand_dims squeeze concatenate stack split unstack norm";

bool is_operation(const KerasLayer *layer) {
  if (is_among(layer->class, "TFOpLambda SlicingOpLambda")) return true;
  if (layer->network || is_class(layer, "InputLayer")) return false;
  const char *module = json_text_at(layer->serialized, "module");
  if (*module) return strncmp(module, "keras.src.ops.", 14) == 0;
  return !json_object_get(layer->config, "trainable") &&
         !(json_object_get(layer->config, "dtype") && layer_kind(layer->class));
}

static const char *library_name(const Keras *keras, const KerasLayer *layer) {
  static const char *const renamed[][2] = {{"TrueDivide", "divide"},
                                           {"truediv", "divide"},
                                           {"pow", "power"},
                                           {"Amax", "max"},
                                           {"Amin", "min"},
                                           {"concat", "concatenate"},
                                           {"variance", "var"},
                                           {"clip_by_value", "clip"},
                                           {"ConvertToTensor", "linear"},
                                           {"identity", "linear"},
                                           {"convert_to_tensor", "linear"},
                                           {"floordiv", "floor_divide"}};
  const char *name = layer->class, *function = json_text_at(layer->config, "function");
  if (*function) name = strrchr(function, '.') ? strrchr(function, '.') + 1 : function;
  if (strncmp(name, "reduce_", 7) == 0) name += 7;
  for (int i = 0; i < COUNT_OF(renamed); i++)
    if (strcmp(name, renamed[i][0]) == 0) return renamed[i][1];
  const Declaration *def = signature_of(keras, name);
  return def ? def->name : name;
}

// ---- Indexing ----

// NULL for what is not a plain index, slice, `...` or None.
static const char *spell_subscript(Arena *arena, const json_t *item) {
  if (json_is_integer(item)) return arena_format(arena, "%lld", json_integer_value(item));
  if (json_is_null(item)) return "none";
  if (is_among(class_of(item), "__ellipsis__")) return "...";
  const json_t *slice = *class_of(item) ? config_of(item) : item;
  if (!json_object_get(slice, "stop")) return NULL;
  const char *parts[] = {"start", "stop", "step"};
  for (int i = 0; i < COUNT_OF(parts); i++) {
    const json_t *bound = json_object_get(slice, parts[i]);
    if (!json_is_integer(bound) && !json_is_null(bound)) return NULL;
    parts[i] = json_is_null(bound) ? "" : spell_subscript(arena, bound);
  }
  return arena_format(arena, "%s:%s%s%s", parts[0], parts[1], *parts[2] ? ":" : "", parts[2]);
}

static KerasStep index_step(const Phrase *phrase, const KerasCall *call) {
  Arena *arena = phrase->keras->arena;
  const json_t *key = json_array_get(call->positional, 1);
  if (!key) key = json_object_get(call->named, "slice_spec");
  if (!json_is_array(key)) key = keep(phrase->keras, json_pack("[O?]", key));
  Text text = {.arena = arena};
  for (size_t i = 0; i < json_array_size(key); i++) {
    const char *subscript = spell_subscript(arena, json_array_get(key, i));
    if (!subscript || (i == 0 && !is_among(subscript, ": ..."))) {
      import_refuse(phrase->keras->import, phrase->place, "%s",
                    subscript ? "it picks from the batch" : "its index is computed");
      break;
    }
    if (i || *subscript == '.') text_add(&text, "%s%s", text.length ? ", " : "", subscript);
  }
  const char *base = spell_value(phrase, "x", json_array_get(call->positional, 0));
  return (KerasStep){.subject =
                         text.length ? arena_format(arena, "%s[%s]", base, text.bytes) : base};
}

// ---- Functions ----

// Takes the batch's item off a list, if it is one of those that leave the batch alone.
static bool drop_batch(const Phrase *phrase, json_t *values, const char *key,
                       const char *harmless) {
  json_t *list = json_object_get(values, key);
  Phrase literal = *phrase;
  literal.axis_shift = 0;
  const char *first =
      json_array_size(list) ? spell_value(&literal, "", json_array_get(list, 0)) : "?";
  if (strcmp(first, harmless) != 0 && strcmp(first, "none") != 0) return false;
  json_object_set_new(values, key, list = json_copy(list));
  return json_array_remove(list, 0) == 0;
}

static bool leaves_batch_alone(const Phrase *phrase, json_t *values) {
  static const char *const shaped[][3] = {{"reshape", "newshape", "-1"},
                                          {"transpose", "axes", "0"},
                                          {"tile", "repeats", "1"},
                                          {"pad", "pad_width", "[0, 0]"}};
  const char *name = phrase->def->name;
  for (int i = 0; i < COUNT_OF(shaped); i++)
    if (strcmp(name, shaped[i][0]) == 0)
      return drop_batch(phrase, values, shaped[i][1], shaped[i][2]);
  const json_t *axis = json_object_get(values, "axis");
  return is_among(name, CELLWISE) || (axis && !json_is_null(axis));
}

static json_t *gather_arguments(Phrase *phrase, const KerasCall *call) {
  static const char *const tensorflow_names[][2] = {{"y", "x2"},
                                                    {"b", "x2"},
                                                    {"clip_value_min", "x_min"},
                                                    {"perm", "axes"},
                                                    {"shape", "newshape"},
                                                    {"clip_value_max", "x_max"},
                                                    {"multiples", "repeats"},
                                                    {"paddings", "pad_width"},
                                                    {"num_or_size_splits", "indices_or_sections"}};
  json_t *values = editable(phrase->keras, call->layer->config);
  json_object_del(values, "function");
  if (json_object_get(values, "trainable") || strcmp(phrase->def->name, "linear") == 0)
    json_object_del(values, "dtype"); // the layer's own
  json_object_update(values, (json_t *)call->named);
  for (int i = 0; i < COUNT_OF(tensorflow_names) && phrase->keras->is_version2; i++)
    rename_key(values, tensorflow_names[i][0], tensorflow_names[i][1]);
  if (has_parameter(phrase->def, "negative_slope")) rename_key(values, "alpha", "negative_slope");
  for (size_t i = 0; i < json_array_size(call->positional); i++) {
    const char *key = (int)i < phrase->def->bindings.count ? phrase->def->bindings.items[i].name
                                                           : "a further argument";
    json_object_set(values, key, json_array_get(call->positional, i));
  }
  if (json_is_null(json_object_get(values, "constant_values")))
    json_object_del(values, "constant_values");
  if (*json_text_at(values, "mode")) // TensorFlow's are in capitals
    json_object_set_new(
        values, "mode",
        json_string(snake_case(phrase->keras->arena, json_text_at(values, "mode"))));
  if (json_object_get(values, "x2")) phrase->positional = 2;
  if (phrase->keras->is_version2 && json_is_array(json_object_get(values, "indices_or_sections")))
    rename_key(values, "indices_or_sections", "sizes"); // where the library takes places
  return values;
}

// A term of the loss may reduce the whole batch, which an output may not.
static bool reduces_batch(const KerasCall *call, const char *name, const json_t *values) {
  const json_t *axis = json_object_get(values, "axis");
  return call->is_for_terms && is_among(name, "mean sum") && (!axis || json_is_null(axis)) &&
         is_nothing(json_object_get(values, "keepdims"));
}

static KerasStep batch_reduction(Arena *arena, KerasCall *call, const char *name,
                                 const char *subject) {
  if (call->is_scalar) return (KerasStep){.subject = subject};
  call->is_scalar = true;
  return (KerasStep){.subject = arena_format(arena, "batch_mean(%s(%s))%s", name, subject,
                                             strcmp(name, "sum") == 0 ? " * batch_rows" : "")};
}

KerasStep operation_step(Keras *keras, const Network *network, KerasCall *call) {
  const KerasLayer *layer = call->layer;
  Phrase phrase = {keras, network, layer->place, .axis_shift = -1};
  if (is_among(layer->class, "GetItem SlicingOpLambda")) return index_step(&phrase, call);
  const char *name = library_name(keras, layer);
  bool squares = strcmp(name, "squared_difference") == 0; // as in Keras's losses
  if (squares) name = "subtract";
  phrase.def = signature_of(keras, name);
  if (!phrase.def || !(is_among(name, CELLWISE) || is_among(name, ALONG_AN_AXIS) ||
                       is_among(name, "reshape transpose tile pad"))) {
    import_refuse(keras->import, layer->place, "the operation %s cannot be imported", name);
    return (KerasStep){.subject = "none"};
  }
  json_t *values = gather_arguments(&phrase, call);
  call->gives_list = is_among(name, "split unstack");
  call->is_scalar = true;
  for (int i = 0; i < call->reads.count; i++) call->is_scalar &= call->reads.items[i]->is_scalar;
  const char *first = phrase.def->bindings.items[0].name;
  const char *subject = spell_value(&phrase, first, json_object_get(values, first));
  if (reduces_batch(call, name, values)) return batch_reduction(keras->arena, call, name, subject);
  if (!leaves_batch_alone(&phrase, values))
    import_refuse(keras->import, layer->place, "it works across the batch");
  const char *arguments = spell_arguments(&phrase, values);
  if (squares)
    return (KerasStep){.subject =
                           arena_format(keras->arena, "square(%s - %s)", subject, arguments)};
  return (KerasStep){subject, name, arguments, false};
}
