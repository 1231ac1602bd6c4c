// Fitting a weights file to a model.
#pragma once

#include "runtime/formats/safetensors.h"

// Names to leave alone, as shell patterns. "dense_1" also stands for everything in "dense_1/".
typedef struct {
  const char *const *patterns;
  int count;
} SkipList;

bool weights_skip(SkipList skip, const char *name);

// Fails with one message that lists the missing, extra and misshapen tensors, or names a pattern
// that matches nothing. Only parameters and states count among the variables.
bool weights_match(const Safetensors *file, const TfccVariable *variables, int count, SkipList skip,
                   Error *error);

// Whether the variable is an optimizer's, and the file has it, as those that tfcc imports may.
bool weights_hold_state(const Safetensors *file, const TfccVariable *variable);

// One tensor's values, row-major and converted to its declared type.
bool weights_read(const Safetensors *file, const TfccTensor *tensor, void *values, Error *error);
