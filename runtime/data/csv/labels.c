#include "runtime/data/csv/labels.h"

#include "runtime/support/tensor.h"

#include <pthread.h>
#include <stdlib.h>

enum { MOST_LISTED = 12 };

static const char *name_of(const ClassLabels *labels, size_t number) {
  const char *name = json_string_value(json_array_get(labels->names, number));
  return name ? name : "";
}

ClassLabels labels_create(const TfccColumn *target, json_t *known, const DatasetOptions *options) {
  int64_t size = tensor_size(&target->tensor);
  json_t *trained = options->is_fine_tuning ? NULL : known;
  ClassLabels labels = {.names = trained ? json_incref(trained) : json_array(),
                        .first = trained ? NULL : known,
                        .has_new_outputs = options->has_new_outputs,
                        .numbers = json_object(),
                        .is_fixed = trained != NULL,
                        .limit = size > 1              ? size
                                 : target->index_limit ? target->index_limit
                                                       : 2};
  if (target->tensor.type == NUMBER_U8 && size == 1 && labels.limit > 256) labels.limit = 256;
  for (size_t i = 0; i < json_array_size(trained) && (int64_t)i < labels.limit; i++)
    json_object_set_new(labels.numbers, name_of(&labels, i), json_integer((json_int_t)i));
  return labels;
}

void labels_free(ClassLabels *labels) {
  json_decref(labels->names);
  json_decref(labels->numbers);
}

Error labels_text(const ClassLabels *labels) {
  Error text = {0};
  for (size_t i = 0; i < json_array_size(labels->names) && i <= MOST_LISTED; i++)
    error_add(&text, i < MOST_LISTED ? "%s \"%.60s\"" : "%s ...%.0s", i ? "," : "",
              name_of(labels, i));
  return text;
}

static bool refuse(const ClassLabels *labels, const char *name, Error *error) {
  if (labels->is_fixed)
    error_set(error, "\"%.60s\" is not a class of the training data, which has", name);
  else
    error_set(error, "\"%.60s\" is one class more than the %lld that the model tells apart:", name,
              (long long)labels->limit);
  return FAIL(error, "%s%s%s", error->message, labels_text(labels).message,
              strpbrk(name, "0123456789") && labels->limit == 2
                  ? "; if the target is a number, remove the text around it"
                  : "");
}

static json_t *number_of(ClassLabels *labels, const char *name, Error *error) {
  json_t *number = json_object_get(labels->numbers, name);
  if (number) return number;
  size_t count = json_array_size(labels->names);
  if (labels->is_fixed || (int64_t)count == labels->limit) {
    refuse(labels, name, error);
    return NULL;
  }
  json_array_append_new(labels->names, json_string(name));
  json_object_set_new(labels->numbers, name, json_integer((json_int_t)count));
  return json_object_get(labels->numbers, name);
}

bool labels_intern(ClassLabels *labels, json_t *spellings, Cell cell, int32_t *number,
                   Error *error) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  const char *spelling = (const char *)cell.text.data;
  const json_t *found = json_object_getn(spellings, spelling, cell.text.size);
  if (!found) {
    AUTO_FREE char *name = cell_string(cell);
    pthread_mutex_lock(&mutex);
    found = number_of(labels, name, error);
    pthread_mutex_unlock(&mutex);
    if (!found) return false;
    json_object_setn_new_nocheck(spellings, spelling, cell.text.size,
                                 json_integer(json_integer_value(found)));
  }
  *number = (int32_t)json_integer_value(found);
  return true;
}

void labels_forget(ClassLabels *labels) {
  if (labels->is_fixed) return;
  json_array_clear(labels->names);
  json_object_clear(labels->numbers);
}

static int by_name(const void *left, const void *right, void *labels) {
  return strcmp(name_of(labels, *(const size_t *)left), name_of(labels, *(const size_t *)right));
}

// Sorts the names. `ranks` gets each old number's new one; it has room for twice their count.
static void sort_names(ClassLabels *labels, size_t *ranks) {
  size_t count = json_array_size(labels->names), *order = ranks + count;
  for (size_t i = 0; i < count; i++) order[i] = i;
  if (!labels->is_fixed) qsort_r(order, count, sizeof *order, by_name, labels);
  json_t *sorted = json_array();
  for (size_t i = 0; i < count; i++) {
    ranks[order[i]] = i;
    json_array_append(sorted, json_array_get(labels->names, order[i]));
  }
  json_decref(labels->names);
  labels->names = sorted;
}

// Classes that the first weights know keep their outputs. New ones take the free outputs, and then
// those of classes that are gone, unless the order of the bytes costs no class its trained output.
static void keep_numbers(ClassLabels *labels, size_t *ranks) {
  size_t count = json_array_size(labels->names), known = json_array_size(labels->first);
  size_t *places = memset(ranks + count, 0xff, count * sizeof *ranks); // by rank
  bool moves = false;
  json_auto_t *names = json_deep_copy(labels->first);
  json_auto_t *gone = json_array();
  for (size_t i = 0; i < known; i++) {
    json_t *number = json_object_get(labels->numbers, json_string_value(json_array_get(names, i)));
    size_t rank = ranks[json_integer_value(number)];
    if (number) places[rank] = i;
    if (!number) json_array_append_new(gone, json_integer((json_int_t)i));
    moves |= number && rank != i && !labels->has_new_outputs;
  }
  if ((int64_t)known <= labels->limit && (moves || known - json_array_size(gone) == count)) {
    for (size_t i = 0, reused = 0; i < count; i++) {
      if (places[i] != SIZE_MAX) continue;
      places[i] = json_array_size(names);
      if ((int64_t)places[i] < labels->limit)
        json_array_append_new(names, json_null());
      else
        places[i] = (size_t)json_integer_value(json_array_get(gone, reused++));
      json_array_set(names, places[i], json_array_get(labels->names, i));
    }
    for (size_t i = 0; i < count; i++) ranks[i] = places[ranks[i]];
    json_array_clear(labels->names);
    json_array_extend(labels->names, names);
  }
}

void labels_finish(ClassLabels *labels, const int32_t *numbers, int64_t rows,
                   const TfccColumn *target, void *values) {
  AUTO_FREE size_t *ranks = heap_zeroed(2 * json_array_size(labels->names) + 1, sizeof *ranks);
  sort_names(labels, ranks);
  keep_numbers(labels, ranks);
  int64_t size = tensor_size(&target->tensor);
  memset(values, 0, (size_t)(rows * tensor_bytes(&target->tensor)));
  for (int64_t row = 0; row < rows; row++) {
    int32_t class = (int32_t)ranks[numbers[row]], value = size > 1 ? 1 : class;
    int64_t at = size > 1 ? row * size + class : row;
    element_store(target->tensor.type, values, at, value);
  }
}
