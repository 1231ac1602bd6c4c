// Static memory planning by liveness. Every buffer's offset is fixed at compile time, and buffers
// that are never live together share memory.
#include "ir/plan/memory.h"

#include "ir/plan/planner.h"

#include <limits.h>
#include <stdlib.h>

enum { ALIGNMENT = 64, PAGE_BYTES = 4096 };
// Buffers this small never share memory: that would order their kernels, which could otherwise run
// in one launch, or without a barrier.
enum { UNSHARED_BYTES = 4096 };

// Buffers that a kernel walks side by side should not lie whole pages apart: their elements would
// meet in the same cache sets, and loads would wait for unrelated stores.
static int64_t padded_bytes(int64_t bytes) {
  bytes = round_up(bytes, ALIGNMENT);
  return bytes % (PAGE_BYTES / 4) ? bytes : bytes + (int64_t)5 * ALIGNMENT;
}

void append_buffer(Buffer *buffer, TfccSpace space, int64_t *space_bytes) {
  buffer->space = space;
  buffer->offset = *space_bytes;
  buffer->bytes = padded_bytes(buffer_row_bytes(buffer));
  *space_bytes += buffer->bytes;
}

static void touch(Life *lives, int first_id, int count, const Buffer *buffer, int step) {
  if (buffer->id < first_id || buffer->id >= first_id + count) return;
  Life *life = &lives[buffer->id - first_id];
  if (step < life->first) life->first = step;
  if (step > life->last) life->last = step;
}

// The stage of micro-batches that a step lies in, or -1.
static int stage_of(const EntryPlan *plan, const int *parents, int step) {
  while (step >= 0 && plan->steps.items[step].kind != STEP_MICROBATCHES) step = parents[step];
  return step;
}

// A buffer that is used both inside and outside a loop is live through all its iterations.
// Micro-batches run in any order, so the same holds for a stage of them, except for a thread's own
// scratch.
static void widen_life(const Planner *planner, Life *life, const int *parents) {
  const EntryPlan *plan = planner->result;
  Buffer *buffer = life->buffer;
  int first = life->first;
  int last = life->last;
  int stage = stage_of(plan, parents, first);
  bool is_scratch = stage >= 0 && stage == stage_of(plan, parents, last) && !buffer->is_public;
  if (buffer->cut.tiles)
    settle_cut(planner, buffer,
               is_scratch && parents[first] == parents[last] &&
                   plan->steps.items[parents[first]].loop == buffer->cut.tiles);
  for (int end = 0; end < 2; end++) {
    for (int step = parents[end ? last : first]; step >= 0; step = parents[step]) {
      int step_end = step + plan->steps.items[step].inside;
      if ((is_scratch || plan->steps.items[step].kind == STEP_LOOP) && step < first &&
          last <= step_end)
        break;
      if (step < life->first) life->first = step;
      if (step_end > life->last) life->last = step_end;
    }
  }
  if (is_scratch) {
    buffer->space = SPACE_SCRATCH;
    buffer->bytes =
        padded_bytes(plan->steps.items[stage].microbatch_rows * buffer_row_bytes(buffer));
    return;
  }
  if (buffer->is_public || first < plan->invariant_steps) *life = (Life){buffer, -1, INT_MAX};
  int64_t bytes = buffer_row_bytes(buffer);
  buffer->space = buffer->batched ? SPACE_ROWS : SPACE_WORK;
  buffer->bytes = buffer->batched ? round_up(bytes, ALIGNMENT / TFCC_CAPACITY_MULTIPLE)
                                  : padded_bytes(bytes * (buffer->partials ? buffer->partials : 1));
}

static int *find_parents(Arena *arena, const EntryPlan *plan) {
  int *parents = NEW_ARRAY(arena, int, plan->steps.count);
  int parent = -1;
  for (int i = 0; i < plan->steps.count; i++) {
    while (parent >= 0 && i > parent + plan->steps.items[parent].inside) parent = parents[parent];
    parents[i] = parent;
    if (plan->steps.items[i].inside) parent = i;
  }
  return parents;
}

static int by_birth(const void *left, const void *right) {
  const Life *a = left;
  const Life *b = right;
  return a->first != b->first ? (a->first > b->first) - (a->first < b->first)
                              : a->buffer->id - b->buffer->id;
}

