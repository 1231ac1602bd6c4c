// Writes a CPU's schedule out as loops.
#pragma once

#include "codegen/kernel/long_sum.h"
#include "codegen/schedule/schedule.h"

// Several schedules are the members of a row kernel.
Routine *write_cpu_loops(const Schedule *schedule, int count);

// ---- k_blocks.c ----

// How many K-blocks come before the last.
const Expr *early_k_blocks(const Schedule *schedule);
const Kernel *kernel_of_k_block(const Schedule *schedule, const Expr *index, bool is_last);

// The elements of one output axis that a tile holds.
typedef struct {
  const Expr *start;
  int64_t elements;
} TileSpan;

// ---- packing.c ----

typedef struct {
  const KernelArray *array; // or NULL
  const Expr *start;        // of the block along M
} PackedBlock;

// Copies one term of each element of the tile. `terms` says which.
void pack_tile(const Schedule *schedule, const PackedBlock *packed, Block *block, TileSpan tile,
               Substitution *terms);
const Kernel *kernel_on_packed(const Schedule *schedule, const PackedBlock *packed, TileSpan tile);

// ---- prefetch.c ----

// How far the next panel has been fetched.
typedef struct {
  const Expr *count;    // a register, or NULL if nothing is fetched
  const Expr *position; // in the array, as a function of the count
  const KernelArray *array;
  double per_step;  // what one step of the sum adds to the count
  int64_t per_line; // and how much of it one prefetch covers
} Lookahead;

// The next panel, by steps of a tile's sum, and rows for later kernels, by steps of one position.
typedef struct {
  Lookahead panel, rows;
} Prefetching;

// Call it at the start of the routine, to which it adds the argument that TfccFetch describes.
Lookahead start_streaming(const Schedule *schedule, Routine *routine);
// Call it where the spans of all axes but the block's are set.
Lookahead start_lookahead(const Schedule *schedule, Block *block, const TileSpan *spans);
void advance_lookahead(Pool *pool, Block *block, const Lookahead *lookahead, int64_t steps);
void prefetch_writes(const Schedule *schedule, Block *block, const Expr *const *roots, int count);

// ---- matrix.c ----

// Call them at the two ends of a routine whose schedule has a matrix tile.
void configure_matrix_unit(Routine *routine, int64_t rows, int64_t depth);
void release_matrix_unit(Routine *routine);
// Products of whole registers that wait for nothing. Returns their FLOPs.
double write_matrix_peak(Routine *routine, Block *body);
// Returns an array of the tile's sums: whole vectors, row after row.
const KernelArray *sum_on_matrix_unit(const Schedule *schedule, Routine *routine, Block *block,
                                      const TileSpan *spans, const Prefetching *prefetching);

// ---- transposes.c ----

const Expr **transpose_square(Pool *pool, const Expr **vectors, int lanes);
// Changes the assignments from `first` on, which are those of one tile.
void transpose_loads(const Schedule *schedule, Block *assignments, int first);

// ---- zeros.c ----

// Returns the body of a loop over the terms that are not zero for all of these rows.
Block *loop_over_nonzero_terms(const Schedule *schedule, const LongSum *sum, Block *block,
                               TileSpan rows, const Expr **term);

// ---- tile.c: the work inside the innermost loop over outputs ----

void write_tile(const Schedule *schedule, Routine *routine, Block *block, const TileSpan *spans,
                const Prefetching *prefetching);
