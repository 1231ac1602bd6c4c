#include "ir/graph/ops.h"

#include "ir/support/invariant.h"

#include <math.h>

static const struct {
  const char *name;
  int operand_count, cost;
} OPS[] = {
#define X(NAME, name, operands, cost) {name, operands, cost},
    ALL_OPS(X)
#undef X
};

const char *op_name(Op op) {
  return OPS[op].name;
}

int op_operand_count(Op op) {
  return OPS[op].operand_count;
}

int op_cost(Op op) {
  return OPS[op].cost;
}

bool op_accepts(Op op, Type type) {
  switch (op) {
  case OP_NARROW:
  case OP_SQRT:
  case OP_EXP:
  case OP_EXPM1:
  case OP_LOG:
  case OP_TANH:
  case OP_LOGISTIC:
  case OP_ERF:
  case OP_SIN:
  case OP_COS:
  case OP_MODULO:
  case OP_POWER:
  case OP_WITH_DERIVATIVE:
  case OP_MIX:
  case OP_BATCH_SUM: // ranks add floats
  case OP_CONTRACT: return type == TYPE_F32;
  case OP_NEGATE:
  case OP_ABS:
  case OP_FLOOR:
  case OP_ADD:
  case OP_SUBTRACT:
  case OP_MULTIPLY:
  case OP_DIVIDE:
  case OP_MAXIMUM:
  case OP_MINIMUM:
  case OP_LESS:
  case OP_LESS_EQUAL:
  case OP_FOLD:
  case OP_REDUCE:
  case OP_SCATTER: return type == TYPE_F32 || type == TYPE_I32;
  case OP_NOT:
  case OP_AND:
  case OP_OR: return type == TYPE_BOOL;
  case OP_RANDOM: return type == TYPE_I32;
  case OP_EQUAL:
  case OP_SELECT: return type != TYPE_U8;
  default: return true;
  }
}

static double convert(double x, Type type) {
  if (type == TYPE_F32) return x;
  if (type == TYPE_BOOL) return x != 0;
  return (int32_t)fmin(INT32_MAX, fmax(INT32_MIN, x)); // fmax drops a NaN
}

static double wrap(int64_t x) {
  return (int32_t)(uint32_t)x;
}

static double modulo(double a, double b) {
  double rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// A bf16 has the exponents of an f32, and 8 significant bits.
static double narrow(float x) {
  int exponent = 0;
  float fraction = frexpf(x, &exponent);
  return ldexpf(nearbyintf(fraction * 0x1p8F), exponent - 8);
}

double op_evaluate(Op op, Type type, const double *operands) {
  double a = operands[0];
  double b = op_operand_count(op) > 1 ? operands[1] : 0;
  bool whole = type == TYPE_I32;
  switch (op) {
  case OP_CAST: return convert(a, type);
  case OP_COPY:
  case OP_WITH_DERIVATIVE:
  case OP_STOP_GRADIENT: return a;
  case OP_NEGATE: return whole ? wrap(-(int64_t)a) : -a;
  case OP_ABS: return whole ? wrap((int64_t)fabs(a)) : fabs(a);
  case OP_FLOOR: return floor(a);
  case OP_NARROW: return narrow((float)a);
  case OP_SQRT: return sqrt(a);
  case OP_EXP: return exp(a);
  case OP_EXPM1: return expm1(a);
  case OP_LOG: return log(a);
  case OP_TANH: return tanh(a);
  case OP_LOGISTIC: return 1 / (1 + exp(-a));
  case OP_ERF: return erf(a);
  case OP_SIN: return sin(a);
  case OP_COS: return cos(a);
  case OP_ADD: return whole ? wrap((int64_t)a + (int64_t)b) : a + b;
  case OP_SUBTRACT: return whole ? wrap((int64_t)a - (int64_t)b) : a - b;
  case OP_MULTIPLY: return whole ? wrap((int64_t)a * (int64_t)b) : a * b;
  case OP_DIVIDE:
    if (!whole) return a / b;
    return b == 0 ? 0 : wrap((int64_t)floor(a / b));
  case OP_MODULO: return modulo(a, b);
  case OP_POWER: return pow(a, b);
  case OP_MAXIMUM: return a >= b || isnan(a) ? a : b;
  case OP_MINIMUM: return a <= b || isnan(a) ? a : b;
  case OP_LESS: return a < b;
  case OP_LESS_EQUAL: return a <= b;
  case OP_EQUAL: return a == b;
  case OP_NOT: return a == 0;
  case OP_AND: return a != 0 && b != 0;
  case OP_OR: return a != 0 || b != 0;
  case OP_SELECT: return a != 0 ? b : operands[2];
  case OP_RANDOM: LEAF_OPS(OP_CASE) STRUCTURAL_OPS(OP_CASE) break;
  }
  UNREACHABLE();
}
