// A data set, as the files of this folder share it.
#pragma once

#include "runtime/data/csv/table.h"
#include "runtime/data/dataset.h"
#include "runtime/data/examples/examples.h"
#include "runtime/data/sources/layout.h"

typedef struct {
  Stored *stored;     // by column
  DataSource *source; // NULL until something is sought by name
  Fields fields;      // has no items unless the columns are
  Examples examples;
  Rows all;        // has no columns until the split is loaded, and no count or places
  uint64_t choice; // a digest of which examples there are and where they go, or 0 for all rows
} Loaded;

// The columns are found by name, or else by position: in a folder or archive with a layout, in a
// table, or in one array file each.
struct Dataset {
  const Dataset *whole;   // if this is a view of it
  DatasetOptions options; // with only the columns to read
  int declared_columns;
  char *place;
  Archive archive;
  const DataLayout *layout;
  CsvTable *table;
  bool is_by_name, is_adopted;
  json_t *known, *schema; // of the weights or the training data, and our own; either may be NULL
  char *schema_text;
  Loaded splits[2];
};

// The split's rows, or where the source has no test rows of its own, those of the training split.
Split dataset_own_split(const Dataset *dataset, Split split);

// Gives the split's rows their columns, strides and feed.
void dataset_point_at_columns(const Dataset *dataset, Loaded *loaded);

// view.c. The options may differ from the whole's only in how rows are held out.
Dataset *dataset_view(const Dataset *whole, const DatasetOptions *options);
void dataset_close_view(Dataset *view);

// positions.c
bool positions_fit(const LentSource *lent, const DatasetOptions *options);
bool positions_open(Dataset *dataset, Error *error);
bool positions_read(Dataset *dataset, Split split, bool for_training, Error *error);
int input_count(const DatasetOptions *options);
