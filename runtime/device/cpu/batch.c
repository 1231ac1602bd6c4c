#include "runtime/device/cpu/batch.h"

#include "runtime/device/cpu/blas.h"
#include "runtime/device/cpu/gather.h"
#include "runtime/device/cpu/walker.h"
#include "runtime/support/clock.h"

char *batch_address(const Batch *batch, TfccAddress address) {
  return batch->spaces[address.space] + batch_offset(batch, &address);
}

void walker_meet(Walker *walker) {
  const Batch *batch = walker->batch;
  if (walker->circle.size == 1) return;
  walker->scratch_use = SCRATCH_IS_FREE;
  if (batch->tally)
    tally_meet(batch->tally, walker->member, walker->circle);
  else
    team_barrier(batch->team, walker->member, walker->circle);
}

// ---- Kernels ----

// See TfccCrew.
static int64_t offset_in_crew(const Walker *walker, const TfccKernel *kernel, int argument) {
  const TfccCrew *crew = &walker->crew_stage->crew;
  int64_t offset = kernel->arguments[argument].crew_offset;
  int64_t rows = walker->crew_stage->microbatch_rows;
  if (offset < crew->kept_bytes)
    return offset * rows + walker->slice_row * kernel->extents[argument].bytes.per_row;
  return crew->kept_bytes * rows + walker->slice_row * (crew->bytes - crew->kept_bytes) +
         (offset - crew->kept_bytes) * walker->slice_room;
}

static void **find_arguments(const Walker *walker, const TfccKernel *kernel) {
  void **arguments = walker->batch->arguments + walker->member * walker->batch->argument_stride;
  for (int i = 0; i < kernel->argument_count; i++) {
    const TfccAddress *address = &kernel->arguments[i];
    if (walker->crew_stage && address->space == SPACE_SCRATCH)
      arguments[i] = walker->spaces[0][SPACE_SCRATCH] + offset_in_crew(walker, kernel, i);
    else
      arguments[i] = walker_start_of(walker, address) + walker->row * address->row_stride +
                     walker->partial * address->partial_stride;
  }
  return arguments;
}

// Each stretch of tasks prefetches from a place of its own.
static void call_fetching(const Walker *walker, const TfccKernel *kernel, void **arguments) {
  TfccCall part = walker->call;
  for (int i = 0; i < kernel->fetch_count; i++) {
    const TfccFetch *fetch = &kernel->fetches[i];
    bool is_last = i + 1 == kernel->fetch_count || fetch->end_task >= walker->call.end_task;
    part.end_task = is_last ? walker->call.end_task : fetch->end_task;
    if (part.end_task <= part.first_task) continue;
    int64_t row = fetch->is_next ? walker->next_row : walker->row;
    arguments[kernel->argument_count] =
        walker_start_of(walker, &fetch->address) + (row * fetch->address.row_stride + fetch->skip);
    // In a crew, other threads would need those rows.
    if (walker->circle.size > 1 || walker->slice_room > walker->call.rows)
      arguments[kernel->argument_count] = arguments[0];
    kernel->function(&part, arguments);
    part.first_task = part.end_task;
  }
}

static void call(const Walker *walker, const TfccKernel *kernel) {
  void **arguments = find_arguments(walker, kernel);
  if (kernel->matmul)
    blas_multiply(kernel, &walker->call, arguments);
  else if (kernel->fetch_count)
    call_fetching(walker, kernel, arguments);
  else
    kernel->function(&walker->call, arguments);
}

static void call_timed(const Walker *walker, const TfccStep *step, const TfccKernel *kernel) {
  const Batch *batch = walker->batch;
  KernelTime *time =
      &batch
           ->times[(int64_t)walker->member * batch->plan->step_count + (step - batch->plan->steps)];
  double start = seconds_now();
  call(walker, kernel);
  time->seconds += seconds_now() - start;
  time->name = step->kernel.name;
  time->sizes = step->kernel.sizes;
  if (walker->call.first_task != 0) return;
  time->flops += kernel_flops(&step->kernel, walker->call.rows);
  time->rows += walker->call.rows ? walker->call.rows : 1;
}

void walker_run_kernel(Walker *walker, const TfccStep *step) {
  const Batch *batch = walker->batch;
  const TfccKernel *kernel =
      step->kernel.dense && batch->has_few_zeros ? step->kernel.dense : &step->kernel;
  if (walker->ahead->first < walker->ahead->end) gather_prefetch_row(batch, walker->ahead->first++);
  int64_t count = task_count(kernel, walker->call.rows);
  TfccRange tasks = {0, count};
  if (walker->circle.size > 1)
    tasks = spread_share(walker_division(walker, step)->spread, count,
                         walker->member - walker->circle.first, walker->circle.size);
  if (tasks.first == tasks.end) return;
  walker->call.first_task = tasks.first;
  walker->call.end_task = tasks.end;
  if (batch->tally)
    tally_call(batch->tally, walker->member, step, walker->call.rows,
               (double)(tasks.end - tasks.first) / (double)count, walker->is_replica);
  else if (batch->times)
    call_timed(walker, step, kernel);
  else
    call(walker, kernel);
}

// ---- Other steps ----

static void run_loop(Walker *walker, const TfccStep *step) {
  int64_t outer = walker->ordinal;
  TfccRange live = step->live ? step->live[outer] : (TfccRange){0, step->trip_count};
  int64_t *iteration = &walker->call.iteration[walker->depth++];
  for (*iteration = live.first; *iteration < live.end; ++*iteration) {
    walker->ordinal = outer * step->trip_count + *iteration;
    walk(walker, step + 1, step->inside);
  }
  *iteration = 0;
  walker->depth--;
  walker->ordinal = outer;
}

