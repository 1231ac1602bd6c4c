// Expressions as LLVM values.
#include "codegen/cpu/llvm/emitter.h"
#include "ir/support/invariant.h"
#include "runtime/program.h"

#include <string.h>

enum { MOST_LANES = 16 };

LLVMValueRef whole_number(const LlvmEmitter *emitter, unsigned bits, int64_t number) {
  return LLVMConstInt(LLVMIntTypeInContext(emitter->context, bits), (unsigned long long)number,
                      bits > 1);
}

LLVMValueRef lane_numbers(const LlvmEmitter *emitter, int lanes, int flipped) {
  LLVMValueRef numbers[MOST_LANES];
  for (int i = 0; i < lanes; i++) numbers[i] = whole_number(emitter, 32, i ^ flipped);
  return LLVMConstVector(numbers, (unsigned)lanes);
}

LLVMValueRef call_intrinsic(LlvmEmitter *emitter, const char *name, LLVMTypeRef *overloads,
                            int overload_count, LLVMValueRef *arguments, int argument_count) {
  LLVMValueRef function =
      LLVMGetIntrinsicDeclaration(emitter->module, LLVMLookupIntrinsicID(name, strlen(name)),
                                  overloads, (size_t)overload_count);
  return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(function), function, arguments,
                        (unsigned)argument_count, "");
}

// For an intrinsic whose operands and result have one type.
static LLVMValueRef call_alike(LlvmEmitter *emitter, const char *name, LLVMValueRef *operands,
                               int count) {
  LLVMTypeRef type = LLVMTypeOf(operands[0]);
  return call_intrinsic(emitter, name, &type, 1, operands, count);
}

// ---- Types ----

static bool is_narrow(const Expr *index) {
  return index->type == SCALAR_INDEX && index->lanes && index->min > INT32_MIN / 2 &&
         index->max < INT32_MAX / 2;
}

LLVMTypeRef llvm_number_type(const LlvmEmitter *emitter, NumberType type) {
  if (number_traits(type)->kind != KIND_FLOAT || type == NUMBER_BF16) // see widen_bf16
    return LLVMIntTypeInContext(emitter->context, 8 * (unsigned)number_size(type));
  return (type == NUMBER_F64 ? LLVMDoubleTypeInContext : LLVMFloatTypeInContext)(emitter->context);
}

LLVMTypeRef type_of(const LlvmEmitter *emitter, const Expr *expr) {
  unsigned bits = expr->type == SCALAR_BOOL                     ? 1
                  : expr->type == SCALAR_I32 || is_narrow(expr) ? 32
                                                                : 64;
  LLVMTypeRef element = expr->type == SCALAR_REAL ? llvm_number_type(emitter, emitter->pool->real)
                                                  : LLVMIntTypeInContext(emitter->context, bits);
  return expr->lanes ? LLVMVectorType(element, (unsigned)emitter->routine->lanes) : element;
}

static bool is_vector(LLVMTypeRef type) {
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind;
}

static LLVMValueRef broadcast(LlvmEmitter *emitter, LLVMValueRef value) {
  unsigned lanes = (unsigned)emitter->routine->lanes;
  LLVMValueRef empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(value), lanes));
  LLVMValueRef first = whole_number(emitter, 32, 0);
  return LLVMBuildShuffleVector(emitter->builder,
                                LLVMBuildInsertElement(emitter->builder, empty, value, first, ""),
                                empty, LLVMConstNull(LLVMVectorType(LLVMTypeOf(first), lanes)), "");
}

// Changes an integer's width, and repeats a single value over the lanes.
static LLVMValueRef fitted(LlvmEmitter *emitter, LLVMValueRef value, LLVMTypeRef type) {
  if (LLVMTypeOf(value) == type) return value;
  if (is_vector(type) && !is_vector(LLVMTypeOf(value)))
    return broadcast(emitter, fitted(emitter, value, LLVMGetElementType(type)));
  return LLVMBuildIntCast2(emitter->builder, value, type, true, "");
}

