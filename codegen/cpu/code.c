#include "codegen/cpu/code.h"

#include "codegen/build/parallel.h"
#include "codegen/kernel/print.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

// Small enough to share among cores, and large enough to pay for setting LLVM up.
enum { UNIT_INSTRUCTIONS = 2500 };

// "dense_1_forward_" and the hash, so that a profiler's report can be read.
static const char *function_name(Arena *arena, const char *kernel_name, uint64_t hash) {
  char *name = arena_format(arena, "tfcc_%.60s_%016" PRIx64, kernel_name, hash);
  for (char *at = name; *at; at++)
    if (!isascii(*at) || !isalnum(*at)) *at = '_';
  return name;
}

static LlvmUnit *open_unit(CpuCode *code, const Target *target) {
  if (code->last_target != target->name ||
      llvm_unit_size(code->units.items[code->units.count - 1]) >= UNIT_INSTRUCTIONS)
    PUSH(code->arena, code->units, llvm_unit_create(code->arena, target));
  code->last_target = target->name;
  return code->units.items[code->units.count - 1];
}

const char *cpu_code_add(CpuCode *code, const char *name, const Routine *routine,
                         const Target *target) {
  const char *text =
      arena_format(routine->pool->arena, "%s\n%s", target->name, routine_text(routine));
  code->functions.arena = code->arena;
  uint64_t seed = code->functions.count;
  void **symbol = table_place(&code->functions, text, strlen(text));
  if (!*symbol) {
    *symbol = (void *)function_name(code->arena, name, hash_bytes(seed, text, strlen(text)));
    llvm_unit_add(open_unit(code, target), *symbol, routine);
  }
  return *symbol;
}

typedef struct {
  const CpuCode *code;
  UnitForm form;
  Arena **arenas;
  Blob *blobs;
} Finishing;

static void finish_unit(void *context, int index) {
  Finishing *finishing = context;
  Arena *arena = finishing->arenas[index] = arena_create();
  finishing->blobs[index] =
      llvm_unit_finish(finishing->code->units.items[index], arena, finishing->form);
}

BlobList cpu_code_finish(CpuCode *code, UnitForm form) {
  int count = code->units.count;
  Finishing finishing = {code, form, NEW_ARRAY(code->arena, Arena *, count),
                         NEW_ARRAY(code->arena, Blob, count)};
  run_in_parallel(count, finish_unit, &finishing);
  for (int i = 0; i < count; i++) {
    Blob *blob = &finishing.blobs[i];
    blob->bytes = arena_copy(code->arena, blob->bytes, blob->size);
    arena_destroy(finishing.arenas[i]);
  }
  return (BlobList){finishing.blobs, count, count};
}
