// Greedy producer-consumer fusion. A unit is a stored value or a sink, with all that is computed
// inside it, and a job is the units of one kernel. Units are visited in topological order. One
// joins the newest job that it depends on, if it reads that job's values element for element. All
// else that it needs is older, so no cycle can form.
#include "ir/plan/planner.h"

#include "ir/graph/labelled.h"
#include "ir/support/invariant.h"

enum { MOST_OPERATIONS = 240, LARGE_PRODUCT_ELEMENTS = 1 << 18 };
enum { MOST_TOTALLED_TERMS = 2048 }; // a total adds them one by one, so more would drift

typedef struct {
  const Node *node;
  bool in_step; // the unit's element i reads only its element i
} UnitInput;

typedef struct FusionUnit {
  const Node *value; // a SCAN stands for its whole loop
  const Sink *sink;
  const Shape *shape;
  const Loop *region;
  bool batched, varies, has_mixes;
  bool is_total; // a sum that is taken as its operand is written
  bool is_late;  // it needs no other unit, and joins its first user's job
  int operations;
  LIST(UnitInput) inputs;
  LIST(struct FusionUnit *) needs, users;
  int waiting;
  Job *job;
} FusionUnit;

typedef struct {
  Planner *planner;
  FusionUnit **unit_of; // by node id
  LIST(FusionUnit *) units;
  Job *newest_scalars[2]; // shared and batched
  Job **newest_reader;    // by node id: the last job without a reduction root to read it
  Table sorts;            // jobs, by what they sort
} Fuser;

// ---- Units ----

static void gather_inputs(Fuser *fuser, FusionUnit *unit, const Node *node, bool in_step,
                          bool is_top) {
  if (is_in_memory(node) || (!is_top && fuser->planner->placements[node->id].stored)) {
    PUSH(fuser->planner->arena, unit->inputs, (UnitInput){node, in_step});
    return;
  }
  unit->operations += op_cost(node->op) > 0;
  unit->varies |= node->op == OP_SETTING || node->op == OP_RANDOM;
  unit->has_mixes |= node->op == OP_MIX;
  // The operand of a sum that may become a total is in step with the product that it would join.
  in_step &= op_is_elementwise(node->op) || (is_top && node->op == OP_REDUCE);
  for (int i = 0; i < node->operand_count; i++)
    if (i == 0 || node->operands[i] != node->operands[i - 1])
      gather_inputs(fuser, unit, node->operands[i], in_step, false);
}

static FusionUnit *add_unit(Fuser *fuser, const Node *value, const Sink *sink) {
  FusionUnit *unit = NEW(fuser->planner->arena, FusionUnit);
  *unit = (FusionUnit){.value = value,
                       .sink = sink,
                       .shape = value->shape,
                       .region = sink ? sink->region : value->inside,
                       .batched = sink ? sink->write.buffer->batched : value->batched};
  if (value->op == OP_SCAN)
    unit->region = fuser->planner->enclosing[value->scan.loop->id];
  else
    gather_inputs(fuser, unit, value, true, !sink);
  PUSH(fuser->planner->arena, fuser->units, unit);
  return unit;
}

static void add_need(Fuser *fuser, FusionUnit *user, FusionUnit *needed) {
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
    FusionUnit *unit = add_unit(fuser, sink->write.value, sink);
    if (sink->scan) add_need(fuser, fuser->unit_of[sink->scan->id], unit);
  }
  // A stack that is written in place has no sink in the loop whose carry it replaces.
  for (int i = 0; i < planner->nodes.count; i++) {
    const Node *scan = planner->nodes.items[i];
    for (int k = 0; scan->op == OP_SCAN && k < scan_carry_count(scan); k++)
      if (scan_next(scan, k)->op == OP_SCAN_STACK)
        add_need(fuser, fuser->unit_of[scan->id], fuser->unit_of[scan_next(scan, k)->id]);
  }
  for (int i = 0; i < fuser->units.count; i++) {
    FusionUnit *unit = fuser->units.items[i];
    for (int k = 0; k < unit->inputs.count; k++) {
      FusionUnit *producer = fuser->unit_of[unit->inputs.items[k].node->id];
      if (producer) add_need(fuser, unit, producer);
    }
  }
}

// ---- Jobs ----

static const Node *root_of(const FusionUnit *unit) {
  return !unit->sink && is_reduction_root(unit->value) ? unit->value : NULL;
}

static const Node *summed_by(const Fuser *fuser, const Node *root) {
  bool absorbs =
      root->op == OP_BATCH_SUM && fuser->planner->placements[root->operands[0]->id].absorbed;
  return absorbs ? root->operands[0] : root;
}

