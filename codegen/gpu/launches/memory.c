// Memory planning for the order of the launches. All buffers of a launch are live at once.
#include "ir/plan/memory.h"

#include "codegen/gpu/launches/packer.h"

#include <limits.h>

enum { MOST_OVERLAPPED = 3 }; // later launches that leave a launch's memory alone, to run beside it

typedef struct {
  const Packer *packer;
  LIST(Life *) ranges;
  Table by_buffer;
  int time;
} Placer;

static Life *range_of(Placer *placer, const Buffer *buffer) {
  void **place = table_place(&placer->by_buffer, (const void *)&buffer, sizeof buffer);
  if (!*place) {
    *place =
        arena_copy(placer->packer->arena, &(Life){(Buffer *)buffer, placer->time, 0}, sizeof(Life));
    PUSH(placer->packer->arena, placer->ranges, *place);
  }
  return *place;
}

static void keep_until(Placer *placer, const Launch *launch, int time) {
  for (int i = 0; i < launch->arguments.count; i++) {
    Life *range = range_of(placer, launch->arguments.items[i].buffer);
    if (range->last < time) range->last = time;
  }
}

static void walk_loop(Placer *placer, const Launch *loop);

static void walk(Placer *placer, const LaunchList *list, int most_overlapped) {
  for (int i = 0; i < list->count; i++, placer->time++) {
    const Launch *launch = list->items[i];
    if (launch->loop) {
      walk_loop(placer, launch);
      continue;
    }
    int overlapped = 0;
    while (overlapped < most_overlapped && i + overlapped + 1 < list->count &&
           !are_tied(launch, list->items[i + overlapped + 1], false))
      overlapped++;
    keep_until(placer, launch, placer->time + overlapped);
  }
}

// A buffer that is used both inside and outside a loop is live through all its iterations.
static void walk_loop(Placer *placer, const Launch *loop) {
  Chain inside = {.kernels = loop->kernels};
  Launch crossing = {0};
  for (int i = 0; i < loop->arguments.count; i++) {
    KernelArgument argument = loop->arguments.items[i];
    if (argument.buffer->id >= 0 && !is_private(placer->packer, &inside, argument.buffer))
      PUSH(placer->packer->arena, crossing.arguments, argument);
  }
  keep_until(placer, &crossing, placer->time);
  walk(placer, &loop->body, 0);
  keep_until(placer, &crossing, placer->time);
}

// Counters must stay zero between their launches, so nothing shares their memory.
void place_again(const Packer *packer, const LaunchList *launches) {
  EntryPlan *entry = packer->entry;
  Placer placer = {.packer = packer, .by_buffer.arena = packer->arena};
  for (int i = 0; i < entry->buffers.count; i++)
    if (entry->buffers.items[i]->is_public && entry->buffers.items[i]->bytes)
      range_of(&placer, entry->buffers.items[i])->last = INT_MAX;
  walk(&placer, launches, packer->plan->target->uses[USE_BRANCHES] ? MOST_OVERLAPPED : 0);
  Life *ranges = NEW_ARRAY(packer->arena, Life, placer.ranges.count + 1);
  for (int i = 0; i < placer.ranges.count; i++) {
    ranges[i] = *placer.ranges.items[i];
    if (ranges[i].buffer->space == SPACE_SCRATCH) ranges[i].last = INT_MAX;
  }
  place_lives(packer->arena, entry, ranges, placer.ranges.count);
}
