// Transposing in registers. A load whose lanes lie far apart takes them one by one. But if a tile
// has as many such loads as lanes, each one element after the last, they cover a square. Its rows
// are then loaded as vectors, and log2(lanes) rounds of shuffles turn them into its columns.
#include "codegen/cpu/loops/loops.h"
#include "codegen/kernel/index.h"

// Each round swaps the two blocks off the diagonal, in every square of side 2 * distance.
const Expr **transpose_square(Pool *pool, const Expr **vectors, int lanes) {
  const Expr *lane = expr_cast(pool, expr_lane(pool, lanes), SCALAR_I32);
  for (int distance = 1; distance < lanes; distance *= 2) {
    const Expr *bit = expr_binary(pool, EXPR_BIT_AND, lane, expr_i32(pool, distance));
    const Expr **next = NEW_ARRAY(pool->arena, const Expr *, lanes);
    for (int i = 0; i < lanes; i++)
      next[i] = expr_select(pool, expr_binary(pool, EXPR_EQUAL, bit, expr_i32(pool, i & distance)),
                            vectors[i], expr_butterfly(pool, vectors[i ^ distance], distance));
    vectors = next;
  }
  return vectors;
}

static const Expr *moved(Pool *pool, const Expr *load, int64_t lanes_by, int64_t start_by) {
  const Expr *position = index_offset(pool, load->operands[0], start_by);
  return expr_load(pool, load->array,
                   index_add_multiple(pool, position, lanes_by, expr_lane(pool, load->lanes)),
                   NULL);
}

// `left` holds the tile's loads that are in no square yet.
static void take_square(Substitution *squares, Table *left, const Expr *first, int64_t stride) {
  Pool *pool = squares->pool;
  int lanes = first->lanes;
  for (int i = 0; i < lanes; i++)
    if (!table_find(left, &moved(pool, first, 0, i)->id, sizeof(int))) return;
  const Expr **rows = NEW_ARRAY(pool->arena, const Expr *, lanes);
  for (int i = 0; i < lanes; i++) rows[i] = moved(pool, first, 1 - stride, i * stride);
  const Expr **columns = transpose_square(pool, rows, lanes);
  for (int i = 0; i < lanes; i++) {
    const Expr *load = moved(pool, first, 0, i);
    substitution_add(squares, load, columns[i]);
    *table_place(left, &load->id, sizeof load->id) = NULL;
  }
}

void transpose_loads(const Schedule *schedule, Block *assignments, int first) {
  Pool *pool = schedule->kernel->pool;
  ExprList values = {0};
  for (int i = first; i < assignments->count; i++)
    for (int w = 0; w < assignments->items[i]->writes.count; w++)
      PUSH(pool->arena, values, assignments->items[i]->writes.items[w].value);
  ExprList all = expr_order(pool, values.items, values.count);
  Table left = {.arena = pool->arena};
  for (int i = 0; i < all.count; i++) *table_place(&left, &all.items[i]->id, sizeof(int)) = pool;

  Substitution squares = {.pool = pool};
  for (int i = 0; i < all.count; i++) {
    const Expr *load = all.items[i];
    int64_t stride = 0;
    if (load->lanes == target_lanes(schedule->target) &&
        is_strided_along(pool, load, expr_lane(pool, load->lanes), &stride))
      take_square(&squares, &left, load, stride);
  }
  for (int i = first; i < assignments->count; i++) {
    WriteList *writes = &assignments->items[i]->writes;
    for (int w = 0; w < writes->count; w++)
      writes->items[w].value = substitute(&squares, writes->items[w].value);
  }
}
