// How a chain's rows are cut into parts, and what that costs. The buffers that pass from kernel to
// kernel are cut into equal slices, and part i must touch only slice i of each.
#include "codegen/gpu/launches/packer.h"
#include "codegen/kernel/index.h"

#include <math.h>

// The estimates are in ns, for a GPU like the H100 or H200.
enum {
  CORES = 128,
  RESIDENT_BLOCKS = 8 * CORES,
  START_TIME = 700,    // of any kernel, until its first results are stored
  STAGE_TIME = 300,    // the same, in a block that runs already
  BLOCK_TIME = 1,      // to start one
  ROUND_TIME = 250,    // for each further round of loads that wait for the one before
  MEMORY_RATE = 2500,  // bytes, for the whole GPU
  CACHE_RATE = 80,     // bytes,
  TERMS_RATE = 20,     // terms without tiles, and
  FLOPS_RATE = 200,    // operations, for one multiprocessor
  TERMS_IN_ROUND = 48, // of one thread
  SECTOR_BYTES = 32,
  SMALL_BYTES = 16 << 20,
  HEAVY_FLOPS = 1 << 28,
};

#define UNEVEN INT64_MIN

// One of a kernel's loads or stores. Its position is the sum of the axes times their strides, and
// of a rest in [low, high].
struct Touch {
  const Buffer *buffer;
  bool is_store;
  int64_t *strides; // by axis; UNEVEN for one that moves the rest
  int64_t low, high;
};

// An axis is inner * (the part's digit of weight `weight`) + an index below `inner`.
typedef struct {
  int64_t inner, weight; // the weight is 0 if the axis is whole
} AxisCut;

static bool is_rows(const Axis *axis) {
  return axis->extent->op == EXPR_CALL;
}

static void add_touch(GpuJob *job, const Expr *access, bool is_store) {
  const Kernel *kernel = job->kernel;
  Pool *pool = kernel->pool;
  Touch *touch = NEW(pool->arena, Touch);
  *touch = (Touch){kernel->arguments.items[access->array->index].buffer, is_store,
                   .strides = NEW_ARRAY(pool->arena, int64_t, kernel->axes.count)};
  const Expr *rest = access->operands[0];
  for (int i = 0; i < kernel->axes.count; i++) {
    const Expr *variable = kernel->axes.items[i].variable;
    if (index_stride(pool, rest, variable, &touch->strides[i]))
      rest = index_add_multiple(pool, rest, -touch->strides[i], variable);
    else
      touch->strides[i] = UNEVEN;
  }
  touch->low = rest->min;
  touch->high = rest->max;
  PUSH(pool->arena, job->touches, touch);
}

static void find_touches(GpuJob *job) {
  const Kernel *kernel = job->kernel;
  Arena *arena = kernel->pool->arena;
  ExprList roots = {0};
  if (kernel->term) PUSH(arena, roots, kernel->term);
  if (kernel->sorting) add_touch(job, kernel->sorting->ends, true);
  if (kernel->sorting) add_touch(job, kernel->sorting->order, true);
  if (kernel_segment(kernel)) PUSH(arena, roots, kernel_segment(kernel)->extent);
  for (const Write *write = kernel->writes.items;
       write < kernel->writes.items + kernel->writes.count; write++) {
    add_touch(job, write->place, true);
    PUSH(arena, roots, write->value);
    PUSH(arena, roots, write->place->operands[0]);
  }
  ExprList all = expr_order(kernel->pool, roots.items, roots.count);
  for (int i = 0; i < all.count; i++)
    if (all.items[i]->op == EXPR_LOAD) add_touch(job, all.items[i], false);
}

// ---- Costs. Without cuts they are of the whole kernel, and with cuts of one part of one row. ----

static int64_t extent_within(const Kernel *kernel, const AxisCut *cuts, int axis) {
  return cuts ? cuts[axis].inner : kernel->axes.items[axis].usual;
}

// What the loads or the stores of one buffer reach, at most all of it.
static double bytes_reached(const GpuJob *job, const AxisCut *cuts, const Buffer *buffer,
                            bool is_store) {
  double elements = 0, rows = buffer->batched && !cuts ? (double)job->kernel->usual_rows : 1;
  for (int i = 0; i < job->touches.count; i++) {
    const Touch *touch = job->touches.items[i];
    double reached = touch->buffer == buffer && touch->is_store == is_store;
    for (int axis = 0; axis < job->kernel->axes.count; axis++)
      if (touch->strides[axis]) reached *= (double)extent_within(job->kernel, cuts, axis);
    elements += reached;
  }
  return fmin(elements, rows * (double)buffer->layout.size) * number_size(buffer->type);
}

