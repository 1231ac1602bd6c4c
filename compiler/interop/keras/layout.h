// Channels first. The library's layers take them last, so they are moved there for such a layer,
// and stay there for as long as the layers after it do not mind.
#pragma once

#include "compiler/interop/keras/network.h"

// How a layer takes its inputs, and then gives its results.
ChannelLayout layout_taken(const KerasCall *call);
ChannelLayout layout_given(const KerasCall *call, ChannelLayout taken);
