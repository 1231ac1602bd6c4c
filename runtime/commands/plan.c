// What a step would cost, by counts alone.
#include "runtime/commands/commands.h"
#include "runtime/commands/plan_gpu.h"
#include "runtime/commands/workload.h"
#include "runtime/device/cpu/processor.h"
#include "runtime/device/cpu/tally.h"
#include "runtime/support/cores.h"

#include <inttypes.h>
#include <math.h>

static void show_kernels(Console *console, const TfccPlan *plan, const PlanCount *count) {
  int width = (int)strlen("kernel");
  for (int i = 0; i < plan->step_count; i++)
    if (count->steps[i].work > 0)
      width = (int)fmax(width, (double)strlen(plan->steps[i].kernel.name));
  console_result(console, "%-*s %10s %10s %8s %8s", width, "kernel", "FLOPs", "bytes", "of work",
                 "threads");
  for (int i = 0; i < plan->step_count; i++) {
    const StepCount *step = &count->steps[i];
    if (step->work > 0)
      console_result(console, "%-*s %10.3g %10.3g %7.1f%% %8.1f", width, plan->steps[i].kernel.name,
                     step->flops, step->bytes, 100 * step->work / count->work,
                     step->work / step->longest_share);
  }
}

static bool plan_cpu(Session *session, int entry, int64_t rows, bool beside_gpu) {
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
  if (!beside_gpu) show_kernels(&session->console, plan, &count);
  if (beside_gpu && !plan_gpu(session, entry, rows, plan, &count)) return false;
  console_result(&session->console,
                 "A step on %" PRId64 " row%s and %d thread%s (%s) has %" PRId64
                 " barrier%s and a parallelism of %.1f.\nIts longest path is %.1f times shorter "
                 "than on one thread.",
                 rows, plural(rows), threads, plural(threads), target->name, count.barriers,
                 plural(count.barriers), parallelism, shortening);
  return true;
}

enum { MOST_COUNTED_ROWS = 1 << 20 }; // the walk takes each micro-batch in turn

ExitStatus command_plan(Session *session) {
  int entry = workload_entry(session->program);
  bool takes_rows = entry_has(session->program, entry, ENTRY_TAKES_ROWS);
  const Invocation *invocation = &session->invocation;
  int64_t rows = takes_rows ? invocation->training.batch_size : 0;
  if (rows > MOST_COUNTED_ROWS)
    return session_status(
        session, MISUSE(session, "plan counts batches of up to %d rows", MOST_COUNTED_ROWS));
  bool is_bare = invocation->device == DEVICE_AUTO && !invocation->threads;
  bool ok = invocation->device == DEVICE_GPU
                ? plan_gpu(session, entry, rows, NULL, NULL)
                : plan_cpu(session, entry, rows, is_bare && session->program->gpu_count);
  if (ok) console_result(&session->console, "These are counts, not timings.");
  return session_status(session, ok);
}
