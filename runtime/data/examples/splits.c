// Training, validation and test examples. No row is a target on two sides.
#include "runtime/data/examples/units.h"

#include "runtime/support/console.h"
#include "runtime/support/shuffle.h"
#include "runtime/support/tensor.h"

#include <inttypes.h>
#include <stdlib.h>

void examples_deal(Examples *examples, const unsigned char *sides) {
  PlaceList all = examples->parts[PART_TRAIN];
  examples->parts[PART_TRAIN] = (PlaceList){0};
  for (int64_t i = 0; i < all.count; i++) {
    PlaceList *part = &examples->parts[sides[i] % PART_COUNT];
    if (sides[i] != LEFT_OUT) HEAP_PUSH(part->places, part->count, place_at(all, i));
  }
  free(all.places);
}

// ---- By time ----

static bool read_cut(const Examples *examples, const char *flag, const char *text, double *cut,
                     Error *error) {
  char *end = NULL;
  *cut = INFINITY;
  if (!text) return true;
  if (!examples->time_array)
    return FAIL(error, "--%s needs the times of the rows" REMEDY "name their array with --time",
                flag);
  AUTO_FREE char *year = heap_format("%s-01-01", text);
  Zone zone = ZONE_NONE;
  if (examples->times.are_dates)
    return (date_read_zoned(strlen(text) == 4 ? year : text, NULL, examples->times.calendar, cut,
                            &zone) ||
            FAIL(error, "--%s takes a date such as 1990-01-31, not '%s'", flag, text)) &&
           (zone != ZONE_NONE || examples->times.zone != ZONE_OFFSET ||
            FAIL(error, "%s has a time zone, so --%s needs one too, as in 1990-01-31T00:00+01:00",
                 examples->time_array->name, flag));
  *cut = strtod(text, &end);
  return (end != text && !*end && isfinite(*cut)) ||
         FAIL(error, "--%s takes a number, as %s holds, not '%s'", flag, examples->time_array->name,
              text);
}

bool examples_split_by_time(Examples *examples, bool is_training, bool is_foreign, Error *error) {
  const RowChoices *choices = &examples->options->rows;
  const char *from[] = {is_training ? choices->validation_from : NULL, choices->test_from};
  static const char *const FLAGS[] = {"validation-from", "test-from"};
  double cuts[2];
  bool is_unasked = is_foreign && !choices->asks_for_split;
  if ((!from[0] && !from[1]) || (is_unasked && examples->options->without_targets)) return true;
  if (!read_cut(examples, FLAGS[0], from[0], &cuts[0], error) ||
      !read_cut(examples, FLAGS[1], from[1], &cuts[1], error))
    return false;
  PlaceList all = examples->parts[PART_TRAIN];
  AUTO_FREE unsigned char *sides = heap_zeroed((size_t)all.count, 1);
  int64_t counts[LEFT_OUT + 1] = {0};
  for (int64_t i = 0; i < all.count; i++) {
    int64_t row = place_at(all, i) + examples->before;
    double ends[] = {examples_time_after(examples, row, examples->first_target),
                     examples_time_after(examples, row, examples->horizon)};
    unsigned char side[2];
    for (int k = 0; k < 2; k++)
      side[k] = ends[k] >= cuts[1] ? PART_TEST : ends[k] >= cuts[0] ? PART_VALIDATION : PART_TRAIN;
    counts[sides[i] = side[0] == side[1] ? side[0] : LEFT_OUT]++;
  }
  if (!is_training && (!counts[PART_TRAIN] || !counts[PART_TEST])) return true;
  if (is_unasked)
    return FAIL(
        error,
        "%s is not the training data, and has rows on both sides of that run's --test-from" REMEDY
        "pass --test-from %s for the later rows, or --test-from none for all",
        examples->name, from[1]);
  for (int k = 0; k < 2; k++)
    if (from[k] && (!counts[PART_TRAIN] || !counts[k + 1]))
      return FAIL(error,
                  "%s: --%s %s leaves no example for %s" REMEDY
                  "choose a time within the data, and validate before you test",
                  examples->name, FLAGS[k], from[k],
                  !counts[PART_TRAIN] ? "training"
                  : k                 ? "testing"
                                      : "validation");
  examples_deal(examples, sides);
  return true;
}

// ---- By share ----

static const Stored *find_classes(const Examples *examples, const TfccColumn **column) {
  for (int i = 0; i < examples->options->column_count; i++) {
    const TfccColumn *own = *column = &examples->options->columns[i];
    bool is_one = tensor_size(&own->tensor) == 1;
    if (own->is_target && own->field.kind != FIELD_DATE && examples->stored[i].array.data &&
        (is_one ? own->index_limit || own->is_probability
                : own->tensor.rank == 1 && column_rows(own) == 1 && !own->index_limit))
      return &examples->stored[i];
  }
  return NULL;
}

