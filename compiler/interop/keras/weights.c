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

// ---- What the file has ----

const char *path_below(const char *path, const char *name) {
  size_t length = strlen(name);
  for (const char *slash = NULL; (slash = strchr(path, '/')); path = slash + 1)
    if (strncmp(path, name, length) == 0 && path[length] == '/') return path + length + 1;
  return NULL;
}

StoredWeights weights_stored(const Keras *keras, const KerasLayer *layer) {
  const Saved *saved = &keras->saved;
  StoredWeights all = saved->is_legacy ? saved_list(saved, layer->outermost) : saved->all_stored;
  StoredWeights own = {0};
  for (int i = 0; i < all.count; i++) {
    const char *path = all.items[i]->path;
    if (saved->is_legacy ? layer->outermost == layer->name || path_below(path, layer->name)
                         : strncmp(path, layer->group, strlen(layer->group)) == 0)
      PUSH(keras->arena, own, all.items[i]);
  }
  return own;
}

StoredWeights weights_claim(const Keras *keras, KerasLayer *layer) {
  StoredWeights weights = weights_stored(keras, layer);
  for (int i = 0; i < weights.count; i++) weights.items[i]->is_claimed = true;
  layer->has_no_slots = true;
  return weights;
}

json_t *weight_values(Keras *keras, const StoredWeight *weight) {
  enum { MOST_VALUES = 1000000 };
  const Array *form = weight->array ? &weight->array->form : NULL;
  if (!form || !form->rank || form->rank > 2 || !array_size(form) || array_size(form) > MOST_VALUES)
    return NULL;
  double *values = NEW_ARRAY(keras->arena, double, array_size(form));
  if (!hdf5_admit(&keras->saved.weights, weight->array, IGNORED_ERROR) ||
      !hdf5_read(&keras->saved.weights, weight->array, 0, form->shape[0], NUMBER_F64, values,
                 IGNORED_ERROR))
    return NULL;
  json_t *rows = keep(keras, json_array()), *row = NULL;
  for (int64_t i = 0; i < array_size(form); i++) {
    if (i % form->shape[form->rank - 1] == 0) json_array_append_new(rows, row = json_array());
    json_array_append_new(row, json_real_in(NUMBER_F64, values[i]));
  }
  return form->rank == 1 ? row : rows;
}

// ---- What the layers have ----

static bool is_present(Arena *arena, const WeightSlot *slot, const json_t *config) {
  char *rest = arena_format(arena, "%s", slot->conditions);
  for (char *wanted = NULL; (wanted = strsep(&rest, " ")) && *wanted;) {
    bool is_negated = strchr(wanted, '!') != NULL;
    const json_t *value = json_object_get(config, strsep(&wanted, "!="));
    const char *found = json_is_string(value)           ? json_string_value(value)
                        : json_is_boolean(value)        ? json_is_true(value) ? "true" : "false"
                        : value && !json_is_null(value) ? "set"
                                                        : "null";
    if ((strcmp(found, wanted + is_negated) == 0) == is_negated) return false;
  }
  return true;
}

static const char *below(Arena *arena, const char *path, const char *name) {
  return path ? arena_format(arena, "%s%s/", path, name) : NULL;
}

static void gather_serialized(Taker *taker, const KerasLayer *layer, const json_t *serialized,
                              const char *path, const char *group);

