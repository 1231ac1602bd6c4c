// The arrays of one example are paired by their places, so their times and grids must agree.
#include "runtime/data/arrays/agreement.h"
#include "runtime/data/fields/field.h"

#include <math.h>

// Means are stamped with the start or the middle of their period, so times may be this many steps
// apart.
static const double MOST_SHIFT = 0.6;

typedef struct {
  SourceArray *array; // NULL if nothing tells the rows apart
  Times times;
} RowScale;

static void row_scale_free(RowScale *scale) {
  buffer_free(&scale->times.values);
}

// Each item of a list has its own: the coordinate of the rows, or a table's column of times.
static bool read_scale(const DataSource *list, const SourceArray *array, TimeColumn column,
                       RowScale *scale, Error *error) {
  DataSource *item = list->items[0];
  for (int i = 1; i < list->item_count; i++)
    if (list->items[i]->files == array->files) item = list->items[i];
  SourceArray *found =
      source_find(item, *array_axis(array, 0) || !column.name ? array_axis(array, 0) : column.name);
  if (!found || !*found->name) return true;
  found->wanted |= WANT_TEXT;
  if (!source_prepare(item, error)) return false;
  if (array_rows(found) == array_rows(array) &&
      times_read((ArrayList){&found, 1}, column.format, true, NULL, &scale->times, IGNORED_ERROR))
    scale->array = found;
  return true;
}

static double scale_at(const RowScale *scale, int64_t row) {
  double value = ((const double *)scale->times.values.data)[row];
  return is_date(value) ? time_in_gregorian(scale->times.calendar, value) : value;
}

static bool check_scales(const RowScale *first, const RowScale *own, Error *error) {
  int64_t rows = array_rows(first->array);
  if (rows != array_rows(own->array) || first->times.are_dates != own->times.are_dates ||
      (!own->times.are_dates && strcmp(first->array->name, own->array->name) != 0))
    return true;
  for (int64_t row = 0; row < rows; row++) {
    double time = scale_at(first, row), step = INFINITY;
    for (int64_t near = row - 1; near <= row + 1; near += 2)
      if (near >= 0 && near < rows) step = fmin(step, fabs(scale_at(first, near) - time));
    if (fabs(scale_at(own, row) - time) > MOST_SHIFT * fmin(step, 366 * DAY_SECONDS))
      return FAIL(error,
                  "%s differs from %s, but a list pairs its arrays row by row" REMEDY
                  "cut the files to the same times, or if the shift is meant, run the program "
                  "with --time none",
                  array_place(own->array, row).text, array_place(first->array, row).text);
  }
  return true;
}

static bool check_times(const DataSource *list, ArrayList arrays, TimeColumn column, Error *error) {
  AUTO(row_scale_free) RowScale first = {0};
  for (int i = 0; i < arrays.count; i++) {
    AUTO(row_scale_free) RowScale own = {0};
    if (!arrays.items[i]->is_fixed &&
        (!read_scale(list, arrays.items[i], column, first.array ? &own : &first, error) ||
         (own.array && !check_scales(&first, &own, error))))
      return false;
  }
  return true;
}

bool arrays_check_alignment(const DataSource *source, ArrayList arrays, TimeColumn column,
                            Error *error) {
  for (int i = 0; i < arrays.count; i++)
    for (int k = 0; k < i && json_array_size(first_part(arrays.items[i])->axes) > 1; k++)
      if (!arrays_check_grids(arrays.items[i], arrays.items[k], error)) return false;
  if (source->item_count > 1 && !(column.name && !strcmp(column.name, "none")) &&
      !check_times(source, arrays, column, error))
    return false;
  for (int i = 0; i < arrays.count; i++)
    if (arrays.items[i]->is_fixed && !array_check_fixed(arrays.items[i], error)) return false;
  return true;
}
