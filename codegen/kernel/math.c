// Elementary functions by range reduction and polynomials, without branches. The polynomials are
// minimax fits of the function's relative error, which is under 2e-8 in f32 and 3e-17 in f64.
#include "codegen/kernel/math.h"

#include <math.h>

typedef struct {
  int count;
  const double *items;
} Numbers;

// All that depends on the real type. Coefficients go from the constant term up.
typedef struct {
  double ln2_high, ln2_low;      // the first has exact products with every exponent
  double least_log, largest_log; // of the normal numbers
  double absorbing_log;          // from here on, e^x absorbs a 1
  Numbers exp, log, sin;
  Numbers pi; // in parts; all but the last have exact products with x / pi, up to this x:
  double largest_angle;
  Numbers erf_above, erf_below;
} Approximations;

// clang-format off
#define NUMBERS(...) {COUNT_OF(((double[]){__VA_ARGS__})), (const double[]){__VA_ARGS__}}

static const Approximations IN_F32 = {
    0x1.62e4p-1, 0x1.7f7d1cp-20, -87.33654, 88.7228394, 18,
    .exp = NUMBERS(0.499999982, 0.166665435, 0.0416672004, 0.00836653815, 0.00138825181),
    .log = NUMBERS(2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9),
    .sin = NUMBERS(-0.166666595, 0.00833306614, -0.000198095945, 2.60576092e-06),
    .pi = NUMBERS(0x1.92p+1, 0x1.fcp-11, -0x1.58p-20, 0x1.10b46p-29), .largest_angle = 1e5,
    .erf_above = NUMBERS(1.12837915, 0.190406663, 0.0527487553, 0.00376562692, 0.000284883211,
                         2.05008927e-06),
    .erf_below = NUMBERS(1, 0.502076253, 0.114109198, 0.0149692365, 0.0011625384, 3.80917608e-05)};

static const Approximations IN_F64 = {
    0x1.62e42ffp-1, -0x1.718432a1b0e26p-35, -708.3964185322641, 709.7827128933841, 38,
    .exp = NUMBERS(0.5000000000000006, 0.16666666666666594, 0.04166666666657564,
                   0.008333333333387358, 0.0013888888931908505, 0.00019841269724140502,
                   2.480150486902596e-05, 2.755740258169502e-06, 2.762619831607283e-07,
                   2.50554723364508e-08),
    .log = NUMBERS(0.6666666666666735, 0.39999999999412433, 0.285714287428953, 0.2222219851959662,
                   0.18183567204505677, 0.15313974319934595, 0.14796739353131247),
    .sin = NUMBERS(-0.16666666666666666, 0.008333333333333194, -0.00019841269841209134,
                   2.755731921112243e-06, -2.5052106871432723e-08, 1.6058939636341252e-10,
                   -7.642989657857232e-13, 2.7211554373179765e-15),
    .pi = NUMBERS(0x1.921fb548p+1, -0x1.de973dc8p-30, -0x1.9d9cceb8p-61, -0x1.1fc8f8cbb5bf7p-92),
    .largest_angle = 1e7,
    .erf_above = NUMBERS(1.1283791670955126, 2.5228003478903456, 2.6692481507184835,
                         1.7137232783683414, 0.7200502151111257, 0.19976698244733396,
                         0.03494893938440747, 0.0033659092720768335, 0.00011824487362910999),
    .erf_below = NUMBERS(1, 1.6715840122942525, 1.3313894458753033, 0.6322961816689583,
                         0.18865254833338677, 0.034390220434625515, 0.0033634685360551834,
                         0.00011826591541003378)};
// clang-format on

static const Approximations *fits(const Pool *pool) {
  return pool->real == NUMBER_F64 ? &IN_F64 : &IN_F32;
}

static int mantissa_bits(const Pool *pool) {
  return number_traits(pool->real)->significand_bits - 1;
}

static int exponent_bias(const Pool *pool) {
  return ilogb(number_largest(pool->real));
}

