// The whole compiler, from a model's text to object files. docs/compiler.md has the picture.
#pragma once

#include "codegen/gpu/gpu.h"
#include "compiler/lower/load.h"

// Returns NULL after writing one diagnostic. `text`, if not NULL, stands for what the file holds.
// Everything returned lives in the arena.
Model *model_load_text(Diagnostics *diagnostics, const char *path, const char *text,
                       const Define *defines, int count, NumberType real);
// The same for a file.
Model *model_load(Arena *arena, const char *path, const Define *defines, int define_count,
                  NumberType real, FILE *diagnostics);

const Plan *plan_for(const Module *module, const Target *target);
// Plans the module for each of the build's GPUs, and writes its CUDA.
bool plan_for_gpus(const Module *module, GpuBuild *build, Error *error);

// Completes the program, and returns the objects that define its program_symbol. With no code
// for the GPUs, the error says why; and if the user named them, there are no objects either.
BlobList compile_module(const Module *module, const Targets *targets, TfccProgram program,
                        Error *error);
