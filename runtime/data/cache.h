// Data sets that are read once, for the many runs of a study.
#pragma once

#include "runtime/data/dataset.h"

typedef struct DatasetCache DatasetCache;

DatasetCache *dataset_cache_create(void);
void dataset_cache_free(DatasetCache *cache); // takes NULL; all views must be closed

// As dataset_open, on any thread, for a caller that will load only that split. The result is a
// view: it shares the values of all who read the source alike, but is held out on its own. NULL on
// failure.
Dataset *dataset_cache_open(DatasetCache *cache, const char *source, const DatasetOptions *options,
                            Split split, Error *error);