// Adding this rounds to a whole number, which then stands in the low bits of the sum.
static double rounder(const Pool *pool) {
  return ldexp(1.5, mantissa_bits(pool));
}

static const Expr *with(Pool *pool, ExprOp op, const Expr *x, double number) {
  return expr_binary(pool, op, x, expr_number(pool, x->type, number));
}

static const Expr *times(Pool *pool, const Expr *a, const Expr *b) {
  return expr_binary(pool, EXPR_MULTIPLY, a, b);
}

static const Expr *add_multiple(Pool *pool, const Expr *a, double factor, const Expr *b) {
  return expr_fma(pool, expr_real(pool, factor), b, a);
}

static const Expr *recast(Pool *pool, const Expr *x) {
  return expr_unary(pool, EXPR_BITCAST, x);
}

static const Expr *limited(Pool *pool, const Expr *x, double low, double high) {
  return with(pool, EXPR_MINIMUM, with(pool, EXPR_MAXIMUM, x, low), high);
}

static const Expr *polynomial(Pool *pool, const Expr *x, Numbers coefficients) {
  const Expr *sum = expr_real(pool, coefficients.items[coefficients.count - 1]);
  for (int i = coefficients.count - 2; i >= 0; i--)
    sum = expr_fma(pool, sum, x, expr_real(pool, coefficients.items[i]));
  return sum;
}

// Dekker's split: x = high + low, each with half of its bits, so that products of halves are exact.
typedef struct {
  const Expr *high, *low;
} Halves;

static int low_half_bits(const Pool *pool) {
  return mantissa_bits(pool) / 2 + 1;
}

static Halves halves_of(Pool *pool, const Expr *x) {
  const Expr *high =
      recast(pool, with(pool, EXPR_BIT_AND, recast(pool, x), -ldexp(1, low_half_bits(pool))));
  return (Halves){high, expr_binary(pool, EXPR_SUBTRACT, x, high)};
}

// e^x = 2^n (1 + rest), with n = round(x / ln 2).
typedef struct {
  const Expr *shift; // n in the place of a float's exponent
  const Expr *rest;
} Exponential;

static Exponential exponential(Pool *pool, const Expr *x) {
  const Expr *rounded = add_multiple(pool, expr_real(pool, rounder(pool)), M_LOG2E, x);
  const Expr *n = with(pool, EXPR_SUBTRACT, rounded, rounder(pool));
  const Expr *r =
      add_multiple(pool, add_multiple(pool, x, -fits(pool)->ln2_high, n), -fits(pool)->ln2_low, n);
  return (Exponential){with(pool, EXPR_SHIFT_LEFT, recast(pool, rounded), mantissa_bits(pool)),
                       expr_fma(pool, times(pool, r, r), polynomial(pool, r, fits(pool)->exp), r)};
}

static const Expr *scaled(Pool *pool, const Expr *x, Exponential e) {
  return recast(pool, expr_binary(pool, EXPR_ADD, recast(pool, x), e.shift));
}

static const Expr *exp_without_underflow(Pool *pool, const Expr *x) {
  Exponential e = exponential(pool, x);
  const Expr *y = scaled(pool, with(pool, EXPR_ADD, e.rest, 1), e);
  return expr_select(pool, with(pool, EXPR_LESS, x, fits(pool)->largest_log), y,
                     with(pool, EXPR_ADD, x, INFINITY));
}

static const Expr *exp_of(Pool *pool, const Expr *x) {
  return expr_select(pool, with(pool, EXPR_LESS, x, fits(pool)->least_log), expr_real(pool, 0),
                     exp_without_underflow(pool, x));
}

// e^x - 1, which keeps its digits near 0. 2^n must be a normal number.
static const Expr *bounded_expm1(Pool *pool, const Expr *x) {
  Exponential e = exponential(pool, x);
  const Expr *scale = scaled(pool, expr_real(pool, 1), e);
  return expr_fma(pool, scale, e.rest, with(pool, EXPR_SUBTRACT, scale, 1));
}