// Memory moves in sectors, so a cut through the axis whose elements adjoin may waste most of each.
static double sector_waste(const GpuJob *job, const AxisCut *cuts, const Buffer *buffer) {
  double waste = 1;
  for (int i = 0; cuts && i < job->touches.count; i++)
    for (int axis = 0; axis < job->kernel->axes.count; axis++)
      if (job->touches.items[i]->buffer == buffer && job->touches.items[i]->strides[axis] == 1 &&
          cuts[axis].weight)
        waste = fmax(waste,
                     (double)SECTOR_BYTES / (double)(cuts[axis].inner * number_size(buffer->type)));
  return waste;
}

typedef struct {
  int64_t sizes[MATMUL_ROLES];
  double elements, terms, bytes;
} Work;

static Work work_of(const GpuJob *job, const AxisCut *cuts) {
  const Kernel *kernel = job->kernel;
  Work work = {{1, 1, 1, 1}, .elements = 1, .terms = 1};
  for (int i = 0; i < kernel->axes.count; i++) {
    MatmulRole role = job->roles[i];
    work.sizes[role] *= extent_within(kernel, cuts, i);
    *(role == MATMUL_K ? &work.terms : &work.elements) *= (double)extent_within(kernel, cuts, i);
  }
  work.terms *= kernel->term ? work.elements : 0;
  for (int i = 0; i < 2 * job->arguments.count; i++)
    work.bytes += bytes_reached(job, cuts, job->arguments.items[i / 2].buffer, i % 2) *
                  sector_waste(job, cuts, job->arguments.items[i / 2].buffer);
  return work;
}

// A block waits for its loads round by round, and other blocks hide that until they fill the
// multiprocessor.
static double time_in_blocks(const GpuJob *job, const AxisCut *cuts, double blocks) {
  Work work = work_of(job, cuts);
  double rounds = work.elements / (BLOCK_THREADS * (job->kernel->term ? 1 : VECTOR_WIDTH)) +
                  work.terms / (BLOCK_THREADS * TERMS_IN_ROUND);
  double busy = fmax(work.bytes / CACHE_RATE, work.terms / TERMS_RATE);
  if (is_tiled_in_one_block(work.sizes)) {
    rounds = 1 + work.elements / 1024 + work.terms / (64 * 64 * 64);
    busy = fmax(work.bytes / CACHE_RATE, 2 * work.terms / FLOPS_RATE);
  }
  return fmax((STAGE_TIME + ROUND_TIME * rounds) * fmax(1, blocks / RESIDENT_BLOCKS),
              STAGE_TIME + busy * fmax(1, blocks / CORES));
}

double time_in_one_block(const GpuJob *job) {
  return time_in_blocks(job, NULL, 1);
}

void measure_job(GpuJob *job) {
  const Kernel *kernel = job->kernel;
  find_touches(job);
  job->roles = NEW_ARRAY(kernel->pool->arena, MatmulRole, kernel->axes.count);
  for (int i = 0; i < kernel->axes.count; i++)
    job->roles[i] = matmul_role(kernel, &kernel->axes.items[i], 1);
  Work work = work_of(job, NULL);
  job->elements = work.elements;
  job->time = START_TIME + fmax(work.bytes / MEMORY_RATE, 2 * work.terms / FLOPS_RATE / CORES);
  job->may_tile = work.sizes[MATMUL_M] >= LEAST_TILED_SIDE &&
                  work.sizes[MATMUL_N] >= LEAST_TILED_SIDE &&
                  work.sizes[MATMUL_K] >= LEAST_TILED_SIDE && work.terms >= SMALL_IN_ONE_BLOCK;
  job->flops = 2 * work.terms;
  job->is_heavy = job->may_tile && job->flops >= HEAVY_FLOPS;
  job->is_small = !job->is_heavy && work.bytes <= SMALL_BYTES;
}

bool reads_whole(const GpuJob *job, const Buffer *buffer) {
  double rows = buffer->batched ? (double)job->kernel->usual_rows : 1;
  return bytes_reached(job, NULL, buffer, false) >=
         rows * (double)(buffer->layout.size * number_size(buffer->type));
}

