#include "tests/backend/functions.h"

#include "ir/support/table.h"
#include "runtime/support/elements.h"
#include "tests/support/sandbox.h"

#include <float.h>
#include <stdlib.h>
#include <tgmath.h>

typedef long double Wide; // for the true values

enum { WIDTH = 64, ROWS = 100, POINTS = WIDTH * ROWS };
// This and the absolute errors are for f32. In f64 they shrink as the unit in the last place does.
static const double RELATIVE = 2e-5;
static const double FLUSHED =
    3400;            // over the largest number: denormal steps on the way count as zero
#define EXACT (-1.0) // in place of an absolute error: a true value that is a float must be hit

static Wide logistic(Wide x) {
  return 1 / (1 + exp(-x));
}

static Wide softplus(Wide x) {
  return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x));
}

static Wide erfinv(Wide x) {
  if (!(fabs(x) < 1)) return fabs(x) == 1 ? x * INFINITY : NAN;
  Wide y = 0;
  for (int i = 0; i < 100; i++)
    y -= (fabs(x) < 0.5 ? erf(y) - fabs(x) : 1 - fabs(x) - erfc(y)) * exp(y * y) / M_2_SQRTPI;
  return copysign(y, x);
}

static Wide gelu_gate(Wide x) {
  return logistic(sqrt(8 / M_PI) * (x + 0.044715 * x * x * x));
}

static Wide squareplus(Wide x) {
  return x < 0 ? 2 / (hypot(x, 2) - x) : (x + hypot(x, 2)) / 2;
}

static Wide modulo(Wide x, Wide z) {
  Wide rest = fmod(x, z);
  return rest != 0 && (rest < 0) != (z < 0) ? rest + z : rest;
}

static Wide logaddexp(Wide x, Wide z) {
  return x == z ? x + M_LN2 : x > z ? x + softplus(z - x) : z + softplus(x - z);
}

static Wide tanh_shrink(Wide x) {
  Wide s = x * x;
  return fabs(x) < 0.01 ? x * s * (1 - s * (2 - s * (17 - s * 62 / 9) / 21) / 5) / 3 : x - tanh(x);
}

static Wide complement(Wide x) {
  return (1 - x) * (1 + x);
}

// As in every framework, the square is a double. That of an f32 is then exact.
static Wide erf_slope(Wide x) {
  return M_2_SQRTPI * exp(-(Wide)(double)(x * x));
}

static Wide squared(Wide x) {
  return x * x;
}

