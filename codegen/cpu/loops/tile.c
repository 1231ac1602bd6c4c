// One register tile: its accumulators, the loops over the reduced axes, and the epilogue. A
// position is one register of the tile.
#include "codegen/cpu/loops/loops.h"
#include "codegen/kernel/index.h"
#include "codegen/kernel/substitute.h"

enum {
  LOOP_BODY = 24,       // steps of all positions in one iteration of the innermost loop
  UNROLLED_BODY = 60,   // or up to so many, if that leaves no loop
  LONGEST_WRITES = 120, // instructions; longer ones loop over the tile, by way of memory
};

// One register's worth of a tile.
typedef struct {
  const Expr **at; // by output axis
  const Expr *term, *position;
  const Expr **sums; // by chain; an ARGMAX has its best value, then that one's position
  const Expr *result;
} Position;
typedef LIST(Position) PositionList;

// One step of the reduction.
typedef struct {
  const Expr **at; // by reduced axis
  int lanes;       // if not 0, only so many lanes take part
} Iteration;
typedef LIST(Iteration) IterationList;

typedef struct {
  const Schedule *schedule;
  const Kernel *kernel;
  Pool *pool;
  const Prefetching *prefetching;
  PositionList positions;
  int chains;
  int usual_positions; // which set the order of the sums
  int step_cost;       // of all those
  int *order;          // the reduced axes, from the outermost loop in
  int loop_count;      // of those; the rest are unrolled
  LongSum sum;
} Tile;

static const Expr **copy_indices(Pool *pool, const Expr **at, int count) {
  return (const Expr **)arena_copy(pool->arena, (const void *)at, (size_t)count * sizeof *at);
}

// The index of element `offset` of the span, or of the vector that starts there.
static const Expr *index_in(const Schedule *schedule, int axis, TileSpan span, int64_t offset) {
  Pool *pool = schedule->kernel->pool;
  const Expr *index = index_offset(pool, span.start, offset);
  int64_t left = span.elements - offset;
  int lanes = target_lanes(schedule->target);
  if (axis != schedule->vector_axis || span.elements == 1) return index;
  return index_add(pool, index, expr_lane(pool, left < lanes ? (int)left : lanes));
}

static int64_t step_along(const Schedule *schedule, int axis) {
  return axis == schedule->vector_axis ? target_lanes(schedule->target) : 1;
}

static PositionList spread_along(const Schedule *schedule, PositionList outer, int axis,
                                 TileSpan span) {
  Pool *pool = schedule->kernel->pool;
  PositionList positions = {0};
  for (int i = 0; i < outer.count; i++) {
    for (int64_t offset = 0; offset < span.elements; offset += step_along(schedule, axis)) {
      const Expr **at = copy_indices(pool, outer.items[i].at, schedule->outputs);
      at[axis] = index_in(schedule, axis, span, offset);
      PUSH(pool->arena, positions, (Position){.at = at});
    }
  }
  return positions;
}

static PositionList list_positions(const Schedule *schedule, const TileSpan *spans) {
  Arena *arena = schedule->kernel->pool->arena;
  int lead = schedule->lead_axis;
  PositionList positions = {0};
  PUSH(arena, positions, (Position){.at = NEW_ARRAY(arena, const Expr *, schedule->outputs)});
  if (lead != NO_AXIS) positions = spread_along(schedule, positions, lead, spans[lead]);
  for (int axis = 0; axis < schedule->outputs; axis++)
    if (axis != lead) positions = spread_along(schedule, positions, axis, spans[axis]);
  return positions;
}

static Substitution placing(const Kernel *kernel, int first_axis, int count, const Expr **at) {
  Substitution substitution = {.pool = kernel->pool};
  for (int i = 0; i < count; i++)
    substitution_add(&substitution, kernel->axes.items[first_axis + i].variable, at[i]);
  return substitution;
}

// ---- The reduction ----

static bool sums_across_lanes(const Schedule *schedule) {
  return schedule->vector_axis >= schedule->outputs;
}

