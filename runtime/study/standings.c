#include "runtime/study/standings.h"

#include "runtime/formats/digest.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/heap.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// A bracket keeps 20, 6 and 2 trials for a ninth, a third and all of the epochs, which is a quarter
// of the work. Its size divides round numbers of trials.
enum { RUNGS = 3, REDUCTION = 3, UNSETTLED = -1 };

const char *const OUTCOME_NAMES[] = {"finished", "halved", "diverged", "refused"};

struct Bracket {
  int32_t first, size, rung;
  int32_t alive[BRACKET_TRIALS], alive_count;
  LegResult results[]; // by trial, rung and fold
};

int last_rung(const StudyRules *rules) {
  return rules->halves ? RUNGS - 1 : 0;
}

int64_t rung_epochs(const StudyRules *rules, int rung, int64_t epochs) {
  for (int later = rung; later < last_rung(rules); later++) epochs /= REDUCTION;
  return larger(epochs, 1);
}

// The ranks take turns, but from a random start, or one might get all of a grid's slow trials.
int run_owner(const StudyRules *rules, Leg leg) {
  int64_t run = (int64_t)leg.trial * rules->folds + leg.fold, turn = run / rules->rank_count;
  return (int)(((uint64_t)run + digest(0, &turn, sizeof turn) / 2) % (uint64_t)rules->rank_count);
}

static int bracket_size(const StudyRules *rules) {
  return rules->halves ? BRACKET_TRIALS : 1;
}

static int64_t bracket_count(const StudyRules *rules) {
  return quotient_up(rules->trials, bracket_size(rules));
}

static TrialRow *row_at(const Standings *standings, int64_t trial) {
  size_t bytes = sizeof(TrialRow) + (size_t)standings->rules.figure_count * sizeof(double);
  return (TrialRow *)(standings->rows + (size_t)trial * bytes);
}

Standings standings_create(StudyRules rules) {
  size_t bytes = sizeof(TrialRow) + (size_t)rules.figure_count * sizeof(double);
  Standings standings = {rules, heap_zeroed((size_t)bracket_count(&rules), sizeof(Bracket *)),
                         .rows = heap_zeroed((size_t)rules.trials, bytes)};
  for (int64_t trial = 0; trial < rules.trials; trial++)
    row_at(&standings, trial)->outcome = UNSETTLED;
  return standings;
}

void standings_free(Standings *standings) {
  for (int64_t i = 0; standings->brackets && i < bracket_count(&standings->rules); i++)
    free(standings->brackets[i]);
  free((void *)standings->brackets);
  free(standings->rows);
  free(standings->ready);
  free(standings->news);
}

// ---- Ranking ----

int compare_figures(double a, double b, bool maximizes) {
  if (isnan(a) || isnan(b)) return !isnan(b) - !isnan(a);
  return maximizes ? compare_doubles(&b, &a) : compare_doubles(&a, &b);
}

// Within a rung all have had the same epochs, so there a trial that has finished gains nothing.
static int compare_scores(const void *left, const void *right, void *context) {
  const Standings *standings = context;
  int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
  int order = compare_figures(*row_at(standings, a)->figures, *row_at(standings, b)->figures,
                              standings->rules.maximizes);
  return order ? order : a - b;
}

static int compare_rows(const void *left, const void *right, void *context) {
  int order = row_at(context, *(const int32_t *)left)->outcome -
              row_at(context, *(const int32_t *)right)->outcome;
  return order ? order : compare_scores(left, right, context);
}

const TrialRow *standings_row(const Standings *standings, int64_t trial) {
  return row_at(standings, trial)->outcome == UNSETTLED ? NULL : row_at(standings, trial);
}

int32_t *standings_order(const Standings *standings) {
  int32_t *order = heap_zeroed((size_t)standings->settled, sizeof *order), count = 0;
  for (int32_t trial = 0; count < standings->settled; trial++)
    if (standings_row(standings, trial)) order[count++] = trial;
  qsort_r(order, (size_t)count, sizeof *order, compare_rows, (void *)standings);
  return order;
}

static void settle(Standings *standings, int32_t trial, TrialOutcome outcome) {
  row_at(standings, trial)->outcome = (int32_t)outcome;
  standings->settled++;
  if (standings->has_begun) HEAP_PUSH(standings->news, standings->news_count, trial);
  if (outcome != TRIAL_FINISHED) return;
  int32_t *leaders = standings->leaders;
  int place = standings->leader_count;
  for (; place > 0 && compare_scores(&trial, &leaders[place - 1], standings) < 0; place--)
    if (place < LEADER_COUNT) leaders[place] = leaders[place - 1];
  if (place < LEADER_COUNT) leaders[place] = trial;
  standings->leader_count += standings->leader_count < LEADER_COUNT;
}

bool standings_need(const Standings *standings, int32_t trial) {
  if (trial < 0 || trial >= standings->rules.trials) return false;
  const TrialRow *row = standings_row(standings, trial);
  bool is_needed = !row || (standings->rules.keeps_all && row->outcome == TRIAL_FINISHED);
  for (int i = 0; i < standings->leader_count; i++) is_needed |= standings->leaders[i] == trial;
  return is_needed;
}

// ---- Brackets ----

static LegResult *result_of(const StudyRules *rules, Bracket *bracket, Leg leg) {
  int runs = (leg.trial - bracket->first) * (last_rung(rules) + 1) + leg.rung;
  return &bracket->results[runs * rules->folds + leg.fold];
}

