// The polynomials are minimax fits of the relative error, which is under 2e-8 for each.
#include "codegen/kernel/math.h"

#include <math.h>

// Adding this rounds to a whole number, which then stands in the low bits of the sum.
static const float ROUNDER = 0x1.8p23F;
static const float LN2_HIGH = 0x1.62e4p-1F, LN2_LOW = 0x1.7f7d1cp-20F;
enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };

static const Expr *with(Pool *pool, ExprOp op, const Expr *x, double number) {
  return expr_binary(pool, op, x, expr_number(pool, x->type, number));
}

static const Expr *times(Pool *pool, const Expr *a, const Expr *b) {
  return expr_binary(pool, EXPR_MULTIPLY, a, b);
}

static const Expr *add_multiple(Pool *pool, const Expr *a, float factor, const Expr *b) {
  return expr_fma(pool, expr_real(pool, factor), b, a);
}

static const Expr *recast(Pool *pool, const Expr *x) {
  return expr_unary(pool, EXPR_BITCAST, x);
}

static const Expr *clamp(Pool *pool, const Expr *x, float low, float high) {
  return with(pool, EXPR_MINIMUM, with(pool, EXPR_MAXIMUM, x, low), high);
}

// Coefficients from the constant term up.
static const Expr *polynomial(Pool *pool, const Expr *x, const float *coefficients, int count) {
  const Expr *sum = expr_real(pool, coefficients[count - 1]);
  for (int i = count - 2; i >= 0; i--)
    sum = expr_fma(pool, sum, x, expr_real(pool, coefficients[i]));
  return sum;
}

// e^x = 2^n (1 + rest), with n = round(x / ln 2).
typedef struct {
  const Expr *shift; // n in the place of a float's exponent
  const Expr *rest;
} Exponential;

static Exponential exponential(Pool *pool, const Expr *x) {
  static const float series[] = {0.499999982F, 0.166665435F, 0.0416672004F, 0.00836653815F,
                                 0.00138825181F};
  const Expr *rounded = add_multiple(pool, expr_real(pool, ROUNDER), (float)M_LOG2E, x);
  const Expr *n = with(pool, EXPR_SUBTRACT, rounded, ROUNDER);
  const Expr *r = add_multiple(pool, add_multiple(pool, x, -LN2_HIGH, n), -LN2_LOW, n);
  return (Exponential){
      with(pool, EXPR_SHIFT_LEFT, recast(pool, rounded), MANTISSA_BITS),
      expr_fma(pool, times(pool, r, r), polynomial(pool, r, series, COUNT_OF(series)), r)};
}

static const Expr *scaled(Pool *pool, const Expr *x, Exponential e) {
  return recast(pool, expr_binary(pool, EXPR_ADD, recast(pool, x), e.shift));
}

// The bounds in these two are the logarithms of the greatest and the least float.
static const Expr *exp_without_underflow(Pool *pool, const Expr *x) {
  Exponential e = exponential(pool, x);
  const Expr *y = scaled(pool, with(pool, EXPR_ADD, e.rest, 1), e);
  return expr_select(pool, with(pool, EXPR_LESS, x, 88.7228394), y,
                     with(pool, EXPR_ADD, x, INFINITY));
}

static const Expr *exp_of(Pool *pool, const Expr *x) {
  return expr_select(pool, with(pool, EXPR_LESS, x, -87.33654), expr_real(pool, 0),
                     exp_without_underflow(pool, x));
}

// e^x - 1, which keeps its digits near 0. 2^n must be a normal number.
static const Expr *bounded_expm1(Pool *pool, const Expr *x) {
  Exponential e = exponential(pool, x);
  const Expr *scale = scaled(pool, expr_real(pool, 1), e);
  return expr_fma(pool, scale, e.rest, with(pool, EXPR_SUBTRACT, scale, 1));
}

// From 18 on the 1 is lost in rounding. The two ways share their polynomial.
static const Expr *expm1_of(Pool *pool, const Expr *x) {
  x = with(pool, EXPR_MAXIMUM, x, -18);
  const Expr *large = exp_without_underflow(pool, x);
  return expr_select(pool, with(pool, EXPR_LESS, x, 18), bounded_expm1(pool, x), large);
}

// tanh x = h / (h + 2), where h = e^2x - 1.
static const Expr *tanh_of(Pool *pool, const Expr *x) {
  const Expr *h = bounded_expm1(pool, with(pool, EXPR_MULTIPLY, clamp(pool, x, -10, 10), 2));
  return expr_binary(pool, EXPR_DIVIDE, h, with(pool, EXPR_ADD, h, 2));
}

// Within these bounds 2^n is a normal number, and beyond them the result rounds to 1 or is flushed
// to 0.
static const Expr *logistic_of(Pool *pool, const Expr *x) {
  Exponential e = exponential(pool, clamp(pool, expr_unary(pool, EXPR_NEGATE, x), -87, 88));
  const Expr *scale = scaled(pool, expr_real(pool, 1), e);
  return expr_binary(pool, EXPR_DIVIDE, expr_real(pool, 1),
                     expr_fma(pool, scale, e.rest, with(pool, EXPR_ADD, scale, 1)));
}