// Those of the layers that it wraps, and of its cells.
static void gather_parts(Taker *taker, const KerasLayer *layer, const json_t *serialized,
                         const char *path, const char *group) {
  Arena *arena = taker->keras->arena;
  const char *class = class_of(serialized);
  const json_t *config = config_of(serialized), *inner = json_object_get(config, "layer");
  if (is_among(class, "TimeDistributed SpectralNormalization"))
    gather_serialized(taker, layer, inner, path, below(arena, group, "layer"));
  for (int side = 0; side < 2 && strcmp(class, "Bidirectional") == 0; side++) {
    const char *way = side ? "backward" : "forward";
    if (side && *class_of(json_object_get(config, "backward_layer")))
      inner = json_object_get(config, "backward_layer");
    const char *def = path && has_trait(class_of(inner), RECURRENT)
                          ? use_def_named(taker->keras, class_of(inner))
                          : "";
    gather_serialized(taker, layer, inner,
                      below(arena, path, arena_format(arena, "%s_%s", way, def)),
                      arena_format(arena, "%s%s_layer/", group, way));
  }
  const json_t *cells =
      strcmp(class, "StackedRNNCells") == 0 ? json_object_get(config, "cells") : NULL;
  Names counts = {.taken.arena = arena};
  for (size_t i = 0; i < json_array_size(cells); i++) {
    const json_t *cell = json_array_get(cells, i);
    const char *folder = fresh_scope_name(&counts, snake_case(arena, saved_class_of(cell)));
    gather_serialized(taker, layer, cell, below(arena, path, json_text_at(config_of(cell), "name")),
                      arena_format(arena, "%scell/cells/%s/", group, folder));
  }
}

static void gather_serialized(Taker *taker, const KerasLayer *layer, const json_t *serialized,
                              const char *path, const char *group) {
  Arena *arena = taker->keras->arena;
  const char *class = class_of(serialized);
  const json_t *config = config_of(serialized);
  gather_parts(taker, layer, serialized, path, group);
  bool is_cell = ends_with(saved_class_of(serialized), "Cell");
  const LayerKind *kind = layer_kind(class);
  int index = strcmp(class, "SpectralNormalization") == 0; // after a copy of its layer's kernel
  StoredWeight *copy =
      index ? saved_weight(&taker->keras->saved, arena_format(arena, "%svars/0", group)) : NULL;
  if (copy) copy->is_claimed = true;
  for (const WeightSlot *slot = kind ? kind->weights : NULL; slot && slot->name; slot++) {
    if (slot > kind->weights && strcmp(slot->folder, slot[-1].folder) != 0) index = 0;
    if (!is_present(arena, slot, config)) continue;
    Wanted wanted = {
        .name = path && slot->role != WEIGHT_UNUSED ? arena_format(arena, "%s%s", path, slot->name)
                                                    : NULL,
        .stored = arena_format(arena, "%s%svars/%d", group, is_cell ? "" : slot->folder, index++),
        .place = layer->place,
        .is_trained =
            slot->role == WEIGHT_TRAINED && !json_is_false(json_object_get(config, "trainable")),
        .is_moving = strstr(slot->name, "moving_") != NULL};
    // Theano convolves where the others correlate. Keras made up for that in depthwise layers.
    wanted.is_flipped = is_from_theano(taker->keras) && strncmp(class, "Conv", 4) == 0;
    PUSH(arena, taker->wanted, wanted);
  }
  const json_t *activation = json_object_get(config, "activation");
  if (strcmp(class_of(activation), "PReLU") == 0)
    gather_serialized(taker, layer, activation, path, below(arena, group, "activation"));
}

static void gather(Taker *taker, const KerasLayer *layer) {
  void **seen = table_place(&taker->seen, (const void *)&layer, sizeof layer);
  if (*seen) return;
  *seen = taker;
  if (!layer->network && !layer->has_no_slots)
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
                keras->import->weights_path ? keras->import->weights_path : keras->import->path,
                printable(keras->arena, wanted->place));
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

static bool counts_agree(const Taker *taker, const char *place, int count) {
  if (count != taker->wanted.count)
    import_refuse(taker->keras->import, place, "it has %d weights, where Keras's own has %d", count,
                  taker->wanted.count);
  return count == taker->wanted.count;
}

void weights_check_count(Keras *keras, const KerasLayer *layer) {
  if (!keras->saved.is_legacy || layer->outermost != layer->name || layer->network ||
      layer->has_no_slots)
    return;
  Taker taker = {.keras = keras, .seen.arena = keras->arena};
  gather(&taker, layer);
  counts_agree(&taker, layer->place, saved_list(&keras->saved, layer->name).count);
}

