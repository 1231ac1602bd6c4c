// The C source that tells the runtime what a model is.
#pragma once

#include "compiler/driver/request.h"

// Defines `static const TfccProgram program`. With `weight_bytes` not 0 it includes WEIGHTS_FILE.
const char *describe_program(Arena *arena, const Request *request, const Model *model,
                             const char *summary, const Generated *generated, size_t weight_bytes);
