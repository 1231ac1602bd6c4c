// A FALLBACK: a cold branch that calls the C library if any lane needs it.
#include "codegen/cpu/llvm/emitter.h"

// It works in double, so that every C library's result rounds to the same f32.
static LLVMValueRef call_in_double(LlvmEmitter *emitter, ExprOp op, LLVMValueRef function) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMTypeRef type = LLVMTypeOf(LLVMGetFirstParam(function));
  LLVMTypeRef wide = LLVMDoubleTypeInContext(emitter->context);
  if (LLVMGetTypeKind(type) == LLVMVectorTypeKind)
    wide = LLVMVectorType(wide, LLVMGetVectorSize(type));
  LLVMValueRef x = LLVMBuildFPCast(builder, LLVMGetFirstParam(function), wide, "");
  LLVMValueRef z = LLVMBuildFPCast(builder, LLVMGetLastParam(function), wide, "");
  const char *intrinsic = op == EXPR_POWER ? "llvm.pow" : op == EXPR_SIN ? "llvm.sin" : "llvm.cos";
  LLVMValueRef y = op == EXPR_FMOD
                       ? LLVMBuildFRem(builder, x, z, "")
                       : call_intrinsic(emitter, intrinsic, &wide, 1, (LLVMValueRef[]){x, z},
                                        (int)LLVMCountParams(function));
  return LLVMBuildFPCast(builder, y, type, "");
}

// A vector takes a call for each lane, so those stand once in a module, in a function of their own.
static LLVMValueRef wrapper_for(LlvmEmitter *emitter, const Expr *call, LLVMTypeRef type) {
  const char *name = arena_format(emitter->pool->arena, "%s_of_%s", expr_op_name(call->op),
                                  call->lanes ? "lanes" : "one");
  LLVMValueRef function = LLVMGetNamedFunction(emitter->module, name);
  if (function) return function;
  function = add_function(
      emitter, name,
      LLVMFunctionType(type, (LLVMTypeRef[]){type, type}, (unsigned)call->operand_count, false));
  LLVMSetLinkage(function, LLVMInternalLinkage);
  add_attribute(function, "cold", NULL);
  LLVMBasicBlockRef caller = LLVMGetInsertBlock(emitter->builder);
  LLVMPositionBuilderAtEnd(emitter->builder,
                           LLVMAppendBasicBlockInContext(emitter->context, function, "entry"));
  LLVMBuildRet(emitter->builder, call_in_double(emitter, call->op, function));
  LLVMPositionBuilderAtEnd(emitter->builder, caller);
  return function;
}

static LLVMValueRef in_any_lane(LlvmEmitter *emitter, const Expr *condition) {
  Pool *pool = emitter->pool;
  if (!condition->lanes) return emit_value(emitter, condition);
  const Expr *is_used = expr_binary(pool, EXPR_LESS, expr_lane(pool, emitter->routine->lanes),
                                    expr_index(pool, condition->lanes));
  LLVMValueRef lanes = emit_value(emitter, expr_binary(pool, EXPR_AND, condition, is_used));
  LLVMTypeRef type = LLVMTypeOf(lanes);
  return call_intrinsic(emitter, "llvm.vector.reduce.or", &type, 1, &lanes, 1);
}

// All values are emitted before the branch, so that later code may use them again.
LLVMValueRef emit_fallback(LlvmEmitter *emitter, const Expr *fallback) {
  LLVMBuilderRef builder = emitter->builder;
  const Expr *call = fallback->operands[1];
  LLVMValueRef is_hard = emit_value(emitter, fallback->operands[0]);
  LLVMValueRef usual = emit_value(emitter, fallback->operands[2]);
  LLVMValueRef arguments[2];
  for (int i = 0; i < call->operand_count; i++)
    arguments[i] = emit_as(emitter, call->operands[i], call->lanes);
  LLVMValueRef is_needed = in_any_lane(emitter, fallback->operands[0]);
  LLVMValueRef wrapper = wrapper_for(emitter, call, LLVMTypeOf(usual));

  LLVMBasicBlockRef before = LLVMGetInsertBlock(builder);
  LLVMBasicBlockRef rare =
      LLVMAppendBasicBlockInContext(emitter->context, emitter->function, "rare");
  LLVMBasicBlockRef after =
      LLVMAppendBasicBlockInContext(emitter->context, emitter->function, "done");
  LLVMBuildCondBr(builder, is_needed, rare, after);
  LLVMPositionBuilderAtEnd(builder, rare);
  LLVMValueRef exact = LLVMBuildCall2(builder, LLVMGlobalGetValueType(wrapper), wrapper, arguments,
                                      (unsigned)call->operand_count, "");
  exact = LLVMBuildSelect(builder, is_hard, exact, usual, "");
  LLVMBuildBr(builder, after);
  LLVMPositionBuilderAtEnd(builder, after);
  LLVMValueRef value = LLVMBuildPhi(builder, LLVMTypeOf(usual), "");
  LLVMAddIncoming(value, (LLVMValueRef[]){usual, exact}, (LLVMBasicBlockRef[]){before, rare}, 2);
  return value;
}
