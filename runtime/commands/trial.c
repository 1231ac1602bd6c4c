#include "runtime/commands/trial.h"

#include "runtime/run/checkpoint.h"
#include "runtime/support/clock.h"

#include <stdlib.h>

// All workers together write no more checkpoints than this, and none more than one a second.
static const double BYTES_A_SECOND = 20e6;

bool trial_open(Trial *trial, Workshop *workshop, int worker, int threads) {
  Session *session = &trial->own.session;
  session->datasets = workshop->datasets;
  if (!stage_data_open(&trial->data, session) || !weights_choose_first(session, &trial->first) ||
      !workshop_vouch_for(workshop, trial->first.values, &session->error))
    return false;
  trial->trainer = stage_data_trainer(&trial->data, session, &trial->stopper);
  Device *device = workshop_lend(workshop, worker, threads, session);
  if (!device) return false;
  trial->is_refused = !session_open_engine(session, &session->engine, device);
  return (!trial->is_refused || session->misused) &&
         stage_data_load(&trial->data, session, &trial->first);
}

void trial_close(Trial *trial) {
  trainer_close(&trial->trainer);
  stage_data_close(&trial->data);
  chosen_weights_free(&trial->first);
  trial->own.session.engine.device = NULL; // it is the workshop's
  subsession_close(&trial->own);
}

// A checkpoint that is damaged, or past the rung, only costs the time to train the run again.
static bool take_up(Trial *trial, HostBuffer *bytes, Error *error) {
  Trainer *trainer = &trial->trainer;
  AUTO(checkpoint_close) Checkpoint checkpoint = {0};
  AUTO(snapshot_release) Snapshot snapshot = {0};
  HostBuffer taken = *bytes;
  *bytes = (HostBuffer){0};
  if (taken.data && checkpoint_parse(&checkpoint, "a checkpoint", taken, IGNORED_ERROR) &&
      checkpoint_read(&checkpoint, trainer->engine->program, &snapshot, &trainer->history,
                      IGNORED_ERROR) &&
      snapshot.progress.epoch + (snapshot.progress.row > 0) <= trainer->pause_epoch)
    return trainer_restore(trainer, &snapshot, error);
  history_resize(&trainer->history, 0);
  return trainer_initialize(trainer, trial->first.origin, trial->first.values, error);
}

static bool keep_checkpoint(Trial *trial, Shift *shift, Error *error) {
  Trainer *trainer = &trial->trainer;
  Snapshot snapshot = {trainer->progress, trainer_fetch(trainer, error), trainer->best};
  bool ok = snapshot.current != NULL;
  if (ok && shift->scheduler) {
    json_auto_t *definition = json_object(); // the journal has the study's
    HeapText text;
    ok = checkpoint_print(heap_text_begin(&text), "a checkpoint", definition, &snapshot,
                          &trainer->history, error);
    unsigned char *bytes = (unsigned char *)heap_text_end(&text);
    if (ok) shift_keep(shift, trainer->progress.step, (HostBuffer){bytes, text.size, false});
    if (!ok) free(bytes);
  }
  variables_release(snapshot.current);
  return ok;
}

// Each checkpoint is a stop, after which the trainer goes on. A run that is found ruined at such a
// stop goes on too, so that where it fails does not depend on the clock.
static bool train_to_rung(Trial *trial, Shift *shift, double interval, double deadline,
                          Error *error) {
  Trainer *trainer = &trial->trainer;
  if (!take_up(trial, &shift->checkpoint, error)) return false;
  while (!stop_is_signalled()) {
    int64_t step = trainer->progress.step;
    trial->stopper = (Stopper){.deadline = fmin(seconds_now() + interval, deadline)};
    if (!trainer_run(trainer, error)) return false;
    shift->is_done = !trial->stopper.reason;
    if (shift->is_done) return keep_checkpoint(trial, shift, error);
    if (trainer->progress.step == step) continue;
    bool is_kept = keep_checkpoint(trial, shift, error);
    if (!is_kept && !trainer->has_diverged) return false;
    if (is_kept && trial->stopper.deadline == deadline) stop_request(trial->stopper.reason);
    trainer->has_diverged = false;
  }
  return true;
}

static void note_result(const Trial *trial, const Study *study, LegResult *result) {
  const Trainer *trainer = &trial->trainer;
  result->outcome = trial->is_refused          ? TRIAL_REFUSED
                    : trainer->has_diverged    ? TRIAL_DIVERGED
                    : trainer_is_done(trainer) ? TRIAL_FINISHED
                                               : TRIAL_HALVED;
  result->epochs = (int32_t)trainer->progress.epoch;
  int64_t epoch = result->outcome < TRIAL_DIVERGED ? kept_epoch(&trainer->progress) : 0;
  for (int i = 0; i < study->rules.figure_count; i++) {
    const Series *series = history_find(&trainer->history, study->figures[i]);
    result->figures[i] = series && epoch ? series->values[epoch - 1] : NAN;
  }
}

static bool measure_figures(Trainer *trainer, const Study *study, bool held_out, LegResult *result,
                            Error *error) {
  const RunStage *stage = trainer_stage(trainer);
  const Rows *rows = held_out ? &stage->validation : &stage->rows;
  if (!rows->count) return true;
  if (!trainer_measure(trainer, rows, error)) return false;
  trainer->has_diverged |= !isfinite(trainer->engine->report[0]);
  for (int i = 0; i < study->rules.figure_count; i++) {
    const Series *series = history_find(&trainer->history, study->figures[i]);
    if (!series || series->held_out != held_out || strcmp(series->name, LEARNING_RATE) == 0)
      continue;
    int output = report_find(engine_report_entry(trainer->engine), series_output(series));
    if (output >= 0) result->figures[i] = trainer->engine->report[output];
  }
  return true;
}

// It overwrites the weights on the device, so it comes after the checkpoint.
static bool note_averages(Trial *trial, const Study *study, LegResult *result, Error *error) {
  Trainer *trainer = &trial->trainer;
  if (result->outcome >= TRIAL_DIVERGED || !trainer_keeps_averages(trainer)) return true;
  if (!trainer_end_stage(trainer, error) ||
      !measure_figures(trainer, study, false, result, error) ||
      !measure_figures(trainer, study, true, result, error))
    return false;
  if (trainer->has_diverged) note_result(trial, study, result);
  return true;
}

bool trial_train(Trial *trial, const Study *study, Workshop *workshop, Shift *shift,
                 double deadline) {
  Session *session = &trial->own.session;
  Trainer *trainer = &trial->trainer;
  if (!study_read_trial(study, shift->result.leg, &trial->own)) return false;
  session->only_trains = shift->scheduler != NULL;
  if (!trial_open(trial, workshop, shift->worker, shift->threads)) return false;
  trainer->pause_epoch = rung_epochs(&study->rules, shift->result.leg.rung,
                                     epochs_left(&trial->first.origin, trainer->stages));
  double bytes = (double)variables_bytes(session->program, ALL_VARIABLES) * workshop->bench_count;
  double interval = fmin(fmax(bytes / BYTES_A_SECOND, 1), session->invocation.checkpoint_seconds);
  if (!trial->is_refused && !train_to_rung(trial, shift, interval, deadline, &session->error) &&
      !trainer->has_diverged)
    return false;
  shift->is_done |= trial->is_refused || trainer->has_diverged;
  if (shift->is_done) note_result(trial, study, &shift->result);
  if (shift->is_done && !note_averages(trial, study, &shift->result, &session->error)) return false;
  if (trainer->has_diverged)
    workshop_discard(workshop, shift->worker); // NaN may lie anywhere in it
  return true;
}
