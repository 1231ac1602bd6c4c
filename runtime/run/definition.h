// What makes two runs the same run, as a JSON object. A member that a later version adds must be
// left out while it has its default, or older runs could not go on.
#pragma once

#include "runtime/run/snapshot.h"
#include "runtime/support/json.h"

typedef struct {
  const TfccProgram *program;
  RunStages stages;
  const double *options;
  const Variables *weights; // NULL for the initial ones
  const Progress *origin;   // where the run begins
  PrecisionId precision;
} RunFacts;

json_t *definition_create(const RunFacts *facts);

// "runs/NAME-HASH", for the caller to free.
char *definition_folder(const json_t *definition, const char *name, const char *device, int ranks);

// NULL if they are the same. Otherwise what differs, in words, for the caller to free.
char *definition_difference(const json_t *saved, const json_t *wanted);

#define RUNS_FOLDER "runs"
PrecisionId definition_precision(const json_t *definition);
