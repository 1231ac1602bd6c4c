// Where a study stands: what is left to train, and how the trials rank. It follows from the results
// alone, in whatever order they come, so the journal, other ranks and this one's workers all feed
// it alike.
//
// A trial has a run for each fold. Successive halving trains the runs of a bracket of trials up to
// a rung, and takes only the best third of the trials on to the next. A leg is one run's way to one
// rung. Without halving, a bracket is one trial with one rung.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_FIGURES = 16, LEADER_COUNT = 5, BRACKET_TRIALS = 20 };

// All count from 0.
typedef struct {
  int32_t trial;
  int16_t fold, rung;
} Leg;

// In the order of the table. A run that is halved is one that has epochs left.
typedef enum { TRIAL_FINISHED, TRIAL_HALVED, TRIAL_DIVERGED, TRIAL_REFUSED } TrialOutcome;
extern const char *const OUTCOME_NAMES[];

typedef struct {
  Leg leg;
  int32_t outcome, epochs;
  double figures[MOST_FIGURES]; // the monitored one first
} LegResult;

// A trial over its folds: the worst outcome, the most epochs, and the means of the figures.
typedef struct {
  int32_t outcome, epochs;
  double deviation; // of the monitored figure
  double figures[];
} TrialRow;

typedef struct {
  int64_t trials;
  int folds; // 1 without any
  int figure_count;
  bool halves, maximizes, keeps_all;
  int rank, rank_count;
} StudyRules;

typedef struct Bracket Bracket;

typedef struct {
  StudyRules rules;
  Bracket **brackets; // NULL for one that is not open
  char *rows;         // by trial
  int64_t next_bracket, settled;
  int32_t leaders[LEADER_COUNT]; // the best finished trials, in order
  int leader_count;

  bool has_begun;
  Leg *ready; // this rank's
  int ready_count;
  int32_t *news; // trials that were settled since it began; the owner takes them
  int news_count;
} Standings;

Standings standings_create(StudyRules rules);
void standings_free(Standings *standings); // takes a zeroed one

// Ignores a result that it has already, or has no use for.
void standings_record(Standings *standings, const LegResult *result);
// After the results of earlier jobs.
void standings_begin(Standings *standings);
// Opens brackets until so many legs are ready, if there are that many. Returns how many are.
int standings_prepare(Standings *standings, int wanted);
Leg standings_take(Standings *standings); // one must be ready

// The epoch at which a leg ends, in a run of so many.
int64_t rung_epochs(const StudyRules *rules, int rung, int64_t epochs);
int last_rung(const StudyRules *rules);
// The rank that trains that run.
int run_owner(const StudyRules *rules, Leg leg);
// Whether the trial's checkpoints are still of use.
bool standings_need(const Standings *standings, int32_t trial);

const TrialRow *standings_row(const Standings *standings,
                              int64_t trial); // NULL until it is settled
// The settled trials, best first, for the caller to free.
int32_t *standings_order(const Standings *standings);
// Negative if the first figure is the better one. NaN is the worst.
int compare_figures(double a, double b, bool maximizes);