TfccSize bytes_moved(const Chain *chain, const GpuJob *job) {
  const ArgumentList *arguments = &job->arguments;
  TfccSize bytes = {0};
  for (int i = 0; i < 2 * arguments->count; i++) {
    const Buffer *buffer = arguments->items[i / 2].buffer;
    int64_t reached = (int64_t)bytes_reached(job, NULL, buffer, i % 2);
    if (chain && is_in_shared_memory(chain, buffer)) continue;
    if (buffer->batched)
      bytes.per_row += reached / job->kernel->usual_rows;
    else
      bytes.fixed += reached;
  }
  return bytes;
}

// ---- Cutting ----

// The buffers that one of the chain's kernels writes and another touches.
typedef LIST(const Buffer *) Ties;

static Ties find_ties(Arena *arena, const Chain *chain) {
  ArgumentList all = {0};
  Ties ties = {0};
  for (int i = 0; i < chain->kernels.count; i++)
    add_arguments(arena, &all, chain->kernels.items[i]->arguments.items,
                  chain->kernels.items[i]->arguments.count);
  for (int i = 0; i < all.count; i++)
    if (all.items[i].array->written && count_users(chain, all.items[i].buffer) > 1)
      PUSH(arena, ties, all.items[i].buffer);
  return ties;
}

static bool is_tie(const Ties *ties, const Buffer *buffer) {
  for (int i = 0; i < ties->count; i++)
    if (ties->items[i] == buffer) return true;
  return false;
}

// False if the axis cannot be cut where one slice meets the next.
static bool cut_axis(const Axis *axis, int64_t stride, int64_t slice, AxisCut *cut) {
  int64_t extent = axis->usual;
  *cut = (AxisCut){extent, 0};
  if (stride <= 0 || stride * (extent - 1) < slice) return true;
  *cut = stride >= slice ? (AxisCut){1, stride / slice} : (AxisCut){slice / stride, 1};
  return axis->role == AXIS_OUTPUT && extent % cut->inner == 0 &&
         stride * cut->inner == slice * cut->weight;
}

// The first touch sets the cuts, and the others must agree.
static bool cut_for_touch(const Kernel *kernel, const Touch *touch, int64_t parts, AxisCut *cuts,
                          bool is_first) {
  int64_t slice = touch->buffer->layout.size / parts, low = touch->low, high = touch->high;
  for (int i = 0; i < kernel->axes.count; i++) {
    const Axis *axis = &kernel->axes.items[i];
    int64_t stride = touch->strides[i] == UNEVEN ? 0 : touch->strides[i];
    AxisCut cut;
    if (is_rows(axis)) continue;
    if ((stride && axis_is_segment(axis)) || !cut_axis(axis, stride, slice, &cut) ||
        (!is_first && (cut.inner != cuts[i].inner || cut.weight != cuts[i].weight)))
      return false;
    cuts[i] = cut;
    *(stride < 0 ? &low : &high) += stride * (cut.inner - 1);
  }
  return low >= 0 && high < slice;
}

// Whether the cuts' digits make each number below `parts` once.
static bool has_all_digits(const Kernel *kernel, const AxisCut *cuts, int64_t parts) {
  int64_t weight = 1, count = 1;
  for (int round = 0; round < kernel->axes.count; round++) {
    if (cuts[round].weight) count *= kernel->axes.items[round].usual / cuts[round].inner;
    for (int i = 0; i < kernel->axes.count; i++)
      if (cuts[i].weight == weight) weight *= kernel->axes.items[i].usual / cuts[i].inner;
  }
  return weight == parts && count == parts;
}

static const AxisCut *cut_kernel(const GpuJob *job, const Ties *ties, int64_t parts) {
  const Kernel *kernel = job->kernel;
  AxisCut *cuts = NEW_ARRAY(kernel->pool->arena, AxisCut, kernel->axes.count + 1);
  for (int i = 0; i < kernel->axes.count; i++)
    cuts[i].inner = is_rows(&kernel->axes.items[i]) ? 1 : kernel->axes.items[i].usual;
  for (int i = 0, cut = 0; parts > 1 && i < job->touches.count; i++)
    if (is_tie(ties, job->touches.items[i]->buffer) &&
        !cut_for_touch(kernel, job->touches.items[i], parts, cuts, cut++ == 0))
      return NULL;
  return has_all_digits(kernel, cuts, parts) ? cuts : NULL;
}

