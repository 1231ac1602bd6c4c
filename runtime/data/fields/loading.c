// The values of fields, in the columns' types.
#include "runtime/data/fields/field.h"

#include "runtime/formats/pictures/picture.h"
#include "runtime/support/parallel.h"
#include "runtime/support/tensor.h"

#include <stdlib.h>

typedef struct {
  const Field *field;
  int64_t first;
} FieldOrigin;

static Place place_in(const Field *field, int64_t row, int64_t element) {
  const SourceArray *array =
      field->arrays.items[field->kind == FIELD_NUMBERS ? element % field->arrays.count : 0];
  Place place = array_place(array, row);
  int64_t width = tensor_size(&field->row.tensor) / field->arrays.count;
  size_t length = strlen(place.text);
  if (field->kind == FIELD_NUMBERS && width > 1)
    snprintf(place.text + length, sizeof place.text - length, ", element %lld",
             (long long)(element / field->arrays.count) + 1);
  return place;
}

static Place locate(const Stored *stored, int64_t row, int64_t column) {
  const FieldOrigin *origin = stored->context;
  return place_in(origin->field, origin->first + row, column);
}

Stored field_stored(const Field *field, int64_t first, int64_t rows) {
  const TfccTensor *tensor = &field->row.tensor;
  const SourceArray *array = field->arrays.items[0];
  Stored stored = {.array =
                       array_dense(NULL, tensor->type, 2, (int64_t[]){rows, tensor_size(tensor)}),
                   locate,
                   heap_copy(&(FieldOrigin){field, first}, sizeof(FieldOrigin))};
  snprintf(stored.content.name, sizeof stored.content.name, "%s: %.200s%s", array->files->path,
           array->name, field->arrays.count > 1 ? " and the others" : "");
  return stored;
}

bool field_read(const Fields *fields, const Field *field, int64_t first, int64_t rows, void *values,
                bool *gaps, Error *error) {
  if (field->pictures) return pictures_read(field->pictures, first, rows, values, gaps, error);
  const TfccTensor *tensor = &field->row.tensor;
  int count = field->arrays.count;
  int64_t width = tensor_size(tensor) / count;
  for (int k = 0; k < count; k++) {
    const SourceArray *array = field->arrays.items[k];
    int64_t own_rows = is_fixed(&field->row) ? array->starts[1] : rows;
    DataSink sink = {tensor->type,
                     (unsigned char *)values + (int64_t)k * number_size(tensor->type),
                     width * rows / own_rows,
                     count,
                     &fields->options->rows.missing_values,
                     .gaps = is_fixed(&field->row) ? NULL : gaps};
    if (!array_read_rows(array, first, own_rows, false, &sink, error)) return false;
    if (sink.has_misfit)
      return refuse_number(
          place_in(field, first + sink.misfit / width, sink.misfit % width * count + k),
          &field->row, sink.misfit_value, error);
  }
  return true;
}

const SourceArray *fields_widest_array(const Fields *fields) {
  const Field *widest = NULL;
  for (const Field *field = fields->items; field < fields->items + fields->options->column_count;
       field++)
    if (!is_fixed(&field->row) &&
        (!widest || tensor_bytes(&field->row.tensor) > tensor_bytes(&widest->row.tensor)))
      widest = field;
  return (widest ? widest : fields->items)->arrays.items[0];
}

// ---- All rows ----

typedef struct {
  const Fields *fields;
  const Field *field;
  const Stored *stored;
  const int64_t *starts;
} BlockReading;

static bool read_block(void *context, int64_t index, Error *error) {
  const BlockReading *all = context;
  int64_t first = all->starts[index];
  return field_read(all->fields, all->field, first, all->starts[index + 1] - first,
                    all->stored->content.owned.data + first * all->stored->array.strides[0],
                    all->stored->gaps + first, error);
}

