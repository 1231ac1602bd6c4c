// The data sets that go by a name, and where they are looked for.
#pragma once

#include "runtime/support/error.h"

// The name that a misspelt one likely meant, or NULL.
const char *nearest_dataset_name(const char *source);

// The folder or file that holds the set of that name, or else a copy of `name`, which is then a
// path. The caller frees it. NULL if the set is nowhere.
char *find_data_source(const char *name, Error *error);

// Where `tfcc fetch` puts data sets: $XDG_DATA_HOME/tfcc, or ~/.local/share/tfcc. NULL without
// either variable; the caller frees it.
char *fetched_data_folder(void);
