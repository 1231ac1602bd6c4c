// Non-blocking all-reduces of buffers in host memory, with gradient bucketing: small buffers are
// copied together and travel as one, since each transfer costs a trip round the network.
#pragma once

#include "runtime/ranks/ranks.h"

typedef struct AllReducer AllReducer;

// With room for all the all-reduces of the plan. Without ranks, it only counts its calls.
AllReducer *all_reducer_create(const Ranks *ranks, const TfccPlan *plan);
void all_reducer_destroy(AllReducer *reducer); // takes NULL

// `values` is where the step's buffer lies. Leave it alone until all_reduce_finish.
void all_reduce_begin(AllReducer *reducer, const TfccStep *step, void *values);
void all_reduce_advance(AllReducer *reducer); // never waits
void all_reduce_finish(AllReducer *reducer);

int64_t all_reduce_calls(const AllReducer *reducer); // to MPI, so far

// By step: see overlap_find_waits.
const bool *all_reduce_waits(const AllReducer *reducer);
