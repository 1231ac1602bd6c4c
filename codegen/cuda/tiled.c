// A contraction as a matrix product whose operands are gathered as they are needed, so that a
// convolution's windows are never stored. A block sums one tile of the result in registers. While
// it multiplies one K-tile of each operand from shared memory, it fetches the next. At the end the
// tile passes through shared memory too, so that the fused work reads and writes whole lines.
#include "codegen/cuda/schedule.h"
#include "codegen/kernel/index.h"
#include "ir/support/invariant.h"

enum { AXIS_M, AXIS_N }; // the result's two sides; it is contiguous across
enum {
  K_TILE = 16, // terms
  SMALL_MATMUL = 1 << 23,
  ENOUGH_BLOCKS = 384, // three for each multiprocessor of a large GPU
  LEAST_K_TILES_IN_SPLIT = 4,
};

typedef struct {
  int size[2];
  int own[2]; // a thread's elements, without tensor cores
} BlockTile;

static const BlockTile TILES[] = {
    {{128, 64}, {8, 8}}, {{64, 128}, {8, 8}}, {{128, 32}, {8, 4}},
    {{32, 128}, {4, 8}}, {{64, 64}, {8, 4}},  {{64, 32}, {4, 4}},
    {{32, 64}, {4, 4}},  {{128, 16}, {4, 4}}, {{16, 128}, {4, 4}},
};

typedef struct {
  AxisGroup stack, sides[2], terms; // `stack` counts separate products
  const Expr *operands[2];
  BlockTile tile;
  int64_t splits;
} Matrices;

static bool find_matrices(const Kernel *kernel, Matrices *matrices) {
  Pool *pool = kernel->pool;
  AxisGroup outputs = span_of_role(kernel, AXIS_OUTPUT);
  if (!kernel_is_contraction(kernel) || !outputs.axes.count ||
      span_of_role(kernel, AXIS_ORDERED).axes.count)
    return false;
  const Expr *const *factors = kernel->term->operands;
  int n = expr_uses(pool, factors[1], outputs.axes.items[outputs.axes.count - 1].variable);
  *matrices = (Matrices){.stack = span_empty(),
                         .sides = {span_empty(), span_empty()},
                         .terms = span_of_role(kernel, AXIS_REDUCED),
                         .operands = {factors[!n], factors[n]}};
  AxisGroup *span = NULL;
  for (int i = 0; i < outputs.axes.count; i++) {
    const Expr *variable = outputs.axes.items[i].variable;
    span = !expr_uses(pool, matrices->operands[AXIS_N], variable)   ? &matrices->sides[AXIS_M]
           : !expr_uses(pool, matrices->operands[AXIS_M], variable) ? &matrices->sides[AXIS_N]
                                                                    : &matrices->stack;
    span_add(pool, span, outputs.axes.items[i]);
  }
  return span == &matrices->sides[AXIS_N];
}

// A block's time is that of its multiplications and its reads of shared memory. Blocks too few to
// fill a GPU take as long as enough of them, and splits cost a pass over their partial sums.
static void choose_tile(Matrices *matrices) {
  int64_t k_tiles = divide_up(matrices->terms.usual, K_TILE);
  double best = 0;
  for (const BlockTile *tile = TILES; tile < TILES + COUNT_OF(TILES); tile++) {
    int64_t blocks = matrices->stack.usual;
    for (int side = 0; side < 2; side++)
      blocks *= divide_up(matrices->sides[side].usual, tile->size[side]);
    int64_t splits = ENOUGH_BLOCKS / blocks;
    if (splits > k_tiles / LEAST_K_TILES_IN_SPLIT) splits = k_tiles / LEAST_K_TILES_IN_SPLIT;
    if (splits < 1) splits = 1;
    blocks *= splits;
    int elements = tile->own[AXIS_M] * tile->own[AXIS_N];
    double k_tile_time = K_TILE * (elements + 2 * (tile->own[AXIS_M] + tile->own[AXIS_N]));
    double time =
        (double)(blocks > ENOUGH_BLOCKS ? blocks : ENOUGH_BLOCKS) *
        ((double)divide_up(k_tiles, splits) * k_tile_time + (splits > 1 ? 96 : 16) * elements);
    if (tile != TILES && time >= best) continue;
    best = time;
    matrices->tile = *tile;
    matrices->splits = splits;
  }
}

