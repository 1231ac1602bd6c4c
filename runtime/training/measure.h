// A pass over all rows that only adds to the totals: an evaluation or a preparation.
#pragma once

#include "runtime/engine/engine.h"
#include "runtime/support/console.h"
#include "runtime/training/stop.h"

typedef struct {
  Engine *engine;
  Console *console;
  Stopper *stopper; // or NULL; if it has a reason afterwards, the pass was cut short
  int64_t batch_size;
} Measurer;

// Runs the entries that come before training. A state that came with `weights`, which may be NULL,
// keeps its value.
bool measure_preparations(const Measurer *measurer, const Rows *rows, const Variables *weights,
                          Error *error);
// Leaves the loss and the metrics in the engine's report.
bool measure_metrics(const Measurer *measurer, const Rows *rows, const char *label, Error *error);
// The same for figures that no checkpoint vouches for: it also makes sure that the data is
// unchanged.
bool measure_result(const Measurer *measurer, const Rows *rows, const char *label, Error *error);
// Leaves in their variables the pictures that `show` makes of the first row.
bool measure_pictures(Engine *engine, const Rows *rows, Error *error);
