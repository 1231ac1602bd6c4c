// What the writers of each format share.
#pragma once

#include "runtime/data/predictions/predictions.h"
#include "runtime/support/tensor.h"

typedef struct {
  bool (*begin)(Predictions *predictions, Error *error);
  bool (*add)(Predictions *predictions, void *const *outputs, int64_t rows, Error *error);
  bool (*end)(Predictions *predictions, Error *error); // or NULL; before the files are committed
  void (*release)(Predictions *predictions);           // or NULL; after either end
} PredictionWriter;

struct Predictions {
  PredictionRequest request; // its captions are never NULL
  const TfccEntry *entry;
  const PredictionWriter *writer;
  int64_t done; // rows
  Replacement *files;
  int file_count;
  json_t *schema;
  const json_t *classes; // NULL unless the first output scores them
  void *state;           // the writer's; freed with the rest
};

extern const PredictionWriter TABLE_WRITER, NPY_WRITER, NPZ_WRITER, NETCDF_WRITER, PNG_WRITER;

// NULL on failure.
FILE *predictions_begin_file(Predictions *predictions, const char *path, Error *error);

// An output that ignores the inputs has one value, which stands for every row.
static inline const void *output_row(const TfccOutput *output, const void *values, int64_t row) {
  return (const char *)values + (output->batched ? row * tensor_bytes(&output->tensor) : 0);
}

// The shape of so many rows of it.
Array output_form(const TfccOutput *output, int64_t rows);
// The place of the highest of `count` scores.
int64_t best_score(NumberType type, const void *scores, int64_t count);
// With classes: the one that the first output's scores choose.
const char *predicted_class(const Predictions *predictions, const void *scores);
// A name that no other array of the file has, and that its format allows. `taken` keeps it.
const char *fresh_array_name(json_t *taken, const char *name);
