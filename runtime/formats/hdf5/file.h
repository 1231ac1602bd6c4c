// Reading HDF5, which Keras's weights and NetCDF-4 are stored in. Only the file itself is read:
// neither links nor storage that lead to other files are followed.
#pragma once

#include "runtime/formats/array.h"
#include "runtime/formats/conventions.h"

#include <jansson.h>

typedef struct {
  const char *path;    // without the first slash
  const char *label;   // the same without control characters, for messages
  Array form;          // type and shape; no data
  const char *problem; // why it cannot be read as numbers, as in "holds text", or NULL
  bool is_text;
  int64_t chunk_rows; // how many rows are best read together
  double fill;        // what a cell holds that was never written
} Hdf5Array;

// Zeroed, or after a failure to open, it may still be closed. All that the calls below give lasts
// until then.
typedef struct {
  const char *name;
  int64_t id;
  struct {
    Hdf5Array **items; // in the order of their paths
    int count;
  } arrays;
  json_t *by_path;
  uint64_t allowance; // bytes that may still be read; arrays can claim far more than is stored
  struct Hdf5Block **memory;
} Hdf5;

typedef struct {
  const char **items;
  int count;
} Hdf5Texts;

bool is_hdf5(Bytes file);

// `name` is for messages, and is opened if there are no bytes or it is the same file. libhdf5
// crashes on some damaged files; while one is open that ends the process with a message and
// status 1.
bool hdf5_open(Hdf5 *file, const char *name, Bytes bytes, Error *error);
void hdf5_close(Hdf5 *file);
// A file to remove if that happens, or NULL.
void hdf5_remove_on_crash(const char *path);

const Hdf5Array *hdf5_find(const Hdf5 *file, const char *path); // or NULL
// Counts an array that is about to be read against the allowance.
bool hdf5_admit(Hdf5 *file, const Hdf5Array *array, Error *error);
// Some rows of the first axis, as `type`, which is no f16. An array of rank 0 has one row.
bool hdf5_read(const Hdf5 *file, const Hdf5Array *array, int64_t first, int64_t rows,
               NumberType type, void *values, Error *error);

// Attributes of the group or array at `path`, which is "." for the file. One that is absent, or of
// another kind, has no values.
Hdf5Texts hdf5_texts(const Hdf5 *file, const char *path, const char *attribute);
const char *hdf5_text(const Hdf5 *file, const char *path, const char *attribute); // or NULL
// Any attribute, for an AttributeOwner whose context is an Hdf5Place.
typedef struct {
  const Hdf5 *file;
  const char *path;
} Hdf5Place;
Attribute hdf5_attribute_at(const void *context, const char *name);
bool hdf5_conventions(const Hdf5 *file, const Hdf5Array *array, Conventions *conventions,
                      Error *error);

// A string for each row of an array of text, or none if it is damaged.
Hdf5Texts hdf5_read_texts(const Hdf5 *file, const Hdf5Array *array);
// NetCDF's dimension of each axis, which is an array of the file. None in a plain HDF5 file.
Hdf5Texts hdf5_dimensions(const Hdf5 *file, const Hdf5Array *array);
// NetCDF stores a dimension without coordinates as an array that was never written.
bool hdf5_is_bare_dimension(const Hdf5 *file, const Hdf5Array *array);

// rows.c: opens the file anew, and hands over these rows in runs. It takes the libraries' lock
// itself, so any thread may call it.
bool hdf5_read_rows(const char *name, const char *path, const Array *form, int64_t first,
                    int64_t rows, RunTaker *take, void *context, Error *error);
