#include "runtime/data/sources/numbering.h"

#include "runtime/support/tensor.h"

#include <stdlib.h>

static bool is_label(const Stored *stored, int64_t element, int64_t width, double *label) {
  *label = element_load(stored->array.type, stored->array.data, element);
  return !isnan(*label) && !(stored->gaps && stored->gaps[element / width]);
}

// How many of the rising labels are below this one.
static int64_t rank_of(const double *labels, int64_t count, double label) {
  int64_t low = 0;
  while (low < count) {
    int64_t middle = (low + count) / 2;
    if (labels[middle] < label)
      low = middle + 1;
    else
      count = middle;
  }
  return low;
}

json_t *numbering_find(const Stored *stored, const TfccColumn *column) {
  int64_t classes = column->index_limit ? column->index_limit : column->is_probability ? 2 : 0;
  int64_t size = array_size(&stored->array), width = size / stored->array.shape[0], count = 0;
  if (!classes || classes > size || column->range_count ||
      stored_check_ranges(stored, column, IGNORED_ERROR))
    return NULL;
  AUTO_FREE double *labels = heap_zeroed((size_t)classes, sizeof *labels);
  for (int64_t i = 0; i < size; i++) {
    double label = 0;
    if (!is_label(stored, i, width, &label)) continue;
    int64_t rank = rank_of(labels, count, label);
    if (rank < count && labels[rank] == label) continue;
    if (count == classes || label != floor(label) || fabs(label) > 0x1p53) return NULL;
    memmove(labels + rank + 1, labels + rank, (size_t)(count++ - rank) * sizeof *labels);
    labels[rank] = label;
  }
  json_t *found = count == classes ? json_array() : NULL;
  for (int64_t i = 0; found && i < count; i++)
    json_array_append_new(found, json_integer((json_int_t)labels[i]));
  return found;
}

bool numbering_apply(Stored *stored, const json_t *labels, Error *error) {
  const Array *array = &stored->array;
  int64_t count = (int64_t)json_array_size(labels), size = array_size(array),
          width = size / array->shape[0];
  AUTO_FREE double *known = heap_zeroed((size_t)count + 1, sizeof *known);
  for (int64_t i = 0; i < count; i++)
    known[i] = json_number_value(json_array_get(labels, (size_t)i));
  HostBuffer numbered;
  if (!buffer_allocate_or_spill(&numbered, array_bytes(array), stored->content.name, error))
    return false;
  for (int64_t i = 0; i < size; i++) {
    double label = 0;
    bool counts = is_label(stored, i, width, &label);
    int64_t rank = counts ? rank_of(known, count, label) : 0;
    element_store(array->type, numbered.data, i, isnan(label) ? label : (double)rank);
    if (!counts || (rank < count && known[rank] == label)) continue;
    buffer_free(&numbered);
    return FAIL(error,
                "%s: the label %.15g is not a class of the training data" REMEDY
                "its %lld labels run from %.15g to %.15g",
                stored_place(stored, i).text, label, (long long)count, known[0],
                known[count ? count - 1 : 0]);
  }
  stored_replace(stored, numbered, array->type);
  return true;
}

json_t *numbering_names(const json_t *labels) {
  json_t *names = json_array();
  for (size_t i = 0; i < json_array_size(labels); i++)
    json_array_append_new(names,
                          json_sprintf("%lld", json_integer_value(json_array_get(labels, i))));
  return names;
}
