#include "compiler/interop/keras/arguments.h"

#include "compiler/interop/keras/classes.h"
#include "compiler/interop/keras/gaps.h"
#include "compiler/interop/keras/operations.h"
#include "compiler/interop/keras/versions.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

// A key that no file can hold, since JSON's keys are UTF-8.
static const char SPELT[] = "\xff";

// ---- Editing ----

json_t *editable(const Keras *keras, const json_t *object) {
  return keep(keras, json_is_object(object) ? json_copy((json_t *)object) : json_object());
}

void set_spelt(json_t *values, const char *key, const char *text) {
  json_t *wrapper = json_object();
  json_object_set_new_nocheck(wrapper, SPELT, json_string_nocheck(text));
  json_object_set_new(values, key, wrapper);
}

void rename_key(json_t *values, const char *from, const char *to) {
  if (!json_object_get(values, from)) return;
  json_object_set(values, to, json_object_get(values, from));
  json_object_del(values, from);
}

void remove_keys(Arena *arena, json_t *values, const char *keys) {
  char *rest = arena_format(arena, "%s", keys);
  for (const char *key = NULL; (key = strsep(&rest, " "));) json_object_del(values, key);
}

static void make_flag(json_t *values, const char *key) {
  const json_t *value = json_object_get(values, key);
  if (json_is_number(value) || json_is_null(value))
    json_object_set_new(values, key, json_boolean(!is_nothing(value)));
}

static void normalize_arguments(Arena *arena, const Declaration *def, json_t *values) {
  for (int i = 1; def && i < def->bindings.count; i++) {
    const char *name = def->bindings.items[i].name, *usual = default_of(arena, def, name);
    const json_t *value = json_object_get(values, name);
    if (is_among(usual, "true false"))
      make_flag(values, name);
    else if (json_is_boolean(value) && isdigit((unsigned char)*usual))
      json_object_set_new(values, name, json_integer(json_is_true(value)));
  }
}

void normalize_flags(const Keras *keras, json_t *saved) {
  json_t *config = json_object_get(saved, "config");
  if (*class_of(saved) && json_is_object(config)) {
    normalize_arguments(keras->arena, signature_of(keras, def_name(class_of(saved))), config);
    make_flag(config, "trainable");
  }
  if (json_is_number(json_object_get(saved, "training"))) make_flag(saved, "training");
  for (size_t i = 0; i < json_array_size(saved); i++)
    normalize_flags(keras, json_array_get(saved, i));
  FOR_EACH_MEMBER (member, saved) normalize_flags(keras, member.value);
}

// ---- Values ----

static const char *shown(const Keras *keras, const json_t *value) {
  if (*class_of(value)) return class_of(value);
  AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY);
  return arena_format(keras->arena, "%.80s", text ? text : "?");
}

static const char *function_name(const json_t *value) {
  const char *name = json_is_string(value) ? json_string_value(value) : class_of(value);
  if (strcmp(name, "function") == 0) return json_text_at(value, "config");
  return is_among(name, "MeanMetricWrapper LossFunctionWrapper")
             ? json_text_at(config_of(value), "fn")
             : name;
}

static const char *refuse_value(const Phrase *phrase, const char *key, const json_t *value) {
  import_refuse(phrase->keras->import, phrase->place, "%s = %s", key, shown(phrase->keras, value));
  return "none";
}

// Spells a tensor as a def that takes that layout needs it.
static const char *tensor_text_in(const Keras *keras, KerasTensor tensor, ChannelLayout layout) {
  const char *text = tensor.call->variable;
  if (tensor.call->gives_list) text = arena_format(keras->arena, "%s[%d]", text, tensor.index);
  int rank = tensor.call->layout.rank;
  bool is_any = rank && layout.rank == ANY_RANK && !tensor.call->gives_list &&
                layout.has_time == tensor.call->layout.has_time;
  if (rank == layout.rank || is_any) return text;
  if (rank) text = arena_format(keras->arena, "moveaxis(%s, -1, %d)", text, -rank - 1);
  int channels = layout.rank == ANY_RANK ? layout.has_time : -layout.rank - 1;
  return layout.rank ? arena_format(keras->arena, "moveaxis(%s, %d, -1)", text, channels) : text;
}

const char *tensor_text_of(const Keras *keras, KerasTensor tensor) {
  return tensor_text_in(keras, tensor, (ChannelLayout){0});
}

static const char *spell_real(Arena *arena, NumberType real, double value) {
  const char *literal = float_literal(arena, real, value);
  double divisor = round(1 / value);
  bool is_fraction = strlen(literal) > 9 && divisor > 1 && fabs(value * divisor - 1) < 1e-12;
  return is_fraction ? arena_format(arena, "1 / %.0f", divisor) : literal;
}

