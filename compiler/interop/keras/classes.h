// The layers of Keras that can be imported, and the weights that each of them saves.
#pragma once

#include <stdbool.h>

typedef struct {
  const char *name;       // in the language, below the layer's scope; NULL ends a list
  const char *folder;     // in a .keras file, below the layer's group
  const char *conditions; // on the configuration, all of which must hold: "use_bias!=false"
  enum { WEIGHT_TRAINED, WEIGHT_STATE, WEIGHT_UNUSED } role;
} WeightSlot;

typedef enum {
  KEEPS_MASK = 1,   // a padded sequence is still padded after it
  CARRIES_AXES = 2, // its def needs no time_distributed
  RECURRENT = 4,
  MERGES = 8,
  ANY_LAYOUT = 16, // it treats all axes alike, but for the one that `axis` names
  LEFT_OUT = 32,   // it acts only in training, and has no def
} Trait;

typedef struct {
  const char *classes; // with spaces between; each is also the name of a def, but for its case
  int traits;
  WeightSlot weights[11]; // in the order in which Keras makes them
} LayerKind;

// NULL for a class that cannot be imported.
const LayerKind *layer_kind(const char *class);
bool has_trait(const char *class, Trait trait);
// What to look for among the defs.
const char *def_name(const char *class);
