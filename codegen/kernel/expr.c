#include "codegen/kernel/index.h"
#include "codegen/kernel/intern.h"
#include "ir/support/invariant.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
  const char *name;
  int cost;
} operations[] = {
#define X(NAME, name, operands, cost) {name, cost},
    KERNEL_OPS(X) ELEMENTWISE_OPS(X)
#undef X
};

const char *expr_op_name(ExprOp op) {
  return operations[op].name;
}

int expr_op_cost(ExprOp op) {
  return operations[op].cost;
}

ExprOp expr_op_of(Op elementwise) {
  return (ExprOp)(EXPR_CAST + (elementwise - OP_CAST));
}

Pool *pool_create(Arena *arena, NumberType real) {
  Pool *pool = NEW(arena, Pool);
  *pool = (Pool){.arena = arena, .real = real, .interned.arena = arena};
  return pool;
}

NumberType scalar_number_type(const Pool *pool, Scalar type) {
  return type == SCALAR_REAL ? pool->real : type == SCALAR_I64 ? NUMBER_I64 : NUMBER_I32;
}

const Expr *expr_intern(Pool *pool, const Expr *draft) {
  enum { HEAD = 4, SHORT_KEY = 32 };
  int64_t short_key[SHORT_KEY];
  int length = HEAD + 2 * draft->operand_count;
  int64_t *key = length <= SHORT_KEY ? short_key : NEW_ARRAY(pool->arena, int64_t, length);
  int64_t bits = 0;
  memcpy(&bits, &draft->number, sizeof bits);
  key[0] = (int64_t)draft->op << 8 | draft->type;
  key[1] = draft->constant;
  key[2] = draft->op == EXPR_CALL ? draft->max : bits;
  key[3] = (int64_t)(intptr_t)draft->array;
  int lanes = draft->lanes;
  for (int i = 0; i < draft->operand_count; i++) {
    const Expr *operand = draft->operands[i];
    key[HEAD + 2 * i] = operand->id;
    key[HEAD + 2 * i + 1] = draft->factors ? draft->factors[i] : 0;
    if (operand->lanes && (!lanes || operand->lanes < lanes)) lanes = operand->lanes;
  }
  void **place = table_place(&pool->interned, key, (size_t)length * sizeof *key);
  if (*place) return *place;

  size_t count = (size_t)draft->operand_count;
  Expr *expr = arena_copy(pool->arena, draft, sizeof *draft);
  expr->id = pool->count++;
  expr->lanes = draft->op == EXPR_FIRST_LANE ? 0 : lanes;
  expr->operands = (const Expr **)arena_copy(pool->arena, (const void *)draft->operands,
                                             count * sizeof *draft->operands);
  if (draft->factors)
    expr->factors = arena_copy(pool->arena, draft->factors, count * sizeof(int64_t));
  return *place = expr;
}

static const Expr *apply(Pool *pool, ExprOp op, Scalar type, int count,
                         const Expr *const *operands) {
  Expr draft = {.op = op, .type = type, .operand_count = count, .operands = operands};
  for (int i = 1; type == SCALAR_INDEX && i < count; i++) { // a SELECT or a CHOOSE
    if (i == 1 || operands[i]->min < draft.min) draft.min = operands[i]->min;
    if (i == 1 || operands[i]->max > draft.max) draft.max = operands[i]->max;
  }
  return expr_intern(pool, &draft);
}

// ---- Leaves ----

const Expr *expr_real(Pool *pool, double number) {
  number = number_rounded(pool->real, number);
  return expr_intern(pool, &(Expr){.op = EXPR_CONSTANT, .type = SCALAR_REAL, .number = number});
}

static const Expr *integer(Pool *pool, Scalar type, int64_t number) {
  return expr_intern(
      pool,
      &(Expr){.op = EXPR_CONSTANT, .type = type, .constant = number, .min = number, .max = number});
}

