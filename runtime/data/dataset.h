// The data that a user names with --data: found, read, converted to the program's columns, checked.
#pragma once

#include "runtime/data/rows.h"
#include "runtime/data/sources/options.h"
#include "runtime/support/error.h"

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
