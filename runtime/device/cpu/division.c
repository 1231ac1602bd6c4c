#include "runtime/device/cpu/division.h"

#include <math.h>

enum {
  WORK_OF_A_CALL = 1000,
  LEAST_SHARE = 8, // of a thread between two barriers, as a multiple of their own cost
  // With less work for each partial accumulator, a static schedule is better than tickets: it keeps
  // each on the thread whose cache holds its data.
  WORK_WORTH_A_TICKET = 8000000,
  MOST_REPLICAS = 8,
};
// A crew passes its operands from core to core, which a thread alone keeps in its cache.
static const double CREW_PENALTY = 1.1;
// Larger crews span more caches, so they must gain more than this.
static const double SMALL_GAIN = 0.95;
// Of a thread's time, for replicated steps.
static const double MOST_REPLICATED_SHARE = 0.2;

double kernel_work(const TfccKernel *kernel, int64_t rows) {
  return kernel_flops(kernel, rows) + WORK_OF_A_BYTE * (double)size_for(kernel->traffic, rows) +
         WORK_OF_A_CALL;
}

// ---- Estimates ----

// The longest share of `count` steps among so many threads, without deferred kernels.
static double shared_work(const TfccPlan *plan, const TfccStep *steps, int count, int64_t rows,
                          int sharers) {
  double work = 0;
  FOR_EACH_CHILD(step, steps, count) {
    if (step->is_deferred) continue;
    if (step->barrier && sharers > 1) work += plan->barrier_flops;
    int own = step->is_serial ? 1 : sharers;
    work += (double)trips_of(step) * shared_work(plan, step + 1, step->inside, rows, own);
    int64_t tasks = step->kind == STEP_KERNEL ? task_count(&step->kernel, rows) : 0;
    if (tasks)
      work += kernel_work(&step->kernel, rows) * (double)quotient_up(tasks, own) / (double)tasks;
  }
  return work;
}

// The same for the deferred kernels of one micro-batch, which all run side by side.
static double deferred_work(const TfccStep *stage, int64_t rows, int sharers) {
  double all = 0, longest_task = 0;
  FOR_EACH_CHILD(step, stage + 1, stage->inside) {
    if (!step->is_deferred) continue;
    double work = kernel_work(&step->kernel, rows);
    all += work;
    longest_task = fmax(longest_task, work / (double)step->kernel.tasks);
  }
  return fmax(all / sharers, longest_task);
}

static double microbatch_work(const TfccPlan *plan, const TfccStep *stage, int64_t rows) {
  rows = smaller(rows, stage->microbatch_rows);
  return shared_work(plan, stage + 1, stage->inside, rows, 1) + deferred_work(stage, rows, 1);
}

typedef struct {
  double work, replicated, barriers;
} Effort;

static Effort effort_of(const TfccPlan *plan, const TfccStep *steps, int count, int64_t rows) {
  Effort total = {0};
  FOR_EACH_CHILD(step, steps, count) {
    double work = step->kind == STEP_KERNEL ? kernel_work(&step->kernel, rows) : 0;
    if (step->kind == STEP_MICROBATCHES)
      work = (double)microbatch_count(step, rows) * microbatch_work(plan, step, rows);
    if (step->kind == STEP_LOOP) {
      Effort inside = effort_of(plan, step + 1, step->inside, rows);
      work = (double)step->trip_count * inside.work;
      total.barriers += (double)step->trip_count * inside.barriers;
    }
    total.work += work;
    total.replicated += step->replicated ? work : 0;
    total.barriers += step->barrier;
  }
  return total;
}

static Effort effort_of_batch(const TfccPlan *plan, int64_t rows) {
  return effort_of(plan, plan->steps + plan->invariant_steps,
                   plan->step_count - plan->invariant_steps, rows);
}

int division_guess_threads(const TfccPlan *plan, int64_t rows, int most) {
  Effort effort = effort_of_batch(plan, rows);
  double threads = fmax(1, effort.work / (effort.barriers + 2) / LEAST_SHARE / plan->barrier_flops);
  return threads >= most ? most : (int)exp2(floor(log2(threads)));
}

