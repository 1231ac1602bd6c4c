// The data that a user names with --data: found, read, converted to the program's columns, checked.
#pragma once

#include "runtime/data/rows.h"
#include "runtime/program.h"
#include "runtime/support/error.h"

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

typedef struct Dataset Dataset;

// Finds the files and tells their format. NULL on failure.
Dataset *dataset_open(const char *source, const DatasetOptions *options, Error *error);
void dataset_close(Dataset *dataset); // takes NULL

// Whether the source sets rows apart for testing.
bool dataset_has_test(const Dataset *dataset);
// Where it was found: for a name, the folder or file that the name led to.
const char *dataset_place(const Dataset *dataset);

// Reads and checks one split, which has at least one row. The rows last as long as the data set.
bool dataset_load(Dataset *dataset, Split split, Rows *rows, Error *error);

// After a load: the names of a table's columns and of its classes, as JSON, or NULL for data that
// has none. Later files and predictions need it, so it is kept in the weights file's metadata.
const char *dataset_schema(const Dataset *dataset);

// After a load: the text that stood for class `index`, or NULL where labels were numbers.
const char *dataset_class_name(const Dataset *dataset, int64_t index);

// A digest of every value, the same whichever format the rows came from.
uint64_t rows_fingerprint(const Rows *rows, const TfccColumn *columns, int column_count);
