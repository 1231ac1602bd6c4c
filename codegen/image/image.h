// A TfccProgram and all that it points to as one block of bytes, ready for an object file.
#pragma once

#include "ir/support/arena.h"
#include "runtime/program.h"

#define PROGRAM_SYMBOL "tfcc_program"
enum { IMAGE_ALIGNMENT = 256 };

// The linker makes the pointer at `offset` the address of the symbol, plus the addend.
typedef struct {
  size_t offset;
  const char *symbol;
  size_t addend;
} Relocation;

typedef struct {
  const char *symbol;
  char *bytes;
  size_t size;
  LIST(Relocation) relocations; // by rising offset
} ProgramImage;

const char *program_symbol(Arena *arena, int variant);
ProgramImage flatten_program(Arena *arena, const TfccProgram *program);
