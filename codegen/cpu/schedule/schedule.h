// How a CPU runs a kernel: which axis fills the vectors, how many elements are computed together in
// registers, and how the rest is cut into tasks. Only shapes decide, never the number of threads.
#pragma once

#include "codegen/cpu/processors.h"
#include "codegen/kernel/long_sum.h"
#include "ir/support/invariant.h"

// `count` tiles of `elements` elements each, side by side along an axis.
typedef struct {
  int64_t elements, count;
} TileRun;

// How an output axis is walked. A fixed axis is its runs, one after the other. A task's rows are
// the runs as far as they fit, with no end to the last, and then single rows.
typedef struct {
  TileRun runs[2]; // the second may be empty
  int64_t parts;   // tasks share the tiles of a fixed axis in so many parts
} Cut;

// Which operands of a product change along an output axis. In other kernels, all axes are BOTH.
typedef enum { SIDE_BOTH, SIDE_PANEL, SIDE_BLOCK } Side;

typedef struct {
  const Kernel *kernel;
  const Processor *processor;
  int outputs; // the kernel's first axes; the others are reduced
  bool prefetches;
  const Expr *sparse; // the operand whose zeros may be passed over, or NULL

  // tiles.c
  int vector_axis; // or NO_AXIS
  int lead_axis;   // the one that changes slowest within a tile, or NO_AXIS
  Cut *cuts;       // by output axis
  double cycles;   // an estimate, for the usual rows

  // product.c
  int panel;   // which operand of the term
  Side *sides; // by output axis

  // passes.c
  int64_t pass_elements; // of the first reduced axis, or 0 for one pass

  // tasks.c
  int *nest;             // the output axes from a task's outermost loop in
  int *digits;           // the same axes as the digits of a task's number, the highest first
  int64_t tasks;         // for each `rows_per_task` rows
  int64_t rows_per_task; // 0 if every task takes all rows
  int64_t band_rows;     // if not 0, all of a thread's tasks take so many rows before any goes on
} Schedule;

// The stages, in the order in which they run.
void choose_tiles(Schedule *schedule, const Tuning *tuning);
void choose_sides(Schedule *schedule);
void choose_passes(Schedule *schedule, const Tuning *tuning);
void choose_tasks(Schedule *schedule, const Tuning *tuning);
Routine *write_loops(const Schedule *schedule);

// ---- tiles.c ----

// How many independent sums of one element a tile of so many vectors needs to keep the units busy.
int64_t chain_count(const Schedule *schedule, int64_t positions);
// Runs of tiles no longer than `most` that differ by at most one element.
Cut balanced_cut(int64_t extent, int64_t most);
// The instructions that the expressions take, roughly.
double operation_cost(Pool *pool, const Expr *const *roots, int count);
ExprList write_roots(const Kernel *kernel);

static inline const Axis *axis_at(const Schedule *schedule, int index) {
  return &schedule->kernel->axes.items[index];
}

static inline int64_t quotient_up(int64_t a, int64_t b) {
  INVARIANT(b > 0);
  return (a + b - 1) / b;
}

static inline int64_t tile_count(const Cut *cut) {
  return cut->runs[0].count + cut->runs[1].count;
}

// ---- product.c ----

double tiles_on_side(const Schedule *schedule, Side side);
// From the first of so many elements along the axis to the last, in floats. Infinite if it varies.
double reach_along(const Schedule *schedule, const Expr *load, int axis, int64_t elements);
// The terms of one sum.
double sum_depth(const Kernel *kernel);

// ---- passes.c ----

// An estimate that needs no tiles yet. Each pass reads and writes the results again.
double likely_passes(const Schedule *schedule, const Tuning *tuning);
// How many passes come before the last.
const Expr *early_pass_count(const Schedule *schedule);
const Kernel *kernel_of_pass(const Schedule *schedule, const Expr *pass, bool is_last);

// ---- prefetch.c ----

// The elements of one output axis that a tile holds.
typedef struct {
  const Expr *start;
  int64_t elements;
} TileSpan;

// How far the next panel has been fetched.
typedef struct {
  const Expr *position; // a register, or NULL if nothing is fetched
  const Storage *array;
  double floats_per_step;
} Lookahead;

// Call it where the spans of all axes but the block's are set.
Lookahead start_lookahead(const Schedule *schedule, Block *block, const TileSpan *spans);
void advance_lookahead(Pool *pool, Block *block, const Lookahead *lookahead, int64_t steps);
void prefetch_writes(const Schedule *schedule, Block *block, const Expr *const *roots, int count);

// ---- zeros.c ----

const Expr *find_sparse_operand(const Schedule *schedule);
// Returns the body of a loop over the terms that are not zero for all of these rows.
Block *loop_over_nonzero_terms(const Schedule *schedule, const LongSum *sum, Block *block,
                               TileSpan rows, const Expr **term);

// ---- tile.c: the work inside the innermost loop over outputs ----

void write_tile(const Schedule *schedule, Routine *routine, Block *block, const TileSpan *spans,
                const Lookahead *lookahead);