static void start_sums(Tile *tile, Block *block) {
  const Kernel *kernel = tile->kernel;
  const Schedule *schedule = tile->schedule;
  Pool *pool = tile->pool;
  WriteList starts = {0};
  ExprList accumulators = {0};
  for (int i = 0; i < tile->positions.count; i++) {
    Position *position = &tile->positions.items[i];
    Substitution outputs = placing(kernel, 0, schedule->outputs, position->at);
    position->term = substitute(&outputs, kernel->term);
    position->sums = NEW_ARRAY(pool->arena, const Expr *, tile->chains + 1);
    int lanes =
        sums_across_lanes(schedule) ? target_lanes(schedule->target) : position->term->lanes;
    for (int chain = 0; chain < tile->chains; chain++) {
      position->sums[chain] = expr_register(pool, "sum", kernel->term->type, lanes);
      PUSH(pool->arena, starts, (Write){position->sums[chain], reduction_start(kernel)});
      PUSH(pool->arena, accumulators, position->sums[chain]);
    }
    if (!kernel->position) continue;
    position->sums[1] = expr_register(pool, "where", SCALAR_I32, lanes);
    PUSH(pool->arena, starts, (Write){position->sums[1], expr_i32(pool, 0)});
  }
  block_assign(pool, block, starts);
  int64_t lanes = sums_across_lanes(schedule) ? target_lanes(schedule->target) : 1;
  tile->sum = long_sum_begin(kernel, block, accumulators, tile->chains * lanes);
}

static void write_iteration(const Tile *tile, Block *block, Iteration iteration, int chain) {
  const Kernel *kernel = tile->kernel;
  Pool *pool = tile->pool;
  int outputs = tile->schedule->outputs;
  Substitution reduced = placing(kernel, outputs, kernel->axes.count - outputs, iteration.at);
  WriteList writes = {0};
  for (int i = 0; i < tile->positions.count; i++) {
    const Position *position = &tile->positions.items[i];
    const Expr *term = substitute(&reduced, position->term);
    const Expr *sum = position->sums[chain];
    const Expr *next = reduction_step(kernel, sum, term);
    if (kernel->position) {
      const Expr *wins = reduction_prefers(pool, term, sum);
      const Expr *where = substitute(&reduced, kernel->position);
      PUSH(pool->arena, writes,
           (Write){position->sums[1], expr_select(pool, wins, where, position->sums[1])});
      next = expr_select(pool, wins, term, sum);
    }
    if (iteration.lanes) {
      const Expr *lane = expr_lane(pool, target_lanes(tile->schedule->target));
      next = expr_select(
          pool, expr_binary(pool, EXPR_LESS, lane, expr_index(pool, iteration.lanes)), next, sum);
    }
    PUSH(pool->arena, writes, (Write){sum, next});
  }
  block_assign(pool, block, writes);
}

static IterationList unroll_along(const Tile *tile, IterationList outer, int axis, TileSpan span) {
  const Schedule *schedule = tile->schedule;
  int64_t step = step_along(schedule, axis);
  IterationList trip_count = {0};
  for (int i = 0; i < outer.count; i++) {
    for (int64_t offset = 0; offset < span.elements; offset += step) {
      Iteration iteration = outer.items[i];
      iteration.at =
          copy_indices(tile->pool, iteration.at, tile->kernel->axes.count - schedule->outputs);
      iteration.at[axis - schedule->outputs] = index_in(schedule, axis, span, offset);
      if (span.elements - offset < step) iteration.lanes = (int)(span.elements - offset);
      PUSH(tile->pool->arena, trip_count, iteration);
    }
  }
  return trip_count;
}