// X(name, in the language, value, derivative by x, absolute error allowed). Only functions that
// level off are allowed one, since frameworks too work out their tails from values near 1. Where a
// derivative is NAN, it is left open.
#define FUNCTIONS(X)                                                                               \
  X(sqrt, "sqrt(x)", sqrt(x), x == 0 ? NAN : 0.5 / sqrt(x), 0)                                     \
  X(rsqrt, "rsqrt(x)", 1 / sqrt(x), -0.5 * pow(x, -1.5), 0)                                        \
  X(square, "square(x)", x *x, 2 * x, 0)                                                           \
  X(reciprocal, "reciprocal(x)", 1 / x, -1 / (x * x), 0)                                           \
  X(cube_root, "x ** (1 / 3)", pow(x, 1.0 / 3), pow(x, 1.0 / 3 - 1) / 3, 0)                        \
  X(exp, "exp(x)", exp(x), exp(x), 0)                                                              \
  X(exp2, "exp2(x)", exp2(x), M_LN2 *exp2(x), EXACT)                                               \
  X(power, "floor(x) ** (floor(z) / 4)", pow(floor(x), floor(z) / 4), NAN, EXACT)                  \
  X(expm1, "expm1(x)", expm1(x), exp(x), 0)                                                        \
  X(log, "log(x)", log(x), 1 / x, 0)                                                               \
  X(log2, "log2(x)", log2(x), M_LOG2E / x, EXACT)                                                  \
  X(log10, "log10(x)", log10(x), M_LOG10E / x, 0)                                                  \
  X(decades, "log10(10 ** floor(clip(x, -37, 38)))",                                               \
    x < -37  ? -37                                                                                 \
    : x > 38 ? 38                                                                                  \
             : floor(x),                                                                           \
    NAN, EXACT)                                                                                    \
  X(log1p, "log1p(x)", log1p(x), 1 / (1 + x), 0)                                                   \
  X(sin, "sin(x)", sin(x), cos(x), 0)                                                              \
  X(cos, "cos(x)", cos(x), -sin(x), 0)                                                             \
  X(tan, "tan(x)", tan(x), 1 / squared(cos(x)), 0)                                                 \
  X(sinh, "sinh(x)", sinh(x), cosh(x), 0)                                                          \
  X(cosh, "cosh(x)", cosh(x), sinh(x), 0)                                                          \
  X(tanh, "tanh(x)", tanh(x), 1 / squared(cosh(x)), 5e-7)                                          \
  X(arcsin, "arcsin(x)", asin(x), 1 / sqrt(complement(x)), 0)                                      \
  X(arccos, "arccos(x)", acos(x), -1 / sqrt(complement(x)), 0)                                     \
  X(arctan, "arctan(x)", atan(x), 1 / (1 + x * x), 0)                                              \
  X(arcsinh, "arcsinh(x)", asinh(x), 1 / hypot(x, 1), 0)                                           \
  X(arccosh, "arccosh(x)", acosh(x), 1 / sqrt((x - 1) * (x + 1)), 0)                               \
  X(arctanh, "arctanh(x)", atanh(x), 1 / complement(x), 0)                                         \
  X(erf, "erf(x)", erf(x), erf_slope(x), 0)                                                        \
  X(erfinv, "erfinv(x)", erfinv(x), exp(squared(erfinv(x))) / M_2_SQRTPI, 0)                       \
  X(arctan2, "arctan2(x, z)", atan2(x, z), z / (x * x + z * z), 0)                                 \
  X(hypot, "hypot(x, z)", isnan(x) || isnan(z) ? NAN : hypot(x, z), x / hypot(x, z), 0)            \
  X(logaddexp, "logaddexp(x, z)", logaddexp(x, z), logistic(x - z), 2e-7)                          \
  X(modulo, "x % z", modulo(x, z), 1, 0)                                                           \
  X(day, "x % 86400", modulo(x, 86400), 1, 0)                                                      \
  X(round, "round(x)", nearbyint(x), 0, 0)                                                         \
  X(ceil, "ceil(x)", ceil(x), 0, 0)                                                                \
  X(trunc, "trunc(x)", trunc(x), 0, 0)                                                             \
  X(sign, "sign(x)", x > 0 ? 1 : x < 0 ? -1 : x, 0, 0)                                             \
  X(relu, "relu(x)", x <= 0 ? 0 : x, x > 0, 0)                                                     \
  X(relu6, "relu6(x)", x <= 0 ? 0 : x >= 6 ? 6 : x, x > 0 && x < 6, 0)                             \
  X(leaky_relu, "leaky_relu(x)", x <= 0 ? 0.2 * x : x, x <= 0 ? 0.2 : 1, 0)                        \
  X(elu, "elu(x)", x > 0 ? x : expm1(x), x > 0 ? 1 : exp(x), 0)                                    \
  X(celu, "celu(x, 2)", x > 0 ? x : 2 * expm1(x / 2), x > 0 ? 1 : exp(x / 2), 0)                   \
  X(selu, "selu(x)", 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * expm1(x)),             \
    1.0507009873554805 * (x > 0 ? 1 : 1.6732632423543772 * exp(x)), 0)                             \
  X(gelu, "gelu(x)", x *erfc(-x *M_SQRT1_2) / 2,                                                   \
    erfc(-x * M_SQRT1_2) / 2 + x * exp(-x * x / 2) / sqrt(2 * M_PI), 1e-6)                         \
  X(gelu_tanh, "gelu(x, true)", x *gelu_gate(x),                                                   \
    gelu_gate(x) * (1 + x * gelu_gate(-x) * sqrt(8 / M_PI) * (1 + 3 * 0.044715 * x * x)), 1e-6)    \
  X(sigmoid, "sigmoid(x)", logistic(x), logistic(x) * logistic(-x), 2e-7)                          \
  X(silu, "silu(x)", x *logistic(x), logistic(x) * (1 + x * logistic(-x)), 2e-7)                   \
  X(mish, "mish(x)", x *tanh(softplus(x)),                                                         \
    tanh(softplus(x)) + x * logistic(x) / squared(cosh(softplus(x))), 2e-7)                        \
  X(softplus, "softplus(x)", softplus(x), logistic(x), 0)                                          \
  X(log_sigmoid, "log_sigmoid(x)", -softplus(-x), logistic(-x), 0)                                 \
  X(squareplus, "squareplus(x)", squareplus(x), squareplus(x) / hypot(x, 2), 0)                    \
  X(sparse_plus, "sparse_plus(x)",                                                                 \
    x <= -1 ? 0                                                                                    \
    : x < 1 ? squared(x + 1) / 4                                                                   \
            : x,                                                                                   \
    x <= -1 ? 0                                                                                    \
    : x < 1 ? (x + 1) / 2                                                                          \
            : 1,                                                                                   \
    0)                                                                                             \
  X(softsign, "softsign(x)", x / (1 + fabs(x)), 1 / squared(1 + fabs(x)), 0)                       \
  X(hard_sigmoid, "hard_sigmoid(x)",                                                               \
    x <= -3  ? 0                                                                                   \
    : x >= 3 ? 1                                                                                   \
             : (x + 3) / 6,                                                                        \
    fabs(fabs(x) - 3) < 1e-6 ? NAN : (fabs(x) < 3) / 6.0, 0)                                       \
  X(hard_silu, "hard_silu(x)",                                                                     \
    x *(x <= -3  ? 0                                                                               \
        : x >= 3 ? 1                                                                               \
                 : (x + 3) / 6),                                                                   \
    fabs(fabs(x) - 3) < 1e-6 ? NAN                                                                 \
    : fabs(x) < 3            ? x / 3 + 0.5                                                         \
                             : x > 0,                                                                         \
    2e-7)                                                                                          \
  X(hard_tanh, "hard_tanh(x)", x < -1 ? -1 : x > 1 ? 1 : x, fabs(x) <= 1, 0)                       \
  X(tanh_shrink, "tanh_shrink(x)", tanh_shrink(x), squared(tanh(x)), 0)                            \
  X(soft_shrink, "soft_shrink(x)", fabs(x) <= 0.5 ? 0 : x - copysign(0.5, x), fabs(x) > 0.5, 0)    \
  X(hard_shrink, "hard_shrink(x)", fabs(x) <= 0.5 ? 0 : x, fabs(x) > 0.5, 0)

