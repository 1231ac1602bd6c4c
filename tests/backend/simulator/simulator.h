// A device that runs a plan with no back end, by evaluating its kernels element by element. It
// aborts on whatever a back end relies on: an index outside its stated range, an access outside its
// buffer, a read of memory that another buffer wrote last, and two elements of one kernel that
// race.
#pragma once

#include "ir/plan/plan.h"
#include "runtime/device/device.h"

Device *simulator_open(const Plan *plan);