// Of a product that is summed over a usual batch. One that is small enough for partial accumulators
// takes each example's own terms in a micro-batch.
static int64_t summed_terms(const Fuser *fuser, const Group *group) {
  Einsum einsum = einsum_of(group->core);
  double own = einsum_multiplies(&einsum) / (double)shape_size(group->shape);
  return fuser->planner->plan->module->usual_rows *
         (fits_partial_accumulators(fuser->planner->target, group) ? 1 : (int64_t)own);
}

static bool takes_more_work(const Fuser *fuser, const Job *job, const FusionUnit *unit) {
  const Target *target = fuser->planner->target;
  if (!job->group || job->region != unit->region || job->group->batched != unit->batched ||
      job->operations + unit->operations > MOST_OPERATIONS)
    return false;
  const Node *root = job->group->root;
  if (!root) return true;
  Op core = job->group->core->op;
  // A long sum over the batch is K-blocked, and between K-blocks it is kept in the gradient's
  // buffer. So the gradient must be stored, and takes no epilogue.
  if (root->op == OP_BATCH_SUM && core == OP_CONTRACT && target->uses[USE_K_BLOCKING] &&
      2 * summed_terms(fuser, job->group) > 3 * target_strided_terms(target, true))
    return false;
  // Each row of a scatter has a loop of its own, so vectors cannot span its rows.
  if (core == OP_SCATTER && !(job->group->segments && has_wide_rows(job->group->core)))
    return false;
  return !unit->has_mixes && !(core == OP_CONTRACT && target->uses_blas) &&
         !(root->op == OP_BATCH_SUM && target->across_ranks);
}

static bool reads_in_step(const Fuser *fuser, const FusionUnit *unit, const Job *job) {
  for (int i = 0; i < unit->inputs.count; i++) {
    const FusionUnit *producer = fuser->unit_of[unit->inputs.items[i].node->id];
    if (producer && producer->job == job && (!unit->inputs.items[i].in_step || producer->is_total))
      return false;
  }
  return true;
}

static bool can_be_total(const Fuser *fuser, const FusionUnit *unit, const Job *job) {
  const Node *sum = unit->value;
  const Node *einsum = job->group->root;
  if (!fuser->planner->target->uses[USE_FUSED_TOTALS] || sum->op != OP_REDUCE ||
      sum->reduce.kind != REDUCE_SUM || !einsum || einsum->op != OP_CONTRACT)
    return false;
  return sum->operands[0]->shape == einsum->shape &&
         !axis_in(sum->reduce.axes, einsum->shape->rank - 1) &&
         shape_size(einsum->shape) <= MOST_TOTALLED_TERMS * shape_size(sum->shape) &&
         shape_size(einsum->shape) >= LARGE_PRODUCT_ELEMENTS &&
         fuser->planner->placements[einsum->id].users == 1;
}

static bool can_join(const Fuser *fuser, const FusionUnit *unit, const Job *job) {
  if (!job || unit->value->op == OP_SCAN || !takes_more_work(fuser, job, unit) ||
      !reads_in_step(fuser, unit, job))
    return false;
  return root_of(unit) ? can_be_total(fuser, unit, job) : job->group->shape == unit->shape;
}

static const char *kernel_name(Arena *arena, const Node *node) {
  static const char *const phases[] = {"forward", "backward", "update"};
  const char *scope = node->origin.scope && *node->origin.scope ? node->origin.scope : "model";
  return arena_format(arena, "%s.%s", scope, phases[node->origin.phase]);
}

static Job *add_job(const Fuser *fuser, const FusionUnit *unit) {
  Planner *planner = fuser->planner;
  Job *job = NEW(planner->arena, Job);
  *job = (Job){
      .position = planner->jobs.count, .region = unit->region, .phase = unit->value->origin.phase};
  if (unit->value->op == OP_SCAN) {
    job->loop = unit->value->scan.loop;
  } else {
    job->group = NEW(planner->arena, Group);
    *job->group = (Group){.name = kernel_name(planner->arena, unit->value),
                          .root = root_of(unit),
                          .core = root_of(unit) ? summed_by(fuser, unit->value) : NULL,
                          .shape = unit->shape,
                          .batched = unit->batched};
  }
  PUSH(planner->arena, planner->jobs, job);
  return job;
}

static void connect_inputs(Fuser *fuser, const FusionUnit *unit);

