// The step that `bench` and `compare` time: one of training, or of prediction in a model without
// a train block.
#pragma once

#include "runtime/commands/weights_choice.h"
#include "runtime/engine/profile.h"
#include "runtime/engine/synthetic.h"

typedef struct {
  int entry;
  ChosenWeights weights;
  Dataset *dataset; // with --data; otherwise the rows are made up
  SyntheticRows synthetic;
  Rows rows;
  int64_t batch_size; // 0 for a model without inputs
} Workload;

static inline int workload_entry(const TfccProgram *program) {
  return entry_index(program, program->training ? ENTRY_TRAIN : ENTRY_PREDICT);
}

// Close it either way.
bool workload_open(Workload *workload, Session *session);
void workload_close(Workload *workload);

// Gives an engine's variables their first values.
bool workload_prepare(const Workload *workload, Engine *engine, Error *error);
// The pass of step `number`, which goes round the whole batches that the rows hold.
Pass workload_step(const Workload *workload, const Engine *engine, int64_t number);

typedef struct {
  double seconds, best_seconds; // of all the runs, and of one in the fastest pass
  Profile profile;
  double peak;    // in GFLOP/s, or 0 if it is not known
  bool with_blas; // the profile has OpenBLAS's times too
} Timings;

// After a warm-up, whole steps and then each kernel. Free the profile either way.
bool workload_time(const Workload *workload, Engine *engine, int64_t runs, Timings *timings,
                   Error *error);
