// All that training needs to go on from between two steps, beside the history.
#pragma once

#include "runtime/engine/variables.h"

#include <math.h>

// What a callback that watches a metric remembers.
typedef struct {
  double best; // NaN before the first epoch
  int64_t best_epoch, waited, cooldown;
} WatchState;

typedef struct {
  int64_t epoch; // those finished
  int64_t row;   // of the next epoch's order; all of them if only its validation is left
  int64_t step;
  double rate_scale;
  WatchState early_stopping, plateau;
  bool stopped_early;
} Progress;

#define NO_PROGRESS ((Progress){.rate_scale = 1, .early_stopping.best = NAN, .plateau.best = NAN})

static inline bool progress_is_done(const Progress *progress, int64_t epochs) {
  return progress->epoch >= epochs || progress->stopped_early;
}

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
