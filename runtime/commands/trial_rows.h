// A study's trials as rows of its table, as lines and as events.
#pragma once

#include "runtime/commands/study.h"
#include "runtime/study/table.h"

// Zeroed, it may be freed.
typedef struct {
  const Study *study;
  const Standings *standings;
  int32_t *order;
  Leaderboard board; // of the settled trials, best first
} TrialRows;

// They must stay in place.
void trial_rows_rank(TrialRows *rows, const Study *study, const Standings *standings);
void trial_rows_free(TrialRows *rows);

// A `trial` event, or a line. A terminal gets a line only for a new best.
void trial_announce(const Study *study, const Standings *standings, int32_t trial);
// What the event has: `trial` from 1, `settings`, the figures, `epochs` and `status`.
json_t *trial_describe(const Study *study, const Standings *standings, int32_t trial);
