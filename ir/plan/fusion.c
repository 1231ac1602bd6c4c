// Fusion. A unit is a stored value or a sink, with all that is computed inside it. Units are taken
// as soon as their inputs are, and one joins the newest job that it needs if it reads that job's
// values cell for cell. Since all else that it needs is older, no cycle can form.
#include "ir/plan/planner.h"

#include "ir/rewrite/labelled.h"
#include "ir/support/invariant.h"

enum { MOST_OPERATIONS = 240, LARGE_PRODUCT_CELLS = 1 << 18, LONG_BATCH = 256 };
enum { MOST_TOTALLED_TERMS = 2048 }; // a total adds them one by one, so more would drift

typedef struct {
  const Node *node;
  bool in_step; // the unit's cell i reads only its cell i
} Input;

typedef struct Unit {
  const Node *value; // a SCAN stands for its whole loop
  const Sink *sink;
  const Shape *shape;
  const Loop *region;
  bool batched, varies, has_mixes;
  bool is_total; // a sum that is taken as its operand is written
  bool is_late;  // it needs no other unit, and joins its first user's job
  int operations;
  LIST(Input) inputs;
  LIST(struct Unit *) needs, users;
  int waiting;
  Job *job;
} Unit;

typedef struct {
  Planner *planner;
  Unit **unit_of; // by node id
  LIST(Unit *) units;
  Job *newest_scalars[2]; // shared and batched
  Job **newest_reader;    // by node id: the last job without an anchor to read it
} Fuser;

// ---- Units ----

static void gather_inputs(Fuser *fuser, Unit *unit, const Node *node, bool in_step, bool is_root) {
  if (is_in_memory(node) || (!is_root && fuser->planner->placements[node->id].stored)) {
    PUSH(fuser->planner->arena, unit->inputs, (Input){node, in_step});
    return;
  }
  unit->operations += op_cost(node->op) > 0;
  unit->varies |= node->op == OP_SETTING || node->op == OP_RANDOM;
  unit->has_mixes |= node->op == OP_MIX;
  // The operand of a sum that may become a total is in step with the product that it would join.
  in_step &= op_is_elementwise(node->op) || (is_root && node->op == OP_REDUCE);
  for (int i = 0; i < node->operand_count; i++)
    if (i == 0 || node->operands[i] != node->operands[i - 1])
      gather_inputs(fuser, unit, node->operands[i], in_step, false);
}

static Unit *add_unit(Fuser *fuser, const Node *value, const Sink *sink) {
  Unit *unit = NEW(fuser->planner->arena, Unit);
  *unit = (Unit){.value = value,
                 .sink = sink,
                 .shape = value->shape,
                 .region = sink ? sink->region : value->inside,
                 .batched = sink ? sink->write.buffer->node->batched : value->batched};
  if (value->op == OP_SCAN)
    unit->region = fuser->planner->enclosing[value->scan.loop->id];
  else
    gather_inputs(fuser, unit, value, true, !sink);
  PUSH(fuser->planner->arena, fuser->units, unit);
  return unit;
}

static void add_need(Fuser *fuser, Unit *user, Unit *needed) {
  PUSH(fuser->planner->arena, user->needs, needed);
  PUSH(fuser->planner->arena, needed->users, user);
  user->waiting++;
}

static void make_units(Fuser *fuser) {
  Planner *planner = fuser->planner;
  for (int i = 0; i < planner->nodes.count; i++) {
    const Node *node = planner->nodes.items[i];
    if (node->op == OP_SCAN || planner->placements[node->id].stored)
      fuser->unit_of[node->id] = add_unit(fuser, node, NULL);
    else if (node->op == OP_SCAN_FINAL || node->op == OP_SCAN_STACK)
      fuser->unit_of[node->id] = fuser->unit_of[node->operands[0]->id];
  }
  for (int i = 0; i < planner->sinks.count; i++) {
    const Sink *sink = &planner->sinks.items[i];
    Unit *unit = add_unit(fuser, sink->write.value, sink);
    if (sink->scan) add_need(fuser, fuser->unit_of[sink->scan->id], unit);
  }
  for (int i = 0; i < fuser->units.count; i++) {
    Unit *unit = fuser->units.items[i];
    for (int k = 0; k < unit->inputs.count; k++) {
      Unit *producer = fuser->unit_of[unit->inputs.items[k].node->id];
      if (producer) add_need(fuser, unit, producer);
    }
  }
}

