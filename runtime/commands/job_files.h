// How large the files of a data source are, found without unpacking them into memory.
#pragma once

#include "runtime/data/dataset.h"

// In bytes.
typedef struct {
  double mapped;   // used where they lie, so the system may drop their pages
  double unpacked; // what compressed files expand to, all of which stays in memory
} FileSizes;

// Adds the files of one source. What is missing adds nothing, and is left to its reader to report.
bool job_files_add(FileSizes *sizes, const char *source, const DatasetOptions *options,
                   Error *error);
