// The source files of `tfcc --library`, filled in from templates/.
#pragma once

#include "compiler/evaluate/model.h"

typedef struct {
  const char *header, *fortran;
  const char *glue; // LLVM's IR for the calls that the header declares
} Bindings;

Bindings write_bindings(Arena *arena, const Model *model);
// "predict" for the first model of the file, and "predict_NAME" for another.
const char *prediction_call(Arena *arena, const Model *model, int number);