// Returns how many legs of the bracket's rung have no result. It may make this rank's ready.
static int count_missing(Standings *standings, Bracket *bracket, bool queues) {
  const StudyRules *rules = &standings->rules;
  int missing = 0;
  for (int i = 0; i < bracket->alive_count * rules->folds; i++) {
    Leg leg = {bracket->alive[i / rules->folds], (int16_t)(i % rules->folds),
               (int16_t)bracket->rung};
    if (result_of(rules, bracket, leg)->outcome != UNSETTLED) continue;
    missing++;
    if (queues && run_owner(rules, leg) == rules->rank)
      HEAP_PUSH(standings->ready, standings->ready_count, leg);
  }
  return missing;
}

// Opens it if need be. NULL if it is settled.
static Bracket *find_bracket(Standings *standings, int64_t number) {
  const StudyRules *rules = &standings->rules;
  int32_t first = (int32_t)number * bracket_size(rules);
  if (standings->brackets[number] || standings_row(standings, first))
    return standings->brackets[number];
  int32_t size = (int32_t)smaller(bracket_size(rules), rules->trials - first);
  int legs = size * (last_rung(rules) + 1) * rules->folds;
  Bracket *bracket = heap_zeroed(1, sizeof *bracket + (size_t)legs * sizeof(LegResult));
  *bracket = (Bracket){first, size, .alive_count = size};
  for (int i = 0; i < size; i++) bracket->alive[i] = first + i;
  for (int i = 0; i < legs; i++) bracket->results[i].outcome = UNSETTLED;
  count_missing(standings, bracket, standings->has_begun);
  return standings->brackets[number] = bracket;
}

// Fills in the trial's row but for its outcome, which it returns.
static TrialOutcome sum_folds(Standings *standings, Bracket *bracket, int32_t trial) {
  const StudyRules *rules = &standings->rules;
  const LegResult *folds = result_of(rules, bracket, (Leg){trial, 0, (int16_t)bracket->rung});
  TrialRow *row = row_at(standings, trial);
  int32_t outcome = TRIAL_FINISHED;
  row->epochs = 0;
  for (int fold = 0; fold < rules->folds; fold++) {
    outcome = (int32_t)larger(outcome, folds[fold].outcome);
    row->epochs = (int32_t)larger(row->epochs, folds[fold].epochs);
  }
  for (int i = 0; i < rules->figure_count; i++) {
    double sum = outcome < TRIAL_DIVERGED ? 0 : NAN;
    for (int fold = 0; fold < rules->folds; fold++) sum += folds[fold].figures[i];
    row->figures[i] = sum / rules->folds;
  }
  double squares = 0;
  for (int fold = 0; fold < rules->folds; fold++)
    squares += pow(*folds[fold].figures - *row->figures, 2);
  row->deviation = sqrt(squares / rules->folds);
  return (TrialOutcome)outcome;
}

static void close_rung(Standings *standings, Bracket *bracket) {
  TrialOutcome outcomes[BRACKET_TRIALS];
  int count = bracket->alive_count;
  for (int i = 0; i < count; i++)
    outcomes[bracket->alive[i] - bracket->first] = sum_folds(standings, bracket, bracket->alive[i]);
  qsort_r(bracket->alive, (size_t)count, sizeof *bracket->alive, compare_scores, standings);
  int64_t places = bracket->rung < last_rung(&standings->rules) ? larger(count / REDUCTION, 1) : 0;
  bracket->alive_count = 0;
  for (int i = 0; i < count; i++) {
    int32_t trial = bracket->alive[i];
    TrialOutcome outcome = outcomes[trial - bracket->first];
    if (outcome < TRIAL_DIVERGED && bracket->alive_count < places)
      bracket->alive[bracket->alive_count++] = trial;
    else
      settle(standings, trial, outcome);
  }
  bracket->rung++;
}

void standings_record(Standings *standings, const LegResult *result) {
  const StudyRules *rules = &standings->rules;
  Leg leg = result->leg;
  if (leg.trial < 0 || leg.trial >= rules->trials || leg.fold < 0 || leg.fold >= rules->folds ||
      leg.rung < 0 || leg.rung > last_rung(rules))
    return;
  int64_t number = leg.trial / bracket_size(rules);
  Bracket *bracket = find_bracket(standings, number);
  if (!bracket || result_of(rules, bracket, leg)->outcome != UNSETTLED) return;
  *result_of(rules, bracket, leg) = *result;
  for (bool is_new = false; !count_missing(standings, bracket, is_new && standings->has_begun);
       is_new = true) {
    close_rung(standings, bracket);
    if (bracket->alive_count) continue;
    free(bracket);
    standings->brackets[number] = NULL;
    return;
  }
}

void standings_begin(Standings *standings) {
  standings->has_begun = true;
  for (int64_t i = 0; i < bracket_count(&standings->rules); i++)
    if (standings->brackets[i]) count_missing(standings, standings->brackets[i], true);
}

int standings_prepare(Standings *standings, int wanted) {
  while (standings->ready_count < wanted &&
         standings->next_bracket < bracket_count(&standings->rules))
    find_bracket(standings, standings->next_bracket++);
  return standings->ready_count;
}

Leg standings_take(Standings *standings) {
  Leg leg = *standings->ready;
  memmove(standings->ready, standings->ready + 1, (size_t)--standings->ready_count * sizeof leg);
  return leg;
}
