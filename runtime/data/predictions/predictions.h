// Writing a model's outputs as they are computed. A file appears only when it is whole.
#pragma once

#include "runtime/data/predictions/captions.h"
#include "runtime/formats/file.h"

#define DEVIATION_SUFFIX "_stddev"

typedef struct Predictions Predictions;

// All must outlive the writing.
typedef struct {
  // Ends in .csv, .tsv, .npy, .npz or .nc; or is a folder for PNG files; or is NULL for CSV on
  // standard output. With .npy, several outputs go to FILE_1.npy, FILE_2.npy and so on.
  const char *path;
  const TfccEntry *entry;
  int64_t rows;
  const char *schema; // see dataset.h; with it, targets have their names and classes their text
  const Captions *captions; // or NULL
  const TfccColumn *target; // the first that a loss takes as it is, or NULL
  bool has_deviations;      // the second half of the outputs are those of the first
} PredictionRequest;

// The file in which an output ends up.
Path predictions_path(const char *path, const TfccEntry *entry, int output);
bool predictions_are_pictures(const char *path);
// Whether that format has a place for times and grids even where nothing is forecast.
bool predictions_take_grids(const char *path);

// NULL on failure.
Predictions *predictions_open(PredictionRequest request, Error *error);
// The next `rows` rows. `outputs` is laid out as Pass.outputs is.
bool predictions_add(Predictions *predictions, void *const *outputs, int64_t rows, Error *error);

// Either ends the writing and frees `predictions`.
bool predictions_commit(Predictions *predictions, Error *error);
void predictions_abandon(Predictions *predictions);
