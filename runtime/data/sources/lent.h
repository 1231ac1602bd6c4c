// Arrays that a host language lends to a command, which reads them in place.
#pragma once

#include "runtime/formats/array.h"

// How an array finds its column of the model.
typedef enum { GIVEN_BY_NAME, GIVEN_AS_INPUT, GIVEN_AS_TARGET } Given;

typedef struct {
  const char *name; // may be NULL, unless it is given by name
  Given given;
  Array values;             // the numbers, or the codes of texts; only a shape if those have none
  const char *const *texts; // or NULL
  int64_t text_count, first_code;
  const char *time_unit; // or NULL
  bool has_lowest;       // the lowest integer occurs, and stands for a gap
} LentArray;

typedef struct LentSource {
  const struct LentSource *next;
  const char *name;  // what --data says: "<data>"
  LentArray *arrays; // those that are given by name come first
  int count;
  bool is_table; // whose columns those are
} LentSource;

static inline const LentSource *lent_find(const LentSource *first, const char *name) {
  while (first && strcmp(first->name, name) != 0) first = first->next;
  return first;
}

static inline bool is_plain_numbers(const LentArray *array) {
  return !array->texts && !array->time_unit && !array->has_lowest;
}
