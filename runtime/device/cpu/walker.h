// One thread's state as it interprets the steps of a plan.
#pragma once

#include "runtime/device/cpu/batch.h"

// Who may still be using the scratch, since the whole team last met.
typedef enum { SCRATCH_IS_FREE, SCRATCH_OF_THREADS, SCRATCH_OF_CREWS } ScratchUse;

typedef struct {
  const Batch *batch;
  int member;
  Circle circle;   // those who share each kernel's tasks
  int depth;       // of loops
  int64_t ordinal; // the iterations of all those loops as one number
  bool replicating;
  bool is_replica; // the first thread does the same work
  ScratchUse scratch_use;
  char *spaces[2][SPACE_SCRATCH + 1]; // by whether an address is private
  int64_t row, partial;               // the micro-batch's
  int64_t next_row;                   // of the micro-batch that this thread takes next
  TfccCall call;
  TfccRange *ahead; // its rows of the next batch that are not yet prefetched

  // In a crew, where the scratch space is the micro-batch's
  const TfccStep *crew_stage;    // or NULL
  int64_t slice_row, slice_room; // its first row in the micro-batch, and how many it has room for
} Walker;

// batch.c
void walk(Walker *walker, const TfccStep *steps, int count);
void walker_meet(Walker *walker);
void walker_run_kernel(Walker *walker, const TfccStep *step);

// stage.c
void walker_run_stage(const Walker *outside, const TfccStep *step);

static inline char *walker_start_of(const Walker *walker, const TfccAddress *address) {
  return walker->spaces[address->is_private][address->space] + batch_offset(walker->batch, address);
}

static inline const StepDivision *walker_division(const Walker *walker, const TfccStep *step) {
  return &walker->batch->division.steps[step - walker->batch->plan->steps];
}

static inline Circle walker_alone(const Walker *walker) {
  return (Circle){CIRCLE_OF_SLICE, walker->member, 1};
}
