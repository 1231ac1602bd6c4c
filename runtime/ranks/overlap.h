// Overlaps communication with computation: all-reduces travel while the backward pass goes on.
#pragma once

#include "runtime/program.h"

static inline size_t all_reduce_bytes(const TfccStep *step) {
  return (size_t)(step->count * number_size(step->address.type));
}

// Sets waits[i] for each outermost step that uses the buffer of an all-reduce which may still be
// under way. All those begun must be finished before that step, and again at the end of the plan.
// One inside a loop is finished at once.
void overlap_find_waits(const TfccPlan *plan, bool *waits);
