#include "runtime/device/cpu/batch.h"

#include "runtime/device/cpu/blas.h"
#include "runtime/support/clock.h"
#include "runtime/support/tensor.h"

#include <math.h>
#include <string.h>

// A thread's least share of the work between two barriers: a few microseconds, in FLOPs.
static const double SHARE_WORTH_A_BARRIER = 2e5;
// Dynamic scheduling, by tickets, pays from this many FLOPs for each partial accumulator. With
// less, a static schedule keeps each on the thread whose cache holds its data.
static const double PARTIAL_WORTH_A_TICKET = 4e6;
enum { CACHE_LINE = 64, PREFETCHED_BYTES = 2048 }; // of a row; the processor sees the rest coming

// Blocked summation: rounding errors would grow if a partial accumulator took more micro-batches
// than this in a row.
enum { MICROBATCHES_IN_STRIP = 256 };

// One thread's state as it interprets the plan.
typedef struct {
  const Batch *batch;
  int member;
  int place, sharers; // among those who share each kernel's tasks
  bool together;      // they are in one micro-batch, whose kernels were planned for a single thread
  int depth;          // of loops
  int64_t ordinal;    // the iterations of all those loops as one number
  bool replicating;
  char *spaces[2][SPACE_SCRATCH + 1]; // by whether an address is private
  int64_t row, partial;               // the micro-batch's
  int64_t next_row;                   // of the micro-batch that this thread takes next
  TfccCall call;
  TfccRange *ahead; // its rows of the next batch that are not yet prefetched
} Walker;

