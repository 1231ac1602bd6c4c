// Finds each layer's weights in the file, and gives them their names in the language.
#pragma once

#include "compiler/interop/keras/network.h"

// After the model has been written without refusals. Weights that no layer claims are refused.
bool keras_weights_take(Keras *keras, Error *error);
