// A program's columns, read by name from the arrays of a source.
#pragma once

#include "runtime/data/arrays/source.h"
#include "runtime/support/tensor.h"

typedef struct Pictures Pictures;

typedef struct Field {
  TfccColumn row;           // the column, for one row
  TfccFieldKind kind;       // as declared, or for plain numbers as the array demands
  ArrayList arrays;         // several lie side by side, along the last axis
  const struct Field *twin; // an earlier field with the same values, or NULL
  Pictures *pictures;
  bool has_own_levels; // a category whose levels were found in these rows
  bool is_streamed;    // so its Stored has no data
} Field;

typedef struct {
  DataSource *source;
  const DatasetOptions *options; // with only the columns to read
  int declared_columns;
  json_t *schema;      // gets what is found
  const json_t *known; // what earlier data has settled, or NULL
  bool is_training;    // on these rows
  Field *items;
  int64_t rows;
  double bytes; // of all values
  bool is_large, is_streamed;
} Fields;

// A source with more values is shuffled by blocks, and has a sampled fingerprint. Runs depend on
// it.
enum { LARGE_SOURCE_BYTES = 256 << 20 };

// binding.c: finds each field's arrays, and checks their shapes. Nothing large is read.
bool fields_bind(Fields *fields, Error *error);
void fields_close(Fields *fields); // takes zeroed ones
// Whether the model file names its fields, so that even a table or an npz file is read by name.
bool columns_are_fields(const TfccColumn *columns, int count);

static inline void field_add_array(Field *field, SourceArray *array) {
  HEAP_PUSH(field->arrays.items, field->arrays.count, array);
}

// given.c: the first step of that, for arrays that a host language gives as inputs or targets.
bool fields_bind_given(const Fields *fields, Error *error);

// loading.c: fills `stored` by column, in the columns' types.
bool fields_load(Fields *fields, Stored *stored, Error *error);
// Rows of a field of numbers or pictures, on any thread. `gaps` is by row, and may be NULL.
bool field_read(const Fields *fields, const Field *field, int64_t first, int64_t rows, void *values,
                bool *gaps, Error *error);
// A column that has no data yet, and whose row 0 is the source's row `first`.
Stored field_stored(const Field *field, int64_t first, int64_t rows);
// The array whose files and chunks decide where blocks end.
const SourceArray *fields_widest_array(const Fields *fields);
// Opens the libraries that the pictures will need, if there are any.
bool fields_try_pictures(const Fields *fields, Error *error);

static inline bool is_fixed(const TfccColumn *column) {
  return column->field.window == WINDOW_FIXED;
}

// Small rows are always held, so that labels can be counted and numbered.
static inline bool may_be_streamed(const Field *field) {
  return !is_fixed(&field->row) && field->kind != FIELD_CATEGORY &&
         tensor_bytes(&field->row.tensor) > 64;
}

// levels.c: a category, or a target of text. `stored` has room for the values and the gaps.
bool levels_read(const Fields *fields, Field *field, Stored *stored, Error *error);
// For an input with its own levels: those of no row that `is_trained` become the empty one.
void levels_keep_trained(const Fields *fields, const Field *field, const bool *is_trained,
                         const Stored *stored);
// The distinct texts but "", sorted: by value if all are numbers. `codes` gets each row's place
// among them, or -1. NULL if there are more than `most`.
json_t *levels_find(const Texts *texts, int64_t most, int32_t *codes);

// times.c
typedef struct {
  HostBuffer values; // a double for each row, or NaN
  bool are_dates;
  Calendar calendar;
  Zone zone; // the greatest of any row
} Times;

// The arrays' texts, with spaces between, are dates in that format. Without one they are ISO dates,
// or a time of NetCDF or NumPy, or if they may be, plain numbers.
bool times_read(ArrayList arrays, const char *format, bool may_be_numbers,
                const MissingCodes *codes, Times *times, Error *error);
// The usual formats that fit all the texts: up to two, as 01/02/2024 has. Returns how many.
int formats_that_fit(const Texts *texts, const char *formats[2]);
bool texts_join(ArrayList arrays, const MissingCodes *codes, Texts *joined, Error *error);

// alignment.c: whether the prepared arrays of an example agree on their grids and, in a list, on
// their times.
typedef struct {
  const char *name, *format; // as for --time and a date field; either may be NULL
} TimeColumn;

bool arrays_check_alignment(const DataSource *source, ArrayList arrays, TimeColumn column,
                            Error *error);

// pictures.c: decodes all into the cache, unless they are there. NULL on failure.
Pictures *pictures_open(const Field *field, const DatasetOptions *options, Error *error);
bool pictures_read(const Pictures *pictures, int64_t first, int64_t rows, void *values, bool *gaps,
                   Error *error);
void pictures_close(Pictures *pictures); // takes NULL
// A path in a table counts from the table's folder, or else from the working directory.
bool picture_paths(const SourceArray *array, Texts *paths, Error *error);