static int64_t divide_up(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

// Rounded up, so that a lone item is the first thread's.
static TfccRange share(int64_t count, int place, int sharers) {
  if (sharers == 1) return (TfccRange){0, count};
  return (TfccRange){divide_up(count * place, sharers), divide_up(count * (place + 1), sharers)};
}

static int64_t task_count(const TfccKernel *kernel, int64_t rows) {
  return kernel->tasks * (kernel->rows_per_task ? divide_up(rows, kernel->rows_per_task) : 1);
}

static double flops_of(const TfccKernel *kernel, int64_t rows) {
  return kernel->flops + kernel->flops_per_row * (double)rows;
}

static int64_t trips_of(const TfccStep *step) {
  return step->trip_count ? step->trip_count : 1;
}

static int64_t microbatch_count(const TfccStep *step, int64_t rows) {
  return divide_up(rows, step->microbatch_rows) * trips_of(step);
}

static int64_t partial_count(const TfccStep *microbatches, int64_t rows) {
  int64_t count = microbatch_count(microbatches, rows);
  return microbatches->partials && microbatches->partials < count ? microbatches->partials : count;
}

// The work of `count` steps on so many rows, and how often threads would meet in them.
typedef struct {
  double flops, barriers, calls; // of kernels
} Effort;

static Effort effort_of(const TfccStep *steps, int count, int64_t rows) {
  const double least_task = 2e4; // copies and random numbers count no FLOPs
  Effort total = {0};
  for (const TfccStep *step = steps; step < steps + count; step += 1 + step->inside) {
    Effort inside = effort_of(step + 1, step->inside, rows);
    double trip_count = (double)trips_of(step);
    total.calls += trip_count * inside.calls + (step->kind == STEP_KERNEL);
    total.flops += trip_count * inside.flops;
    total.barriers += step->barrier + (step->kind == STEP_LOOP ? trip_count * inside.barriers : 0);
    if (step->kind == STEP_KERNEL)
      total.flops += fmax(flops_of(&step->kernel, rows),
                          least_task * (double)(task_count(&step->kernel, rows) - 1));
  }
  return total;
}

int batch_guess_threads(const TfccPlan *plan, int64_t rows, int most) {
  Effort effort = effort_of(plan->steps + plan->invariant_steps,
                            plan->step_count - plan->invariant_steps, rows);
  return (int)fmax(1, fmin(most, effort.flops / (effort.barriers + 2) / SHARE_WORTH_A_BARRIER));
}

// ---- Rows ----

char *batch_address(const Batch *batch, TfccAddress address) {
  return batch->spaces[address.space] +
         address.offset * (address.space == SPACE_ROWS ? batch->capacity : 1);
}

static bool is_gathered(const Batch *batch, int column) {
  return batch->data && batch->plan->columns[column].row_stride && batch->data->columns[column];
}

static const char *example(const Batch *batch, int column, int64_t place, int64_t bytes) {
  int64_t row = batch->order ? batch->order[place] : place;
  return (const char *)batch->data->columns[column] + row * bytes;
}

static char *start_of(const Walker *walker, const TfccAddress *address) {
  int64_t scale = address->space == SPACE_ROWS ? walker->batch->capacity : 1;
  return walker->spaces[address->is_private][address->space] + address->offset * scale;
}

static bool has_private_columns(const Batch *batch) {
  for (int column = 0; column < batch->program->column_count; column++)
    if (batch->plan->columns[column].is_private) return true;
  return false;
}

static void gather(const Walker *walker, TfccRange rows) {
  const Batch *batch = walker->batch;
  for (int column = 0; column < batch->program->column_count; column++) {
    if (!is_gathered(batch, column)) continue;
    TfccAddress address = batch->plan->columns[column];
    int64_t bytes = tensor_bytes(&batch->program->columns[column].tensor);
    char *start = start_of(walker, &address);
    for (int64_t row = rows.first; row < rows.end; row++)
      memcpy(start + row * address.row_stride, example(batch, column, batch->first + row, bytes),
             (size_t)bytes);
  }
}

// Called between kernels, since a burst of prefetches would stall just as the loads do.
static void prefetch_row(const Batch *batch, int64_t row) {
  for (int column = 0; column < batch->program->column_count; column++) {
    if (!is_gathered(batch, column)) continue;
    int64_t bytes = tensor_bytes(&batch->program->columns[column].tensor);
    const char *start = example(batch, column, batch->next_first + row, bytes);
    for (int64_t at = 0; at < bytes && at < PREFETCHED_BYTES; at += CACHE_LINE)
      __builtin_prefetch(start + at, 0, 2);
    __builtin_prefetch(start + bytes - 1, 0, 2);
  }
}

// A kernel skips only what is zero in all four rows of its tile, and gains from a third on.
bool batch_has_few_zeros(const Batch *batch, int64_t first, int64_t rows) {
  enum { TILE_ROWS = 4, LEAST_ROWS = 8, SAMPLES = 61 };
  if (rows < LEAST_ROWS) return false;
  int64_t zeros = 0, all = 0;
  for (int column = 0; column < batch->program->column_count; column++) {
    const TfccTensor *tensor = &batch->program->columns[column].tensor;
    if (!is_gathered(batch, column) || tensor->type != NUMBER_U8) continue;
    int64_t bytes = tensor_bytes(tensor);
    for (int64_t i = 0; i < SAMPLES; i++) {
      int any = 0;
      for (int64_t row = i % 2 * TILE_ROWS; row < (i % 2 + 1) * TILE_ROWS; row++)
        any |= example(batch, column, first + row, bytes)[i * bytes / SAMPLES];
      zeros += any ? 0 : bytes;
      all += bytes;
    }
  }
  return 3 * zeros < all;
}

// ---- Steps ----

static void walk(Walker *walker, const TfccStep *steps, int count);

static void meet(const Walker *walker) {
  Team *team = walker->batch->team;
  int first = walker->member - walker->place;
  if (walker->sharers == 1) return;
  if (walker->sharers == walker->batch->threads)
    team_barrier(team, walker->member);
  else
    team_crew_barrier(team, walker->member, first, first + walker->sharers);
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
        start_of(walker, &fetch->address) + (row * fetch->address.row_stride + fetch->skip);
    kernel->function(&part, arguments);
    part.first_task = part.end_task;
  }
}

