// Which files a --data source stands for.
#pragma once

#include "runtime/data/dataset.h"

// Whether `path` is the source itself, a file of its list or pattern, or an array in its folder.
// A file that is yet to be written counts if a pattern will match it.
bool source_includes(const char *source, const char *path, const DatasetOptions *options);