#define X(name, text, value, derivative, absolute)                                                 \
  static Wide reference_##name(Wide x, Wide z, bool derives) {                                     \
    (void)z;                                                                                       \
    return (Wide[]){value, derivative}[derives];                                                   \
  }
FUNCTIONS(X)
#undef X

static const struct {
  const char *text;
  Wide (*reference)(Wide x, Wide z, bool derives);
  double absolute;
} SWEPT[] = {
#define X(name, text, value, derivative, absolute) {text, reference_##name, absolute},
    FUNCTIONS(X)
#undef X
};

const char *functions_source(void) {
  const char *source = formatted("model sweep(x: f32[%d], z: f32[%d]) {\n[", WIDTH, WIDTH);
  for (int i = 0; i < COUNT_OF(SWEPT); i++)
    source = formatted("%s%s, where(isnan(x), x, grad(sum(%s), x)),\n", source, SWEPT[i].text,
                       SWEPT[i].text);
  return formatted("%s]\n}\n", source);
}

static double uniform(int key) {
  return (double)(hash_bytes(1, &key, sizeof key) >> 11) * 0x1p-53;
}

// Every binade with its two ends (in f64 every eighth), the neighbours of 1, and the range where
// exp is finite.
static void choose_points(NumberType type, double *x, double *z) {
  double largest = number_largest(type), epsilon = number_epsilon(type), limit = log(largest);
  const double special[] = {0, INFINITY, NAN, limit - 0.02, limit + 0.6, limit + 0.8, 3e7, 1e8};
  int count = 0, top = ilogb(largest);
  for (int i = 0; i < COUNT_OF(special); i++) x[count++] = special[i];
  for (int binade = 0; binade < 254; binade++)
    for (int i = 0; i < 8; i++, count++)
      x[count] = ldexp(i == 0   ? 1
                       : i == 1 ? 2 - epsilon
                                : 1 + uniform(count),
                       1 - top + binade * (2 * top - 1) / 253);
  for (int bit = 1; bit < number_traits(type)->significand_bits; bit++)
    for (int side = -1; side <= 1; side += 2) x[count++] = 1 + ldexp(side, -bit);
  for (; count < POINTS / 2; count++)
    x[count] = 1.24 * limit * pow(uniform(count), type == NUMBER_F64 ? 5 : 3);
  for (int i = 0; i < POINTS / 2; i++) x[count + i] = -(x[i] = number_rounded(type, x[i]));
  // The second operand is any other point, or one of about the same size.
  for (int i = 0; i < POINTS; i++) {
    double near = number_rounded(type, x[i] * (16 * uniform(-i) - 8));
    z[i] = i % 2 || fabs(near) < ldexp(1, 1 - top) ? x[(int)(uniform(-i) * POINTS)] : near;
  }
}

