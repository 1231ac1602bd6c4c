// The stages of a run, each with its flags and its rows. Those that read the same share them.
#pragma once

#include "runtime/commands/training_data.h"
#include "runtime/training/trainer.h"

// Zeroed, it may be closed.
typedef struct {
  RunStages stages;
  TrainingData *sets; // by stage; zeroed where it has the rows of the one before
  const TrainingData **of_stage;
  bool *validates; // by stage
} StageData;

// Reads no data yet.
bool stage_data_open(StageData *data, Session *session);
// The last stage that is not skipped.
int stage_data_last_to_run(const StageData *data);
// It fails if a stage trains on rows that a later one holds out.
bool stage_data_load(StageData *data, Session *session, const ChosenWeights *first);
// After the load. `first` are the first weights, if they are freed before training, or NULL.
bool stage_data_check_memory(const StageData *data, Session *session, const Variables *first);
// One for these stages, on the session's engine.
Trainer stage_data_trainer(const StageData *data, Session *session, Stopper *stopper);
void stage_data_close(StageData *data);
