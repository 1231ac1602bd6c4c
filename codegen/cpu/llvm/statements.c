// A routine as an LLVM function. Registers live on the stack until LLVM promotes them.
#include "codegen/cpu/llvm/emitter.h"
#include "ir/support/invariant.h"
#include "runtime/program.h"

#include <string.h>

static void emit_block(LlvmEmitter *emitter, const Block *block);

static LLVMValueRef allocate(const LlvmEmitter *emitter, LLVMTypeRef type) {
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(emitter->context);
  LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(emitter->function);
  LLVMPositionBuilder(builder, entry, LLVMGetFirstInstruction(entry));
  LLVMValueRef place = LLVMBuildAlloca(builder, type, "");
  LLVMDisposeBuilder(builder);
  return place;
}

LLVMValueRef register_place(LlvmEmitter *emitter, const Expr *expr) {
  void **place = table_place(&emitter->leaves, &expr->id, sizeof expr->id);
  if (!*place) *place = allocate(emitter, type_of(emitter, expr));
  return *place;
}

static void bind(LlvmEmitter *emitter, const Expr *variable, LLVMValueRef value) {
  *table_place(&emitter->leaves, &variable->id, sizeof variable->id) = value;
}

static LLVMBasicBlockRef new_block(const LlvmEmitter *emitter, const char *name) {
  return LLVMAppendBasicBlockInContext(emitter->context, emitter->function, name);
}

static void enter(LlvmEmitter *emitter, LLVMBasicBlockRef block) {
  LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(emitter->builder));
  LLVMPositionBuilderAtEnd(emitter->builder, block);
  emitter->block_stamp++;
  emitter->statement_stamp++;
}

static void emit_assignment(LlvmEmitter *emitter, const WriteList *writes) {
  LLVMValueRef *values = NEW_ARRAY(emitter->pool->arena, LLVMValueRef, writes->count);
  for (int i = 0; i < writes->count; i++) {
    Write write = writes->items[i];
    INVARIANT(write.place->lanes || !write.value->lanes);
    values[i] = emit_as(emitter, write.value, write.place->lanes);
  }
  for (int i = 0; i < writes->count; i++) {
    const Expr *place = writes->items[i].place;
    if (place->op == EXPR_LOAD)
      emit_store(emitter, place, values[i]);
    else
      LLVMBuildStore(emitter->builder, values[i], register_place(emitter, place));
  }
}

// The test stands at the end, and before the first iteration only if there might be none.
static void emit_loop(LlvmEmitter *emitter, const Statement *loop) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMValueRef begin = emit_value(emitter, loop->begin);
  LLVMValueRef end = emit_value(emitter, loop->end);
  LLVMBasicBlockRef before = LLVMGetInsertBlock(builder);
  LLVMBasicBlockRef body = new_block(emitter, loop->variable->name);
  LLVMBasicBlockRef after = new_block(emitter, "done");
  if (loop->begin->max < loop->end->min)
    LLVMBuildBr(builder, body);
  else
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, begin, end, ""), body, after);

  enter(emitter, body);
  LLVMValueRef counter = LLVMBuildPhi(builder, LLVMTypeOf(begin), "");
  bind(emitter, loop->variable, counter);
  emit_block(emitter, &loop->body);
  LLVMValueRef next = LLVMBuildNSWAdd(builder, counter, whole_number(emitter, 64, 1), "");
  LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntNE, next, end, ""), body, after);
  LLVMAddIncoming(counter, (LLVMValueRef[]){begin, next},
                  (LLVMBasicBlockRef[]){before, LLVMGetInsertBlock(builder)}, 2);
  enter(emitter, after);
}

static void emit_bit_loop(LlvmEmitter *emitter, const Statement *loop) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMTypeRef type = LLVMInt64TypeInContext(emitter->context);
  LLVMValueRef low = LLVMBuildZExt(builder, emit_value(emitter, loop->begin), type, "");
  LLVMValueRef high = LLVMBuildZExt(builder, emit_value(emitter, loop->end), type, "");
  LLVMValueRef all =
      LLVMBuildOr(builder, low, LLVMBuildShl(builder, high, whole_number(emitter, 64, 32), ""), "");
  LLVMBasicBlockRef before = LLVMGetInsertBlock(builder);
  LLVMBasicBlockRef body = new_block(emitter, loop->variable->name);
  LLVMBasicBlockRef after = new_block(emitter, "done");
  LLVMBuildCondBr(builder, LLVMBuildIsNotNull(builder, all, ""), body, after);

  enter(emitter, body);
  LLVMValueRef left = LLVMBuildPhi(builder, type, "");
  LLVMValueRef arguments[] = {left, whole_number(emitter, 1, 1)};
  bind(emitter, loop->variable, call_intrinsic(emitter, "llvm.cttz", &type, 1, arguments, 2));
  emit_block(emitter, &loop->body);
  LLVMValueRef next = LLVMBuildAnd(
      builder, left, LLVMBuildAdd(builder, left, whole_number(emitter, 64, -1), ""), "");
  LLVMBuildCondBr(builder, LLVMBuildIsNotNull(builder, next, ""), body, after);
  LLVMAddIncoming(left, (LLVMValueRef[]){all, next},
                  (LLVMBasicBlockRef[]){before, LLVMGetInsertBlock(builder)}, 2);
  enter(emitter, after);
}

