// Finds each layer's weights in the file, and gives them their names in the language.
#pragma once

#include "compiler/interop/keras/network.h"

// A file of weights may be from another copy of the model, with other names. So as in Keras, the
// layers that have weights get its lists in order. False if they are not as many.
bool weights_pair_up(Keras *keras, Error *error);

// Refuses a layer of a legacy file that has the name of one of Keras's, but other weights.
void weights_check_count(Keras *keras, const KerasLayer *layer);

// What the file holds for a layer and for all inside it.
StoredWeights weights_stored(const Keras *keras, const KerasLayer *layer);
// The same, for a caller that takes care of them.
StoredWeights weights_claim(const Keras *keras, KerasLayer *layer);
// A small weight of up to two axes as nested lists, or NULL.
json_t *weight_values(Keras *keras, const StoredWeight *weight);
// What follows the part of a path that is this name, or NULL.
const char *path_below(const char *path, const char *name);

// After the model has been written without refusals. Weights that no layer claims are refused.
bool keras_weights_take(Keras *keras, Error *error);
