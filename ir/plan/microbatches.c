// Micro-batching. A thread takes a few examples through a stage of many kernels, which keeps their
// values in its cache and needs no barriers. It loses where large weights would be read again for
// every few examples.
#include "ir/plan/planner.h"
#include "ir/support/invariant.h"

enum {
  ENOUGH_REUSE = 12,        // multiply-adds with each weight, for one example
  SOME_REUSE = 3,           // enough if a micro-batch has a whole tile of examples
  SMALL_SUM_FLOPS = 400000, // for a batch: less than it takes to merge partial accumulators
  WORTH_SHARING = 48,       // the least work for two threads, as a multiple of a barrier's cost
  FLOPS_PER_PARTIAL_BYTE = 1000, // keeps their clearing and merging near 1% of the time
};

// Weights that cost nothing to read again for each micro-batch, and those that cost little.
static double small_weight_bytes(const Target *target) {
  return 1.5 * (double)target->caches.l1;
}

static double cached_weight_bytes(const Target *target) {
  return 2 * (double)target->caches.l2;
}

int64_t bytes_per_row(const AccessList *accesses) {
  int64_t bytes = 0;
  for (int i = 0; i < accesses->count; i++)
    if (accesses->items[i].buffer->batched) bytes += buffer_row_bytes(accesses->items[i].buffer);
  return bytes;
}

int64_t traffic_per_row(const Group *group) {
  return bytes_per_row(&group->reads) + bytes_per_row(&group->writes);
}

static bool sums_batch(const Group *group) {
  return group->root && group->root->op == OP_BATCH_SUM;
}

double weights_of(const Group *group) {
  if (sums_batch(group)) return (double)shape_size(group->shape);
  if (!group->root || group->root->op != OP_CONTRACT) return 0;
  for (int side = 0; side < 2; side++)
    if (!group->root->operands[side]->batched)
      return (double)shape_size(group->root->operands[side]->shape);
  return 0;
}

bool fits_partial_accumulators(const Target *target, const Group *sum) {
  return real_bytes(target) * weights_of(sum) <= (double)target->caches.l3 / 2;
}

static bool reuses_weights(const Group *group, int times) {
  return group->flops_per_row >= 2 * times * weights_of(group);
}

bool job_fits_microbatches(const Planner *planner, const Job *job) {
  const Target *target = planner->target;
  const Group *group = job->group;
  if (!group || !target->uses[USE_MICROBATCHES] || !(group->batched || sums_batch(group)))
    return false;
  const Node *core = group->core;
  if (target->uses_blas && core && core->op == OP_CONTRACT) return false;
  INVARIANT(core || !sums_batch(group));
  double weight_bytes = real_bytes(planner->target) * weights_of(group);
  if (sums_batch(group) &&
      (!target->uses[USE_PARTIAL_ACCUMULATORS] || core->op == OP_SCATTER ||
       !fits_partial_accumulators(target, group) ||
       (group->flops_per_row * (double)planner->plan->module->usual_rows < SMALL_SUM_FLOPS &&
        (double)bytes_per_row(&group->reads) < small_weight_bytes(target) / 4)))
    return false;
  return weight_bytes <= small_weight_bytes(target) || reuses_weights(group, ENOUGH_REUSE) ||
         (weight_bytes <= cached_weight_bytes(target) && reuses_weights(group, SOME_REUSE) &&
          planner->plan->module->usual_rows >= 48);
}

bool loop_fits_microbatches(const Planner *planner, const JobList *body) {
  double weight_bytes = 0;
  for (int i = 0; i < body->count; i++) {
    const Group *group = body->items[i]->group;
    if (!group || !group->batched) return false;
    weight_bytes += real_bytes(planner->target) * weights_of(group);
  }
  const Target *target = planner->target;
  return target->uses[USE_MICROBATCHES] && !target->uses_blas &&
         weight_bytes <= cached_weight_bytes(target) &&
         (planner->plan->module->usual_rows >= 8 || weight_bytes <= small_weight_bytes(target));
}

bool runs_in_parallel(const Planner *planner, const Loop *loop) {
  return loop->is_parallel && planner->target->uses[USE_MICROBATCHES];
}

// Each iteration reads all weights again, which takes a few tiles of examples to pay for.
static int64_t rows_for_loops(int64_t usual_rows) {
  return usual_rows >= 64 ? MOST_MICROBATCH_ROWS : usual_rows >= 16 ? 8 : 4;
}

static bool pairs_rows(const AccessList *accesses) {
  for (int i = 0; i < accesses->count; i++)
    if (buffer_pairs_rows(accesses->items[i].buffer)) return true;
  return false;
}

static bool is_worth_sharing(const Planner *planner) {
  double flops = 0;
  for (int i = 0; i < planner->jobs.count; i++) {
    const Group *group = planner->jobs.items[i]->group;
    if (!group) return true;
    if (group->batched || sums_batch(group))
      flops += group->flops_per_row * (double)planner->plan->module->usual_rows;
  }
  return flops >= WORTH_SHARING * planner->target->barrier_flops;
}

int64_t choose_microbatch_rows(const Planner *planner, const JobList *stage) {
  const int64_t tile_rows = 4;
  int64_t usual_rows = planner->plan->module->usual_rows;
  int64_t bytes = 1, least_rows = 1;
  bool wants_tiles = false; // a product has only the examples for the rows of its tiles
  for (int i = 0; i < stage->count; i++) {
    const Group *group = stage->items[i]->group;
    if (!group) return rows_for_loops(usual_rows);
    int64_t own = traffic_per_row(group);
    if (own > bytes) bytes = own;
    if (pairs_rows(&group->reads) || pairs_rows(&group->writes)) least_rows = 2;
    wants_tiles |= !reuses_weights(group, ENOUGH_REUSE);
  }
  int64_t budget = planner->target->caches.l2 / 4;
  int64_t rows = wants_tiles && bytes <= 4 * budget ? tile_rows : least_rows;
  // Leave many micro-batches for many threads. One thread alone is better off with fewer calls.
  int64_t least_count = is_worth_sharing(planner) ? 64 : 2;
  while (2 * rows * bytes <= budget && (rows < tile_rows || (2 * rows <= usual_rows / least_count &&
                                                             rows < MOST_MICROBATCH_ROWS)))
    rows *= 2;
  return rows;
}

int64_t choose_partials(const Planner *planner, const JobList *stage, int64_t rows) {
  double flops = 0;
  double partial_bytes = 0, least_flops = FLOPS_PER_PARTIAL_BYTE;
  for (int i = 0; i < stage->count; i++) {
    const Group *group = stage->items[i]->group;
    if (!group) continue;
    flops += group->flops_per_row * (double)planner->plan->module->usual_rows *
             (double)tiles_of(group->cut);
    if (!sums_batch(group)) continue;
    partial_bytes += real_bytes(planner->target) * weights_of(group);
    // A crew would meet at every tile, so more accumulators are worth more of the time.
    if (group->cut.tiles && !group->cut.tiles->is_parallel)
      least_flops = FLOPS_PER_PARTIAL_BYTE / 4.0;
  }
  if (partial_bytes == 0) return 0;
  // With enough micro-batches, each core of a shared cache gets its own, and need not wait.
  int64_t partials = planner->plan->module->usual_rows >= 32 * rows ? 8 : 4,
          most = planner->target->cores;
  while (2 * partials <= most && (double)(2 * partials) * partial_bytes * least_flops <= flops)
    partials *= 2;
  return partials < most ? partials : most;
}
