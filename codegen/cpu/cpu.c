#include "codegen/cpu/cpu.h"

#include "codegen/build/parallel.h"
#include "codegen/cpu/barriers.h"
#include "codegen/cpu/loops/loops.h"
#include "codegen/image/tables.h"
#include "codegen/kernel/index.h"

// Kernels that are drafted side by side. Each holds its memory until all are written.
enum { DRAFTS_AT_ONCE = 128 };

// A schedule with its loops, or those of a row kernel's members.
typedef struct {
  Schedule *schedules;
  int count;
  const Routine *routine; // NULL for a library's call
  const char *text;
} Version;

// All that can be done for a kernel without the others.
typedef struct {
  Arena *arena;
  Version first, dense; // the second if the first skips zeros
  const TfccMatmul *sizes;
} KernelDraft;

static Version write_version(Schedule *schedules, int count) {
  if (schedules->call) return (Version){schedules, .count = count};
  const Routine *routine = write_cpu_loops(schedules, count);
  return (Version){schedules, count, routine, cpu_code_text(routine, schedules->target)};
}

static KernelDraft draft_kernel(const Kernel *const *members, int count, const Target *target) {
  Arena *arena = members[0]->pool->arena;
  Schedule *schedules = NEW_ARRAY(arena, Schedule, count + 1);
  for (int i = 0; i < count; i++) schedules[i] = choose_schedule(members[i], target);
  KernelDraft draft = {arena, .first = write_version(schedules, count)};
  if (!schedules->sparse) return draft;
  schedules[1] = choose_dense_twin(schedules);
  draft.dense = write_version(schedules + 1, 1);
  return draft;
}

static const TfccMatmul *kept(Arena *arena, const TfccMatmul *matmul) {
  return matmul ? arena_copy(arena, matmul, sizeof *matmul) : NULL;
}

static TfccTile register_tile(const Schedule *schedule) {
  if (schedule->kind != SCHEDULE_CPU || !kernel_is_matmul(schedule->kernel)) return (TfccTile){0};
  TfccTile tile = {1, 1};
  for (int axis = 0; axis < schedule->outputs; axis++)
    *(schedule->roles[axis] == MATMUL_M ? &tile.m : &tile.n) *=
        (int)schedule->cuts[axis].runs[0].elements;
  return tile;
}

static void count_work(TfccKernel *table, const Step *step, const Version *version) {
  int64_t tiles = step->joined ? step->row_tiles : 1;
  table->flops = table->flops_per_row = 0;
  for (int i = 0; i < version->count; i++) {
    const Kernel *kernel = version->schedules[i].kernel;
    TfccSize traffic =
        kernel_traffic(kernel, kernel->in_microbatch ? step->microbatch_rows : kernel->usual_rows);
    table->traffic.fixed += traffic.fixed;
    table->traffic.per_row += tiles * traffic.per_row;
    table->flops += step[i].group->flops;
    table->flops_per_row += step[i].group->flops_per_row;
  }
}

static TfccKernel add_version(CpuCode *code, const Step *step, const Version *version) {
  const Schedule *schedule = &version->schedules[version->count - 1];
  const Kernel *kernel = schedule->kernel;
  TfccKernel table =
      kernel_table(code->arena, step, kernel->arguments.items, kernel->arguments.count);
  table.tile = register_tile(schedule);
  table.tasks = step->joined ? step->row_tiles : schedule->tasks;
  table.rows_per_task = schedule->rows_per_task;
  count_work(&table, step, version);
  table.matmul = kept(code->arena, schedule->call);
  if (schedule->call) return table;
  table.function_symbol =
      cpu_code_add(code, table.name, version->routine, version->text, schedule->target);
  if (fetched_per_task(schedule))
    tabulate_fetches(code->arena, &table, step, fetched_per_task(schedule));
  return table;
}

static TfccKernel add_draft(CpuCode *code, const Step *step, const KernelDraft *draft) {
  TfccKernel table = add_version(code, step, &draft->first);
  table.sizes = kept(code->arena, draft->sizes);
  if (!draft->dense.routine) return table;
  TfccKernel dense = add_version(code, step, &draft->dense);
  table.dense = arena_copy(code->arena, &dense, sizeof dense);
  return table;
}

