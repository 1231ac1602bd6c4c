// Implicit GEMM: the operands are gathered as they are needed, so a convolution's windows are never
// stored. A block sums one tile of the result in registers. The K-tiles are double-buffered: while
// it multiplies one from shared memory, it fetches the next. At the end the tile passes through
// shared memory too, so that the epilogue reads and writes whole lines.
#include "codegen/gpu/loops/loops.h"
#include "codegen/kernel/index.h"
#include "ir/support/invariant.h"

// How one operand's K-tiles travel, and how they lie in shared memory.
typedef struct {
  bool along_terms; // neighbouring threads fetch neighbouring terms
  int width, fetches;
  const KernelArray *fetched;
  int64_t start, term_stride, element_stride;
} Feed;

typedef struct {
  const GpuStage *stage;
  const TiledSchedule *matrices;
  Pool *pool;
  Routine *routine;
  const Expr *matmul, *tiles[2], *split; // this block's
  Feed feeds[2];
  int64_t buffer_size, result_pitch;
  const KernelArray *shared, *sums;
} Tiled;

static const Expr *number(const Tiled *tiled, int64_t value) {
  return expr_index(tiled->pool, value);
}

// a + factor * b
static const Expr *plus(const Tiled *tiled, const Expr *a, int64_t factor, const Expr *b) {
  return index_add_multiple(tiled->pool, a, factor, b);
}

// array[factor * index + offset]
static const Expr *array_at(const Tiled *tiled, const KernelArray *array, int64_t factor,
                            const Expr *index, int64_t offset) {
  return expr_load(tiled->pool, array, plus(tiled, number(tiled, offset), factor, index), NULL);
}

static Block *unrolled(const Tiled *tiled, Block *block, const char *name, int64_t trip_count,
                       const Expr **counter) {
  return block_repeat(tiled->pool, block, name, number(tiled, trip_count), 0, counter);
}

// Whatever grows with the rows takes the block number's highest digit.
static void place_block(Tiled *tiled, Block *body) {
  Pool *pool = tiled->pool;
  const TiledSchedule *matrices = tiled->matrices;
  const AxisGroup *spans[] = {&matrices->groups[MATMUL_N], &matrices->groups[MATMUL_M],
                              &matrices->groups[MATMUL_BATCH]};
  const int sizes[] = {matrices->tile.size[MATMUL_N], matrices->tile.size[MATMUL_M], 1};
  const Expr **places[] = {&tiled->tiles[MATMUL_N], &tiled->tiles[MATMUL_M], &tiled->matmul};
  const char *const names[] = {"tile_n", "tile_m", "batch"};
  const Expr *rest = tiled->routine->block;
  for (int i = 0; i < COUNT_OF(spans); i++) {
    if (spans[i]->rows) continue;
    int64_t count = quotient_up(spans[i]->fixed, sizes[i]);
    *places[i] = block_let(pool, body, names[i], index_remainder(pool, rest, count));
    rest = index_quotient(pool, rest, count);
  }
  int64_t splits = tiled->stage->schedule.split_k;
  tiled->split = block_let(pool, body, "split", index_remainder(pool, rest, splits));
  for (int i = 0; i < COUNT_OF(spans); i++)
    if (spans[i]->rows)
      *places[i] = block_let(pool, body, names[i], index_quotient(pool, rest, splits));
}

// The pitches keep the threads of a warp on different banks.
static void plan_feeds(Tiled *tiled) {
  const TiledSchedule *matrices = tiled->matrices;
  for (int side = 0; side < 2; side++) {
    Feed *feed = &tiled->feeds[side];
    int size = matrices->tile.size[side];
    *feed = (Feed){.along_terms = matrices->loads_along_k[side],
                   .width = matrices->load_widths[side],
                   .start = tiled->buffer_size};
    feed->fetches = size * tiled->matrices->k_tile / feed->width / BLOCK_THREADS;
    feed->fetched = routine_array(tiled->routine, ARRAY_PRIVATE, tiled->pool->real,
                                  (int64_t)feed->fetches * feed->width);
    bool by_element = tiled->matrices->matrix && feed->along_terms;
    feed->element_stride = by_element ? tiled->matrices->k_tile + 4 : 1;
    feed->term_stride = by_element ? 1 : size + (tiled->matrices->matrix ? 8 : 4);
    tiled->buffer_size +=
        by_element ? size * feed->element_stride : tiled->matrices->k_tile * feed->term_stride;
  }
  tiled->result_pitch = matrices->tile.size[MATMUL_N] + (tiled->matrices->matrix ? 8 : 0);
  int64_t result_size = matrices->tile.size[MATMUL_M] * tiled->result_pitch;
  tiled->shared =
      routine_array(tiled->routine, ARRAY_SHARED, tiled->pool->real,
                    result_size > 2 * tiled->buffer_size ? result_size : 2 * tiled->buffer_size);
}

