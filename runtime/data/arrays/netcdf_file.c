// Classic NetCDF files, of versions 1, 2 and 5.
#include "runtime/data/arrays/file.h"

#include "runtime/formats/netcdf.h"

#include <stdlib.h>

enum { SLAB_BYTES = 8 << 20 };

static bool open_netcdf(SourceFile *file, Error *error) {
  HOLD_FILE_LIBRARIES;
  int id = 0, count = 0;
  if (!netcdf_start(error) || !netcdf_open(file->path, &id, error)) return false;
  file->state = heap_copy(&id, sizeof id);
  if (file->count) return true;
  double least = netcdf_least_bytes(id);
  if (least > (double)file->status.st_size)
    return FAIL(error,
                "%s is truncated: its variables take %.0f bytes, but it has %lld" REMEDY
                "copy or download it again",
                file->path, least, (long long)file->status.st_size);
  char name[NC_MAX_NAME + 1] = "";
  nc.nc_inq(id, NULL, &count, NULL, NULL);
  for (int i = 0; i < count; i++) { // so an array's index is the variable's number
    nc.nc_inq_var(id, i, name, NULL, NULL, NULL, NULL);
    source_file_add(file, name);
  }
  return true;
}

static void rest(SourceFile *file) {
  HOLD_FILE_LIBRARIES;
  if (file->state) nc.nc_close(*(int *)file->state);
  free(file->state);
  file->state = NULL;
}

// Text has the type NUMBER_BOOL. False for too many axes.
static bool find_form(NetcdfVariable at, Array *form, int *dimensions) {
  nc_type type = NC_NAT;
  *form = (Array){0};
  if (nc.nc_inq_var(at.file, at.variable, NULL, &type, &form->rank, NULL, NULL) ||
      form->rank > ARRAY_MAX_RANK)
    return false;
  nc.nc_inq_var(at.file, at.variable, NULL, NULL, NULL, dimensions, NULL);
  for (int axis = 0; axis < form->rank; axis++) {
    size_t length = 0;
    nc.nc_inq_dim(at.file, dimensions[axis], NULL, &length);
    form->shape[axis] = (int64_t)length;
  }
  form->type = netcdf_number_type(type);
  return array_lay_out(form, false);
}

static bool get_rows(NetcdfVariable at, const Array *form, int64_t first, int64_t rows,
                     void *values) {
  size_t start[ARRAY_MAX_RANK] = {(size_t)first}, count[ARRAY_MAX_RANK] = {(size_t)rows};
  for (int axis = 1; axis < form->rank; axis++) count[axis] = (size_t)form->shape[axis];
  return nc.nc_get_vara(at.file, at.variable, start, count, values) == NC_NOERR;
}

// The file is as large as all its values, so this is bounded. NULL if they cannot be read.
static unsigned char *get_all(NetcdfVariable at, const Array *form) {
  unsigned char *values = heap_zeroed(array_bytes(form), 1);
  if (get_rows(at, form, 0, form->shape[0], values)) return values;
  free(values);
  return NULL;
}

static void add_axis(FileArray *array, int file, int dimension) {
  char name[NC_MAX_NAME + 1] = "";
  NetcdfVariable scale = {file, 0};
  int dimensions[ARRAY_MAX_RANK];
  Array form = {0};
  nc.nc_inq_dim(file, dimension, name, NULL);
  bool has_scale = array->form.rank > 1 && !nc.nc_inq_varid(file, name, &scale.variable) &&
                   find_form(scale, &form, dimensions) && form.rank == 1;
  AUTO_FREE unsigned char *stored = has_scale ? get_all(scale, &form) : NULL;
  int64_t length = stored ? form.shape[0] : 0;
  AUTO_FREE double *values = heap_zeroed((size_t)length, sizeof *values);
  form.data = stored;
  if (length) array_read(&form, 0, length, values);
  file_array_add_axis(array, name, values, length);
}

static void take_texts(FileArray *array, NetcdfVariable at) {
  Array *form = &array->form;
  AUTO_FREE unsigned char *letters = form->rank == 2 ? get_all(at, form) : NULL;
  if (!letters) array->problem = "holds text";
  for (int64_t row = 0; letters && row < form->shape[0]; row++) {
    const unsigned char *text = letters + row * form->shape[1];
    texts_add(&array->texts, (Bytes){text, strnlen((const char *)text, (size_t)form->shape[1])},
              false);
  }
  array->holding = HOLDS_TEXT;
  *form = array_dense(NULL, NUMBER_U8, 1, &array->texts.count);
}

static bool describe_array(const SourceFile *file, FileArray *array, Error *error) {
  NetcdfVariable at = {*(const int *)file->state, (int)(array - file->arrays)};
  int dimensions[ARRAY_MAX_RANK];
  if (!find_form(at, &array->form, dimensions)) {
    array->problem = "has an impossible shape";
    return true;
  }
  NumberType type = array->form.type;
  AttributeOwner owner = {file->path,       array->name, type, number_size(type) > 1,
                          netcdf_attribute, &at};
  Conventions conventions;
  if (type == NUMBER_BOOL)
    take_texts(array, at);
  else if (conventions_read(&owner, &conventions, error))
    file_array_annotate(array, &owner, &conventions);
  else
    return false;
  for (int axis = 0; !array->problem && axis < array->form.rank; axis++)
    add_axis(array, at.file, dimensions[axis]);
  return true;
}

static bool describe_netcdf(SourceFile *file, Error *error) {
  HOLD_FILE_LIBRARIES;
  for (FileArray *array = file->arrays; array < file->arrays + file->count; array++)
    if (array->wanted && !array->described && !describe_array(file, array, error)) return false;
  return true;
}

static bool read_slab(const SourceFile *file, const FileArray *array, int64_t first, int64_t rows,
                      void *values, Error *error) {
  NetcdfVariable at = {0, (int)(array - file->arrays)};
  HOLD_FILE_LIBRARIES;
  if (!netcdf_open(file->path, &at.file, error)) return false;
  bool done = get_rows(at, &array->form, first, rows, values);
  nc.nc_close(at.file);
  return done || FAIL(error, "%s: the variable %s is damaged", file->path, array->name);
}

static bool read_rows(const SourceFile *file, const FileArray *array, int64_t first, int64_t rows,
                      RunTaker *take, void *context, Error *error) {
  const Array *form = &array->form;
  int64_t width = array_size(form) / (form->rank ? form->shape[0] : 1),
          size = number_size(form->type);
  int64_t step = SLAB_BYTES / (width * size) + 1;
  AUTO(buffer_free) HostBuffer slab = {0};
  bool done = buffer_allocate(&slab, (size_t)((step < rows ? step : rows) * width * size),
                              file->path, error);
  for (int64_t row = 0; done && row < rows; row += step) {
    int64_t part = rows - row < step ? rows - row : step;
    done = read_slab(file, array, first + row, part, slab.data, error);
    if (done) take(context, row * width, form->type, slab.data, part * width);
  }
  return done;
}

const FileReader NETCDF_READER = {open_netcdf, describe_netcdf, rest, read_rows, rest};
