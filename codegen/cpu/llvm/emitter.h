// What the files that translate a routine into LLVM's IR share.
//
// An expression with lanes is always a whole vector, whose other lanes hold anything. A single
// index is an i64, and a vector of them is as narrow as its range allows.
#pragma once

#include "codegen/cpu/llvm/llvm.h"

#include <llvm-c/Core.h>

// An emitted value. It may be used again while the emitter's count of blocks is `stamp`, or if it
// `changes`, its count of statements.
typedef struct {
  LLVMValueRef value;
  int stamp;
  bool changes; // it depends on a register or on memory that the routine writes
} CachedValue;

typedef struct {
  const Target *target;
  const Routine *routine;
  Pool *pool;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMBuilderRef builder;
  LLVMValueRef function, call, settings;
  LLVMValueRef *arguments, *arrays;
  Table known;  // by expression id
  Table leaves; // by id: a variable's value, or a register's place on the stack
  int block_stamp, statement_stamp;
} LlvmEmitter;

// statements.c
LLVMValueRef emit_function(const Target *target, LLVMModuleRef module, const char *name,
                           const Routine *routine);
void add_attribute(LLVMValueRef function, const char *name, const char *value); // or NULL
// An empty function for the emitter's processor.
LLVMValueRef add_function(const LlvmEmitter *emitter, const char *name, LLVMTypeRef type);
LLVMValueRef register_place(LlvmEmitter *emitter, const Expr *expr);

// values.c
LLVMValueRef emit_value(LlvmEmitter *emitter, const Expr *expr);
// The value as a vector if `wide`, whether or not it has lanes.
LLVMValueRef emit_as(LlvmEmitter *emitter, const Expr *expr, bool wide);
LLVMTypeRef llvm_number_type(const LlvmEmitter *emitter, NumberType type);
LLVMTypeRef type_of(const LlvmEmitter *emitter, const Expr *expr);
LLVMValueRef whole_number(const LlvmEmitter *emitter, unsigned bits, int64_t number);
// A constant vector whose lane i holds i xor `flipped`.
LLVMValueRef lane_numbers(const LlvmEmitter *emitter, int lanes, int flipped);
LLVMValueRef call_intrinsic(LlvmEmitter *emitter, const char *name, LLVMTypeRef *overloads,
                            int overload_count, LLVMValueRef *arguments, int argument_count);

// bf16.c
LLVMValueRef emit_bf16(LlvmEmitter *emitter, const Expr *expr);
void emit_matrix(LlvmEmitter *emitter, const Statement *statement);
// From 16-bit integers to the reals of that type, and from narrowed reals back.
LLVMValueRef widen_bf16(LlvmEmitter *emitter, LLVMValueRef halves, LLVMTypeRef type);
LLVMValueRef bf16_bits(LlvmEmitter *emitter, LLVMValueRef narrowed);

// data.c
void emit_image(Arena *arena, LLVMModuleRef module, const ProgramImage *image);

// fallback.c
LLVMValueRef emit_fallback(LlvmEmitter *emitter, const Expr *fallback);

// memory.c
LLVMValueRef element_address(LlvmEmitter *emitter, const KernelArray *array, const Expr *position);
LLVMValueRef emit_load(LlvmEmitter *emitter, const Expr *load);
void emit_store(LlvmEmitter *emitter, const Expr *place, LLVMValueRef value);
void emit_prefetch(LlvmEmitter *emitter, const Expr *load);
// A member of a structure that nothing changes while the routine runs.
LLVMValueRef load_member(LlvmEmitter *emitter, LLVMValueRef base, size_t offset, LLVMTypeRef type);
