// `--gaps`: what cannot be translated becomes a def that fails until the user has written it.
#pragma once

#include "compiler/interop/keras/step.h"

// Whether there are refusals since the `first`, and gaps are allowed. They are then taken back,
// and each becomes a note.
bool turns_into_gap(const Keras *keras, int first);

// A def that declares the layer's weights, and its call, which gets its variable.
KerasStep gap_step(Keras *keras, const Network *network, KerasCall *call);
// The name of a def for an activation.
const char *function_gap(Keras *keras, const char *name);
