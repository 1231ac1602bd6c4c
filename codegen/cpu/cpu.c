#include "codegen/cpu/cpu.h"

#include "codegen/cpu/barriers.h"
#include "codegen/cpu/loops/loops.h"
#include "codegen/image/tables.h"
#include "codegen/kernel/index.h"

static const TfccMatmul *kept(Arena *arena, const TfccMatmul *matmul) {
  return matmul ? arena_copy(arena, matmul, sizeof *matmul) : NULL;
}

static TfccKernel compile_schedule(CpuCode *code, const Step *step, const Schedule *schedule) {
  const Kernel *kernel = schedule->kernel;
  TfccKernel table =
      kernel_table(code->arena, step, kernel->arguments.items, kernel->arguments.count);
  table.tasks = schedule->tasks;
  table.rows_per_task = schedule->rows_per_task;
  table.matmul = kept(code->arena, schedule->call);
  if (schedule->call) return table;
  table.function_symbol =
      cpu_code_add(code, kernel->name, write_cpu_loops(schedule), schedule->target);
  if (fetched_per_task(schedule))
    tabulate_fetches(code->arena, &table, step, fetched_per_task(schedule));
  return table;
}

TfccKernel cpu_compile_kernel(CpuCode *code, const Step *step, const Kernel *kernel,
                              const Target *target) {
  Schedule schedule = choose_schedule(kernel, target);
  TfccKernel table = compile_schedule(code, step, &schedule);
  if (!schedule.sparse) return table;
  Schedule twin = choose_dense_twin(&schedule);
  TfccKernel dense = compile_schedule(code, step, &twin);
  table.dense = arena_copy(code->arena, &dense, sizeof dense);
  return table;
}

static TfccKernel compile_step(CpuCode *code, const Plan *plan, Step step) {
  Arena *arena = arena_create();
  const Kernel *kernel = lower_kernel(arena, plan, &step);
  TfccKernel table = cpu_compile_kernel(code, &step, kernel, plan->target);
  if (step.microbatch_rows == 1 && kernel_is_matmul(kernel)) { // one row hides the matmul's M
    step.microbatch_rows = 0;
    kernel = lower_kernel(arena, plan, &step);
  }
  table.sizes = kept(code->arena, matmul_sizes(kernel));
  arena_destroy(arena);
  return table;
}

// The kernel that measures the processor's peak. Nearly every register holds an independent sum, so
// that no multiply-add waits for another.
static TfccKernel compile_peak(CpuCode *code, const Target *target) {
  enum { TRIP_COUNT = 1 << 17 };
  Pool *pool = pool_create(code->arena, target->precision.accumulate);
  int lanes = target_lanes(target), sums = target->registers - 2;
  Routine routine = {pool, lanes, .argument_count = 1};
  KernelArray array = {ARRAY_ARGUMENT, 0, pool->real, .written = true};
  const Expr *lane = expr_lane(pool, lanes),
             *factor = expr_register(pool, "factor", SCALAR_REAL, lanes), *counter;
  block_assign_one(pool, &routine.body, factor, expr_load(pool, &array, lane, NULL));
  bool pairs = target_takes_pairs(target);
  WriteList loads = {0}, steps = {0}, stores = {0};
  for (int64_t i = 1; i <= sums; i++) {
    const Expr *sum = expr_register(pool, "sum", SCALAR_REAL, lanes);
    const Expr *place = expr_load(pool, &array, index_offset(pool, lane, i * lanes), NULL);
    PUSH(code->arena, loads, (Write){sum, place});
    PUSH(code->arena, steps,
         (Write){sum, pairs ? expr_dot(pool, factor, factor, sum)
                            : expr_fma(pool, sum, factor, factor)});
    PUSH(code->arena, stores, (Write){place, sum});
  }
  block_assign(pool, &routine.body, loads);
  block_assign(pool,
               block_for(pool, &routine.body, "k", expr_index(pool, 0),
                         expr_index(pool, TRIP_COUNT), &counter),
               steps);
  block_assign(pool, &routine.body, stores);
  return (TfccKernel){"peak", .function_symbol = cpu_code_add(code, "peak", &routine, target),
                      .tasks = 1, .flops = (pairs ? 4.0 : 2.0) * sums * lanes * TRIP_COUNT};
}

static TfccKernel compile_matrix_peak(CpuCode *code, const Target *target) {
  enum { TRIP_COUNT = 1 << 15 };
  Pool *pool = pool_create(code->arena, target->precision.accumulate);
  Routine routine = {pool, target_lanes(target), .argument_count = 1};
  configure_matrix_unit(&routine, routine.lanes, routine.lanes);
  Block *body = block_for(pool, &routine.body, "k", expr_index(pool, 0),
                          expr_index(pool, TRIP_COUNT), &(const Expr *){NULL});
  double flops = write_matrix_peak(&routine, body) * TRIP_COUNT;
  release_matrix_unit(&routine);
  return (TfccKernel){"peak", .function_symbol = cpu_code_add(code, "peak", &routine, target),
                      .tasks = 1, .flops = flops};
}

TfccTarget cpu_compile(CpuCode *code, const Plan *plan) {
  TfccPlan *plans;
  TfccTarget table = target_table(plan, &plans);
  for (int e = 0; e < table.plan_count; e++) {
    const EntryPlan *entry = &plan->entries[e];
    TfccStep *steps = NEW_ARRAY(code->arena, TfccStep, entry->steps.count);
    for (int i = 0; i < entry->steps.count; i++) {
      steps[i] = step_table(&entry->steps.items[i]);
      if (steps[i].kind == STEP_KERNEL)
        steps[i].kernel = compile_step(code, plan, entry->steps.items[i]);
    }
    place_barriers(code->arena, entry, steps);
    plans[e].steps = steps;
    plans[e].step_count = entry->steps.count;
    plans[e].invariant_steps = entry->invariant_steps;
    plans[e].replicate_rows = entry->replicate_rows;
  }
  table.peak = (target_has_matrix_unit(plan->target) ? compile_matrix_peak
                                                     : compile_peak)(code, plan->target);
  return table;
}