// A number, or the place of the 1 among zeros. -1 if it is neither.
static int64_t class_of(const Examples *examples, const TfccColumn *column, const Stored *stored,
                        int64_t place) {
  int64_t size = tensor_size(&column->tensor),
          first = (place + examples_offset(examples, column)) * size, class = 0;
  for (int64_t i = 0; i < size; i++) {
    double value = element_load(stored->array.type, stored->array.data, first + i);
    if (size == 1) return isnan(value) ? 0 : (int64_t)round(value);
    if (value != 0 && value != 1) return -1;
    if (value == 1) class = i;
  }
  return class;
}

bool refuse_strata(Error *error) {
  return FAIL(error, "a stratified split needs a target with one class for each example" REMEDY
                     "use --validation-by random");
}

int64_t units_measure(const Examples *examples, bool is_stratified, SplitUnit *units) {
  PlaceList all = examples->parts[PART_TRAIN];
  const TfccColumn *column = NULL;
  const Stored *labels = is_stratified ? find_classes(examples, &column) : NULL;
  int64_t classes = 1;
  if (is_stratified && !labels) return 0;
  for (int64_t i = 0; i < all.count; i++) {
    SplitUnit *unit = &units[unit_of(examples, i)];
    if (unit->size++ > 0 || !labels) continue;
    unit->class = class_of(examples, column, labels, place_at(all, i));
    if (unit->class < 0) return 0;
    if (unit->class >= classes) classes = unit->class + 1;
  }
  return classes;
}

// Each class gives as many units as come nearest to its share, but never all.
static void choose_units(SplitUnit *units, const int64_t *order, int64_t count, int64_t classes,
                         double share) {
  AUTO_FREE int64_t *totals = heap_zeroed(2 * (size_t)classes, sizeof *totals);
  int64_t *taken = totals + classes;
  for (int64_t i = 0; i < count; i++) totals[units[i].class] += units[i].size;
  for (int64_t i = count - 1; i >= 0; i--) {
    SplitUnit *unit = &units[order ? order[i] : i];
    int64_t total = totals[unit->class], *own = &taken[unit->class];
    double wanted =
        classes > 1 ? (double)total * share : (double)total - floor((double)total * (1 - share));
    bool is_nearer = (double)*own + (double)unit->size / 2 <= wanted || (classes == 1 && *own == 0);
    unit->is_held_out = is_nearer && *own + unit->size < total;
    if (unit->is_held_out) *own += unit->size;
    if (!unit->is_held_out && !order && unit->size) return;
  }
}

static bool hold_out_units(Examples *examples, double share, int64_t seed, Error *error) {
  PlaceList all = examples->parts[PART_TRAIN];
  int64_t count = unit_count(examples);
  AUTO_FREE SplitUnit *units = heap_zeroed((size_t)count, sizeof *units);
  int64_t classes =
      units_measure(examples, examples->options->rows.validation_by == BY_STRATIFIED, units);
  if (!classes) return refuse_strata(error);
  AUTO_FREE int64_t *order = examples->options->rows.validation_by == BY_LAST
                                 ? NULL
                                 : heap_zeroed((size_t)count, sizeof *order);
  if (order) shuffle_rows(order, count, seed, INT32_MAX); // which is no epoch's number
  choose_units(units, order, count, classes, share);
  AUTO_FREE unsigned char *sides = heap_zeroed((size_t)all.count, 1);
  for (int64_t i = 0; i < all.count; i++)
    sides[i] = units[unit_of(examples, i)].is_held_out ? PART_VALIDATION : PART_TRAIN;
  examples_deal(examples, sides);
  return true;
}

// As Keras does: the last ones, before any shuffling.
static void hold_out_last(Examples *examples, double share) {
  PlaceList *train = &examples->parts[PART_TRAIN], *held = &examples->parts[PART_VALIDATION];
  int64_t kept = (int64_t)floor((double)train->count * (1 - share));
  for (int64_t i = kept; i < train->count; i++)
    HEAP_PUSH(held->places, held->count, place_at(*train, i));
  train->count = kept;
  while (held->count && train->count &&
         place_at(*train, train->count - 1) + examples->horizon >=
             held->places[0] + examples->first_target)
    train->count--;
}

bool check_random_split(const Examples *examples, ValidationChoice way, Error *error) {
  int64_t reach = examples->before + examples->after;
  return examples->groups || way == BY_LAST || !windows_overlap(examples) ||
         FAIL(error,
              "windows of %" PRId64
              " rows overlap, so a random split would validate on rows that it trains on" REMEDY
              "use --validation-by last, --validation-from, --groups or --stride %" PRId64,
              reach + 1, reach + 1);
}

bool examples_hold_out(Examples *examples, double share, int64_t seed, Error *error) {
  const RowChoices *choices = &examples->options->rows;
  int64_t count = examples->parts[PART_TRAIN].count;
  if (!check_random_split(examples, choices->validation_by, error)) return false;
  if (!examples->groups && choices->validation_by == BY_LAST)
    hold_out_last(examples, share);
  else if (!hold_out_units(examples, share, seed, error))
    return false;
  int64_t kept = examples->parts[PART_TRAIN].count;
  return (kept && examples->parts[PART_VALIDATION].count) ||
         FAIL(error, "a validation split of %g of %" PRId64 " row%s%s leaves none for %s", share,
              count, plural(count), examples->groups ? " in whole groups" : "",
              kept ? "validation" : "training");
}
