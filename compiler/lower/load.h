// The front end as the driver sees it.
#pragma once

#include "codegen/codegen.h"
#include "compiler/evaluate/model.h"

#include <stdio.h>

// Returns NULL after writing one diagnostic. Everything returned lives in the arena.
Model *model_load(Arena *arena, const char *path, const Define *defines, int define_count,
                  FILE *diagnostics);

// What `tfcc check` prints. `memory` is the need of training, or of prediction in a model that
// has no train block: see codegen_memory_need.
const char *model_summary(Arena *arena, const Model *model, MemoryNeed memory);
