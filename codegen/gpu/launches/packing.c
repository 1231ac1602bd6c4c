// List scheduling, from jobs to launches. The job with the longest path ahead goes first. Each
// joins the chain of the jobs that it needs, or else a later launch, or else the tail, or starts a
// launch.
#include "codegen/gpu/launches/packer.h"

#include <math.h>
#include <stdlib.h>

enum {
  MOST_IN_CHAIN = 32,
  MOST_TAIL_TIME = 15000,
  MOST_BEFORE_TAIL = 1 << 20, // elements, since each of their blocks must count itself
};

typedef struct {
  const Packer *packer;
  const bool *uses;
  LaunchList launches;
} Grouper;

static void add_kernels(Arena *arena, GpuJobs *kernels, GpuJob *job) {
  if (job->kernel) PUSH(arena, *kernels, job);
  for (int i = 0; i < job->body.count; i++) add_kernels(arena, kernels, job->body.items[i]);
}

static void add_to_chain(Arena *arena, Chain *chain, GpuJob *job) {
  PUSH(arena, chain->jobs, job);
  add_kernels(arena, &chain->kernels, job);
}

static Chain *chain_of(Arena *arena, GpuJob *job) {
  Chain *chain = NEW(arena, Chain);
  chain->time = job->time;
  add_to_chain(arena, chain, job);
  return chain;
}

static void add_to_launch(const Grouper *grouper, Launch *launch, GpuJob *job) {
  job->launch = launch;
  add_kernels(grouper->packer->arena, &launch->kernels, job);
  add_arguments(grouper->packer->arena, &launch->arguments, job->arguments.items,
                job->arguments.count);
}

// Tiles take many registers and much shared memory, and so would slow a large kernel beside them.
static bool has_room(const Launch *launch, const GpuJob *job, bool gets_tail) {
  if (launch->loop || chain_loop(launch->chains.items[0]) || library_call(launch) || job->call)
    return false;
  bool has_tiles = job->may_tile, are_small = job->is_small;
  int arguments = launch->arguments.count + job->arguments.count + 3;
  double elements = job->elements;
  for (int i = 0; i < launch->kernels.count; i++) {
    const GpuJob *other = launch->kernels.items[i];
    has_tiles |= other->may_tile;
    are_small &= other->is_small;
    arguments += other->kernel->term ? 2 : 0; // for split-K
    elements += other->elements;
  }
  return (are_small || !has_tiles) && arguments <= MOST_LAUNCH_ARGUMENTS &&
         (elements <= MOST_BEFORE_TAIL || !(gets_tail || launch->tail.count));
}

static bool needs_any(const GpuJob *job, const GpuJobs *others) {
  for (int i = 0; i < job->needs.count; i++)
    for (int k = 0; k < others->count; k++)
      if (job->needs.items[i] == others->items[k]) return true;
  return false;
}

// The chains that the job needs become one, with the job at its end.
static bool join_chains(const Grouper *grouper, Launch *launch, GpuJob *job) {
  Arena *arena = grouper->packer->arena;
  if (!grouper->uses[USE_CHAINS] || !has_room(launch, job, false) || needs_any(job, &launch->tail))
    return false;
  Chain *joined = NEW(arena, Chain);
  __typeof__(launch->chains) others = {0};
  double longest = 0;
  for (int i = 0; i < launch->chains.count; i++) {
    Chain *chain = launch->chains.items[i];
    if (!needs_any(job, &chain->jobs)) {
      PUSH(arena, others, chain);
      continue;
    }
    for (int k = 0; k < chain->jobs.count; k++) add_to_chain(arena, joined, chain->jobs.items[k]);
    longest = fmax(longest, chain->time);
  }
  add_to_chain(arena, joined, job);
  if (joined->jobs.count > MOST_IN_CHAIN) return false;
  choose_parts(grouper->packer, joined);
  if (joined->time > longest + LAUNCH_TIME + job->time) return false;
  PUSH(arena, others, joined);
  launch->chains = others;
  add_to_launch(grouper, launch, job);
  return true;
}

static bool join_beside(const Grouper *grouper, int first, GpuJob *job) {
  for (int i = first; grouper->uses[USE_JOINED_LAUNCHES] && i < grouper->launches.count; i++) {
    Launch *launch = grouper->launches.items[i];
    if (!has_room(launch, job, false)) continue;
    PUSH(grouper->packer->arena, launch->chains, chain_of(grouper->packer->arena, job));
    add_to_launch(grouper, launch, job);
    return true;
  }
  return false;
}

