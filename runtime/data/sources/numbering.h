// Labels that are numbers, but not 0 to n - 1. If there are exactly n of them, they are numbered in
// rising order, as text is. The schema keeps them under "numbers", by column.
#pragma once

#include "runtime/data/sources/options.h"
#include "runtime/data/sources/stored.h"

#include <jansson.h>

// Rising labels, for the caller to release. NULL if the column needs no numbering, or cannot have
// it.
json_t *numbering_find(const Stored *stored, const TfccColumn *column);
// Fails for a label that is not among them, and then changes nothing.
bool numbering_apply(Stored *stored, const json_t *labels, Error *error);
// The labels as the names of classes.
json_t *numbering_names(const json_t *labels);
