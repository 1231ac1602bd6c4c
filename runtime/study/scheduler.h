// Runs a study's legs side by side. Workers take them as they become ready. In rounds, the calling
// thread saves what they have done, and exchanges it with the other ranks.
#pragma once

#include "runtime/run/lock.h"
#include "runtime/study/journal.h"
#include "runtime/study/shelf.h"
#include "runtime/training/stop.h"

typedef struct Scheduler Scheduler;

// One leg, in the hands of a worker.
typedef struct {
  Scheduler *scheduler;
  int worker, threads;
  HostBuffer checkpoint; // the run's latest, or empty; the trainer of the leg may take it over
  LegResult result;      // has the leg
  bool is_done;          // and so has the rest of the result; a stop leaves it false
} Shift;

typedef struct {
  Standings *standings;
  Shelf *shelf;
  Journal *journal; // with the lock, only on the first rank
  const Lock *lock;
  const Ranks *ranks;
  Stopper *stopper;
  int workers, cores;
  int useful_threads; // for one leg

  void *context;
  bool (*train)(void *context, Shift *shift, Error *error);
  // On the calling thread, after each round, with the trials that it has settled.
  void (*announce)(void *context, const int32_t *trials, int count);
} StudySchedule;

// Returns when all trials are settled, or the stopper has a reason. All ranks call it, and all fail
// if one does. What was trained is saved either way.
bool scheduler_run(const StudySchedule *schedule, Error *error);
// Takes over a checkpoint of the shift's run.
void shift_keep(Shift *shift, int64_t step, HostBuffer checkpoint);
