// The vector axis and the register tile, by a search over a cost model of the processor: in each
// cycle it starts as many loads as vector operations, and an addition has a latency of a few
// cycles.
#include "codegen/kernel/index.h"
#include "codegen/kernel/substitute.h"
#include "codegen/schedule/choosing.h"

#include <math.h>

enum { LONGEST_PERIOD = 4, MOST_UNROLLED = 8, LONGEST_ROW_BLOCK = 64, TILE_OVERHEAD = 4 };

// One operand of a product.
typedef struct {
  const Expr *load;
  double cost;
} OperandCost;

// The kernel as it would be with vectors along one axis.
typedef struct {
  const Schedule *schedule;
  int axis;
  int64_t *unrolled; // by output axis: elements that must be in one tile
  OperandCost factors[2];
  double steps;       // of the reduction, for one position
  double term_cycles; // of one step
  double end_cycles;  // for one position, once it is summed
} Vectoring;

// A product's tile: so many positions along each of two axes. A position is one register.
typedef struct {
  int axes[2];
  int64_t positions[2];
  double cycles;
} RegisterTile;

Cut balanced_cut(int64_t extent, int64_t most) {
  int64_t count = quotient_up(extent, most);
  int64_t elements = quotient_up(extent, count);
  int64_t shorter = elements * count - extent;
  return (Cut){{{elements, count - shorter}, {elements - 1, shorter}}, 1};
}

Cut aligned_cut(int64_t extent, int64_t elements) {
  if (elements > extent) elements = extent;
  return (Cut){{{elements, extent / elements}, {extent % elements, extent % elements != 0}}, 1};
}

int64_t chain_count(const Schedule *schedule, int64_t positions) {
  if (schedule->kernel->reduction == REDUCE_ARGMAX || schedule->is_sequential ||
      positions > schedule->target->latency)
    return 1;
  return positions > 2 ? 2 : 4;
}

// A stride of 0 or 1 is one access. Any other takes the lanes one by one.
static double access_cost(Pool *pool, const Expr *load) {
  if (!load->lanes) return 1;
  int64_t stride = 0;
  bool is_masked = load->operands[1]->lanes != 0;
  bool is_even = index_stride(pool, load->operands[0], expr_lane(pool, load->lanes), &stride);
  if (is_even && stride == 1 && (!is_masked || number_size(load->array->type) > 1))
    return is_masked ? 4 : 1;
  if (is_even && stride == 2 && load->array->type == NUMBER_BF16) return 2; // halves of pairs
  return (is_masked ? 5 : 2.5) * load->lanes;
}

double operation_cost(Pool *pool, const Expr *const *roots, int count) {
  ExprList all = expr_order(pool, roots, count);
  double cost = 0;
  for (int i = 0; i < all.count; i++)
    cost += all.items[i]->op == EXPR_LOAD ? access_cost(pool, all.items[i])
                                          : expr_op_cost(all.items[i]->op);
  return cost;
}

// ---- Axes that are better unrolled ----

// A CHOOSE is free once its selector is a constant, and so is a short division. Returns the
// elements along the axis after which that pattern repeats, or 1.
static int64_t period_along(Pool *pool, const Expr *expr, const Axis *axis) {
  if (expr->op != EXPR_CHOOSE && expr->op != EXPR_REMAINDER && expr->op != EXPR_QUOTIENT) return 1;
  int64_t stride = 0;
  const Expr *index = expr->operands[0];
  if (!index_stride(pool, index, axis->variable, &stride) || stride == 0) return 1;
  if (expr->op == EXPR_CHOOSE) return axis->usual;
  return expr->constant <= LONGEST_PERIOD ? expr->constant : 1;
}

static int64_t *find_unrolled(const Schedule *schedule) {
  enum { MOST_POSITIONS = 64 };
  const Kernel *kernel = schedule->kernel;
  int64_t *unrolled = NEW_ARRAY(kernel->pool->arena, int64_t, kernel->axes.count);
  ExprList roots = kernel_roots(kernel);
  ExprList all = expr_order(kernel->pool, roots.items, roots.count);
  int64_t positions = 1;
  for (int a = 0; a < kernel->axes.count; a++) {
    const Axis *axis = &kernel->axes.items[a];
    unrolled[a] = 1;
    if (a >= schedule->outputs || !axis_is_fixed(axis) || kernel_is_matmul(kernel) ||
        axis_has_segments(kernel, axis))
      continue;
    for (int i = 0; i < all.count; i++) {
      int64_t period = period_along(kernel->pool, all.items[i], axis);
      if (period > unrolled[a] && period <= MOST_UNROLLED &&
          positions * period <= (kernel->term ? MOST_UNROLLED : MOST_POSITIONS))
        unrolled[a] = period;
    }
    positions *= unrolled[a];
  }
  return unrolled;
}

