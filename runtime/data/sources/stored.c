#include "runtime/data/sources/stored.h"

#include "runtime/data/sources/sink.h"
#include "runtime/formats/content.h"
#include "runtime/formats/idx.h"
#include "runtime/formats/npy.h"
#include "runtime/support/indices.h"
#include "runtime/support/parallel.h"
#include "runtime/support/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

bool stored_parse(Stored *stored, Error *error) {
  const char *name = stored->content.name;
  Bytes bytes = stored->content.bytes;
  if (is_npy(bytes)) return npy_parse(name, bytes, &stored->array, error);
  if (is_idx(bytes)) return idx_parse(name, bytes, &stored->array, error);
  return FAIL(error, "%s is not an npy or IDX file%s", name, content_hint(bytes));
}

void stored_free(Stored *stored) {
  buffer_free(&stored->content.owned);
  free(stored->context);
  free(stored->gaps);
  *stored = (Stored){0};
}

void stored_replace(Stored *stored, HostBuffer values, NumberType type) {
  buffer_free(&stored->content.owned);
  stored->content.owned = values;
  stored->content.bytes = buffer_bytes(&values);
  stored->array = array_dense(values.data, type, stored->array.rank, stored->array.shape);
}

TfccColumn column_of_row(const TfccColumn *column) {
  TfccColumn row = *column;
  if (row.field.window != WINDOW_PAST && row.field.window != WINDOW_FUTURE) return row;
  memmove(row.tensor.shape, row.tensor.shape + 1, (size_t)--row.tensor.rank * sizeof(int64_t));
  return row;
}

Place stored_place(const Stored *stored, int64_t element) {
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
  if (column->field.window == WINDOW_FIXED) return "declare it with the data's shape";
  if (column->field.is_declared && same_axes(&whole, &wanted, 0))
    return "if it is the same for all rows, declare it as fixed(...)";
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
  return column->is_target && !column->field.is_declared
             ? "the target's shape follows from the model's output and the loss"
             : "declare the input with the data's shape";
}

bool stored_check_shape(const Stored *stored, const TfccColumn *column, Error *error) {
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
              stored_place(stored, stray.element).text, column->is_target ? "label" : "index",
              value, range.low, range.end - 1, least, most, hint);
}

bool refuse_number(Place place, const TfccColumn *column, double value, Error *error) {
  const TfccTensor *tensor = &column->tensor;
  if (!isfinite(value))
    return FAIL(error,
                "%s: the value is %s, which is not finite" REMEDY "remove the row or fill it in",
                place.text,
                isnan(value) ? "NaN"
                : value > 0  ? "inf"
                             : "-inf");
  if ((column->index_limit || column->range_count) && value != floor(value))
    return FAIL(error, "%s: %.9g is not a whole number, as %s must be", place.text, value,
                column->is_target ? "a class label" : "an index");
  const char *hint = !is_real(tensor->type) ? "declare it as f32"
                     : isinf(element_store(tensor->type, &(double){0}, 0, value))
                         ? "scale the data down"
                         : "if it may be rounded, save the data as floats";
  return FAIL(error, "%s: %.15g does not fit `%s`, which is %s" REMEDY "%s", place.text, value,
              tensor->name, number_name(tensor->type), hint);
}

static bool refuse_value(const Stored *stored, const TfccColumn *column, int64_t element,
                         Error *error) {
  double value = 0;
  array_read(&stored->array, element, 1, &value);
  TfccIndexRange range = index_range_of(column, element % tensor_size(&column->tensor));
  if (range.count && isfinite(value) && value == floor(value))
    return refuse_index(stored, column, (StrayIndex){element, range}, error);
  return refuse_number(stored_place(stored, element), column, value, error);
}

bool refuse_gap(const Stored *stored, const TfccColumn *column, int64_t row, const char *tally,
                Error *error) {
  const Array *array = &stored->array;
  int64_t width = array_size(array) / array->shape[0];
  int64_t at = array->data ? first_not_finite(array->type, array->data + row * array->strides[0],
                                              width, true)
                           : 0;
  const char *way = !is_real(column->tensor.type) ? ""
                    : column->is_target
                        ? "write loss = masked(...) to leave such values out, or "
                        : "apply nan_to_num or isnan to the input in the model file, or ";
  return FAIL(error,
              "%s: the value is missing (NaN)%s" REMEDY
              "%spass --missing drop to leave out the rows",
              stored_place(stored, row * width + at % width).text, tally, way);
}

// Each of the tasks below takes a range of one column's rows.
typedef struct {
  const Stored *stored;
  const TfccColumn *column;
  int64_t width, grain; // the elements of a row, and the rows of a range
  DataSink sink;        // of all rows
} RowTasks;

static bool for_ranges(ParallelTask *task, const Stored *stored, const TfccColumn *column,
                       DataSink sink, Error *error) {
  enum { ELEMENTS = 1 << 20 };
  int64_t width = tensor_size(&column->tensor), grain = ELEMENTS / width + 1;
  return parallel_for((stored->array.shape[0] + grain - 1) / grain, task,
                      &(RowTasks){stored, column, width, grain, sink}, error);
}

