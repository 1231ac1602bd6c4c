// Each training example's prediction by the fold that did not train on it.
#pragma once

#include "runtime/commands/trial.h"

// Zeroed, it has none yet.
typedef struct {
  const TfccEntry *entry;
  Outputs outputs; // by place
  int *folds;      // by place, from 1; 0 where no fold holds an example out
} OutOfFold;

// Predicts the run's validation rows with the weights on its device.
bool out_of_fold_add(OutOfFold *all, Trial *run);
// In the order of the examples, each with its row, its fold and the arrays of --keep. `run` is one
// of the folds.
bool out_of_fold_write(OutOfFold *all, Trial *run, const char *folder);
void out_of_fold_free(OutOfFold *all);