static bool take_in_order(Taker *taker, const char *place, StoredWeights all) {
  Keras *keras = taker->keras;
  StoredWeights stored = {0};
  for (int i = 0; i < all.count; i++)
    if (!all.items[i]->is_claimed) PUSH(keras->arena, stored, all.items[i]);
  if (!counts_agree(taker, place, stored.count)) return true;
  int next = 0;
  for (int trained = 1; trained >= 0; trained--)
    for (int i = 0; i < taker->wanted.count; i++) {
      const Wanted *wanted = &taker->wanted.items[i];
      if (wanted->is_trained != trained) continue;
      StoredWeight *weight = stored.items[next++];
      weight->is_claimed = true;
      if (wanted->is_moving != (strstr(basename(weight->path), "moving_") != NULL))
        return FAIL(taker->error,
                    "%s: the weights of %s are in an unknown order" REMEDY "save it as .keras",
                    keras->saved.weights.name, printable(keras->arena, place));
      if (!take(taker, wanted, weight->array)) return false;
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
  for (int i = 0; i < keras->model->layers.count; i++) {
    const KerasLayer *layer = keras->model->layers.items[i];
    taker->wanted.count = 0;
    gather(taker, layer);
    if (!take_in_order(taker, layer->place, saved_list(&keras->saved, layer->name))) return false;
  }
  if (keras->layers.count > keras->model->layers.count) note_twins(keras);
  return true;
}

bool weights_pair_up(Keras *keras, Error *error) {
  Saved *saved = &keras->saved;
  if (!saved->is_legacy || !keras->import->weights_path) return true;
  Taker taker = {.keras = keras, .seen.arena = keras->arena};
  Table lists = {.arena = keras->arena};
  int count = 0;
  for (int i = 0; i < keras->model->layers.count; i++) {
    const KerasLayer *layer = keras->model->layers.items[i];
    taker.wanted.count = 0;
    gather(&taker, layer);
    bool is_unknown = !layer_kind(layer->class) || is_class(layer, "Discretization");
    if (!taker.wanted.count && !(is_unknown && saved_list(saved, layer->name).count)) continue;
    const char *name = count < saved->order.count ? saved->order.items[count] : "";
    *table_place(&lists, layer->name, strlen(layer->name)) =
        table_find(&saved->lists, name, strlen(name));
    count++;
  }
  saved->lists = lists;
  return count == saved->order.count ||
         FAIL(error, "%s has weights for %d layers, but %s needs them for %d", saved->weights.name,
              saved->order.count, keras->import->path, count);
}

// ---- All ----

static bool take_for_gaps(Taker *taker) {
  const Keras *keras = taker->keras;
  for (int i = 0; i < keras->layers.count; i++) {
    const KerasLayer *layer = keras->layers.items[i];
    for (int k = 0; layer->path && k < layer->gap_weights.count; k++) {
      GapWeight weight = layer->gap_weights.items[k];
      Wanted wanted = {arena_format(keras->arena, "%s%s", layer->path, weight.name),
                       .place = layer->place};
      if (!take(taker, &wanted, weight.array)) return false;
    }
  }
  return true;
}

bool keras_weights_take(Keras *keras, Error *error) {
  Taker taker = {.keras = keras, .seen.arena = keras->arena, .error = error};
  if (!(keras->saved.is_legacy ? take_legacy : take_by_path)(&taker) || !take_for_gaps(&taker))
    return false;
  SavedTensors states = optimizer_states(keras, taker.trained);
  for (int i = 0; i < states.count; i++) {
    const SavedTensor *state = &states.items[i];
    Wanted wanted = {state->name, .place = "the optimizer", .is_flipped = state->is_flipped};
    if (!take(&taker, &wanted, state->array)) return false;
  }
  return true;
}
