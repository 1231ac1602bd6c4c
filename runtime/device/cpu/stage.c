// A stage of micro-batches. With few threads, each takes whole partial accumulators and never
// waits. With more, they form crews; see TfccCrew.
#include "runtime/device/cpu/walker.h"
#include "runtime/support/elements.h"

// Blocked summation: rounding errors would grow if a partial accumulator took more micro-batches
// than this in a row.
enum { MICROBATCHES_IN_STRIP = 256 };

typedef struct {
  const TfccStep *step;
  int64_t microbatches, partials;
  int depth;       // of the loops around it
  int64_t ordinal; // and their iterations
} RunningStage;

static int64_t first_microbatch(const RunningStage *stage, int64_t partial) {
  return partial * stage->microbatches / stage->partials;
}

static int64_t first_row(const RunningStage *stage, int64_t microbatch) {
  return microbatch / trips_of(stage->step) * stage->step->microbatch_rows;
}

static char *scratch_at(const Batch *batch, int64_t index) {
  return batch->tally ? NULL : batch->spaces[SPACE_SCRATCH] + index * batch->scratch_stride;
}

// Points the walker at a micro-batch. Returns those that its partial accumulator takes.
static TfccRange enter_microbatch(Walker *walker, const RunningStage *stage, int64_t microbatch) {
  const TfccStep *step = stage->step;
  int64_t partial = ((microbatch + 1) * stage->partials - 1) / stage->microbatches;
  TfccRange own = {first_microbatch(stage, partial), first_microbatch(stage, partial + 1)};
  walker->partial = step->partials ? partial : 0;
  walker->next_row = walker->row = first_row(stage, microbatch);
  walker->call.first_row = walker->batch->first_row + walker->row;
  walker->call.rows = smaller(walker->batch->rows - walker->row, step->microbatch_rows);
  walker->call.accumulate = (microbatch - own.first) % MICROBATCHES_IN_STRIP != 0;
  if (!step->trip_count) return own;
  walker->call.iteration[stage->depth] = microbatch % step->trip_count;
  walker->ordinal = stage->ordinal * step->trip_count + microbatch % step->trip_count;
  walker->depth = stage->depth + 1;
  return own;
}

// ---- Strips ----

static int64_t partial_size(const TfccAddress *address) {
  return address->partial_stride / number_size(address->type);
}

// Adds the partial accumulator to totals in double. After the last strip it gets them back.
static void carry_partial(const Walker *walker, const TfccStep *stage, double *total, bool is_first,
                          bool is_last) {
  for (const TfccStep *inner = stage + 1; inner <= stage + stage->inside; inner++) {
    for (int i = 0; i < inner->kernel.argument_count; i++) {
      const TfccAddress *address = &inner->kernel.arguments[i];
      char *sums = walker_start_of(walker, address) + walker->partial * address->partial_stride;
      for (int64_t k = 0; k < partial_size(address); k++, total++) {
        *total = (is_first ? 0 : *total) + element_load(address->type, sums, k);
        if (is_last) element_store(address->type, sums, k, *total);
      }
    }
  }
}

