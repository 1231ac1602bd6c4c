// Checks the elements of a column that the model uses as indices.
#pragma once

#include "runtime/program.h"

typedef struct {
  int64_t element; // among all of the rows
  TfccIndexRange range;
} StrayIndex;

// True if a value lies outside its range. `values` has the column's type.
bool find_stray_index(const TfccColumn *column, const void *values, int64_t rows,
                      StrayIndex *stray);

// The range of that element in a row, or one with a count of 0 if it is no index.
TfccIndexRange index_range_of(const TfccColumn *column, int64_t element);
