// Runs a model's entries in the interpreter, in the order that a generated program does.
#pragma once

#include "compiler/pipeline.h"

typedef struct {
  Arena *arena;
  const Model *model;
  int64_t rows, batch_size;
  double **columns; // zeros at first, for the test to fill
  double **variables;
  double *settings;
} Machine;

// With every variable at its first value.
Machine machine_start(Arena *arena, const Model *model, int64_t rows);

// Runs the entry on all rows at once, and returns its outputs.
double **machine_run(Machine *machine, const char *name);
// Zeroes the totals, and runs the entry on each batch in order.
void machine_pass(Machine *machine, const char *name);
// All passes of `data_mean`.
void machine_prepare(Machine *machine);
// All epochs of all stages.
void machine_train(Machine *machine);

// Its place in the module, or -1.
int machine_variable(const Machine *machine, const char *name);