// The two ways share their polynomial.
static const Expr *expm1_of(Pool *pool, const Expr *x) {
  x = with(pool, EXPR_MAXIMUM, x, -fits(pool)->absorbing_log);
  const Expr *large = exp_without_underflow(pool, x);
  return expr_select(pool, with(pool, EXPR_LESS, x, fits(pool)->absorbing_log),
                     bounded_expm1(pool, x), large);
}

// tanh x = h / (h + 2), where h = e^2x - 1.
static const Expr *tanh_of(Pool *pool, const Expr *x) {
  double flat = fits(pool)->absorbing_log / 2 + 1;
  const Expr *h = bounded_expm1(pool, with(pool, EXPR_MULTIPLY, limited(pool, x, -flat, flat), 2));
  return expr_binary(pool, EXPR_DIVIDE, h, with(pool, EXPR_ADD, h, 2));
}

// Within these bounds 2^n is a normal number, and beyond them the result rounds to 1 or is flushed
// to 0.
static const Expr *logistic_of(Pool *pool, const Expr *x) {
  Exponential e =
      exponential(pool, limited(pool, expr_unary(pool, EXPR_NEGATE, x), ceil(fits(pool)->least_log),
                                floor(fits(pool)->largest_log)));
  const Expr *scale = scaled(pool, expr_real(pool, 1), e);
  return expr_binary(pool, EXPR_DIVIDE, expr_real(pool, 1),
                     expr_fma(pool, scale, e.rest, with(pool, EXPR_ADD, scale, 1)));
}

// x = 2^n (1 + f) with 1 + f from about sqrt(1/2) to sqrt(2), and
// log(1 + f) = 2 atanh s = 2s + s^3 series, with s = f / (2 + f).
typedef struct {
  const Expr *n, *f, *s, *square, *series;
} Logarithm;

static Logarithm logarithm(Pool *pool, const Expr *x) {
  double binade = ldexp(1, mantissa_bits(pool));
  double one = exponent_bias(pool) * binade, root_half = one - 0x4afb0dp-23 * binade; // their bits
  const Expr *bits = with(pool, EXPR_ADD, recast(pool, x), one - root_half);
  const Expr *biased =
      expr_binary(pool, EXPR_BIT_OR, with(pool, EXPR_SHIFT_RIGHT, bits, mantissa_bits(pool)),
                  recast(pool, expr_real(pool, rounder(pool))));
  const Expr *m =
      recast(pool, with(pool, EXPR_ADD, with(pool, EXPR_BIT_AND, bits, binade - 1), root_half));
  const Expr *f = with(pool, EXPR_SUBTRACT, m, 1);
  const Expr *s = expr_binary(pool, EXPR_DIVIDE, f, with(pool, EXPR_ADD, m, 1));
  const Expr *square = times(pool, s, s);
  return (Logarithm){
      with(pool, EXPR_SUBTRACT, recast(pool, biased), rounder(pool) + exponent_bias(pool)), f, s,
      square, polynomial(pool, square, fits(pool)->log)};
}

static const Expr *log_of(Pool *pool, const Expr *x) {
  Logarithm l = logarithm(pool, x);
  // 2s = f - s f, so the rounding of s touches only the smaller term.
  const Expr *tail = expr_fma(pool, l.square, l.series, expr_unary(pool, EXPR_NEGATE, l.f));
  const Expr *y = add_multiple(pool, expr_fma(pool, l.s, tail, l.f), fits(pool)->ln2_low, l.n);
  y = add_multiple(pool, y, fits(pool)->ln2_high, l.n);
  y = expr_select(pool, with(pool, EXPR_LESS, x, INFINITY), y, x);
  y = expr_select(pool, with(pool, EXPR_EQUAL, x, 0), expr_real(pool, -INFINITY), y);
  return expr_select(pool, with(pool, EXPR_LESS, x, 0), expr_real(pool, NAN), y);
}