static const char *spell_axis(const Phrase *phrase, const char *key, json_int_t axis) {
  if (axis >= 0 && (axis += phrase->axis_shift) < 0)
    import_refuse(phrase->keras->import, phrase->place, "%s = 0, which is across the batch", key);
  return arena_format(phrase->keras->arena, "%lld", axis);
}

static const char *spell_list(const Phrase *phrase, const char *key, const json_t *list) {
  const json_t *first = json_array_get(list, 0);
  bool one_will_do = json_is_integer(first) &&
                     (is_among(key, "kernel_size strides dilation_rate pool_size size") ||
                      (json_array_size(list) == 1 && strcmp(key, "axis") == 0));
  Text text = {.arena = phrase->keras->arena};
  for (size_t i = 0; i < json_array_size(list); i++) {
    text_add(&text, "%s%s", i ? ", " : "", spell_value(phrase, key, json_array_get(list, i)));
    one_will_do = one_will_do && json_equal(first, json_array_get(list, i));
  }
  return one_will_do ? arena_format(text.arena, "%.*s", (int)strcspn(text.bytes, ","), text.bytes)
                     : arena_format(text.arena, "[%s]", text_string(&text));
}

// Leading axes of one element go, since one of them may stand for the batch.
static const json_t *array_values(const json_t *value, int kept_rank) {
  if (is_among(class_of(value), "__numpy__ __tensor__"))
    value = json_object_get(config_of(value), "value");
  else if (strcmp(json_text_at(value, "type"), "ndarray") == 0)
    value = json_object_get(value, "value");
  else
    return NULL;
  int rank = 0;
  for (const json_t *item = value; json_is_array(item); item = json_array_get(item, 0)) rank++;
  for (; rank > kept_rank && json_array_size(value) == 1; rank--) value = json_array_get(value, 0);
  return value;
}

// A function of keras.ops or of TensorFlow, such as tf.nn.relu, or NULL.
static const char *spell_elementwise(const Phrase *phrase, const json_t *value) {
  const char *module = json_text_at(value, "module"), *name = json_text_at(value, "config");
  bool is_keras_op = strncmp(module, "keras.", 6) == 0 && strstr(module, ".ops");
  if (is_keras_op && strcmp(name, "gelu") == 0) return "gelu(approximate = true)";
  if (json_is_string(value) || strcmp(module, "builtins") == 0) // which is all that Keras 2 tells
    name = json_is_string(value) ? json_string_value(value) : name;
  else if (!is_keras_op && strncmp(module, "tensorflow.", strlen("tensorflow.")) != 0)
    return NULL;
  if (strcmp(name, "hard_sigmoid") == 0 && phrase->keras->is_version2)
    return use_def_named(phrase->keras, "old_hard_sigmoid");
  return elementwise_function(phrase->keras, name);
}

static const char *spell_activation(const Phrase *phrase, const json_t *value) {
  Keras *keras = phrase->keras;
  int refusals = keras->import->refusals.count;
  const char *text = spell_elementwise(phrase, value);
  if (!text) text = spell_function(phrase, "activations.model", value);
  if (turns_into_gap(keras, refusals)) return function_gap(keras, function_name(value));
  if (strcmp(class_of(value), "PReLU") == 0) text = with_named(keras->arena, text, "name", "\"\"");
  // Even with channels first, Keras takes the last axis.
  bool has_axis = is_among(text, "softmax log_softmax sparsemax glu");
  if (phrase->layout.rank && strstr(text, "max(")) refuse_value(phrase, "activation", value);
  return phrase->layout.rank && has_axis ? with_named(keras->arena, text, "axis", "-2") : text;
}

// It matters only in training.
static const char *spell_governor(const Phrase *phrase, const char *key, const json_t *value) {
  Keras *keras = phrase->keras;
  int refusals = keras->import->refusals.count;
  const char *text = spell_function(phrase, "initializers.model", value);
  if (refuse_only_training(keras, refusals)) return "none";
  if (strcmp(key, "activity_regularizer") != 0 || !sums_activity_penalties(keras)) return text;
  return arena_format(keras->arena, "%s(penalty = %s)", use_def_named(keras, "summed_over_batch"),
                      text);
}