static bool join_tail(const Grouper *grouper, Launch *launch, GpuJob *job) {
  double time = time_in_one_block(job);
  if (!grouper->uses[USE_JOINED_LAUNCHES] || job->kernel->sorting ||
      time > LAUNCH_TIME + job->time || !has_room(launch, job, true))
    return false;
  for (int i = 0; i < launch->tail.count; i++) time += time_in_one_block(launch->tail.items[i]);
  if (time > MOST_TAIL_TIME) return false;
  PUSH(grouper->packer->arena, launch->tail, job);
  add_to_launch(grouper, launch, job);
  return true;
}

// As early as it can be, so that its inputs need not be kept, but after a large launch that is
// there already: that is more urgent, and what follows both can then share a launch.
static Launch *start_launch(Grouper *grouper, int place, GpuJob *job) {
  Arena *arena = grouper->packer->arena;
  LaunchList *list = &grouper->launches;
  if (place < list->count && list->items[place]->kernels.count == 1 &&
      !list->items[place]->kernels.items[0]->is_small)
    place++;
  Launch *launch = NEW(arena, Launch);
  PUSH(arena, *list, launch);
  for (int i = list->count - 1; i > place; i--) (list->items[i] = list->items[i - 1])->position = i;
  (list->items[place] = launch)->position = place;
  add_to_launch(grouper, launch, job);
  return launch;
}

static void add_loop(Grouper *grouper, int first, GpuJob *job) {
  const Packer *packer = grouper->packer;
  Chain *chain = chain_of(packer->arena, job);
  choose_parts(packer, chain);
  Launch *launch = start_launch(grouper, first, job);
  if (grouper->uses[USE_LOOPS_IN_LAUNCHES] && chain->time <= job->time && chain->kernels.count &&
      2 * job->arguments.count <= MOST_LAUNCH_ARGUMENTS) {
    for (int i = 0; i < chain->kernels.count; i++) chain->kernels.items[i]->call = NULL;
    PUSH(packer->arena, launch->chains, chain);
    return;
  }
  launch->loop = job;
  launch->body = group_jobs(packer, job->body);
}

// The first position after all that the job needs.
static int first_place(const GpuJob *job) {
  int first = 0;
  for (int i = 0; i < job->needs.count; i++)
    if (job->needs.items[i]->launch->position >= first)
      first = job->needs.items[i]->launch->position + 1;
  return first;
}

static void add_job(Grouper *grouper, GpuJob *job, int floor) {
  int first = first_place(job);
  Launch *last = first > floor ? grouper->launches.items[first - 1] : NULL;
  if (first < floor) first = floor;
  if (!job->kernel) {
    add_loop(grouper, first, job);
  } else if (!(last && join_chains(grouper, last, job)) && !join_beside(grouper, first, job) &&
             !(last && join_tail(grouper, last, job))) {
    Launch *launch = start_launch(grouper, first, job);
    PUSH(grouper->packer->arena, launch->chains, chain_of(grouper->packer->arena, job));
  }
}

static bool is_update(const GpuJob *job) {
  for (int i = 0; i < job->arguments.count && job->kernel && !job->height; i++)
    if (job->arguments.items[i].array->written &&
        job->arguments.items[i].buffer->space == SPACE_VARIABLES)
      return true;
  return false;
}

static int by_urgency(const void *left, const void *right) {
  const GpuJob *a = *(GpuJob *const *)left, *b = *(GpuJob *const *)right;
  if (a->height != b->height) return b->height - a->height;
  if (a->time != b->time) return a->time < b->time ? 1 : -1;
  return (a->step > b->step) - (a->step < b->step);
}

// The updates share the last launch, so that the all-reduces of their gradients overlap all else.
LaunchList group_jobs(const Packer *packer, GpuJobs jobs) {
  Grouper grouper = {.packer = packer, packer->plan->target->uses};
  if (!jobs.count) return grouper.launches;
  jobs.items = arena_copy(packer->arena, jobs.items, (size_t)jobs.count * sizeof *jobs.items);
  qsort(jobs.items, (size_t)jobs.count, sizeof *jobs.items, by_urgency);
  int floor = 0;
  for (int i = 0; i < jobs.count; i++)
    if (!is_update(jobs.items[i])) add_job(&grouper, jobs.items[i], 0);
  for (int i = 0; i < jobs.count; i++)
    if (is_update(jobs.items[i]) && first_place(jobs.items[i]) > floor)
      floor = first_place(jobs.items[i]);
  for (int i = 0; i < jobs.count; i++)
    if (is_update(jobs.items[i])) add_job(&grouper, jobs.items[i], floor);
  return grouper.launches;
}
