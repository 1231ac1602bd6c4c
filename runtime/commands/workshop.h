// What a study's trials share: the data, and a device for each worker.
#pragma once

#include "runtime/commands/stage_data.h"

#include <pthread.h>

typedef struct {
  Device *device; // or NULL
  const TfccProgram *program;
} Workbench;

// Zeroed, it may be closed.
typedef struct {
  Session *session; // the study's
  DatasetCache *datasets;
  int cores, gpus; // the second is 0 on the CPU
  Workbench *benches;
  int bench_count;
  pthread_mutex_t opening; // GPUs tune themselves when they open, and so open one at a time

  // The most that any trial measured needs:
  const TfccProgram *largest;
  int64_t batch_size;
  double bytes;
  int useful_threads;

  uint64_t *first_weights; // the digests of those that the trials measured started from
  int first_weights_count;
  bool is_staffed;
} Workshop;

// Follows --device, --threads and --gpus, and opens the first worker's device for that trial. All
// ranks call it, and take the same kind.
bool workshop_open(Workshop *workshop, Session *session, const Session *trial);
void workshop_close(Workshop *workshop);

// The worker's device, fit for the trial, which gets a failure's error. It stays the workshop's.
Device *workshop_lend(Workshop *workshop, int worker, int threads, Session *trial);
void workshop_discard(Workshop *workshop, int worker);

// Notes what a trial needs, and fails if not even one such fits in memory.
bool workshop_measure(Workshop *workshop, Session *trial, const StageData *data);
// Fails for first weights that have changed since the trials were measured. They may be NULL.
bool workshop_vouch_for(Workshop *workshop, const Variables *weights, Error *error);
// After the measuring: takes on as many workers as the runs, the cores and the memory allow.
void workshop_staff(Workshop *workshop, int64_t runs);

// A small model leaves most of a GPU idle, so several trials share one, each on its own streams.
enum { TRIALS_ON_A_GPU = 4 };
// The copies of its variables that a trial's checkpoint makes on its way to the disk.
enum { CHECKPOINT_COPIES = 4 };
