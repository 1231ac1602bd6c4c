// Which rows begin an example: its windows lie in one group, span no gap in time, and miss no
// value.
#include "runtime/data/examples/examples.h"

#include "runtime/support/arithmetic.h"
#include "runtime/support/console.h"
#include "runtime/support/tensor.h"

#include <inttypes.h>
#include <stdlib.h>

// A longer step than this many of the usual one is a gap. Months differ by less.
static const double GAP_STEPS = 1.5;
// The usual steps of two files are the same up to this factor.
static const double SAME_STEP = 1.25;

int64_t column_rows(const TfccColumn *column) {
  return column->field.window == WINDOW_PAST || column->field.window == WINDOW_FUTURE
             ? column->tensor.shape[0]
             : 1;
}

// Counted from the example's own row.
static int64_t first_row_of(const TfccColumn *column) {
  return column->field.window == WINDOW_FUTURE ? 1 : 1 - column_rows(column);
}

int64_t examples_offset(const Examples *examples, const TfccColumn *column) {
  return is_fixed(column) ? 0 : examples->before + first_row_of(column);
}

bool *examples_trained_rows(const Examples *examples, const TfccColumn *column) {
  bool *is_trained = heap_zeroed((size_t)examples->row_count, sizeof *is_trained);
  PlaceList train = examples->parts[PART_TRAIN];
  for (int64_t i = 0, row = 0; i < train.count; i++) {
    int64_t first = place_at(train, i) + examples_offset(examples, column);
    for (row = larger(row, first); row < first + column_rows(column); row++) is_trained[row] = true;
  }
  return is_trained;
}

Examples examples_begin(const char *name, const DatasetOptions *options, int declared_columns,
                        Stored *stored) {
  Examples examples = {name, options, declared_columns, .stored = stored};
  bool has_target = false;
  for (int i = 0; i < declared_columns; i++) {
    const TfccColumn *column = &options->columns[i];
    int64_t first = first_row_of(column), last = first + column_rows(column) - 1;
    if (is_fixed(column)) continue;
    if (i < options->column_count) {
      examples.row_count = stored[i].array.shape[0];
      examples.before = larger(examples.before, -first);
      examples.after = larger(examples.after, last);
    }
    if (column->is_target) examples.horizon = larger(examples.horizon, last);
    // Beside a future, a field of the past that only training reads is no target.
    if (!column->is_target || column->field.kind == FIELD_DATE ||
        (column->field.is_indirect && last < 1))
      continue;
    examples.first_target =
        has_target && examples.first_target < first ? examples.first_target : first;
    has_target = true;
  }
  return examples;
}

void examples_free(Examples *examples) {
  for (int i = 0; i < PART_COUNT; i++) free(examples->parts[i].places);
  buffer_free(&examples->times.values);
  free(examples->groups);
  free(examples->origins);
  *examples = (Examples){0};
}

// ---- Groups whose rows alternate, as in a table that is sorted by date ----

static void permute(const Examples *examples, const void *from, int64_t bytes, void *to) {
  for (int64_t row = 0; row < examples->row_count; row++)
    memcpy((char *)to + row * bytes, (const char *)from + examples->origins[row] * bytes,
           (size_t)bytes);
}

static void permute_small(const Examples *examples, void *values, int64_t bytes) {
  AUTO_FREE void *copy = values ? heap_copy(values, (size_t)(examples->row_count * bytes)) : NULL;
  if (copy) permute(examples, copy, bytes, values);
}

static bool gather_groups(Examples *examples, Error *error) {
  int64_t rows = examples->row_count, row = 1;
  while (row < rows && examples->groups[row] >= examples->groups[row - 1]) row++;
  if (row == rows) return true;
  AUTO_FREE int64_t *next =
      heap_zeroed((size_t)examples->group_count + 1, sizeof *next); // a counting sort
  for (row = 0; row < rows; row++) next[examples->groups[row] + 1]++;
  for (int64_t i = 0; i < examples->group_count; i++) next[i + 1] += next[i];
  examples->origins = heap_zeroed((size_t)rows, sizeof *examples->origins);
  for (row = 0; row < rows; row++) examples->origins[next[examples->groups[row]]++] = row;
  for (int i = examples->options->column_count - 1; i >= 0;
       i--) { // twins before the owner of their values
    Stored *stored = &examples->stored[i];
    HostBuffer values;
    if (is_fixed(&examples->options->columns[i])) continue;
    if (!stored->array.data)
      return FAIL(error,
                  "%s: the groups' rows alternate, and are too many to sort in memory" REMEDY
                  "sort them by group, or ask for more memory",
                  examples->name);
    if (!buffer_allocate_or_spill(&values, array_bytes(&stored->array), examples->name, error))
      return false;
    permute(examples, stored->array.data, (int64_t)array_bytes(&stored->array) / rows, values.data);
    stored_replace(stored, values, stored->array.type);
    permute_small(examples, stored->gaps, sizeof(bool));
  }
  permute_small(examples, examples->times.values.data, sizeof(double));
  permute_small(examples, examples->groups, sizeof *examples->groups);
  return true;
}

