#include "runtime/commands/study.h"

#include "runtime/commands/stage_data.h"
#include "runtime/run/history.h"
#include "runtime/study/monitor.h"
#include "runtime/support/nearest.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_KEPT_TRIALS = 100 };

// ---- Trials ----

static bool is_for_trials(int id) {
  return !flag_is_of_job(id) && id != FLAG_OUT && id != FLAG_TRIALS && id != FLAG_MONITOR;
}

static bool read_fold(Subsession *own, int fold) {
  Invocation *invocation = &own->session.invocation;
  if (!subsession_read(own)) return false;
  invocation->rows.folds.held_out = invocation->fold = invocation->folds ? fold + 1 : 0;
  return true;
}

bool study_read_trial(const Study *study, Leg run, Subsession *own) {
  subsession_begin(own, study->session, COMMAND_SWEEP, is_for_trials);
  for (int i = 0; i < study->space.count; i++) {
    AUTO_FREE char *value = space_value(&study->space, run.trial, i);
    subsession_add(own, study->space.dimensions[i].name, value);
  }
  return read_fold(own, run.fold);
}

int study_probe_count(const Study *study) {
  int count = 1;
  for (int i = 0; i < study->space.count; i++) count += study->space.dimensions[i].count - 1;
  return count;
}

// The dimension in which a probe differs from the first. It leaves the place of its value there.
static int dimension_of(const Study *study, int *probe) {
  int index = 0;
  for (; *probe && *probe >= study->space.dimensions[index].count; index++)
    *probe -= study->space.dimensions[index].count - 1;
  return index;
}

bool study_read_probe(const Study *study, int probe, Subsession *own) {
  int varied = dimension_of(study, &probe);
  subsession_begin(own, study->session, COMMAND_SWEEP, is_for_trials);
  for (int i = 0; i < study->space.count; i++)
    subsession_add(own, study->space.dimensions[i].name,
                   study->space.dimensions[i].values[i == varied ? probe : 0]);
  return read_fold(own, 0);
}

bool study_probe_is_telling(const Study *study, int probe) {
  int id = study->flags[dimension_of(study, &probe)];
  return probe == 0 || (id < FLAG_COUNT && id != FLAG_SEED && id != FLAG_EPOCHS);
}

bool study_sweeps(const Study *study, bool (*is_such)(int id)) {
  for (int i = 0; i < study->space.count; i++)
    if (is_such(study->flags[i])) return true;
  return false;
}

// ---- Settings ----

static bool can_be_swept(int id) {
  return (flag_defines_run(id) && id != FLAG_PRECISION && id != FLAG_FOLD && id != FLAG_FOLDS) ||
         id == FLAG_EPOCHS;
}

static bool takes_integers(int id) {
  return id == FLAG_EPOCHS || id == FLAG_BATCH_SIZE || id == FLAG_SEED || id == FLAG_STRIDE ||
         id == FLAG_EXAMPLES;
}

// In the order in which a command line finds them.
static bool find_flag(const TfccProgram *program, const Dimension *dimension, int *id,
                      Error *error) {
  const char *name = dimension->name;
  Nearest nearest = {.word = name};
  for (int i = 0; i < program->option_count; i++) {
    *id = FLAG_COUNT + i;
    if (flag_is_named(program->options[i].name, name))
      return !program->options[i].is_aside ||
             FAIL(error,
                  "%s cannot be swept, since only a further model reads it and all trials would be "
                  "the same" REMEDY "give it to `predict --model`",
                  name);
    nearest_offer(&nearest, program->options[i].name);
  }
  const TfccConst *constant = NULL;
  for (int i = 0; i < program->const_count; i++) {
    *id = variant_flag(i);
    if (flag_is_named(program->consts[i].name, name)) constant = &program->consts[i];
    if (constant == &program->consts[i] && constant->has_variants) return true;
    nearest_offer(&nearest, program->consts[i].name);
  }
  for (*id = 0; *id < FLAG_COUNT; (*id)++) {
    if (can_be_swept(*id)) nearest_offer(&nearest, program_flags[*id].name);
    if (flag_is_named(program_flags[*id].name, name) && (can_be_swept(*id) || !constant))
      return can_be_swept(*id) ||
             FAIL(error, "%s cannot be swept, since it is the same for a whole study", name);
  }
  if (constant)
    return FAIL(error,
                "%s is a const, and only its value %s was built in" REMEDY
                "compile the model with `tfcc --variants %s=%s`",
                name, constant->value, constant->name,
                dimension->is_range ? "A,B,..." : dimension->text);
  error_set(error, "unknown setting %s", name);
  if (nearest.name) error_add(error, REMEDY "did you mean %s?", nearest.name);
  if (nearest.name) return false;
  error_add(error, REMEDY "sweep a flag such as batch-size, or an `option` of the model");
  for (int i = 0; i < program->option_count; i++)
    error_add(error, "%s %s", i ? "," : ":", program->options[i].name);
  return false;
}

