// What a command asks of the readers of data.
#pragma once

#include "runtime/program.h"

#include <stdio.h>

typedef enum {
  SPLIT_TRAIN, // the training split, or the only one
  SPLIT_TEST,  // the test split, or the only one
} Split;

typedef enum { HEADER_AUTO, HEADER_PRESENT, HEADER_ABSENT } HeaderChoice;

typedef struct {
  const TfccColumn *columns; // these and the strings must outlive the data set
  int column_count;
  bool without_targets; // for predictions: targets need not exist, and are left NULL

  const char *target, *features; // --target and --features, or NULL
  HeaderChoice header;           // --header
  char decimal;                  // --decimal: '.', ',', or 0 to tell from the file
  // What dataset_schema() gave for the training data, or NULL if this is the training data.
  const char *schema;
  // The schema is only that of the first weights, so this table may have other columns and classes.
  bool is_fine_tuning;
  bool has_new_outputs; // their last layer is left out, so their classes mean nothing

  FILE *notes; // where to say which CSV columns were chosen, or NULL
} DatasetOptions;
