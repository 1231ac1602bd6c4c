// Calls of a model inside another, alone or in TimeDistributed.
#pragma once

#include "compiler/interop/keras/step.h"

// The model has been written as a def.
KerasStep network_step(Keras *keras, Network *outer, KerasCall *call);
// The tensors that such a call takes.
KerasTensors network_arguments(const Keras *keras, const Network *outer, const KerasCall *call);

// The mask of one of them, which the call may spell out.
const char *argument_mask(const Keras *keras, const KerasCall *call, int index);

bool is_trained_normalization(const json_t *serialized);