// ---- Times ----

static bool starts_group(const Examples *examples, int64_t row) {
  return row == 0 || (examples->groups && examples->groups[row] != examples->groups[row - 1]);
}

static DateText time_text(const Examples *examples, double time) {
  DateText text = date_text(examples->times.calendar, time, fmod(time, DAY_SECONDS) != 0);
  if (!examples->times.are_dates) snprintf(text.text, sizeof text.text, "%.15g", time);
  return text;
}

static bool check_times(const Examples *examples, bool must_rise, Error *error) {
  const double *times = row_times(examples);
  double before = NAN;
  for (int64_t row = 0; row < examples->row_count; row++) {
    if (starts_group(examples, row)) before = NAN;
    if (isnan(times[row]) && !examples->options->rows.drops_missing)
      return FAIL(error,
                  "%s: the time is missing" REMEDY
                  "fill it in, or pass --missing drop to leave out the row",
                  array_place(examples->time_array, source_row(examples, row)).text);
    if (must_rise && times[row] <= before)
      return FAIL(error,
                  "%s: the time %s does not come after %s, but windows need rising times" REMEDY
                  "sort the rows by time, or if they hold several series, name those with --groups",
                  array_place(examples->time_array, source_row(examples, row)).text,
                  time_text(examples, times[row]).text, time_text(examples, before).text);
    if (!isnan(times[row])) before = times[row];
  }
  return true;
}

// The median, of steps from all over the rows. Of two it is the shorter.
static double usual_step(const Examples *examples) {
  enum { MOST_STEPS = 100003 };
  const double *times = row_times(examples);
  int64_t all = examples->row_count - 1, taken = all < MOST_STEPS ? all : MOST_STEPS;
  AUTO_FREE double *steps = heap_zeroed((size_t)taken, sizeof *steps);
  size_t count = 0;
  for (int64_t i = 0; i < taken; i++) {
    int64_t row = 1 + (taken == all ? i : i * INT64_C(2654435761) % all);
    if (!starts_group(examples, row) && times[row] > times[row - 1])
      steps[count++] = times[row] - times[row - 1];
  }
  qsort(steps, count, sizeof *steps, compare_doubles);
  return count ? steps[(count - 1) / 2] : 0;
}

// Steps that are much longer than in training are gaps, and are reported as those.
static bool settle_step(Examples *examples, Error *error) {
  double own = usual_step(examples), trained = examples->step;
  if (trained == 0) examples->step = own;
  if (trained == 0 || own == 0 || own > GAP_STEPS * trained ||
      (own * SAME_STEP >= trained && own <= SAME_STEP * trained))
    return true;
  double unit = examples->times.are_dates ? 3600 : 1;
  return FAIL(error,
              "%s: %s goes in steps of %g%s, but the model was trained on steps of %g" REMEDY
              "resample it, or pass --time none to take the rows as they are",
              examples->name, examples->time_array->name, own / unit, unit > 1 ? " h" : "",
              trained / unit);
}

// Whether the row follows the one before it, in one group and without a gap in time.
static bool examples_continue(const Examples *examples, int64_t row) {
  const double *times = row_times(examples);
  return !starts_group(examples, row) &&
         (!times || times[row] - times[row - 1] <= GAP_STEPS * examples->step);
}

double examples_time_after(const Examples *examples, int64_t row, int64_t ahead) {
  for (; ahead > 0 && row + 1 < examples->row_count && examples_continue(examples, row + 1);
       ahead--)
    row++;
  if (ahead <= 0) return row_times(examples)[row + ahead < 0 ? 0 : row + ahead];
  double time = row_times(examples)[row];
  if (examples->step == 0) return NAN;
  return examples->times.are_dates
             ? time_after(examples->times.calendar, time, examples->step, ahead)
             : time + examples->step * (double)ahead;
}

// ---- Places ----

typedef struct {
  int64_t across_time, with_gaps; // examples that are left out
  int column;                     // of the first gap, and its row:
  int64_t row;
} LeftOut;

