// The data that a user names with --data: found, read, converted to the program's columns, checked,
// and cut into examples.
#pragma once

#include "runtime/data/examples/rows.h"
#include "runtime/data/predictions/captions.h"

typedef struct Dataset Dataset;

// Finds the files and tells their format. NULL on failure.
Dataset *dataset_open(const char *source, const DatasetOptions *options, Error *error);
// Of arrays in memory: it takes over those of `stored`, which is by column.
Dataset *dataset_adopt(const char *name, const DatasetOptions *options, const Stored *stored);
void dataset_close(Dataset *dataset); // takes NULL

// Whether two programs read a source alike.
bool columns_agree(const TfccColumn *a, const TfccColumn *b, int count);

// Whether the source, or --test-from, sets rows apart for testing.
bool dataset_has_test(const Dataset *dataset);
// Where it was found: for a name, the folder or file that the name led to.
const char *dataset_place(const Dataset *dataset);

// Reads and checks one split, which has at least one example. They last as long as the data set.
// The values of a source that is too large to hold are checked as they are read.
bool dataset_load(Dataset *dataset, Split split, Rows *rows, Error *error);
// After the training split's load: parts it by --validation-from or --fold, or else by the share,
// which may be 0. It changes the schema, since categories keep only the levels that are trained on.
bool dataset_hold_out(Dataset *dataset, double share, int64_t seed, Rows *train, Rows *validation,
                      Error *error);

// Whether both were found at one place.
bool dataset_is_same_source(const Dataset *a, const Dataset *b);
// After both have been parted: whether `trained` trains on a target that `other` holds out for
// validation or testing. With `is_all_held_out`, `other` is a source of only such rows.
bool dataset_trains_on_held_out(const Dataset *trained, const Dataset *other, bool is_all_held_out);

// Instead of a load: the examples and the memory that the training split will take. It opens the
// libraries that a load would. Only for a source for which source_is_joined.
bool dataset_weigh(Dataset *dataset, double *examples, double *bytes, Error *error);
bool source_is_joined(const char *source);

// After a load: the names of the columns, levels and classes, as JSON, or NULL for data that has
// none. Later files and predictions need it, so it is kept in the weights file's metadata.
const char *dataset_schema(const Dataset *dataset);
// After a load: the text that stood for class `index`, or NULL where labels were 0 to n - 1.
const char *dataset_class_name(const Dataset *dataset, int64_t index);
// A digest of a loaded split's values and examples, the same whichever format they came from. Of a
// large source it takes a sample.
bool dataset_fingerprint(const Dataset *dataset, Split split, uint64_t *fingerprint, Error *error);
// What goes beside the predictions for these rows of a loaded split. In training with folds it
// begins with their numbers in the source. Free them either way.
bool dataset_caption(Dataset *dataset, Split split, const Rows *rows, Captions *captions,
                     Error *error);
