// A source is a set of named arrays whose first axis counts rows. It may be one file, a folder, the
// files of a pattern joined along their rows, or several of those under names of their own.
//
// Nothing large is read unasked: want some arrays, prepare the source, and then read their rows.
#pragma once

#include "runtime/data/arrays/file.h"

typedef struct {
  char *name;
  SourceFile *files; // that hold it, one after the other
  int file_count;
  int index;     // in the first of them
  bool is_aside; // a twin under a split's own name, or what comes along with a named source
  unsigned wanted;
  bool is_fixed; // only the first file's is wanted

  // Once it is prepared:
  const FileArray **parts; // by file
  int64_t *starts;         // the first row of each, and then the count of all
} SourceArray;

typedef struct DataSource {
  char *name;
  SourceArray *arrays;
  int count;
  const Form *form; // of a table, whose columns are the arrays in turn; or NULL
  bool has_test;
  bool is_list;   // the user has named each array's file
  bool is_joined; // or of a format that only this reader takes, so it may be shuffled by blocks
  SourceFile *files;
  int file_count;
  struct DataSource **items; // of a list
  int item_count;
} DataSource;

// Whether only a DataSource can read it. A folder of pictures takes a closer look.
bool source_needs_names(const char *place);

// The source of the validation split that folders of pictures bring along, for the caller to free.
// NULL if there is none, or no place.
char *source_validation(const char *place);

// `options` must outlive it. NULL on failure.
DataSource *source_open(const char *place, Split split, const DatasetOptions *options,
                        Error *error);
void source_close(DataSource *source); // takes NULL

// Calls `visit` with each file or folder that the place names, until it returns true.
bool source_visit_paths(const char *place, bool (*visit)(const char *path, const void *context),
                        const void *context);

// Whether a file of that name would be one of the place's patterns' files.
bool source_would_match(const char *place, const char *path);

typedef struct {
  SourceArray **items;
  int count;
} ArrayList;

SourceArray *source_find(const DataSource *source, const char *name); // or NULL
// Adds those that a text in the syntax of --features names. `asker` begins a message.
bool source_select(const DataSource *source, const char *asker, const char *text, ArrayList *list,
                   Error *error);

// fixed.c: whether all files that have a prepared, fixed array hold the same values in it.
bool array_check_fixed(const SourceArray *array, Error *error);

// ---- joining.c ----

// Describes the arrays that are wanted, and checks that the files agree on them.
bool source_prepare(DataSource *source, Error *error);

static inline const FileArray *first_part(const SourceArray *array) {
  return &array->files->arrays[array->index];
}

static inline int64_t array_rows(const SourceArray *array) {
  return array->starts[array->is_fixed ? 1 : array->file_count];
}

// The type and shape of the whole, without data.
Array array_form(const SourceArray *array);
// NetCDF's name for an axis, or "".
const char *array_axis(const SourceArray *array, int axis);
// "era/2001.nc: t2m, row 17"
Place array_place(const SourceArray *array, int64_t row);

// Any thread may call it. With `as_times`, an array with units of time gives seconds since 1970.
bool array_read_rows(const SourceArray *array, int64_t first, int64_t rows, bool as_times,
                     DataSink *sink, Error *error);
// All values as doubles, for the caller to free. `codes` may be NULL.
bool array_read_all(const SourceArray *array, bool as_times, const MissingCodes *codes,
                    HostBuffer *values, Error *error);
// An array of one value a row as text, with "" for a gap. It must have been wanted as text.
bool array_read_texts(const SourceArray *array, const MissingCodes *codes, Texts *texts,
                      Error *error);
// The text of one row as it stands in the file.
const char *array_text_at(const SourceArray *array, int64_t row);

// Cuts the rows into blocks of about `rows`, which end where files and chunks do. Returns their
// starts and then the end, for the caller to free. Chunks of over `most` rows are cut too.
int64_t *array_cut(const SourceArray *array, int64_t rows, int64_t most, int64_t *count);
