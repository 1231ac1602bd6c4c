// What compile() was given, as a train block.
#pragma once

#include "compiler/interop/keras/network.h"

// What cannot be spelt here changes no prediction, so the import goes on: a metric is left out,
// and a loss or an optimizer refuses training.
void training_write(Keras *keras);
