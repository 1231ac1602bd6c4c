#include "codegen/kernel/elements.h"

#include "ir/graph/random.h"

static const Expr *with(Pool *pool, ExprOp op, const Expr *x, uint32_t constant) {
  return expr_binary(pool, op, x, expr_i32(pool, constant));
}

static const Expr *xor_shift(Pool *pool, const Expr *x, uint32_t shift) {
  return expr_binary(pool, EXPR_BIT_XOR, x, with(pool, EXPR_SHIFT_RIGHT, x, shift));
}

static const Expr *mix_sum(Pool *pool, const Expr *a, const Expr *b) {
  const Expr *x = expr_binary(pool, EXPR_ADD, a, b);
  x = with(pool, EXPR_MULTIPLY, xor_shift(pool, x, 16), RANDOM_MULTIPLIER_1);
  x = with(pool, EXPR_MULTIPLY, xor_shift(pool, x, 15), RANDOM_MULTIPLIER_2);
  return xor_shift(pool, x, 16);
}

static const Expr *key(Pool *pool, uint32_t start, uint32_t site, const Expr *row) {
  const Expr *x = mix_sum(pool, expr_setting(pool, SETTING_SEED), expr_i32(pool, start));
  x = mix_sum(pool, x, expr_i32(pool, site));
  x = mix_sum(pool, x, expr_setting(pool, SETTING_STEP));
  return mix_sum(pool, x, row);
}

const Expr *random_expr(Pool *pool, uint32_t site, const Expr *row, const Expr *counter) {
  const Expr *bits = expr_binary(pool, EXPR_BIT_XOR, counter, key(pool, 1, site, row));
  bits = mix_sum(pool, mix_sum(pool, bits, expr_i32(pool, 0)),
                 key(pool, RANDOM_SECOND_KEY, site, row));
  bits = with(pool, EXPR_BIT_OR, with(pool, EXPR_SHIFT_RIGHT, bits, 8), 1);
  return expr_binary(pool, EXPR_MULTIPLY, expr_cast(pool, bits, SCALAR_REAL),
                     expr_real(pool, 0x1p-24F));
}
