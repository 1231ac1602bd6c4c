// The stages of a run, each with its flags and its rows. Those that read the same share them.
#pragma once

#include "runtime/commands/training_data.h"

// Zeroed, it may be closed.
typedef struct {
  RunStages stages;
  TrainingData *sets; // by stage; zeroed where it has the rows of the one before
  const TrainingData **of_stage;
  bool *validates; // by stage
} StageData;

// Reads no data yet.
bool stage_data_open(StageData *data, Session *session);
bool stage_data_load(StageData *data, Session *session, const ChosenWeights *first);
void stage_data_close(StageData *data);
