// The flags that would let a refused file be imported, all in one line.
#pragma once

#include "compiler/interop/onnx/edges.h"

// Follows the refusals, where lengths or the numbers of inputs are missing.
void advise_sizes(Import *import, const OnnxGraph *graph, const Edges *edges);
// The other ways to read the batch of a graph that mixes examples.
const char *batch_advice(Arena *arena, const Edges *edges);