// `scanned` and `latest` are by column: the rows looked at so far, and the last of them with a gap.
static bool has_gap(const Examples *examples, int64_t place, int64_t *scanned, int64_t *latest,
                    LeftOut *left) {
  bool found = false;
  for (int i = 0; i < examples->options->column_count; i++) {
    const TfccColumn *column = &examples->options->columns[i];
    const bool *gaps = examples->stored[i].gaps;
    if (!gaps) continue;
    int64_t first = place + examples_offset(examples, column);
    for (; scanned[i] < first + column_rows(column); scanned[i]++)
      if (gaps[scanned[i]]) latest[i] = scanned[i] + 1;
    if (latest[i] <= first || found) continue;
    found = true;
    if (left->with_gaps++ == 0) *left = (LeftOut){left->across_time, 1, i, latest[i] - 1};
  }
  return found;
}

static LeftOut list_places(Examples *examples) {
  const DatasetOptions *options = examples->options;
  PlaceList *list = &examples->parts[PART_TRAIN];
  AUTO_FREE int64_t *scanned = heap_zeroed(2 * (size_t)options->column_count, sizeof *scanned);
  int64_t reach = examples->before + examples->after,
          stride = options->rows.stride ? options->rows.stride : 1;
  LeftOut left = {0};
  for (int64_t last = 0, group_start = 0, run_start = 0; last < examples->row_count; last++) {
    if (starts_group(examples, last) && reach) group_start = last;
    if (!examples_continue(examples, last)) run_start = last;
    int64_t place = last - reach;
    if (place < group_start || (place - group_start) % stride) continue;
    if (place < run_start)
      left.across_time++;
    else if (examples->time_array && isnan(row_times(examples)[last]) &&
             options->rows.drops_missing)
      left.with_gaps++;
    else if (!has_gap(examples, place, scanned, scanned + options->column_count, &left))
      HEAP_PUSH(list->places, list->count, place);
  }
  return left;
}

static bool refuse_gaps(Examples *examples, const LeftOut *left, Error *error) {
  char tally[128];
  int64_t all = left->with_gaps + examples->parts[PART_TRAIN].count;
  snprintf(tally, sizeof tally, "; %" PRId64 " of %" PRId64 " %s such gaps", left->with_gaps, all,
           examples->before + examples->after ? "examples have" : "rows have");
  Stored stored = examples->stored[left->column];
  if (examples->origins) stored.array.data = NULL; // which is no longer in the source's order
  TfccColumn row = column_of_row(&examples->options->columns[left->column]);
  return refuse_gap(&stored, &row, source_row(examples, left->row), tally, error);
}

static bool takes_all_rows(const Examples *examples) {
  for (int i = 0; i < examples->options->column_count; i++)
    if (examples->stored[i].gaps) return false;
  return examples->options->rows.stride <= 1 && !examples->time_array && !examples->groups;
}

static bool check_count(const Examples *examples, const LeftOut *left, Error *error) {
  if (examples->parts[PART_TRAIN].count > 0) return true;
  if (left->with_gaps)
    return FAIL(error, "%s has no example without a missing value", examples->name);
  return FAIL(error, "%s has no %" PRId64 " rows in a run%s, which one example takes" REMEDY "%s",
              examples->name, examples->before + examples->after + 1,
              left->across_time  ? " without a gap in time"
              : examples->groups ? " in one group"
                                 : "",
              left->across_time
                  ? "shorten the windows, or pass --time none if the gaps do not matter"
                  : "shorten the windows, or bring more rows");
}

bool examples_find(Examples *examples, Error *error) {
  const DatasetOptions *options = examples->options;
  bool has_windows = examples->before + examples->after + examples->horizon > 0;
  if (has_windows && examples->groups && !gather_groups(examples, error)) return false;
  bool uses_times = has_windows || options->rows.validation_from || options->rows.test_from;
  if (examples->time_array && uses_times && !check_times(examples, has_windows, error))
    return false;
  if (examples->time_array && has_windows && !settle_step(examples, error)) return false;
  PlaceList *list = &examples->parts[PART_TRAIN];
  LeftOut left = {0};
  if (takes_all_rows(examples))
    list->count = examples->row_count - examples->before - examples->after;
  else
    left = list_places(examples);
  if (left.with_gaps && !options->rows.drops_missing) return refuse_gaps(examples, &left, error);
  if (!check_count(examples, &left, error)) return false;
  if (list->places && list->places[list->count - 1] == list->count - 1) {
    free(list->places);
    list->places = NULL;
  }
  if (left.across_time && options->notes)
    fprintf(options->notes, "%s: left out %" PRId64 " window%s that would span a gap in %s\n",
            examples->name, left.across_time, plural(left.across_time), examples->time_array->name);
  if (left.with_gaps && options->notes)
    fprintf(options->notes, "%s: left out %" PRId64 " %s%s with missing values\n", examples->name,
            left.with_gaps, has_windows ? "example" : "row", plural(left.with_gaps));
  return true;
}
