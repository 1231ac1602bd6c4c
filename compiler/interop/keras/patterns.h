// Operations that name their axes in a text, in which the batch has a name too.
#pragma once

#include "compiler/interop/keras/arguments.h"

// Einstein's subscripts without the batch's letter. Bit i says that operand i has the batch.
const char *subscripts_for_example(const Phrase *phrase, const char *subscripts, unsigned batched);
// Turns a pattern such as "b (h w) c -> b c h w", which `parts` holds, and the lengths beside it
// into the arguments of keras_rearrange.
void rearrangement_read(const Phrase *phrase, json_t *values);
