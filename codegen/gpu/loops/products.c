// The arithmetic of an implicit GEMM: factors from shared memory, sums in registers.
#include "codegen/gpu/loops/tiled.h"

// Which of the workers along a side this thread is, or belongs to. N changes fastest.
static const Expr *worker_along(const Tiled *tiled, int side) {
  const Expr *worker = index_quotient(tiled->pool, tiled->routine->thread,
                                      tiled->matrices->matrix ? WARP_THREADS : 1);
  return (side == MATMUL_N ? index_remainder : index_quotient)(
      tiled->pool, worker, tiled->matrices->tile.workers[MATMUL_N]);
}

// ---- With multiply-adds: a thread's elements are spread evenly over each side ----

// Neighbouring threads read neighbouring lines, or else neighbouring vectors of one line.
static const Expr *own_element(const Tiled *tiled, int side, const Expr *index) {
  Pool *pool = tiled->pool;
  int run = tiled->matrices->operands[side].along_k ? 1 : VECTOR_WIDTH;
  return plus(tiled, index_remainder(pool, index, run), run,
              plus(tiled, worker_along(tiled, side), tiled->matrices->tile.workers[side],
                   index_quotient(pool, index, run)));
}

static const Expr *factor_at(const Tiled *tiled, int side, const Expr *index, const Expr *term) {
  return array_at(tiled, tiled->factors[side], 1, plus(tiled, term, VECTOR_WIDTH, index), 0);
}

static void load_vectors(const Tiled *tiled, int side, Block *body, const Expr *stage,
                         const Expr *step) {
  Pool *pool = tiled->pool;
  bool along_k = tiled->matrices->operands[side].along_k;
  const Expr *i = NULL, *k = number(tiled, 0);
  if (!along_k) body = unrolled(tiled, body, "k", VECTOR_WIDTH, &k);
  body = unrolled(tiled, body, "i", tiled->matrices->tile.own[side] / (along_k ? 1 : VECTOR_WIDTH),
                  &i);
  WriteList writes = {0};
  for (int lane = 0; lane < VECTOR_WIDTH; lane++) {
    const Expr *index = along_k ? i : plus(tiled, number(tiled, lane), VECTOR_WIDTH, i);
    const Expr *term = along_k ? number(tiled, lane) : k;
    PUSH(pool->arena, writes,
         (Write){factor_at(tiled, side, index, term),
                 staged_element(tiled, side, stage, own_element(tiled, side, index),
                                plus(tiled, term, VECTOR_WIDTH, step))});
  }
  block_assign(pool, body, writes);
}

static void multiply_vectors(const Tiled *tiled, Block *body) {
  const int *own = tiled->matrices->tile.own;
  const Expr *k = NULL, *i = NULL, *j = NULL;
  body = unrolled(tiled, body, "k", VECTOR_WIDTH, &k);
  body = unrolled(tiled, unrolled(tiled, body, "i", own[MATMUL_M], &i), "j", own[MATMUL_N], &j);
  const Expr *sum = array_at(tiled, tiled->sums, 1, plus(tiled, j, own[MATMUL_N], i), 0);
  block_assign_one(tiled->pool, body, sum,
                   expr_fma(tiled->pool, factor_at(tiled, MATMUL_M, i, k),
                            factor_at(tiled, MATMUL_N, j, k), sum));
}

static void share_vectors(const Tiled *tiled, Block *body) {
  const int *own = tiled->matrices->tile.own;
  const Expr *i = NULL, *j = NULL;
  body = unrolled(tiled, unrolled(tiled, body, "i", own[MATMUL_M], &i), "j",
                  own[MATMUL_N] / VECTOR_WIDTH, &j);
  WriteList writes = {0};
  for (int lane = 0; lane < VECTOR_WIDTH; lane++) {
    const Expr *n = plus(tiled, number(tiled, lane), VECTOR_WIDTH, j);
    PUSH(tiled->pool->arena, writes,
         (Write){result_element(tiled, own_element(tiled, MATMUL_M, i),
                                own_element(tiled, MATMUL_N, n)),
                 array_at(tiled, tiled->sums, 1, plus(tiled, n, own[MATMUL_N], i), 0)});
  }
  block_assign(tiled->pool, body, writes);
}