static bool read_numbers(const Fields *fields, const Field *field, const Stored *stored,
                         Error *error) {
  enum { BLOCK_BYTES = 2 << 20 };
  if (is_fixed(&field->row))
    return field_read(fields, field, 0, 1, stored->content.owned.data, NULL, error);
  int64_t count = 0;
  AUTO_FREE int64_t *starts = array_cut(
      field->arrays.items[0], BLOCK_BYTES / stored->array.strides[0] + 1, INT64_MAX, &count);
  return parallel_for(count, read_block, &(BlockReading){fields, field, stored, starts}, error);
}

static bool read_dates(const Fields *fields, const Field *field, const Stored *stored,
                       Error *error) {
  Times times = {0};
  bool done = times_read(field->arrays, field->row.field.format, false,
                         &fields->options->rows.missing_values, &times, error);
  int32_t *pairs = (int32_t *)stored->content.owned.data;
  for (int64_t row = 0; done && row < fields->rows; row++) {
    double time = ((const double *)times.values.data)[row];
    stored->gaps[row] = !is_date(time);
    time = is_date(time) ? floor(time_in_gregorian(times.calendar, time)) : 0;
    pairs[2 * row] = (int32_t)floor(time / DAY_SECONDS);
    pairs[2 * row + 1] = (int32_t)(time - floor(time / DAY_SECONDS) * DAY_SECONDS);
  }
  buffer_free(&times.values);
  return done;
}

// An array in memory that needs no change, such as a mapped npy file, is used in place.
static const unsigned char *values_in_place(const Fields *fields, const Field *field) {
  const SourceArray *array = field->arrays.items[0];
  const FileArray *part = first_part(array);
  NumberType type = field->row.tensor.type;
  bool fits = field->kind == FIELD_NUMBERS && field->arrays.count == 1 && array->file_count == 1 &&
              !part->conventions && !fields->options->rows.missing_values.count &&
              part->form.type == type && array_is_dense(&part->form) &&
              (uintptr_t)part->form.data % (uintptr_t)number_size(type) == 0;
  return fits ? part->form.data : NULL;
}

static bool load_field(const Fields *fields, Field *field, Stored *stored, const Stored *twin,
                       Error *error) {
  int64_t rows = is_fixed(&field->row) ? 1 : fields->rows;
  *stored = field_stored(field, 0, rows);
  if (twin) {
    stored->array.data = twin->array.data;
    stored->gaps = twin->gaps ? heap_copy(twin->gaps, (size_t)rows) : NULL;
    return true;
  }
  if (field->kind == FIELD_PICTURE &&
      !(field->pictures = pictures_open(field, fields->options, error)))
    return false;
  if (field->is_streamed || (stored->array.data = values_in_place(fields, field))) return true;
  if (!buffer_allocate_or_spill(&stored->content.owned, array_bytes(&stored->array),
                                stored->content.name, error))
    return false;
  stored->array.data = stored->content.owned.data;
  stored->gaps = heap_zeroed((size_t)rows, sizeof(bool));
  if (field->kind == FIELD_CATEGORY) return levels_read(fields, field, stored, error);
  return (field->kind == FIELD_DATE ? read_dates : read_numbers)(fields, field, stored, error);
}

bool fields_load(Fields *fields, Stored *stored, Error *error) {
  for (int i = 0; i < fields->options->column_count; i++) {
    Field *field = &fields->items[i];
    if (!load_field(fields, field, &stored[i],
                    field->twin ? &stored[field->twin - fields->items] : NULL, error))
      return false;
  }
  return true;
}

bool fields_try_pictures(const Fields *fields, Error *error) {
  for (const Field *field = fields->items; field < fields->items + fields->options->column_count;
       field++) {
    AUTO(texts_free) Texts paths = {0};
    json_auto_t *endings = json_object();
    if (field->kind == FIELD_PICTURE && !picture_paths(field->arrays.items[0], &paths, error))
      return false;
    for (int64_t row = 0; row < paths.count; row++) {
      const char *path = texts_at(&paths, row), *ending = path + picture_stem_length(path);
      AUTO(picture_free) Picture picture = {0};
      if (!*path || json_object_get(endings, ending)) continue;
      json_object_set_new_nocheck(endings, ending, json_true());
      if (!picture_load(path, &picture, error)) return false;
    }
  }
  return true;
}
