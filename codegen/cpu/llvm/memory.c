// Loads and stores. A load of neighbouring elements always takes a whole vector, which the slack
// after every space allows. A store touches only the lanes that hold a value.
#include "codegen/cpu/llvm/emitter.h"
#include "codegen/kernel/index.h"
#include "codegen/kernel/substitute.h"
#include "ir/support/invariant.h"

enum { ZERO_BYTES = 64 };

// What an access moves: one element, or a whole vector.
static LLVMTypeRef stored_type(const LlvmEmitter *emitter, const Expr *access) {
  LLVMTypeRef element = llvm_number_type(emitter, access->array->type);
  return access->lanes ? LLVMVectorType(element, (unsigned)emitter->routine->lanes) : element;
}

// Between the type of an array's elements and the type of arithmetic, in either direction.
static LLVMValueRef converted(LlvmEmitter *emitter, const KernelArray *array, LLVMValueRef value,
                              LLVMTypeRef type) {
  NumberKind kind = number_traits(array->type)->kind;
  if (array->type == NUMBER_BF16) return widen_bf16(emitter, value, type);
  return kind == KIND_FLOAT
             ? LLVMBuildFPCast(emitter->builder, value, type, "")
             : LLVMBuildIntCast2(emitter->builder, value, type, kind == KIND_SIGNED, "");
}

static LLVMValueRef mark_invariant(const LlvmEmitter *emitter, LLVMValueRef load) {
  static const char kind[] = "invariant.load";
  LLVMContextRef context = emitter->context;
  LLVMSetMetadata(load, LLVMGetMDKindIDInContext(context, kind, sizeof kind - 1),
                  LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, NULL, 0)));
  return load;
}

LLVMValueRef load_member(LlvmEmitter *emitter, LLVMValueRef base, size_t offset, LLVMTypeRef type) {
  LLVMValueRef bytes = whole_number(emitter, 64, (int64_t)offset);
  LLVMValueRef address =
      LLVMBuildGEP2(emitter->builder, LLVMInt8TypeInContext(emitter->context), base, &bytes, 1, "");
  return mark_invariant(emitter, LLVMBuildLoad2(emitter->builder, type, address, ""));
}

// The constant is added last, so that the accesses of a tile share one register.
LLVMValueRef element_address(LlvmEmitter *emitter, const KernelArray *array, const Expr *position) {
  LLVMValueRef address =
      (array->kind == ARRAY_ARGUMENT ? emitter->arguments : emitter->arrays)[array->index];
  int64_t constant = position->op == EXPR_SUM ? position->constant : 0;
  LLVMValueRef steps[] = {emit_value(emitter, index_offset(emitter->pool, position, -constant)),
                          whole_number(emitter, 64, constant)};
  for (int i = 0; i < 2; i++)
    if (!LLVMIsNull(steps[i]))
      address = LLVMBuildGEP2(emitter->builder, llvm_number_type(emitter, array->type), address,
                              &steps[i], 1, "");
  return address;
}

// The expression's value in one lane. Whatever crosses lanes takes its operand from another.
static const Expr *in_lane(Pool *pool, const Expr *expr, int lane, int most_lanes) {
  Substitution substitution = {.pool = pool};
  for (int lanes = 1; lanes <= most_lanes; lanes++)
    substitution_add(&substitution, expr_lane(pool, lanes), expr_index(pool, lane));
  ExprList all = expr_order(pool, &expr, 1);
  for (int i = 0; i < all.count; i++) {
    const Expr *part = all.items[i];
    if (part->op != EXPR_BUTTERFLY && part->op != EXPR_FIRST_LANE) continue;
    int from = part->op == EXPR_BUTTERFLY ? lane ^ (int)part->constant : 0;
    substitution_add(&substitution, part, in_lane(pool, part->operands[0], from, most_lanes));
  }
  return substitute(&substitution, expr);
}

// The position of the first lane if the others follow it at this stride, or else NULL.
static const Expr *start_of_lanes(Pool *pool, const Expr *position, int64_t stride) {
  if (!position->lanes) return NULL;
  const Expr *start = index_add_multiple(pool, position, -stride, expr_lane(pool, position->lanes));
  return start->lanes ? NULL : start;
}