// First fit, in the order in which the live ranges begin. Returns the bytes that the space needs.
static int64_t fill_space(Arena *arena, TfccSpace space, const Life *lives, int count) {
  const Life **alive = NEW_ARRAY(arena, const Life *, count + 1); // by offset
  int alive_count = 0;
  int64_t size = 0;
  for (int i = 0; i < count; i++) {
    Buffer *buffer = lives[i].buffer;
    if (buffer->space != space) continue;
    int kept = 0;
    for (int k = 0; k < alive_count; k++)
      if (alive[k]->last >= lives[i].first) alive[kept++] = alive[k];
    int place = 0;
    buffer->offset = 0;
    for (; place < kept && buffer->offset + buffer->bytes > alive[place]->buffer->offset; place++)
      buffer->offset = alive[place]->buffer->offset + alive[place]->buffer->bytes;
    for (int k = kept; k > place; k--) alive[k] = alive[k - 1];
    alive[place] = &lives[i];
    alive_count = kept + 1;
    if (buffer->offset + buffer->bytes > size) size = buffer->offset + buffer->bytes;
  }
  return size;
}

void place_lives(Arena *arena, EntryPlan *plan, Life *lives, int count) {
  qsort(lives, (size_t)count, sizeof *lives, by_birth);
  plan->work_bytes = fill_space(arena, SPACE_WORK, lives, count);
  plan->row_bytes = fill_space(arena, SPACE_ROWS, lives, count);
  plan->scratch_bytes = fill_space(arena, SPACE_SCRATCH, lives, count);
}

static bool is_kept(const Step *stage, const Buffer *buffer) {
  for (const Step *step = stage + 1; step <= stage + stage->inside; step++)
    if (step->is_deferred && accesses_have(&step->group->reads, buffer)) return true;
  return false;
}

// A second place for each buffer of a stage's scratch: see TfccCrew. The kept ones live longest,
// and so lie first.
static void place_for_crews(Planner *planner, int index, const Life *lives, int count) {
  Arena *arena = planner->arena;
  Step *stage = &planner->result->steps.items[index];
  LIST(Life) copies = {0};
  for (const Life *life = lives; life < lives + count; life++) {
    Buffer *buffer = life->buffer;
    if (buffer->space != SPACE_SCRATCH || life->first < index || life->last > index + stage->inside)
      continue;
    Buffer *copy = arena_copy(arena, buffer, sizeof *buffer);
    copy->bytes = padded_bytes(buffer_row_bytes(buffer));
    buffer->in_crew = copy;
    bool kept = is_kept(stage, buffer);
    if (kept) stage->crew.kept_bytes += copy->bytes;
    PUSH(arena, copies, kept ? (Life){copy, -1, INT_MAX} : (Life){copy, life->first, life->last});
  }
  if (!copies.count) return;
  qsort(copies.items, (size_t)copies.count, sizeof *lives, by_birth);
  stage->crew.bytes = fill_space(arena, SPACE_SCRATCH, copies.items, copies.count);
}

void place_buffers(Planner *planner) {
  EntryPlan *plan = planner->result;
  if (!plan->buffers.count) return;
  int first_id = plan->buffers.items[0]->id;
  int ids = planner->buffer_count - first_id;
  Life *by_id = NEW_ARRAY(planner->arena, Life, ids);
  for (int i = 0; i < ids; i++) by_id[i] = (Life){.first = INT_MAX, .last = -1};
  for (int i = 0, first = 0, last = -1; i < plan->steps.count; i++) {
    const Step *step = &plan->steps.items[i];
    if (step->kind == STEP_ALL_REDUCE) touch(by_id, first_id, ids, step->buffer, i);
    if (step->kind != STEP_KERNEL) continue;
    // A row kernel's members take turns, so all their buffers are live throughout.
    if (i > last) first = i, last = i + step->joined;
    for (int side = 0; side < 2; side++) {
      const AccessList *accesses = side ? &step->group->writes : &step->group->reads;
      for (int k = 0; k < accesses->count; k++) {
        touch(by_id, first_id, ids, accesses->items[k].buffer, first);
        touch(by_id, first_id, ids, accesses->items[k].buffer, last);
      }
    }
  }

  const int *parents = find_parents(planner->arena, plan);
  Life *lives = NEW_ARRAY(planner->arena, Life, plan->buffers.count);
  int count = 0;
  for (int i = 0; i < plan->buffers.count; i++) {
    Life life = by_id[plan->buffers.items[i]->id - first_id];
    if (life.last < 0) continue;
    life.buffer = plan->buffers.items[i];
    widen_life(planner, &life, parents);
    if (planner->target->uses[USE_JOINED_LAUNCHES] && life.buffer->bytes <= UNSHARED_BYTES &&
        life.buffer->space != SPACE_SCRATCH)
      life = (Life){life.buffer, -1, INT_MAX};
    lives[count++] = life;
  }
  place_lives(planner->arena, plan, lives, count);
  for (int i = 0; i < plan->steps.count; i++)
    if (plan->steps.items[i].kind == STEP_MICROBATCHES) place_for_crews(planner, i, lives, count);
}
