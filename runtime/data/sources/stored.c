#include "runtime/data/sources/stored.h"

#include "runtime/formats/content.h"
#include "runtime/formats/idx.h"
#include "runtime/formats/npy.h"
#include "runtime/support/indices.h"
#include "runtime/support/parallel.h"
#include "runtime/support/tensor.h"

#include <inttypes.h>
#include <math.h>

bool stored_parse(Stored *stored, Error *error) {
  const char *name = stored->content.name;
  Bytes bytes = stored->content.bytes;
  if (is_npy(bytes)) return npy_parse(name, bytes, &stored->array, error);
  if (is_idx(bytes)) return idx_parse(name, bytes, &stored->array, error);
  return FAIL(error, "%s is not an npy or IDX file%s", name, content_hint(bytes));
}

static Place place_of(const Stored *stored, int64_t element) {
  const Array *array = &stored->array;
  int64_t width = array_size(array) / array->shape[0];
  int64_t row = element / width, column = element % width;
  if (stored->locate) return stored->locate(stored, row, column);
  int64_t index[ARRAY_MAX_RANK];
  for (int axis = array->rank - 1; axis >= 0; axis--) {
    index[axis] = element % array->shape[axis];
    element /= array->shape[axis];
  }
  Place place;
  snprintf(place.text, sizeof place.text, "%s: row %" PRId64 ", column %" PRId64 " (index %.150s)",
           stored->content.name, row + 1, column + 1, tuple_text(array->rank, index).text);
  return place;
}

// ---- Shapes ----

typedef struct {
  int rank;
  int64_t lengths[ARRAY_MAX_RANK], size;
} Squeezed;

static Squeezed squeeze(int rank, const int64_t *shape) {
  Squeezed result = {.size = 1};
  for (int axis = 0; axis < rank; axis++) {
    if (shape[axis] != 1) result.lengths[result.rank++] = shape[axis];
    result.size *= shape[axis];
  }
  return result;
}

// With `turn` 1, the first axis of `found` is compared as its last.
static bool same_axes(const Squeezed *found, const Squeezed *wanted, int turn) {
  for (int axis = 0; axis < found->rank; axis++)
    if (found->lengths[(axis + turn) % found->rank] != wanted->lengths[axis]) return false;
  return found->rank == wanted->rank;
}

static const char *shape_hint(const Array *array, const TfccColumn *column) {
  Squeezed row = squeeze(array->rank - 1, array->shape + 1);
  Squeezed whole = squeeze(array->rank, array->shape);
  Squeezed wanted = squeeze(column->tensor.rank, column->tensor.shape);
  if (column->is_target && column->index_limit && row.size == wanted.size * column->index_limit)
    return "these labels look one-hot, but the loss takes class numbers: drop sparse_ from its "
           "name, or save y.argmax(-1)";
  if (column->is_target && wanted.rank && row.size * wanted.lengths[wanted.rank - 1] == wanted.size)
    return "if these are class numbers, the loss takes one-hot rows instead: put sparse_ before "
           "its "
           "name";
  if (row.rank > 1 && same_axes(&row, &wanted, 1))
    return "channels come last: save numpy.moveaxis(x, 1, -1)";
  if (same_axes(&whole, &wanted, 0)) return "the first axis counts rows: save one row as x[None]";
  if (array->rank == 2 && array->shape[0] == wanted.size)
    return "the first axis counts rows: save the transpose";
  return column->is_target ? "the target's shape follows from the model's output and the loss"
                           : "declare the input with the data's shape";
}

