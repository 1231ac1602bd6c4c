// A .keras file has each weight at layers/CLASS_N/.../vars/INDEX. A legacy file has a list for
// each layer of the outermost model: all that are trained, and then all others.
#include "compiler/interop/keras/weights.h"

#include "compiler/interop/keras/classes.h"
#include "compiler/interop/keras/optimizer.h"
#include "compiler/interop/keras/versions.h"
#include "runtime/support/elements.h"
#include "runtime/support/memory.h"

#include <math.h>

typedef struct {
  const char *name;   // in the language, or NULL if it is not needed there
  const char *stored; // in a .keras file
  const char *place;
  bool is_trained, is_moving, is_flipped;
} Wanted;

typedef struct {
  Keras *keras;
  LIST(Wanted) wanted;
  SavedTensors trained;
  Table seen; // layers, while they are gathered
  uint64_t bytes;
  Error *error;
} Taker;

// ---- What the layers have ----

static bool is_present(const WeightSlot *slot, const char *class, const json_t *config) {
  if (strcmp(class, "Normalization") == 0) { // given statistics are arguments
    const json_t *mean = json_object_get(config, "mean");
    return !mean || json_is_null(mean);
  }
  if (strcmp(slot->name, "concat_score_weight") == 0)
    return strcmp(json_text_at(config, "score_mode"), "concat") == 0;
  return !slot->option || !json_is_false(json_object_get(config, slot->option));
}

static void gather_serialized(Taker *taker, const KerasLayer *layer, const json_t *serialized,
                              const char *path, const char *group) {
  Arena *arena = taker->keras->arena;
  const char *class = class_of(serialized);
  const json_t *config = config_of(serialized), *inner = json_object_get(config, "layer");
  if (strcmp(class, "TimeDistributed") == 0)
    gather_serialized(taker, layer, inner, path, arena_format(arena, "%slayer/", group));
  for (int side = 0; side < 2 && strcmp(class, "Bidirectional") == 0; side++) {
    const char *way = side ? "backward" : "forward";
    if (side && *class_of(json_object_get(config, "backward_layer")))
      inner = json_object_get(config, "backward_layer");
    const char *def = snake_case(arena, class_of(inner));
    gather_serialized(taker, layer, inner,
                      path ? arena_format(arena, "%s%s_%s/", path, way, def) : NULL,
                      arena_format(arena, "%s%s_layer/", group, way));
  }
  const LayerKind *kind = layer_kind(class);
  int index = 0;
  for (const WeightSlot *slot = kind ? kind->weights : NULL; slot && slot->name; slot++) {
    if (slot > kind->weights && strcmp(slot->folder, slot[-1].folder) != 0) index = 0;
    if (!is_present(slot, class, config)) continue;
    Wanted wanted = {.name = path && slot->role != WEIGHT_UNUSED
                                 ? arena_format(arena, "%s%s", path, slot->name)
                                 : NULL,
                     .stored = arena_format(arena, "%s%svars/%d", group, slot->folder, index++),
                     .place = layer->place,
                     .is_trained = slot->role == WEIGHT_TRAINED &&
                                   !json_is_false(json_object_get(config, "trainable")),
                     .is_moving = strstr(slot->name, "moving_") != NULL};
    // Theano convolves where the others correlate. Keras made up for that in depthwise layers.
    wanted.is_flipped = is_from_theano(taker->keras) && strncmp(class, "Conv", 4) == 0;
    PUSH(arena, taker->wanted, wanted);
  }
}

static void gather(Taker *taker, const KerasLayer *layer) {
  void **seen = table_place(&taker->seen, (const void *)&layer, sizeof layer);
  if (*seen) return;
  *seen = taker;
  if (!layer->network)
    gather_serialized(taker, layer, layer->serialized, layer->path, layer->group);
  for (int i = 0; layer->network && i < layer->network->layers.count; i++)
    gather(taker, layer->network->layers.items[i]);
}

// With 64 bits, Keras could work with numbers that f32 cannot hold or tell apart.
static void check_fits_f32(const Keras *keras, const Wanted *wanted) {
  const NamedArray *last = &keras->import->weights.items[keras->import->weights.count - 1];
  int64_t count = array_size(&last->array);
  bool follows_means = keras->import->weights.count > 1 && ends_with(last->name, "variance") &&
                       array_size(&last[-1].array) == count;
  for (int64_t i = 0; i < count; i++) {
    double value = element_load(NUMBER_F64, last->array.data, i);
    double mean = follows_means ? element_load(last[-1].array.type, last[-1].array.data, i) : 0;
    if (isinf((float)value) || (value > 0 && fabs(mean) > 1e4 * sqrt(value))) {
      import_require_f64(
          keras->import,
          arena_format(keras->arena, "f32 cannot hold the numbers of %s", wanted->place));
      return;
    }
  }
}

// Reverses all axes but the two of channels.
static void flip_kernel(char *bytes, const Array *kernel) {
  if (kernel->rank < 3) return;
  int64_t tap = kernel->strides[kernel->rank - 3];
  for (int64_t low = 0, high = (int64_t)array_bytes(kernel) - tap; low < high;
       low += tap, high -= tap)
    for (int64_t i = 0; i < tap; i++) {
      char byte = bytes[low + i];
      bytes[low + i] = bytes[high + i];
      bytes[high + i] = byte;
    }
}

