// The checkpoints of a study's runs, in one file for each rank. A checkpoint stays in memory until
// the next save, so most of a short trial's never reach the disk. One thread at a time may use it.
#pragma once

#include "runtime/formats/file.h"
#include "runtime/ranks/ranks.h"
#include "runtime/study/standings.h"

typedef struct Shelved Shelved;

// Zeroed, it may be closed.
typedef struct {
  const Standings *standings;
  Path folder, path;
  FILE *file;
  Shelved *items;
  int count;
} Shelf;

// Takes this rank's checkpoints from the files of an earlier job, whatever ranks that had. All of
// `ranks` call it together.
bool shelf_open(Shelf *shelf, const char *folder, const Standings *standings, const Ranks *ranks,
                Error *error);
void shelf_close(Shelf *shelf);

// Takes over the checkpoint, which replaces the run's earlier one.
void shelf_put(Shelf *shelf, Leg run, int64_t step, HostBuffer checkpoint);
// A copy, which is empty if there is none.
HostBuffer shelf_get(const Shelf *shelf, Leg run);
// Forgets those that the standings no longer need.
void shelf_prune(Shelf *shelf);
// Appends those in memory, and writes the file anew once most of it is of no use.
bool shelf_save(Shelf *shelf, bool durable, Error *error);
