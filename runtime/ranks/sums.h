// Sums over ranks of buffers in host memory. Large ones travel alone. Small ones are
// copied into buckets, since each transfer costs a trip round the network.
#pragma once

#include "runtime/ranks/ranks.h"

typedef struct Sums Sums;

// With room for all the sums of the plan.
Sums *sums_create(const Ranks *ranks, const TfccPlan *plan);
void sums_destroy(Sums *sums); // takes NULL

// Until sums_finish the values must be left alone.
void sums_begin(Sums *sums, float *values, int64_t count);
void sums_advance(Sums *sums); // never waits
void sums_finish(Sums *sums);

// By step: see overlap_find_waits.
const bool *sums_waits(const Sums *sums);