static LLVMValueRef zeros(const LlvmEmitter *emitter) {
  LLVMValueRef global = LLVMGetNamedGlobal(emitter->module, "zeros");
  if (global) return global;
  LLVMTypeRef type = LLVMArrayType(LLVMInt8TypeInContext(emitter->context), ZERO_BYTES);
  global = LLVMAddGlobal(emitter->module, type, "zeros");
  // Not a constant, or LLVM would turn the choice of an address back into a branch.
  LLVMSetInitializer(global, LLVMConstNull(type));
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  LLVMSetAlignment(global, ZERO_BYTES);
  return global;
}

// Where the guard fails, it reads zeros from elsewhere.
static LLVMValueRef guarded_address(LlvmEmitter *emitter, const KernelArray *array,
                                    const Expr *start, const Expr *guard) {
  LLVMValueRef address = element_address(emitter, array, start);
  if (expr_is(guard, true)) return address;
  return LLVMBuildSelect(emitter->builder, emit_value(emitter, guard), address, zeros(emitter), "");
}

static LLVMValueRef load_whole(LlvmEmitter *emitter, const KernelArray *array, const Expr *start,
                               const Expr *guard, LLVMTypeRef type) {
  LLVMValueRef address = guarded_address(emitter, array, start, guard);
  LLVMValueRef value = LLVMBuildLoad2(emitter->builder, type, address, "");
  LLVMSetAlignment(value, (unsigned)number_size(array->type));
  return array->written ? value : mark_invariant(emitter, value);
}

// The conditions of a guard that differ from lane to lane, or else those that do not.
static const Expr *part_of_guard(Pool *pool, const Expr *guard, bool by_lane) {
  if (guard->op == EXPR_AND && guard->lanes)
    return expr_binary(pool, EXPR_AND, part_of_guard(pool, guard->operands[0], by_lane),
                       part_of_guard(pool, guard->operands[1], by_lane));
  return (guard->lanes != 0) == by_lane ? guard : expr_bool(pool, true);
}

// The mask holds only what differs by lane, so it is mostly a constant. LLVM 19 would otherwise
// read a half whose mask it finds to be empty only after splitting the vector.
static LLVMValueRef load_masked(LlvmEmitter *emitter, const Expr *load, const Expr *start) {
  Pool *pool = emitter->pool;
  const Expr *is_used = expr_binary(pool, EXPR_LESS, expr_lane(pool, emitter->routine->lanes),
                                    expr_index(pool, load->lanes));
  const Expr *guard = expr_binary(pool, EXPR_AND, load->operands[1], is_used);
  LLVMValueRef address =
      guarded_address(emitter, load->array, start, part_of_guard(pool, guard, false));
  LLVMTypeRef types[] = {stored_type(emitter, load), LLVMTypeOf(address)};
  LLVMValueRef mask = emit_value(emitter, part_of_guard(pool, guard, true));
  LLVMValueRef arguments[] = {address, whole_number(emitter, 32, number_size(load->array->type)),
                              mask, LLVMConstNull(types[0])};
  return call_intrinsic(emitter, "llvm.masked.load", types, 2, arguments, 4);
}

static LLVMValueRef load_lane_by_lane(LlvmEmitter *emitter, const Expr *load) {
  LLVMValueRef vector = LLVMConstNull(type_of(emitter, load));
  for (int lane = 0; lane < load->lanes; lane++) {
    const Expr *element = in_lane(emitter->pool, load, lane, emitter->routine->lanes);
    vector = LLVMBuildInsertElement(emitter->builder, vector, emit_value(emitter, element),
                                    whole_number(emitter, 32, lane), "");
  }
  return vector;
}

