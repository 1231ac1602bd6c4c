#include "runtime/ranks/overlap.h"

// An all-reduce covers a whole buffer, so whatever touches it has an address inside it.
static bool is_inside(TfccAddress address, const TfccStep *sum) {
  int64_t offset = address.offset - sum->address.offset;
  return address.space == sum->address.space && offset >= 0 &&
         offset < (int64_t)all_reduce_bytes(sum);
}

static bool uses(const TfccStep *outermost, const TfccStep *sum) {
  for (const TfccStep *step = outermost; step <= outermost + outermost->inside; step++) {
    if (step->kind == STEP_ALL_REDUCE && is_inside(step->address, sum)) return true;
    for (int i = 0; step->kind == STEP_KERNEL && i < step->kernel.argument_count; i++)
      if (is_inside(step->kernel.arguments[i], sum)) return true;
  }
  return false;
}

void overlap_find_waits(const TfccPlan *plan, bool *waits) {
  const TfccStep *steps = plan->steps;
  int oldest = 0; // no all-reduce before this step is under way
  for (int i = 0; i < plan->step_count; i += 1 + steps[i].inside) {
    while (oldest < i && steps[oldest].kind != STEP_ALL_REDUCE) oldest += 1 + steps[oldest].inside;
    waits[i] = false;
    for (int sum = oldest; sum < i && !waits[i]; sum += 1 + steps[sum].inside)
      waits[i] = steps[sum].kind == STEP_ALL_REDUCE && uses(&steps[i], &steps[sum]);
    if (waits[i]) oldest = i;
  }
}