static LLVMValueRef integer_like(LlvmEmitter *emitter, LLVMValueRef like, int64_t number) {
  return fitted(emitter, whole_number(emitter, 64, number), LLVMTypeOf(like));
}

LLVMValueRef emit_as(LlvmEmitter *emitter, const Expr *expr, bool wide) {
  LLVMValueRef value = emit_value(emitter, expr);
  return wide && !expr->lanes ? broadcast(emitter, value) : value;
}

// ---- Leaves and indices ----

static LLVMValueRef emit_constant(LlvmEmitter *emitter, const Expr *expr) {
  LLVMTypeRef type = type_of(emitter, expr);
  return expr->type == SCALAR_REAL
             ? LLVMConstReal(type, expr->number)
             : whole_number(emitter, LLVMGetIntTypeWidth(type), expr->constant);
}

static LLVMValueRef emit_call_field(LlvmEmitter *emitter, const Expr *expr) {
  _Static_assert(offsetof(TfccCall, iteration) - offsetof(TfccCall, rows) ==
                     CALL_FIRST_ITERATION * sizeof(int64_t),
                 "CallField counts the members of TfccCall");
  return load_member(emitter, emitter->call, offsetof(TfccCall, rows) + 8 * (size_t)expr->constant,
                     type_of(emitter, expr));
}

static LLVMValueRef emit_sum(LlvmEmitter *emitter, const Expr *sum) {
  LLVMTypeRef type = type_of(emitter, sum);
  LLVMValueRef parts[2] = {whole_number(emitter, 64, 0),
                           LLVMConstNull(type)}; // without, with lanes
  for (int i = 0; i < sum->operand_count; i++) {
    LLVMValueRef *part = &parts[sum->operands[i]->lanes != 0];
    LLVMValueRef term = fitted(emitter, emit_value(emitter, sum->operands[i]), LLVMTypeOf(*part));
    if (sum->factors[i] != 1)
      term = LLVMBuildMul(emitter->builder, term, integer_like(emitter, term, sum->factors[i]), "");
    *part = LLVMIsNull(*part) ? term : LLVMBuildAdd(emitter->builder, *part, term, "");
  }
  if (sum->constant)
    parts[0] =
        LLVMBuildAdd(emitter->builder, parts[0], whole_number(emitter, 64, sum->constant), "");
  if (!sum->lanes) return parts[0];
  return LLVMBuildAdd(emitter->builder, fitted(emitter, parts[0], type), parts[1], "");
}

static LLVMValueRef emit_choice(LlvmEmitter *emitter, const Expr *choice) {
  LLVMValueRef which = emit_value(emitter, choice->operands[0]);
  LLVMTypeRef type = type_of(emitter, choice);
  LLVMValueRef value = fitted(emitter, emit_value(emitter, choice->operands[1]), type);
  for (int i = 1; i < choice->operand_count - 1; i++) {
    LLVMValueRef is_it =
        LLVMBuildICmp(emitter->builder, LLVMIntEQ, which, integer_like(emitter, which, i), "");
    value = LLVMBuildSelect(emitter->builder, is_it,
                            fitted(emitter, emit_value(emitter, choice->operands[i + 1]), type),
                            value, "");
  }
  return value;
}

// ---- Arithmetic ----

static LLVMValueRef emit_cast(LlvmEmitter *emitter, const Expr *cast) {
  LLVMBuilderRef builder = emitter->builder;
  Scalar from = cast->operands[0]->type;
  LLVMValueRef x = emit_value(emitter, cast->operands[0]);
  LLVMTypeRef types[] = {type_of(emitter, cast), LLVMTypeOf(x)};
  if (cast->type == SCALAR_BOOL)
    return from == SCALAR_REAL ? LLVMBuildFCmp(builder, LLVMRealUNE, x, LLVMConstNull(types[1]), "")
                               : LLVMBuildIsNotNull(builder, x, "");
  if (from == SCALAR_REAL) return call_intrinsic(emitter, "llvm.fptosi.sat", types, 2, &x, 1);
  if (cast->type == SCALAR_REAL)
    return LLVMBuildCast(builder, from == SCALAR_BOOL ? LLVMUIToFP : LLVMSIToFP, x, types[0], "");
  return LLVMBuildIntCast2(builder, x, types[0], from != SCALAR_BOOL, "");
}

