// Run folders side by side, as the trials of a study are.
#include "runtime/commands/commands.h"
#include "runtime/commands/destination.h"
#include "runtime/commands/run_search.h"
#include "runtime/run/definition.h"
#include "runtime/run/history.h"
#include "runtime/study/monitor.h"
#include "runtime/study/standings.h"
#include "runtime/study/table.h"

#include <glob.h>
#include <stdlib.h>

typedef struct {
  char *folder;
  json_t *record, *settings, *scores;
  double score;
} ListedRun;

typedef struct {
  ListedRun *items;
  int count;
  json_t *settings, *scores; // the names of the columns, as keys
  bool maximizes;
} RunList;

static void run_list_free(RunList *runs) {
  for (ListedRun *run = runs->items; run < runs->items + runs->count; run++) {
    free(run->folder);
    json_decref(run->record);
    json_decref(run->settings);
    json_decref(run->scores);
  }
  free(runs->items);
  json_decref(runs->settings);
  json_decref(runs->scores);
}

// Digests tell apart what has no flag of its own.
static json_t *settings_of(const json_t *record) {
  const json_t *definition = json_object_get(record, "definition");
  json_t *settings = json_pack("{sO*}", "name", json_object_get(record, "name"));
  json_object_update_new(settings, run_traits(record));
  json_object_del(settings, "epochs");
  FOR_EACH_MEMBER (define, json_object_get(record, "defines"))
    json_object_set_new(
        settings, define.key,
        setting_to_json(json_text_at(json_object_get(record, "defines"), define.key)));
  json_object_update_new(settings, json_pack("{sO* sO* sO*}", "model_hash",
                                             json_object_get(definition, "model"), "data_hash",
                                             json_object_get(definition, "data"), "weights_hash",
                                             json_object_get(definition, "weights")));
  return settings;
}

static void add_run(RunList *runs, const char *folder) {
  json_t *record = record_read(folder);
  if (!record) return;
  ListedRun run = {heap_format("%s", folder), record, settings_of(record), .scores = json_object()};
  FOR_EACH_MEMBER (score, json_object_get(record, "validation")) {
    AUTO_FREE char *name = heap_format(VALIDATION_PREFIX "%s", score.key);
    json_object_set(run.scores, name, score.value);
  }
  json_object_update(runs->scores, run.scores);
  HEAP_PUSH(runs->items, runs->count, run);
}

static void add_folder(RunList *runs, const char *folder) {
  HeapText text;
  FILE *out = heap_text_begin(&text);
  for (const char *c = folder; *c; c++) fprintf(out, strchr("*?[\\", *c) ? "\\%c" : "%c", *c);
  AUTO_FREE char *escaped = heap_text_end(&text);
  AUTO(globfree) glob_t inner = {0};
  glob(path_in(escaped, "*").text, GLOB_ONLYDIR, NULL, &inner);
  add_run(runs, folder);
  for (size_t i = 0; i < inner.gl_pathc; i++) add_run(runs, inner.gl_pathv[i]);
}

static bool agree_in(const ListedRun *a, const ListedRun *b, const char *name) {
  const json_t *own = json_object_get(a->settings, name),
               *other = json_object_get(b->settings, name);
  return own == other || json_equal(own, other);
}

// A digest is shown only if it tells apart two runs that the columns before it do not.
static bool needs_column(const RunList *runs, const char *name) {
  bool is_digest = ends_with(name, "_hash");
  for (int i = 0; i < (is_digest ? runs->count : 1); i++)
    for (int k = i + 1; k < runs->count; k++) {
      bool is_needed = !agree_in(&runs->items[i], &runs->items[k], name);
      FOR_EACH_MEMBER (column, is_needed && is_digest ? runs->settings : NULL)
        is_needed &= agree_in(&runs->items[i], &runs->items[k], column.key);
      if (is_needed) return true;
    }
  return false;
}

static void choose_columns(RunList *runs) {
  json_auto_t *all = json_object();
  for (int i = 0; i < runs->count; i++) json_object_update(all, runs->items[i].settings);
  for (int digests = 0; digests < 2; digests++)
    FOR_EACH_MEMBER (setting, all)
      if (ends_with(setting.key, "_hash") == digests && needs_column(runs, setting.key))
        json_object_set(runs->settings, setting.key, json_null());
}

static int compare_runs(const void *left, const void *right, void *context) {
  const ListedRun *a = left, *b = right;
  int order = compare_figures(a->score, b->score, ((const RunList *)context)->maximizes);
  return order ? order : strverscmp(a->folder, b->folder);
}

static bool rank_runs(RunList *runs, Session *session) {
  const char *given = invocation_value(&session->invocation, FLAG_MONITOR);
  Monitor monitor = monitor_read(session->program, given ? given : VALIDATION_PREFIX "loss");
  if (given && !json_object_get(runs->scores, monitor.name))
    return MISUSE(session, "--monitor: no run has a validation score %s", monitor.name);
  session->misused = !monitor_check(monitor, &session->error);
  runs->maximizes = monitor.better == BETTER_HIGHER;
  for (ListedRun *run = runs->items; run < runs->items + runs->count; run++)
    run->score = json_real_value_in(NUMBER_F64, json_object_get(run->scores, monitor.name));
  qsort_r(runs->items, (size_t)runs->count, sizeof *runs->items, compare_runs, runs);
  return !session->misused;
}

static void add_cells(json_t *row, const char *prefix, const json_t *columns,
                      const json_t *values) {
  FOR_EACH_MEMBER (column, columns) {
    json_t *value = json_object_get(values, column.key);
    row_add(row, prefix, column.key, value ? json_incref(value) : json_null());
  }
}

static json_t *describe(const RunList *runs, int64_t index, bool is_event) {
  const ListedRun *run = &runs->items[index];
  json_t *row =
      is_event ? json_pack("{ss so s{}}", "event", "run", "run", json_text(run->folder), "settings")
               : json_pack("{so}", "run", json_text(run->folder));
  add_cells(is_event ? json_object_get(row, "settings") : row, "setting_", runs->settings,
            run->settings);
  add_cells(row, "logged_", runs->scores, run->scores);
  row_add(row, "trained_", "epochs", json_integer(json_integer_at(run->record, "epochs_done")));
  row_add(row, "run_", "status", json_text(json_text_at(run->record, "status")));
  return row;
}

static json_t *row_at(const void *context, int64_t index) {
  return describe(context, index, false);
}

static bool list_runs(RunList *runs, Session *session) {
  const Invocation *invocation = &session->invocation;
  for (int i = 0; i < invocation->operand_count; i++) add_folder(runs, invocation->operands[i]);
  if (!invocation->operand_count) add_folder(runs, RUNS_FOLDER);
  if (!runs->count)
    return FAIL(&session->error, "there is no run in %s" REMEDY "name a folder that holds runs",
                invocation->operand_count ? *invocation->operands : RUNS_FOLDER "/");
  choose_columns(runs);
  if (!rank_runs(runs, session)) return false;
  Leaderboard board = {runs->count, runs, row_at};
  const char *to = invocation_value(invocation, FLAG_TO);
  if (to)
    return destination_check_one(session) && leaderboard_write_csv(&board, to, &session->error);
  for (int i = 0; i < runs->count; i++) console_event(&session->console, describe(runs, i, true));
  if (!session->console.json) leaderboard_print(&board, board.count, stdout);
  return true;
}

ExitStatus command_runs(Session *session) {
  AUTO(run_list_free) RunList runs = {.settings = json_object(), .scores = json_object()};
  return session_status(session, list_runs(&runs, session));
}
