// List scheduling, from jobs to steps. Whole-batch kernels and micro-batched stages alternate:
// first all ready jobs that take the batch whole, then one stage of all ready jobs that can take it
// in micro-batches. Each loop's body is ordered on its own.
//
// Variables and carries are updated in place, so their writer also waits for every other reader of
// the old value (write after read). Where that would deadlock, it writes to a new buffer, and a
// further job copies the value back.
#include "ir/plan/planner.h"

#include "ir/support/invariant.h"

typedef struct Task Task;
typedef LIST(Task *) TaskList;
struct Task {
  Job *job;
  TaskList needs, users;
  LIST(const Buffer *) old_values; // the variables and carries that it reads
  int waiting;
  bool microbatched;
  bool recomputes;
  bool on_demand; // it runs just before its first user: it recomputes, or makes more than it reads
  bool invariant;
  bool done;
};

typedef struct {
  TaskList tasks, ready;
  int left;
} LoopBody;

typedef struct {
  Planner *planner;
  Task *tasks;       // by job position
  Task **loops;      // by loop id
  LoopBody *regions; // by loop id + 1
  const Loop *enclosing[MAX_SCAN_DEPTH];
  int depth;
  int64_t microbatch_rows; // if not 0, the loop being ordered lies inside a micro-batch
  Table readers;           // by buffer: how many tasks have yet to read its old value
} Orderer;

static LoopBody *region_of(const Orderer *orderer, const Loop *loop) {
  return &orderer->regions[loop ? loop->id + 1 : 0];
}

// The task itself if it is directly in the region, else the loop there that contains it, or NULL.
static Task *seen_from(const Orderer *orderer, Task *task, const Loop *region) {
  while (task->job->region != region) {
    if (!task->job->region) return NULL;
    task = orderer->loops[task->job->region->id];
  }
  return task;
}

static void link_tasks(const Orderer *orderer, Task *user, Task *needed) {
  while (!seen_from(orderer, needed, user->job->region))
    user = orderer->loops[user->job->region->id];
  needed = seen_from(orderer, needed, user->job->region);
  if (needed == user) return;
  PUSH(orderer->planner->arena, user->needs, needed);
  PUSH(orderer->planner->arena, needed->users, user);
  user->waiting++;
}

// ---- Write-after-read dependences on variables and carries ----

static bool is_replaced_in(const Buffer *buffer, const Loop *region) {
  return buffer->is_replaced && buffer->node->inside == region;
}

static int *readers_of(Orderer *orderer, const Buffer *buffer) {
  void **count = table_place(&orderer->readers, &buffer->id, sizeof buffer->id);
  if (!*count) *count = NEW(orderer->planner->arena, int);
  return *count;
}

static bool reads_old(const Task *task, const Buffer *buffer) {
  for (int i = 0; i < task->old_values.count; i++)
    if (task->old_values.items[i] == buffer) return true;
  return false;
}

static void note_old_values(Orderer *orderer, Task *task) {
  const Group *group = task->job->group;
  for (int i = 0; i < group->reads.count; i++) {
    const Access *read = &group->reads.items[i];
    if (read->value->op != OP_VARIABLE && read->value->op != OP_SCAN_CARRY) continue;
    Task *reader = seen_from(orderer, task, read->value->inside);
    if (reads_old(reader, read->buffer)) continue;
    PUSH(orderer->planner->arena, reader->old_values, read->buffer);
    ++*readers_of(orderer, read->buffer);
  }
}

static bool must_wait_to_write(Orderer *orderer, const Task *task, const Buffer *buffer) {
  return is_replaced_in(buffer, task->job->region) &&
         *readers_of(orderer, buffer) > (int)reads_old(task, buffer);
}

static bool is_blocked(Orderer *orderer, const Task *task) {
  const Group *group = task->job->group;
  for (int i = 0; group && i < group->writes.count; i++)
    if (must_wait_to_write(orderer, task, group->writes.items[i].buffer)) return true;
  return false;
}

// Adds a task that runs one group after this task.
static void add_follower(Orderer *orderer, Task *task, Group *group) {
  Arena *arena = orderer->planner->arena;
  Task *follower = NEW(arena, Task);
  follower->job = NEW(arena, Job);
  *follower->job = (Job){.group = group, .region = task->job->region};
  link_tasks(orderer, follower, task);
  region_of(orderer, task->job->region)->left++;
}

