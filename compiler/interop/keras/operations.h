// What `x + y`, `x[:, 0]`, keras.ops and tf.* leave in a Functional model.
#pragma once

#include "compiler/interop/keras/step.h"

KerasStep operation_step(Keras *keras, const Network *network, KerasCall *call);

// The def for a function of keras.ops or TensorFlow that can serve as an activation, or NULL.
const char *elementwise_function(Keras *keras, const char *name);
