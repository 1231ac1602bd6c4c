#include "runtime/data/arrays/file.h"

#include "runtime/formats/compression.h"
#include "runtime/formats/digest.h"
#include "runtime/formats/file.h"
#include "runtime/formats/hdf5/file.h"
#include "runtime/formats/idx.h"
#include "runtime/formats/netcdf.h"
#include "runtime/formats/npy.h"
#include "runtime/support/json.h"

#include <stdlib.h>

const FileReader *grid_reader_for(const char *path) {
  struct stat status;
  FILE *stream = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
  if (!stream) return NULL;
  unsigned char block[4096 + 8];
  Bytes start = {block, fread(block, 1, sizeof block, stream)};
  fclose(stream);
  return is_classic_netcdf(start) ? &NETCDF_READER : is_hdf5(start) ? &HDF5_READER : NULL;
}

// Watching a file keeps it open, which thousands cannot be.
bool source_file_load(const SourceFile *file, Content *content, Error *error) {
  if (!file->is_one_of_many) return content_load(file->path, content, error);
  *content = (Content){0};
  snprintf(content->name, sizeof content->name, "%s", file->path);
  bool done = file_map(file->path, &content->owned, error);
  if (done && is_gzip(buffer_bytes(&content->owned))) {
    AUTO(buffer_free) HostBuffer packed = content->owned;
    done = gzip_decompress(file->path, buffer_bytes(&packed), &content->owned, error);
  }
  content->bytes = buffer_bytes(&content->owned);
  return done;
}

static bool choose_reader(SourceFile *file, Error *error) {
  if (stat(file->path, &file->status) != 0) return FAIL(error, "cannot read %s: %m", file->path);
  file->reader = S_ISDIR(file->status.st_mode) ? &NPY_READER : grid_reader_for(file->path);
  if (file->reader) return true;
  if (!source_file_load(file, &file->content, error)) return false;
  Bytes bytes = file->content.bytes;
  file->reader = is_npy(bytes) || is_idx(bytes) || is_zip(bytes) || is_tar(bytes) ? &NPY_READER
                                                                                  : &TABLE_READER;
  return true;
}

bool source_file_open(SourceFile *file, Error *error) {
  return (file->reader || choose_reader(file, error)) && file->reader->open(file, error);
}

void source_file_close(SourceFile *file) {
  if (file->reader) file->reader->close(file);
  for (FileArray *array = file->arrays; array && array < file->arrays + file->count; array++) {
    free(array->name);
    free(array->conventions);
    buffer_free(&array->storage);
    texts_free(&array->texts);
    json_decref(array->attributes);
    json_decref(array->axes);
  }
  buffer_free(&file->content.owned);
  free(file->arrays);
  free(file->path);
}

static bool check_unchanged(const SourceFile *file, Error *error) {
  struct stat now;
  const struct stat *then = &file->status;
  if (stat(file->path, &now) == 0 && now.st_size == then->st_size &&
      now.st_mtim.tv_sec == then->st_mtim.tv_sec && now.st_mtim.tv_nsec == then->st_mtim.tv_nsec)
    return true;
  error_set(error,
            "%s changed while it was in use" REMEDY
            "put it back, or let its writer finish, and run the command again",
            file->path);
  error->is_input_change = true;
  return false;
}

bool source_file_read(const SourceFile *file, const FileArray *array, int64_t first, int64_t rows,
                      RunTaker *take, void *context, Error *error) {
  if (rows == 0 || array_size(&array->form) == 0) return true;
  if (array->form.data) {
    array_give_rows(&array->form, first, rows, take, context);
    return true;
  }
  if (!check_unchanged(file, error)) return false;
  bool done = file->reader->read(file, array, first, rows, take, context, error);
  return check_unchanged(file, error) && done;
}

// ---- For the readers ----

FileArray *source_file_add(SourceFile *file, const char *name) {
  HEAP_PUSH(file->arrays, file->count, (FileArray){.name = heap_format("%s", name)});
  return &file->arrays[file->count - 1];
}

FileArray *source_file_find(const SourceFile *file, const char *name) {
  for (int i = 0; i < file->count; i++)
    if (strcmp(file->arrays[i].name, name) == 0) return &file->arrays[i];
  return NULL;
}

void file_array_annotate(FileArray *array, const AttributeOwner *owner,
                         const Conventions *conventions) {
  static const char *const NAMES[] = {"units",         "calendar", "long_name",
                                      "standard_name", "axis",     "positive"};
  if (conventions->is_packed || conventions->span > 0 || conventions_can_mask(conventions))
    array->conventions = heap_copy(conventions, sizeof *conventions);
  array->attributes = json_object();
  for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++) {
    Attribute found = owner->attribute(owner->context, NAMES[i]);
    if (*found.text) json_object_set_new(array->attributes, NAMES[i], json_text(found.text));
  }
  array->time = time_units_read(json_text_at(array->attributes, "units"),
                                json_text_at(array->attributes, "calendar"));
}

void file_array_count_time(FileArray *array, const char *unit) {
  char units[40];
  snprintf(units, sizeof units, "%s since 1970-01-01", unit);
  if (!strchr("YMW", *unit)) array->time = time_units_read(units, "");
  if (array->time.unit == 0)
    array->problem = "counts years, months or weeks; save it as datetime64[D]";
}

void file_array_mask_lowest(FileArray *array) {
  NumberType type = array->form.type;
  double least = type == NUMBER_I32 ? -INT32_MAX : -0x1p63 + 1024;
  Conventions conventions = {type, .scale = 1, .limits = {least, INFINITY}};
  array->conventions = heap_copy(&conventions, sizeof conventions);
}

void file_array_add_axis(FileArray *array, const char *name, const double *coordinates,
                         int64_t length) {
  uint64_t sum = 0;
  bool rises = true, falls = true;
  for (int64_t i = 0; i < length; i++) {
    rises &= i == 0 || coordinates[i] > coordinates[i - 1];
    falls &= i == 0 || coordinates[i] < coordinates[i - 1];
    // Tools rewrite coordinates in either precision.
    sum = digest(sum, &(float){(float)coordinates[i] + 0.0F}, sizeof(float));
  }
  if (length && array->axes) array->grid = digest(array->grid, &sum, sizeof sum);
  if (!array->axes) array->axes = json_array();
  json_array_append_new(array->axes,
                        json_pack("{so si so* so*}", "name", json_text(name), "direction",
                                  rises - falls, "length", length ? json_integer(length) : NULL,
                                  "digest", length ? json_digest(sum) : NULL));
}
