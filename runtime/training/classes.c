#include "runtime/training/classes.h"

#include "runtime/engine/engine.h"
#include "runtime/support/heap.h"

#include <math.h>
#include <stdlib.h>

static int64_t width_of(const TfccTensor *tensor) {
  return tensor->rank > 0 ? tensor->shape[tensor->rank - 1] : 1;
}

// False if the values are no classes.
static bool mark_row(const TfccColumn *column, const void *values, int64_t count, bool *seen) {
  int64_t width = width_of(&column->tensor);
  for (int64_t i = 0; i < count; i++) {
    double value = element_load(column->tensor.type, values, i);
    if (isnan(value)) continue;
    if (!column->index_limit && value != 0 && value != 1) return false;
    if (column->index_limit || width == 1)
      seen[(int64_t)value] = true;
    else if (value == 1)
      seen[i % width] = true;
  }
  return true;
}

static bool mark_classes(const TfccColumn *column, int index, const Rows *rows, bool *seen) {
  if (!rows->columns[index]) return false;
  int64_t bytes = tensor_bytes(&column->tensor), count = tensor_size(&column->tensor);
  for (int64_t i = 0; i < rows->count; i++)
    if (!mark_row(column, rows_value(rows, index, rows_place(rows, i), bytes), count, seen))
      return false;
  return true;
}

UnseenClasses classes_unseen(const TfccColumn *column, int index, const Rows *known,
                             const Rows *other) {
  UnseenClasses unseen = {0};
  if (!column->is_target || column->field.is_indirect) return unseen;
  int64_t classes = column->index_limit ? column->index_limit : width_of(&column->tensor) + 1;
  bool *in_known = heap_zeroed((size_t)classes, sizeof(bool));
  bool *in_other = heap_zeroed((size_t)classes, sizeof(bool));
  if (!mark_classes(column, index, known, in_known) ||
      !mark_classes(column, index, other, in_other))
    classes = 0;
  for (int64_t i = 0; i < classes; i++) {
    if (!in_other[i] || in_known[i]) continue;
    if (unseen.count < UNSEEN_CLASSES_NAMED) unseen.first[unseen.count] = i;
    unseen.count++;
  }
  free(in_other);
  free(in_known);
  return unseen;
}
