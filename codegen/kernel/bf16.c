#include "codegen/kernel/bf16.h"

#include "codegen/kernel/index.h"

static const Expr *recast(Pool *pool, const Expr *x) {
  return expr_unary(pool, EXPR_BITCAST, x);
}

static const Expr *with(Pool *pool, ExprOp op, const Expr *bits, int64_t number) {
  return expr_binary(pool, op, bits, expr_i32(pool, number));
}

// Term 0 or 1 of a pair.
static const Expr *half_of(Pool *pool, const Expr *pair, int which) {
  const Expr *bits = recast(pool, pair);
  return recast(pool, which ? with(pool, EXPR_BIT_AND, bits, 0xFFFF0000)
                            : with(pool, EXPR_SHIFT_LEFT, bits, 16));
}

// To the nearest, and from a tie to the even neighbour. A NaN might carry into the sign, or have no
// bit left but those of infinity, so it only gets its quiet bit.
static const Expr *narrow(Pool *pool, const Expr *x) {
  const Expr *bits = recast(pool, x);
  const Expr *is_odd = with(pool, EXPR_BIT_AND, with(pool, EXPR_SHIFT_RIGHT, bits, 16), 1);
  const Expr *rounded = expr_binary(pool, EXPR_ADD, with(pool, EXPR_ADD, bits, 0x7FFF), is_odd);
  bits = expr_select(pool, expr_binary(pool, EXPR_EQUAL, x, x), rounded,
                     with(pool, EXPR_BIT_OR, bits, 0x400000));
  return half_of(pool, recast(pool, bits), 1);
}

const Expr *expand_bf16(Pool *pool, const Expr *expr) {
  const Expr *const *x = expr->operands;
  if (expr->op == EXPR_NARROW) return narrow(pool, x[0]);
  const Expr *sum = x[2];
  for (int which = 1; which >= 0; which--)
    sum = expr_fma(pool, half_of(pool, x[0], which), half_of(pool, x[1], which), sum);
  return sum;
}

// ---- Pairs ----

// The LOAD of terms 2 * pair and 2 * pair + 1 together, or NULL if they do not share a word.
static const Expr *load_of_pair(Pool *pool, const Expr *load, const Expr *term, const Expr *pair) {
  if (load->array->type != NUMBER_BF16 || !expr_is(load->operands[1], true)) return NULL;
  const Expr *at[2];
  for (int which = 0; which < 2; which++)
    at[which] = substitute_one(pool, load->operands[0], term,
                               index_offset(pool, index_scale(pool, pair, 2), which));
  if (index_offset(pool, at[0], 1) != at[1] || !expr_is(index_remainder(pool, at[0], 2), 0))
    return NULL;
  KernelArray *pairs = arena_copy(pool->arena, load->array, sizeof *pairs);
  pairs->type = NUMBER_BF16X2;
  return expr_load(pool, pairs, index_quotient(pool, at[0], 2), NULL);
}

// An odd number of rows leaves half a pair, whose other half holds anything. The epilogue adds it.
static void add_odd_row(Kernel *kernel, const Expr *rows, const Expr *pair) {
  Pool *pool = kernel->pool;
  const Expr *is_odd =
      expr_binary(pool, EXPR_EQUAL, index_remainder(pool, rows, 2), expr_index(pool, 1));
  const Expr *factors[2];
  for (int side = 0; side < 2; side++) {
    const Expr *load = kernel->term->operands[side];
    const Expr *last = substitute_one(pool, load->operands[0], pair, index_quotient(pool, rows, 2));
    factors[side] = half_of(pool, expr_load(pool, load->array, last, is_odd), 0);
  }
  Substitution whole_sum = {.pool = pool};
  substitution_add(&whole_sum, kernel->reduced,
                   expr_fma(pool, factors[0], factors[1], kernel->reduced));
  kernel_substitute(kernel, &whole_sum);
}

static bool pair_along(Kernel *kernel, int index) {
  Pool *pool = kernel->pool;
  Axis *axes = kernel->axes.items, whole = axes[index];
  bool is_only_sum =
      index == kernel->axes.count - 1 && (index == 0 || axes[index - 1].role != AXIS_REDUCED);
  if (axis_is_fixed(&whole) ? whole.usual % 2 : !is_only_sum) return false;
  const Expr *pair = expr_variable(pool, "k", 0, (whole.extent->max - 1) / 2), *loads[2];
  for (int side = 0; side < 2; side++) {
    loads[side] = load_of_pair(pool, kernel->term->operands[side], whole.variable, pair);
    if (!loads[side]) return false;
  }
  kernel->term = expr_binary(pool, EXPR_MULTIPLY, loads[0], loads[1]);
  axes[index] =
      (Axis){AXIS_REDUCED, pair, index_quotient(pool, whole.extent, 2), (whole.usual + 1) / 2};
  if (!axis_is_fixed(&whole)) add_odd_row(kernel, whole.extent, pair);
  if (expr_is(axes[index].extent, 1))
    for (kernel->axes.count--; index < kernel->axes.count; index++) axes[index] = axes[index + 1];
  return true;
}

void pair_terms(Kernel *kernel) {
  for (int a = kernel->axes.count - 1; a >= 0 && kernel_is_matmul(kernel); a--)
    if (kernel->axes.items[a].role != AXIS_REDUCED || pair_along(kernel, a)) return;
}
