// A program on a device, with the run-time numbers that its kernels read. Programs and libraries
// share it, so nothing here exits or prints.
#pragma once

#include "runtime/engine/variables.h"
#include "runtime/ranks/ranks.h"

// What the report entry gives besides the loss and the metrics.
#define LEARNING_RATE "learning_rate"

typedef struct {
  const TfccProgram *program;
  Device *device;
  const Ranks *ranks;
  TfccSetting *settings;
  int stage;           // whose entries it runs; at first the last
  int model;           // whose columns the rows of a pass have; at first 0
  double *report;      // by output of the stage's report entry, as engine_report left it
  double pass_seconds; // of the latest engine_advance
  void **report_places;
  void *zeros;          // as large as any total
  const void **columns; // this and the next have room for the columns of all models
  int64_t *strides;
} Engine;

// Takes over the device, and starts with the model's own options and seed. Close it either way.
// `ranks` may be NULL if no sweep will run.
bool engine_open(Engine *engine, const TfccProgram *program, Device *device, const Ranks *ranks,
                 Error *error);
void engine_close(Engine *engine); // takes a zeroed one
// Makes `step` and `epoch` what they were at the end of so much training.
void engine_set_progress(Engine *engine, int64_t epochs, int64_t steps);

// The stage's entry of that name, or -1.
int engine_entry(const Engine *engine, const char *name);

// Every entry runs through this call, which supplies the settings and counts the training steps.
// It fails if an index or a sum of integers was out of range.
bool engine_pass(Engine *engine, Pass pass, Error *error);
// Both give first values, from `given` where it has one. It may be NULL. The first gives them to
// the weights, and the second then to the stage's optimizers.
bool engine_initialize(Engine *engine, const Variables *given, Error *error);
bool engine_begin_stage(Engine *engine, const Variables *given, Error *error);
// Replaces weights by their moving averages, where the stage has any.
bool engine_end_stage(Engine *engine, Error *error);
// Sets `failed` to the message of a check on the options that does not hold, or to NULL.
bool engine_check_options(Engine *engine, const char **failed, Error *error);
bool engine_clear_totals(Engine *engine, Error *error);
bool engine_report(Engine *engine, Error *error);
const TfccEntry *engine_report_entry(const Engine *engine);
// The place of a value in a report, or -1.
int report_find(const TfccEntry *report, const char *name);

// The first column that a loss takes as it is, or -1.
int first_direct_target(const TfccProgram *program);

// A walk over rows in passes of about 50 ms. That is long enough to hide the cost of a call, and
// short enough to answer a signal. Passes end between batches, so their length changes no result.
typedef struct {
  Pass pass;       // the latest; the next begins at its end
  int64_t batches; // in the next one
  bool is_fed;     // the rows' feed reads ahead for it; clear it after a change of order or place
} Sweep;

Sweep sweep_from(const Engine *engine, int entry, const Rows *rows, int64_t batch_size,
                 int64_t first);
// Runs the next pass, which ends at row `end` or before.
bool engine_advance(Engine *engine, Sweep *sweep, int64_t end, Error *error);

// Host memory for the outputs of an entry.
typedef struct {
  void **values;
  HostBuffer storage;
} Outputs;

int64_t outputs_row_bytes(const TfccEntry *entry);
bool outputs_allocate(Outputs *outputs, const TfccEntry *entry, int64_t rows, Error *error);
void outputs_free(Outputs *outputs); // takes a zeroed one
