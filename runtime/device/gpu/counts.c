#include "runtime/device/gpu/counts.h"

// The mean, where masks skip some.
static double count_iterations(const TfccStep *step) {
  int64_t live = 0;
  for (int64_t i = 0; i < step->live_count; i++) live += step->live[i].end - step->live[i].first;
  return step->kind != STEP_LOOP ? 1
         : step->live            ? (double)live / (double)step->live_count
                                 : (double)step->trip_count;
}

static double count_steps(const TfccStep *steps, int count, TfccStepKind kind) {
  double found = 0;
  for (const TfccStep *step = steps; step < steps + count; step += 1 + step->inside)
    found += (kind == STEP_KERNEL ? step->launch != NULL : step->kind == kind)
                 ? 1
                 : count_iterations(step) * count_steps(step + 1, step->inside, kind);
  return found;
}

int64_t gpu_count_launches(const TfccStep *steps, int count) {
  return llround(count_steps(steps, count, STEP_KERNEL));
}

int64_t gpu_count_all_reduces(const TfccStep *steps, int count) {
  return llround(count_steps(steps, count, STEP_ALL_REDUCE));
}

static void visit_stages(const TfccStep *steps, int count, double times, StageVisit *visit,
                         void *context) {
  for (const TfccStep *step = steps; step < steps + count; step += 1 + step->inside) {
    for (int i = 0; step->kind == STEP_KERNEL && i < step->launch->stage_count; i++)
      visit(step->launch, &step->launch->stages[i], times, context);
    if (step->kind == STEP_LOOP)
      visit_stages(step + 1, step->inside, times * count_iterations(step), visit, context);
  }
}

void gpu_visit_stages(const TfccStep *steps, int count, StageVisit *visit, void *context) {
  visit_stages(steps, count, 1, visit, context);
}