static void write_elsewhere(Orderer *orderer, Task *task, Access *write) {
  Planner *planner = orderer->planner;
  const Group *group = task->job->group;
  Group *copy = NEW(planner->arena, Group);
  *copy = (Group){.name = group->name, .shape = group->shape, .batched = group->batched};
  PUSH(planner->arena, copy->writes, *write);
  write->buffer = new_buffer(planner, write->buffer->node);
  PUSH(planner->arena, copy->reads, *write);
  add_follower(orderer, task, copy);
}

// Writing an element in place is safe only if the group reads no other element of that buffer.
static void avoid_own_reads(Orderer *orderer, Task *task) {
  Group *group = task->job->group;
  for (int w = 0; w < group->writes.count; w++) {
    Access *write = &group->writes.items[w];
    if (!is_replaced_in(write->buffer, task->job->region)) continue;
    for (int r = 0; r < task->job->scattered_reads.count; r++)
      if (task->job->scattered_reads.items[r] == write->buffer->node) {
        write_elsewhere(orderer, task, write);
        break;
      }
  }
}

static void break_deadlock(Orderer *orderer, const LoopBody *region) {
  for (int i = 0; i < region->ready.count; i++) {
    Task *task = region->ready.items[i];
    Group *group = task->job->group;
    // A copy that waits is never the cause: it reads nothing that others replace.
    if (!task->users.count && !task->old_values.count) continue;
    for (int w = 0; w < group->writes.count; w++)
      if (must_wait_to_write(orderer, task, group->writes.items[w].buffer))
        write_elsewhere(orderer, task, &group->writes.items[w]);
    return;
  }
  UNREACHABLE();
}

// ---- Steps ----

static int add_step(Orderer *orderer, Step step) {
  for (int depth = 0; depth < orderer->depth; depth++)
    step.enclosing[depth] = orderer->enclosing[depth];
  PUSH(orderer->planner->arena, orderer->planner->result->steps, step);
  return orderer->planner->result->steps.count - 1;
}

static void close_step(const Orderer *orderer, int index) {
  EntryPlan *plan = orderer->planner->result;
  plan->steps.items[index].inside = plan->steps.count - index - 1;
}

static void release_users(const Orderer *orderer, const Task *task) {
  for (int i = 0; i < task->users.count; i++) {
    Task *user = task->users.items[i];
    if (--user->waiting == 0)
      PUSH(orderer->planner->arena, region_of(orderer, user->job->region)->ready, user);
  }
}

static void mark_done(Orderer *orderer, Task *task) {
  task->done = true;
  region_of(orderer, task->job->region)->left--;
  for (int i = 0; i < task->old_values.count; i++)
    --*readers_of(orderer, task->old_values.items[i]);
}

static void add_kernel(Orderer *orderer, const Group *group, int64_t microbatch_rows,
                       int64_t partials) {
  add_step(orderer, (Step){.kind = STEP_KERNEL,
                           .group = group,
                           .microbatch_rows = microbatch_rows,
                           .partials = partials});
  if (orderer->planner->target->across_ranks && group->kind != GROUP_PARTIAL && group->root &&
      group->root->op == OP_BATCH_SUM)
    add_step(orderer, (Step){.kind = STEP_ALL_REDUCE, .buffer = group->writes.items[0].buffer});
}

static void order_region(Orderer *orderer, const Loop *loop);

static void add_loop(Orderer *orderer, const Loop *loop) {
  bool is_stage = runs_in_parallel(orderer->planner, loop);
  int step = add_step(orderer, (Step){is_stage ? STEP_MICROBATCHES : STEP_LOOP,
                                      .microbatch_rows = is_stage, .loop = loop});
  orderer->enclosing[orderer->depth++] = loop;
  orderer->microbatch_rows += is_stage;
  order_region(orderer, loop);
  orderer->microbatch_rows -= is_stage;
  orderer->depth--;
  close_step(orderer, step);
}

