// PyTorch's default exporter merges equal tensors, and stores parameters and buffers alike. But it
// also records the module's signature, and for each node the call that it came from.
#pragma once

#include "compiler/interop/onnx/graph/file.h"
#include "ir/support/arena.h"

// Parts merged initializers, restores dropped biases and fills in roles, as far as the records
// tell.
void onnx_apply_signature(Arena *arena, OnnxGraph *graph);
