#include "compiler/interop/keras/synonyms.h"

static void rename_class(json_t *layer, const char *class) {
  json_object_set_new(layer, "saved_class", json_string(class_of(layer)));
  json_object_set_new(layer, "class_name", json_string(class));
}

// The layer that loops over such a cell, or NULL.
static const char *layer_of_cell(const json_t *cell) {
  static const char *const cells[][2] = {
      {"SimpleRNNCell", "SimpleRNN"}, {"LSTMCell", "LSTM"}, {"GRUCell", "GRU"}};
  for (int i = 0; i < COUNT_OF(cells); i++)
    if (strcmp(class_of(cell), cells[i][0]) == 0 && !is_custom(cell)) return cells[i][1];
  return NULL;
}

// The cells become layers, whose names tell their weights apart.
static const char *layer_of_stack(const Keras *keras, const json_t *stack) {
  const json_t *cells = json_object_get(config_of(stack), "cells");
  if (strcmp(class_of(stack), "StackedRNNCells") != 0) return NULL;
  for (size_t i = 0; i < json_array_size(cells); i++)
    if (!layer_of_cell(json_array_get(cells, i))) return NULL;
  Names names = {.taken.arena = keras->arena};
  for (size_t i = 0; i < json_array_size(cells); i++) {
    json_t *cell = json_array_get(cells, i), *config = json_object_get(cell, "config");
    const char *name = fresh_scope_name(&names, json_text_at(config, "name"));
    json_object_set_new(config, "name", json_string(name));
    rename_class(cell, layer_of_cell(cell));
  }
  return "StackedRNNCells";
}

static void merge_cell(const Keras *keras, json_t *layer, json_t *config) {
  const json_t *cell = json_object_get(config, "cell");
  const char *class = layer_of_cell(cell) ? layer_of_cell(cell) : layer_of_stack(keras, cell);
  if (!class) return;
  if (json_is_false(json_object_get(config_of(cell), "trainable")))
    json_object_del(config, "trainable");
  json_object_update_missing(config, json_object_get(cell, "config"));
  json_object_del(config, "cell");
  rename_class(layer, class);
}

void synonyms_resolve(const Keras *keras, json_t *saved) {
  json_t *config = json_object_get(saved, "config");
  const char *class = is_custom(saved) ? "" : class_of(saved);
  if (json_is_true(json_object_get(config, "rms_scaling")) && *class) {
    json_object_set_new(config, "scale", json_true());
    json_object_set_new(config, "center", json_false());
  }
  if (strcmp(class, "RNN") == 0)
    merge_cell(keras, saved, config);
  else if (strcmp(class, "GroupQueryAttention") == 0) // its weights go by the longer name too
    json_object_set_new(saved, "class_name", json_string("GroupedQueryAttention"));
  else if (strcmp(class, "Pipeline") == 0)
    rename_class(saved, "Sequential");
  else if (strcmp(class, "SyncBatchNormalization") == 0 && config) {
    json_object_set_new(config, "synchronized", json_true());
    rename_class(saved, "BatchNormalization");
  }
  for (size_t i = 0; i < json_array_size(saved); i++)
    synonyms_resolve(keras, json_array_get(saved, i));
  FOR_EACH_MEMBER (member, saved) synonyms_resolve(keras, member.value);
}