// ---- Jobs ----

static const Node *anchor_of(const Unit *unit) {
  return !unit->sink && is_anchor(unit->value) ? unit->value : NULL;
}

static const Node *summed_by(const Fuser *fuser, const Node *anchor) {
  bool absorbs =
      anchor->op == OP_BATCH_SUM && fuser->planner->placements[anchor->operands[0]->id].absorbed;
  return absorbs ? anchor->operands[0] : anchor;
}

static bool takes_more_work(const Fuser *fuser, const Job *job, const Unit *unit) {
  const Tuning *tuning = fuser->planner->tuning;
  if (!job->group || job->region != unit->region || job->group->batched != unit->batched ||
      job->operations + unit->operations > MOST_OPERATIONS)
    return false;
  const Node *anchor = job->group->anchor;
  if (!anchor) return true;
  Op core = job->group->core->op;
  // A long sum goes in passes, which need a gradient's buffer to wait in.
  if (anchor->op == OP_BATCH_SUM && core == OP_CONTRACT && tuning->sums_in_passes &&
      fuser->planner->plan->module->usual_rows > LONG_BATCH)
    return false;
  return !unit->has_mixes && core != OP_SCATTER &&
         !(core == OP_CONTRACT && tuning->bare_products) &&
         !(anchor->op == OP_BATCH_SUM && tuning->across_ranks);
}

static bool reads_in_step(const Fuser *fuser, const Unit *unit, const Job *job) {
  for (int i = 0; i < unit->inputs.count; i++) {
    const Unit *producer = fuser->unit_of[unit->inputs.items[i].node->id];
    if (producer && producer->job == job && (!unit->inputs.items[i].in_step || producer->is_total))
      return false;
  }
  return true;
}

static bool can_be_total(const Fuser *fuser, const Unit *unit, const Job *job) {
  const Node *sum = unit->value;
  const Node *product = job->group->anchor;
  if (!fuser->planner->tuning->fuse_totals || sum->op != OP_REDUCE ||
      sum->reduce.kind != REDUCE_SUM || !product || product->op != OP_CONTRACT)
    return false;
  return sum->operands[0]->shape == product->shape &&
         !axis_in(sum->reduce.axes, product->shape->rank - 1) &&
         shape_size(product->shape) <= MOST_TOTALLED_TERMS * shape_size(sum->shape) &&
         shape_size(product->shape) >= LARGE_PRODUCT_CELLS &&
         fuser->planner->placements[product->id].users == 1;
}

static bool can_join(const Fuser *fuser, const Unit *unit, const Job *job) {
  if (!job || unit->value->op == OP_SCAN || !takes_more_work(fuser, job, unit) ||
      !reads_in_step(fuser, unit, job))
    return false;
  return anchor_of(unit) ? can_be_total(fuser, unit, job) : job->group->shape == unit->shape;
}

static const char *kernel_name(Arena *arena, const Node *node) {
  static const char *const phases[] = {"forward", "backward", "update"};
  const char *scope = node->origin.scope && *node->origin.scope ? node->origin.scope : "model";
  return arena_format(arena, "%s.%s", scope, phases[node->origin.phase]);
}

static Job *add_job(const Fuser *fuser, const Unit *unit) {
  Planner *planner = fuser->planner;
  Job *job = NEW(planner->arena, Job);
  *job = (Job){.position = planner->jobs.count, .region = unit->region};
  if (unit->value->op == OP_SCAN) {
    job->loop = unit->value->scan.loop;
  } else {
    job->group = NEW(planner->arena, Group);
    *job->group = (Group){.name = kernel_name(planner->arena, unit->value),
                          .anchor = anchor_of(unit),
                          .core = anchor_of(unit) ? summed_by(fuser, unit->value) : NULL,
                          .shape = unit->shape,
                          .batched = unit->batched};
  }
  PUSH(planner->arena, planner->jobs, job);
  return job;
}

