// The source files of `tfcc --library`, filled in from templates/.
#pragma once

#include "compiler/evaluate/model.h"

typedef struct {
  const char *header, *fortran;
  const char *glue; // C that follows the program's description
} Bindings;

Bindings write_bindings(Arena *arena, const Model *model);
