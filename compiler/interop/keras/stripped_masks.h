// From Keras 3.8 on, MultiHeadAttention takes the masks off the very tensors that it is given. So a
// layer that reads one of those sees its mask only if Keras runs that layer first.
#pragma once

#include "compiler/interop/keras/network.h"

// Its calls are in order, and those of the networks inside it have been through this already.
void find_stripped_masks(const Keras *keras, Network *network);

// For the present `reader` of its network.
bool mask_is_stripped(const Keras *keras, KerasTensor tensor);

// The tensor that a call gives back as it is, at least in prediction, or else none.
KerasTensor tensor_passed_on(const KerasCall *call);
