// Which earlier work may still be running beside a block. Time counts in phases: see watch.c.
//
// Other blocks of the launch may be, unless this one has acquired their work: they fenced and then
// changed a counter, and this one changed it later and then fenced. So may the launches on other
// branches of a graph.
#include "ir/support/arena.h"
#include "ir/support/table.h"
#include "tests/stand_in/stand_in.h"

typedef LIST(Span) Spans;

static Arena *arena;   // for one launch
static Table counters; // by address: the Spans that have been released through it
static Spans acquired, seen;
static uint64_t launch_start, block_start;
static uint64_t released, acquiring; // the phases of the block's last fence and last acquisition
static const Span *beside;
static int beside_count;

void order_beside(const Span *spans, int count) {
  beside = spans;
  beside_count = count;
}

void order_launch(uint64_t phase) {
  if (arena) arena_destroy(arena);
  counters = (Table){.arena = arena = arena_create()};
  acquired = seen = (Spans){0};
  launch_start = phase;
}

void order_block(uint64_t phase) {
  released = block_start = phase;
  acquired.count = seen.count = 0;
}

// Without the second fence, nothing is acquired.
void order_fence(uint64_t phase) {
  released = phase;
  if (seen.count) acquiring = phase;
  for (int i = 0; i < seen.count; i++) PUSH(arena, acquired, seen.items[i]);
  seen.count = 0;
}

static bool is_within(const Span *spans, int count, uint64_t stamp) {
  for (int i = 0; i < count; i++)
    if (stamp >= spans[i].first && stamp < spans[i].end) return true;
  return false;
}

void order_counter(const void *address) {
  void **place = table_place(&counters, (const void *)&address, sizeof address);
  Spans *spans = *place = *place ? *place : NEW(arena, Spans);
  seen = (Spans){spans->items, spans->count, spans->count};
  for (int i = 0; i < acquired.count && released > block_start; i++)
    if (!is_within(spans->items, spans->count, acquired.items[i].first))
      PUSH(arena, *spans, acquired.items[i]);
  PUSH(arena, *spans, (Span){block_start, released});
}

// The block's other threads share in an acquisition after the next barrier.
bool may_be_running(uint64_t stamp, uint64_t phase) {
  if (stamp < launch_start) return is_within(beside, beside_count, stamp);
  return stamp < block_start &&
         !(phase > acquiring && is_within(acquired.items, acquired.count, stamp));
}
