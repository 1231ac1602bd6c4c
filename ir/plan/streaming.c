// Software prefetching across kernels. Most kernels of a stage work inside the cache and leave the
// memory idle, while the few that touch a row for the first time wait for it. So each kernel
// fetches a share of what the next ones will touch, in this micro-batch or in the next.
#include "ir/plan/planner.h"

#include <math.h>

enum {
  FLOPS_PER_CYCLE = 32,
  CYCLES_PER_LINE = 2, // that a kernel reads or writes in the cache
  BYTES_PER_CYCLE = 3, // what one core gets from memory with ease
  LEAST_BYTES = 2048,  // of a buffer's rows in one micro-batch
};

typedef struct {
  Planner *planner;
  Step *first, *end; // the stage's kernels
  int64_t rows;
  FetchList waiting; // from `head` on, those that are needed last come first
  int head;
} Streamer;

static double cycles_of(const Streamer *streamer, const Step *step) {
  const Group *group = step->group;
  double lines = (double)traffic_per_row(group) / (double)streamer->planner->target->caches.line;
  return (double)streamer->rows *
         (group->flops_per_row / FLOPS_PER_CYCLE + lines * CYCLES_PER_LINE);
}

static bool is_first_touch(const Streamer *streamer, const Step *step, const Buffer *buffer) {
  while (step-- > streamer->first)
    if (accesses_have(&step->group->reads, buffer) || accesses_have(&step->group->writes, buffer))
      return false;
  return true;
}

// Queues what the kernel would wait for, and returns its bytes.
static int64_t add_misses(Streamer *streamer, const Step *step) {
  int64_t total = 0;
  for (int side = 0; side < 2; side++) {
    const AccessList *accesses = side ? &step->group->reads : &step->group->writes;
    for (int i = 0; i < accesses->count; i++) {
      const Buffer *buffer = accesses->items[i].buffer;
      int64_t bytes = streamer->rows * buffer_row_bytes(buffer);
      if (buffer->space != SPACE_ROWS || bytes < LEAST_BYTES ||
          !is_first_touch(streamer, step, buffer))
        continue;
      PUSH(streamer->planner->arena, streamer->waiting, (Fetch){buffer, 0, bytes, false});
      total += bytes;
    }
  }
  return total;
}

// Takes up to so many bytes from the ends of the waiting ranges.
static void take_fetches(Streamer *streamer, Step *step, int64_t room) {
  FetchList taken = {0};
  while (room > 0 && streamer->head < streamer->waiting.count) {
    Fetch *range = &streamer->waiting.items[streamer->head], part = *range;
    if (part.end - part.first > room + LEAST_BYTES) part.first = part.end - room;
    room -= part.end - part.first;
    range->end = part.first;
    streamer->head += range->end == 0;
    PUSH(streamer->planner->arena, taken, part);
  }
  step->fetches.count = 0;
  while (taken.count) PUSH(streamer->planner->arena, step->fetches, taken.items[--taken.count]);
}

// Everything is fetched as late as the rate allows. What is left at the stage's start falls to the
// micro-batch before, so a second round settles the matter.
static void stream_stage(Streamer *streamer) {
  double bytes = 0, cycles = 1;
  for (const Step *step = streamer->first; step < streamer->end; step++) {
    if (step->kind != STEP_KERNEL) return;
    bytes += (double)add_misses(streamer, step);
    cycles += cycles_of(streamer, step);
  }
  streamer->waiting.count = 0;
  double rate = fmax(BYTES_PER_CYCLE, bytes / cycles);
  for (int round = 0; round < 2; round++) {
    for (int i = streamer->head; i < streamer->waiting.count; i++)
      streamer->waiting.items[i].is_next = true;
    for (Step *step = streamer->end - 1; step >= streamer->first; step--) {
      int64_t room = (int64_t)(rate * cycles_of(streamer, step));
      take_fetches(streamer, step, room < LEAST_BYTES || step->row_tiles ? 0 : room);
      add_misses(streamer, step);
    }
  }
}

void choose_fetches(Planner *planner) {
  const Target *target = planner->target;
  EntryPlan *plan = planner->result;
  if (!target->uses[USE_STREAMING] ||
      plan->row_bytes < target->caches.l3 / 2 / planner->plan->module->usual_rows)
    return;
  for (Step *step = plan->steps.items; step < plan->steps.items + plan->steps.count; step++)
    if (step->kind == STEP_MICROBATCHES && !step->loop)
      stream_stage(
          &(Streamer){planner, step + 1, step + 1 + step->inside, .rows = step->microbatch_rows});
}