// A rational function of x^2.
static const Expr *erf_in_f32(Pool *pool, const Expr *x) {
  x = limited(pool, x, -5, 5); // the fit passes 1 near 3.9, and goes on rising
  const Expr *square = times(pool, x, x);
  const Expr *y =
      expr_binary(pool, EXPR_DIVIDE, times(pool, x, polynomial(pool, square, IN_F32.erf_above)),
                  polynomial(pool, square, IN_F32.erf_below));
  return limited(pool, y, -1, 1);
}

// erf |x| = -expm1(log erfc |x|), where the logarithm is a rational function of |x|.
static const Expr *erf_in_f64(Pool *pool, const Expr *x) {
  const Expr *size = with(pool, EXPR_MINIMUM, expr_unary(pool, EXPR_ABS, x), 6);
  const Expr *ratio = expr_binary(pool, EXPR_DIVIDE, polynomial(pool, size, IN_F64.erf_above),
                                  polynomial(pool, size, IN_F64.erf_below));
  const Expr *y = bounded_expm1(pool, times(pool, expr_unary(pool, EXPR_NEGATE, size), ratio));
  return expr_select(pool, with(pool, EXPR_LESS, x, 0), y, expr_unary(pool, EXPR_ABS, y));
}

// sin(x + phase pi) = +-sin r, with r = x - (n - phase) pi for the nearest whole n (Cody and
// Waite). For larger angles, the C library has all the digits of pi that it takes.
static const Expr *sine_of(Pool *pool, const Expr *call, double phase) {
  const Expr *x = call->operands[0];
  const Approximations *fit = fits(pool);
  const Expr *half_turns = add_multiple(pool, expr_real(pool, phase), M_1_PI, x);
  const Expr *rounded = with(pool, EXPR_ADD, half_turns, rounder(pool));
  const Expr *n =
      with(pool, EXPR_SUBTRACT, with(pool, EXPR_SUBTRACT, rounded, rounder(pool)), phase);
  const Expr *r = x;
  for (int i = 0; i < fit->pi.count; i++) r = add_multiple(pool, r, -fit->pi.items[i], n);
  const Expr *square = times(pool, r, r);
  const Expr *y = expr_fma(pool, times(pool, square, r), polynomial(pool, square, fit->sin), r);
  const Expr *sign =
      with(pool, EXPR_SHIFT_LEFT, recast(pool, rounded), 8 * number_size(pool->real) - 1);
  y = recast(pool, expr_binary(pool, EXPR_BIT_XOR, recast(pool, y), sign));
  const Expr *is_large = expr_binary(pool, EXPR_LESS, expr_real(pool, fit->largest_angle),
                                     expr_unary(pool, EXPR_ABS, x));
  return expr_fallback(pool, is_large, call, limited(pool, y, -1, 1));
}

// A short quotient has exact products with the halves of the divisor. It may have been rounded up,
// and then the rest has the wrong sign, as fmod's may.
static const Expr *modulo_of(Pool *pool, const Expr *a, const Expr *b) {
  const Expr *quotient = expr_unary(pool, EXPR_FLOOR, expr_binary(pool, EXPR_DIVIDE, a, b));
  const Expr *minus = expr_unary(pool, EXPR_NEGATE, quotient);
  Halves divisor = halves_of(pool, b);
  const Expr *rest = expr_fma(pool, minus, divisor.low, expr_fma(pool, minus, divisor.high, a));
  double longest = ldexp(1, mantissa_bits(pool) + 1 - low_half_bits(pool));
  const Expr *is_easy = expr_binary(
      pool, EXPR_AND, with(pool, EXPR_LESS, expr_unary(pool, EXPR_ABS, quotient), longest),
      with(pool, EXPR_LESS, expr_unary(pool, EXPR_ABS, rest), INFINITY));
  // The low half of a tiny divisor would be denormal.
  double tiny = ldexp(16, mantissa_bits(pool) - exponent_bias(pool));
  is_easy = expr_binary(
      pool, EXPR_AND, is_easy,
      expr_binary(pool, EXPR_LESS, expr_real(pool, tiny), expr_unary(pool, EXPR_ABS, b)));
  rest = expr_fallback(pool, expr_unary(pool, EXPR_NOT, is_easy),
                       expr_binary(pool, EXPR_FMOD, a, b), rest);
  const Expr *toward_b =
      expr_select(pool, with(pool, EXPR_LESS, b, 0), expr_unary(pool, EXPR_NEGATE, rest), rest);
  return expr_select(pool, with(pool, EXPR_LESS, toward_b, 0), expr_binary(pool, EXPR_ADD, rest, b),
                     rest);
}