static void call(const Walker *walker, const TfccKernel *kernel, void **arguments) {
  if (kernel->matmul)
    blas_multiply(kernel, &walker->call, arguments);
  else if (kernel->fetch_count)
    call_fetching(walker, kernel, arguments);
  else
    kernel->function(&walker->call, arguments);
}

static const TfccKernel *kernel_of(const Batch *batch, const TfccStep *step) {
  return step->kernel.dense && batch->has_few_zeros ? step->kernel.dense : &step->kernel;
}

static void call_timed(const Walker *walker, const TfccStep *step, void **arguments) {
  const Batch *batch = walker->batch;
  KernelTime *time =
      &batch
           ->times[(int64_t)walker->member * batch->plan->step_count + (step - batch->plan->steps)];
  double start = seconds_now();
  call(walker, kernel_of(batch, step), arguments);
  time->seconds += seconds_now() - start;
  time->name = step->kernel.name;
  time->sizes = step->kernel.sizes;
  if (walker->place != 0) return;
  time->flops += flops_of(&step->kernel, walker->call.rows);
  time->rows += walker->call.rows ? walker->call.rows : 1;
}

static void run_kernel(Walker *walker, const TfccStep *step) {
  const Batch *batch = walker->batch;
  const TfccKernel *kernel = kernel_of(batch, step);
  if (walker->ahead->first < walker->ahead->end) prefetch_row(batch, walker->ahead->first++);
  TfccRange tasks = share(task_count(kernel, walker->call.rows), walker->place, walker->sharers);
  if (tasks.first == tasks.end) return;
  walker->call.first_task = tasks.first;
  walker->call.end_task = tasks.end;

  void **arguments = batch->arguments + walker->member * batch->argument_stride;
  for (int i = 0; i < kernel->argument_count; i++) {
    const TfccAddress *address = &kernel->arguments[i];
    arguments[i] = start_of(walker, address) + walker->row * address->row_stride +
                   walker->partial * address->partial_stride;
  }
  if (batch->times)
    call_timed(walker, step, arguments);
  else
    call(walker, kernel, arguments);
}

static int64_t partial_size(const TfccAddress *address) {
  return address->partial_stride / number_size(address->type);
}

// Adds the partial accumulator to totals in double. After the last strip it gets them back.
static void carry_partial(const Walker *walker, const TfccStep *step, bool is_first, bool is_last) {
  meet(walker);
  double *total = (double *)(walker->spaces[0][SPACE_SCRATCH] + walker->batch->partial_totals);
  for (const TfccStep *inner = step + 1; walker->place == 0 && inner <= step + step->inside;
       inner++) {
    for (int i = 0; i < inner->kernel.argument_count; i++) {
      const TfccAddress *address = &inner->kernel.arguments[i];
      char *sums = start_of(walker, address) + walker->partial * address->partial_stride;
      for (int64_t k = 0; k < partial_size(address); k++, total++) {
        *total = (is_first ? 0 : *total) + element_load(address->type, sums, k);
        if (is_last) element_store(address->type, sums, k, *total);
      }
    }
  }
}

int64_t batch_partial_total_bytes(const TfccPlan *plan, int64_t rows) {
  int64_t most = 0;
  for (const TfccStep *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    if (step->kind != STEP_MICROBATCHES || !step->partials ||
        microbatch_count(step, rows) <= MICROBATCHES_IN_STRIP * step->partials)
      continue;
    int64_t bytes = 0;
    for (const TfccStep *inner = step + 1; inner <= step + step->inside; inner++)
      for (int i = 0; i < inner->kernel.argument_count; i++)
        bytes += partial_size(&inner->kernel.arguments[i]) * (int64_t)sizeof(double);
    if (bytes > most) most = bytes;
  }
  return most;
}

static void run_iteration(Walker *walker, const TfccStep *step, int64_t iteration) {
  int64_t outer = walker->ordinal;
  walker->ordinal = outer * step->trip_count + iteration;
  walker->call.iteration[walker->depth++] = iteration;
  walk(walker, step + 1, step->inside);
  walker->call.iteration[--walker->depth] = 0;
  walker->ordinal = outer;
}