// The unrolled body of the innermost loop: a span of that loop's axis, if there is a loop, times
// all the axes that are unrolled in full.
static void write_trip_count(const Tile *tile, Block *block, const Expr **at, TileSpan span) {
  IterationList trip_count = {0};
  PUSH(tile->pool->arena, trip_count, (Iteration){.at = at});
  if (tile->loop_count)
    trip_count = unroll_along(tile, trip_count, tile->order[tile->loop_count - 1], span);
  for (int i = tile->loop_count; i < tile->kernel->axes.count - tile->schedule->outputs; i++) {
    TileSpan whole = {expr_index(tile->pool, 0), tile->kernel->axes.items[tile->order[i]].usual};
    trip_count = unroll_along(tile, trip_count, tile->order[i], whole);
  }
  advance_lookahead(tile->pool, block, &tile->prefetching->panel, trip_count.count);
  advance_lookahead(tile->pool, block, &tile->prefetching->rows,
                    (int64_t)trip_count.count * tile->positions.count);
  for (int i = 0; i < trip_count.count; i++)
    write_iteration(tile, block, trip_count.items[i], i % tile->chains);
}

// The terms that one element of the loop at this level stands for.
static int64_t terms_below(const Tile *tile, int level) {
  int64_t terms = 1;
  while (++level < tile->kernel->axes.count - tile->schedule->outputs)
    terms *= axis_at(tile->schedule, tile->order[level])->extent->max;
  return terms;
}

static void write_innermost_loop(const Tile *tile, Block *block, const Expr **at,
                                 int64_t inner_trip_count) {
  Pool *pool = tile->pool;
  int axis = tile->order[tile->loop_count - 1];
  const Expr *extent = tile->kernel->axes.items[axis].extent;
  int64_t unroll = 1;
  while (unroll * inner_trip_count < tile->chains ||
         (unroll < 4 && 2 * unroll * inner_trip_count * tile->step_cost <= LOOP_BODY))
    unroll *= 2;
  if (axis_is_segment(&tile->kernel->axes.items[axis])) unroll = 1; // most are short
  if (tile->schedule->is_sequential) unroll = 1; // so that strips end at the same terms
  int64_t elements = unroll * step_along(tile->schedule, axis);
  const Expr *count = index_quotient(pool, extent, elements);
  const Expr *done = index_scale(pool, count, elements);
  const Expr *k = NULL;
  if (count->max > 0) {
    Block *body = long_sum_for(&tile->sum, block, count,
                               elements * terms_below(tile, tile->loop_count - 1), 0, &k);
    write_trip_count(tile, body, at, (TileSpan){index_scale(pool, k, elements), elements});
  }
  if (extent->op == EXPR_CONSTANT) {
    write_trip_count(tile, block, at, (TileSpan){done, extent->constant % elements});
  } else if (elements > 1) {
    Block *body = block_for(pool, block, "k", done, extent, &k);
    write_trip_count(tile, body, at, (TileSpan){k, 1});
  }
}

// Sets the order of the reduced axes and how many stay loops. Returns the iterations of the others.
static int64_t plan_reduction(Tile *tile) {
  const Schedule *schedule = tile->schedule;
  const Axis *axes = tile->kernel->axes.items;
  tile->order = NEW_ARRAY(tile->pool->arena, int, tile->kernel->axes.count);
  for (int axis = schedule->outputs; axis < tile->kernel->axes.count; axis++)
    if (axis != schedule->vector_axis) tile->order[tile->loop_count++] = axis;
  if (sums_across_lanes(schedule)) tile->order[tile->loop_count++] = schedule->vector_axis;

  int64_t trip_count = 1;
  for (; tile->loop_count; tile->loop_count--) {
    int axis = tile->order[tile->loop_count - 1];
    int64_t more = trip_count * quotient_up(axes[axis].usual, step_along(schedule, axis));
    if (!axis_is_fixed(&axes[axis]) || more > 16 || more * tile->step_cost > UNROLLED_BODY) break;
    trip_count = more;
  }
  tile->chains = tile->loop_count ? (int)chain_count(schedule, tile->usual_positions) : 1;
  if (tile->step_cost > LOOP_BODY) tile->chains = 1;
  return trip_count;
}

