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
  const TfccTraining *training; // NULL without a train block
  LIST(TfccPart) parts;         // the rows of the summary
  int64_t parameters, trained_parameters;
  double flops; // of the forward pass, for one example
} Model;