TfccKernel cpu_compile_kernel(CpuCode *code, const Step *step, const Kernel *kernel,
                              const Target *target) {
  KernelDraft draft = draft_kernel(&kernel, 1, target);
  TfccKernel table = add_draft(code, step, &draft);
  cpu_code_write(code);
  return table;
}

typedef struct {
  const Plan *plan;
  const Step *steps;
  KernelDraft drafts[DRAFTS_AT_ONCE];
} Drafting;

static void draft_step(void *context, int index) {
  Drafting *drafting = context;
  const Step *head = &drafting->steps[index];
  if (head->kind != STEP_KERNEL || (head->row_tiles && !head->joined)) return;
  Arena *arena = arena_create();
  const Kernel **members = lower_row_kernel(arena, drafting->plan, head), *kernel = members[0];
  drafting->drafts[index] = draft_kernel(members, head->joined + 1, drafting->plan->target);
  if (head->joined) return;
  Step step = *head;
  if (step.microbatch_rows == 1 && kernel_is_matmul(kernel)) { // one row hides the matmul's M
    step.microbatch_rows = 0;
    kernel = lower_kernel(arena, drafting->plan, &step);
  }
  drafting->drafts[index].sizes = matmul_sizes(kernel);
}

static void fit_slices(TfccCrew *crew, const Version *version) {
  for (int i = 0; i < version->count && crew->slice_multiple; i++) {
    int64_t multiple = slice_multiple(&version->schedules[i]);
    if (!multiple || multiple > crew->slice_multiple) crew->slice_multiple = multiple;
  }
}

static void compile_steps(CpuCode *code, const Plan *plan, const EntryPlan *entry,
                          TfccStep *tables) {
  Drafting *drafting = NEW(code->arena, Drafting);
  for (int first = 0, stage = 0; first < entry->steps.count; first += DRAFTS_AT_ONCE) {
    int left = entry->steps.count - first, count = left < DRAFTS_AT_ONCE ? left : DRAFTS_AT_ONCE;
    *drafting = (Drafting){plan, .steps = entry->steps.items + first};
    run_in_parallel(count, draft_step, drafting);
    for (int i = first; i < first + count; i++) {
      const Step *step = &entry->steps.items[i];
      const KernelDraft *draft = &drafting->drafts[i - first];
      tables[i] = step_table(step);
      if (step->kind == STEP_MICROBATCHES) stage = i;
      if (draft->arena) tables[i].kernel = add_draft(code, step, draft);
      if (step->is_sliced) fit_slices(&tables[stage].crew, &draft->first);
    }
    cpu_code_write(code);
    for (int i = 0; i < count; i++)
      if (drafting->drafts[i].arena) arena_destroy(drafting->drafts[i].arena);
  }
}

static TfccKernel add_peak(CpuCode *code, const Routine *routine, const Target *target,
                           double flops) {
  const char *symbol = cpu_code_add(code, "peak", routine, cpu_code_text(routine, target), target);
  cpu_code_write(code);
  return (TfccKernel){"peak", .function_symbol = symbol, .tasks = 1, .flops = flops};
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
  return add_peak(code, &routine, target, (pairs ? 4.0 : 2.0) * sums * lanes * TRIP_COUNT);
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
  return add_peak(code, &routine, target, flops);
}

TfccTarget cpu_compile(CpuCode *code, const Plan *plan) {
  TfccPlan *plans;
  TfccTarget table = target_table(plan, &plans);
  for (int e = 0; e < table.plan_count; e++) {
    const EntryPlan *entry = &plan->entries[e];
    TfccStep *steps = NEW_ARRAY(code->arena, TfccStep, entry->steps.count);
    compile_steps(code, plan, entry, steps);
    place_barriers(code->arena, entry, steps);
    plans[e].steps = steps;
    plans[e].step_count = entry->steps.count;
    plans[e].invariant_steps = entry->invariant_steps;
    plans[e].barrier_flops = plan->target->barrier_flops;
    plans[e].replicate_rows = entry->replicate_rows;
  }
  table.peak = (target_has_matrix_unit(plan->target) ? compile_matrix_peak
                                                     : compile_peak)(code, plan->target);
  return table;
}
