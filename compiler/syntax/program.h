// A model file with everything that it refers to: its imports, the -D values and the library.
#pragma once

#include "compiler/syntax/tree.h"

// `-D name=value`. The value is an expression of the language, or else a bare string.
typedef struct {
  const char *name, *value;
} Define;

typedef struct {
  Unit *main, *library;
  LIST(Declaration *) declarations; // by id
} Program;

// `text` stands in for the file at `path`, unless it is NULL.
// Every name in the result is bound somewhere, also in code that will never be evaluated.
Program program_load(Diagnostics *diagnostics, const char *path, const char *text,
                     const Define *defines, int define_count);

int parameter_named(const Declaration *def, const char *name); // its index, or -1

// The library alone, for the signatures of its defs.
const Unit *library_load(Arena *arena);

// The global that a name means in the unit, or NULL.
const Declaration *program_find(const Program *program, const Unit *unit, const char *name);
void program_offer_names(const Program *program, const Unit *unit, Suggestion *suggestion);

// Train keys that are defaults for the flags by which data is read.
#define DATA_FLAG_KEYS                                                                             \
  "header", "decimal", "missing", "missing_values", "time", "groups", "stride", "validation_by",   \
      "validation_from", "test_from", "examples"

// The value that a train block itself gives to a key, or NULL.
const Expression *written_key(const Declaration *stage, const char *key);
// The stage or the latest before it that gives the key, or NULL.
const Declaration *stage_with_key(const Declaration *stage, const char *key);
