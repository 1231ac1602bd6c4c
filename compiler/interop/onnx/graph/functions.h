// The functions that a file defines for itself, as PyTorch can write for its modules.
#pragma once

#include "compiler/interop/onnx/graph/file.h"

// Replaces each call in the graph by the function's nodes, under names of their own.
bool onnx_inline_functions(Arena *arena, const char *path, OnnxFile *file, Error *error);