// Scatters by the same indices share one sort.
static Job *sorting_job(Fuser *fuser, const Node *scatter, bool sums_batch) {
  const Node *indices = scatter->operands[1];
  int64_t key[] = {indices->id, scatter->shape->extents[scatter->axis], sums_batch};
  Job *job = table_find(&fuser->sorts, key, sizeof key);
  if (job) return job;
  Sink sink = {0}; // so that stored indices are read, and not computed again
  FusionUnit unit = {indices, &sink, indices->shape, indices->inside, .batched = indices->batched};
  gather_inputs(fuser, &unit, indices, false, false);
  *table_place(&fuser->sorts, key, sizeof key) = unit.job = job = add_job(fuser, &unit);
  INVARIANT(job->group);
  job->group->name = kernel_name(fuser->planner->arena, scatter);
  job->varies = unit.varies;
  make_sorting(fuser->planner, job, scatter, sums_batch);
  connect_inputs(fuser, &unit);
  for (int i = 0; i < unit.inputs.count; i++) {
    const FusionUnit *producer = fuser->unit_of[unit.inputs.items[i].node->id];
    if (producer) PUSH(fuser->planner->arena, job->needs, producer->job);
  }
  return job;
}

// A scatter that is not sorted adds into zeros, which a job before it writes.
static Job *add_clearing_job(const Fuser *fuser, const FusionUnit *unit) {
  Planner *planner = fuser->planner;
  Graph *graph = planner->plan->module->graph;
  Job *job = add_job(fuser, unit);
  const Node *zeros = graph_constant(graph, unit->value->type, unit->shape, 0);
  INVARIANT(job->group);
  job->group->root = job->group->core = NULL;
  PUSH(planner->arena, job->group->writes,
       (Access){.value = zeros, .buffer = buffer_of(planner, unit->value)});
  return job;
}

static Job *add_scatter_job(Fuser *fuser, const FusionUnit *unit, const Node *scatter) {
  Planner *planner = fuser->planner;
  bool sums_batch = scatter != unit->value;
  Job *before = is_worth_sorting(planner, scatter, sums_batch)
                    ? sorting_job(fuser, scatter, sums_batch)
                    : add_clearing_job(fuser, unit);
  Job *job = add_job(fuser, unit);
  INVARIANT(job->group && before->group);
  PUSH(planner->arena, job->needs, before);
  job->group->segments = before->group->segments;
  if (job->group->segments)
    add_segments(planner, &job->group->reads, job->group->segments, scatter);
  return job;
}

// Sibling fusion: elementwise units of one shape that read the same value, such as an LSTM's gates,
// share a kernel.
static Job *find_sibling(const Fuser *fuser, const FusionUnit *unit, const Job *newest) {
  for (int i = 0; i < unit->inputs.count && !root_of(unit) && !unit->has_mixes; i++) {
    const Node *input = unit->inputs.items[i].node;
    Job *job = fuser->newest_reader[input->id];
    if (job && job->phase == unit->value->origin.phase &&
        shape_size(input->shape) >= shape_size(unit->shape) && input->batched == unit->batched &&
        (!newest || newest->position < job->position) && can_join(fuser, unit, job))
      return job;
  }
  return NULL;
}

// A product that nothing needs yet can wait for the other inputs of its epilogue.
static Job *postpone_product(const Fuser *fuser, const FusionUnit *unit) {
  JobList *jobs = &fuser->planner->jobs;
  for (int i = 0; i < unit->needs.count && !root_of(unit); i++) {
    Job *job = unit->needs.items[i]->job;
    if (!job || job->is_needed || !job->group || !job->group->root ||
        job->group->root->op != OP_CONTRACT || !can_join(fuser, unit, job))
      continue;
    for (; job->position < jobs->count - 1; job->position++)
      (jobs->items[job->position] = jobs->items[job->position + 1])->position--;
    return jobs->items[job->position] = job;
  }
  return NULL;
}

static Job *choose_job(Fuser *fuser, FusionUnit *unit) {
  INVARIANT(unit->value);
  Job *newest = NULL;
  for (int i = 0; i < unit->needs.count; i++) {
    Job *job = unit->needs.items[i]->job;
    if (job && (!newest || job->position > newest->position)) newest = job;
  }
  if (can_join(fuser, unit, newest)) {
    unit->is_total = root_of(unit) != NULL;
    return newest;
  }
  Job *product = postpone_product(fuser, unit);
  if (product) return product;
  Job *sibling = find_sibling(fuser, unit, newest);
  if (sibling) return sibling;
  // Scalars share a kernel even when they have nothing else in common.
  bool is_scalar = unit->shape->rank == 0 && !root_of(unit) && unit->value->op != OP_SCAN;
  Job **scalars = &fuser->newest_scalars[unit->batched];
  if (is_scalar && can_join(fuser, unit, *scalars) &&
      (!newest || newest->position < (*scalars)->position))
    return *scalars;

  if (root_of(unit) && summed_by(fuser, unit->value)->op == OP_SCATTER)
    return add_scatter_job(fuser, unit, summed_by(fuser, unit->value));
  Job *job = add_job(fuser, unit);
  if (is_scalar) *scalars = job;
  return job;
}