// ---- With tensor cores: a warp has a rectangle of the tile ----

// In PTX's mma.m16n8kK, with p factors to a register, g = t / 4 and q = t % 4, thread t holds
//   in register r of a: (g + 8 (r % 2), p (q + 4 (r / 2)) + 0 .. p - 1)
//   in register r of b: (p (q + 4 r) + 0 .. p - 1, g)
//   of the sum: (g, 2q) (g, 2q + 1) (g + 8, 2q) (g + 8, 2q + 1)
// Four registers hold one a, or two b side by side.

// A digit of the thread's number.
static const Expr *digit(const Tiled *tiled, int weight, int base) {
  return index_remainder(tiled->pool, index_quotient(tiled->pool, tiled->routine->thread, weight),
                         base);
}

static const Expr *corner_of(const Tiled *tiled, int side) {
  return index_scale(tiled->pool, worker_along(tiled, side), tiled->matrices->tile.own[side]);
}

// Without ldmatrix, rows g and g + 8 of a are elements 2g and 2g + 1, so that one load gets both.
static const Expr *row_of_first(const Tiled *tiled, int half) {
  bool is_plain = has_ldmatrix(tiled->matrices, tiled->matrices->first);
  return plus(tiled, number(tiled, is_plain ? 8 * half : half), is_plain ? 1 : 2,
              digit(tiled, 4, 8));
}

static void load_registers(const Tiled *tiled, Block *body, const char *function, const Expr *to,
                           StagedPlace from) {
  block_call(tiled->pool, body, function, ARGUMENTS(to, from.own, from.stage, from.constant));
}

static void load_fragments(const Tiled *tiled, int side, Block *body, const Expr *stage,
                           const Expr *step, const Expr *set) {
  Pool *pool = tiled->pool;
  const TiledSchedule *matrices = tiled->matrices;
  bool is_first = side == matrices->first, along_k = matrices->operands[side].along_k;
  int count = matrices->tile.own[side] / FRAGMENT, depth = matrices->matrix->k;
  const Expr *i = NULL;
  body = unrolled(tiled, body, "i", count, &i);
  const Expr *element = plus(tiled, corner_of(tiled, side), FRAGMENT, i);
  const Expr *term = index_scale(pool, step, depth), *fragment = plus(tiled, i, count, set);
  if (has_ldmatrix(tiled->matrices,
                   side)) { // lane l names line l % 8 of the matrix for register l / 8
    element = plus(tiled, element, 8, digit(tiled, is_first ? 8 : 16, 2));
    term = plus(tiled, term, depth / 2, digit(tiled, is_first ? 16 : 8, 2));
    load_registers(tiled, body, along_k ? "load<matrices>" : "load<transposed_matrices>",
                   array_at(tiled, tiled->factors[side], 4, fragment, 0),
                   staged_place(tiled, side, stage,
                                plus(tiled, element, along_k, digit(tiled, 1, 8)),
                                plus(tiled, term, !along_k, digit(tiled, 1, 8))));
    return;
  }
  term = index_add(pool, term, digit(tiled, 1, 4));
  for (int64_t r = 0; r < 4; r += 1 + is_first) {
    const Expr *own =
        is_first ? row_of_first(tiled, 0) : index_offset(pool, digit(tiled, 4, 8), r / 2 * 8);
    load_registers(tiled, body, is_first ? "load<two_floats>" : "load<one_float>",
                   array_at(tiled, tiled->factors[side], 4, fragment, r),
                   staged_place(tiled, side, stage, index_add(pool, element, own),
                                index_offset(pool, term, 4 * (is_first ? r / 2 : r % 2))));
  }
}

