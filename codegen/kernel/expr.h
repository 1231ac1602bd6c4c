// The scalar expressions of a kernel. They are immutable and interned, and simplified as they are
// built. Index arithmetic is kept as sums of multiples with known ranges, so that a schedule can
// read strides off it, and divisions and bounds checks vanish wherever the ranges allow.
//
// An expression is written for one element. One that depends on a lane variable stands for a
// vector.
#pragma once

#include "ir/graph/graph.h"

// An i64 holds only the bits of an f64, and only on the CPU.
typedef enum { SCALAR_REAL, SCALAR_I32, SCALAR_BOOL, SCALAR_INDEX, SCALAR_I64 } Scalar;

#define KERNEL_OPS(X)                                                                              \
  X(CONSTANT, "constant", 0, 0) /* `number`, or `constant` for every other type */                 \
  X(VARIABLE, "variable", 0, 0) /* an index in [min, max]: an axis, a counter, a thread */         \
  X(LANE, "lane", 0, 0)         /* an index: the place in a vector, of which `lanes` count */      \
  X(REGISTER, "register", 0, 0) /* a value that statements change */                               \
  X(CALL, "call", 0, 0)         /* an index: CallField `constant` */                               \
  X(SETTING, "setting", 0, 0)   /* Setting `constant` */                                           \
  X(LOAD, "load", 2, 1)         /* (position, guard): 0 and no access where the guard fails */     \
  X(SUM, "sum", -1, 0)          /* an index: `constant` + sum of factors[i] * operands[i] */       \
  X(QUOTIENT, "quotient", 1, 0) /* of an index that is not negative, by `constant` */              \
  X(REMAINDER, "remainder", 1, 0)                                                                  \
  X(CHOOSE, "choose", -1, 1) /* (i, values...): value i; asks for i's axis unrolled */             \
  X(FMA, "fma", 3, 1)        /* a * b + c, with one rounding where the processor can */            \
  X(DOT, "dot", 3, 1) /* the same for both bf16 numbers in a and in b, the high ones first */      \
  X(FALLBACK, "fallback", 3,                                                                       \
    2)                        /* a SELECT whose first value, seldom needed, is one call of libm */ \
  X(FMOD, "fmod", 2, 0)       /* as in C; only in a FALLBACK */                                    \
  X(BITCAST, "bitcast", 1, 0) /* between a real and the integer as wide */                         \
  X(BIT_AND, "bit_and", 2, 1)                                                                      \
  X(BIT_OR, "bit_or", 2, 1)                                                                        \
  X(BIT_XOR, "bit_xor", 2, 1)                                                                      \
  X(SHIFT_LEFT, "shift_left", 2, 1)                                                                \
  X(SHIFT_RIGHT, "shift_right", 2, 1) /* shifts zeros in */                                        \
  X(BUTTERFLY, "butterfly", 1, 1)     /* the value in lane (own lane xor `constant`) */            \
  X(FIRST_LANE, "first_lane", 1, 0)

// The graph's elementwise operations keep their meaning. STOP_GRADIENT, WITH_DERIVATIVE, COPY and
// RANDOM never appear. MINIMUM, MAXIMUM, MULTIPLY, DIVIDE, SELECT, CAST and comparisons also take
// indices.
typedef enum {
#define X(NAME, name, operands, cost) EXPR_##NAME,
  KERNEL_OPS(X) ELEMENTWISE_OPS(X)
#undef X
} ExprOp;

// The members of TfccCall. Iteration d is CALL_FIRST_ITERATION + d.
typedef enum {
  CALL_ROWS,
  CALL_FIRST_ROW,
  CALL_FIRST_TASK,
  CALL_END_TASK,
  CALL_ACCUMULATE,
  CALL_FIRST_ITERATION,
} CallField;

typedef enum {
  ARRAY_ARGUMENT,
  ARRAY_PRIVATE, // a thread's own
  ARRAY_SHARED,  // a GPU block's
} KernelArrayKind;

// Loads widen its elements to SCALAR_REAL or SCALAR_I32, and stores narrow them.
typedef struct {
  KernelArrayKind kind;
  int index; // among the arguments, or among the other arrays
  NumberType type;
  int64_t size; // of an array that is no argument
  bool written;
} KernelArray;

typedef struct Expr Expr;
typedef LIST(const Expr *) ExprList;

struct Expr {
  ExprOp op;
  Scalar type;
  int id;    // larger than its operands'
  int lanes; // 0 if it is the same in all lanes, else how many of them hold a value
  int operand_count;
  const Expr *const *operands;
  const int64_t *factors;
  int64_t constant;
  double number;
  const KernelArray *array;
  const char *name; // of a variable or a register; unique in its pool
  int64_t min, max; // of an index
};

typedef struct {
  Arena *arena;
  NumberType real; // what a SCALAR_REAL is
  Table interned;
  int count, names;
} Pool;

Pool *pool_create(Arena *arena, NumberType real);
// What holds a value of this type with no loss.
NumberType scalar_number_type(const Pool *pool, Scalar type);
const char *expr_op_name(ExprOp op);
int expr_op_cost(ExprOp op);
ExprOp expr_op_of(Op elementwise);

const Expr *expr_real(Pool *pool, double number);
const Expr *expr_i32(Pool *pool, int64_t number); // wraps
const Expr *expr_bool(Pool *pool, bool truth);
const Expr *expr_index(Pool *pool, int64_t number);
const Expr *expr_number(Pool *pool, Scalar type, double number);
bool expr_is(const Expr *expr, double number);

// Each call of these two makes a new one.
const Expr *expr_variable(Pool *pool, const char *name, int64_t min, int64_t max);
const Expr *expr_register(Pool *pool, const char *name, Scalar type, int lanes);
const Expr *expr_lane(Pool *pool, int lanes);
const Expr *expr_call(Pool *pool, int field, int64_t min, int64_t max);
const Expr *expr_setting(Pool *pool, int index);
// `guard` may be NULL.
const Expr *expr_load(Pool *pool, const KernelArray *array, const Expr *position,
                      const Expr *guard);

const Expr *expr_unary(Pool *pool, ExprOp op, const Expr *x);
const Expr *expr_binary(Pool *pool, ExprOp op, const Expr *a, const Expr *b);
const Expr *expr_select(Pool *pool, const Expr *condition, const Expr *yes, const Expr *no);
const Expr *expr_fallback(Pool *pool, const Expr *is_hard, const Expr *call, const Expr *usual);
const Expr *expr_fma(Pool *pool, const Expr *a, const Expr *b, const Expr *c);
const Expr *expr_dot(Pool *pool, const Expr *a, const Expr *b, const Expr *c);
const Expr *expr_cast(Pool *pool, const Expr *x, Scalar type);
const Expr *expr_butterfly(Pool *pool, const Expr *x, int distance);
const Expr *expr_choose(Pool *pool, const Expr *which, const Expr *const *values, int count);
// The same operation on other operands.
const Expr *expr_rebuild(Pool *pool, const Expr *expr, const Expr *const *operands);

// Every expression under the roots, by rising id.
ExprList expr_order(Pool *pool, const Expr *const *roots, int count);
bool expr_uses(Pool *pool, const Expr *expr, const Expr *leaf);
