// The defs that a model file can call: the library's, and those of the folder defs/, which are
// copied into the files that need them.
#pragma once

#include "compiler/interop/keras/network.h"
#include "compiler/syntax/tree.h"

void signatures_read(Keras *keras);
// Whatever its case and underscores: "LeakyReLU" finds leaky_relu. NULL if there is none.
const Declaration *signature_of(const Keras *keras, const char *name);
bool has_parameter(const Declaration *def, const char *name);
// The text of a parameter's default, or "".
const char *default_of(Arena *arena, const Declaration *def, const char *name);

// Both give the name by which the model file calls a def, and copy it there if need be.
const char *use_def(Keras *keras, const Declaration *def);
const char *use_def_named(Keras *keras, const char *name);
