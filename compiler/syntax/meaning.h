// Runs are named after what their model means, so this hash must never change between releases.
#pragma once

#include "compiler/syntax/program.h"
#include "runtime/program.h"

// Hashes the user's declarations that the first model and its training reach, in any order.
// Comments, spacing, the library, and values that the program's flags override are left out.
uint64_t program_meaning(Arena *arena, const Program *program);
// By id: the declarations that are left out of it, although a further model reads them.
const bool *reached_only_by_further_models(Arena *arena, const Program *program);

typedef LIST(TfccConst) ConstList;

// Every const that -D can name.
ConstList program_consts(Arena *arena, const Program *program, const Define *defines,
                         int define_count);
