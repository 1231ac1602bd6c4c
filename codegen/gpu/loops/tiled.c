// Implicit GEMM, software-pipelined. A block sums one tile of the result in registers. Shared
// memory is a ring of stages: while the block multiplies one K-tile, the next ones are on their
// way. At the end the tile passes through shared memory too, so that the epilogue reads and writes
// whole lines.
#include "codegen/gpu/loops/tiled.h"

// Whatever grows with the rows takes the tile number's highest digit.
static void place_block(Tiled *tiled, Block *body) {
  Pool *pool = tiled->pool;
  const TiledSchedule *matrices = tiled->matrices;
  const AxisGroup *spans[] = {&matrices->groups[MATMUL_N], &matrices->groups[MATMUL_M],
                              &matrices->groups[MATMUL_BATCH]};
  const int sizes[] = {tile_size(&matrices->tile, MATMUL_N), tile_size(&matrices->tile, MATMUL_M),
                       1};
  const Expr **places[] = {&tiled->tiles[MATMUL_N], &tiled->tiles[MATMUL_M], &tiled->matmul};
  const char *const names[] = {"tile_n", "tile_m", "batch"};
  const Expr *rest = tiled->stage->tile;
  for (int i = 0; i < COUNT_OF(spans); i++) {
    if (spans[i]->rows) continue;
    int64_t count = quotient_up(spans[i]->fixed, sizes[i]);
    *places[i] = block_let(pool, body, names[i], index_remainder(pool, rest, count));
    rest = index_quotient(pool, rest, count);
  }
  for (int i = 0; i < COUNT_OF(spans); i++)
    if (spans[i]->rows) *places[i] = block_let(pool, body, names[i], rest);
}

static void allocate_shared(Tiled *tiled) {
  const TiledSchedule *matrices = tiled->matrices;
  tiled->stages = routine_array(tiled->routine, ARRAY_SHARED, matrices->staged,
                                matrices->tile.stages * tiled->stage_size);
  tiled->results =
      routine_array(tiled->routine, ARRAY_SHARED, tiled->pool->real,
                    (int64_t)tile_size(&matrices->tile, MATMUL_M) * result_pitch(matrices));
}

// ---- The pipeline ----

// Registers with the stage that is multiplied, and the one before it, which is filled again.
typedef struct {
  const Expr *full, *empty;
} Ring;

static const Expr *stage_in(const Tiled *tiled, Block *body, const Expr *place) {
  return block_let_below(tiled->pool, body, "stage", expr_cast(tiled->pool, place, SCALAR_INDEX),
                         number(tiled, tiled->matrices->tile.stages));
}

static void set_ring(const Tiled *tiled, Block *body, Ring ring, Ring values) {
  WriteList writes = {0};
  PUSH(tiled->pool->arena, writes, (Write){ring.empty, values.empty});
  PUSH(tiled->pool->arena, writes, (Write){ring.full, values.full});
  block_assign(tiled->pool, body, writes);
}

static void advance_ring(const Tiled *tiled, Block *body, Ring ring, const Expr *filled) {
  Pool *pool = tiled->pool;
  int stages = tiled->matrices->tile.stages;
  end_fetch(tiled, body, filled);
  wait_for_fetches(tiled, body, stages - 2);
  const Expr *next =
      expr_select(pool, expr_binary(pool, EXPR_EQUAL, ring.full, expr_i32(pool, stages - 1)),
                  expr_i32(pool, 0), expr_binary(pool, EXPR_ADD, ring.full, expr_i32(pool, 1)));
  set_ring(tiled, body, ring, (Ring){next, ring.full});
}

// Tensor cores have few warps to hide latency, so each step loads the factors of the next. The
// last step's are those of the next K-tile.
static void multiply_ahead(const Tiled *tiled, Block *body, Ring ring, const Expr *filled) {
  Pool *pool = tiled->pool;
  int steps = count_steps(tiled);
  const Expr *step = NULL;
  body = unrolled(tiled, body, "step", steps, &step);
  const Expr *next = index_offset(pool, step, 1);
  advance_ring(tiled,
               block_if(pool, body, expr_binary(pool, EXPR_EQUAL, next, number(tiled, steps))),
               ring, filled);
  load_factors(tiled, body, stage_in(tiled, body, ring.full), index_remainder(pool, next, steps),
               index_remainder(pool, next, 2));
  multiply_factors(tiled, body, index_remainder(pool, step, 2));
}

