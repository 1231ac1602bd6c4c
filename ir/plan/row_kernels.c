// Row kernels. A reduction, the work that uses its result, and any further reductions become one
// kernel, which takes a few rows at a time through all of them. So a softmax or a normalization
// passes once over its data, inside the first cache, and threads that share it need no barrier.
#include "ir/plan/tracing.h"

enum { MOST_MEMBERS = 16 };

static bool is_plainly_stored(const AccessList *accesses) {
  for (int i = 0; i < accesses->count; i++)
    if (accesses->items[i].totalled || buffer_pairs_rows(accesses->items[i].buffer)) return false;
  return true;
}

static bool can_be_member(const Step *step) {
  const Group *group = step->group;
  return step->kind == STEP_KERNEL && step->microbatch_rows && group->kind == GROUP_PLAIN &&
         group->batched && (!group->core || group->core->op == OP_REDUCE) &&
         is_plainly_stored(&group->reads) && is_plainly_stored(&group->writes);
}

// The rows lie along the first axis, of which a stretch may have only one tile.
static int64_t row_count(const Group *group) {
  return group->shape->extents[0] / (group->cut.axis == 0 ? tiles_of(group->cut) : 1);
}

static int64_t bytes_touched(const Step *step) {
  return step->microbatch_rows * traffic_per_row(step->group) / tiles_of(step->group->cut);
}

static bool keeps_rows_apart(AxisTracer *tracer, const Group *reader, const Group *writer) {
  for (int i = 0; i < writer->writes.count; i++) {
    const Access *write = &writer->writes.items[i];
    int axis = trace_axis(tracer, reader, 0, reader->shape->extents[0], write->buffer);
    if (axis != UNREAD && (axis != 0 || write->stacked)) return false;
  }
  return true;
}

static bool has_same_rows(AxisTracer *tracer, const Step *head, const Step *step) {
  const Group *group = step->group;
  // Tiles of columns would walk through memory in strides.
  if (group->core && axis_in(group->core->reduce.axes, 0)) return false;
  if (!group->shape->rank || !head->group->shape->rank ||
      group->shape->extents[0] != head->group->shape->extents[0] ||
      row_count(group) != row_count(head->group))
    return false;
  for (const Step *earlier = head; earlier < step; earlier++)
    if (!keeps_rows_apart(tracer, group, earlier->group) ||
        !keeps_rows_apart(tracer, earlier->group, group))
      return false;
  return true;
}

static bool reads_result(const Step *head, const Step *step) {
  for (const Step *earlier = head; earlier < step; earlier++)
    if (group_reads_from(step->group, earlier->group)) return true;
  return false;
}

// How many steps can follow the head in its kernel. Without a tracer they are not cut into rows, so
// each must fit the cache whole.
static int count_followers(const Planner *planner, AxisTracer *tracer, const Step *head,
                           const Step *end) {
  int count = 0;
  bool reduces = false;
  for (const Step *step = head; step < end && step < head + MOST_MEMBERS; step++) {
    if (!can_be_member(step) || !(tracer ? has_same_rows(tracer, head, step)
                                         : bytes_touched(step) <= planner->target->caches.l1 / 2))
      break;
    reduces |= step->group->core != NULL;
    if (reduces && reads_result(head, step)) count = (int)(step - head);
  }
  return count;
}

// The fewest that fit the first cache, as long as each tile's results still fill a vector.
static int64_t choose_row_tiles(const Planner *planner, const Step *head, int followers) {
  const Target *target = planner->target;
  int64_t bytes = 0, rows = row_count(head->group), most = rows, tiles = 1;
  for (const Step *step = head; step <= head + followers; step++) {
    int64_t vectors =
        shape_size(step->group->shape) / tiles_of(step->group->cut) / target_lanes(target);
    if (vectors < most) most = vectors;
    if (bytes_touched(step) > bytes) bytes = bytes_touched(step);
  }
  for (int64_t more = 2; more <= most && bytes > tiles * target->caches.l1 / 2; more++)
    if (rows % more == 0) tiles = more;
  return tiles;
}

static void join_among(const Planner *planner, AxisTracer *tracer, Step *first, const Step *end) {
  for (Step *head = first; head < end; head += 1 + head->inside + head->joined) {
    join_among(planner, tracer, head + 1, head + 1 + head->inside);
    if (!can_be_member(head)) continue;
    int whole = count_followers(planner, NULL, head, end);
    int by_rows = count_followers(planner, tracer, head, end);
    int64_t tiles = by_rows > whole ? choose_row_tiles(planner, head, by_rows) : 1;
    head->joined = tiles > 1 ? by_rows : whole;
    for (Step *step = head; head->joined && step <= head + head->joined; step++)
      step->row_tiles = tiles;
  }
}

void join_row_kernels(Planner *planner) {
  if (!planner->target->uses[USE_ROW_KERNELS]) return;
  AxisTracer tracer = tracer_create(planner);
  Step *steps = planner->result->steps.items;
  if (steps) join_among(planner, &tracer, steps, steps + planner->result->steps.count);
}
