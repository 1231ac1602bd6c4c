// Classes that a table gives as text. They are numbered in the order of their bytes, so the order
// of the rows does not matter.
#pragma once

#include "runtime/data/csv/cells.h"
#include "runtime/data/sources/options.h"

#include <jansson.h>

typedef struct {
  json_t *names;       // by number
  const json_t *first; // the classes of the first weights, or NULL
  json_t *numbers;     // by name
  bool is_fixed;       // by the training data
  bool has_new_outputs;
  int64_t limit;
} ClassLabels;

// `known` is the schema's list of classes, or NULL. Only fine-tuning may bring others.
ClassLabels labels_create(const TfccColumn *target, json_t *known, const DatasetOptions *options);
void labels_free(ClassLabels *labels);
// The first few names, each after a space: ` "cat", "dog"`.
Error labels_text(const ClassLabels *labels);

// The cell's number for now. Each thread brings its own `spellings`, an object of those that it has
// met. The message of a failure lacks the cell's place.
bool labels_intern(ClassLabels *labels, json_t *spellings, Cell cell, int32_t *number,
                   Error *error);
void labels_forget(ClassLabels *labels); // all that labels_intern has met
// Settles the numbers, and writes them as the target takes them: as they are, or one-hot.
void labels_finish(ClassLabels *labels, const int32_t *numbers, int64_t rows,
                   const TfccColumn *target, void *values);
