// The tasks that the --sweep flags of `job` stand for: one for each combination of their values.
#pragma once

#include "runtime/cluster/script.h"
#include "runtime/commands/study.h"

typedef struct {
  char *text; // a copy of the flag's value, cut into the name and these
  const char **values;
  int count;
} SweptFlag;

typedef struct {
  SweptFlag *flags;
  int flag_count;
  int task_count; // 1 without a sweep
  Study study;    // zeroed unless the job runs one; then its probes stand for the tasks
} JobSweep;

// A failure is wrong usage. Free the sweep either way.
bool job_sweep_read(JobSweep *sweep, Session *session);
void job_sweep_free(JobSweep *sweep);

// How many runs a rank could train side by side: 1 unless the job runs a study.
int64_t job_runs_of_rank(const JobSweep *sweep, const JobScript *job);

// The flags of one task for the shell, to be freed. Under `out`, if it is not NULL, each task gets
// a folder of its own.
char *job_sweep_flags(const JobSweep *sweep, int task, const char *out);

// The command line of one task, as its program will read it. Close it either way.
bool swept_task_open(Subsession *swept, const JobSweep *sweep, int task, const Session *session);
