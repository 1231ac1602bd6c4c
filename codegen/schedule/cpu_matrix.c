// Tiles for a matrix unit, such as Intel's AMX. Each of its registers holds up to 16 rows of one
// vector, and a tile has up to two by two registers of sums.
#include "codegen/kernel/index.h"
#include "codegen/schedule/choosing.h"

enum { LEAST_SIDE = 4 };

static bool has_stride(const Schedule *schedule, const Expr *load, int axis) {
  return index_stride(schedule->kernel->pool, load->operands[0], axis_at(schedule, axis)->variable,
                      &(int64_t){0});
}

// Each vector of the panel is one run of memory.
static bool has_whole_vectors(const Schedule *schedule, const Expr *panel) {
  Pool *pool = schedule->kernel->pool;
  const Axis *axis = axis_at(schedule, schedule->vector_axis);
  int lanes = target_lanes(schedule->target);
  const Expr *lane = expr_lane(pool, lanes);
  const Expr *vector = expr_variable(pool, "v", 0, (axis->extent->max - 1) / lanes);
  const Expr *position = substitute_one(pool, panel->operands[0], axis->variable,
                                        index_add_multiple(pool, lane, lanes, vector));
  int64_t stride = 0;
  return axis_is_fixed(axis) && index_stride(pool, position, lane, &stride) && stride == 1;
}

// The M or K axis that fills most of a register. Among equals, one that needs no transposing wins.
static int best_axis(const Schedule *schedule, bool is_reduced) {
  const Expr *const *operands = schedule->kernel->term->operands;
  const Expr *block = operands[1 - schedule->panel];
  int64_t best_merit = 0, most = (int64_t)target_lanes(schedule->target) * (is_reduced ? 1 : 2);
  int best = NO_AXIS;
  for (int a = 0; a < schedule->kernel->axes.count; a++) {
    const Axis *axis = axis_at(schedule, a);
    if (axis->role != (is_reduced ? AXIS_REDUCED : AXIS_OUTPUT) || axis->usual < LEAST_SIDE ||
        !has_stride(schedule, block, a) ||
        (is_reduced ? !has_stride(schedule, operands[schedule->panel], a)
                    : schedule->roles[a] != MATMUL_M))
      continue;
    int64_t merit = (axis->usual < most ? axis->usual : most) *
                    (is_contiguous_along(schedule, block, a) ? 3 : 1);
    if (merit >= best_merit) best_merit = merit, best = a;
  }
  return best;
}

void choose_matrix_tile(Schedule *schedule) {
  int n = schedule->vector_axis, lanes = target_lanes(schedule->target);
  if (!target_has_matrix_unit(schedule->target) || !kernel_takes_pairs(schedule->kernel) ||
      n == NO_AXIS || n >= schedule->outputs || schedule->roles[n] != MATMUL_N ||
      !has_whole_vectors(schedule, schedule->kernel->term->operands[schedule->panel]))
    return;
  int m = best_axis(schedule, false), k = best_axis(schedule, true);
  if (m == NO_AXIS || k == NO_AXIS) return;
  for (int a = 0; a < schedule->outputs; a++)
    schedule->cuts[a] = aligned_cut(axis_at(schedule, a)->usual, a == n ? 2 * lanes : 1);
  schedule->cuts[m] = balanced_cut(axis_at(schedule, m)->usual, (int64_t)2 * lanes);
  schedule->lead_axis = m;
  schedule->cycles /= MATRIX_SPEEDUP;
  int64_t depth = axis_at(schedule, k)->usual;
  schedule->matrix = (MatrixTile){k, quotient_up(depth, quotient_up(depth, lanes))};
  if (depth % schedule->matrix.depth) schedule->matrix.depth = lanes;
}

int64_t matrix_rows(const Schedule *schedule) {
  int64_t rows = last_tile_length(&schedule->cuts[schedule->lead_axis]);
  int64_t lanes = target_lanes(schedule->target);
  return rows < lanes ? rows : lanes;
}