static bool take(Taker *taker, const Wanted *wanted, const Hdf5Array *array) {
  Keras *keras = taker->keras;
  Hdf5 *file = &keras->saved.weights;
  if (!array)
    return FAIL(taker->error,
                "%s lacks weights of %s" REMEDY "was the model built before it was saved?",
                keras->import->path, printable(keras->arena, wanted->place));
  if (wanted->is_trained)
    PUSH(keras->arena, taker->trained, (SavedTensor){wanted->name, array, wanted->is_flipped});
  if (!wanted->name) return true;
  if (!hdf5_admit(file, array, taker->error)) return false;
  const Array *form = &array->form;
  Array dense = array_dense(NULL, form->type == NUMBER_F64 ? NUMBER_F64 : NUMBER_F32, form->rank,
                            form->shape);
  taker->bytes += array_bytes(&dense);
  if (taker->bytes > memory_allowed() / 3) // they are read back twice, to be checked
    return FAIL(taker->error, "%s: its weights take over a third of the memory allowed",
                file->name);
  void *values = NEW_ARRAY(keras->arena, double, array_bytes(&dense) / sizeof(double) + 1);
  dense.data = values;
  import_weight(keras->import, wanted->name, dense);
  if (array_size(form) &&
      !hdf5_read(file, array, 0, form->rank ? form->shape[0] : 1, dense.type, values, taker->error))
    return false;
  if (wanted->is_flipped) flip_kernel(values, &dense);
  if (form->type == NUMBER_F64) check_fits_f32(keras, wanted);
  return true;
}

// ---- .keras ----

static bool take_by_path(Taker *taker) {
  Keras *keras = taker->keras;
  for (int i = 0; i < keras->model->layers.count; i++) gather(taker, keras->model->layers.items[i]);
  for (int i = 0; i < taker->wanted.count; i++) {
    StoredWeight *weight = saved_weight(&keras->saved, taker->wanted.items[i].stored);
    if (!take(taker, &taker->wanted.items[i], weight ? weight->array : NULL)) return false;
    weight->is_claimed = true;
  }
  for (int i = 0; i < keras->saved.all_stored.count; i++) {
    const StoredWeight *weight = keras->saved.all_stored.items[i];
    if (!weight->is_claimed)
      import_refuse(keras->import, weight->path, "a weight that its layer should not have");
  }
  return true;
}

// ---- .h5 ----

static bool take_in_order(Taker *taker, const KerasLayer *layer) {
  Keras *keras = taker->keras;
  const Hdf5 *file = &keras->saved.weights;
  const char *group = arena_format(keras->arena, "model_weights/%s", layer->name);
  Hdf5Texts names = saved_weight_names(keras->arena, &keras->saved, group);
  taker->wanted.count = 0;
  gather(taker, layer);
  if (names.count != taker->wanted.count) {
    import_refuse(keras->import, layer->place, "it has %d weights, where Keras's own has %d",
                  names.count, taker->wanted.count);
    return true;
  }
  const char *const *name = names.items;
  for (int trained = 1; trained >= 0; trained--)
    for (int i = 0; i < taker->wanted.count; i++) {
      const Wanted *wanted = &taker->wanted.items[i];
      if (wanted->is_trained != trained) continue;
      const char *slash = strrchr(*name, '/');
      if (wanted->is_moving != (strstr(slash ? slash : *name, "moving_") != NULL))
        return FAIL(taker->error,
                    "%s: the weights of %s are in an unknown order" REMEDY "save it as .keras",
                    file->name, printable(keras->arena, layer->place));
      if (!take(taker, wanted,
                hdf5_find(file, arena_format(keras->arena, "%s/%s", group, *name++))))
        return false;
    }
  return true;
}

// A legacy file does not say that a layer belongs to two models, but repeats its weights.
static void note_twins(const Keras *keras) {
  Table kernels = {.arena = keras->arena};
  for (int i = 0; i < keras->import->weights.count; i++) {
    const NamedArray *weight = &keras->import->weights.items[i];
    if (!ends_with(weight->name, "kernel") && !ends_with(weight->name, "embeddings")) continue;
    uint64_t hash = hash_bytes(0, weight->array.data, array_bytes(&weight->array));
    void **twin = table_place(&kernels, &hash, sizeof hash);
    if (*twin) {
      import_note(keras->import,
                  "%s and %s are equal, but will train apart; if they are one layer's, save the "
                  "model as .keras",
                  (const char *)*twin, weight->name);
      return;
    }
    *twin = (void *)weight->name;
  }
}

static bool take_legacy(Taker *taker) {
  const Keras *keras = taker->keras;
  for (int i = 0; i < keras->model->layers.count; i++)
    if (!take_in_order(taker, keras->model->layers.items[i])) return false;
  if (keras->layers.count > keras->model->layers.count) note_twins(keras);
  return true;
}

bool keras_weights_take(Keras *keras, Error *error) {
  Taker taker = {.keras = keras, .seen.arena = keras->arena, .error = error};
  if (!(keras->saved.is_legacy ? take_legacy : take_by_path)(&taker)) return false;
  SavedTensors states = optimizer_states(keras, taker.trained);
  for (int i = 0; i < states.count; i++) {
    const SavedTensor *state = &states.items[i];
    Wanted wanted = {state->name, .place = "the optimizer", .is_flipped = state->is_flipped};
    if (!take(&taker, &wanted, state->array)) return false;
  }
  return true;
}
