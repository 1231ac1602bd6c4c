// A layer's configuration, wherever it is not yet the arguments of the def of its name.
#pragma once

#include "compiler/interop/keras/arguments.h"

// `class` and `values` are the layer's own, or of one that it wraps.
void settings_adapt(const Phrase *phrase, KerasLayer *layer, const char *class, json_t *values);
