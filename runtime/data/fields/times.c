// The times of the rows, for a date field or for --time.
#include "runtime/data/fields/field.h"

#include <math.h>
#include <stdlib.h>

bool texts_join(ArrayList arrays, const MissingCodes *codes, Texts *joined, Error *error) {
  if (!array_read_texts(arrays.items[0], codes, joined, error)) return false;
  for (int k = 1; k < arrays.count; k++) {
    AUTO(texts_free) Texts before = *joined;
    AUTO(texts_free) Texts next = {0};
    *joined = (Texts){0};
    if (!array_read_texts(arrays.items[k], codes, &next, error)) return false;
    for (int64_t row = 0; row < before.count; row++) {
      const char *left = texts_at(&before, row),
                 *right = row < next.count ? texts_at(&next, row) : "";
      AUTO_FREE char *both = heap_format("%s %s", left, right);
      texts_add_raw(joined, *left && *right ? both : "");
    }
  }
  return true;
}

// The first row that does not fit, or the count. `times` may be NULL.
static int64_t read_dates(const Texts *texts, const char *format, double *times, Zone *zone) {
  for (int64_t row = 0; row < texts->count; row++) {
    double time = NAN;
    if (*texts_at(texts, row) &&
        !date_read_zoned(texts_at(texts, row), format, CALENDAR_GREGORIAN, &time, zone))
      return row;
    if (times) times[row] = time;
  }
  return texts->count;
}

int formats_that_fit(const Texts *texts, const char *formats[2]) {
  int count = 0;
  for (int i = 0; count < 2 && date_usual_format(i); i++)
    if (read_dates(texts, date_usual_format(i), NULL, &(Zone){ZONE_NONE}) == texts->count)
      formats[count++] = date_usual_format(i);
  return count;
}

static bool refuse_date(const SourceArray *array, const Texts *texts, int64_t row,
                        const char *format, Error *error) {
  const char *formats[2] = {0};
  int count = formats_that_fit(texts, formats);
  error_set(error, "%s: \"%.60s\" is not a date as %s has it" REMEDY, array_place(array, row).text,
            texts_at(texts, row), format ? format : "ISO 8601, with 2024-01-31 18:00,");
  if (count == 0)
    error_add(error, "correct it, or give the field the format of strptime that fits, as in "
                     "date(\"%%d/%%m/%%Y\")");
  if (count > 0) error_add(error, "declare a field date(\"%s\") for it", formats[0]);
  if (count > 1) error_add(error, ", or date(\"%s\"), which fits too", formats[1]);
  return false;
}

static bool holds_numbers(const Texts *texts) {
  for (int64_t row = 0; row < texts->count; row++)
    if (cell_kind((Cell){.text = bytes_of(texts_at(texts, row))}) == CELL_TEXT) return false;
  return true;
}

bool times_read(ArrayList arrays, const char *format, bool may_be_numbers,
                const MissingCodes *codes, Times *times, Error *error) {
  const SourceArray *array = arrays.items[0];
  const FileArray *part = first_part(array);
  Array form = array_form(array);
  *times = (Times){.are_dates = true, .calendar = part->time.calendar};
  bool is_numbers = arrays.count == 1 && !array->files->form && part->holding == HOLDS_NUMBERS &&
                    form.rank && array_size(&form) == form.shape[0];
  if (is_numbers && (part->time.unit > 0 || (may_be_numbers && !format))) {
    times->are_dates = part->time.unit > 0;
    return array_read_all(array, true, NULL, &times->values, error);
  }
  AUTO(texts_free) Texts texts = {0};
  if (!texts_join(arrays, codes, &texts, error) ||
      !buffer_allocate(&times->values, (size_t)texts.count * sizeof(double), array->name, error))
    return false;
  double *values = (double *)times->values.data;
  times->are_dates = format || !may_be_numbers || !holds_numbers(&texts);
  for (int64_t row = 0; !times->are_dates && row < texts.count; row++)
    values[row] = cell_value((Cell){.text = bytes_of(texts_at(&texts, row))});
  int64_t good = times->are_dates ? read_dates(&texts, format, values, &times->zone) : texts.count;
  return good == texts.count || refuse_date(array, &texts, good, format, error);
}