int64_t tiled_splits(const Kernel *kernel, bool even_if_small) {
  Matrices matrices;
  if (!find_matrices(kernel, &matrices)) return 0;
  int64_t m = matrices.sides[AXIS_M].usual, n = matrices.sides[AXIS_N].usual;
  double size = (double)matrices.stack.usual * (double)(m * n) * (double)matrices.terms.usual;
  if (!even_if_small && (size < SMALL_MATMUL || m < 8 || n < 8 || matrices.terms.usual < 8))
    return 0;
  choose_tile(&matrices);
  return matrices.splits;
}

// ---- The routine ----

// How one operand's K-tiles travel, and how they lie in shared memory.
typedef struct {
  bool along_terms; // neighbouring threads fetch neighbouring terms
  int width, fetches;
  const Storage *fetched;
  int64_t start, term_stride, element_stride;
} Feed;

typedef struct {
  const GpuSchedule *schedule;
  Pool *pool;
  Routine *routine;
  bool tf32;
  Matrices matrices;
  const Expr *matmul, *tiles[2], *split; // this block's
  Feed feeds[2];
  int64_t buffer_size, result_pitch;
  const Storage *shared, *sums;
} Tiled;

static const Expr *number(const Tiled *tiled, int64_t value) {
  return expr_index(tiled->pool, value);
}

// a + factor * b
static const Expr *plus(const Tiled *tiled, const Expr *a, int64_t factor, const Expr *b) {
  return index_add_multiple(tiled->pool, a, factor, b);
}

// array[factor * index + offset]
static const Expr *array_at(const Tiled *tiled, const Storage *array, int64_t factor,
                            const Expr *index, int64_t offset) {
  return expr_load(tiled->pool, array, plus(tiled, number(tiled, offset), factor, index), NULL);
}

static Block *unrolled(const Tiled *tiled, Block *block, const char *name, int64_t trip_count,
                       const Expr **counter) {
  return block_repeat(tiled->pool, block, name, number(tiled, trip_count), 0, counter);
}

static void set_count(GpuSchedule *schedule, const Matrices *matrices) {
  const AxisGroup *spans[] = {&matrices->sides[AXIS_M], &matrices->sides[AXIS_N], &matrices->stack};
  const int sizes[] = {matrices->tile.size[AXIS_M], matrices->tile.size[AXIS_N], 1};
  BlockCount count = {.blocks = schedule->splits};
  const Expr *rows = NULL;
  for (int i = 0; i < COUNT_OF(spans); i++) {
    if (spans[i]->rows) {
      rows = spans[i]->rows;
      count.row_elements = spans[i]->fixed;
      count.block_elements = sizes[i];
    } else {
      count.blocks *= divide_up(spans[i]->fixed, sizes[i]);
    }
  }
  schedule_set_count(schedule, count, rows);
}

// Whatever grows with the rows takes the block number's highest digit.
static void place_block(Tiled *tiled, Block *body) {
  Pool *pool = tiled->pool;
  const Matrices *matrices = &tiled->matrices;
  const AxisGroup *spans[] = {&matrices->sides[AXIS_N], &matrices->sides[AXIS_M], &matrices->stack};
  const int sizes[] = {matrices->tile.size[AXIS_N], matrices->tile.size[AXIS_M], 1};
  const Expr **places[] = {&tiled->tiles[AXIS_N], &tiled->tiles[AXIS_M], &tiled->matmul};
  const char *const names[] = {"tile_across", "tile_down", "product"};
  const Expr *rest = tiled->schedule->block;
  for (int i = 0; i < COUNT_OF(spans); i++) {
    if (spans[i]->rows) continue;
    int64_t count = divide_up(spans[i]->fixed, sizes[i]);
    *places[i] = block_let(pool, body, names[i], index_remainder(pool, rest, count));
    rest = index_quotient(pool, rest, count);
  }
  int64_t splits = tiled->schedule->splits;
  tiled->split = block_let(pool, body, "slice", index_remainder(pool, rest, splits));
  for (int i = 0; i < COUNT_OF(spans); i++)
    if (spans[i]->rows)
      *places[i] = block_let(pool, body, names[i], index_quotient(pool, rest, splits));
}

