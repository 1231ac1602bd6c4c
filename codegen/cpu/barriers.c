#include "codegen/cpu/barriers.h"

// After this many accesses without a barrier one is placed anyway, which bounds the search for
// conflicts.
enum { MOST_PENDING = 512 };

typedef struct {
  const Buffer *buffer;
  bool writes;
  bool by_first_thread;
} Touch;
typedef LIST(Touch) TouchList;

typedef struct {
  Arena *arena;
  const EntryPlan *plan;
  TfccStep *tables; // by step
  bool replicating;
  TouchList pending; // since the last barrier
} Placer;

static void add_touches(const Placer *placer, TouchList *touches, const AccessList *accesses,
                        Touch like) {
  for (int i = 0; i < accesses->count; i++) {
    like.buffer = accesses->items[i].buffer;
    if (like.buffer->space != SPACE_SCRATCH && !(placer->replicating && like.buffer->is_private))
      PUSH(placer->arena, *touches, like);
  }
}

static TouchList touches_of(const Placer *placer, int index) {
  const Step *steps = placer->plan->steps.items;
  TouchList touches = {0};
  if (steps[index].kind == STEP_ALL_REDUCE)
    PUSH(placer->arena, touches, (Touch){steps[index].buffer, true, true});
  const TfccKernel *kernel = &placer->tables[index].kernel;
  bool is_single = steps[index].kind == STEP_KERNEL && kernel->tasks == 1 &&
                   !kernel->rows_per_task && !kernel->dense &&
                   !(placer->replicating && steps[index].replicated);
  for (int i = index; i <= index + steps[index].inside; i++) {
    if (steps[i].kind != STEP_KERNEL) continue;
    add_touches(placer, &touches, &steps[i].group->reads, (Touch){NULL, false, is_single});
    add_touches(placer, &touches, &steps[i].group->writes, (Touch){NULL, true, is_single});
  }
  return touches;
}

static bool conflict(Touch a, Touch b) {
  return (a.writes || b.writes) && !(a.by_first_thread && b.by_first_thread) &&
         buffers_overlap(a.buffer, b.buffer);
}

static void place_before(Placer *placer, int index) {
  TouchList touches = touches_of(placer, index);
  TfccStep *table = &placer->tables[index];
  bool *barrier = placer->replicating ? &table->barrier_if_replicating : &table->barrier;
  *barrier |= placer->pending.count > MOST_PENDING;
  for (int i = 0; i < touches.count && !*barrier; i++)
    for (int k = 0; k < placer->pending.count; k++)
      *barrier |= conflict(touches.items[i], placer->pending.items[k]);
  if (*barrier) placer->pending.count = 0;
  for (int i = 0; i < touches.count; i++) PUSH(placer->arena, placer->pending, touches.items[i]);
}

static void place_among(Placer *placer, int first, int end) {
  const Step *steps = placer->plan->steps.items;
  for (int i = first; i < end; i += 1 + steps[i].inside) {
    if (steps[i].kind != STEP_LOOP) {
      place_before(placer, i);
      continue;
    }
    // Twice, to find the conflicts between one iteration and the next.
    for (int iteration = 0; iteration < 2; iteration++)
      place_among(placer, i + 1, i + 1 + steps[i].inside);
  }
}

void place_barriers(Arena *arena, const EntryPlan *plan, TfccStep *tables) {
  for (int replicating = 0; replicating < 2; replicating++)
    place_among(&(Placer){arena, plan, tables, .replicating = replicating}, 0, plan->steps.count);
}