static bool check_shape(const Stored *stored, const TfccColumn *column, Error *error) {
  const Array *array = &stored->array;
  const TfccTensor *tensor = &column->tensor;
  const char *name = stored->content.name;
  if (array->rank == 0) return FAIL(error, "%s holds one number, not rows", name);
  if (array->shape[0] == 0) return FAIL(error, "%s has no rows", name);
  Squeezed row = squeeze(array->rank - 1, array->shape + 1);
  Squeezed wanted = squeeze(tensor->rank, tensor->shape);
  bool flat = row.rank <= 1 || wanted.rank <= 1;
  if (row.size == wanted.size && (flat || same_axes(&row, &wanted, 0))) return true;
  return FAIL(error, "%s has the shape %s, so each row is %s, but the %s `%s` is %s" REMEDY "%s",
              name, tuple_text(array->rank, array->shape).text,
              tuple_text(array->rank - 1, array->shape + 1).text,
              column->is_target ? "target" : "input", tensor->name,
              tuple_text(tensor->rank, tensor->shape).text, shape_hint(array, column));
}

// ---- Values ----

static bool refuse_index(const Stored *stored, const TfccColumn *column, StrayIndex stray,
                         Error *error) {
  const Array *array = &stored->array;
  TfccIndexRange range = stray.range;
  double least = INFINITY, most = -INFINITY, value = 0;
  for (int64_t row = 0, size = tensor_size(&column->tensor); row < array->shape[0]; row++)
    for (int64_t i = 0; i < range.count; i++) {
      array_read(array, row * size + range.first + i, 1, &value);
      least = fmin(least, value);
      most = fmax(most, value);
    }
  array_read(array, stray.element, 1, &value);
  const char *hint = range.low == 0 && least == 1 && most == (double)range.end
                         ? "so they seem to count from 1: subtract 1"
                     : value < (double)range.low
                         ? range.low ? "so renumber them" : "but none may be negative"
                     : column->is_target ? "so renumber them or give the model more outputs"
                                         : "so renumber them or enlarge the table that they index";
  return FAIL(error,
              "%s: the %s %.15g is outside %" PRId64 " to %" PRId64 REMEDY
              "they run from %.15g to %.15g, %s",
              place_of(stored, stray.element).text, column->is_target ? "label" : "index", value,
              range.low, range.end - 1, least, most, hint);
}

static bool refuse_value(const Stored *stored, const TfccColumn *column, int64_t element,
                         Error *error) {
  double value = 0;
  array_read(&stored->array, element, 1, &value);
  Place place = place_of(stored, element);
  const TfccTensor *tensor = &column->tensor;
  if (!isfinite(value))
    return FAIL(error,
                "%s: the value is %s, which is not finite" REMEDY "remove the row or fill it in",
                place.text,
                isnan(value) ? "NaN"
                : value > 0  ? "inf"
                             : "-inf");
  TfccIndexRange range = index_range_of(column, element % tensor_size(tensor));
  if (range.count && value == floor(value))
    return refuse_index(stored, column, (StrayIndex){element, range}, error);
  if (range.count)
    return FAIL(error, "%s: %.9g is not a whole number, as %s must be", place.text, value,
                column->is_target ? "a class label" : "an index");
  const char *hint = !is_real(tensor->type) ? "declare it as f32"
                     : isinf(element_store(tensor->type, &(double){0}, 0, value))
                         ? "scale the data down"
                         : "if it may be rounded, save the data as floats";
  return FAIL(error, "%s: %.15g does not fit `%s`, which is %s" REMEDY "%s", place.text, value,
              tensor->name, number_name(tensor->type), hint);
}

// Each of the searches below takes a range of elements, or of rows, of one column.
typedef struct {
  const Array *array;
  const TfccColumn *column;
  unsigned char *converted;
} ValueSearch;

enum { GRAIN = 1 << 20 }; // elements

static int64_t convert_range(void *context, int64_t first, int64_t end) {
  const ValueSearch *search = context;
  NumberType type = search->column->tensor.type;
  return first + array_convert_part(search->array, first, end - first, type,
                                    search->converted + first * number_size(type));
}

static int64_t find_not_finite(void *context, int64_t first, int64_t end) {
  const Array *array = ((const ValueSearch *)context)->array;
  const unsigned char *start = array->data + first * number_size(array->type);
  return first + first_not_finite(array->type, start, end - first, false);
}

