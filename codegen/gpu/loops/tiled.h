// What the parts of an implicit GEMM share: tiled.c has its pipeline, feeds.c the way of the
// operands into shared memory, and products.c the arithmetic.
#pragma once

#include "codegen/gpu/loops/loops.h"
#include "codegen/kernel/index.h"

// One of a thread's copies for each K-tile. It reads at width * (fixed + moving) + constant, where
// only `moving` and the guard change with Tiled.k_tile.
typedef struct {
  const Expr *line, *column; // in the K-tile
  const Expr *fixed, *moving, *guard;
  int64_t constant;
} Copy;

typedef struct {
  TileCopy shape;
  LIST(Copy) copies;
  ExprList moving;            // what the copies have in common, to be computed once
  const KernelArray *fetched; // where elements wait, if the copies are not asynchronous
  int64_t start;              // in a stage
} OperandFeed;

typedef struct {
  const GpuStage *stage;
  const TiledSchedule *matrices;
  Pool *pool;
  Routine *routine;
  const Expr *matmul, *tiles[2]; // this block's
  const Expr *k_tiles, *k_tile;  // how many there are, and a variable for any of them
  OperandFeed feeds[2];
  int64_t stage_size;
  const KernelArray *stages, *results; // in the same shared memory
  const KernelArray *sums, *factors[2];
} Tiled;

static inline const Expr *number(const Tiled *tiled, int64_t value) {
  return expr_index(tiled->pool, value);
}

// a + factor * b
static inline const Expr *plus(const Tiled *tiled, const Expr *a, int64_t factor, const Expr *b) {
  return index_add_multiple(tiled->pool, a, factor, b);
}

// array[factor * index + offset]
static inline const Expr *array_at(const Tiled *tiled, const KernelArray *array, int64_t factor,
                                   const Expr *index, int64_t offset) {
  return expr_load(tiled->pool, array, plus(tiled, number(tiled, offset), factor, index), NULL);
}

static inline Block *unrolled(const Tiled *tiled, Block *block, const char *name,
                              int64_t trip_count, const Expr **counter) {
  return block_repeat(tiled->pool, block, name, number(tiled, trip_count), 0, counter);
}

// feeds.c. The first computes all that stays the same from one K-tile to the next.
void prepare_feeds(Tiled *tiled, Block *body);
void begin_fetch(const Tiled *tiled, Block *body, const Expr *k_tile, const Expr *stage);
void end_fetch(const Tiled *tiled, Block *body, const Expr *stage);
// Then a barrier shows all threads the K-tiles but for the newest `pending`.
void wait_for_fetches(const Tiled *tiled, Block *body, int pending);
const Expr *staged_element(const Tiled *tiled, int side, const Expr *stage, const Expr *element,
                           const Expr *term);
// The same place, in the three parts that the prelude's `staged` takes.
typedef struct {
  const Expr *own, *stage, *constant;
} StagedPlace;
StagedPlace staged_place(const Tiled *tiled, int side, const Expr *stage, const Expr *element,
                         const Expr *term);

// products.c. A step is the terms of one matrix instruction, or a vector of them.
void prepare_products(Tiled *tiled, Block *body);
int count_steps(const Tiled *tiled);
// The factors of a step go into one of two sets of registers.
void load_factors(const Tiled *tiled, Block *body, const Expr *stage, const Expr *step,
                  const Expr *set);
void multiply_factors(const Tiled *tiled, Block *body, const Expr *set);
void share_sums(const Tiled *tiled, Block *body);

static inline const Expr *result_element(const Tiled *tiled, const Expr *m, const Expr *n) {
  return array_at(tiled, tiled->results, 1, plus(tiled, n, result_pitch(tiled->matrices), m), 0);
}
