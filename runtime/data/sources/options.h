// What a command asks of the readers of data.
#pragma once

#include "runtime/data/sources/lent.h"

#include <stdio.h>

typedef enum {
  SPLIT_TRAIN, // the training split, or the only one
  SPLIT_TEST,  // the test split, or the only one
} Split;

typedef enum { HEADER_AUTO, HEADER_PRESENT, HEADER_ABSENT } HeaderChoice;
typedef enum { BY_LAST, BY_RANDOM, BY_STRATIFIED } ValidationChoice;

// Whose weights will meet the data, if it is not trained on.
typedef enum { WEIGHTS_NONE, WEIGHTS_FROM_ELSEWHERE, WEIGHTS_FROM_A_RUN } WeightsOrigin;

enum { MOST_MISSING_CODES = 32 };

typedef struct {
  double values[MOST_MISSING_CODES];
  int count;
} MissingCodes;

typedef struct {
  int count, held_out; // the second from 1; both are 0 without folds
  int64_t seed;        // also of a split by share
} Folds;

// The flags of the same names. Zeroed, none is given.
typedef struct {
  const char *time, *groups, *validation_from, *test_from;
  int64_t stride;
  ValidationChoice validation_by;
  bool names_validation_by; // a flag or the train block does
  Folds folds;
  MissingCodes missing_values;
  bool drops_missing;
  bool asks_for_split; // --test-from or --split is on the command line itself
} RowChoices;

typedef struct {
  const TfccColumn *columns; // these and the strings must outlive the data set
  int column_count;
  bool without_targets; // for predictions: targets need not exist, and are left NULL

  const char *target, *features, *keep; // the flags, or NULL
  HeaderChoice header;                  // --header
  char decimal;                         // --decimal: '.', ',', or 0 to tell from the file
  RowChoices rows;
  // What dataset_schema() gave for the training data, or NULL if this is the training data.
  const char *schema;
  // The schema is only that of the first weights, so this table may have other columns and classes.
  bool is_fine_tuning;
  bool has_new_outputs; // their last layer is left out, so their classes mean nothing
  WeightsOrigin weights;
  bool splits_rows;    // into training and validation, so their groups matter
  bool wants_times;    // for predictions, if the rows have any
  bool is_short_lived; // a device outlives the rows, so it must keep no copy by their address
  int memory_sharers;  // the ranks on this node, or 0 for one

  const LentSource *lent; // a list of sources that are no files, or NULL
  FILE *notes;            // where to say which columns were chosen and which rows left out, or NULL
} DatasetOptions;
