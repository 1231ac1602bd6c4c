// Packing, as in BLIS. A weight gradient reads its M operand across the rows, a few numbers from
// each. So a task first copies its block, tile after tile, into the order in which it will be read:
//   packed[(tile's start - block's start) * depth + k * tile's length + m - tile's start]
#include "codegen/cpu/loops/loops.h"
#include "codegen/kernel/index.h"

static const Expr *m_operand(const Schedule *schedule) {
  return schedule->kernel->term->operands[1 - schedule->panel];
}

static const Expr *packed_element(const Schedule *schedule, const PackedBlock *packed,
                                  TileSpan tile, const Expr *m) {
  Pool *pool = schedule->kernel->pool;
  const Expr *k = expr_index(pool, 0);
  for (int a = schedule->outputs; a < schedule->kernel->axes.count; a++)
    k = index_add_multiple(pool, axis_at(schedule, a)->variable, axis_at(schedule, a)->extent->max,
                           k);
  int64_t depth = packed_depth(schedule);
  const Expr *position = index_sum(pool, 0, 4, (int64_t[]){depth - 1, -depth, tile.elements, 1},
                                   (const Expr *[]){tile.start, packed->start, k, m});
  return expr_load(pool, packed->array, position, NULL);
}

void pack_tile(const Schedule *schedule, const PackedBlock *packed, Block *block, TileSpan tile,
               Substitution *terms) {
  Pool *pool = schedule->kernel->pool;
  int lanes = target_lanes(schedule->target);
  for (int64_t at = 0; at < tile.elements; at += lanes) {
    int count = tile.elements - at < lanes ? (int)(tile.elements - at) : lanes;
    const Expr *m = index_offset(pool, tile.start, at);
    if (count > 1) m = index_add(pool, m, expr_lane(pool, count));
    const Expr *value =
        substitute_one(pool, m_operand(schedule), axis_at(schedule, 0)->variable, m);
    block_assign_one(pool, block, substitute(terms, packed_element(schedule, packed, tile, m)),
                     substitute(terms, value));
  }
}

const Kernel *kernel_on_packed(const Schedule *schedule, const PackedBlock *packed, TileSpan tile) {
  Kernel *kernel = kernel_copy(schedule->kernel);
  const Expr *factors[2] = {kernel->term->operands[0], kernel->term->operands[1]};
  factors[1 - schedule->panel] =
      packed_element(schedule, packed, tile, axis_at(schedule, 0)->variable);
  kernel->term = expr_binary(kernel->pool, EXPR_MULTIPLY, factors[0], factors[1]);
  return kernel;
}
