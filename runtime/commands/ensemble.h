// `predict --ensemble`: the mean and the standard deviation of the outputs of a study's members.
#pragma once

#include "runtime/commands/inference.h"

// Zeroed, it may be freed.
typedef struct {
  TfccEntry entry; // the means, and then their deviations
  Outputs outputs; // for all rows
} Ensemble;

// Before the rows are read, so that --to is checked against these outputs.
void ensemble_describe(Ensemble *ensemble, const TfccEntry *predict, NumberType type);
// `inference` has the study's own weights, and the rows.
bool ensemble_predict(Ensemble *ensemble, Session *session, const Inference *inference);
void ensemble_free(Ensemble *ensemble);