static bool read_setting(Study *study, const char *word, Error *error) {
  const Session *session = study->session;
  if (!space_add(&study->space, word, error)) return false;
  Dimension *dimension = &study->space.dimensions[study->space.count - 1];
  int *id = &study->flags[study->space.count - 1];
  if (!find_flag(session->program, dimension, id, error)) return false;
  dimension->is_whole = takes_integers(*id);
  if (dimension->is_range && *id < FLAG_COUNT && !dimension->is_whole &&
      *id != FLAG_VALIDATION_SPLIT)
    return FAIL(error, "%s takes a list of values, as in A,B,C, and no range", dimension->name);
  for (const int *earlier = study->flags; earlier < id; earlier++)
    if (*earlier == *id) return FAIL(error, "%s is swept twice", dimension->name);
  return *id == FLAG_SEED || *id == FLAG_SKIP_WEIGHTS ||
         !invocation_has(&session->invocation, *id) ||
         FAIL(error, "%s is both swept and given as a flag" REMEDY "leave one out",
              dimension->name);
}

static bool count_trials(Study *study) {
  Session *session = study->session;
  int64_t grid = space_grid_size(&study->space), asked = session->invocation.trials;
  study->rules.trials = grid ? grid : asked;
  if (!grid && !asked)
    return FAIL(&session->error,
                "a range needs the number of trials to draw" REMEDY "give --trials N");
  if (grid > MOST_TRIALS)
    return FAIL(&session->error, "the grid has more than %d trials", MOST_TRIALS);
  if (grid && asked && asked != grid)
    console_note(&session->console,
                 "note: lists alone give their whole grid of %" PRId64
                 " trials, so --trials has no effect",
                 grid);
  return true;
}

// ---- The figure that ranks ----

static bool is_more_than_a_seed(int id) {
  return id != FLAG_SEED;
}

// Test rows never rank trials, so without validation rows only the training loss can.
static const char *choose_monitor(const Study *study, bool validates) {
  Session *session = study->session;
  const char *given = invocation_value(&session->invocation, FLAG_MONITOR);
  if (!given && !validates && study_sweeps(study, is_more_than_a_seed))
    console_note(&session->console,
                 "warning: there are no validation rows, so trials are ranked by their training "
                 "loss; give --validation-split or --folds");
  return given ? given : validates ? VALIDATION_PREFIX "loss" : "loss";
}

