#include "runtime/run/run.h"

#include "runtime/formats/file.h"
#include "runtime/run/checkpoint.h"
#include "runtime/run/definition.h"
#include "runtime/run/lock.h"
#include "runtime/support/clock.h"

#include <stdlib.h>

static bool is_same_run(const Run *run, const json_t *saved, Error *error) {
  AUTO_FREE char *difference = definition_difference(saved, run->definition);
  return !difference ||
         FAIL(error, "%s holds a different run (%s)" REMEDY START_ANEW, run->folder, difference);
}

// A run that ended before its first checkpoint leaves only run.json, and has nothing to lose.
static bool is_free(const Run *run, Error *error) {
  json_auto_t *record = record_read(run->folder);
  const char *const results[] = {WEIGHTS_FILE, HISTORY_FILE, REPORT_FILE,
                                 record ? NULL : RECORD_FILE, NULL};
  for (const char *const *name = results; *name; name++)
    if (folder_holds(run->folder, *name))
      return (!record || is_same_run(run, json_object_get(record, "definition"), error)) &&
             FAIL(error, "%s holds %s but no checkpoint to go on from" REMEDY START_ANEW,
                  run->folder, *name);
  return !folder_holds_events(run->folder) ||
         FAIL(error, "%s holds the " LOGS_FOLDER " of another run" REMEDY START_ANEW, run->folder);
}

static bool advise_on_damage(const Run *run, Error *error) {
  error_add(error, REMEDY "put back a copy of the checkpoint, or add --restart to start again");
  if (folder_holds(run->folder, WEIGHTS_FILE))
    error_add(error, " (from the last weights with --weights %s)",
              path_in(run->folder, WEIGHTS_FILE).text);
  return false;
}

bool run_resume(const Run *run, Snapshot *snapshot, History *history, Error *error) {
  *snapshot = (Snapshot){.progress = NO_PROGRESS};
  if (!folder_refuse_links(run->folder, error)) return false;
  if (folder_holds(run->folder, JOURNAL_FILE))
    return FAIL(error, "%s holds a study" REMEDY START_ANEW, run->folder);
  if (!folder_holds(run->folder, CHECKPOINT_FILE)) return is_free(run, error);
  Path path = path_in(run->folder, CHECKPOINT_FILE);
  AUTO(checkpoint_close) Checkpoint checkpoint = {0};
  if (!checkpoint_open(&checkpoint, path.text, error)) return advise_on_damage(run, error);
  return is_same_run(run, checkpoint_definition(&checkpoint), error) &&
         checkpoint_read(&checkpoint, run->program, snapshot, history, error);
}

bool run_write_weights(const Run *run, const Snapshot *snapshot, const char *name, Error *error) {
  const Progress *progress = &snapshot->progress;
  TrainingState state = {json_object_get(run->definition, "options"),
                         json_integer_at(run->definition, "seed"), epochs_of_stage(progress),
                         steps_of_stage(progress), progress->step == 0};
  return variables_write(snapshot->best ? snapshot->best : snapshot->current,
                         path_in(run->folder, name).text, run->schema, state, error);
}

static void note_validation(Run *run, const History *history, int64_t epoch) {
  json_auto_t *scores = json_object();
  for (int i = 0; epoch > 0 && epoch <= history->epochs && i < history->count; i++) {
    const Series *series = &history->series[i];
    if (series->held_out && history_has(history, series, epoch - 1))
      json_object_set_new(scores, series->name + strlen(VALIDATION_PREFIX),
                          json_real_in(history->type, series->values[epoch - 1]));
  }
  if (json_object_size(scores) > 0) json_object_set(run->record, "validation", scores);
}

void run_note_progress(Run *run, const Progress *progress, const History *history) {
  json_object_set_new(run->record, "epochs_done", json_integer(progress->epoch));
  json_object_set_new(run->record, "steps_done", json_integer(progress->step));
  bool has_best = !isnan(progress->early_stopping.best);
  int64_t kept = kept_epoch(progress);
  if (has_best) json_object_set_new(run->record, "best_epoch", json_integer(kept));
  note_validation(run, history, kept);
}

bool run_save(Run *run, const Snapshot *snapshot, const History *history, Error *error) {
  if (!lock_check(run->lock, error) ||
      !checkpoint_write(path_in(run->folder, CHECKPOINT_FILE).text, run->definition, snapshot,
                        history, error) ||
      !run_write_weights(run, snapshot, WEIGHTS_FILE, error) ||
      !history_table_write(&run->table, history, path_in(run->folder, HISTORY_FILE).text, error) ||
      !board_update(&run->board, path_in(run->folder, LOGS_FOLDER).text, history, snapshot->current,
                    error))
    return false;
  run_note_progress(run, &snapshot->progress, history);
  return run_write_record(run, "training", error);
}

bool run_write_record(Run *run, const char *status, Error *error) {
  double seconds = run->seconds_before + seconds_now() - run->started;
  json_object_set_new(run->record, "status", json_string(status));
  json_object_set_new(run->record, "seconds", json_real(round(seconds * 1000) / 1000));
  Replacement file;
  if (!lock_check(run->lock, error) ||
      !replacement_begin(&file, path_in(run->folder, RECORD_FILE).text, error))
    return false;
  AUTO_FREE char *text = json_print(run->record, JSON_INDENT(2));
  if (text) fprintf(file.stream, "%s\n", text);
  return replacement_commit(&file, error);
}

void run_close(Run *run) {
  history_table_free(&run->table);
  board_close(&run->board);
  lock_release(run->lock);
  json_decref(run->record);
  json_decref(run->definition);
  free(run->folder);
  *run = (Run){0};
}