static const Expr *k_tile_element(const Tiled *tiled, int side, const Expr *buffer,
                                  const Expr *term, const Expr *element) {
  const Feed *feed = &tiled->feeds[side];
  const Expr *position =
      index_sum(tiled->pool, feed->start, 3,
                (int64_t[]){tiled->buffer_size, feed->term_stride, feed->element_stride},
                (const Expr *[]){buffer, term, element});
  return expr_load(tiled->pool, tiled->shared, position, NULL);
}

// One of a thread's fetches: where it lies in the K-tile, in units of its own extent.
typedef struct {
  const Expr *index, *term, *element;
  int terms, elements;
} TileLoad;

static Block *for_each_fetch(const Tiled *tiled, int side, Block *body, TileLoad *fetch) {
  Pool *pool = tiled->pool;
  const Feed *feed = &tiled->feeds[side];
  body = unrolled(tiled, body, "i", feed->fetches, &fetch->index);
  const Expr *unit = plus(tiled, tiled->routine->thread, BLOCK_THREADS, fetch->index);
  int line = (feed->along_terms ? tiled->matrices->k_tile : tiled->matrices->tile.size[side]) /
             feed->width;
  const Expr *fast = index_remainder(pool, unit, line), *slow = index_quotient(pool, unit, line);
  fetch->term = feed->along_terms ? fast : slow;
  fetch->element = feed->along_terms ? slow : fast;
  fetch->terms = feed->along_terms ? feed->width : 1;
  fetch->elements = feed->along_terms ? 1 : feed->width;
  return body;
}

// Elements past the result's edge repeat the last ones, and terms past the sum's end are zeros.
static void fetch_k_tile(const Tiled *tiled, int side, const Expr *k_tile, Block *body) {
  Pool *pool = tiled->pool;
  const TiledSchedule *matrices = tiled->matrices;
  const Feed *feed = &tiled->feeds[side];
  TileLoad fetch;
  body = for_each_fetch(tiled, side, body, &fetch);
  const Expr *last =
      index_offset(pool, group_vectors(pool, &matrices->groups[side], fetch.elements), -1);
  const Expr *element =
      plus(tiled, fetch.element, matrices->tile.size[side] / fetch.elements, tiled->tiles[side]);
  element = block_let(pool, body, side == MATMUL_M ? "m" : "n",
                      expr_binary(pool, EXPR_MINIMUM, element, last));
  const Expr *term = block_let(
      pool, body, "k", plus(tiled, fetch.term, tiled->matrices->k_tile / fetch.terms, k_tile));
  const Expr *inside = expr_binary(pool, EXPR_LESS, term,
                                   group_vectors(pool, &matrices->groups[MATMUL_K], fetch.terms));

  const Expr *operand = matrices->operands[side];
  WriteList writes = {0};
  for (int lane = 0; lane < feed->width; lane++) {
    Substitution at = {.pool = pool};
    group_bind(&matrices->groups[MATMUL_BATCH], &at, tiled->matmul, 1, 0);
    group_bind(&matrices->groups[side], &at, element, fetch.elements, lane % fetch.elements);
    group_bind(&matrices->groups[MATMUL_K], &at, term, fetch.terms, lane % fetch.terms);
    const Expr *guard = expr_binary(pool, EXPR_AND, inside, substitute(&at, operand->operands[1]));
    PUSH(pool->arena, writes,
         (Write){array_at(tiled, feed->fetched, feed->width, fetch.index, lane),
                 expr_load(pool, operand->array, substitute(&at, operand->operands[0]), guard)});
  }
  block_assign(pool, body, writes);
}

static void share_k_tile(const Tiled *tiled, int side, const Expr *buffer, Block *body) {
  const Feed *feed = &tiled->feeds[side];
  TileLoad fetch;
  body = for_each_fetch(tiled, side, body, &fetch);
  WriteList writes = {0};
  for (int lane = 0; lane < feed->width; lane++) {
    const Expr *term = plus(tiled, number(tiled, lane % fetch.terms), fetch.terms, fetch.term);
    const Expr *element =
        plus(tiled, number(tiled, lane % fetch.elements), fetch.elements, fetch.element);
    PUSH(tiled->pool->arena, writes,
         (Write){k_tile_element(tiled, side, buffer, term, element),
                 array_at(tiled, feed->fetched, feed->width, fetch.index, lane)});
  }
  block_assign(tiled->pool, body, writes);
}

