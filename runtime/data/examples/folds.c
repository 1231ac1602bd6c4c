// Cross-validation: the training examples cut into folds, of which one is held out.
#include "runtime/data/examples/units.h"

#include "runtime/support/console.h"
#include "runtime/support/shuffle.h"

#include <inttypes.h>
#include <stdlib.h>

// In a random order, each unit joins the fold that has the least of its class, and among those the
// smallest.
static void deal_at_random(const SplitUnit *units, int64_t count, int64_t classes, Folds folds,
                           int *fold_of) {
  AUTO_FREE int64_t *order = heap_zeroed((size_t)count, sizeof *order);
  AUTO_FREE int64_t *sizes = heap_zeroed((size_t)((classes + 1) * folds.count), sizeof *sizes);
  shuffle_rows(order, count, folds.seed, INT32_MAX); // which is no epoch's number
  for (const int64_t *unit = order; unit < order + count; unit++) {
    int64_t *of_class = sizes + (units[*unit].class + 1) * folds.count;
    int least = 0;
    for (int fold = 1; fold < folds.count; fold++)
      if (of_class[fold] < of_class[least] ||
          (of_class[fold] == of_class[least] && sizes[fold] < sizes[least]))
        least = fold;
    fold_of[*unit] = least;
    of_class[least] += units[*unit].size;
    sizes[least] += units[*unit].size;
  }
}

// Neighbours in time resemble each other, so a series is cut into consecutive blocks.
static ValidationChoice choose_way(const Examples *examples) {
  const RowChoices *choices = &examples->options->rows;
  if (choices->names_validation_by) return choices->validation_by;
  bool is_series = windows_overlap(examples) || examples->time_array;
  return is_series && !examples->groups ? BY_LAST : BY_STRATIFIED;
}

static bool assign_units(const Examples *examples, int64_t count, int *fold_of, Error *error) {
  const RowChoices *choices = &examples->options->rows;
  ValidationChoice way = choose_way(examples);
  AUTO_FREE SplitUnit *units = heap_zeroed((size_t)count, sizeof *units);
  int64_t classes = units_measure(examples, way == BY_STRATIFIED, units), filled = 0;
  if (!classes && choices->names_validation_by) return refuse_strata(error);
  if (!classes)
    classes = units_measure(examples, false, memset(units, 0, (size_t)count * sizeof *units));
  for (int64_t i = 0; i < count; i++) filled += units[i].size > 0;
  if (filled < choices->folds.count)
    return FAIL(error,
                "--folds %d is more than the %" PRId64 " %s%s in %s" REMEDY "give fewer folds",
                choices->folds.count, filled, examples->groups ? "group" : "example",
                plural(filled), examples->name);
  if (way != BY_LAST) deal_at_random(units, count, classes, choices->folds, fold_of);
  for (int64_t i = 0, before = 0; way == BY_LAST && i < count; before += units[i++].size > 0)
    fold_of[i] = (int)(before * choices->folds.count / larger(filled, 1));
  return true;
}

// A training window must read no row that is a target of the block held out.
static void leave_out_neighbours(const Examples *examples, unsigned char *sides) {
  PlaceList all = examples->parts[PART_TRAIN];
  int64_t first = INT64_MAX, last = 0;
  for (int64_t i = 0; i < all.count; i++) {
    if (sides[i] != PART_VALIDATION) continue;
    first = smaller(first, place_at(all, i) + examples->before + examples->first_target);
    last = place_at(all, i) + examples->before + examples->horizon;
  }
  for (int64_t i = 0; i < all.count; i++)
    if (sides[i] == PART_TRAIN && place_at(all, i) <= last &&
        place_at(all, i) + examples->before + examples->after >= first)
      sides[i] = LEFT_OUT;
}

bool examples_hold_out_fold(Examples *examples, Error *error) {
  Folds folds = examples->options->rows.folds;
  PlaceList all = examples->parts[PART_TRAIN];
  AUTO_FREE int *fold_of = heap_zeroed((size_t)unit_count(examples), sizeof *fold_of);
  if (!check_random_split(examples, choose_way(examples), error) ||
      !assign_units(examples, unit_count(examples), fold_of, error))
    return false;
  AUTO_FREE unsigned char *sides = heap_zeroed((size_t)all.count, 1);
  for (int64_t i = 0; i < all.count; i++)
    sides[i] = fold_of[unit_of(examples, i)] == folds.held_out - 1 ? PART_VALIDATION : PART_TRAIN;
  if (!examples->groups && windows_overlap(examples)) leave_out_neighbours(examples, sides);
  examples_deal(examples, sides);
  return examples->parts[PART_TRAIN].count ||
         FAIL(error, "every training window of %s overlaps fold %d" REMEDY "give more folds",
              examples->name, folds.held_out);
}
