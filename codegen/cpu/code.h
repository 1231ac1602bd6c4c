// The machine code of a program's kernels. Equal kernels are compiled once.
#pragma once

#include "codegen/cpu/llvm/llvm.h"

typedef struct {
  Arena *arena;
  Table functions; // their names, by their text
  LIST(LlvmUnit *) units;
  const char *last_target;
} CpuCode;

typedef LIST(Blob) BlobList;

// Returns the function's symbol. Keeps nothing of the routine, so its arena may end.
const char *cpu_code_add(CpuCode *code, const char *name, const Routine *routine,
                         const Target *target);
// One blob for each unit, compiled on all cores.
BlobList cpu_code_finish(CpuCode *code, UnitForm form);