const Expr *expr_i32(Pool *pool, int64_t number) {
  return integer(pool, SCALAR_I32, (int32_t)(uint32_t)number);
}

const Expr *expr_bool(Pool *pool, bool truth) {
  return integer(pool, SCALAR_BOOL, truth);
}

const Expr *expr_index(Pool *pool, int64_t number) {
  return integer(pool, SCALAR_INDEX, number);
}

const Expr *expr_number(Pool *pool, Scalar type, double number) {
  return type == SCALAR_REAL ? expr_real(pool, number) : integer(pool, type, (int64_t)number);
}

bool expr_is(const Expr *expr, double number) {
  if (expr->op != EXPR_CONSTANT) return false;
  return expr->type == SCALAR_REAL ? expr->number == number : (double)expr->constant == number;
}

static const Expr *named(Pool *pool, Expr draft) {
  draft.constant = pool->names++;
  draft.name = arena_format(pool->arena, "%s%d", draft.name, (int)draft.constant);
  return expr_intern(pool, &draft);
}

const Expr *expr_variable(Pool *pool, const char *name, int64_t min, int64_t max) {
  return named(
      pool,
      (Expr){.op = EXPR_VARIABLE, .type = SCALAR_INDEX, .name = name, .min = min, .max = max});
}

const Expr *expr_register(Pool *pool, const char *name, Scalar type, int lanes) {
  return named(pool, (Expr){.op = EXPR_REGISTER,
                            .type = type,
                            .name = name,
                            .lanes = lanes,
                            .min = INT32_MIN,
                            .max = INT32_MAX});
}

const Expr *expr_lane(Pool *pool, int lanes) {
  return expr_intern(pool, &(Expr){.op = EXPR_LANE,
                                   .type = SCALAR_INDEX,
                                   .constant = lanes,
                                   .lanes = lanes,
                                   .max = lanes - 1});
}

const Expr *expr_call(Pool *pool, int field, int64_t min, int64_t max) {
  return expr_intern(
      pool,
      &(Expr){.op = EXPR_CALL, .type = SCALAR_INDEX, .constant = field, .min = min, .max = max});
}

const Expr *expr_setting(Pool *pool, int index) {
  Scalar type = index >= SETTING_RATE_SCALE ? SCALAR_REAL : SCALAR_I32;
  return expr_intern(pool, &(Expr){.op = EXPR_SETTING, .type = type, .constant = index});
}

const Expr *expr_load(Pool *pool, const KernelArray *array, const Expr *position,
                      const Expr *guard) {
  Scalar type = number_traits(array->type)->kind == KIND_FLOAT ? SCALAR_REAL : SCALAR_I32;
  const Expr *operands[] = {position, guard ? guard : expr_bool(pool, true)};
  if (expr_is(operands[1], false)) return expr_number(pool, type, 0);
  return expr_intern(
      pool,
      &(Expr){
          .op = EXPR_LOAD, .type = type, .array = array, .operand_count = 2, .operands = operands});
}

// ---- Operations ----

const Expr *expr_unary(Pool *pool, ExprOp op, const Expr *x) {
  if (op == EXPR_NOT && x->op == EXPR_CONSTANT) return expr_bool(pool, !x->constant);
  if ((op == EXPR_NOT || op == EXPR_NEGATE || op == EXPR_BITCAST) && x->op == op)
    return x->operands[0];
  if (op == EXPR_NEGATE && x->op == EXPR_CONSTANT && x->type == SCALAR_REAL)
    return expr_real(pool, -x->number);
  if (op == EXPR_FIRST_LANE && !x->lanes) return x;
  Scalar type = x->type;
  Scalar bits = pool->real == NUMBER_F64 ? SCALAR_I64 : SCALAR_I32;
  if (op == EXPR_BITCAST) type = type == SCALAR_REAL ? bits : SCALAR_REAL;
  return apply(pool, op, type, 1, &x);
}

