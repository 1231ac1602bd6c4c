// NARROW and DOT, by the target's own instructions where it has them, and its matrix unit.
#include "codegen/kernel/bf16.h"
#include "codegen/cpu/llvm/emitter.h"

#include <string.h>

// LLVM's releases disagree on the vector types of these intrinsics, so each operand is recast.
static LLVMValueRef call_recast(LlvmEmitter *emitter, const char *name, const Expr *const *operands,
                                int count) {
  LLVMValueRef arguments[3];
  LLVMTypeRef types[3];
  unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
  LLVMGetParamTypes(LLVMIntrinsicGetType(emitter->context, id, NULL, 0), types);
  for (int i = 0; i < count; i++)
    arguments[i] =
        LLVMBuildBitCast(emitter->builder, emit_as(emitter, operands[i], true), types[i], "");
  return call_intrinsic(emitter, name, NULL, 0, arguments, count);
}

static LLVMTypeRef integers_like(const LlvmEmitter *emitter, LLVMValueRef value, unsigned bits) {
  LLVMTypeRef type = LLVMTypeOf(value), element = LLVMIntTypeInContext(emitter->context, bits);
  if (LLVMGetTypeKind(type) != LLVMVectorTypeKind) return element;
  return LLVMVectorType(element, LLVMGetVectorSize(type));
}

static LLVMValueRef sixteen(LlvmEmitter *emitter, LLVMValueRef words) {
  bool wide = LLVMGetTypeKind(LLVMTypeOf(words)) == LLVMVectorTypeKind;
  return emit_as(emitter, expr_i32(emitter->pool, 16), wide);
}

LLVMValueRef widen_bf16(LlvmEmitter *emitter, LLVMValueRef halves, LLVMTypeRef type) {
  LLVMBuilderRef builder = emitter->builder;
  halves = LLVMBuildBitCast(builder, halves, integers_like(emitter, halves, 16), "");
  LLVMValueRef words = LLVMBuildZExt(builder, halves, integers_like(emitter, halves, 32), "");
  return LLVMBuildBitCast(builder, LLVMBuildShl(builder, words, sixteen(emitter, words), ""), type,
                          "");
}

LLVMValueRef bf16_bits(LlvmEmitter *emitter, LLVMValueRef narrowed) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMValueRef words =
      LLVMBuildBitCast(builder, narrowed, integers_like(emitter, narrowed, 32), "");
  return LLVMBuildTrunc(builder, LLVMBuildLShr(builder, words, sixteen(emitter, words), ""),
                        integers_like(emitter, narrowed, 16), "");
}

LLVMValueRef emit_bf16(LlvmEmitter *emitter, const Expr *expr) {
  const DotInstruction *dot = emitter->target->dot;
  const Expr *const *x = expr->operands;
  if (!dot || !dot->intrinsic || !expr->lanes)
    return emit_value(emitter, expand_bf16(emitter->pool, expr));
  if (expr->op == EXPR_DOT)
    return call_recast(emitter, dot->intrinsic, (const Expr *[]){x[2], x[0], x[1]}, 3);
  return widen_bf16(emitter, call_recast(emitter, dot->narrowing, x, 1), type_of(emitter, expr));
}

// Of a function that returns nothing, and that the linker must find.
static void call_external(LlvmEmitter *emitter, const char *name, LLVMValueRef *arguments,
                          int count) {
  LLVMTypeRef types[3];
  for (int i = 0; i < count; i++) types[i] = LLVMTypeOf(arguments[i]);
  LLVMTypeRef type =
      LLVMFunctionType(LLVMVoidTypeInContext(emitter->context), types, (unsigned)count, false);
  LLVMValueRef function = LLVMGetNamedFunction(emitter->module, name);
  if (!function) function = LLVMAddFunction(emitter->module, name, type);
  LLVMBuildCall2(emitter->builder, type, function, arguments, (unsigned)count, "");
}

void emit_matrix(LlvmEmitter *emitter, const Statement *statement) {
  static const struct {
    const char *name;
    int registers;
    const char *imitation;
  } INTRINSICS[] = {
#define X(NAME, name, intrinsic, registers) {intrinsic, registers, "imitate_matrix_" name},
      MATRIX_OPS(X)
#undef X
  };
  MatrixStep step = statement->matrix;
  const Expr *memory = statement->begin;
  LLVMValueRef arguments[3];
  int count = 0;
  for (; count < INTRINSICS[step.op].registers; count++)
    arguments[count] = whole_number(emitter, 8, step.registers[count]);
  if (memory) arguments[count++] = element_address(emitter, memory->array, memory->operands[0]);
  if (step.op == MATRIX_LOAD || step.op == MATRIX_STORE)
    arguments[count++] = whole_number(emitter, 64, step.pitch);
  if (emitter->target->dot->intrinsic)
    call_intrinsic(emitter, INTRINSICS[step.op].name, NULL, 0, arguments, count);
  else
    call_external(emitter, INTRINSICS[step.op].imitation, arguments, count);
}
