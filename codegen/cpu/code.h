// The machine code of a program's kernels. Equal kernels are compiled once.
#pragma once

#include "codegen/cpu/llvm/llvm.h"

typedef struct CodeUnit CodeUnit;
typedef struct {
  Arena *arena;
  Table functions; // their names, by their text
  LIST(CodeUnit *) units;
  int first_unwritten; // of the units
} CpuCode;

typedef LIST(Blob) BlobList;

// What tells a routine from all others. Any thread may ask for it.
const char *cpu_code_text(const Routine *routine, const Target *target);
// Returns the function's symbol. The routine must last until the next cpu_code_write.
const char *cpu_code_add(CpuCode *code, const char *name, const Routine *routine, const char *text,
                         const Target *target);
// Translates the routines that were added into LLVM's IR, on all cores.
void cpu_code_write(CpuCode *code);
// One blob for each unit, compiled on all cores.
BlobList cpu_code_finish(CpuCode *code, UnitForm form);