// x = 2^n m with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh s with s = (m - 1) / (m + 1).
static const Expr *log_of(Pool *pool, const Expr *x) {
  static const float series[] = {2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9};
  enum { ONE = 0x3f800000, ROOT_HALF = 0x3f3504f3, MANTISSA = (1 << MANTISSA_BITS) - 1 };
  const Expr *bits = with(pool, EXPR_ADD, recast(pool, x), ONE - ROOT_HALF);
  const Expr *biased = with(pool, EXPR_SHIFT_RIGHT, bits, MANTISSA_BITS);
  const Expr *n = expr_cast(pool, with(pool, EXPR_SUBTRACT, biased, EXPONENT_BIAS), SCALAR_REAL);
  const Expr *m =
      recast(pool, with(pool, EXPR_ADD, with(pool, EXPR_BIT_AND, bits, MANTISSA), ROOT_HALF));
  const Expr *f = with(pool, EXPR_SUBTRACT, m, 1);
  const Expr *s = expr_binary(pool, EXPR_DIVIDE, f, with(pool, EXPR_ADD, m, 1));
  const Expr *square = times(pool, s, s);
  // 2s = f - s f, so the rounding of s touches only the smaller term.
  const Expr *tail = expr_fma(pool, square, polynomial(pool, square, series, COUNT_OF(series)),
                              expr_unary(pool, EXPR_NEGATE, f));
  const Expr *y = add_multiple(pool, expr_fma(pool, s, tail, f), LN2_LOW, n);
  y = add_multiple(pool, y, LN2_HIGH, n);
  y = expr_select(pool, with(pool, EXPR_LESS, x, INFINITY), y, x);
  y = expr_select(pool, with(pool, EXPR_EQUAL, x, 0), expr_real(pool, -INFINITY), y);
  return expr_select(pool, with(pool, EXPR_LESS, x, 0), expr_real(pool, NAN), y);
}

static const Expr *erf_of(Pool *pool, const Expr *x) {
  static const float above[] = {1.12837915F,    0.190406663F,    0.0527487553F,
                                0.00376562692F, 0.000284883211F, 2.05008927e-06F};
  static const float below[] = {
      1, 0.502076253F, 0.114109198F, 0.0149692365F, 0.0011625384F, 3.80917608e-05F};
  x = clamp(pool, x, -5, 5); // the fit passes 1 near 3.9, and goes on rising
  const Expr *square = times(pool, x, x);
  const Expr *y = expr_binary(pool, EXPR_DIVIDE,
                              times(pool, x, polynomial(pool, square, above, COUNT_OF(above))),
                              polynomial(pool, square, below, COUNT_OF(below)));
  return clamp(pool, y, -1, 1);
}

// sin(x + phase pi) = +-sin r, with r = x - (n - phase) pi for the nearest whole n. Each part of pi
// but the last has so few bits that its product with n is exact up to |x| = 100,000. Beyond
// that, the C library has all the digits of pi that it takes.
static const Expr *sine_of(Pool *pool, const Expr *call, float phase) {
  const Expr *x = call->operands[0];
  static const float pi_parts[] = {0x1.92p+1F, 0x1.fcp-11F, -0x1.58p-20F, 0x1.10b46p-29F};
  static const float series[] = {-0.166666595F, 0.00833306614F, -0.000198095945F, 2.60576092e-06F};
  const Expr *trip_count = add_multiple(pool, expr_real(pool, phase), (float)M_1_PI, x);
  const Expr *rounded = with(pool, EXPR_ADD, trip_count, ROUNDER);
  const Expr *n = with(pool, EXPR_SUBTRACT, with(pool, EXPR_SUBTRACT, rounded, ROUNDER), phase);
  const Expr *r = x;
  for (int i = 0; i < COUNT_OF(pi_parts); i++) r = add_multiple(pool, r, -pi_parts[i], n);
  const Expr *square = times(pool, r, r);
  const Expr *y =
      expr_fma(pool, times(pool, square, r), polynomial(pool, square, series, COUNT_OF(series)), r);
  const Expr *sign = with(pool, EXPR_SHIFT_LEFT, recast(pool, rounded), 31);
  y = recast(pool, expr_binary(pool, EXPR_BIT_XOR, recast(pool, y), sign));
  const Expr *is_large =
      expr_binary(pool, EXPR_LESS, expr_real(pool, 1e5F), expr_unary(pool, EXPR_ABS, x));
  return expr_fallback(pool, is_large, call, clamp(pool, y, -1, 1));
}

