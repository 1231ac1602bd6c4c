// Small constant matrices, unrolled. Expressions are interned, so writing the rows in a common
// form is all it takes for them to share their partial sums.
#include "codegen/kernel/elements.h"

#include <math.h>

typedef struct {
  double factor;
  const Expr *value;
} MixTerm;

// The sum of the terms, with the smallest factor taken out so that it costs no multiplication.
static MixTerm add_up(Pool *pool, const MixTerm *terms, int count) {
  int smallest = -1;
  for (int i = 0; i < count; i++)
    if (terms[i].factor != 0 &&
        (smallest < 0 || fabs(terms[i].factor) <= fabs(terms[smallest].factor)))
      smallest = i;
  if (smallest < 0) return (MixTerm){0, expr_real(pool, 0)};
  MixTerm sum = terms[smallest];
  for (int i = 0; i < count; i++)
    if (i != smallest && terms[i].factor != 0)
      sum.value =
          expr_fma(pool, expr_real(pool, terms[i].factor / sum.factor), terms[i].value, sum.value);
  return sum;
}

// The first row that is this one with the signs of its odd columns changed, or -1.
static int find_mirror(const double *matrix, int rows, int columns, int row) {
  for (int other = 0; other < rows; other++) {
    bool mirrors = other != row;
    for (int j = 0; j < columns; j++)
      mirrors &= matrix[other * columns + j] == (j % 2 ? -1 : 1) * matrix[row * columns + j];
    if (mirrors) return other;
  }
  return -1;
}

const Expr *mix_row(Pool *pool, const double *matrix, int rows, int columns, int row,
                    const Expr *const *values) {
  MixTerm *terms = NEW_ARRAY(pool->arena, MixTerm, columns + 2);
  const double *factors = matrix + (ptrdiff_t)row * columns;
  int count = 0;
  if (find_mirror(matrix, rows, columns, row) >= 0) { // even columns +- odd columns
    for (; count < 2; count++) {
      int taken = 0;
      for (int j = count; j < columns; j += 2)
        terms[2 + taken++] = (MixTerm){factors[j], values[j]};
      terms[count] = add_up(pool, terms + 2, taken);
    }
  } else { // neighbours of equal weight are added or subtracted first
    for (int j = 0; j < columns; j++) {
      MixTerm pair[2] = {{factors[j], values[j]}};
      bool paired = j % 2 && j + 1 < columns && fabs(factors[j]) == fabs(factors[j + 1]);
      if (paired) j++;
      pair[1] = (MixTerm){paired ? factors[j] : 0, values[j]};
      terms[count++] = add_up(pool, pair, 2);
    }
  }
  // Starting from a term of factor 1 saves the last multiplication.
  for (int first = 0; first < count; first++) {
    if (terms[first].factor != 1) continue;
    const Expr *sum = terms[first].value;
    for (int i = 0; i < count; i++)
      if (i != first && terms[i].factor != 0)
        sum = expr_fma(pool, expr_real(pool, terms[i].factor), terms[i].value, sum);
    return sum;
  }
  MixTerm sum = add_up(pool, terms, count);
  return expr_binary(pool, EXPR_MULTIPLY, sum.value, expr_real(pool, sum.factor));
}
