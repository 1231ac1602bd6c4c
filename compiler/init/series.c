// The times and the groups of a forecast. Each choice is tried with the program's own windows.
#include "compiler/init/survey.h"

#include "runtime/data/examples/examples.h"

enum { MOST_TRIED_GROUPS = 32 };

typedef struct {
  const char *time, *groups; // as for the flags, or NULL
  const Look *date;          // or NULL
} SeriesKeys;

static const char *spelling(const Survey *survey, const SourceArray *array) {
  return survey->source->form
             ? arena_format(survey->arena, "#%d", (int)(array - survey->source->arrays) + 1)
             : array->name;
}

static TfccColumn date_column(const Survey *survey, const Look *date) {
  const char *from = spelling(survey, date->array);
  if (date->clock) from = arena_format(survey->arena, "%s,%s", from, spelling(survey, date->clock));
  return (TfccColumn){.tensor.name = "when",
                      .field = {.kind = FIELD_DATE, .from = from, .format = date->format}};
}

// The examples with that past, or 0 with an error. `share` of them must be fit for validation.
static int64_t count_windows(const Survey *survey, SeriesKeys series, int64_t past, double share,
                             Error *error) {
  TfccColumn columns[3] = {
      {.tensor = {.rank = 1, .shape = {past}}, .field.window = WINDOW_PAST},
      {.tensor = {.rank = 1, .shape = {1}}, .is_target = true, .field.window = WINDOW_FUTURE}};
  if (series.date) columns[2] = date_column(survey, series.date);
  DatasetOptions options = {columns, 2,
                            .rows = {series.time, series.groups, .drops_missing = true}};
  AUTO_FREE unsigned char *zeros = heap_zeroed((size_t)survey->rows, 1);
  Stored stored[2] = {{.array = array_dense(zeros, NUMBER_U8, 1, &survey->rows)}};
  stored[1] = stored[0];
  AUTO(examples_free)
  Examples examples = examples_begin(survey->place, &options, series.date ? 3 : 2, stored);
  bool done = examples_read_axes(&examples, survey->source, &(Fields){0}, error) &&
              examples_find(&examples, error);
  int64_t count = examples.parts[PART_TRAIN].count;
  done = done && (share == 0 || examples_hold_out(&examples, share, 0, error));
  for (int i = 0; i < 2; i++) stored_free(&stored[i]);
  return done ? count : 0;
}

static bool is_named_as_time(const SourceArray *array) {
  static const char *const WORDS[] = {"year", "quarter", "month", "week", "day",
                                      "date", "hour",    "time",  "step", "timestamp"};
  for (int i = 0; i < COUNT_OF(WORDS); i++)
    if (has_last_word(array->name, WORDS[i])) return true;
  return false;
}

// Makes the times rise, if need be within the groups of a column under which most steps are even.
static bool find_groups(Survey *survey, SeriesKeys *series, Error *error) {
  if (count_windows(survey, *series, 1, 0, error)) return true;
  for (int i = 0; i < survey->inputs.count && i < MOST_TRIED_GROUPS; i++) {
    const Look *look = &survey->inputs.items[i];
    if (look->rank || look->is_fixed || look == series->date ||
        look->array == survey->target.array || is_named_as_time(look->array))
      continue;
    SeriesKeys grouped = {series->time, spelling(survey, look->array), series->date};
    if (3 * count_windows(survey, grouped, 1, 0, IGNORED_ERROR) < 2 * survey->rows) continue;
    *series = grouped;
    survey->groups = look->array;
    return true;
  }
  return false;
}

// A column of numbers such as Year is the time if it rises.
static SeriesKeys find_numeric_time(Survey *survey) {
  for (Look *look = survey->inputs.items; look < survey->inputs.items + survey->inputs.count;
       look++) {
    if (look->rank || look->is_fixed || look->has_gaps || look->array == survey->target.array ||
        !is_named_as_time(look->array))
      continue;
    SeriesKeys series = {.time = spelling(survey, look->array)};
    if (!find_groups(survey, &series, IGNORED_ERROR)) continue;
    survey->time = look->array;
    *look = (Look){look->array, .reason = "is the time"};
    return series;
  }
  return (SeriesKeys){0};
}

// The times that a program finds by itself.
static SeriesKeys find_usual_time(const Survey *survey) {
  for (int i = 0; i < survey->inputs.count; i++)
    if (survey->inputs.items[i].use == USE_DATE)
      return (SeriesKeys){.date = &survey->inputs.items[i]};
  SourceArray *axis = source_find(survey->source, array_axis(survey->target.array, 0));
  if (!axis || !*axis->name) return (SeriesKeys){0};
  axis->wanted |= WANT_NUMBERS;
  axis->is_fixed = false;
  bool is_time = source_prepare(survey->source, IGNORED_ERROR) && is_time_coordinate(axis);
  return (SeriesKeys){.time = is_time ? axis->name : NULL};
}

bool survey_series(Survey *survey, Error *error) {
  SeriesKeys series = find_usual_time(survey);
  if (!series.date && !series.time)
    series = find_numeric_time(survey);
  else if (!find_groups(survey, &series, error))
    return false;
  SeriesKeys by_rows = {"none", .groups = series.groups};
  int64_t most = count_windows(survey, by_rows, survey->past, VALIDATION_SHARE, error);
  survey->ignores_gaps =
      2 * count_windows(survey, series, survey->past, VALIDATION_SHARE, IGNORED_ERROR) < most;
  return most > 0;
}
