// Before TensorFlow 2.4, tf.* left nodes of TensorFlow's own graph in a model.
#pragma once

#include "compiler/interop/keras/network.h"

typedef struct {
  const char *name;
  const json_t *positional, *named;
} NodeCall;

// A TensorFlowOpLayer as the call of a function, as later versions save it.
NodeCall graph_node_call(const Keras *keras, const Network *network, const KerasCall *call);