// ---- Vectors ----

static int64_t elements_per_position(const Vectoring *vectoring, int axis) {
  return axis == vectoring->axis ? target_lanes(vectoring->schedule->target) : 1;
}

static int64_t position_count(const Vectoring *vectoring, int axis) {
  return quotient_up(vectoring->schedule->kernel->axes.items[axis].usual,
                     elements_per_position(vectoring, axis));
}

static Substitution vectorizing(const Schedule *schedule, int vector_axis) {
  Pool *pool = schedule->kernel->pool;
  Substitution substitution = {.pool = pool};
  if (vector_axis == NO_AXIS) return substitution;
  const Axis *axis = &schedule->kernel->axes.items[vector_axis];
  int lanes = target_lanes(schedule->target);
  const Expr *lane = expr_lane(pool, axis->extent->max < lanes ? (int)axis->extent->max : lanes);
  const Expr *vector = expr_variable(pool, "v", 0, (axis->extent->max - 1) / lanes);
  substitution_add(&substitution, axis->variable, index_add_multiple(pool, lane, lanes, vector));
  return substitution;
}

static Vectoring try_vectors(const Schedule *schedule, int axis, int64_t *unrolled) {
  const Kernel *kernel = schedule->kernel;
  Pool *pool = kernel->pool;
  Vectoring vectoring = {.schedule = schedule, .axis = axis, .unrolled = unrolled};
  Substitution substitution = vectorizing(schedule, axis);
  ExprList writes = epilogue_roots(kernel);
  for (int i = 0; i < writes.count; i++)
    writes.items[i] = substitute(&substitution, writes.items[i]);
  vectoring.end_cycles =
      operation_cost(pool, writes.items, writes.count) / schedule->target->vector_units;
  if (axis >= schedule->outputs) vectoring.end_cycles += log2(target_lanes(schedule->target)) + 1;
  if (!kernel->term) return vectoring;

  const Expr *term = substitute(&substitution, kernel->term);
  vectoring.term_cycles = (operation_cost(pool, &term, 1) + 1) / schedule->target->vector_units;
  vectoring.steps = 1;
  for (int a = schedule->outputs; a < kernel->axes.count; a++)
    vectoring.steps *= (double)position_count(&vectoring, a);
  for (int side = 0; kernel_is_matmul(kernel) && side < 2; side++) {
    const Expr *load = substitute(&substitution, kernel->term->operands[side]);
    // A whole vector may lie across two cache lines, and a single number cannot.
    double cost = operation_cost(pool, &load, 1) + (load->lanes ? 0.01 : 0);
    vectoring.factors[side] = (OperandCost){kernel->term->operands[side], cost};
  }
  return vectoring;
}

static bool can_be_vectors(const Schedule *schedule, int index) {
  const Axis *axis = &schedule->kernel->axes.items[index];
  if (axis->role == AXIS_REDUCED)
    return axis_is_fixed(axis) && schedule->kernel->reduction != REDUCE_ARGMAX;
  return axis->role == AXIS_OUTPUT && !axis_has_segments(schedule->kernel, axis) &&
         (axis_is_fixed(axis) || axis->usual >= target_lanes(schedule->target));
}

// ---- Tiles ----

static int64_t block_extent(const Axis *axis) {
  if (axis_is_fixed(axis)) return axis->usual;
  return quotient_up(axis->usual, quotient_up(axis->usual, LONGEST_ROW_BLOCK));
}

static Cut cut_along(const Vectoring *vectoring, int index, int64_t positions) {
  if (index == NO_AXIS) return aligned_cut(1, 1);
  const Axis *axis = &vectoring->schedule->kernel->axes.items[index];
  if (index != vectoring->axis) return balanced_cut(block_extent(axis), positions);
  return aligned_cut(axis->usual, positions * elements_per_position(vectoring, index));
}

// Cycles for one step of the sum in a tile, or infinity if the tile lacks registers.
static double step_cycles(const Vectoring *vectoring, bool uses[2][2], const int64_t positions[2]) {
  const Target *target = vectoring->schedule->target;
  int64_t sums = positions[0] * positions[1];
  int64_t copies[2];
  double loads = 0;
  double wide_loads = 0;
  for (int side = 0; side < 2; side++) {
    double cost = vectoring->factors[side].cost;
    copies[side] = (uses[side][0] ? positions[0] : 1) * (uses[side][1] ? positions[1] : 1);
    loads += floor(cost) * (double)copies[side];
    wide_loads += cost > 1 ? (double)copies[side] : 0;
  }
  // One operand stays in registers while the other passes through.
  int64_t kept = copies[0] < copies[1] ? copies[0] : copies[1];
  if (sums + (kept == sums ? 1 : kept) + 1 + !target->has_fma > target->registers) return INFINITY;
  double waiting = (double)target->latency / (double)chain_count(vectoring->schedule, sums);
  return fmax(fmax((double)sums, loads) / target->vector_units, waiting) + 0.05 * loads +
         0.15 * wide_loads + 0.2;
}

