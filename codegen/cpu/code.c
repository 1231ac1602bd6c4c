#include "codegen/cpu/code.h"

#include "codegen/build/parallel.h"
#include "codegen/kernel/print.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

// Small enough to share among cores, and large enough to pay for setting LLVM up.
enum { UNIT_CHARACTERS = 55000 }; // of its routines' text: about 2,500 instructions

typedef struct {
  const char *symbol;
  const Routine *routine;
} NamedRoutine;

struct CodeUnit {
  const Target *target;
  size_t characters;
  LIST(NamedRoutine) unwritten;
  Arena *arena; // its own, since units are written and compiled side by side
  LlvmUnit *llvm;
  Blob blob;
};

// "dense_1_forward_" and the hash, so that a profiler's report can be read.
static const char *function_name(Arena *arena, const char *kernel_name, uint64_t hash) {
  char *name = arena_format(arena, "tfcc_%.60s_%016" PRIx64, kernel_name, hash);
  for (char *at = name; *at; at++)
    if (!isascii(*at) || !isalnum(*at)) *at = '_';
  return name;
}

// Writing a routine adds to its pool, so one thread must write all that share it.
static bool shares_pool(const CodeUnit *unit, const Routine *routine) {
  int count = unit->unwritten.count;
  return count && unit->unwritten.items[count - 1].routine->pool == routine->pool;
}

static CodeUnit *open_unit(CpuCode *code, const Routine *routine, const Target *target) {
  CodeUnit *last = code->units.count ? code->units.items[code->units.count - 1] : NULL;
  if (last && last->target->name == target->name &&
      (last->characters < UNIT_CHARACTERS || shares_pool(last, routine)))
    return last;
  CodeUnit *unit = NEW(code->arena, CodeUnit);
  *unit = (CodeUnit){target, .arena = arena_create()};
  PUSH(code->arena, code->units, unit);
  return unit;
}

const char *cpu_code_text(const Routine *routine, const Target *target) {
  return arena_format(routine->pool->arena, "%s\n%s", target->name, routine_text(routine));
}

const char *cpu_code_add(CpuCode *code, const char *name, const Routine *routine, const char *text,
                         const Target *target) {
  code->functions.arena = code->arena;
  uint64_t seed = code->functions.count;
  void **symbol = table_place(&code->functions, text, strlen(text));
  if (*symbol) return *symbol;
  *symbol = (void *)function_name(code->arena, name, hash_bytes(seed, text, strlen(text)));
  CodeUnit *unit = open_unit(code, routine, target);
  unit->characters += strlen(text);
  PUSH(code->arena, unit->unwritten, (NamedRoutine){*symbol, routine});
  return *symbol;
}

static void write_unit(void *context, int index) {
  CodeUnit *unit = ((CodeUnit **)context)[index];
  if (!unit->llvm) unit->llvm = llvm_unit_create(unit->arena, unit->target);
  for (int i = 0; i < unit->unwritten.count; i++)
    llvm_unit_add(unit->llvm, unit->unwritten.items[i].symbol, unit->unwritten.items[i].routine);
  unit->unwritten.count = 0;
}

void cpu_code_write(CpuCode *code) {
  if (!code->units.count) return;
  run_in_parallel(code->units.count - code->first_unwritten, write_unit,
                  (void *)(code->units.items + code->first_unwritten));
  code->first_unwritten = code->units.count - 1;
}

typedef struct {
  const CpuCode *code;
  UnitForm form;
} Finishing;

static void finish_unit(void *context, int index) {
  const Finishing *finishing = context;
  CodeUnit *unit = finishing->code->units.items[index];
  unit->blob = llvm_unit_finish(unit->llvm, unit->arena, finishing->form);
}

BlobList cpu_code_finish(CpuCode *code, UnitForm form) {
  cpu_code_write(code);
  run_in_parallel(code->units.count, finish_unit, &(Finishing){code, form});
  BlobList blobs = {0};
  for (int i = 0; i < code->units.count; i++) {
    const CodeUnit *unit = code->units.items[i];
    PUSH(code->arena, blobs,
         (Blob){arena_copy(code->arena, unit->blob.bytes, unit->blob.size), unit->blob.size});
    arena_destroy(unit->arena);
  }
  return blobs;
}
