#include "codegen/image/image.h"

#include "ir/support/table.h"

#include <stdlib.h>

typedef const char *NamePointer;
typedef unsigned char RawByte;

// clang-format off
#define TABLE_TYPES(X) \
  X(char) X(RawByte) X(NamePointer) X(TfccProgram) X(TfccPart) X(TfccColumn) X(TfccIndexRange) \
  X(TfccVariable) X(TfccOption) X(TfccConst) X(TfccEntry) X(TfccOutput) X(TfccTraining) \
  X(TfccTarget) X(TfccPlace) X(TfccFeature) X(TfccImage) X(TfccPlan) X(TfccAddress) X(TfccStep) \
  X(TfccKernel) X(TfccExtent) X(TfccFetch) X(TfccMatmul) X(TfccLaunch) X(TfccStage) X(TfccRange) \
  X(TfccVariant) X(TfccBlocks) X(TfccSignature) X(int)
// clang-format on

typedef enum {
#define X(Type) TABLE_##Type,
  TABLE_TYPES(X)
#undef X
} TableType;

static const size_t SIZES[] = {
#define X(Type) sizeof(Type),
    TABLE_TYPES(X)
#undef X
};

// ---- Every member of runtime/program.h that holds a pointer ----

typedef enum { TO_ONE, TO_COUNTED, TO_TERMINATED, TO_SYMBOL, IS_NESTED } PointerKind;
typedef struct {
  PointerKind kind;
  TableType owner, items;
  size_t offset, count_offset, count_size;
} PointerMember;

// clang-format off
#define AT(how, Owner, member, Items) .kind = (how), TABLE_##Owner, TABLE_##Items, offsetof(Owner, member)
#define ONE(Owner, member, Item) {AT(TO_ONE, Owner, member, Item)}
#define ARRAY(Owner, member, Items, count) {AT(TO_COUNTED, Owner, member, Items), offsetof(Owner, count), sizeof(((Owner *)0)->count)}
#define NAMES(Owner, member) {AT(TO_TERMINATED, Owner, member, NamePointer)}
#define STRING(Owner, member) {AT(TO_TERMINATED, Owner, member, char)}

static const PointerMember POINTERS[] = {
    {.kind = TO_TERMINATED, TABLE_NamePointer, TABLE_char},
    STRING(TfccProgram, name), STRING(TfccProgram, version), STRING(TfccProgram, source),
    STRING(TfccProgram, meaning), STRING(TfccProgram, summary),
    STRING(TfccProgram, prediction.digest), STRING(TfccProgram, prediction.inputs_digest),
    NAMES(TfccProgram, prediction.options), NAMES(TfccProgram, prediction.statistics),
    ARRAY(TfccProgram, parts, TfccPart, part_count),
    ARRAY(TfccProgram, columns, TfccColumn, column_count),
    ARRAY(TfccProgram, variables, TfccVariable, variable_count),
    ARRAY(TfccProgram, options, TfccOption, option_count),
    ARRAY(TfccProgram, consts, TfccConst, const_count),
    ARRAY(TfccProgram, entries, TfccEntry, entry_count),
    ARRAY(TfccProgram, cpus, TfccTarget, cpu_count), ARRAY(TfccProgram, gpus, TfccTarget, gpu_count),
    ARRAY(TfccProgram, weights, RawByte, weight_bytes), ONE(TfccProgram, training, TfccTraining),
    ARRAY(TfccProgram, stages, TfccTraining, stage_count),
    ARRAY(TfccProgram, further_models, TfccSignature, further_model_count),
    STRING(TfccSignature, name), STRING(TfccSignature, prefix),
    STRING(TfccTraining, name), STRING(TfccTraining, prefix),
    {AT(TO_SYMBOL, TfccProgram, transport_symbol, char)}, {AT(TO_SYMBOL, TfccProgram, next_variant_symbol, char)},
    STRING(TfccPart, name), STRING(TfccPart, output), NAMES(TfccPart, reads),
    STRING(TfccColumn, tensor.name), ARRAY(TfccColumn, ranges, TfccIndexRange, range_count),
    STRING(TfccColumn, field.from), STRING(TfccColumn, field.format), NAMES(TfccColumn, field.levels),
    STRING(TfccVariable, tensor.name), STRING(TfccOutput, tensor.name), STRING(TfccOption, name),
    STRING(TfccConst, name), STRING(TfccConst, value), STRING(TfccConst, define),
    STRING(TfccEntry, name), ARRAY(TfccEntry, outputs, TfccOutput, output_count),
    STRING(TfccTraining, data), NAMES(TfccTraining, flags), ARRAY(TfccStep, live, TfccRange, live_count),
    STRING(TfccTraining, early_stopping.monitor), STRING(TfccTraining, early_stopping.mode),
    STRING(TfccTraining, plateau.monitor), STRING(TfccTraining, plateau.mode),
    STRING(TfccTarget, name), ONE(TfccTarget, image, TfccImage),
    ARRAY(TfccTarget, places, TfccPlace, place_count), ARRAY(TfccTarget, plans, TfccPlan, plan_count),
    ARRAY(TfccTarget, constants, RawByte, constant_bytes),
    ARRAY(TfccTarget, functions, NamePointer, function_count),
    ARRAY(TfccTarget, registers, int, function_count),
    {AT(TO_TERMINATED, TfccTarget, features, TfccFeature)}, {AT(IS_NESTED, TfccTarget, peak, TfccKernel)},
    STRING(TfccFeature, name), ARRAY(TfccImage, bytes, RawByte, size),
    ARRAY(TfccPlan, steps, TfccStep, step_count), ARRAY(TfccPlan, columns, TfccAddress, column_count),
    ARRAY(TfccPlan, outputs, TfccAddress, output_count),
    {AT(IS_NESTED, TfccStep, kernel, TfccKernel)}, ONE(TfccStep, launch, TfccLaunch),
    STRING(TfccKernel, name), {AT(TO_SYMBOL, TfccKernel, function_symbol, char)},
    ARRAY(TfccKernel, arguments, TfccAddress, argument_count),
    ARRAY(TfccKernel, extents, TfccExtent, argument_count),
    ARRAY(TfccKernel, fetches, TfccFetch, fetch_count),
    ONE(TfccKernel, matmul, TfccMatmul), ONE(TfccKernel, sizes, TfccMatmul),
    ONE(TfccKernel, dense, TfccKernel),
    ARRAY(TfccLaunch, stages, TfccStage, stage_count),
    ARRAY(TfccLaunch, variants, TfccVariant, variant_count),
    ARRAY(TfccVariant, grid, TfccBlocks, grid_count),
    STRING(TfccStage, name), STRING(TfccStage, schedule), ONE(TfccStage, reference, TfccKernel),
};
// clang-format on

