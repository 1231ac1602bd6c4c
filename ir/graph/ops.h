// The primitives. Everything a model says is lowered to these before it is differentiated.
#pragma once

#include "ir/graph/shape.h"

// X(NAME, printed name, operand count or -1, rough cost of an element in instructions)
#define LEAF_OPS(X)                                                                                \
  X(CONSTANT, "constant", 0, 0)     /* `number` in every element */                                \
  X(LITERAL, "literal", 0, 0)       /* `numbers`, in row-major order */                            \
  X(IOTA, "iota", 0, 0)             /* each element's row-major position, as an i32 */             \
  X(INPUT, "input", 0, 0)           /* column `index` of the example */                            \
  X(VARIABLE, "variable", 0, 0)     /* variable `index`, as it was when the entry began */         \
  X(SETTING, "setting", 0, 0)       /* run-time number `index` */                                  \
  X(SCAN_INDEX, "scan_index", 0, 0) /* the position that `loop` has reached */                     \
  X(SCAN_CARRY, "scan_carry", 0, 0) /* carry `index` of `loop` */

// Operands have the result's shape, and one type, but for the condition of SELECT.
#define ELEMENTWISE_OPS(X)                                                                         \
  X(CAST, "cast", 1, 1) /* to i32 truncates and saturates, NaN as -inf; to bool is x != 0 */       \
  X(STOP_GRADIENT, "stop_gradient", 1, 0)                                                          \
  X(COPY, "copy", 1, 1)      /* the same value, stored in a buffer of its own */                   \
  X(RANDOM, "random", 1, 16) /* uniform in (0, 1) from an i32 counter: see random.h */             \
  X(NEGATE, "negate", 1, 1)                                                                        \
  X(ABS, "abs", 1, 1)                                                                              \
  X(FLOOR, "floor", 1, 1)                                                                          \
  X(NARROW, "narrow", 1, 1) /* the nearest bf16, from a tie the even one; NaN stays NaN */         \
  X(SQRT, "sqrt", 1, 10)                                                                           \
  X(EXP, "exp", 1, 16)                                                                             \
  X(EXPM1, "expm1", 1, 20)                                                                         \
  X(LOG, "log", 1, 24)                                                                             \
  X(TANH, "tanh", 1, 28)                                                                           \
  X(LOGISTIC, "logistic", 1, 24) /* 1 / (1 + exp(-x)) */                                           \
  X(ERF, "erf", 1, 32)                                                                             \
  X(SIN, "sin", 1, 24)                                                                             \
  X(COS, "cos", 1, 24)                                                                             \
  X(ADD, "add", 2, 1) /* i32 arithmetic wraps */                                                   \
  X(SUBTRACT, "subtract", 2, 1)                                                                    \
  X(MULTIPLY, "multiply", 2, 1)                                                                    \
  X(DIVIDE, "divide", 2, 6)   /* i32: rounds down, and x / 0 is 0 */                               \
  X(MODULO, "modulo", 2, 16)  /* f32 only, exact, and with the divisor's sign */                   \
  X(POWER, "power", 2, 48)    /* f32 only, as C's pow */                                           \
  X(MAXIMUM, "maximum", 2, 1) /* NaN if either is; on a tie the first takes the gradient */        \
  X(MINIMUM, "minimum", 2, 1)                                                                      \
  X(LESS, "less", 2, 1)                                                                            \
  X(LESS_EQUAL, "less_equal", 2, 1)                                                                \
  X(EQUAL, "equal", 2, 1)                                                                          \
  X(NOT, "not", 1, 1)                                                                              \
  X(AND, "and", 2, 1)                                                                              \
  X(OR, "or", 2, 1)                                                                                \
  X(SELECT, "select", 3, 1)                                                                        \
  X(WITH_DERIVATIVE, "with_derivative", 3, 0) /* (y, x, d): y, with d added to dy/dx */

#define STRUCTURAL_OPS(X)                                                                          \
  X(RESHAPE, "reshape", 1, 0)                                                                      \
  X(VIEW, "view", 1, 0)           /* y[i] = x[view(i)], or the fill outside x */                   \
  X(FOLD, "fold", 1, 1)           /* its adjoint: y[j] = sum of x[i] with view(i) = j */           \
  X(CONCAT, "concat", -1, 1)      /* along `axis` */                                               \
  X(MIX, "mix", 1, 4)             /* y[.., i, ..] = sum of matrix[i][j] x[.., j, ..], unrolled */  \
  X(REDUCE, "reduce", 1, 1)       /* drops the axes that it reduces */                             \
  X(CONTRACT, "contract", 2, 1)   /* a two-operand einsum of f32 */                                \
  X(GATHER, "gather", 2, 2)       /* NumPy's take(x, indices, axis); indices are clamped */        \
  X(SCATTER, "scatter", 2, 2)     /* its adjoint: adds (values, indices) into zeros */             \
  X(BATCH_SUM, "batch_sum", 1, 1) /* over the examples of all ranks */                             \
  X(SCAN, "scan", -1, 0)          /* n carries, n first values, n next; no value itself */         \
  X(SCAN_FINAL, "scan_final", 1, 0) /* carry `index` of a SCAN after its last iteration */         \
  X(SCAN_STACK, "scan_stack", 2, 0) /* (SCAN, value in its body): y[position] = value */

#define ALL_OPS(X) LEAF_OPS(X) ELEMENTWISE_OPS(X) STRUCTURAL_OPS(X)

typedef enum {
#define X(NAME, name, operands, cost) OP_##NAME,
  ALL_OPS(X)
#undef X
} Op;

// For a switch that treats every elementwise operation alike and stays exhaustive.
#define OP_CASE(NAME, name, operands, cost) case OP_##NAME:
#define CASE_ELEMENTWISE ELEMENTWISE_OPS(OP_CASE)

const char *op_name(Op op);
int op_operand_count(Op op);
int op_cost(Op op);
// Whether an operation takes values of this type, apart from a SELECT's condition and the indices
// of a GATHER or SCATTER.
bool op_accepts(Op op, Type type);
// One element of an elementwise operation other than RANDOM, whose result has the given type.
double op_evaluate(Op op, Type type, const double *operands);

static inline bool op_is_leaf(Op op) {
  return op < OP_CAST;
}

static inline bool op_is_elementwise(Op op) {
  return op >= OP_CAST && op < OP_RESHAPE;
}

static inline bool op_is_comparison(Op op) {
  return op == OP_LESS || op == OP_LESS_EQUAL || op == OP_EQUAL;
}
