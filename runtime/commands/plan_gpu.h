// `plan` for a GPU, and the two devices side by side.
#pragma once

#include "runtime/commands/session.h"
#include "runtime/device/cpu/tally.h"

// For the newest GPU that is built in. If `cpu` is not NULL, the table sets the layers of that
// plan, with these counts, beside the GPU's.
bool plan_gpu(Session *session, int entry, int64_t rows, const TfccPlan *cpu,
              const PlanCount *count);
