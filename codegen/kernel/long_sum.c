#include "codegen/kernel/long_sum.h"

#include "codegen/kernel/index.h"

#include <math.h>

// Terms for one accumulator. A matrix product's strip is about a BLAS's K-block: its tile fills the
// registers, so its totals live in memory.
enum { PLAIN_STRIP = 256, CONTRACTION_STRIP = 2304 };

static const Expr *has_more_terms(const Kernel *kernel, int64_t limit) {
  const Expr *varying = expr_index(kernel->pool, 1);
  for (int i = 0; i < kernel->axes.count; i++) {
    const Axis *axis = &kernel->axes.items[i];
    if (axis->role != AXIS_REDUCED) continue;
    if (axis_is_fixed(axis))
      limit /= axis->usual;
    else
      varying = axis->extent;
  }
  return expr_binary(kernel->pool, EXPR_LESS, expr_index(kernel->pool, limit), varying);
}

LongSum long_sum_begin(const Kernel *kernel, Block *block, ExprList accumulators, int64_t ways) {
  Pool *pool = kernel->pool;
  int64_t strip_terms = ways * (kernel_is_matmul(kernel) ? CONTRACTION_STRIP : PLAIN_STRIP);
  bool rounds = kernel->reduction == REDUCE_SUM && kernel->term->type == SCALAR_REAL;
  LongSum sum = {.pool = pool,
                 .accumulators = accumulators,
                 .is_long = rounds ? has_more_terms(kernel, strip_terms) : expr_bool(pool, false),
                 .strip_terms = strip_terms};
  if (expr_is(sum.is_long, false)) return sum;
  block = block_if(pool, block, sum.is_long);
  for (int i = 0; i < accumulators.count; i++) {
    const Expr *total = expr_register(pool, "total", SCALAR_REAL, accumulators.items[i]->lanes);
    PUSH(pool->arena, sum.totals, total);
    block_assign_one(pool, block, total, expr_real(pool, 0));
  }
  return sum;
}

// An infinite total has dropped nothing, though its difference from the last one may be NaN.
static void carry_over(const LongSum *sum, Block *block) {
  Pool *pool = sum->pool;
  for (int i = 0; i < sum->totals.count; i++) {
    const Expr *total = sum->totals.items[i], *accumulator = sum->accumulators.items[i];
    const Expr *next = expr_binary(pool, EXPR_ADD, total, accumulator);
    const Expr *dropped = expr_binary(pool, EXPR_SUBTRACT, accumulator,
                                      expr_binary(pool, EXPR_SUBTRACT, next, total));
    const Expr *is_finite =
        expr_binary(pool, EXPR_LESS, expr_unary(pool, EXPR_ABS, next), expr_real(pool, INFINITY));
    WriteList writes = {0};
    PUSH(pool->arena, writes,
         (Write){accumulator, expr_select(pool, is_finite, dropped, expr_real(pool, 0))});
    PUSH(pool->arena, writes, (Write){total, next});
    block_assign(pool, block, writes);
  }
}

Block *long_sum_for(const LongSum *sum, Block *block, const Expr *count, int64_t terms, int unroll,
                    const Expr **counter) {
  Pool *pool = sum->pool;
  const Expr *begin = expr_index(pool, 0);
  int64_t length = sum->strip_terms / terms;
  if (sum->totals.count && length > 0 && count->max > length) {
    const Expr *strip = NULL;
    block = block_unrolled_for(pool, block, "strip", begin, index_quotient_up(pool, count, length),
                               1, &strip);
    carry_over(sum, block_if(pool, block, sum->is_long));
    begin = index_scale(pool, strip, length);
    count = expr_binary(pool, EXPR_MINIMUM, index_offset(pool, begin, length), count);
  }
  return block_unrolled_for(pool, block, "k", begin, count, unroll, counter);
}

void long_sum_end(const LongSum *sum, Block *block) {
  block = block_if(sum->pool, block, sum->is_long);
  for (int i = 0; i < sum->totals.count; i++) {
    const Expr *accumulator = sum->accumulators.items[i];
    block_assign_one(sum->pool, block, accumulator,
                     expr_binary(sum->pool, EXPR_ADD, sum->totals.items[i], accumulator));
  }
}
