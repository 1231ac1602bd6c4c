// Threads meet only before a step that touches memory which another thread may still be using.
#pragma once

#include "ir/plan/plan.h"

// Sets the barriers in the tables of the plan's steps, whose kernels are filled in.
void place_barriers(Arena *arena, const EntryPlan *plan, TfccStep *tables);