static const Expr *result_element(const Tiled *tiled, const Expr *m, const Expr *n) {
  return expr_load(tiled->pool, tiled->shared, plus(tiled, n, tiled->result_pitch, m), NULL);
}

// ---- With multiply-adds: a thread has vectors of elements, spread evenly over each side ----

static const Expr *own_element(const Tiled *tiled, int side, const Expr *vector, const Expr *lane) {
  const BlockTile *tile = &tiled->matrices->tile;
  int threads_n = tile->size[MATMUL_N] / tile->own[MATMUL_N];
  const Expr *thread = side == MATMUL_N
                           ? index_remainder(tiled->pool, tiled->routine->thread, threads_n)
                           : index_quotient(tiled->pool, tiled->routine->thread, threads_n);
  return plus(tiled, lane, VECTOR_WIDTH,
              plus(tiled, thread, tile->size[side] / tile->own[side], vector));
}

static void multiply_k_tiles(const Tiled *tiled, const Expr *buffer, Block *body) {
  Pool *pool = tiled->pool;
  const int *own = tiled->matrices->tile.own;
  const Expr *k = NULL, *i = NULL, *j = NULL;
  const KernelArray *factors[2];
  body = block_repeat(pool, body, "k", number(tiled, tiled->matrices->k_tile), 4, &k);
  for (int side = 0; side < 2; side++) {
    factors[side] = routine_array(tiled->routine, ARRAY_PRIVATE, tiled->pool->real, own[side]);
    Block *loop = unrolled(tiled, body, "i", own[side] / VECTOR_WIDTH, &i);
    WriteList writes = {0};
    for (int lane = 0; lane < VECTOR_WIDTH; lane++)
      PUSH(pool->arena, writes,
           (Write){array_at(tiled, factors[side], VECTOR_WIDTH, i, lane),
                   k_tile_element(tiled, side, buffer, k,
                                  own_element(tiled, side, i, number(tiled, lane)))});
    block_assign(pool, loop, writes);
  }
  body = unrolled(tiled, unrolled(tiled, body, "i", own[MATMUL_M], &i), "j", own[MATMUL_N], &j);
  const Expr *sum = array_at(tiled, tiled->sums, 1, plus(tiled, j, own[MATMUL_N], i), 0);
  block_assign_one(pool, body, sum,
                   expr_fma(pool, array_at(tiled, factors[MATMUL_M], 1, i, 0),
                            array_at(tiled, factors[MATMUL_N], 1, j, 0), sum));
}

static void share_sums(const Tiled *tiled, Block *body) {
  Pool *pool = tiled->pool;
  const int *own = tiled->matrices->tile.own;
  const Expr *i = NULL, *j = NULL;
  body = unrolled(tiled, unrolled(tiled, body, "i", own[MATMUL_M], &i), "j",
                  own[MATMUL_N] / VECTOR_WIDTH, &j);
  const Expr *m = own_element(tiled, MATMUL_M, index_quotient(pool, i, VECTOR_WIDTH),
                              index_remainder(pool, i, VECTOR_WIDTH));
  const Expr *vector = plus(tiled, j, own[MATMUL_N] / VECTOR_WIDTH, i);
  WriteList writes = {0};
  for (int lane = 0; lane < VECTOR_WIDTH; lane++)
    PUSH(pool->arena, writes,
         (Write){result_element(tiled, m, own_element(tiled, MATMUL_N, j, number(tiled, lane))),
                 array_at(tiled, tiled->sums, VECTOR_WIDTH, vector, lane)});
  block_assign(pool, body, writes);
}

// ---- With tensor cores: a warp has a quarter of the tile, as fragments of 16 x 8 ----

// In PTX's mma.m16n8kK, with p factors to a register, g = t / 4 and q = t % 4, thread t holds
//   in register r of a: (g + 8 (r % 2), p (q + 4 (r / 2)) + 0 .. p - 1)
//   in register r of b: (p (q + 4 r) + 0 .. p - 1, g)
//   of the sum: (g, 2q) (g, 2q + 1) (g + 8, 2q) (g + 8, 2q + 1)
static const int FRAGMENT[2] = {16, 8};

typedef struct {
  int fragments[2];
  const Expr *corner[2], *g, *q;
} Warp;