// The weights are there already, so an initializer that cannot be spelt is no obstacle.
static const char *spell_initializer(const Phrase *phrase, const char *key, const json_t *value) {
  static const char *const usual[][2] = {
      {"variance_scaling(mode = \"fan_avg\", distribution = \"uniform\")", "glorot_uniform"},
      {"variance_scaling(mode = \"fan_avg\")", "glorot_normal"},
      {"variance_scaling(scale = 2.0, distribution = \"uniform\")", "he_uniform"},
      {"variance_scaling(scale = 2.0)", "he_normal"},
      {"random_uniform(minval = -0.05, maxval = 0.05)", "\"uniform\""},
      {"random_uniform", "random_uniform(maxval = 1.0)"},
      {"random_normal", "random_normal(stddev = 1.0)"}};
  Import *import = phrase->keras->import;
  const char *name = json_is_string(value) ? json_string_value(value) : class_of(value);
  if (is_among(name, "Zeros zeros Ones ones")) return snake_case(import->arena, name);
  int refusals = import->refusals.count;
  const char *text = spell_function(phrase, "initializers.model", value);
  if (import->refusals.count > refusals || strlen(text) > 200) {
    import->refusals.count = refusals;
    import_note(import, "%s: the %s is left out, which matters only without --weights",
                phrase->place, key);
    return NULL;
  }
  for (int i = 0; i < COUNT_OF(usual); i++)
    if (strcmp(text, usual[i][0]) == 0) return usual[i][1];
  return text;
}

static const char *spell_type(const Phrase *phrase, const char *key, const json_t *value) {
  const char *name = json_is_string(value) ? json_string_value(value) : "";
  note_rounding(phrase->keras, name);
  if (strstr(name, "float")) return "f32";
  if (is_among(name, "int32 int64")) return "i32";
  return strcmp(name, "bool") == 0 ? "bool" : refuse_value(phrase, key, value);
}

const char *spell_value(const Phrase *phrase, const char *key, const json_t *value) {
  Arena *arena = phrase->keras->arena;
  KerasTensor tensor = phrase->network ? tensor_of(phrase->network, value) : (KerasTensor){0};
  if (tensor.call && tensor.call->variable)
    return tensor_text_in(phrase->keras, tensor,
                          ends_with(key, "mask") ? (ChannelLayout){0} : phrase->layout);
  if (json_object_get(value, SPELT)) return json_text_at(value, SPELT);
  if (!value || json_is_null(value)) return "none";
  if (json_is_boolean(value)) return json_is_true(value) ? "true" : "false";
  if (json_is_real(value)) return spell_real(arena, phrase->keras->real, json_real_value(value));
  if (json_is_integer(value))
    return is_among(key, "axis axes axis1 axis2 axisa axisb axisc source destination shared_axes "
                         "attention_axes")
               ? spell_axis(phrase, key, json_integer_value(value))
               : arena_format(arena, "%lld", json_integer_value(value));
  if (json_is_array(value)) return spell_list(phrase, key, value);
  const json_t *constant = array_values(value, phrase->kept_rank);
  if (constant) return spell_value(phrase, key, constant);
  if (ends_with(key, "activation")) return spell_activation(phrase, value);
  if (ends_with(key, "_regularizer") || ends_with(key, "_constraint"))
    return spell_governor(phrase, key, value);
  if (strcmp(key, "learning_rate") == 0) return spell_function(phrase, "training.model", value);
  if (strcmp(key, "dtype") == 0) return spell_type(phrase, key, value);
  return json_is_string(value) ? quoted(arena, json_string_value(value))
                               : refuse_value(phrase, key, value);
}

// ---- Arguments ----

// What changes no number that tfcc computes.
static bool is_immaterial(const char *key, const json_t *value) {
  if (strcmp(key, "data_format") == 0)
    return !json_is_string(value) || strcmp(json_string_value(value), "channels_last") == 0;
  return is_among(key, "name trainable unroll synchronized");
}

// The same, but only where the def has no such parameter.
static bool is_idle(const char *key, const json_t *value) {
  if (strcmp(key, "reduction") == 0 && json_is_string(value))
    return is_among(json_string_value(value),
                    "auto sum_over_batch_size mean mean_with_sample_weight");
  return is_nothing(value) ||
         is_among(key,
                  "dtype autocast batch_input_shape batch_shape input_length input_dim "
                  "implementation renorm_momentum fused query_shape key_shape value_shape "
                  "fill_mode fill_value ema_momentum jit_compile is_legacy_optimizer fn "
                  "ema_overwrite_frequency rng_type seed loss_scale_factor flash_attention "
                  "use_cudnn robust_masking softmax_robust_masking sparse sorted stable is_stable "
                  "assume_unique output_type out_type use_cudnn_on_gpu num num_labels");
}

static bool is_default(const Phrase *phrase, const char *key, const char *text) {
  const char *usual = default_of(phrase->keras->arena, phrase->def, key);
  if (!*usual) return false;
  if (strcmp(text, "linear") == 0 && strcmp(usual, "none") == 0) return true;
  char *text_end = NULL, *usual_end = NULL;
  NumberType real = phrase->keras->real;
  bool are_equal = number_rounded(real, strtod(text, &text_end)) ==
                   number_rounded(real, strtod(usual, &usual_end));
  return !*text_end && !*usual_end ? are_equal : strcmp(text, usual) == 0;
}

