// What says which example a prediction is of: the arrays of --keep, its times, its picture's name,
// and the grid that it lies on.
#pragma once

#include "runtime/data/examples/examples.h"

// It has a value for each example: as text, as numbers, or from a table as both.
typedef struct {
  char *name;
  Texts texts;
  Array numbers; // of f64; it has no data for text
  HostBuffer storage;
  bool is_whole, are_dates;
  Calendar calendar;
  bool shows_clock, shows_zone; // these and the next are for text
  int digits;
} Caption;

// Zeroed, there are none.
typedef struct {
  Caption *kept;
  int kept_count;
  Caption own_time,
      forecast_times; // without a name if there are none; the second has one for each step
  Texts stems;        // of the pictures' files
  json_t *axes; // of the source's grid: [{"name", "length", "values" or none, "attributes"}, ...]
} Captions;

// `source` may be NULL, and `fields` have no items.
bool captions_gather(Captions *captions, const Examples *examples, DataSource *source,
                     const Fields *fields, const Rows *rows, Error *error);
// Keeps a whole number for each example. Returns where they go, or NULL.
double *captions_add_counter(Captions *captions, const char *name, const Rows *rows, Error *error);
// Keeps each example's row in the source, from 1.
bool captions_number_rows(Captions *captions, const Examples *examples, const Rows *rows,
                          Error *error);
// As the members `keep` and `times`, where there are any.
void captions_add_to_json(const Captions *captions, int64_t example, json_t *event);
void captions_free(Captions *captions);

// Dates that came with a time zone are given in UTC, and say so.
DateText caption_date(const Caption *caption, double time);

// The values of one example.
static inline int64_t caption_width(const Caption *caption) {
  return caption->numbers.data ? caption->numbers.strides[0] / (int64_t)sizeof(double) : 1;
}