static void run_whole(Orderer *orderer, Task *task) {
  const Job *job = task->job;
  if (job->group)
    add_kernel(orderer, job->group,
               job->microbatch_rows ? job->microbatch_rows : orderer->microbatch_rows,
               job->partials);
  else
    add_loop(orderer, job->loop);
  mark_done(orderer, task);
  release_users(orderer, task);
}

// Removes and returns the first ready task that `accepts` takes, looking on from `*position`.
static Task *take_ready(Orderer *orderer, LoopBody *region, int *position,
                        bool (*accepts)(const Task *)) {
  for (; *position < region->ready.count; ++*position) {
    Task *task = region->ready.items[*position];
    if (!task || !accepts(task) || is_blocked(orderer, task)) continue;
    region->ready.items[*position] = NULL;
    return task;
  }
  int kept = 0;
  for (int i = 0; i < region->ready.count; i++)
    if (region->ready.items[i]) region->ready.items[kept++] = region->ready.items[i];
  region->ready.count = kept;
  return NULL;
}

static bool is_invariant(const Task *task) {
  return task->invariant;
}

static bool is_whole(const Task *task) {
  return !task->microbatched;
}

static bool is_whole_and_needed(const Task *task) {
  return !task->microbatched && task->users.count > 0;
}

static bool run_all_whole(Orderer *orderer, LoopBody *region, bool (*accepts)(const Task *)) {
  int left = region->left;
  int position = 0;
  for (Task *task; (task = take_ready(orderer, region, &position, accepts));)
    run_whole(orderer, task);
  return region->left != left;
}

// ---- Stages of micro-batches ----

static void add_to_stage(Orderer *orderer, Task *task, JobList *stage) {
  for (int i = 0; i < task->needs.count; i++)
    if (!task->needs.items[i]->done) add_to_stage(orderer, task->needs.items[i], stage);
  PUSH(orderer->planner->arena, *stage, task->job);
  mark_done(orderer, task);
}

// Splits a sum over the batch in two. Returns the group that adds into partial accumulators, and
// makes the task their merge.
static const Group *split_off_partial(Orderer *orderer, Task *task, int64_t rows,
                                      int64_t partials) {
  Planner *planner = orderer->planner;
  Job *job = task->job;
  Group *merge = job->group;
  Group *partial = NEW(planner->arena, Group);
  Access sums = {.value = merge->root, .buffer = new_buffer(planner, merge->root)};
  sums.buffer->partials = partials;
  sums.buffer->stride =
      stride_between_copies(planner->target, sums.buffer->layout.size, sums.buffer->type);
  *partial = (Group){.kind = GROUP_PARTIAL,
                     .name = merge->name,
                     .root = merge->root,
                     .core = merge->core,
                     .shape = merge->shape,
                     .reads = job->root_reads,
                     .cut = merge->cut,
                     .flops_per_row = merge->flops_per_row};
  PUSH(planner->arena, partial->writes, sums);

  merge->kind = GROUP_MERGE;
  merge->reads = job->other_reads;
  PUSH(planner->arena, merge->reads, sums);
  merge->flops += (double)(partials * shape_size(merge->shape));
  merge->flops_per_row = 0;
  job->microbatch_rows = rows;
  job->partials = partials;
  return partial;
}

static void add_to_microbatch(Orderer *orderer, LoopBody *region, const Job *job, int64_t rows,
                              int64_t partials) {
  Task *task = &orderer->tasks[job->position];
  const Group *group = job->group;
  if (!group) {
    int step = orderer->planner->result->steps.count;
    orderer->microbatch_rows = rows;
    add_loop(orderer, job->loop);
    orderer->planner->result->steps.items[step].is_serial = true;
    orderer->microbatch_rows = 0;
    return;
  }
  if (!group->batched) {
    group = split_off_partial(orderer, task, rows, partials);
    task->microbatched = task->done = false;
    region->left++;
    PUSH(orderer->planner->arena, region->ready, task);
  }
  add_kernel(orderer, group, rows, partials);
}

static bool is_parallel(const Stretch *stretch) {
  return stretch->tiles && stretch->tiles->is_parallel;
}

