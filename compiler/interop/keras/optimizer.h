// The optimizer that a model was compiled with, and the state that it had reached.
#pragma once

#include "compiler/interop/keras/arguments.h"

// A trained weight, or one of the optimizer's states for it.
typedef struct {
  const char *name; // in the language, or NULL if it is not needed there
  const Hdf5Array *array;
  bool is_flipped;
} SavedTensor;

typedef LIST(SavedTensor) SavedTensors;

// Finds the optimizer and its count of steps. False means a damaged file.
bool optimizer_read(Keras *keras, Error *error);
const char *spell_optimizer(Keras *keras);

// The stored arrays that hold the states of these weights, which are in Keras's order. States that
// follow from the count of steps are added to the import at once.
SavedTensors optimizer_states(const Keras *keras, SavedTensors trained);
