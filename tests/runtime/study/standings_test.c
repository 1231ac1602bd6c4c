#include "runtime/study/standings.h"
#include "runtime/support/heap.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { EPOCHS = 27 };

static StudyRules rules_for(int64_t trials) {
  return (StudyRules){trials, .folds = 3, .figure_count = 1, .halves = true, .rank_count = 1};
}

// Ranks change from rung to rung, scores tie, and every 13th trial diverges in one fold.
static LegResult train(const StudyRules *rules, Leg leg) {
  int32_t epochs = (int32_t)rung_epochs(rules, leg.rung, EPOCHS);
  bool diverges = leg.trial % 13 == 0 && leg.fold == 1;
  return (LegResult){leg,
                     diverges           ? TRIAL_DIVERGED
                     : epochs == EPOCHS ? TRIAL_FINISHED
                                        : TRIAL_HALVED,
                     epochs,
                     {diverges ? NAN : (double)((leg.trial * (7 + leg.rung * 4)) % 31 + leg.fold)}};
}

// So many legs are under way at once, and they end in a random order. Returns their results.
static LegResult *play(Standings *standings, int workers, int *count) {
  AUTO_FREE Leg *busy = heap_zeroed((size_t)workers, sizeof *busy);
  LegResult *results = NULL;
  unsigned seed = (unsigned)workers;
  standings_begin(standings);
  *count = 0;
  for (int working = 0; standings->settled < standings->rules.trials;) {
    while (working < workers && standings_prepare(standings, 1))
      busy[working++] = standings_take(standings);
    cr_assert_gt(working, 0);
    int ended = rand_r(&seed) % working;
    HEAP_PUSH(results, *count, train(&standings->rules, busy[ended]));
    standings_record(standings, &results[*count - 1]);
    busy[ended] = busy[--working];
  }
  return results;
}

static void assert_same_table(const Standings *a, const Standings *b) {
  AUTO_FREE int32_t *first = standings_order(a);
  AUTO_FREE int32_t *second = standings_order(b);
  cr_assert_eq(a->settled, b->settled);
  for (int i = 0; i < a->settled; i++) {
    cr_assert_eq(first[i], second[i]);
    cr_assert_eq(standings_row(a, i)->epochs, standings_row(b, i)->epochs);
    if (i < LEADER_COUNT) cr_assert(a->leaders[i] == first[i] && b->leaders[i] == first[i]);
  }
}

Test(standings, the_order_of_results_changes_nothing) {
  AUTO(standings_free) Standings alone = standings_create(rules_for(100));
  AUTO(standings_free) Standings crowded = standings_create(rules_for(100));
  AUTO(standings_free) Standings replayed = standings_create(rules_for(100));
  int count = 0, other_count = 0;
  AUTO_FREE LegResult *results = play(&alone, 1, &count);
  free(play(&crowded, 128, &other_count));
  cr_assert(count == 5 * (20 + 6 + 2) * 3 && other_count == count);
  assert_same_table(&alone, &crowded);
  while (count-- > 0) standings_record(&replayed, &results[count]);
  assert_same_table(&alone, &replayed);
  cr_assert_eq(standings_row(&alone, 13)->outcome, TRIAL_DIVERGED);
}

Test(standings, a_study_that_grows_within_a_bracket_ends_as_a_fresh_one) {
  AUTO(standings_free) Standings small = standings_create(rules_for(47));
  AUTO(standings_free) Standings grown = standings_create(rules_for(70));
  AUTO(standings_free) Standings fresh = standings_create(rules_for(70));
  int count = 0, more = 0;
  AUTO_FREE LegResult *results = play(&small, 4, &count);
  for (int i = 0; i < count; i++) standings_record(&grown, &results[i]);
  AUTO_FREE LegResult *added = play(&grown, 4, &more);
  for (int i = 0; i < more; i++) cr_assert_geq(added[i].leg.trial, 40);
  free(play(&fresh, 4, &count));
  assert_same_table(&fresh, &grown);
}

Test(standings, ranks_get_equal_shares_of_each_column_of_a_grid) {
  StudyRules rules = {.folds = 1, .rank_count = 4};
  int runs[4] = {0}, of_first_column[4] = {0};
  for (int32_t trial = 0; trial < 4000; trial++) {
    int rank = run_owner(&rules, (Leg){.trial = trial});
    runs[rank]++;
    of_first_column[rank] += trial % 4 == 0;
  }
  for (int rank = 0; rank < 4; rank++)
    cr_assert(runs[rank] == 1000 && abs(of_first_column[rank] - 250) < 55);
}
