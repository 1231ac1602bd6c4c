// From a source's rows to its examples: which windows there are, and which split each belongs to.
//
// An example's place is the row at which its longest past begins, so its own row is place + before.
#pragma once

#include "runtime/data/examples/rows.h"
#include "runtime/data/fields/field.h"

typedef struct {
  int64_t *places; // rising; NULL for 0, 1, 2 and so on
  int64_t count;
} PlaceList;

typedef enum { PART_TRAIN, PART_VALIDATION, PART_TEST, PART_COUNT } ExamplePart;

typedef struct {
  const char *name; // of the source
  const DatasetOptions *options;
  int declared_columns;
  Stored *stored; // by column
  int64_t row_count;

  int64_t before, after; // the rows of an example around its own, in the columns that are read
  int64_t first_target;  // the row of its first target, counted from its own
  int64_t horizon;       // how many rows of the future it is to predict

  // By row, in the order of `origins`:
  const SourceArray *time_array; // or NULL
  Times times;
  double step;     // the usual one between two times, or 0
  int32_t *groups; // or NULL
  int64_t group_count;
  int64_t *origins; // the source's row, where groups had to be brought together; else NULL

  PlaceList parts[PART_COUNT];
} Examples;

// windows.c
Examples examples_begin(const char *name, const DatasetOptions *options, int declared_columns,
                        Stored *stored);
// Leaves all examples in PART_TRAIN.
bool examples_find(Examples *examples, Error *error);
void examples_free(Examples *examples); // takes zeroed ones
// The rows from a place to the column's first one.
int64_t examples_offset(const Examples *examples, const TfccColumn *column);
// The rows that the column's value spans.
int64_t column_rows(const TfccColumn *column);
// By row: whether a training example reads it in this column. The caller frees them.
bool *examples_trained_rows(const Examples *examples, const TfccColumn *column);
// The time of the row so many after this one, which is foretold where there is no such row.
double examples_time_after(const Examples *examples, int64_t row, int64_t ahead);

static inline int64_t place_at(PlaceList list, int64_t index) {
  return list.places ? list.places[index] : index;
}

static inline int64_t source_row(const Examples *examples, int64_t row) {
  return examples->origins ? examples->origins[row] : row;
}

static inline const double *row_times(const Examples *examples) {
  return (const double *)examples->times.values.data;
}

// axes.c: whether anything asks for times or groups, and then reads those that are asked for.
bool examples_need_source(const Examples *examples, bool has_fields);
// Whether the prepared coordinate of the rows holds dates, or times that are plain numbers.
bool is_time_coordinate(const SourceArray *array);
// `fields` has no items if the columns were not found by name.
bool examples_read_axes(Examples *examples, DataSource *source, const Fields *fields, Error *error);

// splits.c. A later file may lie wholly on one side of a time, and is then left as it is.
// `is_foreign`: its times are not those of the data that the weights were trained on.
bool examples_split_by_time(Examples *examples, bool is_training, bool is_foreign, Error *error);
bool examples_hold_out(Examples *examples, double share, int64_t seed, Error *error);
// folds.c: as the options say.
bool examples_hold_out_fold(Examples *examples, Error *error);

// stream.c: the blocks of a large source, which `rows` then has. The caller frees them.
void blocks_cut(const Examples *examples, const Fields *fields, Rows *rows);
// Reads all of the streamed columns once, to find their gaps.
bool blocks_find_gaps(const Examples *examples, const Fields *fields, const Rows *rows,
                      Error *error);
// All must outlive the feed.
Feed *stream_open(const Examples *examples, const Fields *fields, const Rows *rows);
void stream_close(Feed *feed); // takes NULL
