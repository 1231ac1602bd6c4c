// All that training needs to go on from between two steps, beside the history.
#pragma once

#include "runtime/engine/variables.h"
#include "runtime/run/stages.h"

typedef struct {
  Progress progress;
  Variables *current;
  Variables *best; // the weights that early stopping keeps, or NULL
} Snapshot;

static inline void snapshot_release(Snapshot *snapshot) {
  variables_release(snapshot->current);
  variables_release(snapshot->best);
  snapshot->current = snapshot->best = NULL;
}