// The result where the constant `b` makes the operation trivial, or else NULL.
static const Expr *by_constant(ExprOp op, const Expr *a, const Expr *b) {
  switch (op) {
  case EXPR_ADD:
  case EXPR_SUBTRACT:
  case EXPR_BIT_XOR: return expr_is(b, 0) ? a : NULL;
  case EXPR_MULTIPLY:
  case EXPR_DIVIDE: return expr_is(b, 1) ? a : NULL;
  case EXPR_AND: return b->constant ? a : b;
  case EXPR_OR: return b->constant ? b : a;
  default: return NULL;
  }
}

const Expr *expr_binary(Pool *pool, ExprOp op, const Expr *a, const Expr *b) {
  INVARIANT(a->type == b->type);
  if (a->type == SCALAR_INDEX) return index_binary(pool, op, a, b);
  bool commutes = op == EXPR_ADD || op == EXPR_MULTIPLY || op == EXPR_AND || op == EXPR_OR;
  if (commutes && a->op == EXPR_CONSTANT && b->op != EXPR_CONSTANT)
    return expr_binary(pool, op, b, a);
  const Expr *trivial = b->op == EXPR_CONSTANT ? by_constant(op, a, b) : NULL;
  if (trivial) return trivial;
  if (a == b && (op == EXPR_AND || op == EXPR_OR)) return a;
  bool compares = op == EXPR_LESS || op == EXPR_LESS_EQUAL || op == EXPR_EQUAL;
  return apply(pool, op, compares ? SCALAR_BOOL : a->type, 2, (const Expr *[]){a, b});
}

const Expr *expr_select(Pool *pool, const Expr *condition, const Expr *yes, const Expr *no) {
  if (condition->op == EXPR_CONSTANT) return condition->constant ? yes : no;
  if (yes == no) return yes;
  if (yes->op == EXPR_LOAD && yes->operands[1] == condition && expr_is(no, 0)) return yes;
  return apply(pool, EXPR_SELECT, yes->type, 3, (const Expr *[]){condition, yes, no});
}

const Expr *expr_fallback(Pool *pool, const Expr *is_hard, const Expr *call, const Expr *usual) {
  return apply(pool, EXPR_FALLBACK, usual->type, 3, (const Expr *[]){is_hard, call, usual});
}

const Expr *expr_fma(Pool *pool, const Expr *a, const Expr *b, const Expr *c) {
  if (expr_is(a, 1)) return expr_binary(pool, EXPR_ADD, b, c);
  if (expr_is(a, -1)) return expr_binary(pool, EXPR_SUBTRACT, c, b);
  if (expr_is(c, 0)) return expr_binary(pool, EXPR_MULTIPLY, a, b);
  if (expr_is(b, 0) && a->op == EXPR_CONSTANT && isfinite(a->number)) return c;
  return apply(pool, EXPR_FMA, SCALAR_REAL, 3, (const Expr *[]){a, b, c});
}

const Expr *expr_dot(Pool *pool, const Expr *a, const Expr *b, const Expr *c) {
  return apply(pool, EXPR_DOT, SCALAR_REAL, 3, (const Expr *[]){a, b, c});
}

// From an index to an i32 wraps. An i32 that becomes an index keeps the range of a clamp.
const Expr *expr_cast(Pool *pool, const Expr *x, Scalar type) {
  if (x->type == type) return x;
  if (x->op == EXPR_CONSTANT && x->type != SCALAR_REAL) {
    if (type == SCALAR_BOOL) return expr_bool(pool, x->constant != 0);
    return type == SCALAR_I32 ? expr_i32(pool, x->constant)
                              : expr_number(pool, type, (double)x->constant);
  }
  Expr draft = {.op = EXPR_CAST, .type = type, .operand_count = 1, .operands = &x};
  draft.min = INT32_MIN;
  draft.max = INT32_MAX;
  const Expr *raised = x->op == EXPR_MINIMUM ? x->operands[0] : x;
  if (x->op == EXPR_MINIMUM && x->operands[1]->op == EXPR_CONSTANT && raised->op == EXPR_MAXIMUM &&
      expr_is(raised->operands[1], 0) && x->operands[1]->constant >= 0) {
    draft.min = 0;
    draft.max = x->operands[1]->constant;
  }
  return expr_intern(pool, &draft);
}

