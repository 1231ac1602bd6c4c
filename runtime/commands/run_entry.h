// Taking up a run: naming its folder, becoming its one writer, and reading what is there.
#pragma once

#include "runtime/commands/stage_data.h"
#include "runtime/run/run.h"

typedef struct {
  Run run;
  Snapshot snapshot;   // has no variables if the folder has no checkpoint
  bool was_finished;   // and all its files are there
  char *command;       // that goes on with the run
  char *moved_weights; // what --weights has come to name, or NULL
} RunEntry;

// Call it before the first weights are read: an earlier start of this job may have moved them.
void run_find_first_weights(RunEntry *entry, Invocation *invocation);

// `history` has its series, and gains the run's epochs.
// Close the entry either way.
bool run_enter(RunEntry *entry, Session *session, const StageData *data, const ChosenWeights *first,
               History *history);
void run_entry_close(RunEntry *entry); // takes a zeroed one
