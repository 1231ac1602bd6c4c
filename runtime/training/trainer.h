// The training loop. Every rank runs it in step with the others.
#pragma once

#include "runtime/run/saver.h"
#include "runtime/training/measure.h"

typedef struct {
  Engine *engine;
  Console *console;
  Stopper *stopper;
  Saver *saver; // NULL on every rank but the first
  RunStages stages;
  double checkpoint_seconds;
  // Only a study's trial has one: the epoch after which trainer_run returns. Its owner saves it
  // from the device, so no stop cuts its validation short.
  int64_t pause_epoch;

  Progress progress;
  History history;
  Variables *best;
  double step_seconds; // of late
  bool has_diverged;   // which is the failure
} Trainer;

static inline const RunStage *trainer_stage(const Trainer *trainer) {
  return &trainer->stages.items[trainer->progress.stage];
}

// Gives the variables their first values. `weights` may be NULL, or lack some.
bool trainer_initialize(Trainer *trainer, Progress origin, const Variables *weights, Error *error);
bool trainer_restore(Trainer *trainer, const Snapshot *snapshot, Error *error);
void trainer_close(Trainer *trainer); // takes a zeroed one

// The host memory that training on so many rows takes, beside the device's and the data's.
double trainer_own_bytes(const TfccProgram *program, const TfccTraining *training, int64_t rows);

bool trainer_is_done(const Trainer *trainer);
// Trains until done, or until the stopper has a reason. Either way the saver has the last state.
bool trainer_run(Trainer *trainer, Error *error);
// Gives the device the weights that the stage keeps: the best, or else any moving averages.
bool trainer_end_stage(Trainer *trainer, Error *error);
// Whether those are moving averages, which no epoch's logs describe.
bool trainer_keeps_averages(const Trainer *trainer);
// Leaves in the engine's report the figures of the device's weights. No stop cuts it short.
bool trainer_measure(const Trainer *trainer, const Rows *rows, Error *error);
// Has the pictures of `show` drawn with the weights as they are.
bool trainer_draw(Trainer *trainer, Error *error);
// A copy of all that the stage needs to go on. NULL on failure, or if training has ruined it.
Variables *trainer_fetch(Trainer *trainer, Error *error);
// Hands the present state to the saver.
bool trainer_save(Trainer *trainer, Error *error);
Measurer trainer_measurer(const Trainer *trainer);