LLVMValueRef emit_load(LlvmEmitter *emitter, const Expr *load) {
  const KernelArray *array = load->array;
  const Expr *guard = load->operands[1];
  const Expr *start =
      load->lanes ? start_of_lanes(emitter->pool, load->operands[0], 1) : load->operands[0];
  bool has_masks = number_size(array->type) >= 4; // AVX masks no narrower elements
  if (!start || (guard->lanes && !has_masks)) return load_lane_by_lane(emitter, load);
  LLVMValueRef elements =
      guard->lanes ? load_masked(emitter, load, start)
                   : load_whole(emitter, array, start, guard, stored_type(emitter, load));
  return converted(emitter, array, elements, type_of(emitter, load));
}

static void store_whole(LlvmEmitter *emitter, const KernelArray *array, const Expr *start,
                        LLVMValueRef value) {
  LLVMValueRef store =
      LLVMBuildStore(emitter->builder, value, element_address(emitter, array, start));
  LLVMSetAlignment(store, (unsigned)number_size(array->type));
}

// Each lane fills one half of a pair. The other half may be another thread's.
static void store_halves(LlvmEmitter *emitter, const Expr *place, const Expr *start,
                         LLVMValueRef value) {
  int lanes = emitter->routine->lanes;
  LLVMValueRef *mask = NEW_ARRAY(emitter->pool->arena, LLVMValueRef, 2 * lanes);
  for (int i = 0; i < 2 * lanes; i++)
    mask[i] = whole_number(emitter, 1, i % 2 == 0 && i / 2 < place->lanes);
  LLVMValueRef address = element_address(emitter, place->array, start);
  LLVMTypeRef words = LLVMVectorType(llvm_number_type(emitter, NUMBER_I32), (unsigned)lanes);
  LLVMTypeRef types[] = {
      LLVMVectorType(llvm_number_type(emitter, NUMBER_BF16), 2 * (unsigned)lanes),
      LLVMTypeOf(address)};
  value = LLVMBuildBitCast(emitter->builder, LLVMBuildZExt(emitter->builder, value, words, ""),
                           types[0], "");
  LLVMValueRef arguments[] = {value, address, whole_number(emitter, 32, 2),
                              LLVMConstVector(mask, 2 * (unsigned)lanes)};
  call_intrinsic(emitter, "llvm.masked.store", types, 2, arguments, 4);
}

void emit_store(LlvmEmitter *emitter, const Expr *place, LLVMValueRef value) {
  LLVMBuilderRef builder = emitter->builder;
  const KernelArray *array = place->array;
  const Expr *position = place->operands[0];
  INVARIANT(expr_is(place->operands[1], true));
  bool is_packed = array->type == NUMBER_BF16;
  value = is_packed ? bf16_bits(emitter, value)
                    : converted(emitter, array, value, stored_type(emitter, place));
  const Expr *first_half = is_packed ? start_of_lanes(emitter->pool, position, 2) : NULL;
  if (first_half) {
    store_halves(emitter, place, first_half, value);
    return;
  }
  const Expr *start = place->lanes ? start_of_lanes(emitter->pool, position, 1) : position;
  if (start && place->lanes && place->lanes < emitter->routine->lanes)
    value =
        LLVMBuildShuffleVector(builder, value, value, lane_numbers(emitter, place->lanes, 0), "");
  if (start) store_whole(emitter, array, start, value);
  for (int lane = 0; !start && lane < place->lanes; lane++)
    store_whole(emitter, array, in_lane(emitter->pool, position, lane, emitter->routine->lanes),
                LLVMBuildExtractElement(builder, value, whole_number(emitter, 32, lane), ""));
}

void emit_prefetch(LlvmEmitter *emitter, const Expr *load) {
  enum { TO_READ = 0, SECOND_CACHE = 2, DATA = 1 };
  const Expr *start = in_lane(emitter->pool, load->operands[0], 0, emitter->routine->lanes);
  LLVMValueRef arguments[] = {
      element_address(emitter, load->array, start), whole_number(emitter, 32, TO_READ),
      whole_number(emitter, 32, SECOND_CACHE), whole_number(emitter, 32, DATA)};
  LLVMTypeRef pointer = LLVMTypeOf(arguments[0]);
  call_intrinsic(emitter, "llvm.prefetch", &pointer, 1, arguments, 4);
}
