// What a step would cost, by counts alone.
#include "runtime/commands/commands.h"
#include "runtime/commands/workload.h"
#include "runtime/device/cpu/processor.h"
#include "runtime/device/cpu/tally.h"
#include "runtime/support/cores.h"

#include <inttypes.h>
#include <math.h>

// Adds up the kernels that have the name of this one, or returns false if one of them came earlier.
static bool count_namesakes(const TfccPlan *plan, const PlanCount *count, int first,
                            StepCount *sum) {
  for (int i = 0; i < plan->step_count; i++) {
    const StepCount *step = &count->steps[i];
    if (step->work == 0 || strcmp(plan->steps[i].kernel.name, plan->steps[first].kernel.name) != 0)
      continue;
    if (i < first) return false;
    *sum = (StepCount){sum->flops + step->flops, sum->bytes + step->bytes, sum->work + step->work,
                       sum->longest_share + step->longest_share};
  }
  return true;
}

static void show_kernels(Console *console, const TfccPlan *plan, const PlanCount *count) {
  int width = (int)strlen("kernel");
  for (int i = 0; i < plan->step_count; i++)
    if (count->steps[i].work > 0)
      width = (int)fmax(width, (double)strlen(plan->steps[i].kernel.name));
  console_result(console, "%-*s %10s %10s %8s %8s", width, "kernel", "FLOPs", "bytes", "of work",
                 "threads");
  for (int i = 0; i < plan->step_count; i++) {
    StepCount sum = {0};
    if (count->steps[i].work > 0 && count_namesakes(plan, count, i, &sum))
      console_result(console, "%-*s %10.3g %10.3g %7.1f%% %8.1f", width, plan->steps[i].kernel.name,
                     sum.flops, sum.bytes, 100 * sum.work / count->work,
                     sum.work / sum.longest_share);
  }
}

static bool plan_cpu(Session *session, int entry, int64_t rows) {
  const TfccProgram *program = session->program;
  const TfccTarget *target = processor_choose_target(program, &session->error);
  if (!target) return false;
  const TfccPlan *plan = &target->plans[entry];
  int threads = session->invocation.threads ? session->invocation.threads : cores_granted();
  AUTO(plan_count_free) PlanCount count = tally_plan(program, plan, rows, threads);
  AUTO(plan_count_free) PlanCount alone = tally_plan(program, plan, rows, 1);
  double path = fmax(count.longest_path, 1);
  double parallelism = fmax(1, count.work / path), shortening = fmax(1, alone.work) / path;
  console_event(&session->console,
                json_pack("{ss ss ss si sI sI so so sI}", "event", "plan", "device", "cpu",
                          "target", target->name, "threads", threads, "batch_size",
                          (json_int_t)rows, "barriers", (json_int_t)count.barriers, "parallelism",
                          json_float((float)parallelism), "shortening",
                          json_float((float)shortening), "all_reduces",
                          (json_int_t)tally_all_reduces(program, plan, rows)));
  show_kernels(&session->console, plan, &count);
  console_result(&session->console,
                 "A step on %" PRId64 " row%s and %d thread%s (%s) has %" PRId64
                 " barrier%s and a parallelism of %.1f.\nIts longest path is %.1f times shorter "
                 "than on one thread. These are counts, not timings.",
                 rows, plural(rows), threads, plural(threads), target->name, count.barriers,
                 plural(count.barriers), parallelism, shortening);
  return true;
}

ExitStatus command_plan(Session *session) {
  int entry = workload_entry(session->program);
  bool takes_rows = entry_has(session->program, entry, ENTRY_TAKES_ROWS);
  return session_status(
      session, plan_cpu(session, entry, takes_rows ? session->invocation.training.batch_size : 0));
}