// One stretch whose tiles are the micro-batches, or else any number that share a micro-batch.
static void add_stretches(Orderer *orderer, LoopBody *region, const Stretch *first,
                          const Stretch *end) {
  Planner *planner = orderer->planner;
  JobList jobs = {0};
  for (const Stretch *stretch = first; stretch < end; stretch++)
    for (int i = 0; i < stretch->jobs.count; i++)
      PUSH(planner->arena, jobs, stretch->jobs.items[i]);
  int64_t rows = choose_microbatch_rows(planner, &jobs);
  int64_t partials = choose_partials(planner, &jobs, rows);
  if (jobs.count == 1 && !partials && jobs.items[0]->group) {
    add_kernel(orderer, jobs.items[0]->group, 0, 0);
    return;
  }
  int step =
      add_step(orderer, (Step){STEP_MICROBATCHES, .microbatch_rows = rows, .partials = partials,
                               .loop = is_parallel(first) ? first->tiles : NULL});
  for (const Stretch *stretch = first; stretch < end; stretch++) {
    int loop = stretch->tiles && !is_parallel(stretch)
                   ? add_step(orderer, (Step){STEP_LOOP, .loop = stretch->tiles})
                   : -1;
    if (stretch->tiles) orderer->enclosing[orderer->depth++] = stretch->tiles;
    for (int i = 0; i < stretch->jobs.count; i++)
      add_to_microbatch(orderer, region, stretch->jobs.items[i], rows, partials);
    orderer->depth -= stretch->tiles != NULL;
    if (loop >= 0) close_step(orderer, loop);
  }
  close_step(orderer, step);
}

static void add_stage(Orderer *orderer, LoopBody *region, const JobList *stage) {
  StretchList all = cut_into_stretches(orderer->planner, stage);
  for (int first = 0, end = 1; first < all.count; first = end++) {
    while (end < all.count && !is_parallel(&all.items[first]) && !is_parallel(&all.items[end]))
      end++;
    add_stretches(orderer, region, all.items + first, all.items + end);
  }
}

static bool keeps_rows(const Task *task) {
  return !task->job->group || task->job->group->batched;
}

static bool run_stage(Orderer *orderer, LoopBody *region) {
  JobList stage = {0};
  bool took_any = false;
  for (int i = 0; i < region->ready.count; i++) {
    Task *task = region->ready.items[i];
    // A sum over the batch replaces nothing before its merge, so only the merge can be blocked.
    if (!task || !task->microbatched || (keeps_rows(task) && is_blocked(orderer, task))) continue;
    region->ready.items[i] = NULL;
    took_any = true;
    if (!task->on_demand) add_to_stage(orderer, task, &stage);
    if (keeps_rows(task)) {
      release_users(orderer, task);
      continue;
    }
    // The merge is still to come, and may read the old values.
    for (int k = 0; k < task->old_values.count; k++)
      ++*readers_of(orderer, task->old_values.items[k]);
  }
  if (stage.count) add_stage(orderer, region, &stage);
  return took_any;
}

static void order_region(Orderer *orderer, const Loop *loop) {
  Planner *planner = orderer->planner;
  LoopBody *region = region_of(orderer, loop);
  for (int i = 0; i < region->tasks.count; i++)
    if (!region->tasks.items[i]->waiting)
      PUSH(planner->arena, region->ready, region->tasks.items[i]);
  if (!loop) {
    run_all_whole(orderer, region, is_invariant);
    planner->result->invariant_steps = planner->result->steps.count;
  }
  // Across ranks, updates come last, so that the all-reduces of their gradients overlap other work.
  bool (*at_once)(const Task *) = planner->target->across_ranks ? is_whole_and_needed : is_whole;
  while (region->left) {
    if (run_all_whole(orderer, region, at_once) || run_stage(orderer, region)) continue;
    if (!run_all_whole(orderer, region, is_whole)) break_deadlock(orderer, region);
  }
}

// ---- Classifying tasks ----

static bool can_last(const Planner *planner, const Task *task, const bool *assigned) {
  const Job *job = task->job;
  const Group *group = job->group;
  if (!group || job->region || job->varies || group->batched || !task->users.count ||
      (group->root && group->root->op == OP_BATCH_SUM) || !planner->plan->module->columns.count)
    return false;
  for (int i = 0; i < task->needs.count; i++)
    if (!task->needs.items[i]->invariant) return false;
  for (int i = 0; i < task->old_values.count; i++)
    if (assigned[task->old_values.items[i]->node->index]) return false;
  for (int i = 0; i < group->writes.count; i++)
    if (group->writes.items[i].value != group->writes.items[i].buffer->node ||
        group->writes.items[i].buffer->is_public)
      return false;
  return true;
}