// ---- Crews ----

// Gives each micro-batch of a wave at most so many threads, and returns its longest share.
static double choose_slices(Crews *crews, const TfccPlan *plan, const TfccStep *stage, int64_t rows,
                            int threads) {
  int64_t multiple =
      stage->crew.slice_multiple ? stage->crew.slice_multiple : stage->microbatch_rows;
  double best = INFINITY;
  for (int64_t slice_rows = multiple; slice_rows < rows + multiple; slice_rows += multiple) {
    int slices = (int)quotient_up(rows, slice_rows);
    for (int sharers = threads / slices; sharers > 0; sharers /= 2) {
      double work = shared_work(plan, stage + 1, stage->inside, smaller(slice_rows, rows), sharers);
      if (work > best) continue;
      best = work;
      crews->slices = slices, crews->sharers = sharers, crews->slice_rows = slice_rows;
    }
  }
  return best;
}

// Fewer and larger crews can fit an odd number of threads better.
static Crews choose_crews(const TfccPlan *plan, const TfccStep *stage, int64_t batch_rows,
                          int threads) {
  int64_t partials = partial_count(stage, batch_rows);
  if (threads == 1 || partials == 0) return (Crews){0};
  int64_t each = quotient_up(microbatch_count(stage, batch_rows), partials);
  int64_t rows = smaller(batch_rows, stage->microbatch_rows);
  double partial_work = (double)each * microbatch_work(plan, stage, rows);
  double least = (double)quotient_up(partials, threads) * partial_work;
  Crews best = {.by_ticket = partials > threads && partial_work >= WORK_WORTH_A_TICKET};
  if (partials >= 8 * (int64_t)threads || partials % threads == 0) return best;
  for (int count = (int)partials; count > 0; count /= 2) {
    Crews crews = {count, threads / count, .wave = 1};
    if (crews.size < 2) continue;
    int64_t own = quotient_up(partials, count) * each;
    int64_t waves = stage->crew.defers ? quotient_up(own, crews.size) : own;
    crews.wave = (int)quotient_up(own, waves);
    double wave_work = choose_slices(&crews, plan, stage, rows, crews.size / crews.wave);
    double work = CREW_PENALTY * ((double)waves * (wave_work + 2 * plan->barrier_flops) +
                                  (double)own * deferred_work(stage, rows, crews.size));
    if (work < least) least = SMALL_GAIN * work, best = crews;
  }
  return best;
}

// ---- Spreading kernels ----

typedef struct {
  Division *division;
  int64_t rows;
  int sharers;
  bool replicating, of_deferred; // the second takes only those kernels, and the first no others
} Spreader;

static StepDivision *division_of(const Division *division, const TfccStep *step) {
  return &division->steps[step - division->plan->steps];
}

// A kernel with tasks for all is shared evenly, so that a thread meets the same weights in each.
static bool goes_on_line(const Spreader *spreader, const TfccStep *step) {
  if (step->kind != STEP_KERNEL || step->is_deferred != spreader->of_deferred ||
      (spreader->replicating && step->replicated))
    return false;
  int64_t tasks = task_count(&step->kernel, spreader->rows);
  return step->is_deferred || (tasks % spreader->sharers && tasks < 4 * (int64_t)spreader->sharers);
}

// For steps that no barrier separates. The serial ones fill the start of the line.
static void spread_phase(const Spreader *spreader, const TfccStep *steps, int count) {
  double serial = 0, rest = 0, least = spreader->division->plan->barrier_flops;
  FOR_EACH_CHILD(step, steps, count) {
    if (goes_on_line(spreader, step))
      *(step->is_serial ? &serial : &rest) += kernel_work(&step->kernel, spreader->rows);
  }
  double share = fmax((serial + rest) / spreader->sharers, least);
  if (serial > share) share = fmax(rest / (spreader->sharers - 1), least);
  double start = fmin(serial / share, 1);
  FOR_EACH_CHILD(step, steps, count) {
    if (!goes_on_line(spreader, step) || step->is_serial) continue;
    double width = kernel_work(&step->kernel, spreader->rows) / share;
    division_of(spreader->division, step)->spread = (Spread){start, width};
    start += width;
  }
}