static void count_work(const FusionUnit *unit) {
  Group *group = unit->job->group;
  double flops = (double)shape_size(group->shape) * unit->operations;
  bool for_each_row = unit->batched;
  if (root_of(unit) && !unit->is_total) {
    const Node *core = group->core;
    for_each_row |= unit->value->op == OP_BATCH_SUM;
    flops = (double)shape_size(core->operands[0]->shape) * unit->operations;
    if (core->op == OP_CONTRACT) {
      Einsum einsum = einsum_of(core);
      flops = 2 * einsum_multiplies(&einsum);
    }
  }
  *(for_each_row ? &group->flops_per_row : &group->flops) += flops;
}

static bool is_plain_map(const FusionUnit *unit) {
  return unit->value->op != OP_SCAN && !root_of(unit) && !unit->has_mixes;
}

// An elementwise unit that depends on no other, such as a dropout mask, waits for its first user
// and joins that job. On its own it would cost a kernel and a buffer.
static bool can_be_late(const FusionUnit *unit) {
  if (unit->needs.count || unit->sink || !is_plain_map(unit) || unit->shape->rank == 0)
    return false;
  for (int i = 0; i < unit->users.count; i++) {
    const FusionUnit *user = unit->users.items[i];
    if (user->value->op == OP_SCAN || root_of(user) || user->shape != unit->shape ||
        user->batched != unit->batched || user->region != unit->region)
      return false;
    for (int k = 0; k < user->inputs.count; k++)
      if (user->inputs.items[k].node == unit->value && !user->inputs.items[k].in_step) return false;
  }
  return true;
}

static void join_job(Fuser *fuser, FusionUnit *unit, Job *job) {
  unit->job = job;
  for (int i = 0; i < unit->needs.count; i++)
    if (unit->needs.items[i]->job && unit->needs.items[i]->job != job)
      unit->needs.items[i]->job->is_needed = true;
  job->operations += unit->operations;
  job->varies |= unit->varies;
  job->has_mixes |= unit->has_mixes;
  if (!job->group) return;
  count_work(unit);
  for (int i = 0; i < unit->inputs.count && !job->group->root && !job->has_mixes; i++)
    fuser->newest_reader[unit->inputs.items[i].node->id] = job;
}

static void assign_jobs(Fuser *fuser) {
  LIST(FusionUnit *) queue = {0};
  int late_count = 0;
  for (int i = 0; i < fuser->units.count; i++) {
    FusionUnit *unit = fuser->units.items[i];
    unit->is_late = can_be_late(unit);
    late_count += unit->is_late;
    for (int k = 0; unit->is_late && k < unit->users.count; k++) unit->users.items[k]->waiting--;
  }
  for (int i = 0; i < fuser->units.count; i++)
    if (!fuser->units.items[i]->waiting && !fuser->units.items[i]->is_late)
      PUSH(fuser->planner->arena, queue, fuser->units.items[i]);
  for (int next = 0; next < queue.count; next++) {
    FusionUnit *unit = queue.items[next];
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

static void connect_inputs(Fuser *fuser, const FusionUnit *unit) {
  Planner *planner = fuser->planner;
  Job *job = unit->job;
  for (int i = 0; i < unit->inputs.count; i++) {
    UnitInput input = unit->inputs.items[i];
    const FusionUnit *producer = fuser->unit_of[input.node->id];
    if (producer && producer->job == job) continue;
    add_read(planner, &job->group->reads, input.node);
    add_read(planner, root_of(unit) ? &job->root_reads : &job->other_reads, input.node);
    if (!input.in_step || root_of(unit)) PUSH(planner->arena, job->scattered_reads, input.node);
  }
}

static void connect(Fuser *fuser, const FusionUnit *unit) {
  Planner *planner = fuser->planner;
  Job *job = unit->job;
  for (int i = 0; i < unit->needs.count; i++)
    if (unit->needs.items[i]->job != job)
      PUSH(planner->arena, job->needs, unit->needs.items[i]->job);
  if (!job->group) return;
  connect_inputs(fuser, unit);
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
                 .unit_of = NEW_ARRAY(planner->arena, FusionUnit *, node_count),
                 .newest_reader = NEW_ARRAY(planner->arena, Job *, node_count),
                 .sorts.arena = planner->arena};
  make_units(&fuser);
  assign_jobs(&fuser);
  for (int i = 0; i < fuser.units.count; i++) connect(&fuser, fuser.units.items[i]);
}