// One instruction keeps a NaN in `a`. One in `b` needs two more, unless b is a constant.
static LLVMValueRef float_extreme(LlvmEmitter *emitter, LLVMRealPredicate b_wins, LLVMValueRef a,
                                  LLVMValueRef b) {
  LLVMBuilderRef builder = emitter->builder;
  if (LLVMIsConstant(a) && !LLVMIsConstant(b)) return float_extreme(emitter, b_wins, b, a);
  LLVMValueRef winner =
      LLVMBuildSelect(builder, LLVMBuildFCmp(builder, b_wins, b, a, ""), b, a, "");
  return LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealUNO, b, b, ""), b, winner, "");
}

// LLVM 19 takes a lane of 0 / 0 for zero, and drops the mask that should remove its NaN. The fence
// hides the lanes from it, and costs no instruction.
static LLVMValueRef float_quotient(LlvmEmitter *emitter, LLVMValueRef a, LLVMValueRef b) {
  LLVMValueRef quotient = LLVMBuildFDiv(emitter->builder, a, b, "");
  if (!is_vector(LLVMTypeOf(quotient))) return quotient;
  return call_alike(emitter, "llvm.arithmetic.fence", &quotient, 1);
}

static LLVMValueRef float_operation(LlvmEmitter *emitter, ExprOp op, LLVMValueRef *x) {
  LLVMBuilderRef builder = emitter->builder;
  switch (op) {
  case EXPR_NEGATE: return LLVMBuildFNeg(builder, x[0], "");
  case EXPR_ABS: return call_alike(emitter, "llvm.fabs", x, 1);
  case EXPR_FLOOR: return call_alike(emitter, "llvm.floor", x, 1);
  case EXPR_SQRT: return call_alike(emitter, "llvm.sqrt", x, 1);
  case EXPR_ADD: return LLVMBuildFAdd(builder, x[0], x[1], "");
  case EXPR_SUBTRACT: return LLVMBuildFSub(builder, x[0], x[1], "");
  case EXPR_MULTIPLY: return LLVMBuildFMul(builder, x[0], x[1], "");
  case EXPR_DIVIDE: return float_quotient(emitter, x[0], x[1]);
  case EXPR_FMA:
    if (emitter->target->has_fma) return call_alike(emitter, "llvm.fma", x, 3);
    return LLVMBuildFAdd(builder, LLVMBuildFMul(builder, x[0], x[1], ""), x[2], "");
  case EXPR_MAXIMUM: return float_extreme(emitter, LLVMRealOGT, x[0], x[1]);
  case EXPR_MINIMUM: return float_extreme(emitter, LLVMRealOLT, x[0], x[1]);
  case EXPR_LESS: return LLVMBuildFCmp(builder, LLVMRealOLT, x[0], x[1], "");
  case EXPR_LESS_EQUAL: return LLVMBuildFCmp(builder, LLVMRealOLE, x[0], x[1], "");
  case EXPR_EQUAL: return LLVMBuildFCmp(builder, LLVMRealOEQ, x[0], x[1], "");
  default: UNREACHABLE();
  }
}

// Rounds down. The processor would trap on 0, and on -1 with the least number.
static LLVMValueRef integer_quotient(LlvmEmitter *emitter, LLVMValueRef a, LLVMValueRef b) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMValueRef one = integer_like(emitter, b, 1);
  LLVMValueRef is_small =
      LLVMBuildICmp(builder, LLVMIntULE, LLVMBuildAdd(builder, b, one, ""), one, "");
  LLVMValueRef divisor = LLVMBuildSelect(builder, is_small, one, b, "");
  LLVMValueRef rest = LLVMBuildSRem(builder, a, divisor, "");
  LLVMValueRef went_up =
      LLVMBuildAnd(builder, LLVMBuildIsNotNull(builder, rest, ""),
                   LLVMBuildICmp(builder, LLVMIntSLT, LLVMBuildXor(builder, rest, b, ""),
                                 LLVMConstNull(LLVMTypeOf(a)), ""),
                   "");
  LLVMValueRef quotient = LLVMBuildAdd(builder, LLVMBuildSDiv(builder, a, divisor, ""),
                                       LLVMBuildSExt(builder, went_up, LLVMTypeOf(a), ""), "");
  return LLVMBuildSelect(builder, is_small, LLVMBuildMul(builder, a, b, ""), quotient, "");
}