static TfccRange rows_of(const RowTasks *tasks, int64_t index) {
  int64_t first = index * tasks->grain, all = tasks->stored->array.shape[0];
  return (TfccRange){first, all - first < tasks->grain ? all : first + tasks->grain};
}

static bool convert_range(void *context, int64_t index, Error *error) {
  const RowTasks *tasks = context;
  TfccRange rows = rows_of(tasks, index);
  DataSink sink = tasks->sink;
  sink.values += rows.first * tensor_bytes(&tasks->column->tensor);
  sink.gaps += rows.first;
  array_give_rows(&tasks->stored->array, rows.first, rows.end - rows.first, sink_take, &sink);
  return !sink.has_misfit ||
         refuse_value(tasks->stored, tasks->column, rows.first * tasks->width + sink.misfit, error);
}

static bool *open_gaps(Stored *stored) {
  if (!stored->gaps) stored->gaps = heap_zeroed((size_t)stored->array.shape[0], sizeof(bool));
  return stored->gaps;
}

bool stored_convert(Stored *stored, const TfccColumn *column, const MissingCodes *codes,
                    Error *error) {
  const Array *array = &stored->array;
  NumberType type = column->tensor.type;
  bool aligned = (uintptr_t)array->data % (uintptr_t)number_size(type) == 0;
  if (array->type == type && array_is_dense(array) && aligned && !codes->count) return true;
  HostBuffer converted;
  size_t size = (size_t)(array_size(array) * number_size(type));
  if (!buffer_allocate_or_spill(&converted, size, stored->content.name, error)) return false;
  DataSink sink = {type, converted.data, tensor_size(&column->tensor),
                   1,    codes,          .gaps = open_gaps(stored)};
  bool done = for_ranges(convert_range, stored, column, sink, error);
  if (done)
    stored_replace(stored, converted, type);
  else
    buffer_free(&converted);
  return done;
}

static bool find_gaps_in_range(void *context, int64_t index, Error *error) {
  const RowTasks *tasks = context;
  const Array *array = &tasks->stored->array;
  TfccRange rows = rows_of(tasks, index);
  int64_t at = rows.first * tasks->width, end = rows.end * tasks->width;
  at += first_not_finite(array->type, array->data + at * number_size(array->type), end - at, false);
  for (; at < end; at++) {
    double value = array->type == NUMBER_F32 ? ((const float *)array->data)[at]
                                             : ((const double *)array->data)[at];
    if (isinf(value)) return refuse_value(tasks->stored, tasks->column, at, error);
    if (tasks->sink.gaps && isnan(value)) tasks->sink.gaps[at / tasks->width] = true;
  }
  return true;
}

bool stored_find_gaps(Stored *stored, const TfccColumn *column, Error *error) {
  DataSink marks = {
      .gaps = column->field.allows_nan || !is_real(stored->array.type) ? NULL : open_gaps(stored)};
  if (is_real(stored->array.type) && !for_ranges(find_gaps_in_range, stored, column, marks, error))
    return false;
  if (stored->gaps && !memchr(stored->gaps, true, (size_t)stored->array.shape[0])) {
    free(stored->gaps);
    stored->gaps = NULL;
  }
  return true;
}

static bool check_row(const RowTasks *tasks, int64_t row, Error *error) {
  const TfccColumn *column = tasks->column;
  const Array *array = &tasks->stored->array;
  const unsigned char *values = array->data + row * tasks->width * number_size(array->type);
  StrayIndex stray;
  if (find_stray_index(column, values, 1, &stray) &&
      !isnan(element_load(array->type, values, stray.element))) {
    stray.element += row * tasks->width;
    return refuse_index(tasks->stored, column, stray, error);
  }
  for (int64_t i = 0; column->is_probability && i < tasks->width; i++) {
    double label = element_load(array->type, values, i);
    if (!isnan(label) && !is_probability(label))
      return FAIL(error,
                  "%s: the label %.9g is outside 0 to 1, which the loss needs" REMEDY
                  "renumber two classes as 0 and 1, or scale the values down",
                  stored_place(tasks->stored, row * tasks->width + i).text, label);
  }
  return true;
}

static bool check_range(void *context, int64_t index, Error *error) {
  const RowTasks *tasks = context;
  const bool *gaps = tasks->stored->gaps;
  TfccRange rows = rows_of(tasks, index);
  for (int64_t row = rows.first; row < rows.end; row++)
    if (!(gaps && gaps[row]) && !check_row(tasks, row, error)) return false;
  return true;
}

bool stored_check_ranges(const Stored *stored, const TfccColumn *column, Error *error) {
  return !(column->index_limit || column->range_count || column->is_probability) ||
         for_ranges(check_range, stored, column, (DataSink){0}, error);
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
