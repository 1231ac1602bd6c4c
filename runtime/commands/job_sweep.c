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

// Tasks that differed in any other flag would be one run, and meet in its folder.
static bool defines_run(int id) {
  switch (id) {
  case FLAG_DATA:
  case FLAG_VALIDATION_DATA:
  case FLAG_TARGET:
  case FLAG_FEATURES:
  case FLAG_MISSING:
  case FLAG_GROUPS:
  case FLAG_STRIDE:
  case FLAG_EXAMPLES:
  case FLAG_VALIDATION_BY:
  case FLAG_VALIDATION_FROM:
  case FLAG_TEST_FROM:
  case FLAG_BATCH_SIZE:
  case FLAG_SHUFFLE:
  case FLAG_VALIDATION_SPLIT:
  case FLAG_SEED:
  case FLAG_WEIGHTS:
  case FLAG_SKIP_WEIGHTS:
  case FLAG_PRECISION: return true;
  default: return id >= FLAG_COUNT;
  }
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
  AUTO(swept_task_close) SweptTask swept = {0};
  bool ok = swept_task_open(&swept, sweep, task, session) ||
            FAIL(&session->error, "in --sweep: %s", swept.session.error.message);
  const Invocation *invocation = &swept.session.invocation;
  const GivenFlag *end = invocation->given + invocation->given_count;
  for (const GivenFlag *flag = end - sweep->flag_count; ok && flag < end; flag++) {
    if (!defines_run(flag->id))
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

bool swept_task_open(SweptTask *swept, const JobSweep *sweep, int task, const Session *session) {
  const Invocation *common = &session->invocation;
  *swept =
      (SweptTask){.session = {.program = session->program, .console.silent = true},
                  .words = heap_zeroed(2 + (size_t)common->given_count + (size_t)sweep->flag_count,
                                       sizeof(char *))};
  char **word = swept->words;
  *word++ = heap_format("%s", common->program_path);
  for (const GivenFlag *flag = common->given; flag < common->given + common->given_count; flag++)
    if (flag->value && !flag_is_of_job(flag->id))
      *word++ = heap_format("--%s=%s", flag->name, flag->value);
  for (int i = 0; i < sweep->flag_count; i++)
    *word++ = heap_format("--%s=%s", sweep->flags[i].text, value_in_task(sweep, i, task));
  return invocation_read(&swept->session.invocation, session->program, swept->words,
                         &swept->session.error);
}

void swept_task_close(SweptTask *swept) {
  invocation_free(&swept->session.invocation);
  for (char **word = swept->words; *word; word++) free(*word);
  free((void *)swept->words);
}