const Expr *expr_butterfly(Pool *pool, const Expr *x, int distance) {
  if (!x->lanes) return x;
  return expr_intern(pool, &(Expr){.op = EXPR_BUTTERFLY,
                                   .type = x->type,
                                   .constant = distance,
                                   .operand_count = 1,
                                   .operands = &x});
}

const Expr *expr_choose(Pool *pool, const Expr *which, const Expr *const *values, int count) {
  if (which->op == EXPR_CONSTANT || count == 1)
    return values[which->constant > 0 && which->constant < count ? which->constant : 0];
  const Expr **operands = NEW_ARRAY(pool->arena, const Expr *, count + 1);
  operands[0] = which;
  for (int i = 0; i < count; i++) operands[i + 1] = values[i];
  return apply(pool, EXPR_CHOOSE, values[0]->type, count + 1, operands);
}

const Expr *expr_rebuild(Pool *pool, const Expr *expr, const Expr *const *operands) {
  switch (expr->op) {
  case EXPR_LOAD: return expr_load(pool, expr->array, operands[0], operands[1]);
  case EXPR_SUM:
    return index_sum(pool, expr->constant, expr->operand_count, expr->factors, operands);
  case EXPR_QUOTIENT: return index_quotient(pool, operands[0], expr->constant);
  case EXPR_REMAINDER: return index_remainder(pool, operands[0], expr->constant);
  case EXPR_CHOOSE: return expr_choose(pool, operands[0], operands + 1, expr->operand_count - 1);
  case EXPR_FALLBACK: return expr_fallback(pool, operands[0], operands[1], operands[2]);
  case EXPR_FMA: return expr_fma(pool, operands[0], operands[1], operands[2]);
  case EXPR_DOT: return expr_dot(pool, operands[0], operands[1], operands[2]);
  case EXPR_SELECT: return expr_select(pool, operands[0], operands[1], operands[2]);
  case EXPR_CAST: return expr_cast(pool, operands[0], expr->type);
  case EXPR_BUTTERFLY: return expr_butterfly(pool, operands[0], (int)expr->constant);
  default: break;
  }
  if (expr->operand_count == 0) return expr;
  return expr->operand_count == 1 ? expr_unary(pool, expr->op, operands[0])
                                  : expr_binary(pool, expr->op, operands[0], operands[1]);
}

// ---- Walks ----

static int by_id(const void *a, const void *b) {
  return (*(const Expr *const *)a)->id - (*(const Expr *const *)b)->id;
}

ExprList expr_order(Pool *pool, const Expr *const *roots, int count) {
  ExprList order = {0};
  Table seen = {.arena = pool->arena};
  for (int next = -1; next < order.count; next++) {
    if (next >= 0) roots = order.items[next]->operands;
    if (next >= 0) count = order.items[next]->operand_count;
    for (int i = 0; i < count; i++) {
      void **mark = table_place(&seen, &roots[i]->id, sizeof roots[i]->id);
      if (!*mark) PUSH(pool->arena, order, roots[i]);
      *mark = pool;
    }
  }
  if (order.count) qsort((void *)order.items, (size_t)order.count, sizeof *order.items, by_id);
  return order;
}

bool expr_uses(Pool *pool, const Expr *expr, const Expr *leaf) {
  if (expr->id <= leaf->id || !expr->operand_count) return expr == leaf;
  ExprList order = expr_order(pool, &expr, 1);
  INVARIANT(order.items);
  return bsearch((const void *)&leaf, (const void *)order.items, (size_t)order.count,
                 sizeof *order.items, by_id) != NULL;
}
