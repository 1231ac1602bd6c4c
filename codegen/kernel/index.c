#include "codegen/kernel/index.h"

#include "codegen/kernel/intern.h"
#include "ir/support/invariant.h"

#include <stdlib.h>

enum { MOST_TERMS = 8 * MAX_RANK };
static const int64_t FARTHEST = INT64_C(1) << 61; // ranges stop here, so that sums of two still fit

// constant + sum of factors[i] * atoms[i], by rising id. No atom is a sum or a constant.
typedef struct {
  int64_t constant;
  int count;
  int64_t factors[MOST_TERMS];
  const Expr *atoms[MOST_TERMS];
} LinearSum;

static int64_t clamped(int64_t x) {
  return x > FARTHEST ? FARTHEST : x < -FARTHEST ? -FARTHEST : x;
}

static int64_t clamped_matmul(int64_t a, int64_t b) {
  int64_t matmul = 0;
  if (__builtin_mul_overflow(a, b, &matmul)) return (a < 0) == (b < 0) ? FARTHEST : -FARTHEST;
  return clamped(matmul);
}

static int64_t floor_divide(int64_t a, int64_t b) {
  return a / b - (a % b < 0);
}

int64_t common_divisor(int64_t a, int64_t b) {
  return b ? common_divisor(b, a % b) : llabs(a);
}

static void add_atom(LinearSum *terms, int64_t factor, const Expr *atom) {
  int at = 0;
  while (at < terms->count && terms->atoms[at]->id < atom->id) at++;
  if (at == terms->count || terms->atoms[at] != atom) {
    INVARIANT(terms->count < MOST_TERMS);
    for (int i = terms->count++; i > at; i--) {
      terms->atoms[i] = terms->atoms[i - 1];
      terms->factors[i] = terms->factors[i - 1];
    }
    terms->atoms[at] = atom;
    terms->factors[at] = 0;
  }
  terms->factors[at] += factor;
  if (terms->factors[at]) return;
  for (terms->count--; at < terms->count; at++) {
    terms->atoms[at] = terms->atoms[at + 1];
    terms->factors[at] = terms->factors[at + 1];
  }
}

static void add_term(LinearSum *terms, int64_t factor, const Expr *index) {
  INVARIANT(index->type == SCALAR_INDEX);
  if (index->min == index->max && !index->lanes) {
    terms->constant += factor * index->min;
  } else if (index->op == EXPR_SUM) {
    terms->constant += factor * index->constant;
    for (int i = 0; i < index->operand_count; i++)
      add_atom(terms, factor * index->factors[i], index->operands[i]);
  } else {
    add_atom(terms, factor, index);
  }
}

static void start_terms(LinearSum *terms) {
  terms->constant = 0;
  terms->count = 0;
}

// Whether one is x / d and the other x % d. If x is y / c, the quotient is written y / (c * d).
static bool are_partners(const Expr *quotient, const Expr *remainder) {
  const Expr *x = remainder->operands[0];
  if (quotient->op != EXPR_QUOTIENT) return false;
  if (x->op != EXPR_QUOTIENT)
    return quotient->operands[0] == x && quotient->constant == remainder->constant;
  return quotient->operands[0] == x->operands[0] &&
         quotient->constant == x->constant * remainder->constant;
}

// f * (x % d) + f * d * (x / d) is f * x.
static bool join_quotient_and_remainder(LinearSum *terms) {
  for (int r = 0; r < terms->count; r++) {
    const Expr *remainder = terms->atoms[r];
    for (int q = 0; remainder->op == EXPR_REMAINDER && q < terms->count; q++) {
      const Expr *quotient = terms->atoms[q];
      int64_t factor = terms->factors[r];
      if (!are_partners(quotient, remainder) || terms->factors[q] != factor * remainder->constant)
        continue;
      add_atom(terms, -factor * remainder->constant, quotient);
      add_atom(terms, -factor, remainder);
      add_term(terms, factor, remainder->operands[0]);
      return true;
    }
  }
  return false;
}

