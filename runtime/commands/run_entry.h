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

// ---- Its steps, which a study takes too ----

extern const char *const DEVICE_NAMES[]; // by DeviceChoice

// Gives the run its definition, its schema and its folder.
void run_define(Run *run, const Session *session, const StageData *data,
                const ChosenWeights *first);
// Makes the folder, takes its lock, and follows --restart.
bool run_become_writer(RunEntry *entry, Session *session);
// A new record.
json_t *run_describe(const RunEntry *entry, const Session *session);
// Every rank reads the data and the folder for itself. `progress` is how far it has found the work.
bool run_check_ranks_agree(const Run *run, int64_t progress, Session *session);
