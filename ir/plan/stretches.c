// Tiling of large examples. Where one example overflows the cache, a stage is cut into *stretches*
// of kernels that can go tile by tile. One thread takes a tile through the whole stretch, and what
// only that stretch reads never leaves the cache. So a row is normalized in one pass over memory,
// and so is a slab of a volume convolved.
//
// In a batch too small to keep threads apart, each tile is a micro-batch of its own. Otherwise a
// stretch is a loop inside its example's micro-batch.
#include "ir/graph/labelled.h"
#include "ir/plan/tracing.h"

#include <math.h>

enum {
  FEW_ROWS = 8,    // of a usual batch
  LEAST_TILES = 4, // of an example
  MOST_TILES = 1024,
};

typedef struct {
  Planner *planner;
  const JobList *stage;
  bool *is_waiting; // by job position: it is in the stage, but in no stretch yet
  TileAxis *cuts;   // by job position, with `tiles` set in the members
  JobList members;  // producers before their users
  Loop tiles;       // of the stretch at hand
  AxisTracer tracer;
} Stretcher;

// A loop only helps the cache, while tiles in parallel also save barriers.
static bool is_large(const Stretcher *stretcher, const Job *job) {
  return traffic_per_row(job->group) >
         stretcher->planner->target->caches.l2 * (stretcher->tiles.is_parallel ? 1 : 4);
}

static int axis_read(Stretcher *stretcher, const Job *job, int axis, const Buffer *buffer) {
  return trace_axis(&stretcher->tracer, job->group, axis, stretcher->tiles.trip_count, buffer);
}

static const Shape *shape_to_cut(const Group *group) {
  return group->batched ? group->shape : group->core->operands[0]->shape;
}

static bool can_cut(const Stretcher *stretcher, const Group *group, int axis) {
  const Shape *shape = shape_to_cut(group);
  const Target *target = stretcher->planner->target;
  int64_t tiles = stretcher->tiles.trip_count, length = shape->extents[axis] / tiles;
  if (length * tiles != shape->extents[axis] || group->kind != GROUP_PLAIN ||
      (axis == shape->rank - 1 && length * real_bytes(target) % (4 * target->caches.line)))
    return false;
  const Node *core = group->core;
  for (int i = 0; i < group->writes.count; i++)
    if (group->writes.items[i].totalled) return false;
  if (group->batched) return !core || core->op != OP_SCATTER || group->segments;
  if (core->op != OP_CONTRACT) return core->op == OP_REDUCE && axis_in(core->reduce.axes, axis);
  Einsum einsum = einsum_of(core);
  return labels_find(&einsum.result, einsum.operands[0].labels[axis]) == NO_AXIS;
}

// ---- Growing a stretch ----

static void drop_members(Stretcher *stretcher, int kept) {
  while (stretcher->members.count > kept)
    stretcher->cuts[stretcher->members.items[--stretcher->members.count]->position].tiles = NULL;
}

// The one axis along which the job reads what the producer writes, or a negative one.
static int axis_needed(Stretcher *stretcher, const Job *job, int axis, const Job *producer) {
  int needed = UNREAD;
  for (int i = 0; i < producer->group->writes.count; i++) {
    int read = axis_read(stretcher, job, axis, producer->group->writes.items[i].buffer);
    if (read != UNREAD) needed = needed == UNREAD || needed == read ? read : CROSSED_AXIS;
  }
  return needed;
}

// Takes the job in, after all that it still waits for. On failure some of those may stay.
static bool take_in(Stretcher *stretcher, Job *job, int axis) {
  TileAxis *cut = &stretcher->cuts[job->position];
  if (cut->tiles) return cut->axis == axis;
  if (axis < 0 || !can_cut(stretcher, job->group, axis)) return false;
  for (int i = 0; i < job->needs.count; i++) {
    Job *need = job->needs.items[i];
    if (stretcher->is_waiting[need->position] &&
        !take_in(stretcher, need, axis_needed(stretcher, job, axis, need)))
      return false;
  }
  *cut = (TileAxis){&stretcher->tiles, axis};
  PUSH(stretcher->planner->arena, stretcher->members, job);
  return true;
}

// The bytes of an example that the job would find in the cache, where the first members left them.
static int64_t bytes_found(Stretcher *stretcher, const Job *job, int axis, int members) {
  int64_t bytes = 0;
  for (int i = 0; i < job->group->reads.count; i++) {
    const Buffer *buffer = job->group->reads.items[i].buffer;
    bool found = false;
    for (int m = 0; m < members && buffer->batched && !found; m++) {
      const Job *member = stretcher->members.items[m];
      int left = stretcher->cuts[member->position].axis;
      if (!accesses_have(&member->group->writes, buffer))
        left = axis_read(stretcher, member, left, buffer);
      found = left >= 0 && left == axis_read(stretcher, job, axis, buffer);
    }
    if (found) bytes += buffer_row_bytes(buffer);
  }
  return bytes;
}

static void grow(Stretcher *stretcher, Job *seed, int seed_axis) {
  drop_members(stretcher, 0);
  if (!take_in(stretcher, seed, seed_axis)) return;
  for (int i = 0; i < stretcher->stage->count; i++) {
    Job *job = stretcher->stage->items[i];
    int count = stretcher->members.count;
    // One that makes more than it reads is best left for its user to bring.
    if (!stretcher->is_waiting[job->position] ||
        (job->phase != seed->phase &&
         bytes_per_row(&job->group->writes) > bytes_per_row(&job->group->reads)))
      continue;
    for (int axis = 0; axis < shape_to_cut(job->group)->rank; axis++)
      if (!stretcher->cuts[job->position].tiles && can_cut(stretcher, job->group, axis) &&
          bytes_found(stretcher, job, axis, count) && !take_in(stretcher, job, axis))
        drop_members(stretcher, count);
  }
}