static const Expr *finish(Pool *pool, LinearSum *terms) {
  while (join_quotient_and_remainder(terms)) continue;
  if (terms->count == 0) return expr_index(pool, terms->constant);
  if (terms->count == 1 && terms->factors[0] == 1 && terms->constant == 0) return terms->atoms[0];
  Expr sum = {.op = EXPR_SUM,
              .type = SCALAR_INDEX,
              .constant = terms->constant,
              .operand_count = terms->count,
              .operands = terms->atoms,
              .factors = terms->factors,
              .min = terms->constant,
              .max = terms->constant};
  for (int i = 0; i < terms->count; i++) {
    int64_t from_min = clamped_matmul(terms->factors[i], terms->atoms[i]->min);
    int64_t from_max = clamped_matmul(terms->factors[i], terms->atoms[i]->max);
    sum.min = clamped(sum.min + (from_min < from_max ? from_min : from_max));
    sum.max = clamped(sum.max + (from_min < from_max ? from_max : from_min));
  }
  return expr_intern(pool, &sum);
}

const Expr *index_sum(Pool *pool, int64_t constant, int count, const int64_t *factors,
                      const Expr *const *terms) {
  LinearSum sum;
  start_terms(&sum);
  sum.constant = constant;
  for (int i = 0; i < count; i++) add_term(&sum, factors[i], terms[i]);
  return finish(pool, &sum);
}

const Expr *index_add_multiple(Pool *pool, const Expr *a, int64_t factor, const Expr *b) {
  return index_sum(pool, 0, 2, (int64_t[]){1, factor}, (const Expr *[]){a, b});
}

const Expr *index_add(Pool *pool, const Expr *a, const Expr *b) {
  return index_add_multiple(pool, a, 1, b);
}

const Expr *index_offset(Pool *pool, const Expr *a, int64_t constant) {
  return index_sum(pool, constant, 1, (int64_t[]){1}, &a);
}

const Expr *index_scale(Pool *pool, const Expr *a, int64_t factor) {
  return index_sum(pool, 0, 1, &factor, &a);
}

// ---- Division ----

// a = unit * multiples + rest, where the rest's terms are those that the unit does not divide.
typedef struct {
  const Expr *multiples, *rest;
} IndexParts;

// The rest is shifted so that its least value lies in [0, unit).
static IndexParts take_multiples(Pool *pool, const Expr *a, int64_t unit) {
  LinearSum all;
  LinearSum multiples;
  LinearSum rest;
  start_terms(&all);
  start_terms(&multiples);
  start_terms(&rest);
  add_term(&all, 1, a);
  rest.constant = all.constant;
  for (int i = 0; i < all.count; i++) {
    if (all.factors[i] % unit)
      add_atom(&rest, all.factors[i], all.atoms[i]);
    else
      add_atom(&multiples, all.factors[i] / unit, all.atoms[i]);
  }
  const Expr *unshifted = finish(pool, &rest);
  multiples.constant = floor_divide(unshifted->min, unit);
  return (IndexParts){.rest = index_offset(pool, unshifted, -multiples.constant * unit),
                      .multiples = finish(pool, &multiples)};
}

// The largest unit that divides the divisor and leaves `a` a rest below itself. The rest then
// passes through a remainder, and drops out of a quotient.
static int64_t find_unit(Pool *pool, const Expr *a, int64_t divisor, IndexParts *parts) {
  int64_t best = 1;
  for (int i = 0; a->op == EXPR_SUM && i < a->operand_count; i++) {
    int64_t unit = common_divisor(divisor, a->factors[i]);
    if (unit <= best) continue;
    IndexParts tried = take_multiples(pool, a, unit);
    if (tried.rest->max >= unit) continue;
    best = unit;
    *parts = tried;
  }
  return best;
}

static const Expr *divided(Pool *pool, ExprOp op, const Expr *a, int64_t divisor, int64_t max) {
  return expr_intern(pool, &(Expr){.op = op,
                                   .type = SCALAR_INDEX,
                                   .constant = divisor,
                                   .operand_count = 1,
                                   .operands = &a,
                                   .max = max});
}

const Expr *index_quotient(Pool *pool, const Expr *a, int64_t divisor) {
  IndexParts whole = take_multiples(pool, a, divisor);
  const Expr *rest = whole.rest;
  if (rest->max < divisor) return whole.multiples;
  IndexParts inner = {0};
  int64_t unit = find_unit(pool, rest, divisor, &inner);
  const Expr *quotient = NULL;
  if (unit > 1)
    quotient = index_quotient(pool, inner.multiples, divisor / unit);
  else if (rest->op == EXPR_QUOTIENT)
    quotient = index_quotient(pool, rest->operands[0], rest->constant * divisor);
  else
    quotient = divided(pool, EXPR_QUOTIENT, rest, divisor, rest->max / divisor);
  return index_add(pool, whole.multiples, quotient);
}