static void emit_branch(LlvmEmitter *emitter, const Statement *branch) {
  LLVMBasicBlockRef body = new_block(emitter, "then");
  LLVMBasicBlockRef after = new_block(emitter, "done");
  LLVMBuildCondBr(emitter->builder, emit_value(emitter, branch->condition), body, after);
  enter(emitter, body);
  emit_block(emitter, &branch->body);
  LLVMBuildBr(emitter->builder, after);
  enter(emitter, after);
}

static void emit_block(LlvmEmitter *emitter, const Block *block) {
  for (int i = 0; i < block->count; i++) {
    const Statement *statement = block->items[i];
    emitter->statement_stamp++;
    switch (statement->kind) {
    case STATEMENT_ASSIGN: emit_assignment(emitter, &statement->writes); break;
    case STATEMENT_LET:
      bind(emitter, statement->variable, emit_value(emitter, statement->begin));
      break;
    case STATEMENT_FOR: emit_loop(emitter, statement); break;
    case STATEMENT_FOR_BITS: emit_bit_loop(emitter, statement); break;
    case STATEMENT_IF: emit_branch(emitter, statement); break;
    case STATEMENT_PREFETCH: emit_prefetch(emitter, statement->begin); break;
    case STATEMENT_MATRIX: emit_matrix(emitter, statement); break;
    case STATEMENT_BARRIER:
    case STATEMENT_CALL: UNREACHABLE();
    }
  }
}

void add_attribute(LLVMValueRef function, const char *name, const char *value) {
  LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(function));
  LLVMAttributeRef attribute =
      value ? LLVMCreateStringAttribute(context, name, (unsigned)strlen(name), value,
                                        (unsigned)strlen(value))
            : LLVMCreateEnumAttribute(context, LLVMGetEnumAttributeKindForName(name, strlen(name)),
                                      0);
  LLVMAddAttributeAtIndex(function, (LLVMAttributeIndex)LLVMAttributeFunctionIndex, attribute);
}

LLVMValueRef add_function(const LlvmEmitter *emitter, const char *name, LLVMTypeRef type) {
  LLVMValueRef function = LLVMAddFunction(emitter->module, name, type);
  add_attribute(function, "nounwind", NULL);
  add_attribute(function, "target-cpu", emitter->target->llvm_cpu);
  const DotInstruction *dot = emitter->target->dot;
  if (dot && dot->llvm_feature) add_attribute(function, "target-features", dot->llvm_feature);
  // Left to itself, LLVM cuts 512-bit vectors in two.
  add_attribute(function, "prefer-vector-width", "512");
  add_attribute(function, "min-legal-vector-width", "512");
  return function;
}

static void declare_function(LlvmEmitter *emitter, const char *name) {
  LLVMTypeRef pointer = LLVMPointerTypeInContext(emitter->context, 0);
  LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(emitter->context),
                                      (LLVMTypeRef[]){pointer, pointer}, 2, false);
  emitter->function = add_function(emitter, name, type);
  LLVMSetLinkage(emitter->function, LLVMWeakODRLinkage);
  LLVMSetVisibility(emitter->function, LLVMHiddenVisibility);
}

static void find_arrays(LlvmEmitter *emitter) {
  const Routine *routine = emitter->routine;
  Arena *arena = emitter->pool->arena;
  LLVMTypeRef pointer = LLVMTypeOf(emitter->call);
  emitter->settings = load_member(emitter, emitter->call, offsetof(TfccCall, settings), pointer);
  emitter->arguments = NEW_ARRAY(arena, LLVMValueRef, routine->argument_count);
  for (int i = 0; i < routine->argument_count; i++)
    emitter->arguments[i] = load_member(emitter, LLVMGetParam(emitter->function, 1),
                                        (size_t)i * sizeof(void *), pointer);
  emitter->arrays = NEW_ARRAY(arena, LLVMValueRef, routine->arrays.count);
  for (int i = 0; i < routine->arrays.count; i++) {
    const KernelArray *array = routine->arrays.items[i];
    unsigned bytes = (unsigned)(array->size * number_size(array->type));
    emitter->arrays[i] =
        allocate(emitter, LLVMArrayType(LLVMInt8TypeInContext(emitter->context), bytes));
    LLVMSetAlignment(emitter->arrays[i], (unsigned)emitter->target->vector_bytes);
  }
}

LLVMValueRef emit_function(const Target *target, LLVMModuleRef module, const char *name,
                           const Routine *routine) {
  LlvmEmitter emitter = {.target = target,
                         .routine = routine,
                         .pool = routine->pool,
                         .context = LLVMGetModuleContext(module),
                         .module = module,
                         .known.arena = routine->pool->arena,
                         .leaves.arena = routine->pool->arena};
  emitter.builder = LLVMCreateBuilderInContext(emitter.context);
  declare_function(&emitter, name);
  emitter.call = LLVMGetParam(emitter.function, 0);
  LLVMPositionBuilderAtEnd(emitter.builder, new_block(&emitter, "entry"));
  find_arrays(&emitter);
  emit_block(&emitter, &routine->body);
  LLVMBuildRetVoid(emitter.builder);
  LLVMDisposeBuilder(emitter.builder);
  return emitter.function;
}
