// Persistent threads. The caller is member 0; the others start when they are first needed.
#pragma once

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

// Returns when every member has done the job.
void team_run(Team *team, TeamJob *job, void *context);
// Inside a job: waits until every member has come as far.
void team_barrier(Team *team, int member);
// The same for a crew: the members from `first` up to `end`. All must meet before crews change.
void team_crew_barrier(Team *team, int member, int first, int end);

// The seconds that member 0 has spent waiting for the others since the last call.
double team_take_waiting(Team *team);
