// One batch through the steps of a plan, on all members of a team.
#pragma once

#include "runtime/device/cpu/division.h"
#include "runtime/device/cpu/tally.h"
#include "runtime/device/cpu/team.h"
#include "runtime/device/device.h"
#include "runtime/ranks/all_reduce.h"

#include <stdatomic.h>

typedef struct {
  const TfccProgram *program;
  const TfccPlan *plan;
  Team *team;
  int threads;
  Division division;
  Tally *tally; // if not NULL, kernels and barriers are counted there, and nothing runs

  char *spaces[SPACE_SCRATCH + 1];
  int64_t capacity, scratch_stride;
  // From a thread's scratch to its own copies of the work and the rows, or 0 if it has none.
  int64_t private_work, private_rows;
  int64_t partial_totals; // likewise
  void **arguments;       // room for one call, for each member
  int64_t argument_stride;
  atomic_llong
      *tickets; // by step, zero between batches: the next partial accumulator for whoever is free
  KernelTime *times; // NULL, or by member and step

  AllReducer *reducer; // NULL unless the batch is shared among ranks

  const Rows *data;
  const int64_t *order;
  const TfccSetting *settings;
  int first_step;
  bool has_few_zeros;            // so kernels that would skip them give way to their twins
  int64_t first, rows;           // its places in the order
  int64_t next_first, next_rows; // those of the batch after it, to prefetch
  int64_t first_row;             // for random numbers
} Batch;

void batch_run(Batch *batch);

// What each scratch needs at `partial_totals` for a batch of so many rows.
int64_t batch_partial_total_bytes(const TfccPlan *plan, int64_t rows);

static inline int64_t batch_offset(const Batch *batch, const TfccAddress *address) {
  return address->offset * (address->space == SPACE_ROWS ? batch->capacity : 1);
}

// The address of a column's or an output's first row.
char *batch_address(const Batch *batch, TfccAddress address);