// A scatter adds into zeros, which a job before it writes.
static Job *add_clearing_job(const Fuser *fuser, const Unit *unit) {
  Planner *planner = fuser->planner;
  Graph *graph = planner->plan->module->graph;
  Job *job = add_job(fuser, unit);
  const Node *zeros = graph_constant(graph, unit->value->type, unit->shape, 0);
  INVARIANT(job->group);
  job->group->anchor = job->group->core = NULL;
  PUSH(planner->arena, job->group->writes,
       (Access){.value = zeros, .buffer = buffer_of(planner, unit->value)});
  return job;
}

// Maps of one shape over the same value, such as a cell's gates, share a kernel.
static Job *find_sibling(const Fuser *fuser, const Unit *unit, const Job *newest) {
  for (int i = 0; i < unit->inputs.count && !anchor_of(unit) && !unit->has_mixes; i++) {
    const Node *input = unit->inputs.items[i].node;
    Job *job = fuser->newest_reader[input->id];
    if (job && shape_size(input->shape) >= shape_size(unit->shape) &&
        input->batched == unit->batched && (!newest || newest->position < job->position) &&
        can_join(fuser, unit, job))
      return job;
  }
  return NULL;
}

static Job *choose_job(Fuser *fuser, Unit *unit) {
  INVARIANT(unit->value);
  Job *newest = NULL;
  for (int i = 0; i < unit->needs.count; i++) {
    Job *job = unit->needs.items[i]->job;
    if (job && (!newest || job->position > newest->position)) newest = job;
  }
  if (can_join(fuser, unit, newest)) {
    unit->is_total = anchor_of(unit) != NULL;
    return newest;
  }
  Job *sibling = find_sibling(fuser, unit, newest);
  if (sibling) return sibling;
  // Scalars share a kernel even when they have nothing else in common.
  bool is_scalar = unit->shape->rank == 0 && !anchor_of(unit) && unit->value->op != OP_SCAN;
  Job **scalars = &fuser->newest_scalars[unit->batched];
  if (is_scalar && can_join(fuser, unit, *scalars) &&
      (!newest || newest->position < (*scalars)->position))
    return *scalars;

  bool scatters = anchor_of(unit) && summed_by(fuser, unit->value)->op == OP_SCATTER;
  Job *clearing = scatters ? add_clearing_job(fuser, unit) : NULL;
  Job *job = add_job(fuser, unit);
  if (clearing) PUSH(fuser->planner->arena, job->needs, clearing);
  if (is_scalar) *scalars = job;
  return job;
}

static void count_work(const Unit *unit) {
  Group *group = unit->job->group;
  double flops = (double)shape_size(group->shape) * unit->operations;
  bool for_each_row = unit->batched;
  if (anchor_of(unit) && !unit->is_total) {
    const Node *core = group->core;
    for_each_row |= unit->value->op == OP_BATCH_SUM;
    flops = (double)shape_size(core->operands[0]->shape) * unit->operations;
    if (core->op == OP_CONTRACT) {
      Product product = product_of(core);
      flops = 2 * product_size(&product);
    }
  }
  *(for_each_row ? &group->flops_per_row : &group->flops) += flops;
}

static bool is_plain_map(const Unit *unit) {
  return unit->value->op != OP_SCAN && !anchor_of(unit) && !unit->has_mixes;
}

// Such as a random mask: on its own it would be a kernel, and a trip through memory.
static bool can_be_late(const Unit *unit) {
  if (unit->needs.count || unit->sink || !is_plain_map(unit) || unit->shape->rank == 0)
    return false;
  for (int i = 0; i < unit->users.count; i++) {
    const Unit *user = unit->users.items[i];
    if (user->value->op == OP_SCAN || anchor_of(user) || user->shape != unit->shape ||
        user->batched != unit->batched || user->region != unit->region)
      return false;
    for (int k = 0; k < user->inputs.count; k++)
      if (user->inputs.items[k].node == unit->value && !user->inputs.items[k].in_step) return false;
  }
  return true;
}

