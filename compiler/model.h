// The front end's one result: a model file, checked whole and lowered to a tensor graph.
#pragma once

#include "codegen/codegen.h"
#include "compiler/syntax/meaning.h"
#include "ir/graph/module.h"
#include "runtime/program.h"

#include <stdio.h>

typedef struct {
  const char *name;
  const char *source; // the text of the model file
  // 16 hexadecimal digits from the syntax of the file, its imports and the -D values. Comments,
  // spacing, the defaults of flags and tfcc's own library play no part.
  const char *meaning;
  Module module;
  LIST(TfccOption) options;
  ConstList consts;
  const TfccTraining *training; // NULL without a train block
  LIST(TfccPart) parts;         // the rows of the summary
  int64_t parameters, trained_parameters;
  double flops; // of the forward pass, for one example
} Model;

// Returns NULL after writing one diagnostic. Everything returned lives in the arena.
Model *model_load(Arena *arena, const char *path, const Define *defines, int define_count,
                  FILE *diagnostics);

// What `tfcc check` prints. `memory` is the need of training, or of prediction in a model that
// has no train block: see codegen_memory_need.
const char *model_summary(Arena *arena, const Model *model, MemoryNeed memory);
