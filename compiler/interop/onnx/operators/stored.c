#include "compiler/interop/onnx/operators/stored.h"

#include "compiler/interop/onnx/operators/operators.h"
#include "compiler/interop/onnx/operators/translate.h"

enum { SMALLEST_UNNAMED_WEIGHT = 5 }; // smaller ones are scales of a Resize, and the like

// ---- Names ----

static bool begins_with(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

Exporter exporter_of(const OnnxFile *file) {
  if (!begins_with(file->producer, "pytorch")) return EXPORTER_OTHER;
  for (int i = 0; i < file->graph.nodes.count; i++) {
    const OnnxNode *node = &file->graph.nodes.items[i];
    if (begins_with(node->name, "node_") ||
        (node->outputs.count && begins_with(node->outputs.items[0], "val_")))
      return EXPORTER_DYNAMO;
  }
  return EXPORTER_TORCHSCRIPT;
}

bool is_parameter_name(const char *name) {
  return *name != '/' && (strstr(name, "weight") || strstr(name, "bias"));
}

bool is_exporter_name(const char *name) {
  return *name == '/' || !name[strspn(name, "0123456789")] || begins_with(name, "onnx::") ||
         begins_with(name, "_v_") || begins_with(name, "val_");
}

static bool is_read_by(Translator *t, const char *name, const char *kinds) {
  const OnnxNode *reader = readers_of(t, name).last;
  return reader && is_among(reader->kind, kinds);
}

// ---- One tensor ----

static bool has_equal_elements(const Tensor *x) {
  for (int axis = 0; axis < x->shape.rank; axis++)
    if (!constant_is_uniform(x, axis)) return false;
  return true;
}

static const Tensor *with_provenance(Translator *t, const Tensor *x, const char *name,
                                     StoredAs role, bool is_learned) {
  Tensor *y = tensor_copy(t, x);
  bool is_uniform = has_equal_elements(x);
  int64_t width = INT64_MAX;
  for (int axis = 0; axis < x->shape.rank; axis++)
    if (x->known->strides[axis] > 0 && x->known->strides[axis] < width)
      width = x->known->strides[axis];
  y->provenance = arena_copy(
      t->arena,
      &(Provenance){.name = name,
                    .elements = x->known,
                    .width = width,
                    .is_learned = is_learned,
                    .role = role,
                    .is_uniform = is_uniform,
                    .may_be_merged = is_uniform && !role && t->exporter == EXPORTER_DYNAMO},
      sizeof(Provenance));
  return table_find(t->tied, name, strlen(name)) ? constant_as_param(t, y) : y;
}

static const Tensor *stored_tensor(Translator *t, const Tensor *x, const char *name,
                                   StoredAs role) {
  if (!type_is_float(x->type)) return with_provenance(t, x, name, role, false);
  if (role) return with_provenance(t, x, name, role, role == STORED_AS_PARAMETER);
  // ONNX's normalizations need a scale and an offset, so PyTorch makes up those that it lacks.
  bool is_normalizing = is_read_by(t, name,
                                   "BatchNormalization GroupNormalization InstanceNormalization "
                                   "LayerNormalization RMSNormalization");
  if (is_normalizing && t->exporter == EXPORTER_DYNAMO && is_exporter_name(name) &&
      has_equal_elements(x))
    return x;
  bool is_learned = shape_size(&x->shape) >= SMALLEST_UNNAMED_WEIGHT || is_parameter_name(name) ||
                    is_normalizing || is_read_by(t, name, "Conv ConvTranspose Gemm MatMul PRelu");
  if (!is_learned && !t->has_signature && !is_exporter_name(name) && !begins_with(name, "const_") &&
      !is_read_by(t, name, "Clip Dropout OneHot Pad Range Resize Upsample"))
    translator_doubt(t, DOUBT_FIXED, name);
  return with_provenance(t, x, name, role, is_learned);
}

const Tensor *stored_constant(Translator *t, const Tensor *x) {
  return t->has_initializers
             ? x
             : with_provenance(t, x, t->step.node->outputs.items[0], STORED_AS_EITHER, false);
}

const Tensor *stored_parameter(Translator *t, const Tensor *x, const char *name) {
  const OnnxNode *node = t->step.node;
  name = FORMAT(t, "%s.%s", *node->name ? node->name : node->outputs.items[0], name);
  return with_provenance(t, x, name, STORED_AS_PARAMETER, true);
}

const Tensor *numbered_classes(Translator *t, const char *names, int64_t count) {
  translator_note(t,
                  FORMAT(t, "a predicted class is its number from 0 on, in the order %s", names));
  return positions_along(t, count, 0, 1);
}

// TorchScript stores equal parameters once, and makes the others by an Identity under their own
// names. Folded ones have lost their names, and may as well be one parameter.
const Tensor *stored_identity(Translator *t, const Tensor *x) {
  const char *name = t->step.node->outputs.items[0];
  const Tensor *original = x->stored ? x->stored : x;
  if (x->maker || !original->provenance) return x;
  bool is_torchscript = t->exporter == EXPORTER_TORCHSCRIPT;
  if (is_parameter_name(name) || (is_torchscript && !is_exporter_name(name))) {
    if (tensor_is_learned(original) && !original->provenance->is_uniform)
      translator_doubt(t, DOUBT_APART, name);
    return stored_tensor(t, original, name, STORED_AS_EITHER);
  }
  original->provenance->may_be_merged |= is_torchscript && begins_with(name, "onnx::");
  return x;
}

// ---- Initializers ----

typedef LIST(const OnnxConstant *) Constants;

// The earlier initializers of the same member, or else with the same size and corners.
static Constants *alike_constants(Translator *t, const OnnxConstant *constant) {
  int64_t size = array_size(&constant->array);
  double key[3] = {(double)size};
  array_read(&constant->array, 0, 1, &key[1]);
  array_read(&constant->array, size - 1, 1, &key[2]);
  void **place = constant->member
                     ? table_place(&t->alike, constant->member, strlen(constant->member))
                     : table_place(&t->alike, key, sizeof key);
  return *place = *place ? *place : NEW(t->arena, Constants);
}

// Exporters fold the Transpose of a tied matrix into a second tensor. Gives that as a view of the
// first, or NULL if x is no such tensor.
static const Tensor *folded_twin(Translator *t, const Tensor *x, const OnnxConstant *constant) {
  if (!type_is_float(x->type) || !shape_size(&x->shape) || constant->role == STORED_AS_CONSTANT ||
      (!constant->member && (has_equal_elements(x) || constant_is_mask(x))))
    return NULL;
  const Axes swap = {2, {1, 0}};
  Constants *alike = alike_constants(t, constant);
  for (int i = 0; i < alike->count; i++) {
    const OnnxConstant *other = alike->items[i];
    bool is_equal = arrays_are_equal(x->known, &other->array);
    if (!is_equal &&
        (x->shape.rank != 2 || !arrays_are_equal(tensor_permute(t, x, swap)->known, &other->array)))
      continue;
    bool is_tied = constant->member || (!is_equal && !is_parameter_name(constant->name));
    if (!constant->member)
      translator_doubt(t, is_tied ? DOUBT_TRANSPOSED : DOUBT_APART, constant->name);
    if (!is_tied) return NULL;
    const Tensor *first = table_find(&t->initializers, &other, sizeof other);
    if (!first) return NULL;
    return is_equal ? first : tensor_permute(t, first, swap);
  }
  if (constant->member && alike->count && strcmp(alike->items[0]->name, constant->member) == 0)
    translator_doubt(t, DOUBT_APART, constant->name);
  PUSH(t->arena, *alike, constant);
  return NULL;
}

static const Tensor *initializer_tensor(Translator *t, const OnnxConstant *constant) {
  if (constant->strings && readers_of(t, constant->name).count == 1 &&
      is_read_by(t, constant->name, "ai.onnx.ml.ArrayFeatureExtractor"))
    return numbered_classes(t, constant->strings, constant->array.shape[0]);
  if (constant->obstacle) step_refuse(t, "it %s", constant->obstacle);
  const Tensor *x = constant_of_array(t, &constant->array);
  shape_check(t, &x->shape);
  t->elements_left += 8 * shape_size(&x->shape);
  const Tensor *twin = folded_twin(t, x, constant);
  return twin ? twin : stored_tensor(t, x, constant->name, constant->role);
}

// The body of a loop is translated several times, with the same tensors.
static void define_initializer(Translator *t, void *context) {
  const OnnxConstant *constant = context;
  const Tensor *x = table_find(&t->initializers, &constant, sizeof constant);
  if (!x) x = initializer_tensor(t, constant);
  *table_place(&t->initializers, &constant, sizeof constant) = (void *)x;
  translator_define(t, constant->name, x);
}

// Those that are named like parameters come first, so that a folded twin finds them.
void translate_initializers(Translator *t, const OnnxGraph *graph) {
  for (int pass = 0; pass < 2; pass++)
    for (int i = 0; i < graph->initializers.count; i++) {
      OnnxConstant *constant = &graph->initializers.items[i];
      if (is_parameter_name(constant->name) == pass || !readers_of(t, constant->name).count)
        continue;
      if (!translator_attempt(t, FORMAT(t, "initializer %s", constant->name), define_initializer,
                              constant))
        translator_define(t, constant->name, NULL);
    }
}
