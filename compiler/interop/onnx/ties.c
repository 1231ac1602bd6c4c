#include "compiler/interop/onnx/ties.h"

#include "compiler/interop/onnx/operators/stored.h"
#include "compiler/interop/onnx/tensor/tensor.h"

// ---- Who holds which element ----

// The stored tensor that an element of a view comes from, or NULL for a computed constant. `index`
// becomes the element's place there.
static Provenance *element_source(Provenance *provenance, const Array *view, int64_t *index) {
  if (!provenance) return NULL;
  const Array *elements = provenance->elements;
  int64_t offset = view->data - elements->data;
  for (int axis = view->rank - 1; axis >= 0; *index /= view->shape[axis--])
    offset += *index % view->shape[axis] * view->strides[axis];
  *index = offset / provenance->width;
  if (!provenance->parts) return provenance;
  int64_t width = array_size(elements) / provenance->rows, row = *index / width,
          column = *index % width;
  for (const Tensor *const *part = provenance->parts;; part++) {
    int64_t piece = shape_size(&(*part)->shape) / provenance->rows;
    *index = row * piece + column;
    if (column < piece) return element_source((*part)->provenance, (*part)->known, index);
    column -= piece;
  }
}

// Returns whether someone held the element before.
static bool hold_element(Translator *t, Provenance *source, int64_t index) {
  if (!source->held)
    source->held = arena_allocate(t->arena, (size_t)array_size(source->elements) / 8 + 1, 1);
  bool was_held = source->is_held_whole || source->held[index / 8] >> index % 8 & 1;
  source->held[index / 8] |= (unsigned char)(1 << index % 8);
  return was_held;
}

static void tie(Translator *t, Provenance *source, const char **found) {
  if (source->is_tied) return;
  source->is_tied = true;
  void **place = table_place(t->tied, source->name, strlen(source->name));
  if (!*place) *found = *place = (void *)source->name;
}

static void hold_again(Translator *t, Provenance *source, const ScriptWeight *weight,
                       const char **found) {
  if (!source->may_be_merged ||
      array_size(&weight->array) > array_size(weight->provenance->elements))
    tie(t, source, found);
  else if (!source->is_parted)
    translator_doubt(t, DOUBT_APART, source->name);
  source->is_parted = true;
}

static bool is_whole_source(const ScriptWeight *weight) {
  const Array *array = &weight->array;
  for (int axis = 0; axis < array->rank; axis++)
    if (array->shape[axis] > 1 && !array->strides[axis]) return false;
  return !weight->provenance->parts &&
         array_size(array) == array_size(weight->provenance->elements);
}

// A weight that also holds computed constants would train those, so its sources are tied too.
static void hold_weight(Translator *t, const ScriptWeight *weight, const char **found) {
  Provenance *own = weight->provenance;
  if (weight->has_fixed_fellow) tie(t, own, found);
  if (is_whole_source(weight)) {
    if (own->held || own->is_held_whole) hold_again(t, own, weight, found);
    own->is_held_whole = true;
    return;
  }
  for (int64_t i = 0, size = array_size(&weight->array); i < size; i++) {
    int64_t index = i;
    Provenance *source = element_source(own, &weight->array, &index);
    if (!source || source->role == STORED_AS_CONSTANT)
      tie(t, own, found);
    else if (hold_element(t, source, index))
      hold_again(t, source, weight, found);
  }
}

const char *find_ties(Translator *t, const WeightSet *weights) {
  const char *found = NULL;
  for (int i = 0; i < weights->weights.count; i++) {
    const ScriptWeight *weight = &weights->weights.items[i];
    if (weight->is_trained && weight->provenance) hold_weight(t, weight, &found);
  }
  return found;
}

// ---- What the file leaves open ----

#define RECIPE "export with dynamo=False, do_constant_folding=False"

static void doubt_weight(Translator *t, const ScriptWeight *weight) {
  const Provenance *source = weight->provenance;
  if (!source || !weight->is_trained) return;
  if (weight->is_folded) translator_doubt(t, DOUBT_FOLDED, weight->name);
  if (source->role) return;
  if ((weight->is_shared || table_find(t->tied, source->name, strlen(source->name))) &&
      (t->exporter == EXPORTER_DYNAMO || source->may_be_merged))
    translator_doubt(t, DOUBT_SHARED, weight->name);
  bool is_in_layer = strchr(weight->name, '/');
  if (!is_parameter_name(source->name) && !strstr(source->name, "PRelu") &&
      (!is_in_layer || (t->exporter != EXPORTER_OTHER && !is_exporter_name(source->name))))
    translator_doubt(t, DOUBT_TRAINED, weight->name);
}

void note_doubts(Translator *t, const WeightSet *weights) {
  enum { MOST_NAMED = 6 };
  static const char *const texts[] = {
      [DOUBT_TRAINED] =
          "ONNX does not tell parameters from buffers, and these will be trained; "
          "to keep one fixed, make it a `state` or give its layer `trainable = false`",
      [DOUBT_FIXED] = "ONNX does not tell parameters from constants, and these are written as "
                      "fixed numbers; to train one, make it a `param`",
      [DOUBT_SHARED] = "these weights are shared, but PyTorch also merges weights that are only "
                       "equal, as in untrained layers; to untie those, " RECIPE,
      [DOUBT_APART] =
          "these weights may be one with others, but will be trained apart from them; if they "
          "are tied in PyTorch, " RECIPE,
      [DOUBT_TRANSPOSED] = "these equal the transpose of another weight, and are tied to it; if "
                           "they are apart in PyTorch, " RECIPE,
      [DOUBT_FOLDED] = "PyTorch has folded something, such as batch normalization, into these "
                       "weights; to train it too, " RECIPE};
  for (int i = 0; i < weights->weights.count; i++) doubt_weight(t, &weights->weights.items[i]);
  for (int doubt = 0; doubt < DOUBT_COUNT; doubt++) {
    int count = t->doubts[doubt].count;
    Text names = {.arena = t->arena};
    for (int i = 0; i < count && i < MOST_NAMED; i++)
      text_add(&names, "%s%s", i ? ", " : "", t->doubts[doubt].items[i]);
    if (count > MOST_NAMED) text_add(&names, " and %d more", count - MOST_NAMED);
    if (count) translator_note(t, FORMAT(t, "%s: %s", names.bytes, texts[doubt]));
  }
}
