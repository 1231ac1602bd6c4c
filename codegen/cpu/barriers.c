// A barrier stands between two steps that touch the same memory, if either writes it. Two kernels
// of one task each need none: they become serial, and so run on the same thread. The steps inside a
// stage get barriers too, for the threads of a crew that share a slice.
#include "codegen/cpu/barriers.h"

// After this many accesses without a barrier one is placed anyway, which bounds the search for
// conflicts.
enum { MOST_PENDING = 512 };

typedef struct {
  const Buffer *buffer;
  bool writes;
  TfccStep *single; // the step, if one thread runs all of it
} BufferUse;
typedef LIST(BufferUse) TouchList;

typedef struct {
  Arena *arena;
  const EntryPlan *plan;
  TfccStep *tables; // by step
  bool replicating, in_stage;
  TouchList pending; // since the last barrier
} BarrierPlacer;

static void add_touches(const BarrierPlacer *placer, TouchList *touches, const AccessList *accesses,
                        BufferUse like) {
  for (int i = 0; i < accesses->count; i++) {
    const Buffer *buffer = accesses->items[i].buffer;
    like.buffer = buffer->in_crew ? buffer->in_crew : buffer;
    if (placer->in_stage || !(buffer->in_crew || (placer->replicating && buffer->is_private)))
      PUSH(placer->arena, *touches, like);
  }
}

static bool is_single(const BarrierPlacer *placer, const TfccStep *step) {
  const TfccKernel *kernel = &step->kernel;
  if (placer->replicating && step->replicated) return false;
  return step->kind == STEP_ALL_REDUCE || step->is_serial ||
         (step->kind == STEP_KERNEL && kernel->tasks == 1 && !kernel->rows_per_task &&
          !kernel->dense);
}

static TouchList touches_of(const BarrierPlacer *placer, int index) {
  const Step *steps = placer->plan->steps.items;
  TfccStep *single = is_single(placer, &placer->tables[index]) ? &placer->tables[index] : NULL;
  TouchList touches = {0};
  if (steps[index].kind == STEP_ALL_REDUCE)
    PUSH(placer->arena, touches, (BufferUse){steps[index].buffer, true, single});
  for (int i = index; i <= index + placer->tables[index].inside; i++) {
    if (steps[i].kind != STEP_KERNEL) continue;
    add_touches(placer, &touches, &steps[i].group->reads, (BufferUse){NULL, false, single});
    add_touches(placer, &touches, &steps[i].group->writes, (BufferUse){NULL, true, single});
  }
  return touches;
}

static bool needs_barrier(BufferUse a, BufferUse b) {
  if (!(a.writes || b.writes) || !buffers_overlap(a.buffer, b.buffer)) return false;
  if (!a.single || !b.single) return true;
  if (a.single->kind == STEP_KERNEL) a.single->is_serial = true;
  if (b.single->kind == STEP_KERNEL) b.single->is_serial = true;
  return false;
}

static void place_before(BarrierPlacer *placer, int index) {
  TouchList touches = touches_of(placer, index);
  TfccStep *table = &placer->tables[index];
  bool *barrier = placer->replicating ? &table->barrier_if_replicating : &table->barrier;
  *barrier |= placer->pending.count > MOST_PENDING;
  for (int i = 0; i < touches.count && !*barrier; i++)
    for (int k = 0; k < placer->pending.count; k++)
      *barrier |= needs_barrier(touches.items[i], placer->pending.items[k]);
  if (*barrier) placer->pending.count = 0;
  for (int i = 0; i < touches.count; i++) PUSH(placer->arena, placer->pending, touches.items[i]);
}

static void place_among(BarrierPlacer *placer, int first, int end) {
  const Step *steps = placer->plan->steps.items;
  for (int i = first; i < end; i += 1 + placer->tables[i].inside) {
    if (steps[i].is_deferred) continue;
    if (steps[i].kind != STEP_LOOP || placer->tables[i].is_serial) {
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
    place_among(&(BarrierPlacer){arena, plan, tables, .replicating = replicating}, 0,
                plan->steps.count);
  for (int i = 0; i < plan->steps.count; i++)
    if (tables[i].kind == STEP_MICROBATCHES)
      place_among(&(BarrierPlacer){arena, plan, tables, .in_stage = true}, i + 1,
                  i + 1 + tables[i].inside);
}
