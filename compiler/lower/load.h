// The front end as the driver sees it.
#pragma once

#include "codegen/codegen.h"
#include "compiler/evaluate/model.h"

#include <stdio.h>

// Returns NULL after writing one diagnostic. Everything returned lives in the arena.
Model *model_load(Arena *arena, const char *path, const Define *defines, int define_count,
                  FILE *diagnostics);
// The same for `text`, if it is not NULL, in place of what the file holds.
Model *model_load_text(Diagnostics *diagnostics, const char *path, const char *text,
                       const Define *defines, int count);

// What `tfcc check` prints. `memory` is the need of training, or of prediction in a model that
// has no train block: see codegen_memory_need.
const char *model_summary(Arena *arena, const Model *model, MemoryNeed memory);