static const Expr *finish_sum(const Tile *tile, const Position *position) {
  if (tile->kernel->position) return position->sums[1];
  ExprOp op = tile->kernel->reduction == REDUCE_SUM ? EXPR_ADD : EXPR_MAXIMUM;
  const Expr **sums = position->sums;
  for (int half = tile->chains / 2; half; half /= 2)
    for (int i = 0; i < half; i++) sums[i] = expr_binary(tile->pool, op, sums[i], sums[i + half]);
  const Expr *sum = sums[0];
  if (!sums_across_lanes(tile->schedule)) return sum;
  for (int half = target_lanes(tile->schedule->target) / 2; half; half /= 2)
    sum = expr_binary(tile->pool, op, sum, expr_butterfly(tile->pool, sum, half));
  return expr_unary(tile->pool, EXPR_FIRST_LANE, sum);
}

static void write_loops_of_sum(const Tile *tile, Block *block, int64_t inner_trip_count) {
  const Kernel *kernel = tile->kernel;
  Pool *pool = tile->pool;
  const Expr **at = NEW_ARRAY(pool->arena, const Expr *, kernel->axes.count);
  for (int i = 0; i < tile->loop_count - 1; i++)
    block = long_sum_for(&tile->sum, block, kernel->axes.items[tile->order[i]].extent,
                         terms_below(tile, i), 0, &at[tile->order[i] - tile->schedule->outputs]);
  if (tile->loop_count)
    write_innermost_loop(tile, block, at, inner_trip_count);
  else
    write_trip_count(tile, block, at, (TileSpan){0});
}

// In a slice, a row may fall into any tile, and all of them must add its terms in the same order.
static int count_usual_positions(const Tile *tile, const TileSpan *spans) {
  const Schedule *schedule = tile->schedule;
  int64_t count = 1;
  for (int a = 0; a < schedule->outputs; a++) {
    bool varies = tile->kernel->is_sliced && !axis_is_fixed(axis_at(schedule, a)) &&
                  !(schedule->has_even_rows && spans[a].elements == 1);
    count *= quotient_up(varies ? schedule->cuts[a].runs[0].elements : spans[a].elements,
                         step_along(schedule, a));
  }
  return (int)count;
}

static void write_reduction(Tile *tile, Block *block, const TileSpan *spans) {
  const Kernel *kernel = tile->kernel;
  Pool *pool = tile->pool;
  double cost = kernel_is_matmul(kernel) ? 1 : operation_cost(pool, &kernel->term, 1) + 1;
  tile->usual_positions = count_usual_positions(tile, spans);
  tile->step_cost = (int)cost * tile->usual_positions;
  int64_t inner_trip_count = plan_reduction(tile);
  const Schedule *schedule = tile->schedule;
  if (kernel_segment(kernel)) tile->chains = 1;
  start_sums(tile, block);
  if (schedule->sparse) {
    const Expr *term = NULL;
    Block *body = loop_over_nonzero_terms(schedule, &tile->sum, block, spans[0], &term);
    write_iteration(tile, body, (Iteration){.at = &term}, 0);
  } else {
    write_loops_of_sum(tile, block, inner_trip_count);
  }
  long_sum_end(&tile->sum, block);
  for (int i = 0; i < tile->positions.count; i++)
    tile->positions.items[i].result = finish_sum(tile, &tile->positions.items[i]);
}

// ---- The epilogue ----

static void write_positions(const Schedule *schedule, Block *block, PositionList positions) {
  const Kernel *kernel = schedule->kernel;
  int first = block->count;
  for (int i = 0; i < positions.count; i++) {
    Substitution outputs = placing(kernel, 0, schedule->outputs, positions.items[i].at);
    if (kernel->term) substitution_add(&outputs, kernel->reduced, positions.items[i].result);
    WriteList writes = {0};
    for (int w = 0; w < kernel->writes.count; w++) {
      Write write = kernel->writes.items[w];
      PUSH(kernel->pool->arena, writes,
           (Write){substitute(&outputs, write.place), substitute(&outputs, write.value)});
    }
    block_assign(kernel->pool, block, writes);
  }
  if (schedule->transposes) transpose_loads(schedule, block, first);
}