static LLVMValueRef integer_operation(LlvmEmitter *emitter, const Expr *expr, LLVMValueRef *x) {
  LLVMBuilderRef builder = emitter->builder;
  bool is_signed = expr->operands[0]->type != SCALAR_BOOL;
  switch (expr->op) {
  case EXPR_NEGATE: return LLVMBuildNeg(builder, x[0], "");
  case EXPR_ABS:
    return call_alike(emitter, "llvm.abs", (LLVMValueRef[]){x[0], whole_number(emitter, 1, 0)}, 2);
  case EXPR_FLOOR: return x[0];
  case EXPR_NOT: return LLVMBuildNot(builder, x[0], "");
  case EXPR_ADD: return LLVMBuildAdd(builder, x[0], x[1], "");
  case EXPR_SUBTRACT: return LLVMBuildSub(builder, x[0], x[1], "");
  case EXPR_MULTIPLY: return LLVMBuildMul(builder, x[0], x[1], "");
  case EXPR_DIVIDE: return integer_quotient(emitter, x[0], x[1]);
  case EXPR_QUOTIENT:
    return LLVMBuildUDiv(builder, x[0], integer_like(emitter, x[0], expr->constant), "");
  case EXPR_REMAINDER:
    return LLVMBuildURem(builder, x[0], integer_like(emitter, x[0], expr->constant), "");
  case EXPR_MAXIMUM: return call_alike(emitter, is_signed ? "llvm.smax" : "llvm.umax", x, 2);
  case EXPR_MINIMUM: return call_alike(emitter, is_signed ? "llvm.smin" : "llvm.umin", x, 2);
  case EXPR_LESS:
    return LLVMBuildICmp(builder, is_signed ? LLVMIntSLT : LLVMIntULT, x[0], x[1], "");
  case EXPR_LESS_EQUAL:
    return LLVMBuildICmp(builder, is_signed ? LLVMIntSLE : LLVMIntULE, x[0], x[1], "");
  case EXPR_EQUAL: return LLVMBuildICmp(builder, LLVMIntEQ, x[0], x[1], "");
  case EXPR_AND:
  case EXPR_BIT_AND: return LLVMBuildAnd(builder, x[0], x[1], "");
  case EXPR_OR:
  case EXPR_BIT_OR: return LLVMBuildOr(builder, x[0], x[1], "");
  case EXPR_BIT_XOR: return LLVMBuildXor(builder, x[0], x[1], "");
  case EXPR_SHIFT_LEFT: return LLVMBuildShl(builder, x[0], x[1], "");
  case EXPR_SHIFT_RIGHT: return LLVMBuildLShr(builder, x[0], x[1], "");
  default: UNREACHABLE();
  }
}

// The operands have one type, which for indices is the widest that any of them needs.
static LLVMValueRef emit_operation(LlvmEmitter *emitter, const Expr *expr) {
  Expr common = {.type = expr->operands[0]->type, .lanes = expr->lanes};
  for (int i = 0; i <= expr->operand_count; i++) {
    const Expr *part = i < expr->operand_count ? expr->operands[i] : expr;
    if (part->min < common.min) common.min = part->min;
    if (part->max > common.max) common.max = part->max;
  }
  LLVMValueRef x[3] = {0};
  for (int i = 0; i < expr->operand_count; i++)
    x[i] = fitted(emitter, emit_value(emitter, expr->operands[i]), type_of(emitter, &common));
  if (common.type == SCALAR_REAL) return float_operation(emitter, expr->op, x);
  return fitted(emitter, integer_operation(emitter, expr, x), type_of(emitter, expr));
}

