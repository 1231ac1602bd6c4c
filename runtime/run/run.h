// A run in its folder, as its one writer keeps it.
#pragma once

#include "runtime/run/folder.h"
#include "runtime/run/history.h"
#include "runtime/run/snapshot.h"
#include "runtime/run/tensorboard.h"
#include "runtime/support/json.h"

typedef struct {
  const TfccProgram *program;
  char *folder;
  json_t *definition;
  const char *schema; // of the data, or NULL
  json_t *record;     // what run.json holds
  struct Lock *lock;
  HistoryTable table;
  Board board;
  double seconds_before, started; // the time of earlier jobs, and the start of this one
} Run;

enum { RECORD_VERSION = 1 };

// Reads the folder's checkpoint; with none there, leaves the snapshot empty. Fails if the folder
// holds a different run, or files that a new run would overwrite.
bool run_resume(const Run *run, Snapshot *snapshot, History *history, Error *error);

// Puts into the record how far the run is, and the validation scores of the weights that it keeps.
void run_note_progress(Run *run, const Progress *progress, const History *history);
// Replaces the checkpoint, then the files that follow from it.
bool run_save(Run *run, const Snapshot *snapshot, const History *history, Error *error);
// Replaces a file in the run's folder by the weights that the run keeps.
bool run_write_weights(const Run *run, const Snapshot *snapshot, const char *name, Error *error);
// Replaces run.json. The status is "training", "stopped", "failed" or "finished".
bool run_write_record(Run *run, const char *status, Error *error);
void run_close(Run *run); // takes a zeroed one