// The traffic that the stretch saves. Tiles that overflow the cache save less, and each tile reads
// the weights again, or adds to their gradients.
static double saved_bytes(Stretcher *stretcher) {
  double tiles = (double)stretcher->tiles.trip_count, found = 0, shared = 0, largest = 1;
  for (int m = 0; m < stretcher->members.count; m++) {
    const Job *job = stretcher->members.items[m];
    const Group *group = job->group;
    found += (double)bytes_found(stretcher, job, stretcher->cuts[job->position].axis, m);
    shared += real_bytes(stretcher->planner->target) * weights_of(group) * (group->batched ? 1 : 2);
    largest = fmax(largest, (double)traffic_per_row(group) / tiles);
  }
  double cache = (double)stretcher->planner->target->caches.l2;
  return found / sqrt(fmax(1, 2 * largest / cache)) - tiles * (shared + cache / 64) / 8;
}

// Leaves the best stretch from this job in `members`, or none.
static void choose_stretch(Stretcher *stretcher, Job *seed) {
  const Shape *shape = shape_to_cut(seed->group);
  int64_t best_tiles = 0;
  int best_axis = 0;
  double best = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    for (int64_t tiles = LEAST_TILES; tiles <= shape->extents[axis] && tiles <= MOST_TILES;
         tiles++) {
      stretcher->tiles.trip_count = tiles;
      grow(stretcher, seed, axis);
      double saved = saved_bytes(stretcher);
      if (saved <= best) continue;
      best = saved, best_tiles = tiles, best_axis = axis;
    }
  }
  drop_members(stretcher, 0);
  stretcher->tiles.trip_count = best_tiles;
  if (best_tiles) grow(stretcher, seed, best_axis);
}

static Stretch close_stretch(Stretcher *stretcher) {
  Arena *arena = stretcher->planner->arena;
  Stretch stretch = {.tiles = arena_copy(arena, &stretcher->tiles, sizeof(Loop))};
  for (int i = 0; i < stretcher->stage->count; i++) {
    Job *job = stretcher->stage->items[i];
    if (!stretcher->cuts[job->position].tiles) continue;
    Group *group = job->group;
    group->cut = (TileAxis){stretch.tiles, stretcher->cuts[job->position].axis};
    group->flops_per_row /= (double)stretch.tiles->trip_count;
    for (int k = 0; group->batched && k < group->writes.count; k++)
      group->writes.items[k].buffer->cut = group->cut;
    stretcher->is_waiting[job->position] = false;
    PUSH(arena, stretch.jobs, job);
  }
  drop_members(stretcher, 0);
  return stretch;
}

static void add_untiled(Stretcher *stretcher, StretchList *stretches, Job *job) {
  Arena *arena = stretcher->planner->arena;
  if (!stretches->count || stretches->items[stretches->count - 1].tiles)
    PUSH(arena, *stretches, (Stretch){0});
  PUSH(arena, stretches->items[stretches->count - 1].jobs, job);
  stretcher->is_waiting[job->position] = false;
}

// Small jobs go as early as they can, so that they hold up no large one.
static void add_small_jobs(Stretcher *stretcher, StretchList *stretches) {
  for (int i = 0; i < stretcher->stage->count; i++) {
    Job *job = stretcher->stage->items[i];
    bool goes = stretcher->is_waiting[job->position] && !is_large(stretcher, job);
    for (int k = 0; goes && k < job->needs.count; k++)
      goes = !stretcher->is_waiting[job->needs.items[k]->position];
    if (goes) add_untiled(stretcher, stretches, job);
  }
}

StretchList cut_into_stretches(Planner *planner, const JobList *stage) {
  Arena *arena = planner->arena;
  const Module *module = planner->plan->module;
  StretchList stretches = {0};
  bool tiles = planner->target->uses[USE_EXAMPLE_TILES];
  for (int i = 0; i < stage->count; i++)
    tiles &= stage->items[i]->group && !stage->items[i]->region;
  if (!tiles) {
    PUSH(arena, stretches, (Stretch){*stage, NULL});
    return stretches;
  }
  Stretcher stretcher = {planner,
                         stage,
                         NEW_ARRAY(arena, bool, planner->jobs.count),
                         NEW_ARRAY(arena, TileAxis, planner->jobs.count),
                         .tiles.is_parallel = module->usual_rows <= FEW_ROWS,
                         .tracer = tracer_create(planner)};
  for (int i = 0; i < stage->count; i++) stretcher.is_waiting[stage->items[i]->position] = true;
  for (int i = 0; i < stage->count; i++) {
    Job *job = stage->items[i];
    if (stretcher.is_waiting[job->position]) add_small_jobs(&stretcher, &stretches);
    if (!stretcher.is_waiting[job->position]) continue;
    choose_stretch(&stretcher, job);
    if (stretcher.members.count)
      PUSH(arena, stretches, close_stretch(&stretcher));
    else
      add_untiled(&stretcher, &stretches, job);
  }
  return stretches;
}
