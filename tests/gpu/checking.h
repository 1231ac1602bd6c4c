// Runs a sample on the GPU, against the interpreter.
#pragma once

#include "runtime/device/gpu/gpu.h"
#include "tests/gpu/setting.h"

typedef struct {
  TargetOptions code;
  GpuOptions device;
  int orders; // of blocks and threads, to try beyond the first
} Variant;

void check_on(const TfccProgram *program, Trials *trials, Variant variant, const char *name);
// Compiles the sample first, and destroys it afterwards.
void check(Sample *sample, int64_t rows, const char *name, Variant variant);
// The first `usual_count` seeds, or those of TFCC_SEEDS. Every third has its products tiled.
void check_random(Sample *(*make)(int seed), const char *name, int usual_count, int64_t rows);