// log x as the high half of log_of's result, and a low part that also has what rounding dropped.
static Halves extended_log(Pool *pool, const Expr *x) {
  Logarithm l = logarithm(pool, x);
  const Expr *high = halves_of(pool, log_of(pool, x)).high, *s_high = halves_of(pool, l.s).high;
  const Expr *minus = expr_unary(pool, EXPR_NEGATE, s_high);
  Halves f = halves_of(pool, l.f);
  // s - s_high = (f - s_high (2 + f)) / (2 + f), and 2 / (2 + f) = 1 - s.
  const Expr *residue = add_multiple(pool, l.f, -2, s_high);
  residue = expr_fma(pool, minus, f.low, expr_fma(pool, minus, f.high, residue));
  const Expr *small = expr_fma(pool, residue, add_multiple(pool, expr_real(pool, 1), -1, l.s),
                               with(pool, EXPR_MULTIPLY, l.n, fits(pool)->ln2_low));
  const Expr *low =
      add_multiple(pool, expr_unary(pool, EXPR_NEGATE, high), fits(pool)->ln2_high, l.n);
  low = expr_fma(pool, times(pool, l.s, l.square), l.series, add_multiple(pool, low, 2, s_high));
  return (Halves){high, expr_binary(pool, EXPR_ADD, low, small)};
}

// exp(b log a) loses a unit in the last place for each unit of |b log a|. In f64, what rounding
// took from that exponent comes back as the factor 1 + error.
static const Expr *positive_power(Pool *pool, const Expr *a, const Expr *b) {
  const Expr *exponent = times(pool, b, log_of(pool, a)), *y = exp_of(pool, exponent);
  if (pool->real != NUMBER_F64) return y;
  Halves of_log = extended_log(pool, a), of_b = halves_of(pool, b);
  const Expr *error =
      expr_fma(pool, of_b.high, of_log.high, expr_unary(pool, EXPR_NEGATE, exponent));
  error = expr_fma(pool, b, of_log.low, expr_fma(pool, of_b.low, of_log.high, error));
  const Expr *is_regular = with(pool, EXPR_LESS, expr_unary(pool, EXPR_ABS, error), 1e-10);
  return expr_select(pool, is_regular, times(pool, y, with(pool, EXPR_ADD, error, 1)), y);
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
  const Expr *y =
      expr_select(pool, is_one, expr_real(pool, 1), positive_power(pool, size, exponent));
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
  double beyond_12_bits = ldexp(1, mantissa_bits(pool) - 11) - 1;
  const Expr *is_short = expr_binary(
      pool, EXPR_OR, expr_unary(pool, EXPR_NOT, is_fraction(pool, base)),
      with(pool, EXPR_EQUAL, with(pool, EXPR_BIT_AND, recast(pool, base), beyond_12_bits), 0));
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
  case EXPR_ERF:
    return (pool->real == NUMBER_F64 ? erf_in_f64 : erf_in_f32)(pool, expr->operands[0]);
  case EXPR_SIN: return sine_of(pool, expr, 0);
  case EXPR_COS: return sine_of(pool, expr, 0.5);
  case EXPR_POWER: return exact_power_of(pool, expr);
  default: return expr;
  }
}