// A quotient below 2^12 has exact products with the two halves of the divisor's bits (Dekker). It
// may have been rounded up, and then the rest has the wrong sign, as fmod's may.
static const Expr *modulo_of(Pool *pool, const Expr *a, const Expr *b) {
  const Expr *quotient = expr_unary(pool, EXPR_FLOOR, expr_binary(pool, EXPR_DIVIDE, a, b));
  const Expr *minus = expr_unary(pool, EXPR_NEGATE, quotient);
  const Expr *high = recast(pool, with(pool, EXPR_BIT_AND, recast(pool, b), -0x1000));
  const Expr *rest = expr_fma(pool, minus, expr_binary(pool, EXPR_SUBTRACT, b, high),
                              expr_fma(pool, minus, high, a));
  const Expr *is_easy = expr_binary(
      pool, EXPR_AND, with(pool, EXPR_LESS, expr_unary(pool, EXPR_ABS, quotient), 0x1p12),
      with(pool, EXPR_LESS, expr_unary(pool, EXPR_ABS, rest), INFINITY));
  // The low half of a tiny divisor would be denormal.
  is_easy = expr_binary(
      pool, EXPR_AND, is_easy,
      expr_binary(pool, EXPR_LESS, expr_real(pool, 0x1p-100F), expr_unary(pool, EXPR_ABS, b)));
  rest = expr_fallback(pool, expr_unary(pool, EXPR_NOT, is_easy),
                       expr_binary(pool, EXPR_FMOD, a, b), rest);
  const Expr *toward_b =
      expr_select(pool, with(pool, EXPR_LESS, b, 0), expr_unary(pool, EXPR_NEGATE, rest), rest);
  return expr_select(pool, with(pool, EXPR_LESS, toward_b, 0), expr_binary(pool, EXPR_ADD, rest, b),
                     rest);
}

static const Expr *is_fraction(Pool *pool, const Expr *x) {
  return expr_binary(pool, EXPR_LESS, expr_unary(pool, EXPR_FLOOR, x), x);
}

static const Expr *power_of(Pool *pool, const Expr *base, const Expr *exponent) {
  const Expr *size = expr_unary(pool, EXPR_ABS, base);
  // Where 0 times infinity or NaN would stand in the exponent, C's pow gives 1, but for (-1)^NaN.
  const Expr *of_number = expr_binary(pool, EXPR_EQUAL, exponent, exponent);
  const Expr *is_one =
      expr_binary(pool, EXPR_OR, with(pool, EXPR_EQUAL, exponent, 0),
                  with(pool, EXPR_EQUAL, expr_select(pool, of_number, size, base), 1));
  const Expr *y = expr_select(pool, is_one, expr_real(pool, 1),
                              exp_of(pool, times(pool, exponent, log_of(pool, size))));
  if (base->op == EXPR_CONSTANT && base->number > 0) return y;
  const Expr *has_minus = with(pool, EXPR_LESS, recast(pool, base), 0); // so has -0
  const Expr *is_odd = is_fraction(pool, with(pool, EXPR_MULTIPLY, exponent, 0.5));
  const Expr *has_no_root = expr_binary(pool, EXPR_AND, with(pool, EXPR_LESS, base, 0),
                                        with(pool, EXPR_LESS, size, INFINITY));
  return expr_select(pool, is_fraction(pool, exponent),
                     expr_select(pool, has_no_root, expr_real(pool, NAN), y),
                     expr_select(pool, expr_binary(pool, EXPR_AND, has_minus, is_odd),
                                 expr_unary(pool, EXPR_NEGATE, y), y));
}

// Where a power may be exact, as 2^13 and 16^0.25 are, the C library makes it so. That takes an
// exponent in quarters, and a base that is whole or has at most 12 significant bits.
static const Expr *exact_power_of(Pool *pool, const Expr *call) {
  const Expr *base = call->operands[0], *exponent = call->operands[1];
  const Expr *is_short =
      expr_binary(pool, EXPR_OR, expr_unary(pool, EXPR_NOT, is_fraction(pool, base)),
                  with(pool, EXPR_EQUAL, with(pool, EXPR_BIT_AND, recast(pool, base), 0xfff), 0));
  const Expr *is_rough = expr_binary(pool, EXPR_OR, with(pool, EXPR_EQUAL, base, 0),
                                     is_fraction(pool, with(pool, EXPR_MULTIPLY, exponent, 4)));
  return expr_fallback(pool,
                       expr_binary(pool, EXPR_AND, is_short, expr_unary(pool, EXPR_NOT, is_rough)),
                       call, power_of(pool, base, exponent));
}

const Expr *expand_math(Pool *pool, const Expr *expr) {
  switch (expr->op) {
  case EXPR_EXP: return exp_of(pool, expr->operands[0]);
  case EXPR_EXPM1: return expm1_of(pool, expr->operands[0]);
  case EXPR_MODULO: return modulo_of(pool, expr->operands[0], expr->operands[1]);
  case EXPR_LOG: return log_of(pool, expr->operands[0]);
  case EXPR_TANH: return tanh_of(pool, expr->operands[0]);
  case EXPR_LOGISTIC: return logistic_of(pool, expr->operands[0]);
  case EXPR_ERF: return erf_of(pool, expr->operands[0]);
  case EXPR_SIN: return sine_of(pool, expr, 0);
  case EXPR_COS: return sine_of(pool, expr, 0.5F);
  case EXPR_POWER: return exact_power_of(pool, expr);
  default: return expr;
  }
}
