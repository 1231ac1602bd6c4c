// The stages of a run, and how far it has come through them.
#pragma once

#include "runtime/data/examples/rows.h"
#include "runtime/program.h"

#include <math.h>

typedef struct {
  TfccTraining training; // with the flags applied
  Rows rows, validation; // the second may have none
  bool makes_up_rows;
  const uint64_t *fingerprint;
  const uint64_t *validation_fingerprint; // NULL unless those rows have a source of their own
} RunStage;

typedef struct {
  RunStage *items;
  int count;
} RunStages;

// What a callback that watches a metric remembers.
typedef struct {
  double best;        // NaN before the first epoch
  int64_t best_epoch; // within the stage
  int64_t waited, cooldown;
} WatchState;

typedef struct {
  int64_t epoch; // those finished, in all stages
  int64_t row;   // of the next epoch's order; all of them if only its validation is left
  int64_t step;  // likewise in all stages
  int stage;     // it changes just before the first step of the next
  int64_t first_epoch, first_step; // of that stage
  int64_t inherited_epochs;        // that the stage had in the run whose checkpoint began this one
  double rate_scale;
  WatchState early_stopping, plateau;
  bool stopped_early;
} Progress;

#define NO_PROGRESS ((Progress){.rate_scale = 1, .early_stopping.best = NAN, .plateau.best = NAN})

// What the language calls `epoch` and `step`.
static inline int64_t epochs_of_stage(const Progress *progress) {
  return progress->epoch - progress->first_epoch + progress->inherited_epochs;
}

static inline int64_t steps_of_stage(const Progress *progress) {
  return progress->step - progress->first_step;
}

// Counted from 1 through all stages: the one whose weights the run keeps.
static inline int64_t kept_epoch(const Progress *progress) {
  const WatchState *watch = &progress->early_stopping;
  return isnan(watch->best) ? progress->epoch : progress->first_epoch + watch->best_epoch + 1;
}

static inline bool has_callbacks(const TfccTraining *training) {
  return training->early_stopping.monitor || training->plateau.monitor;
}

static inline int64_t epochs_left_in_stage(const Progress *progress, RunStages stages) {
  int64_t end = progress->first_epoch + stages.items[progress->stage].training.epochs;
  return progress->stopped_early ? 0 : larger(end - progress->epoch, 0);
}

static inline int64_t epochs_left(const Progress *progress, RunStages stages) {
  int64_t left = epochs_left_in_stage(progress, stages);
  for (int i = progress->stage + 1; i < stages.count; i++) left += stages.items[i].training.epochs;
  return left;
}
