// How the steps of a plan are divided among threads, for one batch size. No division changes a bit
// of the result, so the choice goes by a count of the work alone.
#pragma once

#include "runtime/program.h"
#include "runtime/support/arithmetic.h"

// The tasks of independent kernels are laid end to end along a line, of which thread i takes the
// stretch from i to i + 1. A kernel whose width is 0 is shared evenly instead.
typedef struct {
  double start, width;
} Spread;

// See TfccCrew. Without crews, each thread takes whole partial accumulators.
typedef struct {
  int count, size;
  int wave;            // micro-batches that a crew takes at once
  int slices, sharers; // of each micro-batch, and the threads for each slice
  int64_t slice_rows;
  bool by_ticket; // without crews: whoever is free takes the next partial accumulator
} Crews;

typedef struct {
  Spread spread; // of a kernel
  Crews crews;   // of a stage
} StepDivision;

typedef struct {
  const TfccPlan *plan;
  int64_t rows;
  int threads;
  bool has_copies; // of the work and the rows, for each thread that may replicate steps
  bool replicates;
  StepDivision *steps; // the owner provides one for each step
} Division;

// Does nothing if it is that division already.
void division_update(Division *division, const TfccPlan *plan, int64_t rows, int threads,
                     bool has_copies);
// How many threads a batch of this size can probably keep busy, before any is measured.
int division_guess_threads(const TfccPlan *plan, int64_t rows, int most);

// The scratch that any division among up to so many threads needs, for up to so many rows.
typedef struct {
  int64_t bytes;
  int count;
  bool replicates; // so each of them also needs a copy of the work and the rows
} ScratchNeed;
ScratchNeed division_scratch(const TfccPlan *plan, int64_t rows, int most);

// Work is counted in FLOPs. A core does about so many while it gets a byte from a shared cache.
enum { WORK_OF_A_BYTE = 4 };
double kernel_work(const TfccKernel *kernel, int64_t rows);
TfccRange spread_share(Spread spread, int64_t tasks, int place, int sharers);

// Rounded up, so that a lone item is the first thread's.
static inline TfccRange even_share(int64_t count, int place, int sharers) {
  if (sharers == 1) return (TfccRange){0, count};
  return (TfccRange){quotient_up(count * place, sharers),
                     quotient_up(count * (place + 1), sharers)};
}

static inline int64_t task_count(const TfccKernel *kernel, int64_t rows) {
  return kernel->tasks * (kernel->rows_per_task ? quotient_up(rows, kernel->rows_per_task) : 1);
}

static inline int64_t trips_of(const TfccStep *step) {
  return step->trip_count ? step->trip_count : 1;
}

static inline int64_t microbatch_count(const TfccStep *stage, int64_t rows) {
  return quotient_up(rows, stage->microbatch_rows) * trips_of(stage);
}

// Without sums over the batch, each micro-batch counts as one.
static inline int64_t partial_count(const TfccStep *stage, int64_t rows) {
  int64_t count = microbatch_count(stage, rows);
  return stage->partials && stage->partials < count ? stage->partials : count;
}

#define FOR_EACH_CHILD(child, steps, count)                                                        \
  for (const TfccStep *(child) = (steps); (child) < (steps) + (count);                             \
       (child) += 1 + (child)->inside)
