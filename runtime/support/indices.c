#include "runtime/support/indices.h"

#include "runtime/support/tensor.h"

// The narrower ranges come first, and the column's own limit last.
static TfccIndexRange range_at(const TfccColumn *column, int index) {
  if (index < column->range_count) return column->ranges[index];
  int64_t count = column->index_limit ? tensor_size(&column->tensor) : 0;
  return (TfccIndexRange){0, count, 0, column->index_limit};
}

bool find_stray_index(const TfccColumn *column, const void *values, int64_t rows,
                      StrayIndex *stray) {
  int64_t size = tensor_size(&column->tensor);
  for (int i = 0; i <= column->range_count; i++) {
    TfccIndexRange range = range_at(column, i);
    for (int64_t row = 0; range.count && row < rows; row++) {
      int64_t first = row * size + range.first;
      for (int64_t at = first; at < first + range.count; at++) {
        double value = element_load(column->tensor.type, values, at);
        if (value >= (double)range.low && value < (double)range.end) continue;
        *stray = (StrayIndex){at, range};
        return true;
      }
    }
  }
  return false;
}

TfccIndexRange index_range_of(const TfccColumn *column, int64_t element) {
  for (int i = 0; i < column->range_count; i++) {
    TfccIndexRange range = column->ranges[i];
    if (element >= range.first && element < range.first + range.count) return range;
  }
  return range_at(column, column->range_count);
}