// Returns the thread's next partial accumulator, by ticket if there are any. It is drawn before the
// last micro-batch, which prefetches for it.
static int64_t run_partial(Walker *walker, const TfccStep *step, int64_t partial, int64_t partials,
                           atomic_llong *tickets) {
  const Batch *batch = walker->batch;
  int64_t microbatches = microbatch_count(step, batch->rows);
  int64_t first = partial * microbatches / partials, end = (partial + 1) * microbatches / partials;
  int64_t next = partial + 1;
  walker->partial = step->partials ? partial : 0;
  for (int64_t microbatch = first; microbatch < end; microbatch++) {
    if (tickets && microbatch + 1 == end) next = atomic_fetch_add(tickets, 1);
    int64_t following = microbatch + 1 < end ? microbatch + 1 : next * microbatches / partials;
    if (following >= microbatches) following = microbatch;
    walker->next_row = following / trips_of(step) * step->microbatch_rows;
    walker->row = microbatch / trips_of(step) * step->microbatch_rows;
    int64_t left = batch->rows - walker->row;
    walker->call.first_row = batch->first_row + walker->row;
    walker->call.rows = left < step->microbatch_rows ? left : step->microbatch_rows;
    walker->call.accumulate = (microbatch - first) % MICROBATCHES_IN_STRIP != 0;
    if (step->trip_count)
      run_iteration(walker, step, microbatch % step->trip_count);
    else
      walk(walker, step + 1, step->inside);
    int64_t done = microbatch + 1 - first;
    if (end - first > MICROBATCHES_IN_STRIP &&
        (done % MICROBATCHES_IN_STRIP == 0 || microbatch + 1 == end))
      carry_partial(walker, step, done == MICROBATCHES_IN_STRIP, microbatch + 1 == end);
  }
  return next;
}

static void run_partials_by_ticket(Walker *walker, const TfccStep *step, int64_t partials) {
  const Batch *batch = walker->batch;
  atomic_llong *tickets = &batch->tickets[step - batch->plan->steps];
  int64_t ticket = atomic_fetch_add(tickets, 1);
  while (ticket < partials) ticket = run_partial(walker, step, ticket, partials, tickets);
  if (ticket == partials + batch->threads - 1)
    atomic_store(tickets, 0); // this was the last thread to ask
}

// Each partial accumulator gets a crew of threads, which share the tasks of its kernels and the
// scratch of the first among them.
static void run_partials_by_crews(Walker *walker, const TfccStep *step, int64_t partials,
                                  int size) {
  const Batch *batch = walker->batch;
  int crew = walker->member / size;
  if (crew >= partials) return;
  walker->together = true;
  walker->place = walker->member % size;
  walker->sharers = size;
  walker->spaces[0][SPACE_SCRATCH] -= walker->place * batch->scratch_stride;
  run_partial(walker, step, crew, partials, NULL);
}

static void run_microbatches(const Walker *outside, const TfccStep *step) {
  const Batch *batch = outside->batch;
  int64_t partials = partial_count(step, batch->rows);
  if (partials == 0) return;
  Effort effort = {0};
  if (outside->sharers > 1) effort = effort_of(step + 1, step->inside, batch->rows);
  double work = effort.flops * (double)trips_of(step);
  double kernel_calls = fmax(1, effort.calls * (double)microbatch_count(step, batch->rows));

  Walker walker = *outside;
  int crew_size = (int)fmin(floor(outside->sharers / (double)partials),
                            work / kernel_calls / SHARE_WORTH_A_BARRIER);
  if (crew_size > 1) {
    run_partials_by_crews(&walker, step, partials, crew_size);
    meet(outside);
    return;
  }
  walker.place = 0;
  walker.sharers = 1;
  // In a loop a quick thread could come round again before the tickets are reset.
  if (partials > batch->threads && !walker.depth &&
      work / (double)partials >= PARTIAL_WORTH_A_TICKET) {
    run_partials_by_ticket(&walker, step, partials);
    return;
  }
  TfccRange mine = share(partials, outside->place, outside->sharers);
  for (int64_t partial = mine.first; partial < mine.end; partial++)
    run_partial(&walker, step, partial, partials, NULL);
}

