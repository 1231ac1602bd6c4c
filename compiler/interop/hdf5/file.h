// Reading HDF5, which Keras's weights and NetCDF-4 are stored in. Only the file itself is read:
// neither links nor storage that lead to other files are followed.
#pragma once

#include "ir/support/table.h"
#include "runtime/formats/array.h"

typedef struct {
  const char *path;    // without the first slash
  Array form;          // type and shape; no data
  const char *problem; // why it cannot be read, as in "holds text", or NULL
  int64_t chunk_rows;  // how many rows are best read together
  double fill;         // what a cell holds that was never written
} Hdf5Array;

// Zeroed, or after a failure to open, it may still be closed.
typedef struct {
  Arena *arena;
  const char *name;
  int64_t id;
  LIST(Hdf5Array *) arrays; // in the order of their paths
  Table by_path;
  uint64_t allowance; // bytes that may still be read; arrays can claim far more than is stored
} Hdf5;

typedef LIST(const char *) Hdf5Texts;

bool is_hdf5(Bytes file);

// `name` is for messages, and is opened in place of the bytes if it is the same file. libhdf5
// crashes on some damaged files; while one is open that ends tfcc with a message and status 1.
bool hdf5_open(Hdf5 *file, Arena *arena, const char *name, Bytes bytes, Error *error);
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
bool hdf5_has_attribute(const Hdf5 *file, const char *path, const char *attribute);
bool hdf5_attribute_is_float(const Hdf5 *file, const char *path, const char *attribute);
// Returns how many there are, or 0 if more than `most`.
int hdf5_numbers(const Hdf5 *file, const char *path, const char *attribute, double *values,
                 int most);
