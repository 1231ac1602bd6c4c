// Runs a sample's module on any device, and compares what it computes with the interpreter.
// Tests that use it run IN_SANDBOX.
#pragma once

#include "codegen/target/targets.h"
#include "runtime/device/device.h"
#include "tests/backend/cases/sample.h"

// Passes through the entries that take rows, with the results that they must give: over
// one row, over a prime number of them, and over `most_rows` with a last batch of one row.
typedef struct Trials Trials;
Trials *trials_create(Sample *sample, int64_t most_rows);

// Compiles the module, and loads it for as long as the test runs.
const TfccProgram *load_program(Sample *sample, const TargetOptions *options);

typedef enum {
  MATCH_INTERPRETER,
  MATCH_LAST_RUN_TOO, // bit for bit
} Match;

// Fails the test, with `label` in the message, for each tensor that is wrong.
void trials_run(Trials *trials, Device *device, Match match, const char *label);