static bool is_left_over(const Declaration *def, const char *key, const json_t *value) {
  if (is_immaterial(key, value)) return false;
  return strcmp(key, "data_format") == 0 || !(has_parameter(def, key) || is_idle(key, value));
}

bool takes_all(const Declaration *def, const json_t *values) {
  FOR_EACH_MEMBER (member, values)
    if (is_left_over(def, member.key, member.value)) return false;
  return true;
}

const char *spell_arguments(const Phrase *phrase, json_t *values) {
  normalize_arguments(phrase->keras->arena, phrase->def, values); // for those of the call itself
  FOR_EACH_MEMBER (member, values)
    if (is_left_over(phrase->def, member.key, member.value))
      refuse_value(phrase, member.key, member.value);
  Text text = {.arena = phrase->keras->arena};
  bool in_order = !phrase->waits;
  for (int i = 1; i < phrase->def->bindings.count; i++) {
    const Binding *parameter = &phrase->def->bindings.items[i];
    const json_t *value = json_object_get(values, parameter->name);
    const char *spelt = NULL;
    if (value && !is_immaterial(parameter->name, value))
      spelt = !ends_with(parameter->name, "_initializer")
                  ? spell_value(phrase, parameter->name, value)
              : json_is_null(value) ? NULL
                                    : spell_initializer(phrase, parameter->name, value);
    if (!value && !parameter->value && !phrase->waits)
      import_refuse(phrase->keras->import, phrase->place, "the file lacks its argument %s",
                    parameter->name);
    in_order = in_order && spelt && (!parameter->value || i < phrase->positional);
    if (!spelt || (!in_order && is_default(phrase, parameter->name, spelt))) continue;
    text_add(&text, "%s%s%s%s", text.length ? ", " : "", in_order ? "" : parameter->name,
             in_order ? "" : " = ", spelt);
  }
  return text_string(&text);
}

const char *spell_step(const Keras *keras) {
  return keras->resumes ? "step + saved_steps" : "step";
}

// Keras's schedules count batches, where `step` counts updates.
static const char *spell_batches(const Keras *keras) {
  int64_t steps = json_integer_at(config_of(keras->optimizer), "gradient_accumulation_steps");
  return steps > 1 ? arena_format(keras->arena, "(%s + 1) * %lld - 1", spell_step(keras),
                                  (long long)steps)
                   : spell_step(keras);
}

const char *with_argument(Arena *arena, const char *arguments, const char *more) {
  return !*more ? arguments : *arguments ? arena_format(arena, "%s, %s", arguments, more) : more;
}

const char *with_named(Arena *arena, const char *function, const char *key, const char *value) {
  if (!strchr(function, '(')) return arena_format(arena, "%s(%s = %s)", function, key, value);
  return arena_format(arena, "%.*s, %s = %s)", (int)strlen(function) - 1, function, key, value);
}

// Older files give only the name of a function, also of one that the user wrote.
static bool is_users_own(const Keras *keras, const Declaration *def, const json_t *value) {
  if (is_custom(value) && strcmp(json_text_at(value, "module"), "builtins") != 0) return true;
  if (keras->is_version2 && is_among(def->name, "dice tversky ctc")) return true;
  const Binding *third = def->bindings.count > 2 ? &def->bindings.items[2] : NULL;
  return third && !third->value && !json_object_get(config_of(value), third->name);
}

const char *spell_function(const Phrase *around, const char *files, const json_t *value) {
  Keras *keras = around->keras;
  const char *name = function_name(value);
  const Declaration *def = signature_of(keras, name);
  if (!def || !is_among(def->span.source->path, files) || is_users_own(keras, def, value)) {
    if (!*name || *name == '_') name = "a function written in Python";
    import_refuse(keras->import, around->place, "the library has no match for %s", name);
    return "none";
  }
  bool is_schedule = strcmp(def->bindings.items[0].name, "step") == 0;
  bool sees_examples = !is_among(def->span.source->path, "initializers.model");
  Phrase phrase = {keras,          NULL, around->place, def,
                   -sees_examples, 0,    !is_schedule,  .kept_rank = 1};
  json_t *values = editable(keras, config_of(value));
  if (has_parameter(def, "negative_slope")) rename_key(values, "alpha", "negative_slope");
  const char *arguments = spell_arguments(&phrase, values);
  name = use_def(keras, def);
  if (is_schedule)
    return arena_format(keras->arena, "%s(%s, %s)", name, spell_batches(keras), arguments);
  return *arguments ? arena_format(keras->arena, "%s(%s)", name, arguments) : name;
}
