#include "compiler/interop/keras/arguments.h"

#include "compiler/interop/keras/classes.h"
#include "compiler/interop/keras/versions.h"
#include "compiler/syntax/program.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

// A key that no file can hold, since JSON's keys are UTF-8.
static const char SPELT[] = "\xff";

// ---- The library ----

static const char *squashed(Arena *arena, const char *name) {
  char *result = arena_allocate(arena, strlen(name) + 1, 1), *end = result;
  for (; *name; name++)
    if (*name != '_') *end++ = (char)tolower((unsigned char)*name);
  return result;
}

void signatures_read(Keras *keras) {
  const Unit *library = library_load(keras->arena);
  keras->signatures.arena = keras->arena;
  for (int i = 0; i < library->declarations.count; i++) {
    Declaration *def = library->declarations.items[i];
    const char *key = squashed(keras->arena, def->name);
    if (def->kind == DECLARATION_DEF && def->bindings.count)
      *table_place(&keras->signatures, key, strlen(key)) = def;
  }
}

const Declaration *signature_of(const Keras *keras, const char *name) {
  const char *key = squashed(keras->arena, name);
  return table_find(&keras->signatures, key, strlen(key));
}

bool has_parameter(const Declaration *def, const char *name) {
  for (int i = 0; i < def->bindings.count; i++)
    if (strcmp(def->bindings.items[i].name, name) == 0) return true;
  return false;
}

const char *helper_def(Keras *keras, Helper helper) {
  static const struct {
    const char *name, *comment, *rest;
  } helpers[] = {
      [HELPER_MASKING] = {"masking", "Zeroes the steps that hold nothing but `mask_value`.",
                          "(x, mask_value) { x * any(x != mask_value, -1, keepdims = true) }"},
      [HELPER_HARD_SIGMOID] = {"old_hard_sigmoid", "Keras 2's is steeper than that of Keras 3.",
                               "(x) { clip(0.2 * x + 0.5, 0, 1) }"},
      [HELPER_SUMMED_PENALTY] = {"summed_over_batch",
                                 "This Keras did not divide an output's penalty by the batch size.",
                                 "(y, penalty) { penalty(y) * batch_rows }"},
      [HELPER_CLIPPED_LOSS] =
          {"without_logits", "This Keras clipped the probabilities, which limits the loss.",
           "(y_true, y_pred, loss) {\n"
           "  loss(y_true, if logits_of(y_pred)[0] == none { y_pred } else { abs(y_pred) })\n}"},
  };
  if (!keras->helpers[helper]) {
    keras->helpers[helper] = fresh_identifier(&keras->identifiers, helpers[helper].name);
    text_add(&keras->import->source, "# %s\ndef %s%s\n\n", helpers[helper].comment,
             keras->helpers[helper], helpers[helper].rest);
  }
  return keras->helpers[helper];
}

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

static bool has_flag_default(const Binding *parameter) {
  const Span *span = parameter->value ? &parameter->value->span : NULL;
  const char *text = span ? span->source->text + span->start : "";
  return strncmp(text, "true", 4) == 0 || strncmp(text, "false", 5) == 0;
}

static void make_flag(json_t *values, const char *key) {
  const json_t *value = json_object_get(values, key);
  if (json_is_number(value) || json_is_null(value))
    json_object_set_new(values, key, json_boolean(!is_nothing(value)));
}

static void normalize_arguments(const Declaration *def, json_t *values) {
  for (int i = 1; def && i < def->bindings.count; i++) {
    const Binding *parameter = &def->bindings.items[i];
    const json_t *value = json_object_get(values, parameter->name);
    const Span *usual = parameter->value ? &parameter->value->span : NULL;
    if (has_flag_default(parameter))
      make_flag(values, parameter->name);
    else if (json_is_boolean(value) && usual &&
             isdigit((unsigned char)usual->source->text[usual->start]))
      json_object_set_new(values, parameter->name, json_integer(json_is_true(value)));
  }
}

