// For a back end that runs a plan's steps in another order.
#pragma once

#include "ir/plan/plan.h"

// A live range: from the step that first touches a buffer to the step that last does.
typedef struct {
  Buffer *buffer;
  int first, last;
} Life;

// Gives the buffers their offsets, and the plan the sizes of its spaces. It sorts the lives.
void place_lives(Arena *arena, EntryPlan *plan, Life *lives, int count);