// For all tiles of the two axes together.
static double tile_cycles(const Vectoring *vectoring, bool uses[2][2], const RegisterTile *tile) {
  Cut cuts[2];
  double cycles = 0;
  double variants = 0;
  double elements = 0;
  for (int i = 0; i < 2; i++) cuts[i] = cut_along(vectoring, tile->axes[i], tile->positions[i]);
  for (int variant = 0; variant < 4; variant++) {
    TileRun runs[2] = {cuts[0].runs[variant / 2], cuts[1].runs[variant % 2]};
    double count = (double)runs[0].count * (double)runs[1].count;
    if (count == 0) continue;
    int64_t positions[2];
    for (int i = 0; i < 2; i++)
      positions[i] =
          tile->axes[i] == NO_AXIS
              ? 1
              : quotient_up(runs[i].elements, elements_per_position(vectoring, tile->axes[i]));
    cycles +=
        count * (vectoring->steps * step_cycles(vectoring, uses, positions) +
                 (double)(positions[0] * positions[1]) * vectoring->end_cycles + TILE_OVERHEAD);
    elements += count * (double)runs[0].elements * (double)runs[1].elements;
    variants++;
  }
  for (int i = 0; i < 2; i++)
    if (tile->axes[i] != NO_AXIS)
      cycles *= (double)vectoring->schedule->kernel->axes.items[tile->axes[i]].usual;
  return cycles / elements * (1 + 0.003 * variants); // each variant is more code
}

static double positions_beside(const Vectoring *vectoring, int first, int second) {
  double count = 1;
  for (int a = 0; a < vectoring->schedule->outputs; a++)
    if (a != first && a != second) count *= (double)position_count(vectoring, a);
  return count;
}

// Tiles that straddle panels use only part of each cache line.
static bool follows_panels(const Vectoring *vectoring, int axis, int64_t positions) {
  if (axis != vectoring->axis || axis == NO_AXIS) return true;
  const Kernel *kernel = vectoring->schedule->kernel;
  int64_t elements = positions * elements_per_position(vectoring, axis);
  int64_t panel = target_panel(vectoring->schedule->target);
  int64_t stride = 0;
  for (int side = 0; side < 2; side++)
    if (!index_stride(kernel->pool, vectoring->factors[side].load->operands[0],
                      kernel->axes.items[axis].variable, &stride))
      return elements % panel == 0 || elements >= kernel->axes.items[axis].usual;
  return true;
}

// Rows of an operand that lie whole pages apart meet in one set of the first cache, which has eight
// lines. Only the inputs lack the padding that prevents it. Returns how many such rows fit.
static int64_t uncrowded_rows(const Vectoring *vectoring, int axis) {
  enum { WAYS = 8 };
  const Schedule *schedule = vectoring->schedule;
  for (int side = 0; side < 2 && axis != NO_AXIS; side++) {
    const Expr *load = vectoring->factors[side].load;
    int64_t stride = 0;
    if (is_strided_along(schedule->kernel->pool, load, axis_at(schedule, axis)->variable,
                         &stride) &&
        stride * number_size(load->array->type) % (schedule->target->caches.l1 / WAYS) == 0)
      return WAYS - 1;
  }
  return INT64_MAX;
}

static void search_axes(const Vectoring *vectoring, int first, int second, RegisterTile *best) {
  const Kernel *kernel = vectoring->schedule->kernel;
  RegisterTile tile = {.axes = {first, second}};
  bool uses[2][2] = {0};
  int64_t most[2] = {1, 1};
  for (int i = 0; i < 2; i++) {
    if (tile.axes[i] == NO_AXIS) continue;
    const Axis *axis = &kernel->axes.items[tile.axes[i]];
    most[i] = position_count(vectoring, tile.axes[i]);
    for (int side = 0; side < 2; side++)
      uses[side][i] = expr_uses(kernel->pool, vectoring->factors[side].load, axis->variable);
  }
  int64_t registers = vectoring->schedule->target->registers;
  int64_t uncrowded = uncrowded_rows(vectoring, first);
  // A tile along an outer axis reads and writes in many places at once.
  double beside = positions_beside(vectoring, first, second) *
                  (1 + 0.02 * (first == NO_AXIS ? 0 : vectoring->schedule->outputs - first));
  for (int64_t n = 1; n <= most[1] && n <= MOST_UNROLLED; n++) {
    double penalty = follows_panels(vectoring, second, n) ? 1 : 1.1;
    for (int64_t m = 1; m <= most[0] && m * n < registers && m <= 14; m++) {
      tile.positions[0] = m;
      tile.positions[1] = n;
      tile.cycles =
          beside * penalty * (m > uncrowded ? 1.2 : 1) * tile_cycles(vectoring, uses, &tile);
      if (tile.cycles < best->cycles) *best = tile;
    }
  }
}

