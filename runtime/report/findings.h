// What the report shows of a trained model, beside its history.
#pragma once

#include "runtime/data/dataset.h"
#include "runtime/engine/profile.h"
#include "runtime/support/json.h"

typedef struct {
  double truth, predicted;
} Pair;

// Zeroed, there are none.
typedef struct {
  json_t *evaluation;  // on the test rows, or NULL
  Profile profile;     // of a step of training
  Variables *pictures; // of `show`, or NULL

  const char *split; // "test": where the pairs are from
  int64_t rows;
  Pair *pairs;
  int64_t pair_count;
  int64_t classes;             // 0 if the pairs are not classes
  const Dataset *classes_from; // for their names, or NULL
} Findings;

// Pairs the first target with the first output, on the rows that can be predicted by `deadline` or
// a signal. Leaves no pairs where the two are not alike.
bool findings_compare(Findings *findings, Engine *engine, const Rows *rows, int64_t batch_size,
                      double deadline, Error *error);
void findings_free(Findings *findings);