// Work for the backward pass that needs only forward values.
static bool is_recomputation(const Task *task) {
  for (int i = 0; i < task->needs.count; i++) {
    const Task *need = task->needs.items[i];
    if (keeps_rows(need) && need->job->phase != PHASE_FORWARD && !need->recomputes) return false;
  }
  return task->job->phase == PHASE_BACKWARD && task->job->group && !task->job->group->root;
}

static bool runs_on_demand(const Task *task) {
  const Group *group = task->job->group;
  if (!task->microbatched || !group || group->root || !task->users.count ||
      !(task->recomputes ||
        (!task->old_values.count && bytes_per_row(&group->writes) > bytes_per_row(&group->reads))))
    return false;
  for (int i = 0; i < task->users.count; i++)
    if (!task->users.items[i]->microbatched) return false;
  for (int i = 0; i < group->writes.count; i++)
    if (group->writes.items[i].value != group->writes.items[i].buffer->node) return false;
  return true;
}

// A loop that goes into a micro-batch whole has no micro-batches inside it.
static void consider_microbatched_loop(const Orderer *orderer, Task *task) {
  const TaskList *inside = &region_of(orderer, task->job->loop)->tasks;
  JobList body = {0};
  for (int i = 0; i < inside->count; i++)
    PUSH(orderer->planner->arena, body, inside->items[i]->job);
  task->microbatched = loop_fits_microbatches(orderer->planner, &body);
  for (int i = 0; i < inside->count && task->microbatched; i++)
    inside->items[i]->microbatched = false;
}

static bool lies_in_parallel_loop(const Planner *planner, const Job *job) {
  const Loop *loop = job->region;
  while (loop && !runs_in_parallel(planner, loop)) loop = loop->parent;
  return loop != NULL;
}

static void make_tasks(Orderer *orderer) {
  Planner *planner = orderer->planner;
  for (int i = 0; i < planner->jobs.count; i++) {
    Task *task = &orderer->tasks[i];
    task->job = planner->jobs.items[i];
    task->microbatched =
        !lies_in_parallel_loop(planner, task->job) && job_fits_microbatches(planner, task->job);
    if (task->job->loop) orderer->loops[task->job->loop->id] = task;
    LoopBody *region = region_of(orderer, task->job->region);
    PUSH(planner->arena, region->tasks, task);
    region->left++;
  }
  for (int i = 0; i < planner->jobs.count; i++) {
    Task *task = &orderer->tasks[i];
    for (int k = 0; k < task->job->needs.count; k++)
      link_tasks(orderer, task, &orderer->tasks[task->job->needs.items[k]->position]);
    if (task->job->loop && !task->job->loop->is_parallel &&
        !lies_in_parallel_loop(planner, task->job))
      consider_microbatched_loop(orderer, task);
    if (!task->job->group) continue;
    note_old_values(orderer, task);
    avoid_own_reads(orderer, task);
  }
}

void order_jobs(Planner *planner) {
  const Module *module = planner->plan->module;
  Arena *arena = planner->arena;
  Orderer orderer = {.planner = planner,
                     .tasks = NEW_ARRAY(arena, Task, planner->jobs.count),
                     .loops = NEW_ARRAY(arena, Task *, module->graph->loop_count + 1),
                     .regions = NEW_ARRAY(arena, LoopBody, module->graph->loop_count + 2),
                     .readers.arena = arena};
  make_tasks(&orderer);
  bool *assigned = NEW_ARRAY(arena, bool, module->variables.count);
  for (int i = 0; i < planner->entry->assignments.count; i++)
    assigned[planner->entry->assignments.items[i].variable] = true;
  for (int i = 0; i < planner->jobs.count; i++) {
    orderer.tasks[i].invariant = can_last(planner, &orderer.tasks[i], assigned);
    orderer.tasks[i].recomputes = is_recomputation(&orderer.tasks[i]);
    orderer.tasks[i].on_demand = runs_on_demand(&orderer.tasks[i]);
  }
  order_region(&orderer, NULL);
}
