// One run of a study. It is the ordinary trainer on a command line of its own, so it gives the bits
// of the same run made alone. It has no folder: its checkpoints go to the study's shelf.
#pragma once

#include "runtime/commands/study.h"
#include "runtime/commands/workshop.h"
#include "runtime/study/scheduler.h"
#include "runtime/training/trainer.h"

// Zeroed, it may be closed. It must stay in place.
typedef struct {
  Subsession own; // its session has the error of any failure
  ChosenWeights first;
  StageData data;
  Stopper stopper;
  Trainer trainer;
  bool is_refused; // its options fail a check of the model, as the session's error says
} Trial;

// After `own` has been read: takes the worker's device and the rows.
bool trial_open(Trial *trial, Workshop *workshop, int worker, int threads);
void trial_close(Trial *trial);

// Opens the shift's run, and trains it from the shift's checkpoint to its rung, or until a stop is
// asked for. A run that diverges or is refused is a result. Checkpoints are kept in the scheduler,
// if the shift has one. At the job's `deadline` it keeps one, and stops the study.
bool trial_train(Trial *trial, const Study *study, Workshop *workshop, Shift *shift,
                 double deadline);
