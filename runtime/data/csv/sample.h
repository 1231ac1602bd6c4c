// A table's first rows, cut into cells. Its form is judged from them.
#pragma once

#include "runtime/data/csv/cells.h"

enum { TABLE_MAX_COLUMNS = 1000000 };

typedef struct {
  const unsigned char *start, *end;
  Cell *cells;
  int count;
  int filled;      // up to the last cell that is not empty
  int numbers;     // cells that are
  bool is_comment; // it starts with a #, which is not part of its first cell
} Record;

typedef struct {
  Cursor start;
  Record *records;
  int count;
  int usual_count; // of cells, in the records that hold most of the numbers
} Sample;

static inline bool is_usual(const Sample *sample, const Record *record) {
  return record->count == sample->usual_count && !record->is_comment;
}

// What the sample shows of the columns. `cells` counts those of row names too.
typedef struct {
  Sample sample;
  int cells;
  bool *is_text;
  int first_values; // the first record that is plainly a row of values
} ColumnSurvey;

// Whether it is split like the rows, and has text only in the columns of text.
bool fits_columns(const ColumnSurvey *survey, const Record *record);

// Finds the delimiter, and takes the sample with it.
bool sample_take(const char *name, Bytes text, char decimal, Sample *sample, Error *error);
void sample_free(Sample *sample);