static Warp warp_of(const Tiled *tiled) {
  Pool *pool = tiled->pool;
  const int *size = tiled->matrices->tile.size;
  const Expr *thread = tiled->routine->thread, *index = index_quotient(pool, thread, 32);
  int m = size[MATMUL_M] >= 4 * size[MATMUL_N] ? 4 : size[MATMUL_N] >= 4 * size[MATMUL_M] ? 1 : 2;
  int own[2] = {size[MATMUL_M] / m, size[MATMUL_N] * m / 4};
  return (Warp){
      .fragments = {own[MATMUL_M] / FRAGMENT[MATMUL_M], own[MATMUL_N] / FRAGMENT[MATMUL_N]},
      .corner = {index_scale(pool, index_remainder(pool, index, m), own[MATMUL_M]),
                 index_scale(pool, index_quotient(pool, index, m), own[MATMUL_N])},
      .g = index_quotient(pool, index_remainder(pool, thread, 32), 4),
      .q = index_remainder(pool, thread, 4)};
}

static void multiply_fragments(const Tiled *tiled, const Expr *buffer, Block *body) {
  Pool *pool = tiled->pool;
  Warp warp = warp_of(tiled);
  const Expr *k = NULL, *i = NULL, *j = NULL;
  const MatrixInstruction *matrix = tiled->matrices->matrix;
  int packed = factors_per_register(matrix);
  const KernelArray *factors[2];
  body = unrolled(tiled, body, "k", tiled->matrices->k_tile / matrix->k, &k);
  const Expr *first_term = plus(tiled, index_scale(pool, warp.q, packed), matrix->k, k);
  for (int side = 0; side < 2; side++) {
    int eights = FRAGMENT[side] / 8, held = eights * matrix->k / 4;
    factors[side] = routine_array(tiled->routine, ARRAY_PRIVATE, tiled->pool->real,
                                  (int64_t)held * warp.fragments[side]);
    Block *loop = unrolled(tiled, body, "i", warp.fragments[side], &i);
    const Expr *element =
        plus(tiled, index_add(pool, warp.corner[side], warp.g), FRAGMENT[side], i);
    WriteList writes = {0};
    for (int64_t n = 0; n < held; n++)
      PUSH(pool->arena, writes,
           (Write){array_at(tiled, factors[side], held, i, n),
                   k_tile_element(tiled, side, buffer,
                                  index_offset(pool, first_term,
                                               n / packed / eights * 4 * packed + n % packed),
                                  index_offset(pool, element, n / packed % eights * 8))});
    block_assign(pool, loop, writes);
  }
  body = unrolled(tiled, body, "i", warp.fragments[MATMUL_M], &i);
  body = unrolled(tiled, body, "j", warp.fragments[MATMUL_N], &j);
  Statement *matmul = block_add(pool, body, STATEMENT_WARP_MATMUL);
  matmul->variable =
      array_at(tiled, tiled->sums, 4, plus(tiled, j, warp.fragments[MATMUL_N], i), 0);
  matmul->begin = array_at(tiled, factors[MATMUL_M], matrix->k / 2, i, 0);
  matmul->end = array_at(tiled, factors[MATMUL_N], matrix->k / 4, j, 0);
}

static void share_fragments(const Tiled *tiled, Block *body) {
  Pool *pool = tiled->pool;
  Warp warp = warp_of(tiled);
  const Expr *i = NULL, *j = NULL;
  body = unrolled(tiled, body, "i", warp.fragments[MATMUL_M], &i);
  body = unrolled(tiled, body, "j", warp.fragments[MATMUL_N], &j);
  const Expr *m =
      plus(tiled, index_add(pool, warp.corner[MATMUL_M], warp.g), FRAGMENT[MATMUL_M], i);
  const Expr *n = plus(tiled, plus(tiled, warp.corner[MATMUL_N], 2, warp.q), FRAGMENT[MATMUL_N], j);
  WriteList writes = {0};
  for (int64_t held = 0; held < 4; held++)
    PUSH(pool->arena, writes,
         (Write){
             result_element(tiled, index_offset(pool, m, held / 2 * 8),
                            index_offset(pool, n, held % 2)),
             array_at(tiled, tiled->sums, 4, plus(tiled, j, warp.fragments[MATMUL_N], i), held)});
  block_assign(pool, body, writes);
}

// ---- The whole ----