static bool is_close(NumberType type, double actual, Wide expected, double absolute) {
  double scale = number_epsilon(type) / FLT_EPSILON, largest = number_largest(type);
  double flushed = FLUSHED / largest;
  if (isnan(expected) || isinf(expected))
    return isnan(expected) ? isnan(actual) : actual == expected;
  if (isinf(actual)) return copysign(1.0, actual) * expected * (1 + RELATIVE * scale) > largest;
  // An irrational value can end in 20 zero bits by chance, so an exact one must have more.
  bool is_short = fmod(ldexp(frexp(expected, &(int){0}), 36), 1) == 0;
  if (absolute == EXACT && is_short && number_rounded(type, (double)expected) == expected)
    return fabs(actual - expected) <= flushed;
  return fabs(actual - expected) <=
         scale * (RELATIVE * fabs(expected) + fmax(absolute, 0.0)) + flushed;
}

static void judge(int function, bool derives, NumberType type, const double *x, const double *z,
                  const void *results, const char *label) {
  double absolute = SWEPT[function].absolute;
  for (int i = 0; i < POINTS; i++) {
    Wide expected = SWEPT[function].reference(x[i], z[i], derives);
    bool is_regular = isfinite(x[i]) && isfinite(z[i]) &&
                      fabs(SWEPT[function].reference(x[i], z[i], false)) <= number_largest(type);
    if (derives && (!is_regular || isnan(expected))) continue;
    double actual = element_load(type, results, i);
    if (is_close(type, actual, expected, derives ? fmax(absolute, 0.0) : absolute)) continue;
    cr_expect_fail("%s: %s%s at x = %.17g, z = %.17g is %.17g, not %.17Lg", label,
                   derives ? "the derivative of " : "", SWEPT[function].text, x[i], z[i], actual,
                   expected);
    return;
  }
}

void check_functions(const TfccProgram *program, Device *device, const char *label) {
  enum { OUTPUTS = 2 * COUNT_OF(SWEPT) };
  static double x[POINTS], z[POINTS], inputs[2][POINTS], results[OUTPUTS][POINTS];
  NumberType type = real_type(program);
  choose_points(type, x, z);
  for (int i = 0; i < POINTS; i++) {
    element_store(type, inputs[0], i, x[i]);
    element_store(type, inputs[1], i, z[i]);
  }
  void *outputs[OUTPUTS];
  for (int i = 0; i < OUTPUTS; i++) outputs[i] = results[i];
  Pass pass = {.entry = entry_index(program, ENTRY_PREDICT),
               .rows = &(Rows){ROWS, .columns = (const void *[]){inputs[0], inputs[1]}},
               .end = ROWS,
               .batch_size = ROWS,
               .settings = (TfccSetting[SETTING_FIRST_OPTION]){{0}},
               .outputs = outputs};
  Error error;
  cr_assert(device->run(device, &pass, &error), "%s", error.message);
  for (int i = 0; i < OUTPUTS; i++) judge(i / 2, i % 2, type, x, z, results[i], label);
}
