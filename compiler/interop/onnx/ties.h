// Each layer holds its own weights, so elements of the file that two hold would be trained apart.
// Their tensor is then tied: the next translation declares it once, as a param, and computes with
// that.
#pragma once

#include "compiler/interop/onnx/tensor/translator.h"

// Adds to the translator's tied tensors. Returns the name of one that is new there, or NULL.
const char *find_ties(Translator *t, const WeightSet *weights);
// Notes what the file leaves open about training its tensors.
void note_doubts(Translator *t, const WeightSet *weights);