static void leave_microbatch(Walker *walker, const RunningStage *stage, int64_t microbatch,
                             TfccRange own, char *scratch) {
  int64_t done = microbatch + 1 - own.first;
  bool is_last = microbatch + 1 == own.end;
  if (own.end - own.first <= MICROBATCHES_IN_STRIP || (done % MICROBATCHES_IN_STRIP && !is_last))
    return;
  walker_meet(walker);
  if (scratch && walker->member == walker->circle.first)
    carry_partial(walker, stage->step, (double *)(scratch + walker->batch->partial_totals),
                  done == MICROBATCHES_IN_STRIP, is_last);
  walker_meet(walker);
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

// ---- Each thread alone ----

// Returns the thread's next partial accumulator, by ticket if there are any. It is drawn before the
// last micro-batch, which prefetches for it.
static int64_t run_partial(Walker *walker, const RunningStage *stage, int64_t partial,
                           atomic_llong *tickets) {
  int64_t next = partial + 1, end = first_microbatch(stage, next);
  for (int64_t microbatch = first_microbatch(stage, partial); microbatch < end; microbatch++) {
    if (tickets && microbatch + 1 == end) next = atomic_fetch_add(tickets, 1);
    int64_t following = microbatch + 1 < end ? microbatch + 1 : first_microbatch(stage, next);
    TfccRange own = enter_microbatch(walker, stage, microbatch);
    if (following < stage->microbatches) walker->next_row = first_row(stage, following);
    walk(walker, stage->step + 1, stage->step->inside);
    leave_microbatch(walker, stage, microbatch, own, walker->spaces[0][SPACE_SCRATCH]);
  }
  return next;
}

static void run_by_ticket(Walker *walker, const RunningStage *stage) {
  const Batch *batch = walker->batch;
  atomic_llong *tickets = &batch->tickets[stage->step - batch->plan->steps];
  int64_t ticket = atomic_fetch_add(tickets, 1);
  while (ticket < stage->partials) ticket = run_partial(walker, stage, ticket, tickets);
  if (ticket == stage->partials + batch->threads - 1)
    atomic_store(tickets, 0); // this was the last thread to ask
}

static void run_apart(Walker *walker, const RunningStage *stage, bool by_ticket) {
  int place = walker->member - walker->circle.first;
  int workers = (int)smaller(walker->circle.size, stage->partials);
  if (place >= workers) return;
  walker->circle = walker_alone(walker);
  walker->spaces[0][SPACE_SCRATCH] = scratch_at(walker->batch, walker->member);
  // In a loop a quick thread could come round again before the tickets are reset.
  if (by_ticket && !stage->depth && !walker->batch->tally) {
    run_by_ticket(walker, stage);
    return;
  }
  TfccRange mine = even_share(stage->partials, place, workers);
  for (int64_t partial = mine.first; partial < mine.end; partial++)
    run_partial(walker, stage, partial, NULL);
}

// ---- Crews ----

static void run_slice(Walker walker, const RunningStage *stage, const Crews *crews,
                      int64_t microbatch) {
  int place = walker.member - walker.circle.first;
  enter_microbatch(&walker, stage, microbatch);
  walker.slice_row = place / crews->sharers % crews->slices * crews->slice_rows;
  if (walker.slice_row >= walker.call.rows) return;
  walker.slice_room = smaller(crews->slice_rows, stage->step->microbatch_rows - walker.slice_row);
  walker.call.rows = smaller(walker.call.rows - walker.slice_row, crews->slice_rows);
  walker.call.first_row += walker.slice_row;
  walker.next_row = walker.row += walker.slice_row;
  walker.circle = (Circle){CIRCLE_OF_SLICE, walker.member - place % crews->sharers, crews->sharers};
  walk(&walker, stage->step + 1, stage->step->inside);
}

// Each thread has the same tasks for every micro-batch, so its sums need no barrier between them.
static void run_deferred(Walker *walker, const RunningStage *stage, TfccRange wave,
                         int64_t scratch) {
  for (int64_t microbatch = wave.first; microbatch < wave.end; microbatch++) {
    TfccRange own = enter_microbatch(walker, stage, microbatch);
    walker->spaces[0][SPACE_SCRATCH] = scratch_at(walker->batch, scratch + microbatch - wave.first);
    FOR_EACH_CHILD(step, stage->step + 1, stage->step->inside) {
      if (step->is_deferred) walker_run_kernel(walker, step);
    }
    leave_microbatch(walker, stage, microbatch, own, scratch_at(walker->batch, scratch));
  }
}

static void run_in_crew(Walker *walker, const RunningStage *stage, const Crews *crews) {
  int crew = walker->member / crews->size;
  if (crew >= crews->count) return;
  walker->circle = (Circle){CIRCLE_OF_CREW, crew * crews->size, crews->size};
  walker->crew_stage = stage->step;
  TfccRange partials = even_share(stage->partials, crew, crews->count);
  int64_t first = first_microbatch(stage, partials.first);
  int64_t end = first_microbatch(stage, partials.end);
  int64_t scratch = smaller((int64_t)crew * crews->wave, first); // the crew's first
  int lane = walker->member % crews->size / (crews->slices * crews->sharers);
  for (int64_t next = first; next < end; next += crews->wave) {
    TfccRange wave = {next, smaller(next + crews->wave, end)};
    if (next > first) walker_meet(walker);
    if (next + lane < wave.end) {
      walker->spaces[0][SPACE_SCRATCH] = scratch_at(walker->batch, scratch + lane);
      run_slice(*walker, stage, crews, next + lane);
    }
    if (!stage->step->partials) continue;
    if (stage->step->crew.defers) walker_meet(walker);
    run_deferred(walker, stage, wave, scratch);
  }
}

void walker_run_stage(const Walker *outside, const TfccStep *step) {
  int64_t rows = outside->batch->rows;
  RunningStage stage = {step, microbatch_count(step, rows), partial_count(step, rows),
                        outside->depth, outside->ordinal};
  const Crews *crews = &walker_division(outside, step)->crews;
  Walker walker = *outside;
  walker.replicating = false; // nothing inside is replicated on its own
  if (crews->count)
    run_in_crew(&walker, &stage, crews);
  else
    run_apart(&walker, &stage, crews->by_ticket);
}
