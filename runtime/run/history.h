// The loss and the metrics of every finished epoch.
#pragma once

#include "runtime/program.h"
#include "runtime/support/error.h"
#include "runtime/support/heap.h"

#define VALIDATION_PREFIX "val_"

static inline bool watches_validation(const TfccWatch *watch) {
  return watch->monitor &&
         strncmp(watch->monitor, VALIDATION_PREFIX, strlen(VALIDATION_PREFIX)) == 0;
}

typedef struct {
  char *name;     // "val_accuracy"
  bool held_out;  // measured on the validation rows
  double *values; // by epoch
} Series;

typedef struct {
  Series *series;
  int count;
  int64_t epochs, capacity;
  NumberType type;            // in which the values were computed
  const TfccTraining *stages; // if they have names, and then the first series holds their numbers
  int stage_count;
} History;

// The values of all stages' reports on the training rows, then on the validation rows, then the
// learning rate.
History history_create(const TfccProgram *program, bool validated);
// One with the same series and no epochs.
History history_like(const History *history);
void history_free(History *history);

// New epochs start as NaN.
void history_resize(History *history, int64_t epochs);
// Copies the epochs that `behind` lacks.
void history_catch_up(History *behind, const History *ahead);
const Series *history_find(const History *history, const char *name); // or NULL

// The name in the report.
static inline const char *series_output(const Series *series) {
  return series->name + (series->held_out ? strlen(VALIDATION_PREFIX) : 0);
}
// Whether the series has a figure for that epoch, which the stage's number is not.
bool history_has(const History *history, const Series *series, int64_t epoch);
// NULL if the stages have no names.
const char *history_stage(const History *history, int64_t epoch);

// The text of history.csv. It is kept, so that each save formats only the new epochs.
typedef struct {
  HeapText text;
  int64_t epochs;
} HistoryTable;

// The table starts zeroed, and stays in place until it is freed.
bool history_table_write(HistoryTable *table, const History *history, const char *path,
                         Error *error);
void history_table_free(HistoryTable *table);
