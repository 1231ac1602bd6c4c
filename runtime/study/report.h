// A study's report.html: the best trials, each setting against the score, and the best curves.
#pragma once

#include "runtime/run/history.h"
#include "runtime/study/space.h"
#include "runtime/study/standings.h"
#include "runtime/study/table.h"

typedef struct {
  const TfccProgram *program;
  const Space *space;
  const Standings *standings;
  const Leaderboard *board;
  const char *monitor;
  const History *histories; // by leader, as the means over its folds; NULL until the study is done
  const char *command, *winner_command; // the second may be NULL
} StudyReport;

bool study_report_write(const StudyReport *report, const char *path, Error *error);
