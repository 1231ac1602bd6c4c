// The logged figure by which trials and runs are ranked.
#pragma once

#include "runtime/program.h"
#include "runtime/support/error.h"

typedef struct {
  const char *name;   // "val_accuracy"
  const char *output; // of a report: "accuracy"
  TfccBetter better;
} Monitor;

// `text` is a name, or "max:" or "min:" and a name. Without either, the model says which is better.
Monitor monitor_read(const TfccProgram *program, const char *text);
// Fails if nothing says so.
bool monitor_check(Monitor monitor, Error *error);