// ---- Flattening ----

typedef struct {
  const char *items;
  size_t count, type, offset;
} PlacedArray;

typedef struct {
  Arena *arena;
  ProgramImage image;
  LIST(PlacedArray *) arrays;
  Table placed; // an array that several tables share is written once
} Flattener;

static size_t count_items(const PointerMember *member, const char *owner, const char *items) {
  size_t count = member->kind == TO_ONE, size = SIZES[member->items];
  memcpy(&count, owner + member->count_offset, member->count_size); // little-endian
  for (bool more = member->kind == TO_TERMINATED; more; count++)
    more = size == 1 ? items[count] != '\0' : *(const NamePointer *)&items[count * size] != NULL;
  return count;
}

static size_t place_array(Flattener *flattener, PlacedArray array) {
  void **known = table_place(&flattener->placed, &array, sizeof array);
  if (!*known) {
    size_t alignment = array.type == TABLE_RawByte ? IMAGE_ALIGNMENT : sizeof(int64_t);
    array.offset = (flattener->image.size + alignment - 1) / alignment * alignment;
    flattener->image.size = array.offset + array.count * SIZES[array.type];
    *known = arena_copy(flattener->arena, &array, sizeof array);
    PUSH(flattener->arena, flattener->arrays, *known);
  }
  return ((const PlacedArray *)*known)->offset;
}

static void follow_pointers(Flattener *flattener, PlacedArray array) {
  for (const PointerMember *member = POINTERS; member < POINTERS + COUNT_OF(POINTERS); member++) {
    for (size_t i = 0; member->owner == array.type && i < array.count; i++) {
      const char *owner = array.items + i * SIZES[array.type];
      const char *items = *(const NamePointer *)(owner + member->offset);
      Relocation relocation = {array.offset + i * SIZES[array.type] + member->offset,
                               .symbol = items};
      if (member->kind == IS_NESTED) {
        follow_pointers(flattener,
                        (PlacedArray){owner + member->offset, 1, member->items, relocation.offset});
        continue;
      }
      if (items && member->kind != TO_SYMBOL) {
        relocation.symbol = flattener->image.symbol;
        relocation.addend =
            place_array(flattener, (PlacedArray){items, count_items(member, owner, items),
                                                 .type = member->items});
      }
      if (items) PUSH(flattener->arena, flattener->image.relocations, relocation);
    }
  }
}

// Nothing reads the padding between members, but equal programs should be equal files.
// NOLINTNEXTLINE(readability-non-const-parameter): only GCC has the builtin
static void clear_padding(char *items, PlacedArray array) {
  (void)items, (void)array;
#if __has_builtin(__builtin_clear_padding)
#define X(Type)                                                                                    \
  for (size_t i = 0; array.type == TABLE_##Type && i < array.count; i++)                           \
    __builtin_clear_padding((Type *)items + i);
  TABLE_TYPES(X)
#undef X
#endif
}

static int by_offset(const void *a, const void *b) {
  return ((const Relocation *)a)->offset < ((const Relocation *)b)->offset ? -1 : 1;
}

const char *program_symbol(Arena *arena, int variant) {
  return variant ? arena_format(arena, PROGRAM_SYMBOL "_%d", variant) : PROGRAM_SYMBOL;
}

ProgramImage flatten_program(Arena *arena, const TfccProgram *program) {
  Flattener flattener = {arena, .placed.arena = arena};
  ProgramImage *image = &flattener.image;
  image->symbol = program_symbol(arena, program->variant);
  place_array(&flattener, (PlacedArray){(const char *)program, 1, .type = TABLE_TfccProgram});
  for (int i = 0; i < flattener.arrays.count; i++)
    follow_pointers(&flattener, *flattener.arrays.items[i]);
  image->bytes = arena_allocate(arena, image->size, 1);
  for (int i = 0; i < flattener.arrays.count; i++) {
    PlacedArray array = *flattener.arrays.items[i];
    memcpy(image->bytes + array.offset, array.items, array.count * SIZES[array.type]);
    clear_padding(image->bytes + array.offset, array);
  }
  qsort(image->relocations.items, (size_t)image->relocations.count, sizeof(Relocation), by_offset);
  return *image;
}
