// The front end's one result: a model file, checked whole and lowered to a tensor graph.
#pragma once

#include "compiler/syntax/meaning.h"
#include "ir/graph/module.h"
#include "runtime/program.h"

typedef struct {
  const char *name;
  const char *source; // the text of the model file
  // 16 hexadecimal digits from the syntax of the file, its imports and the -D values. Comments,
  // spacing, the defaults of flags and tfcc's own library play no part.
  const char *meaning;
  NumberType real; // what will hold the graph's real numbers
  Module module;
  LIST(TfccOption) options;
  ConstList consts;
  LIST(TfccSignature) further_models;
  LIST(TfccTraining) stages;
  const TfccTraining *training; // the last of them, or NULL
  LIST(TfccPart) parts;         // the rows of the summary
  int64_t parameters, trained_parameters;
  double flops; // of the forward pass, for one example
} Model;

// The first model has the number 0.
static inline TfccSignature model_signature(const Model *model, int number) {
  return signature_at(&(TfccProgram){.name = model->name,
                                     .column_count = model->module.columns.count,
                                     .further_models = model->further_models.items,
                                     .further_model_count = model->further_models.count},
                      number);
}

static inline const Entry *model_entry(Arena *arena, const Model *model, int number,
                                       const char *name) {
  return module_entry(&model->module,
                      arena_format(arena, "%s%s", model_signature(model, number).prefix, name));
}