// The pitches keep the threads of a warp on different banks.
static void plan_feeds(Tiled *tiled) {
  const Matrices *matrices = &tiled->matrices;
  for (int side = 0; side < 2; side++) {
    Feed *feed = &tiled->feeds[side];
    int size = matrices->tile.size[side];
    const Expr *operand = matrices->operands[side];
    bool along_elements = span_is_contiguous_in(tiled->pool, &matrices->sides[side], operand);
    bool along_terms = span_is_contiguous_in(tiled->pool, &matrices->terms, operand);
    *feed = (Feed){.along_terms = !along_elements, .width = 1, .start = tiled->buffer_size};
    if ((along_elements || along_terms) && size * K_TILE >= BLOCK_THREADS * VECTOR_WIDTH)
      feed->width = span_width(along_elements ? &matrices->sides[side] : &matrices->terms);
    feed->fetches = size * K_TILE / feed->width / BLOCK_THREADS;
    feed->fetched = routine_array(tiled->routine, ARRAY_PRIVATE, TYPE_F32,
                                  (int64_t)feed->fetches * feed->width);
    bool by_element = tiled->tf32 && feed->along_terms;
    feed->element_stride = by_element ? K_TILE + 4 : 1;
    feed->term_stride = by_element ? 1 : size + (tiled->tf32 ? 8 : 4);
    tiled->buffer_size += by_element ? size * feed->element_stride : K_TILE * feed->term_stride;
  }
  tiled->result_pitch = matrices->tile.size[AXIS_N] + (tiled->tf32 ? 8 : 0);
  int64_t result_size = matrices->tile.size[AXIS_M] * tiled->result_pitch;
  tiled->shared =
      routine_array(tiled->routine, ARRAY_SHARED, TYPE_F32,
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
  const Expr *unit = plus(tiled, tiled->schedule->thread, BLOCK_THREADS, fetch->index);
  int line = (feed->along_terms ? K_TILE : tiled->matrices.tile.size[side]) / feed->width;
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
  const Matrices *matrices = &tiled->matrices;
  const Feed *feed = &tiled->feeds[side];
  TileLoad fetch;
  body = for_each_fetch(tiled, side, body, &fetch);
  const Expr *last =
      index_offset(pool, span_groups(pool, &matrices->sides[side], fetch.elements), -1);
  const Expr *element =
      plus(tiled, fetch.element, matrices->tile.size[side] / fetch.elements, tiled->tiles[side]);
  element = block_let(pool, body, side == AXIS_M ? "m" : "n",
                      expr_binary(pool, EXPR_MINIMUM, element, last));
  const Expr *term =
      block_let(pool, body, "k", plus(tiled, fetch.term, K_TILE / fetch.terms, k_tile));
  const Expr *inside =
      expr_binary(pool, EXPR_LESS, term, span_groups(pool, &matrices->terms, fetch.terms));

  const Expr *operand = matrices->operands[side];
  WriteList writes = {0};
  for (int lane = 0; lane < feed->width; lane++) {
    Substitution at = {.pool = pool};
    span_bind(&matrices->stack, &at, tiled->matmul, 1, 0);
    span_bind(&matrices->sides[side], &at, element, fetch.elements, lane % fetch.elements);
    span_bind(&matrices->terms, &at, term, fetch.terms, lane % fetch.terms);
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
  const BlockTile *tile = &tiled->matrices.tile;
  int threads_n = tile->size[AXIS_N] / tile->own[AXIS_N];
  const Expr *thread = side == AXIS_N
                           ? index_remainder(tiled->pool, tiled->schedule->thread, threads_n)
                           : index_quotient(tiled->pool, tiled->schedule->thread, threads_n);
  return plus(tiled, lane, VECTOR_WIDTH,
              plus(tiled, thread, tile->size[side] / tile->own[side], vector));
}

static void multiply_k_tiles(const Tiled *tiled, const Expr *buffer, Block *body) {
  Pool *pool = tiled->pool;
  const int *own = tiled->matrices.tile.own;
  const Expr *k = NULL, *i = NULL, *j = NULL;
  const Storage *factors[2];
  body = block_repeat(pool, body, "k", number(tiled, K_TILE), 4, &k);
  for (int side = 0; side < 2; side++) {
    factors[side] = routine_array(tiled->routine, ARRAY_PRIVATE, TYPE_F32, own[side]);
    Block *loop = unrolled(tiled, body, "i", own[side] / VECTOR_WIDTH, &i);
    WriteList writes = {0};
    for (int lane = 0; lane < VECTOR_WIDTH; lane++)
      PUSH(pool->arena, writes,
           (Write){array_at(tiled, factors[side], VECTOR_WIDTH, i, lane),
                   k_tile_element(tiled, side, buffer, k,
                                  own_element(tiled, side, i, number(tiled, lane)))});
    block_assign(pool, loop, writes);
  }
  body = unrolled(tiled, unrolled(tiled, body, "i", own[AXIS_M], &i), "j", own[AXIS_N], &j);
  const Expr *sum = array_at(tiled, tiled->sums, 1, plus(tiled, j, own[AXIS_N], i), 0);
  block_assign_one(pool, body, sum,
                   expr_fma(pool, array_at(tiled, factors[AXIS_M], 1, i, 0),
                            array_at(tiled, factors[AXIS_N], 1, j, 0), sum));
}

static void share_sums(const Tiled *tiled, Block *body) {
  Pool *pool = tiled->pool;
  const int *own = tiled->matrices.tile.own;
  const Expr *i = NULL, *j = NULL;
  body = unrolled(tiled, unrolled(tiled, body, "i", own[AXIS_M], &i), "j",
                  own[AXIS_N] / VECTOR_WIDTH, &j);
  const Expr *m = own_element(tiled, AXIS_M, index_quotient(pool, i, VECTOR_WIDTH),
                              index_remainder(pool, i, VECTOR_WIDTH));
  const Expr *vector = plus(tiled, j, own[AXIS_N] / VECTOR_WIDTH, i);
  WriteList writes = {0};
  for (int lane = 0; lane < VECTOR_WIDTH; lane++)
    PUSH(pool->arena, writes,
         (Write){result_element(tiled, m, own_element(tiled, AXIS_N, j, number(tiled, lane))),
                 array_at(tiled, tiled->sums, VECTOR_WIDTH, vector, lane)});
  block_assign(pool, body, writes);
}

// ---- With tensor cores: a warp has a quarter of the tile, as fragments of 16 x 8 ----

// PTX's mma.m16n8k8 has thread t of a warp hold, with g = t / 4 and q = t % 4,
//   of a: (g, q) (g + 8, q) (g, q + 4) (g + 8, q + 4)     of b: (q, g) (q + 4, g)
//   of the sum: (g, 2q) (g, 2q + 1) (g + 8, 2q) (g + 8, 2q + 1)
static const int FRAGMENT[2] = {16, 8};

typedef struct {
  int fragments[2];
  const Expr *corner[2], *g, *q;
} Warp;

static Warp warp_of(const Tiled *tiled) {
  Pool *pool = tiled->pool;
  const int *size = tiled->matrices.tile.size;
  const Expr *thread = tiled->schedule->thread, *index = index_quotient(pool, thread, 32);
  int m = size[AXIS_M] >= 4 * size[AXIS_N] ? 4 : size[AXIS_N] >= 4 * size[AXIS_M] ? 1 : 2;
  int own[2] = {size[AXIS_M] / m, size[AXIS_N] * m / 4};
  return (Warp){.fragments = {own[AXIS_M] / FRAGMENT[AXIS_M], own[AXIS_N] / FRAGMENT[AXIS_N]},
                .corner = {index_scale(pool, index_remainder(pool, index, m), own[AXIS_M]),
                           index_scale(pool, index_quotient(pool, index, m), own[AXIS_N])},
                .g = index_quotient(pool, index_remainder(pool, thread, 32), 4),
                .q = index_remainder(pool, thread, 4)};
}

static void multiply_fragments(const Tiled *tiled, const Expr *buffer, Block *body) {
  Pool *pool = tiled->pool;
  Warp warp = warp_of(tiled);
  const Expr *k = NULL, *i = NULL, *j = NULL;
  const Storage *factors[2];
  body = unrolled(tiled, body, "k", K_TILE / 8, &k);
  for (int side = 0; side < 2; side++) {
    int eights = FRAGMENT[side] / 8, held = 2 * eights;
    factors[side] = routine_array(tiled->routine, ARRAY_PRIVATE, TYPE_F32,
                                  (int64_t)held * warp.fragments[side]);
    Block *loop = unrolled(tiled, body, "i", warp.fragments[side], &i);
    const Expr *element =
        plus(tiled, index_add(pool, warp.corner[side], warp.g), FRAGMENT[side], i);
    WriteList writes = {0};
    for (int64_t n = 0; n < held; n++)
      PUSH(pool->arena, writes,
           (Write){array_at(tiled, factors[side], held, i, n),
                   k_tile_element(tiled, side, buffer,
                                  index_offset(pool, plus(tiled, warp.q, 8, k), n / eights * 4),
                                  index_offset(pool, element, n % eights * 8))});
    block_assign(pool, loop, writes);
  }
  body = unrolled(tiled, body, "i", warp.fragments[AXIS_M], &i);
  body = unrolled(tiled, body, "j", warp.fragments[AXIS_N], &j);
  Statement *matmul = block_add(pool, body, STATEMENT_WARP_MATMUL);
  matmul->variable = array_at(tiled, tiled->sums, 4, plus(tiled, j, warp.fragments[AXIS_N], i), 0);
  matmul->begin = array_at(tiled, factors[AXIS_M], 4, i, 0);
  matmul->end = array_at(tiled, factors[AXIS_N], 2, j, 0);
}

static void share_fragments(const Tiled *tiled, Block *body) {
  Pool *pool = tiled->pool;
  Warp warp = warp_of(tiled);
  const Expr *i = NULL, *j = NULL;
  body = unrolled(tiled, body, "i", warp.fragments[AXIS_M], &i);
  body = unrolled(tiled, body, "j", warp.fragments[AXIS_N], &j);
  const Expr *m = plus(tiled, index_add(pool, warp.corner[AXIS_M], warp.g), FRAGMENT[AXIS_M], i);
  const Expr *n = plus(tiled, plus(tiled, warp.corner[AXIS_N], 2, warp.q), FRAGMENT[AXIS_N], j);
  WriteList writes = {0};
  for (int64_t held = 0; held < 4; held++)
    PUSH(pool->arena, writes,
         (Write){result_element(tiled, index_offset(pool, m, held / 2 * 8),
                                index_offset(pool, n, held % 2)),
                 array_at(tiled, tiled->sums, 4, plus(tiled, j, warp.fragments[AXIS_N], i), held)});
  block_assign(pool, body, writes);
}

// ---- The whole ----

// Iteration t fetches K-tile t, multiplies K-tile t - 1, and only then waits for what it fetched.
static void sum_k_tiles(const Tiled *tiled, Block *body) {
  Pool *pool = tiled->pool;
  int64_t splits = tiled->schedule->splits;
  const Expr *k_tiles =
      index_quotient_up(pool, span_groups(pool, &tiled->matrices.terms, 1), K_TILE);
  const Expr *trip_count = block_let(
      pool, body, "turns", index_quotient_up(pool, plus(tiled, k_tiles, -1, tiled->split), splits));
  const Expr *iteration = NULL;
  body = block_repeat(pool, body, "turn", index_offset(pool, trip_count, 1), 1, &iteration);
  const Expr *fetches = expr_binary(pool, EXPR_LESS, iteration, trip_count);

  Block *branch = block_if(pool, body, fetches);
  const Expr *k_tile =
      block_let_below(pool, branch, "slab", plus(tiled, tiled->split, splits, iteration), k_tiles);
  for (int side = 0; side < 2; side++) fetch_k_tile(tiled, side, k_tile, branch);

  branch = block_if(pool, body, expr_binary(pool, EXPR_LESS, number(tiled, 0), iteration));
  const Expr *buffer =
      block_let(pool, branch, "full", index_remainder(pool, index_offset(pool, iteration, 1), 2));
  (tiled->tf32 ? multiply_fragments : multiply_k_tiles)(tiled, buffer, branch);

  branch = block_if(pool, body, fetches);
  buffer = block_let(pool, branch, "empty", index_remainder(pool, iteration, 2));
  for (int side = 0; side < 2; side++) share_k_tile(tiled, side, buffer, branch);
  block_add(pool, body, STATEMENT_BARRIER);
}

static void finish_elements(const Tiled *tiled, Block *body) {
  Pool *pool = tiled->pool;
  const Matrices *matrices = &tiled->matrices;
  int widths[2] = {1, span_width(&matrices->sides[AXIS_N])};
  int64_t lines = matrices->tile.size[AXIS_M], line = matrices->tile.size[AXIS_N] / widths[AXIS_N];
  const Expr *iteration = NULL;
  body =
      block_repeat(pool, body, "turn", number(tiled, lines * line / BLOCK_THREADS), 1, &iteration);
  const Expr *unit = plus(tiled, tiled->schedule->thread, BLOCK_THREADS, iteration);
  const Expr *local[2] = {index_quotient(pool, unit, line), index_remainder(pool, unit, line)};
  const Expr *elements[2], *limits[2], *inside = expr_bool(pool, true);
  for (int side = 0; side < 2; side++) {
    elements[side] = plus(tiled, local[side], side == AXIS_M ? lines : line, tiled->tiles[side]);
    limits[side] = span_groups(pool, &matrices->sides[side], widths[side]);
    inside = expr_binary(pool, EXPR_AND, inside,
                         expr_binary(pool, EXPR_LESS, elements[side], limits[side]));
  }
  body = block_if(pool, body, inside);
  for (int side = 0; side < 2; side++)
    elements[side] =
        block_let_below(pool, body, side == AXIS_M ? "m" : "n", elements[side], limits[side]);

  WriteList writes = {0};
  for (int lane = 0; lane < widths[AXIS_N]; lane++) {
    Substitution element = {.pool = pool};
    span_bind(&matrices->stack, &element, tiled->matmul, 1, 0);
    span_bind(&matrices->sides[AXIS_M], &element, elements[AXIS_M], 1, 0);
    span_bind(&matrices->sides[AXIS_N], &element, elements[AXIS_N], widths[AXIS_N], lane);
    const Expr *n = plus(tiled, number(tiled, lane), widths[AXIS_N], local[AXIS_N]);
    substitution_add(&element, tiled->schedule->kernel->reduced,
                     result_element(tiled, local[AXIS_M], n));
    add_element_writes(tiled->schedule, &element, tiled->split, &writes);
  }
  block_assign(pool, body, writes);
}

static void write_routine(const GpuSchedule *schedule, const Matrices *matrices, Routine *routine,
                          bool tf32) {
  Pool *pool = schedule->kernel->pool;
  *routine = (Routine){.pool = pool, .argument_count = schedule->kernel->arguments.count};
  Tiled tiled = {schedule, pool, routine, tf32, .matrices = *matrices};
  Block *body = &routine->body;
  int64_t elements = (int64_t)matrices->tile.own[AXIS_M] * matrices->tile.own[AXIS_N];
  tiled.sums = routine_array(routine, ARRAY_PRIVATE, TYPE_F32, elements);
  plan_feeds(&tiled);
  place_block(&tiled, body);

  const Expr *i = NULL;
  Block *loop = unrolled(&tiled, body, "i", elements, &i);
  block_assign_one(pool, loop, array_at(&tiled, tiled.sums, 1, i, 0), expr_f32(pool, 0));
  sum_k_tiles(&tiled, body);
  (tf32 ? share_fragments : share_sums)(&tiled, body);
  block_add(pool, body, STATEMENT_BARRIER);
  finish_elements(&tiled, body);
}

void schedule_tiled(GpuSchedule *schedule) {
  Matrices matrices;
  bool is_matmul = find_matrices(schedule->kernel, &matrices);
  INVARIANT(is_matmul);
  choose_tile(&matrices);
  set_count(schedule, &matrices);
  schedule->tf32 = NEW(schedule->kernel->pool->arena, Routine);
  write_routine(schedule, &matrices, &schedule->routine, false);
  write_routine(schedule, &matrices, schedule->tf32, true);
}