// A kernel without rows may be in a loop that has them, if each block can do it for itself.
static bool can_be_in(const Packer *packer, const Chain *chain, const GpuJob *job) {
  const Kernel *kernel = job->kernel;
  if (kernel->sorting || job->all_reduce) return false;
  for (int i = 0; i < kernel->axes.count; i++)
    if (is_rows(&kernel->axes.items[i]) && kernel->axes.items[i].role != AXIS_OUTPUT) return false;
  for (int i = 0; job->step->group->batched != chain->batched && i < job->arguments.count; i++)
    if (job->arguments.items[i].array->written &&
        !(chain_loop(chain) && is_private(packer, chain, job->arguments.items[i].buffer)))
      return false;
  return true;
}

static double time_of(const GpuJobs *jobs, const Ties *ties, int64_t parts, double blocks) {
  double time = 0;
  for (int i = 0; i < jobs->count && time < INFINITY; i++) {
    const GpuJob *job = jobs->items[i];
    if (job->step->loop) {
      time += (double)job->step->loop->trip_count * time_of(&job->body, ties, parts, blocks);
      continue;
    }
    const AxisCut *cuts = cut_kernel(job, ties, parts);
    time += cuts ? time_in_blocks(job, cuts, blocks) : INFINITY;
  }
  return time;
}

// Of equally good cuts the finest wins, since its slices are the smallest. A loop has whole rows.
void choose_parts(const Packer *packer, Chain *chain) {
  chain->time = INFINITY;
  for (int i = 0; i < chain->kernels.count; i++)
    chain->batched |= chain->kernels.items[i]->step->group->batched;
  for (int i = 0; i < chain->kernels.count; i++)
    if (!can_be_in(packer, chain, chain->kernels.items[i])) return;
  Ties ties = chain_loop(chain) ? (Ties){0} : find_ties(packer->arena, chain);
  int64_t most = !ties.count, parallel = parallel_iterations(chain);
  for (int i = 0; i < ties.count; i++) most = common_divisor(most, ties.items[i]->layout.size);
  double rows = chain->batched ? (double)packer->plan->module->usual_rows : 1;
  for (int64_t small = 1; small * small <= most; small++) {
    for (int i = 0; i < 2 && most % small == 0; i++) {
      int64_t parts = i ? most / small : small;
      double blocks = rows * (double)(parts * parallel);
      double time =
          time_of(&chain->jobs, &ties, parts, blocks) / (double)parallel + BLOCK_TIME * blocks;
      if (time > chain->time || (time == chain->time && parts < chain->parts)) continue;
      chain->time = time;
      chain->parts = parts;
    }
  }
}

const Kernel *kernel_for_part(const Packer *packer, const Chain *chain, const GpuJob *job,
                              const Expr **part) {
  Kernel *kernel = kernel_copy(job->kernel);
  Pool *pool = kernel->pool;
  Ties ties = find_ties(packer->arena, chain);
  const AxisCut *cuts = cut_kernel(job, &ties, chain->parts);
  INVARIANT(cuts);
  *part =
      expr_variable(pool, "part", 0, chain->parts * (chain->batched ? packer->most_rows : 1) - 1);
  Substitution cutting = {.pool = pool};
  kernel->axes.count = 0;
  for (int i = 0; i < job->kernel->axes.count; i++) {
    Axis axis = job->kernel->axes.items[i];
    int64_t inner = cuts[i].inner;
    if (is_rows(&axis)) {
      substitution_add(&cutting, axis.variable, index_quotient(pool, *part, chain->parts));
    } else if (cuts[i].weight) {
      const Expr *digit =
          index_remainder(pool, index_quotient(pool, *part, cuts[i].weight), axis.usual / inner);
      Axis rest = {axis.role, expr_variable(pool, "i", 0, inner - 1), expr_index(pool, inner),
                   inner};
      substitution_add(&cutting, axis.variable,
                       index_add_multiple(pool, rest.variable, inner, digit));
      if (inner > 1) PUSH(pool->arena, kernel->axes, rest);
    } else {
      PUSH(pool->arena, kernel->axes, axis);
    }
  }
  kernel_substitute(kernel, &cutting);
  return kernel;
}