const Expr *index_quotient_up(Pool *pool, const Expr *a, int64_t divisor) {
  return index_quotient(pool, index_offset(pool, a, divisor - 1), divisor);
}

const Expr *index_remainder(Pool *pool, const Expr *a, int64_t divisor) {
  const Expr *rest = take_multiples(pool, a, divisor).rest;
  if (rest->max < divisor) return rest;
  IndexParts inner = {0};
  int64_t unit = find_unit(pool, rest, divisor, &inner);
  if (unit > 1)
    return index_add_multiple(pool, inner.rest, unit,
                              index_remainder(pool, inner.multiples, divisor / unit));
  if (rest->op == EXPR_REMAINDER && rest->constant % divisor == 0)
    return index_remainder(pool, rest->operands[0], divisor);
  return divided(pool, EXPR_REMAINDER, rest, divisor, divisor - 1);
}

// ---- The rest ----

static const Expr *compared(Pool *pool, ExprOp op, const Expr *a, const Expr *b) {
  const Expr *gap = index_add_multiple(pool, b, -1, a);
  int64_t least = op == EXPR_LESS; // the least gap for which it holds
  if (gap->max < least || (op == EXPR_EQUAL && gap->min > 0)) return expr_bool(pool, false);
  if (gap->min >= least && (op != EXPR_EQUAL || gap->max == 0)) return expr_bool(pool, true);
  return expr_intern(pool, &(Expr){.op = op,
                                   .type = SCALAR_BOOL,
                                   .operand_count = 2,
                                   .operands = (const Expr *[]){a, b}});
}

const Expr *index_binary(Pool *pool, ExprOp op, const Expr *a, const Expr *b) {
  Expr draft = {.op = op, .type = SCALAR_INDEX, .operand_count = 2};
  draft.operands = (const Expr *[]){a, b};
  switch (op) {
  case EXPR_ADD: return index_add(pool, a, b);
  case EXPR_SUBTRACT: return index_add_multiple(pool, a, -1, b);
  case EXPR_MULTIPLY:
    if (a->op == EXPR_CONSTANT) return index_scale(pool, b, a->constant);
    if (b->op == EXPR_CONSTANT) return index_scale(pool, a, b->constant);
    INVARIANT(a->min >= 0 && b->min >= 0);
    draft.max = clamped_matmul(a->max, b->max);
    return expr_intern(pool, &draft);
  case EXPR_DIVIDE:
    if (b->op == EXPR_CONSTANT) return index_quotient(pool, a, b->constant);
    INVARIANT(a->min >= 0 && b->min >= 0);
    draft.max = a->max;
    return expr_intern(pool, &draft);
  case EXPR_BIT_XOR:
    INVARIANT(a->min >= 0 && b->min >= 0);
    while (draft.max < a->max || draft.max < b->max) draft.max = 2 * draft.max + 1;
    return expr_intern(pool, &draft);
  case EXPR_MINIMUM:
  case EXPR_MAXIMUM: {
    bool takes_least = op == EXPR_MINIMUM;
    const Expr *gap = index_add_multiple(pool, b, -1, a);
    if (gap->min >= 0 || gap->max <= 0) return (gap->min >= 0) == takes_least ? a : b;
    draft.min = (a->min < b->min) == takes_least ? a->min : b->min;
    draft.max = (a->max < b->max) == takes_least ? a->max : b->max;
    return expr_intern(pool, &draft);
  }
  default:
    INVARIANT(op == EXPR_LESS || op == EXPR_LESS_EQUAL || op == EXPR_EQUAL);
    return compared(pool, op, a, b);
  }
}

const Expr *index_within(Pool *pool, const Expr *a, int64_t extent) {
  return expr_binary(pool, EXPR_AND, compared(pool, EXPR_LESS_EQUAL, expr_index(pool, 0), a),
                     compared(pool, EXPR_LESS, a, expr_index(pool, extent)));
}

bool index_stride(Pool *pool, const Expr *index, const Expr *leaf, int64_t *stride) {
  *stride = index == leaf;
  if (index->op != EXPR_SUM) return index == leaf || !expr_uses(pool, index, leaf);
  for (int i = 0; i < index->operand_count; i++) {
    if (index->operands[i] == leaf)
      *stride = index->factors[i];
    else if (expr_uses(pool, index->operands[i], leaf))
      return false;
  }
  return true;
}
