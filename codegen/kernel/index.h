// Arithmetic on SCALAR_INDEX expressions. Division rounds down.
#pragma once

#include "codegen/kernel/expr.h"

// constant + sum of factors[i] * terms[i]
const Expr *index_sum(Pool *pool, int64_t constant, int count, const int64_t *factors,
                      const Expr *const *terms);
// a + factor * b
const Expr *index_add_multiple(Pool *pool, const Expr *a, int64_t factor, const Expr *b);
const Expr *index_add(Pool *pool, const Expr *a, const Expr *b);
const Expr *index_offset(Pool *pool, const Expr *a, int64_t constant);
const Expr *index_scale(Pool *pool, const Expr *a, int64_t factor);
const Expr *index_quotient(Pool *pool, const Expr *a, int64_t divisor);
const Expr *index_quotient_up(Pool *pool, const Expr *a, int64_t divisor);
const Expr *index_remainder(Pool *pool, const Expr *a, int64_t divisor);
// 0 <= a < extent
const Expr *index_within(Pool *pool, const Expr *a, int64_t extent);

// How far the index moves when the leaf moves by 1. False if that is not a constant.
bool index_stride(Pool *pool, const Expr *index, const Expr *leaf, int64_t *stride);

int64_t common_divisor(int64_t a, int64_t b); // the greatest
