// What a crew of threads may do with each stage of micro-batches; see TfccCrew. None of it changes
// the order of a sum.
#include "ir/plan/planner.h"

// Slices cost some code, so a row must be worth so many barriers.
enum { LEAST_ROW_WORK = 8 };

static bool is_partial(const Step *step) {
  return step->kind == STEP_KERNEL && step->group->kind == GROUP_PARTIAL;
}

// A sum can wait for the end of the micro-batch if its operands are still whole by then.
static bool can_defer_sums(const Step *stage) {
  const Step *last = stage + stage->inside, *in_loop = stage;
  for (const Step *step = stage + 1; step <= last; step++) {
    if (step + step->inside > in_loop && step->inside) in_loop = step + step->inside;
    if (!is_partial(step)) continue;
    if (step <= in_loop) return false;
    for (const Step *later = step + 1; later <= last; later++)
      if (later->group && group_reads_from(step->group, later->group)) return false;
  }
  return true;
}

static double flops_per_row(const Step *step) {
  double flops = step->group ? step->group->flops_per_row : 0;
  for (const Step *inner = step + 1; inner <= step + step->inside; inner += 1 + inner->inside)
    flops += flops_per_row(inner);
  return step->loop ? flops * (double)step->loop->trip_count : flops;
}

static bool is_worth_slicing(const Planner *planner, const Step *stage) {
  int64_t rows = stage->microbatch_rows;
  return rows > 1 && planner->plan->module->usual_rows < rows * planner->target->cores &&
         flops_per_row(stage) >= LEAST_ROW_WORK * planner->target->barrier_flops;
}

void prepare_crews(Planner *planner) {
  EntryPlan *plan = planner->result;
  for (Step *stage = plan->steps.items; stage < plan->steps.items + plan->steps.count; stage++) {
    if (stage->kind != STEP_MICROBATCHES || !can_defer_sums(stage)) continue;
    bool is_sliced = is_worth_slicing(planner, stage);
    stage->crew = (TfccCrew){.slice_multiple = is_sliced, .defers = true};
    for (Step *step = stage + 1; step <= stage + stage->inside; step++) {
      step->is_deferred = is_partial(step);
      step->is_sliced = is_sliced && step->kind == STEP_KERNEL && !step->is_deferred;
    }
  }
}