static void multiply_in_turn(const Tiled *tiled, Block *body, Ring ring, const Expr *filled) {
  const int *own = tiled->matrices->tile.own;
  const Expr *stage = stage_in(tiled, body, ring.full), *step = NULL;
  Block *loop = block_repeat(tiled->pool, body, "step", number(tiled, count_steps(tiled)),
                             (int)quotient_up(64, (int64_t)own[MATMUL_M] * own[MATMUL_N]), &step);
  load_factors(tiled, loop, stage, step, NULL);
  multiply_factors(tiled, loop, NULL);
  advance_ring(tiled, body, ring, filled);
}

// The splits take turns with the K-tiles. Those past the end are zeros, so the loop has no branch.
static void sum_k_tiles(const Tiled *tiled, Block *body) {
  Pool *pool = tiled->pool;
  int64_t splits = tiled->stage->schedule.split_k, ahead = tiled->matrices->tile.stages - 1;
  const Expr *split = tiled->stage->split, *zero = number(tiled, 0), *iteration = NULL;
  Ring ring = {expr_register(pool, "full", SCALAR_I32, 0),
               expr_register(pool, "empty", SCALAR_I32, 0)};
  Block *loop = block_repeat(pool, body, "iteration", number(tiled, ahead), 1, &iteration);
  begin_fetch(tiled, loop, plus(tiled, split, splits, iteration), iteration);
  end_fetch(tiled, loop, iteration);
  wait_for_fetches(tiled, body, (int)ahead - 1);
  set_ring(tiled, body, ring, (Ring){expr_i32(pool, 0), expr_i32(pool, ahead)});
  if (tiled->matrices->matrix) load_factors(tiled, body, zero, zero, zero);

  const Expr *iterations = index_quotient_up(pool, plus(tiled, tiled->k_tiles, -1, split), splits);
  loop = block_repeat(pool, body, "iteration", block_let(pool, body, "iterations", iterations), 1,
                      &iteration);
  const Expr *filled = stage_in(tiled, loop, ring.empty);
  begin_fetch(tiled, loop, plus(tiled, split, splits, index_offset(pool, iteration, ahead)),
              filled);
  (tiled->matrices->matrix ? multiply_ahead : multiply_in_turn)(tiled, loop, ring, filled);
  wait_for_fetches(tiled, body, 0);
}

// ---- The epilogue ----

static void finish_elements(const void *writer, const Kernel *kernel, Block *block) {
  const Tiled *tiled = writer;
  Pool *pool = tiled->pool;
  const TiledSchedule *matrices = tiled->matrices;
  int widths[2] = {1, group_width(&matrices->groups[MATMUL_N])};
  int64_t lines = tile_size(&matrices->tile, MATMUL_M),
          line = tile_size(&matrices->tile, MATMUL_N) / widths[MATMUL_N];
  const Expr *iteration = NULL;
  int64_t iterations = lines * line / BLOCK_THREADS;
  Block *body = block_repeat(pool, block, "iteration", number(tiled, iterations), 1, &iteration);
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
    substitution_add(&element, kernel->reduced, result_element(tiled, local[MATMUL_M], n));
    add_element_writes(kernel, &element, &writes);
  }
  block_assign(pool, body, writes);
  load_ahead(tiled->routine, block, iteration, iterations, AHEAD_REGISTERS);
}

void write_tiled(GpuStage *stage) {
  const TiledSchedule *matrices = &stage->schedule.tiled;
  Pool *pool = stage->kernel->pool;
  Tiled tiled = {stage, matrices, pool, .routine = &stage->routine};
  Block *body = &stage->routine.body;
  tiled.k_tiles = index_quotient_up(pool, group_vectors(pool, &matrices->groups[MATMUL_K], 1),
                                    matrices->k_tile);
  tiled.k_tile =
      expr_variable(pool, "k_tile", 0,
                    tiled.k_tiles->max + (matrices->tile.stages + 1) * stage->schedule.split_k);
  place_block(&tiled, body);
  prepare_feeds(&tiled, body);
  allocate_shared(&tiled);
  prepare_products(&tiled, body);
  sum_k_tiles(&tiled, body);
  share_sums(&tiled, body);
  block_add(pool, body, STATEMENT_BARRIER);
  finish_sums(stage, body, finish_elements, &tiled);
}