TfccRange spread_share(Spread spread, int64_t tasks, int place, int sharers) {
  if (spread.width == 0) return even_share(tasks, place, sharers);
  int64_t ends[2];
  for (int i = 0; i < 2; i++) { // a task goes where its middle lies
    double end = (place + i - spread.start) / spread.width * (double)tasks + 0.5;
    ends[i] = end <= 0 || place + i == 0 ? 0 : (int64_t)fmin(end, (double)tasks);
  }
  return (TfccRange){ends[0], place + 1 == sharers ? tasks : ends[1]};
}

static void divide_steps(const Spreader *spreader, const TfccStep *steps, int count);

static void divide_stage(const Spreader *outside, const TfccStep *stage) {
  Division *division = outside->division;
  if (outside->replicating && stage->replicated) return;
  Crews crews = division_of(division, stage)->crews =
      choose_crews(division->plan, stage, outside->rows, outside->sharers);
  if (!crews.count) return;
  int64_t rows = smaller(outside->rows, stage->microbatch_rows);
  divide_steps(&(Spreader){division, smaller(rows, crews.slice_rows), .sharers = crews.sharers},
               stage + 1, stage->inside);
  spread_phase(&(Spreader){division, rows, crews.size, .of_deferred = true}, stage + 1,
               stage->inside);
}

static void divide_steps(const Spreader *spreader, const TfccStep *steps, int count) {
  if (spreader->sharers == 1) return;
  const TfccStep *phase = steps;
  FOR_EACH_CHILD(step, steps, count) {
    if (step->kind == STEP_MICROBATCHES) divide_stage(spreader, step);
    if (step->kind == STEP_LOOP && !step->is_serial) divide_steps(spreader, step + 1, step->inside);
    if (step->kind == STEP_KERNEL &&
        !(spreader->replicating ? step->barrier_if_replicating : step->barrier))
      continue;
    spread_phase(spreader, phase, (int)(step - phase));
    phase = step;
  }
  spread_phase(spreader, phase, (int)(steps + count - phase));
}

// ---- The whole ----

void division_update(Division *division, const TfccPlan *plan, int64_t rows, int threads,
                     bool has_copies) {
  if (division->plan == plan && division->rows == rows && division->threads == threads &&
      division->has_copies == has_copies)
    return;
  *division = (Division){plan, rows, threads, has_copies, .steps = division->steps};
  memset(division->steps, 0, (size_t)plan->step_count * sizeof *division->steps);
  if (has_copies && threads > 1 && threads <= MOST_REPLICAS) {
    Effort effort = effort_of_batch(plan, rows);
    division->replicates =
        threads == 2 || effort.replicated * threads <= MOST_REPLICATED_SHARE * effort.work;
  }
  divide_steps(&(Spreader){division, rows, threads, .replicating = division->replicates},
               plan->steps, plan->step_count);
}

ScratchNeed division_scratch(const TfccPlan *plan, int64_t rows, int most) {
  ScratchNeed need = {plan->scratch_bytes, .replicates = most > 1 && plan->replicate_rows &&
                                                         rows <= plan->replicate_rows};
  int64_t count = need.replicates ? MOST_REPLICAS : 1;
  for (const TfccStep *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    if (step->kind != STEP_MICROBATCHES) continue;
    int64_t in_crew = step->crew.bytes * step->microbatch_rows;
    if (most > 1 && in_crew > need.bytes) need.bytes = in_crew;
    if (microbatch_count(step, rows) > count) count = microbatch_count(step, rows);
  }
  need.count = (int)smaller(count, most);
  return need;
}