// Halving ranks in every stage, and else only the last one that runs counts.
static bool check_stages(const Study *study, const StageData *data, Monitor monitor) {
  const TfccProgram *program = study->session->program;
  int last = stage_data_last_to_run(data);
  if (!data->stages.items[last].training.epochs)
    return FAIL(&study->session->error,
                "a trial of no epochs cannot be ranked" REMEDY "give more --epochs");
  for (int i = study->rules.halves ? 0 : last; i <= last; i++) {
    if (!data->stages.items[i].training.epochs) continue;
    const TfccTraining *stage = &program->stages[i];
    const TfccEntry *report = entry_at(program, entry_behind(program, stage->prefix, ENTRY_REPORT));
    bool logs = report_find(report, monitor.output) >= 0;
    if (!logs || (monitor.output != monitor.name && !data->validates[i]))
      return FAIL(&study->session->error, "trials are ranked by %s, but the %s%s %s", monitor.name,
                  stage->name ? "stage " : "run", stage->name ? stage->name : "",
                  logs ? "has no validation rows" REMEDY "give --validation-split or --folds"
                       : "does not log it" REMEDY "give another --monitor");
  }
  return true;
}

static void add_figures(Study *study, const History *history, bool held_out) {
  for (int i = history->stages != NULL; i < history->count; i++) {
    const Series *series = &history->series[i];
    if (series->held_out == held_out && study->rules.figure_count < MOST_FIGURES &&
        strcmp(series->name, LEARNING_RATE) != 0 && strcmp(series->name, *study->figures) != 0)
      study->figures[study->rules.figure_count++] = heap_format("%s", series->name);
  }
}

static bool read_monitor(Study *study, const StageData *data) {
  Error *error = &study->session->error;
  bool validates = data->validates[stage_data_last_to_run(data)];
  Monitor monitor = monitor_read(study->session->program, choose_monitor(study, validates));
  AUTO(history_free) History history = history_create(study->session->program, true);
  if (!history_find(&history, monitor.name)) {
    error_set(error, "--monitor: the model logs no %s" REMEDY "it has", monitor.name);
    for (int i = history.stages != NULL; i < history.count; i++)
      error_add(error, " %s", history.series[i].name);
    return false;
  }
  if (!check_stages(study, data, monitor) || !monitor_check(monitor, error)) return false;
  study->rules.maximizes = monitor.better == BETTER_HIGHER;
  study->figures[study->rules.figure_count++] = heap_format("%s", monitor.name);
  if (validates) add_figures(study, &history, true);
  add_figures(study, &history, false);
  return true;
}

static bool check_probe(Study *study, int probe) {
  AUTO(subsession_close) Subsession own = {0};
  AUTO(stage_data_close) StageData data = {0};
  if (!study_read_probe(study, probe, &own) || !stage_data_open(&data, &own.session)) {
    study->session->error = own.session.error;
    return false;
  }
  return probe ? check_stages(study, &data, monitor_read(own.session.program, *study->figures))
               : read_monitor(study, &data);
}

static bool read_study(Study *study) {
  Session *session = study->session;
  const Invocation *invocation = &session->invocation;
  if (!invocation->operand_count && !invocation->folds)
    return FAIL(&session->error,
                "name the settings to sweep" REMEDY
                "write `sweep seed=1,2,3` or `sweep lr=log:1e-4..1e-1 --trials 100`");
  for (int i = 0; i < invocation->operand_count; i++)
    if (!read_setting(study, invocation->operands[i], &session->error)) return false;
  if (!count_trials(study)) return false;
  study->rules.keeps_all =
      !study->rules.halves && !invocation->folds && study->rules.trials <= MOST_KEPT_TRIALS;
  for (int probe = 0; probe < study_probe_count(study); probe++)
    if (!check_probe(study, probe)) return false;
  return true;
}

bool study_read(Study *study, Session *session) {
  const Invocation *invocation = &session->invocation;
  *study = (Study){session, .space.seed = invocation->training.seed,
                   .flags = heap_zeroed((size_t)invocation->operand_count + 1, sizeof(int)),
                   .rules = {.folds = invocation->folds ? invocation->folds : 1,
                             .halves = invocation_has(invocation, FLAG_HALVING),
                             .rank = session->ranks.rank,
                             .rank_count = session->ranks.count}};
  session->misused = !read_study(study);
  return !session->misused;
}

void study_free(Study *study) {
  space_free(&study->space);
  free(study->flags);
  for (int i = 0; i < study->rules.figure_count; i++) free(study->figures[i]);
}
