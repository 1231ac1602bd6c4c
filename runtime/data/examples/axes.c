// The arrays of --time and --groups, which no model reads.
#include "runtime/data/examples/examples.h"

#include "runtime/data/arrays/agreement.h"
#include "runtime/support/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static bool is_given(const char *name) {
  return name && strcmp(name, "none") != 0;
}

static bool has_windows(const Examples *examples) {
  return examples->before + examples->after + examples->horizon > 0;
}

static bool needs_times(const Examples *examples) {
  const RowChoices *choices = &examples->options->rows;
  return has_windows(examples) || choices->validation_from || choices->test_from;
}

// Later files need their groups only for windows.
static bool needs_groups(const Examples *examples) {
  return is_given(examples->options->rows.groups) &&
         (has_windows(examples) || examples->options->splits_rows);
}

bool examples_need_source(const Examples *examples, bool has_fields) {
  return needs_groups(examples) || ((has_fields || is_given(examples->options->rows.time)) &&
                                    (needs_times(examples) || examples->options->wants_times));
}

static bool prepare(const Examples *examples, DataSource *source, ArrayList arrays, Error *error) {
  for (int i = 0; i < arrays.count; i++) arrays.items[i]->wanted |= WANT_TEXT;
  if (!source_prepare(source, error)) return false;
  for (int i = 0; i < arrays.count; i++)
    if (array_rows(arrays.items[i]) != examples->row_count)
      return FAIL(error, "%s: %s has %" PRId64 " rows, but the model's columns have %" PRId64,
                  source->name, arrays.items[i]->name, array_rows(arrays.items[i]),
                  examples->row_count);
  return true;
}

// ---- Times ----

static const char *spelling_of(const TfccColumn *column) {
  return column->field.from ? column->field.from : column->tensor.name;
}

// The date field of that name, or without a name the only one.
static const TfccColumn *date_field(const Examples *examples, const char *name) {
  const TfccColumn *found = NULL;
  for (const TfccColumn *column = examples->options->columns;
       column < examples->options->columns + examples->declared_columns; column++) {
    if (column->field.kind != FIELD_DATE ||
        (name && strcmp(name, column->tensor.name) != 0 && strcmp(name, spelling_of(column)) != 0))
      continue;
    if (found && !name && strcmp(spelling_of(found), spelling_of(column)) != 0) return NULL;
    found = column;
  }
  return found;
}

bool is_time_coordinate(const SourceArray *array) {
  const FileArray *part = first_part(array);
  return part->time.unit > 0 ||
         (part->holding == HOLDS_NUMBERS && part->form.rank == 1 &&
          (is_time_axis(array->name) || is_time_axis(json_text_at(part->attributes, "axis"))));
}

// Leaves the list empty where there are no times.
static bool find_time(const Examples *examples, DataSource *source, const Fields *fields,
                      const TfccColumn *date, ArrayList *arrays, Error *error) {
  const char *name = examples->options->rows.time;
  int64_t index = date ? date - examples->options->columns : 0;
  if (date && fields->items && index < examples->options->column_count) {
    for (int i = 0; i < fields->items[index].arrays.count; i++)
      HEAP_PUSH(arrays->items, arrays->count, fields->items[index].arrays.items[i]);
    return true;
  }
  if (name || date) {
    if (source_select(source, name ? "--time" : "the date", date ? spelling_of(date) : name, arrays,
                      error))
      return true;
    arrays->count = 0;
    return !needs_times(examples);
  }
  SourceArray *axis =
      fields->items ? source_find(source, array_axis(fields_widest_array(fields), 0)) : NULL;
  if (!axis) return true;
  axis->wanted |= WANT_NUMBERS;
  if (!source_prepare(source, error)) return false;
  if (is_time_coordinate(axis)) HEAP_PUSH(arrays->items, arrays->count, axis);
  return true;
}

static bool read_times(Examples *examples, DataSource *source, const Fields *fields, Error *error) {
  const RowChoices *choices = &examples->options->rows;
  if ((choices->time && !is_given(choices->time)) ||
      !(needs_times(examples) || examples->options->wants_times))
    return true;
  const TfccColumn *date = date_field(examples, choices->time);
  ArrayList arrays = {0};
  bool done = find_time(examples, source, fields, date, &arrays, error);
  if (done && arrays.count) {
    examples->time_array = arrays.items[0];
    done =
        prepare(examples, source, arrays, error) &&
        times_read(arrays, date ? date->field.format : NULL, !date, NULL, &examples->times, error);
  }
  free((void *)arrays.items);
  return done;
}

// ---- Groups ----

static bool read_groups(Examples *examples, DataSource *source, Error *error) {
  ArrayList arrays = {0};
  AUTO(texts_free) Texts texts = {0};
  bool done = source_select(source, "--groups", examples->options->rows.groups, &arrays, error) &&
              prepare(examples, source, arrays, error) && texts_join(arrays, NULL, &texts, error);
  const SourceArray *array = done ? arrays.items[0] : NULL;
  free((void *)arrays.items);
  if (!done) return false;
  examples->groups = heap_zeroed((size_t)texts.count, sizeof *examples->groups);
  json_auto_t *levels = levels_find(&texts, INT32_MAX, examples->groups);
  // They are numbered again as they come, so that the last groups are those of the last rows.
  AUTO_FREE int32_t *numbers = heap_zeroed(json_array_size(levels), sizeof *numbers);
  for (int64_t row = 0; row < texts.count; row++) {
    if (examples->groups[row] < 0)
      return FAIL(error, "%s: the row has no group" REMEDY "fill it in, or remove the row",
                  array_place(array, row).text);
    int32_t *number = &numbers[examples->groups[row]];
    if (!*number) *number = (int32_t)++examples->group_count;
    examples->groups[row] = *number - 1;
  }
  return true;
}

bool examples_read_axes(Examples *examples, DataSource *source, const Fields *fields,
                        Error *error) {
  return read_times(examples, source, fields, error) &&
         (!needs_groups(examples) || read_groups(examples, source, error));
}