// Inner axes are tried first, and win ties.
static RegisterTile matmul_tile(const Vectoring *vectoring) {
  int outputs = vectoring->schedule->outputs;
  bool along_output = vectoring->axis != NO_AXIS && vectoring->axis < outputs;
  RegisterTile best = {.cycles = INFINITY};
  for (int second = outputs - 1; second >= NO_AXIS; second--)
    for (int first = outputs - 1; first >= NO_AXIS; first--)
      if (along_output ? second == vectoring->axis && first != second
                       : first < second || first == NO_AXIS)
        search_axes(vectoring, first, second, &best);
  return best;
}

// The tile for zero skipping. The fewer its rows, the more terms are zero in all of them.
static RegisterTile sparse_tile(const Vectoring *vectoring, double dense_cycles) {
  const Target *target = vectoring->schedule->target;
  int64_t vectors = 2 * target_panel(target) / target_lanes(target);
  int64_t rows = (target->registers - 1 - !target->has_fma) / (vectors + 1);
  int64_t most = target_lanes(target) < 4 ? target_lanes(target) : 4; // one vector marks them all
  return (RegisterTile){{0, 1}, {rows < most ? rows : most, vectors}, dense_cycles * 0.6};
}

// A long sum down columns takes a few vectors side by side, so that it uses whole cache lines.
static RegisterTile plain_tile(const Vectoring *vectoring) {
  const Schedule *schedule = vectoring->schedule;
  RegisterTile tile = {.axes = {NO_AXIS, NO_AXIS}, .positions = {1, 1}};
  bool along_output = vectoring->axis != NO_AXIS && vectoring->axis < schedule->outputs;
  if (along_output && vectoring->steps >= 16 && vectoring->term_cycles <= 8 &&
      schedule->kernel->reduction != REDUCE_ARGMAX) {
    tile.axes[1] = vectoring->axis;
    tile.positions[1] = 4;
  }
  if (along_output && kernel_segment(schedule->kernel)) { // each tile walks the segment again
    tile.axes[1] = vectoring->axis;
    tile.positions[1] = MOST_UNROLLED;
  }
  tile.cycles = positions_beside(vectoring, NO_AXIS, NO_AXIS) *
                (vectoring->steps * vectoring->term_cycles + vectoring->end_cycles + 0.5);
  if (along_output && vectoring->unrolled[vectoring->axis] > 1) tile.cycles *= 2;
  return tile;
}

static void adopt(Schedule *schedule, const Vectoring *vectoring, const RegisterTile *tile) {
  schedule->vector_axis = vectoring->axis;
  schedule->cycles = tile->cycles;
  schedule->lead_axis = tile->axes[tile->positions[1] > tile->positions[0]];
  for (int a = 0; a < schedule->outputs; a++) {
    int64_t elements =
        a == vectoring->axis ? elements_per_position(vectoring, a) : vectoring->unrolled[a];
    schedule->cuts[a] = aligned_cut(schedule->kernel->axes.items[a].usual, elements);
  }
  for (int i = 0; i < 2; i++)
    if (tile->axes[i] != NO_AXIS)
      schedule->cuts[tile->axes[i]] = cut_along(vectoring, tile->axes[i], tile->positions[i]);
}

void choose_register_tile(Schedule *schedule) {
  const Kernel *kernel = schedule->kernel;
  schedule->cuts = NEW_ARRAY(kernel->pool->arena, Cut, schedule->outputs);
  schedule->cycles = INFINITY;
  int64_t *unrolled = find_unrolled(schedule);
  for (int axis = kernel->axes.count - 1; axis >= NO_AXIS; axis--) {
    if (axis != NO_AXIS &&
        (!schedule->target->uses[USE_VECTORS] || !can_be_vectors(schedule, axis)))
      continue;
    if (schedule->is_sequential && axis != 1) continue;
    Vectoring vectoring = try_vectors(schedule, axis, unrolled);
    vectoring.end_cycles *= likely_k_blocks(schedule);
    RegisterTile tile = kernel_is_matmul(kernel) && schedule->target->uses[USE_REGISTER_TILES]
                            ? matmul_tile(&vectoring)
                            : plain_tile(&vectoring);
    if (schedule->sparse && axis == 1) tile = sparse_tile(&vectoring, tile.cycles);
    if (tile.cycles < schedule->cycles) adopt(schedule, &vectoring, &tile);
  }
}
