// How constants appear in the model: as literals, as params and states, or inside a layer.
#include "compiler/interop/onnx/tensor/tensor.h"

#include "compiler/interop/spelling.h"

#include <inttypes.h>
#include <math.h>

enum { LONGEST_LITERAL = 8 };

const char *number_literal(Translator *t, NumberType type, double value) {
  if (isnan(value)) return "nan";
  if (type_is_float(type) && value != 0 && isfinite(value) &&
      ((float)value == 0 || isinf((float)value)))
    t->f64_need = FORMAT(t, "the number %g does not fit in f32", value);
  if (type == NUMBER_F64) return float_literal(t->arena, type, value);
  // Attributes are f32, and a file that computes in f64 takes them with all their digits.
  if (type_is_float(type))
    return float_literal(t->arena, t->has_f64 ? NUMBER_F64 : NUMBER_F32, (float)value);
  if (type == NUMBER_BOOL) return value != 0 ? "true" : "false";
  if (value < INT32_MIN || value > INT32_MAX)
    step_refuse(t, "the integer %.0f does not fit in 32 bits", value);
  return FORMAT(t, "%" PRId64, (int64_t)value);
}

// ---- Names ----

// PyTorch calls a node "/layer1/layer1.0/conv1/Conv", and its module "layer1.0.conv1".
static const char *module_name(Translator *t) {
  const OnnxNode *node = t->step.node;
  if (!node) return "constant";
  if (*node->name != '/' || !strchr(node->name + 1, '/'))
    return *node->name ? node->name + (*node->name == '/') : node->kind;
  Text name = {.arena = t->arena};
  for (const char *part = node->name + 1, *end = NULL; (end = strchr(part, '/')); part = end + 1) {
    size_t length = (size_t)(end - part);
    bool is_repeated = strncmp(part, end + 1, length) == 0 && end[1 + length] == '.';
    if (!is_repeated) text_add(&name, "%s%.*s", name.length ? "." : "", (int)length, part);
  }
  return text_string(&name);
}

static const char *layer_name(Translator *t, const LayerWeight *weights) {
  for (; weights->name; weights++) {
    if (!weights->value || !weights->value->provenance) continue;
    const char *name = weights->value->provenance->name, *dot = strrchr(name, '.');
    if (dot && (strcmp(dot, ".weight") == 0 || strcmp(dot, ".bias") == 0))
      return FORMAT(t, "%.*s", (int)(dot - name), name);
  }
  return module_name(t);
}

// ---- Weights ----

static bool same_weights(const WeightSet *a, const WeightSet *b) {
  for (int i = 0; i < a->weights.count; i++)
    if (!arrays_are_equal(&a->weights.items[i].array, &b->weights.items[i].array)) return false;
  return true;
}

static bool is_statistic(const LayerWeight *weight) {
  return weight->name && strstr(weight->name, "moving_");
}

static bool is_fixed(const LayerWeight *weight) {
  return weight->value && !is_statistic(weight) &&
         (!weight->value->provenance || weight->value->provenance->role == STORED_AS_CONSTANT);
}

// PyTorch's exporters then give the weights a new name, or the node that of the normalization.
static bool is_folded(const Translator *t, const Provenance *source) {
  const OnnxNode *node = t->step.node;
  return strstr(source->name, "onnx::Conv") ||
         (node && t->exporter == EXPORTER_DYNAMO && strstr(node->outputs.items[0], "getitem") &&
          (strstr(node->kind, "Conv") || strstr(node->kind, "Gemm")));
}

// Nodes that use the same constants in the same way go on sharing them. If all those are as uniform
// as in a new layer, and the exporter merges such, that is no sign of sharing.
static const WeightSet *weight_set(Translator *t, const char *name, const LayerWeight *weights,
                                   int count, bool is_trained) {
  WeightSet *set = NEW(t->arena, WeightSet);
  *set = (WeightSet){name, .first_user = t->step.node};
  Text key = {.arena = t->arena};
  bool has_fixed = false, is_merged = true;
  for (int i = 0; i < count; i++) has_fixed |= is_fixed(&weights[i]);
  for (int i = 0; i < count; i++) {
    const Tensor *value = weights[i].value;
    if (!value) continue;
    Provenance *source = value->provenance;
    NumberType type = value->type == NUMBER_F64    ? NUMBER_F64
                      : type_is_float(value->type) ? NUMBER_F32
                                                   : NUMBER_I32;
    PUSH(t->arena, set->weights,
         (ScriptWeight){weights[i].name, *value->known, type, source,
                        is_trained && !is_statistic(&weights[i]) && !is_fixed(&weights[i]),
                        .is_folded = source && is_folded(t, source),
                        .has_fixed_fellow = has_fixed});
    text_add(&key, "%s %p %d %s,", weights[i].name ? weights[i].name : "",
             source ? (const void *)source->name : NULL, type, shape_text(t->arena, &value->shape));
    is_merged &= source ? source->may_be_merged && source->is_uniform : weights[i].name != NULL;
  }
  if (is_merged) text_add(&key, "%p", set->first_user);
  void **place = table_place(&t->weight_sets, text_string(&key), key.length);
  if (!*place || !same_weights(*place, set)) *place = set;
  WeightSet *found = *place;
  for (int i = 0; found->first_user != set->first_user && i < found->weights.count; i++)
    found->weights.items[i].is_shared = true;
  return found;
}

