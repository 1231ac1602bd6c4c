// Blocked, compensated summation. Added one by one, n nearly equal floats drift by up to n ulps. So
// the loop of a long sum is strip-mined, and before each strip the accumulators are added to totals
// and keep only what rounding dropped (Kahan). The error is then that of one strip.
#pragma once

#include "codegen/kernel/routine.h"

typedef struct {
  Pool *pool;
  ExprList accumulators, totals; // registers
  const Expr *is_long;           // for a sum over the batch, known only at run time
  int64_t strip_terms;
} LongSum;

// Call it once the accumulators are zero. The terms of one sum are dealt out to `ways` of them.
LongSum long_sum_begin(const Kernel *kernel, Block *block, ExprList accumulators, int64_t ways);
// As block_for from 0, for a loop that covers `terms` terms in each iteration. Of a nest of these,
// the innermost that can pass a strip's length is strip-mined. See Statement.unroll.
Block *long_sum_for(const LongSum *sum, Block *block, const Expr *count, int64_t terms, int unroll,
                    const Expr **counter);
// Leaves the whole sums in the accumulators.
void long_sum_end(const LongSum *sum, Block *block);
