#include "runtime/commands/trial_rows.h"

#include "runtime/data/predictions/predictions.h"

#include <stdlib.h>

static void add_settings(json_t *object, const Study *study, int32_t trial) {
  for (int i = 0; i < study->space.count; i++) {
    AUTO_FREE char *value = space_value(&study->space, trial, i);
    row_add(object, "setting_", study->space.dimensions[i].name, setting_to_json(value));
  }
}

static void add_results(json_t *object, const Study *study, const TrialRow *row) {
  NumberType type = real_type(study->session->program);
  for (int i = 0; i < study->rules.figure_count; i++) {
    row_add(object, "logged_", study->figures[i], json_real_in(type, row->figures[i]));
    if (i > 0 || study->rules.folds == 1) continue;
    AUTO_FREE char *name = heap_format("%s" DEVIATION_SUFFIX, *study->figures);
    row_add(object, "logged_", name, json_real_in(type, row->deviation));
  }
  row_add(object, "trained_", "epochs", json_integer(row->epochs));
  row_add(object, "trial_", "status", json_string(OUTCOME_NAMES[row->outcome]));
}

static json_t *row_at(const void *context, int64_t index) {
  const TrialRows *rows = context;
  int32_t trial = rows->order[index];
  json_t *row = json_pack("{si}", "trial", trial + 1);
  add_settings(row, rows->study, trial);
  add_results(row, rows->study, standings_row(rows->standings, trial));
  return row;
}

void trial_rows_rank(TrialRows *rows, const Study *study, const Standings *standings) {
  *rows =
      (TrialRows){study, standings, standings_order(standings), {standings->settled, rows, row_at}};
}

void trial_rows_free(TrialRows *rows) {
  free(rows->order);
}

json_t *trial_describe(const Study *study, const Standings *standings, int32_t trial) {
  json_t *description = json_pack("{si s{}}", "trial", trial + 1, "settings");
  add_settings(json_object_get(description, "settings"), study, trial);
  add_results(description, study, standings_row(standings, trial));
  return description;
}

void trial_announce(const Study *study, const Standings *standings, int32_t trial) {
  Console *console = &study->session->console;
  const TrialRow *row = standings_row(standings, trial);
  bool is_best = standings->leader_count && *standings->leaders == trial;
  if (console->silent || (console->on_terminal && !is_best)) return;
  if (console->json) {
    json_t *event = json_pack("{ss}", "event", "trial");
    json_object_update_new(event, trial_describe(study, standings, trial));
    console_event(console, event);
    return;
  }
  HeapText line;
  FILE *out = heap_text_begin(&line);
  for (int i = 0; i < study->space.count; i++) {
    AUTO_FREE char *value = space_value(&study->space, trial, i);
    fprintf(out, "  %s=%s", study->space.dimensions[i].name, value);
  }
  if (row->outcome < TRIAL_DIVERGED)
    fprintf(out, "  %s %s", *study->figures, figure_of_metric(*row->figures).text);
  AUTO_FREE char *text = heap_text_end(&line);
  console_result(console, "trial %d%s  %s after %d epoch%s%s", trial + 1, text,
                 OUTCOME_NAMES[row->outcome], row->epochs, plural(row->epochs),
                 is_best ? ", the best so far" : "");
}