static void join_job(Fuser *fuser, Unit *unit, Job *job) {
  unit->job = job;
  job->operations += unit->operations;
  job->varies |= unit->varies;
  job->has_mixes |= unit->has_mixes;
  if (!job->group) return;
  count_work(unit);
  for (int i = 0; i < unit->inputs.count && !job->group->anchor && !job->has_mixes; i++)
    fuser->newest_reader[unit->inputs.items[i].node->id] = job;
}

static void assign_jobs(Fuser *fuser) {
  LIST(Unit *) queue = {0};
  int late_count = 0;
  for (int i = 0; i < fuser->units.count; i++) {
    Unit *unit = fuser->units.items[i];
    unit->is_late = can_be_late(unit);
    late_count += unit->is_late;
    for (int k = 0; unit->is_late && k < unit->users.count; k++) unit->users.items[k]->waiting--;
  }
  for (int i = 0; i < fuser->units.count; i++)
    if (!fuser->units.items[i]->waiting && !fuser->units.items[i]->is_late)
      PUSH(fuser->planner->arena, queue, fuser->units.items[i]);
  for (int next = 0; next < queue.count; next++) {
    Unit *unit = queue.items[next];
    join_job(fuser, unit, choose_job(fuser, unit));
    for (int i = 0; i < unit->needs.count; i++)
      if (!unit->needs.items[i]->job) join_job(fuser, unit->needs.items[i], unit->job);
    for (int i = 0; i < unit->users.count; i++)
      if (--unit->users.items[i]->waiting == 0)
        PUSH(fuser->planner->arena, queue, unit->users.items[i]);
  }
  INVARIANT(queue.count + late_count == fuser->units.count);
}

// ---- What crosses from job to job ----

static void add_read(Planner *planner, AccessList *reads, const Node *value) {
  for (int i = 0; i < reads->count; i++)
    if (reads->items[i].value == value) return;
  PUSH(planner->arena, *reads, (Access){.value = value, .buffer = buffer_of(planner, value)});
}

static void connect(Fuser *fuser, const Unit *unit) {
  Planner *planner = fuser->planner;
  Job *job = unit->job;
  for (int i = 0; i < unit->needs.count; i++)
    if (unit->needs.items[i]->job != job)
      PUSH(planner->arena, job->needs, unit->needs.items[i]->job);
  if (!job->group) return;
  for (int i = 0; i < unit->inputs.count; i++) {
    Input input = unit->inputs.items[i];
    const Unit *producer = fuser->unit_of[input.node->id];
    if (producer && producer->job == job) continue;
    add_read(planner, &job->group->reads, input.node);
    add_read(planner, anchor_of(unit) ? &job->anchor_reads : &job->other_reads, input.node);
    if (!input.in_step || anchor_of(unit)) PUSH(planner->arena, job->scattered_reads, input.node);
  }
  if (unit->sink) {
    PUSH(planner->arena, job->group->writes, unit->sink->write);
    return;
  }
  for (int i = 0; i < unit->users.count; i++) {
    if (unit->users.items[i]->job == job) continue;
    Access write = {.value = unit->value, .buffer = buffer_of(planner, unit->value)};
    if (unit->is_total) {
      write.value = unit->value->operands[0];
      write.totalled = unit->value->reduce.axes;
    }
    PUSH(planner->arena, job->group->writes, write);
    return;
  }
}

void fuse_into_jobs(Planner *planner) {
  int node_count = planner->plan->module->graph->node_count;
  Fuser fuser = {.planner = planner,
                 .unit_of = NEW_ARRAY(planner->arena, Unit *, node_count),
                 .newest_reader = NEW_ARRAY(planner->arena, Job *, node_count)};
  make_units(&fuser);
  assign_jobs(&fuser);
  for (int i = 0; i < fuser.units.count; i++) connect(&fuser, fuser.units.items[i]);
}