void normalize_flags(const Keras *keras, json_t *saved) {
  json_t *config = json_object_get(saved, "config");
  if (*class_of(saved) && json_is_object(config)) {
    normalize_arguments(signature_of(keras, def_name(class_of(saved))), config);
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

static const char *refuse_value(const Phrase *phrase, const char *key, const json_t *value) {
  import_refuse(phrase->keras->import, phrase->place, "%s = %s", key, shown(phrase->keras, value));
  return "none";
}

const char *tensor_text_of(const Keras *keras, KerasTensor tensor) {
  if (!tensor.call->gives_list) return tensor.call->variable;
  return arena_format(keras->arena, "%s[%d]", tensor.call->variable, tensor.index);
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

// Leading axes of one cell go, since one of them may stand for the batch.
static const json_t *array_values(const json_t *value) {
  if (is_among(class_of(value), "__numpy__ __tensor__"))
    value = json_object_get(config_of(value), "value");
  else if (strcmp(json_text_at(value, "type"), "ndarray") == 0)
    value = json_object_get(value, "value");
  else
    return NULL;
  while (json_array_size(value) == 1) value = json_array_get(value, 0);
  return value;
}

static const char *spell_activation(const Phrase *phrase, const json_t *value) {
  const char *name = json_is_string(value) ? json_string_value(value) : "";
  const char *module = json_text_at(value, "module");
  if (strncmp(module, "tensorflow.", strlen("tensorflow.")) == 0) { // as tf.nn.relu
    const char *own = json_text_at(value, "config");
    if (is_among(own, "relu relu6 leaky_relu elu selu gelu sigmoid tanh softplus softsign"))
      return own;
    if (strcmp(own, "swish") == 0) return "silu";
    if (is_among(own, "softmax_v2 log_softmax_v2"))
      return arena_format(phrase->keras->arena, "%.*s", (int)(strlen(own) - strlen("_v2")), own);
  }
  if (is_among(name, "tanh exp")) return name;
  if (strcmp(name, "hard_sigmoid") == 0 && phrase->keras->is_version2)
    return helper_def(phrase->keras, HELPER_HARD_SIGMOID);
  return spell_function(phrase, "activations.model", value);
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
  if (is_among(name, "Zeros zeros Ones ones")) return squashed(import->arena, name);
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
  if (strstr(name, "float")) return "f32";
  if (is_among(name, "int32 int64")) return "i32";
  return strcmp(name, "bool") == 0 ? "bool" : refuse_value(phrase, key, value);
}

const char *spell_value(const Phrase *phrase, const char *key, const json_t *value) {
  Arena *arena = phrase->keras->arena;
  KerasTensor tensor = phrase->network ? tensor_of(phrase->network, value) : (KerasTensor){0};
  if (tensor.call && tensor.call->variable) return tensor_text_of(phrase->keras, tensor);
  if (json_object_get(value, SPELT)) return json_text_at(value, SPELT);
  if (!value || json_is_null(value)) return "none";
  if (json_is_boolean(value)) return json_is_true(value) ? "true" : "false";
  if (json_is_real(value)) return spell_real(arena, phrase->keras->real, json_real_value(value));
  if (json_is_integer(value))
    return is_among(key, "axis axes axis1 axis2 source destination shared_axes attention_axes")
               ? spell_axis(phrase, key, json_integer_value(value))
               : arena_format(arena, "%lld", json_integer_value(value));
  if (json_is_array(value)) return spell_list(phrase, key, value);
  if (array_values(value)) return spell_value(phrase, key, array_values(value));
  if (ends_with(key, "activation")) return spell_activation(phrase, value);
  if (strcmp(key, "activity_regularizer") == 0 && sums_activity_penalties(phrase->keras))
    return arena_format(arena, "%s(penalty = %s)", helper_def(phrase->keras, HELPER_SUMMED_PENALTY),
                        spell_function(phrase, "initializers.model", value));
  if (ends_with(key, "_regularizer") || ends_with(key, "_constraint"))
    return spell_function(phrase, "initializers.model", value);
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
    return is_among(json_string_value(value), "auto sum_over_batch_size mean");
  return is_nothing(value) ||
         is_among(key, "dtype autocast batch_input_shape batch_shape input_length input_dim "
                       "implementation renorm_momentum fused query_shape key_shape value_shape "
                       "fill_mode fill_value ema_momentum jit_compile is_legacy_optimizer fn "
                       "ema_overwrite_frequency rng_type seed");
}

static bool is_default(NumberType real, const Binding *parameter, const char *text) {
  if (!parameter->value) return false;
  Span span = parameter->value->span;
  const char *usual = span.source->text + span.start;
  size_t length = (size_t)(span.end - span.start);
  if (strcmp(text, "linear") == 0 && strncmp(usual, "none", length) == 0) return true;
  char *text_end = NULL, *usual_end = NULL;
  bool are_equal = number_rounded(real, strtod(text, &text_end)) ==
                   number_rounded(real, strtod(usual, &usual_end));
  if (!*text_end && usual_end == usual + length) return are_equal;
  return strlen(text) == length && strncmp(text, usual, length) == 0;
}

static void refuse_leftovers(const Phrase *phrase, const json_t *values) {
  FOR_EACH_MEMBER (member, values) {
    const char *key = member.key;
    const json_t *value = member.value;
    bool is_beyond_us = is_among(key, "data_format stateful") && !is_nothing(value);
    if (!is_immaterial(key, value) &&
        (is_beyond_us || !(has_parameter(phrase->def, key) || is_idle(key, value))))
      refuse_value(phrase, key, value);
  }
}

const char *spell_arguments(const Phrase *phrase, json_t *values) {
  normalize_arguments(phrase->def, values); // for those of the call itself
  refuse_leftovers(phrase, values);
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
    in_order = in_order && spelt && (!parameter->value || i < phrase->positional);
    if (!spelt || (!in_order && is_default(phrase->keras->real, parameter, spelt))) continue;
    text_add(&text, "%s%s%s%s", text.length ? ", " : "", in_order ? "" : parameter->name,
             in_order ? "" : " = ", spelt);
  }
  return text_string(&text);
}

const char *spell_step(const Keras *keras) {
  return keras->resumes ? "step + saved_steps" : "step";
}

const char *with_named(Arena *arena, const char *function, const char *key, const char *value) {
  if (!strchr(function, '(')) return arena_format(arena, "%s(%s = %s)", function, key, value);
  return arena_format(arena, "%.*s, %s = %s)", (int)strlen(function) - 1, function, key, value);
}

const char *spell_function(const Phrase *around, const char *library_file, const json_t *value) {
  Keras *keras = around->keras;
  const char *name = json_is_string(value) ? json_string_value(value) : class_of(value);
  if (strcmp(name, "function") == 0) name = json_text_at(value, "config");
  if (is_among(name, "MeanMetricWrapper LossFunctionWrapper"))
    name = json_text_at(config_of(value), "fn");
  const Declaration *def = signature_of(keras, name);
  bool is_foreign = is_custom(value) && strcmp(json_text_at(value, "module"), "builtins") != 0;
  if (!def || is_foreign || !is_among(def->span.source->path, library_file)) {
    if (!*name || *name == '_') name = "a function written in Python";
    import_refuse(keras->import, around->place, "the library has no match for %s", name);
    return "none";
  }
  bool is_schedule = strcmp(def->bindings.items[0].name, "step") == 0;
  bool sees_examples = !is_among(def->span.source->path, "initializers.model");
  Phrase phrase = {keras, NULL, around->place, def, -sees_examples, 0, !is_schedule};
  json_t *values = editable(keras, config_of(value));
  if (has_parameter(def, "negative_slope")) rename_key(values, "alpha", "negative_slope");
  const char *arguments = spell_arguments(&phrase, values);
  if (is_schedule)
    return arena_format(keras->arena, "%s(%s, %s)", def->name, spell_step(keras), arguments);
  return *arguments ? arena_format(keras->arena, "%s(%s)", def->name, arguments) : def->name;
}
