// Persistent threads. The caller is member 0; the others start when they are first needed.
#pragma once

#include <stdint.h>

typedef struct Team Team;
typedef void TeamJob(void *context, int member);

// `cores` is how many can run at once. NULL if there is no memory.
Team *team_create(int most, int cores);
void team_destroy(Team *team);

// A forked child has none of its parent's threads. After this call it starts its own.
void team_recover_from_fork(Team *team);

// Makes the next jobs run on `size` members, or on as many as the system lets us start, which is
// what it returns.
int team_resize(Team *team, int size);

// How many members can have a core each, without sharing it with a sibling.
int team_physical_cores(Team *team);

// Returns when every member has done the job.
void team_run(Team *team, TeamJob *job, void *context);

// Members with consecutive numbers that wait for each other. Each lies inside one of the level
// before, and the whole team must meet before those of a later level change.
typedef enum { CIRCLE_OF_TEAM, CIRCLE_OF_CREW, CIRCLE_OF_SLICE, CIRCLE_LEVELS } CircleLevel;
typedef struct {
  CircleLevel level;
  int first, size;
} Circle;

// Inside a job: waits until every member of the circle has come as far.
void team_barrier(Team *team, int member, Circle circle);
// The most times that any member has waited for others since the last call.
int64_t team_take_barriers(Team *team);

// The seconds that member 0 has spent waiting for the others since the last call.
double team_take_waiting(Team *team);