// Iteration t fetches K-tile t, multiplies K-tile t - 1, and only then waits for what it fetched.
static void sum_k_tiles(const Tiled *tiled, Block *body) {
  Pool *pool = tiled->pool;
  int64_t splits = tiled->stage->schedule.split_k;
  const Expr *k_tiles = index_quotient_up(
      pool, group_vectors(pool, &tiled->matrices->groups[MATMUL_K], 1), tiled->matrices->k_tile);
  const Expr *trip_count =
      block_let(pool, body, "trip_count",
                index_quotient_up(pool, plus(tiled, k_tiles, -1, tiled->split), splits));
  const Expr *iteration = NULL;
  body = block_repeat(pool, body, "iteration", index_offset(pool, trip_count, 1), 1, &iteration);
  const Expr *fetches = expr_binary(pool, EXPR_LESS, iteration, trip_count);

  Block *branch = block_if(pool, body, fetches);
  const Expr *k_tile = block_let_below(pool, branch, "k_tile",
                                       plus(tiled, tiled->split, splits, iteration), k_tiles);
  for (int side = 0; side < 2; side++) fetch_k_tile(tiled, side, k_tile, branch);

  branch = block_if(pool, body, expr_binary(pool, EXPR_LESS, number(tiled, 0), iteration));
  const Expr *buffer =
      block_let(pool, branch, "full", index_remainder(pool, index_offset(pool, iteration, 1), 2));
  (tiled->matrices->matrix ? multiply_fragments : multiply_k_tiles)(tiled, buffer, branch);

  branch = block_if(pool, body, fetches);
  buffer = block_let(pool, branch, "empty", index_remainder(pool, iteration, 2));
  for (int side = 0; side < 2; side++) share_k_tile(tiled, side, buffer, branch);
  block_add(pool, body, STATEMENT_BARRIER);
}

static void finish_elements(const Tiled *tiled, Block *body) {
  Pool *pool = tiled->pool;
  const TiledSchedule *matrices = tiled->matrices;
  int widths[2] = {1, group_width(&matrices->groups[MATMUL_N])};
  int64_t lines = matrices->tile.size[MATMUL_M],
          line = matrices->tile.size[MATMUL_N] / widths[MATMUL_N];
  const Expr *iteration = NULL;
  body = block_repeat(pool, body, "iteration", number(tiled, lines * line / BLOCK_THREADS), 1,
                      &iteration);
  const Expr *unit = plus(tiled, tiled->routine->thread, BLOCK_THREADS, iteration);
  const Expr *local[2] = {index_quotient(pool, unit, line), index_remainder(pool, unit, line)};
  const Expr *elements[2], *limits[2], *inside = expr_bool(pool, true);
  for (int side = 0; side < 2; side++) {
    elements[side] = plus(tiled, local[side], side == MATMUL_M ? lines : line, tiled->tiles[side]);
    limits[side] = group_vectors(pool, &matrices->groups[side], widths[side]);
    inside = expr_binary(pool, EXPR_AND, inside,
                         expr_binary(pool, EXPR_LESS, elements[side], limits[side]));
  }
  body = block_if(pool, body, inside);
  for (int side = 0; side < 2; side++)
    elements[side] =
        block_let_below(pool, body, side == MATMUL_M ? "m" : "n", elements[side], limits[side]);

  WriteList writes = {0};
  for (int lane = 0; lane < widths[MATMUL_N]; lane++) {
    Substitution element = {.pool = pool};
    group_bind(&matrices->groups[MATMUL_BATCH], &element, tiled->matmul, 1, 0);
    group_bind(&matrices->groups[MATMUL_M], &element, elements[MATMUL_M], 1, 0);
    group_bind(&matrices->groups[MATMUL_N], &element, elements[MATMUL_N], widths[MATMUL_N], lane);
    const Expr *n = plus(tiled, number(tiled, lane), widths[MATMUL_N], local[MATMUL_N]);
    substitution_add(&element, tiled->stage->kernel->reduced,
                     result_element(tiled, local[MATMUL_M], n));
    add_element_writes(tiled->stage, &element, tiled->split, &writes);
  }
  block_assign(pool, body, writes);
}

void write_tiled(GpuStage *stage) {
  const TiledSchedule *matrices = &stage->schedule.tiled;
  Pool *pool = stage->kernel->pool;
  Routine *routine = &stage->routine;
  Tiled tiled = {stage, matrices, pool, .routine = routine};
  Block *body = &routine->body;
  int64_t elements = (int64_t)matrices->tile.own[MATMUL_M] * matrices->tile.own[MATMUL_N];
  tiled.sums = routine_array(routine, ARRAY_PRIVATE, pool->real, elements);
  plan_feeds(&tiled);
  place_block(&tiled, body);

  const Expr *i = NULL;
  Block *loop = unrolled(&tiled, body, "i", elements, &i);
  block_assign_one(pool, loop, array_at(&tiled, tiled.sums, 1, i, 0), expr_real(pool, 0));
  sum_k_tiles(&tiled, body);
  (matrices->matrix ? share_fragments : share_sums)(&tiled, body);
  block_add(pool, body, STATEMENT_BARRIER);
  finish_elements(&tiled, body);
}
