// Files of small programs that hold their own expectations. A line `#### name` starts each.
#pragma once

#include "compiler/pipeline.h"
#include "tests/support/sandbox.h"

typedef struct {
  const char *name, *source;
  Arena *arena;
  Model *model; // NULL if the program was refused
  const char *diagnostic;
} Case;

// Writes the source to case.model in the current folder, and loads it. A model is also verified.
Case case_load(const char *name, const char *source);
void case_release(Case *loaded);

// Loads and checks each program of a file under tests/compiler.
void for_each_case(const char *file, void check(const Case *loaded));

// The rest of the line after the next `marker` from *cursor on, or NULL. Moves the cursor there.
const char *next_expectation(const Case *loaded, const char **cursor, const char *marker);
