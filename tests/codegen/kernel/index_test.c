// However an index is simplified, it has the value of plain arithmetic, within the range it states.
#include "codegen/kernel/index.h"

#include "codegen/kernel/substitute.h"
#include "tests/backend/cases/cases.h"
#include "tests/backend/simulator/evaluate.h"

#include <criterion/criterion.h>
#include <math.h>

enum { VARIABLES = 3, POINTS = 12, STEPS = 16 };

typedef struct {
  const Expr *expr;
  int64_t at[POINTS];
} Index;

static int64_t divided_down(int64_t a, int64_t b) {
  return (int64_t)floor((double)a / (double)b);
}

static Index combine(Pool *pool, int kind, const Index *a, const Index *b, int64_t n) {
  const Expr *x = a->expr;
  const Expr *y = b->expr;
  const Expr *exprs[] = {
      index_add_multiple(pool, x, n, y),
      index_add_multiple(pool, index_offset(pool, x, n), -1, y),
      index_quotient(pool, x, n),
      index_remainder(pool, x, n),
      index_quotient_up(pool, x, n),
      expr_binary(pool, EXPR_MINIMUM, x, y),
      expr_binary(pool, EXPR_MAXIMUM, x, y),
      expr_select(pool, index_within(pool, x, n), y, x),
      expr_select(pool, expr_binary(pool, EXPR_EQUAL, x, y), expr_index(pool, n), y),
  };
  Index result = {.expr = exprs[kind]};
  for (int i = 0; i < POINTS; i++) {
    int64_t p = a->at[i];
    int64_t q = b->at[i];
    const int64_t values[] = {p + n * q,
                              p + n - q,
                              divided_down(p, n),
                              p - n * divided_down(p, n),
                              -divided_down(-p, n),
                              p < q ? p : q,
                              p < q ? q : p,
                              p >= 0 && p < n ? q : p,
                              p == q ? n : q};
    result.at[i] = values[kind];
  }
  return result;
}

static void check(Pool *pool, const Index *index, const Index *leaves, int seed) {
  int wrong = 0;
  for (int i = 0; i < POINTS; i++) {
    const Expr *variables[VARIABLES];
    int64_t values[VARIABLES];
    for (int v = 0; v < VARIABLES; v++) {
      variables[v] = leaves[v].expr;
      values[v] = leaves[v].at[i];
    }
    wrong += evaluate_expr(pool, index->expr, variables, values, VARIABLES) != (double)index->at[i];
    const Expr *fixed =
        substitute_one(pool, index->expr, variables[0], expr_index(pool, values[0]));
    wrong += evaluate_expr(pool, fixed, variables, values, VARIABLES) != (double)index->at[i];
  }
  if (wrong) cr_assert_fail("seed %d", seed);
}

Test(index, arithmetic_keeps_its_value) {
  static const int64_t NUMBERS[] = {1, 2, 2, 3, 4, 4, 6, 8, 12, 16};
  static const int KINDS[] = {0, 0, 0, 0, 1, 2, 2, 2, 3, 3, 3, 4, 5, 6, 7, 8};
  Seeds seeds = seeds_to_try(500);
  for (int seed = seeds.first; seed < seeds.end; seed++) {
    Sample *s = sample_create((uint64_t)seed << 32);
    Pool *pool = pool_create(s->arena, NUMBER_F32);
    Index indices[STEPS];
    for (int v = 0; v < VARIABLES; v++) {
      int64_t min = sample_below(s, 4) ? 0 : sample_below(s, 9) - 4;
      int64_t extent = NUMBERS[sample_below(s, COUNT_OF(NUMBERS))];
      indices[v].expr = expr_variable(pool, "i", min, min + extent - 1);
      for (int i = 0; i < POINTS; i++) indices[v].at[i] = min + sample_below(s, extent);
    }
    for (int n = VARIABLES; n < STEPS; n++) {
      int kind = KINDS[sample_below(s, COUNT_OF(KINDS))];
      const Index *a = &indices[n - 1 - sample_below(s, 3)];
      const Index *b = &indices[sample_below(s, n)];
      indices[n] = combine(pool, kind, a, b, NUMBERS[sample_below(s, COUNT_OF(NUMBERS))]);
      check(pool, &indices[n], indices, seed);
    }
    sample_destroy(s);
  }
}

Test(index, ranges_remove_divisions_and_checks) {
  Arena *arena = arena_create();
  Pool *pool = pool_create(arena, NUMBER_F32);
  const Expr *line = expr_variable(pool, "line", 0, 9);
  const Expr *column = expr_variable(pool, "column", 0, 5);
  const Expr *element = index_add_multiple(pool, column, 6, line);
  cr_assert_eq(index_quotient(pool, element, 6), line);
  cr_assert_eq(index_remainder(pool, element, 6), column);
  cr_assert_eq(index_quotient(pool, element, 12), index_quotient(pool, line, 2));
  cr_assert_eq(index_add_multiple(pool, index_remainder(pool, element, 7), 7,
                                  index_quotient(pool, element, 7)),
               element);
  cr_assert(expr_is(index_within(pool, element, 60), true));
  cr_assert_eq(index_within(pool, element, 59)->op, EXPR_LESS);
  int64_t stride = 0;
  cr_assert(index_stride(pool, element, line, &stride) && stride == 6);
  cr_assert_not(index_stride(pool, index_quotient(pool, element, 7), line, &stride));
  arena_destroy(arena);
}