// Over the fragments of the sum: i along the instruction's first operand, and j along its second.
static Block *for_each_fragment(const Tiled *tiled, Block *body, const Expr **i, const Expr **j,
                                const Expr **fragment) {
  const int *own = tiled->matrices->tile.own;
  int first = tiled->matrices->first;
  body = unrolled(tiled, unrolled(tiled, body, "i", own[first] / FRAGMENT, i), "j", own[!first] / 8,
                  j);
  *fragment = plus(tiled, *j, own[!first] / 8, *i);
  return body;
}

static void multiply_fragments(const Tiled *tiled, Block *body, const Expr *set) {
  const TiledSchedule *matrices = tiled->matrices;
  int first = matrices->first;
  const Expr *i = NULL, *j = NULL, *fragment = NULL;
  body = for_each_fragment(tiled, body, &i, &j, &fragment);
  i = plus(tiled, i, matrices->tile.own[first] / FRAGMENT, set);
  j = plus(tiled, j, matrices->tile.own[!first] / 8, set);
  block_call(tiled->pool, body,
             arena_format(tiled->pool->arena, "%s_product", number_name(matrices->matrix->operand)),
             ARGUMENTS(array_at(tiled, tiled->sums, 4, fragment, 0),
                       array_at(tiled, tiled->factors[first], 4, i, 0),
                       array_at(tiled, tiled->factors[!first], 2, j, 0)));
}

static void share_fragments(const Tiled *tiled, Block *body) {
  Pool *pool = tiled->pool;
  int first = tiled->matrices->first;
  const Expr *i = NULL, *j = NULL, *fragment = NULL, *at[2];
  body = for_each_fragment(tiled, body, &i, &j, &fragment);
  WriteList writes = {0};
  for (int r = 0; r < 4; r++) {
    at[first] = index_add(pool, plus(tiled, corner_of(tiled, first), FRAGMENT, i),
                          row_of_first(tiled, r / 2));
    at[!first] = index_add(pool, plus(tiled, corner_of(tiled, !first), 8, j),
                           plus(tiled, number(tiled, r % 2), 2, digit(tiled, 1, 4)));
    PUSH(pool->arena, writes,
         (Write){result_element(tiled, at[MATMUL_M], at[MATMUL_N]),
                 array_at(tiled, tiled->sums, 4, fragment, r)});
  }
  block_assign(pool, body, writes);
}

// ---- Either ----

void prepare_products(Tiled *tiled, Block *body) {
  Pool *pool = tiled->pool;
  const int *own = tiled->matrices->tile.own;
  bool has_matrix = tiled->matrices->matrix != NULL;
  int sums = own[MATMUL_M] * own[MATMUL_N] / (has_matrix ? WARP_THREADS : 1);
  tiled->sums = routine_array(tiled->routine, ARRAY_PRIVATE, pool->real, sums);
  for (int side = 0; side < 2; side++)
    tiled->factors[side] =
        routine_array(tiled->routine, ARRAY_PRIVATE, pool->real,
                      has_matrix ? 2 * 4 * own[side] / FRAGMENT : VECTOR_WIDTH * own[side]);
  const Expr *i = NULL;
  body = unrolled(tiled, body, "i", sums, &i);
  block_assign_one(pool, body, array_at(tiled, tiled->sums, 1, i, 0), expr_real(pool, 0));
}

int count_steps(const Tiled *tiled) {
  const TiledSchedule *matrices = tiled->matrices;
  return matrices->k_tile / (matrices->matrix ? matrices->matrix->k : VECTOR_WIDTH);
}

void load_factors(const Tiled *tiled, Block *body, const Expr *stage, const Expr *step,
                  const Expr *set) {
  for (int side = 0; side < 2; side++) {
    if (tiled->matrices->matrix)
      load_fragments(tiled, side, body, stage, step, set);
    else
      load_vectors(tiled, side, body, stage, step);
  }
}

void multiply_factors(const Tiled *tiled, Block *body, const Expr *set) {
  if (tiled->matrices->matrix)
    multiply_fragments(tiled, body, set);
  else
    multiply_vectors(tiled, body);
}

void share_sums(const Tiled *tiled, Block *body) {
  (tiled->matrices->matrix ? share_fragments : share_vectors)(tiled, body);
}