static LLVMValueRef emit_select(LlvmEmitter *emitter, const Expr *select) {
  LLVMValueRef x[3];
  for (int i = 0; i < 3; i++) x[i] = emit_value(emitter, select->operands[i]);
  LLVMTypeRef type = type_of(emitter, select);
  // A single condition is spread over the lanes too: LLVM would otherwise branch on it.
  LLVMValueRef condition = emit_as(emitter, select->operands[0], select->lanes);
  LLVMValueRef yes = fitted(emitter, x[1], type);
  return LLVMBuildSelect(emitter->builder, condition, yes, fitted(emitter, x[2], type), "");
}

static LLVMValueRef emit_setting(LlvmEmitter *emitter, const Expr *expr, LLVMTypeRef type) {
  size_t offset = sizeof(TfccSetting) * (size_t)expr->constant;
  if (expr->type == SCALAR_I32) return load_member(emitter, emitter->settings, offset, type);
  LLVMTypeRef wide = LLVMDoubleTypeInContext(emitter->context);
  return LLVMBuildFPCast(emitter->builder, load_member(emitter, emitter->settings, offset, wide),
                         type, "");
}

static LLVMValueRef compute_value(LlvmEmitter *emitter, const Expr *expr) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMTypeRef type = type_of(emitter, expr);
  int lanes = emitter->routine->lanes;
  switch (expr->op) {
  case EXPR_CONSTANT: return emit_constant(emitter, expr);
  case EXPR_VARIABLE: return table_find(&emitter->leaves, &expr->id, sizeof expr->id);
  case EXPR_LANE: return lane_numbers(emitter, lanes, 0);
  case EXPR_REGISTER: return LLVMBuildLoad2(builder, type, register_place(emitter, expr), "");
  case EXPR_CALL: return emit_call_field(emitter, expr);
  case EXPR_SETTING: return emit_setting(emitter, expr, type);
  case EXPR_LOAD: return emit_load(emitter, expr);
  case EXPR_SUM: return emit_sum(emitter, expr);
  case EXPR_CHOOSE: return emit_choice(emitter, expr);
  case EXPR_CAST: return emit_cast(emitter, expr);
  case EXPR_SELECT: return emit_select(emitter, expr);
  case EXPR_FALLBACK: return emit_fallback(emitter, expr);
  case EXPR_NARROW:
  case EXPR_DOT: return emit_bf16(emitter, expr);
  case EXPR_BITCAST:
    return LLVMBuildBitCast(builder, emit_value(emitter, expr->operands[0]), type, "");
  case EXPR_BUTTERFLY:
    return LLVMBuildShuffleVector(builder, emit_value(emitter, expr->operands[0]),
                                  LLVMGetPoison(type),
                                  lane_numbers(emitter, lanes, (int)expr->constant), "");
  case EXPR_FIRST_LANE:
    return LLVMBuildExtractElement(builder, emit_value(emitter, expr->operands[0]),
                                   whole_number(emitter, 32, 0), "");
  default: return emit_operation(emitter, expr);
  }
}

static CachedValue *known_of(LlvmEmitter *emitter, const Expr *expr) {
  CachedValue *known = table_find(&emitter->known, &expr->id, sizeof expr->id);
  if (known) return known;
  known = NEW(emitter->pool->arena, CachedValue);
  known->changes = expr->op == EXPR_REGISTER || (expr->op == EXPR_LOAD && expr->array->written);
  for (int i = 0; i < expr->operand_count; i++)
    known->changes |= known_of(emitter, expr->operands[i])->changes;
  return *table_place(&emitter->known, &expr->id, sizeof expr->id) = known;
}

LLVMValueRef emit_value(LlvmEmitter *emitter, const Expr *expr) {
  CachedValue *known = known_of(emitter, expr);
  int stamp = known->changes ? emitter->statement_stamp : emitter->block_stamp;
  if (known->value && known->stamp == stamp) return known->value;
  known->value = compute_value(emitter, expr);
  known->stamp = stamp;
  return known->value;
}