// Where a position's result is spilled for an epilogue that loops: vector `slot` of the array.
static const Expr *spilled_result(const Routine *routine, const KernelArray *array,
                                  const Expr *slot, bool is_vector) {
  Pool *pool = routine->pool;
  const Expr *index = index_scale(pool, slot, routine->lanes);
  if (is_vector) index = index_add(pool, index, expr_lane(pool, routine->lanes));
  return expr_load(pool, array, index, NULL);
}

static const KernelArray *spill_results(const Tile *tile, Routine *routine, Block *block) {
  Pool *pool = tile->pool;
  const PositionList *all = &tile->positions;
  const KernelArray *array =
      routine_array(routine, ARRAY_PRIVATE, pool->real, (int64_t)all->count * routine->lanes);
  for (int i = 0; i < all->count; i++) {
    const Expr *result = all->items[i].result;
    block_assign_one(pool, block,
                     spilled_result(routine, array, expr_index(pool, i), result->lanes), result);
  }
  return array;
}

static void write_in_loop(const Tile *tile, Routine *routine, Block *block, const TileSpan *spans,
                          const KernelArray *results) {
  const Schedule *schedule = tile->schedule;
  Pool *pool = tile->pool;
  TileSpan *line = arena_copy(pool->arena, spans, (size_t)schedule->outputs * sizeof *spans);
  TileSpan lead = spans[schedule->lead_axis];
  const Expr *i = NULL;
  Block *body =
      block_for(pool, block, "i", expr_index(pool, 0), expr_index(pool, lead.elements), &i);
  line[schedule->lead_axis] = (TileSpan){index_add(pool, lead.start, i), 1};
  PositionList positions = list_positions(schedule, line);
  for (int p = 0; p < positions.count; p++) {
    const Expr *like = tile->positions.items[p].result; // a matrix unit leaves none
    if (!like) like = positions.items[p].at[schedule->vector_axis];
    positions.items[p].result = spilled_result(
        routine, results, index_add_multiple(pool, expr_index(pool, p), positions.count, i),
        like->lanes);
  }
  write_positions(schedule, body, positions);
}

static void prefetch_for_writes(const Tile *tile, Block *block) {
  ExprList roots = epilogue_roots(tile->kernel);
  ExprList placed = {0};
  for (int i = 0; i < tile->positions.count; i++) {
    Substitution outputs =
        placing(tile->kernel, 0, tile->schedule->outputs, tile->positions.items[i].at);
    for (int r = 0; r < roots.count; r++)
      PUSH(tile->pool->arena, placed, substitute(&outputs, roots.items[r]));
  }
  prefetch_writes(tile->schedule, block, placed.items, placed.count);
}

void write_tile(const Schedule *schedule, Routine *routine, Block *block, const TileSpan *spans,
                const Prefetching *prefetching) {
  const Kernel *kernel = schedule->kernel;
  Tile tile = {schedule, kernel, kernel->pool, prefetching,
               .positions = list_positions(schedule, spans)};
  INVARIANT(tile.positions.items);
  Substitution first = placing(kernel, 0, schedule->outputs, tile.positions.items[0].at);
  tile.kernel = kernel_for_segment(kernel, &first);
  if (schedule->prefetches) prefetch_for_writes(&tile, block);
  int lead = schedule->lead_axis;
  if (schedule->matrix.depth && spans[lead].elements >= matrix_rows(schedule)) {
    write_in_loop(&tile, routine, block, spans,
                  sum_on_matrix_unit(schedule, routine, block, spans, prefetching));
    return;
  }
  if (kernel->term)
    write_reduction(&tile, block, spans);
  else
    advance_lookahead(tile.pool, block, &prefetching->rows, tile.positions.count);
  ExprList roots = epilogue_roots(kernel);
  if (kernel_is_matmul(kernel) && lead != NO_AXIS && lead != schedule->vector_axis &&
      spans[lead].elements > 2 &&
      operation_cost(tile.pool, roots.items, roots.count) * tile.positions.count > LONGEST_WRITES)
    write_in_loop(&tile, routine, block, spans, spill_results(&tile, routine, block));
  else
    write_positions(schedule, block, tile.positions);
}