static void run_loop(Walker *walker, const TfccStep *step) {
  TfccRange live = step->live ? step->live[walker->ordinal] : (TfccRange){0, step->trip_count};
  for (int64_t iteration = live.first; iteration < live.end; iteration++)
    run_iteration(walker, step, iteration);
}

// The first thread alone talks to other ranks.
static void finish_all_reduces(const Walker *walker) {
  if (walker->member == 0) all_reduce_finish(walker->batch->reducer);
  meet(walker);
}

static void run_all_reduce(const Walker *walker, const TfccStep *step) {
  const Batch *batch = walker->batch;
  if (!batch->reducer) return;
  if (walker->member == 0)
    all_reduce_begin(batch->reducer, step, batch_address(batch, step->address));
  if (walker->depth) finish_all_reduces(walker);
}

static void tend_all_reduces(const Walker *walker, const TfccStep *step) {
  const Batch *batch = walker->batch;
  if (all_reduce_waits(batch->reducer)[step - batch->plan->steps])
    finish_all_reduces(walker);
  else if (walker->member == 0)
    all_reduce_advance(batch->reducer);
}

static void run_step(Walker *walker, const TfccStep *step) {
  switch (step->kind) {
  case STEP_KERNEL: run_kernel(walker, step); break;
  case STEP_MICROBATCHES: run_microbatches(walker, step); break;
  case STEP_LOOP: run_loop(walker, step); break;
  case STEP_ALL_REDUCE: run_all_reduce(walker, step); break;
  }
}

static void run_alone(const Walker *walker, const TfccStep *step) {
  Walker alone = *walker;
  alone.place = 0;
  alone.sharers = 1;
  run_step(&alone, step);
}

static void walk(Walker *walker, const TfccStep *steps, int count) {
  for (const TfccStep *step = steps; step < steps + count; step += 1 + step->inside) {
    if (walker->batch->reducer) tend_all_reduces(walker, step);
    if ((walker->replicating ? step->barrier_if_replicating : step->barrier) || walker->together)
      meet(walker);
    if (walker->replicating && step->replicated)
      run_alone(walker, step);
    else
      run_step(walker, step);
  }
}

static void find_spaces(Walker *walker) {
  const Batch *batch = walker->batch;
  char *scratch = batch->spaces[SPACE_SCRATCH] + walker->member * batch->scratch_stride;
  for (int is_private = 0; is_private < 2; is_private++) {
    memcpy(walker->spaces[is_private], batch->spaces, sizeof batch->spaces);
    walker->spaces[is_private][SPACE_SCRATCH] = scratch;
  }
  if (!walker->replicating) return;
  walker->spaces[true][SPACE_WORK] = scratch + batch->private_work;
  walker->spaces[true][SPACE_ROWS] = scratch + batch->private_rows;
}

static void run_member(void *context, int member) {
  const Batch *batch = context;
  bool replicating = batch->private_rows && batch->threads > 1;
  int gatherers = replicating && has_private_columns(batch) ? 1 : batch->threads;
  TfccRange ahead = share(batch->next_rows, member, gatherers);
  Walker walker = {
      .batch = batch,
      .member = member,
      .place = member,
      .sharers = batch->threads,
      .replicating = replicating,
      .call = {.settings = batch->settings, .rows = batch->rows, .first_row = batch->first_row},
      .ahead = &ahead};
  find_spaces(&walker);
  if (batch->data) {
    gather(&walker, share(batch->rows, member, gatherers));
    if (gatherers > 1) meet(&walker);
  }
  const TfccPlan *plan = batch->plan;
  walk(&walker, plan->steps + batch->first_step, plan->step_count - batch->first_step);
  if (batch->reducer && member == 0) all_reduce_finish(batch->reducer);
}

void batch_run(Batch *batch) {
  team_run(batch->team, run_member, batch);
}
