// The inputs and outputs of a graph, and where its batch is.
#pragma once

#include "compiler/interop/onnx/tensor/translator.h"

// An input of the graph, once the user has given the lengths that the file leaves open.
typedef struct {
  const OnnxDeclaration *declared;
  Shape shape;         // the batch's length may still be open
  int batch_axis;      // or NO_AXIS
  const Array *values; // if the user fixed them with -D
} GraphInput;

typedef struct {
  LIST(GraphInput) inputs;
  int64_t batch; // its length: OPEN_LENGTH, or 0 if there is none
  bool is_guess; // the batch is only a first axis that all inputs have in common
} Edges;

// False for a flag that does not fit the file. An input that is of no use is refused.
bool onnx_find_edges(Import *import, const OnnxGraph *graph, Edges *edges, Error *error);
// The same inputs, each of them one example as a whole.
Edges edges_without_batch(Arena *arena, const Edges *edges);

void translate_inputs(Translator *t, const Edges *edges);
// A term for each of the graph's outputs, unless something is refused.
const Term **translate_outputs(Translator *t, const OnnxGraph *graph, const Edges *edges);
