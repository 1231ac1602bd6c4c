// R's vectors as the runtime's arrays, and back. An element has the same indices in both.
#pragma once

#define R_NO_REMAP
#include <Rinternals.h>

#include "host.h"

// Zeroed memory that lasts as long as `owner`, a pairlist.
void *owned_memory(SEXP owner, size_t count, size_t size);

// Describes each element of the list where it lies, under its name. Text must be in UTF-8.
TfccHostArray *arrays_from_r(SEXP owner, SEXP list);

// A row-major array with room for its values, and so many rows where the shape has -1.
TfccHostArray array_like(SEXP owner, const TfccHostArray *model, int64_t rows);

// A named list of copies, as doubles or text.
SEXP arrays_to_r(const TfccHost *host, const TfccHostArray *arrays, int64_t count);

SEXP text_to_r(const char *text);
