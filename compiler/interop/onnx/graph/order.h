// The standard wants each node after those that it reads, but runtimes take any order.
#pragma once

#include "compiler/interop/onnx/graph/file.h"

// Also sorts the graphs inside its nodes. One that is in order stays as it is, and a cycle is left
// for the translation to refuse.
void onnx_sort_nodes(Arena *arena, OnnxGraph *graph);