const Term *layer_term_ending(Translator *t, const Term *call, const LayerWeight *weights,
                              const char *ending) {
  int count = 0;
  bool is_frozen = true;
  for (; weights[count].name; count++) {
    const Tensor *value = weights[count].value;
    is_frozen &= !value || is_fixed(&weights[count]);
    if (value && (!type_is_float(value->type) || !shape_size(&value->shape)))
      step_refuse(t, "its %s is %s", weights[count].name, tensor_describe(t, value));
  }
  Term layer = *call;
  if (is_frozen)
    layer.pattern =
        FORMAT(t, "%.*s, trainable = false)", (int)strlen(call->pattern) - 1, call->pattern);
  layer.weights =
      weight_set(t, FORMAT(t, "%s%s", layer_name(t, weights), ending), weights, count, true);
  return script_add(&t->script, layer);
}

const Term *layer_term(Translator *t, const Term *call, const LayerWeight *weights) {
  return layer_term_ending(t, call, weights, "");
}

static const Term *declared_as(Translator *t, const Tensor *x, bool is_param) {
  const char *name = x->provenance ? x->provenance->name : FORMAT(t, "%s.constant", module_name(t));
  const char *first = FORMAT(t, type_is_float(x->type) ? "zeros(%s)" : "zeros(%s, i32)",
                             shape_text(t->arena, &x->shape));
  const Term *term = script_add(
      &t->script, (Term){.kind = is_param ? TERM_PARAM : TERM_STATE,
                         .pattern = first,
                         .weights = weight_set(t, name, &(LayerWeight){.value = x}, 1, is_param)});
  return x->type == NUMBER_BOOL ? TERM(t, "$0 != 0", term) : term;
}

static const Term *declared_term(Translator *t, const Tensor *x) {
  return declared_as(t, x, tensor_is_learned(x) && (x->provenance->role || !constant_is_mask(x)));
}

const Tensor *constant_as_param(Translator *t, const Tensor *x) {
  Tensor *y = tensor_like(t, x, &x->shape, declared_as(t, x, true),
                          axes_of_set(axes_between(0, x->shape.rank)));
  y->stored = x;
  return y;
}

// ---- Literals ----

static const char *nested_literal(Translator *t, const Tensor *x, int axis, const double **values) {
  if (axis == x->shape.rank) return number_literal(t, x->type, *(*values)++);
  Text text = {.arena = t->arena};
  for (int64_t i = 0; i < x->shape.extents[axis]; i++)
    text_add(&text, "%s%s", i ? ", " : "", nested_literal(t, x, axis + 1, values));
  return FORMAT(t, "[%s]", text.bytes);
}

// "iota([128]) + 2" for positions that count up evenly, or NULL.
static const char *progression_literal(Translator *t, const Tensor *x, const double *values) {
  int64_t size = shape_size(&x->shape);
  double step = values[1] - values[0];
  for (int64_t i = 0; i < size; i++)
    if (values[i] != values[0] + step * (double)i || fabs(values[i]) > 0x1p30) return NULL;
  const char *text = FORMAT(t, "iota(%s)", shape_text(t->arena, &x->shape));
  if (step != 1) text = FORMAT(t, "%.0f * %s", step, text);
  return values[0] == 0 ? text : FORMAT(t, "%.0f + %s", values[0], text);
}

const Term *constant_term(Translator *t, const Tensor *x) {
  int64_t size = shape_size(&x->shape);
  if (size == 0) step_refuse(t, "it computes with a tensor that has no elements");
  if (tensor_is_learned(x) || (size > LONGEST_LITERAL && type_is_float(x->type)))
    return declared_term(t, x);
  const double *values = constant_values(t, x);
  if (size <= LONGEST_LITERAL) {
    double first = *values;
    const char *text = nested_literal(t, x, 0, &values);
    if (x->shape.rank) return term_of(t, FORMAT(t, "array(%s)", text), NULL, 0);
    return script_add(&t->script, (Term){.pattern = text, .is_number = true, .number = first});
  }
  const char *text = x->type == NUMBER_BOOL ? NULL : progression_literal(t, x, values);
  return text ? term_of(t, text, NULL, 0) : declared_term(t, x);
}
