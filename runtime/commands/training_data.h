// The rows of a training run, all read and checked before the first step.
#pragma once

#include "runtime/commands/weights_choice.h"

// Zeroed, it may be closed.
typedef struct {
  Dataset *main, *for_validation, *for_test;    // the last two only with their flags
  Rows all;                                     // of the main source's training split
  Rows train, validation, test;                 // the last two may have none
  uint64_t fingerprint, validation_fingerprint; // the second only with its own source
} TrainingData;

// A table keeps the columns and classes of the `first` weights. Examples that are made up need the
// session's engine.
bool training_data_load(TrainingData *data, Session *session, const ChosenWeights *first);
void training_data_close(TrainingData *data);