// The first thread alone talks to other ranks.
static void finish_all_reduces(Walker *walker) {
  if (walker->member == 0) all_reduce_finish(walker->batch->reducer);
  walker_meet(walker);
}

static void run_all_reduce(Walker *walker, const TfccStep *step) {
  const Batch *batch = walker->batch;
  if (!batch->reducer) return;
  if (walker->member == 0)
    all_reduce_begin(batch->reducer, step,
                     batch->tally ? NULL : batch_address(batch, step->address));
  if (walker->depth) finish_all_reduces(walker);
}

static void tend_all_reduces(Walker *walker, const TfccStep *step) {
  const Batch *batch = walker->batch;
  if (all_reduce_waits(batch->reducer)[step - batch->plan->steps])
    finish_all_reduces(walker);
  else if (walker->member == 0)
    all_reduce_advance(batch->reducer);
}

static void run_step(Walker *walker, const TfccStep *step) {
  switch (step->kind) {
  case STEP_KERNEL: walker_run_kernel(walker, step); break;
  case STEP_MICROBATCHES: walker_run_stage(walker, step); break;
  case STEP_LOOP: run_loop(walker, step); break;
  case STEP_ALL_REDUCE: run_all_reduce(walker, step); break;
  }
}

static void run_alone(Walker *walker, const TfccStep *step, bool is_replica) {
  Circle circle = walker->circle;
  walker->circle = walker_alone(walker);
  walker->is_replica = is_replica;
  run_step(walker, step);
  walker->is_replica = false;
  walker->circle = circle;
}

// Crews share out the scratch in a way of their own, so nobody may be left in it when they change.
static void claim_scratch(Walker *walker, const TfccStep *stage) {
  ScratchUse use =
      walker_division(walker, stage)->crews.count ? SCRATCH_OF_CREWS : SCRATCH_OF_THREADS;
  if (walker->scratch_use && (use == SCRATCH_OF_CREWS || walker->scratch_use == SCRATCH_OF_CREWS))
    walker_meet(walker);
  walker->scratch_use = use;
}

void walk(Walker *walker, const TfccStep *steps, int count) {
  FOR_EACH_CHILD(step, steps, count) {
    if (step->is_deferred && walker->crew_stage) continue;
    if (walker->batch->reducer) tend_all_reduces(walker, step);
    if (walker->replicating ? step->barrier_if_replicating : step->barrier) walker_meet(walker);
    if (step->kind == STEP_MICROBATCHES) claim_scratch(walker, step);
    if (walker->replicating && step->replicated)
      run_alone(walker, step, walker->member != 0);
    else if (!step->is_serial || walker->circle.size == 1)
      run_step(walker, step);
    else if (walker->member == walker->circle.first)
      run_alone(walker, step, false);
  }
}

// ---- The batch ----

static void find_spaces(Walker *walker) {
  const Batch *batch = walker->batch;
  for (int is_private = 0; is_private < 2; is_private++)
    memcpy(walker->spaces[is_private], batch->spaces, sizeof batch->spaces);
  if (!walker->replicating || batch->tally) return;
  char *scratch = batch->spaces[SPACE_SCRATCH] + walker->member * batch->scratch_stride;
  walker->spaces[true][SPACE_WORK] = scratch + batch->private_work;
  walker->spaces[true][SPACE_ROWS] = scratch + batch->private_rows;
}

static bool has_private_columns(const Batch *batch) {
  for (int column = 0; column < batch->program->column_count; column++)
    if (batch->plan->columns[column].is_private) return true;
  return false;
}

static void gather_batch(Walker *walker) {
  const Batch *batch = walker->batch;
  bool is_private = walker->replicating && has_private_columns(batch);
  int gatherers = is_private ? 1 : batch->threads;
  TfccRange rows = even_share(batch->rows, walker->member, gatherers);
  *walker->ahead = even_share(batch->next_rows, walker->member, gatherers);
  for (int column = 0; column < batch->program->column_count; column++) {
    const TfccAddress *address = &batch->plan->columns[column];
    if (batch->tally)
      tally_copy(batch->tally, walker->member, (rows.end - rows.first) * address->row_stride,
                 is_private && walker->member);
    else
      gather_column(batch, column, rows, walker_start_of(walker, address));
  }
  if (!is_private) walker_meet(walker);
}

static void run_member(void *context, int member) {
  const Batch *batch = context;
  TfccRange ahead = {0};
  Walker walker = {
      .batch = batch,
      .member = member,
      .circle = {CIRCLE_OF_TEAM, 0, batch->threads},
      .replicating = batch->division.replicates,
      .call = {.settings = batch->settings, .rows = batch->rows, .first_row = batch->first_row},
      .ahead = &ahead};
  find_spaces(&walker);
  if (batch->data) gather_batch(&walker);
  const TfccPlan *plan = batch->plan;
  walk(&walker, plan->steps + batch->first_step, plan->step_count - batch->first_step);
  if (batch->reducer && member == 0) all_reduce_finish(batch->reducer);
  if (batch->tally) walker_meet(&walker); // as team_run does
}

void batch_run(Batch *batch) {
  division_update(&batch->division, batch->plan, batch->rows, batch->threads, batch->private_rows);
  if (!batch->tally) team_run(batch->team, run_member, batch);
  for (int member = 0; batch->tally && member < batch->threads; member++) run_member(batch, member);
}