static int64_t find_improbable(void *context, int64_t first, int64_t end) {
  const Array *array = ((const ValueSearch *)context)->array;
  while (first < end && is_probability(element_load(array->type, array->data, first))) first++;
  return first;
}

static int64_t find_stray_row(void *context, int64_t first, int64_t end) {
  const ValueSearch *search = context;
  const TfccTensor *tensor = &search->column->tensor;
  StrayIndex stray;
  return find_stray_index(search->column, search->array->data + first * tensor_bytes(tensor),
                          end - first, &stray)
             ? first + stray.element / tensor_size(tensor)
             : end;
}

static bool convert(Stored *stored, const TfccColumn *column, Error *error) {
  Array *array = &stored->array;
  NumberType type = column->tensor.type;
  bool aligned = (uintptr_t)array->data % (uintptr_t)number_size(type) == 0;
  if (array->type == type && array_is_dense(array) && aligned) return true;
  HostBuffer converted;
  size_t size = (size_t)(array_size(array) * number_size(type));
  if (!buffer_allocate_or_spill(&converted, size, stored->content.name, error)) return false;
  int64_t good = parallel_search(array_size(array), GRAIN, convert_range,
                                 &(ValueSearch){array, column, converted.data});
  if (good < array_size(array)) {
    buffer_free(&converted);
    return refuse_value(stored, column, good, error);
  }
  buffer_free(&stored->content.owned);
  stored->content.owned = converted;
  stored->content.bytes = buffer_bytes(&converted);
  *array = array_dense(converted.data, type, array->rank, array->shape);
  return true;
}

static bool check_indices(const Stored *stored, const TfccColumn *column, Error *error) {
  if (!column->index_limit && !column->range_count) return true;
  const Array *array = &stored->array;
  int64_t size = tensor_size(&column->tensor);
  int64_t row = parallel_search(array->shape[0], GRAIN / size, find_stray_row,
                                &(ValueSearch){array, .column = column});
  if (row == array->shape[0]) return true;
  StrayIndex stray;
  find_stray_index(column, array->data + row * tensor_bytes(&column->tensor), 1, &stray);
  stray.element += row * size;
  return refuse_index(stored, column, stray, error);
}

static bool check_probabilities(const Stored *stored, Error *error) {
  const Array *array = &stored->array;
  int64_t bad =
      parallel_search(array_size(array), GRAIN, find_improbable, &(ValueSearch){.array = array});
  return bad == array_size(array) ||
         FAIL(error,
              "%s: the label %.9g is outside 0 to 1, which the loss needs" REMEDY
              "renumber two classes as 0 and 1, or scale the values down",
              place_of(stored, bad).text, element_load(array->type, array->data, bad));
}

bool stored_fit(Stored *stored, const TfccColumn *column, Error *error) {
  if (!check_shape(stored, column, error) || !convert(stored, column, error)) return false;
  const Array *array = &stored->array;
  int64_t count = is_real(array->type) ? array_size(array) : 0;
  int64_t good = parallel_search(count, GRAIN, find_not_finite, &(ValueSearch){.array = array});
  if (good < count) return refuse_value(stored, column, good, error);
  return check_indices(stored, column, error) &&
         (!column->is_probability || check_probabilities(stored, error));
}

typedef struct {
  const Archive *archive;
  const Member *const *members;
  Stored *stored;
} Unpacking;

static bool unpack_member(void *context, int64_t index, Error *error) {
  const Unpacking *all = context;
  return archive_read(all->archive, all->members[index], &all->stored[index].content, error) &&
         stored_parse(&all->stored[index], error);
}

bool stored_unpack(const Archive *archive, const Member *const *members, int count, Stored *stored,
                   Error *error) {
  return parallel_for(count, unpack_member, &(Unpacking){archive, members, stored}, error);
}
