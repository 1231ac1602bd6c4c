// Layers that are another layer in other words, such as RNN(LSTMCell(8)) for LSTM(8).
#pragma once

#include "compiler/interop/keras/network.h"

// Rewrites all such layers in a saved configuration.
void synonyms_resolve(const Keras *keras, json_t *saved);
