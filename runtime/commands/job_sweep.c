#include "runtime/commands/job_sweep.h"

#include "runtime/support/heap.h"

#include <ctype.h>
#include <stdlib.h>

enum { MOST_TASKS = 10000 };

// The last flag changes fastest.
static const char *value_in_task(const JobSweep *sweep, int flag, int task) {
  for (int i = sweep->flag_count - 1; i > flag; i--) task /= sweep->flags[i].count;
  return sweep->flags[flag].values[task % sweep->flags[flag].count];
}

static bool read_flag(SweptFlag *flag, const char *text, Session *session) {
  flag->text = heap_format("%s", text + strspn(text, "-"));
  flag->values = heap_zeroed(strlen(text), sizeof *flag->values);
  char *rest = flag->text;
  strsep(&rest, "=");
  while (rest) flag->values[flag->count++] = strsep(&rest, ",");
  if (flag->count < 2 || !*flag->text)
    return FAIL(&session->error,
                "--sweep takes a flag and two or more values, as in seed=1,2, not '%s'", text);
  for (int i = 0; i < flag->count && i < MOST_TASKS; i++)
    for (int earlier = 0; earlier < i; earlier++)
      if (strcmp(flag->values[i], flag->values[earlier]) == 0)
        return FAIL(&session->error, "--sweep %s has the value '%s' twice", flag->text,
                    flag->values[i]);
  return true;
}

static bool check_task(const JobSweep *sweep, int task, Session *session) {
  AUTO(subsession_close) Subsession swept = {0};
  bool ok = swept_task_open(&swept, sweep, task, session) ||
            FAIL(&session->error, "in --sweep: %s", swept.session.error.message);
  const Invocation *invocation = &swept.session.invocation;
  const GivenFlag *end = invocation->given + invocation->given_count;
  for (const GivenFlag *flag = end - sweep->flag_count; ok && flag < end; flag++) {
    if (!flag_defines_run(flag->id))
      ok = FAIL(&session->error,
                "--%s cannot be swept, since runs that differ only in it are the same run",
                flag->name);
    else if (flag->id != FLAG_SKIP_WEIGHTS && invocation_value(invocation, flag->id) != flag->value)
      ok = FAIL(&session->error, "--%s is swept twice", flag->name);
  }
  return ok;
}

bool job_sweep_read(JobSweep *sweep, Session *session) {
  const Invocation *invocation = &session->invocation;
  *sweep = (JobSweep){.flags = heap_zeroed((size_t)invocation->given_count, sizeof(SweptFlag)),
                      .task_count = 1};
  if (invocation->is_study && invocation_has(invocation, FLAG_SWEEP))
    return FAIL(&session->error, "a study is one job, so it does not go with the array of --sweep");
  if (invocation->is_study) {
    if (!study_read(&sweep->study, session)) return false;
    sweep->task_count = study_probe_count(&sweep->study);
  }
  for (int i = 0; i < invocation->given_count; i++) {
    if (invocation->given[i].id != FLAG_SWEEP) continue;
    SweptFlag *flag = &sweep->flags[sweep->flag_count++];
    if (!read_flag(flag, invocation->given[i].value, session)) return false;
    if (flag->count > MOST_TASKS / sweep->task_count)
      return FAIL(&session->error, "a sweep may have at most %d tasks", MOST_TASKS);
    sweep->task_count *= flag->count;
  }
  for (int task = 0; sweep->flag_count > 0 && task < sweep->task_count; task++)
    if (!check_task(sweep, task, session)) return false;
  return true;
}

void job_sweep_free(JobSweep *sweep) {
  for (int i = 0; i < sweep->flag_count; i++) {
    free(sweep->flags[i].text);
    free((void *)sweep->flags[i].values);
  }
  free(sweep->flags);
  study_free(&sweep->study);
}

int64_t job_runs_of_rank(const JobSweep *sweep, const JobScript *job) {
  const StudyRules *rules = &sweep->study.rules;
  return larger(
      quotient_up(rules->trials * rules->folds, (int64_t)job->nodes * job->ranks_per_node), 1);
}

// "OUT/lr=0.1+seed=2", with other characters as in a URL.
static char *folder_of_task(const JobSweep *sweep, int task, const char *out) {
  HeapText text;
  FILE *name = heap_text_begin(&text);
  fputs(out, name);
  for (int i = 0; i < sweep->flag_count; i++) {
    fprintf(name, "%c%s=", i ? '+' : '/', sweep->flags[i].text);
    for (const char *c = value_in_task(sweep, i, task); *c; c++)
      fprintf(name, isalnum((unsigned char)*c) || strchr("._-", *c) ? "%c" : "%%%02X",
              (unsigned char)*c);
  }
  return heap_text_end(&text);
}

char *job_sweep_flags(const JobSweep *sweep, int task, const char *out) {
  HeapText text;
  heap_text_begin(&text);
  for (int i = 0; i < sweep->flag_count; i++)
    given_flag_write(text.stream, &(GivenFlag){.name = sweep->flags[i].text,
                                               .value = value_in_task(sweep, i, task)});
  AUTO_FREE char *folder = out ? folder_of_task(sweep, task, out) : NULL;
  if (folder) given_flag_write(text.stream, &(GivenFlag){.name = "out", .value = folder});
  char *flags = heap_text_end(&text);
  return memmove(flags, flags + 1, strlen(flags)); // without the first space
}

static bool is_for_tasks(int id) {
  return !flag_is_of_job(id);
}

bool swept_task_open(Subsession *swept, const JobSweep *sweep, int task, const Session *session) {
  if (sweep->study.session) return study_read_probe(&sweep->study, task, swept);
  subsession_begin(swept, session, COMMAND_TRAIN, is_for_tasks);
  for (int i = 0; i < sweep->flag_count; i++)
    subsession_add(swept, sweep->flags[i].text, value_in_task(sweep, i, task));
  return subsession_read(swept);
}
