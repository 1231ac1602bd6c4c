// HDF5 files, and so NetCDF-4.
#include "runtime/data/arrays/file.h"

#include "runtime/formats/hdf5/file.h"
#include "runtime/formats/libraries.h"

#include <stdlib.h>

enum { LONGEST_COMPARED_AXIS = 1 << 22 };

static bool open_hdf5(SourceFile *file, Error *error) {
  HOLD_FILE_LIBRARIES;
  Hdf5 *h5 = file->state = heap_zeroed(1, sizeof *h5);
  if (!hdf5_open(h5, file->path, (Bytes){NULL, (size_t)file->status.st_size}, error)) return false;
  if (file->count) return true;
  for (int i = 0; i < h5->arrays.count; i++)
    if (!hdf5_is_bare_dimension(h5, h5->arrays.items[i]))
      source_file_add(file, h5->arrays.items[i]->path);
  return true;
}

static void rest(SourceFile *file) {
  HOLD_FILE_LIBRARIES;
  if (file->state) hdf5_close(file->state);
  free(file->state);
  file->state = NULL;
}

static bool describe_axes(const Hdf5 *h5, const Hdf5Array *stored, FileArray *array, Error *error) {
  Hdf5Texts names = hdf5_dimensions(h5, stored);
  for (int axis = 0; axis < names.count; axis++) {
    const Hdf5Array *scale = names.count > 1 ? hdf5_find(h5, names.items[axis]) : NULL;
    bool is_compared = scale && !scale->problem && scale->form.shape[0] <= LONGEST_COMPARED_AXIS &&
                       !hdf5_is_bare_dimension(h5, scale);
    int64_t length = is_compared ? scale->form.shape[0] : 0;
    AUTO_FREE double *values = heap_zeroed((size_t)length, sizeof *values);
    if (length && !hdf5_read(h5, scale, 0, length, NUMBER_F64, values, error)) return false;
    file_array_add_axis(array, names.items[axis], values, length);
  }
  return true;
}

static bool describe_array(Hdf5 *h5, FileArray *array, Error *error) {
  const Hdf5Array *stored = hdf5_find(h5, array->name);
  if (!stored) return FAIL(error, "%s changed while it was in use", h5->name);
  Hdf5Texts texts = stored->is_text ? hdf5_read_texts(h5, stored) : (Hdf5Texts){0};
  array->problem = texts.count ? NULL : stored->problem;
  array->form = stored->form;
  array->chunk_rows = stored->chunk_rows;
  if (array->problem) return true;
  for (int i = 0; i < texts.count; i++) texts_add(&array->texts, bytes_of(texts.items[i]), false);
  if (texts.count) {
    array->holding = HOLDS_TEXT;
    array->form = array_dense(NULL, NUMBER_U8, 1, &array->texts.count);
    return describe_axes(h5, stored, array, error);
  }
  Conventions conventions;
  if (!hdf5_admit(h5, stored, error) || !hdf5_conventions(h5, stored, &conventions, error))
    return false;
  file_array_annotate(
      array, &(AttributeOwner){.attribute = hdf5_attribute_at, &(Hdf5Place){h5, stored->path}},
      &conventions);
  return describe_axes(h5, stored, array, error);
}

static bool describe_hdf5(SourceFile *file, Error *error) {
  HOLD_FILE_LIBRARIES;
  for (FileArray *array = file->arrays; array < file->arrays + file->count; array++)
    if (array->wanted && !array->described && !describe_array(file->state, array, error))
      return false;
  return true;
}

static bool read_rows(const SourceFile *file, const FileArray *array, int64_t first, int64_t rows,
                      RunTaker *take, void *context, Error *error) {
  return hdf5_read_rows(file->path, array->name, &array->form, first, rows, take, context, error);
}

const FileReader HDF5_READER = {open_hdf5, describe_hdf5, rest, read_rows, rest};
