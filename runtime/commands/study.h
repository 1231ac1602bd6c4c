// What `sweep` was asked for, and the command line of each of its trials.
#pragma once

#include "runtime/commands/subsession.h"
#include "runtime/study/space.h"
#include "runtime/study/standings.h"

// Zeroed, it may be freed.
typedef struct {
  Session *session;
  Space space;
  int *flags; // by dimension: a GivenFlag's id
  StudyRules rules;
  char *figures[MOST_FIGURES]; // the names of those that the rules count, the monitored one first
} Study;

// Checks all that needs no data. A failure is wrong usage.
bool study_read(Study *study, Session *session);
void study_free(Study *study);

// Both leave a failure's error in the subsession. The leg's rung plays no part.
bool study_read_trial(const Study *study, Leg run, Subsession *own);
// Probes are trials that between them have every value listed, and both ends of every range. The
// first has the first of each, and every other differs from it in one setting.
bool study_read_probe(const Study *study, int probe, Subsession *own);
int study_probe_count(const Study *study);
// Whether it may need other data or memory than the first.
bool study_probe_is_telling(const Study *study, int probe);
bool study_sweeps(const Study *study, bool (*is_such)(int id));
