#include "runtime/commands/commands.h"
#include "runtime/commands/made_up.h"
#include "runtime/commands/run_entry.h"
#include "runtime/commands/weights_choice.h"
#include "runtime/formats/inputs.h"
#include "runtime/report/page.h"
#include "runtime/run/definition.h"
#include "runtime/support/clock.h"
#include "runtime/training/trainer.h"

#include <inttypes.h>

// What the report may cost.
static const double PREDICTION_SECONDS = 0.2, PREDICTION_SHARE = 0.01;
static const double PROFILE_SECONDS = 0.003, MOST_PROFILED_STEPS = 10;
static const double LONG_STEP_SECONDS = 2, PROFILE_SHARE = 0.05; // `times` makes steps long

typedef struct {
  Session *session;
  ChosenWeights first;
  StageData data;
  RunEntry entry;
  Stopper stopper;
  Trainer trainer;
  Findings findings;
  json_t *scores; // of the moving averages on the validation rows, if those are kept
} Training;

// ---- Before the first step ----

// What can fail without the data comes first, since reading it may take long.
static bool get_ready(Training *training) {
  Session *session = training->session;
  const char *out = invocation_value(&session->invocation, FLAG_OUT);
  run_find_first_weights(&training->entry, &session->invocation);
  if (!stage_data_open(&training->data, session) ||
      (session->ranks.rank == 0 && !folder_try_writing(out ? out : RUNS_FOLDER, &session->error)) ||
      !weights_choose_first(session, &training->first) ||
      !session_start_engine(session, entry_index(session->program, ENTRY_TRAIN)) ||
      !stage_data_load(&training->data, session, &training->first))
    return false;
  training->stopper.deadline =
      session_deadline(session, (double)variables_bytes(session->program, ALL_VARIABLES));
  training->trainer = stage_data_trainer(&training->data, session, &training->stopper);
  return stage_data_check_memory(&training->data, session, training->first.values);
}

static void announce(Training *training) {
  Session *session = training->session;
  const Progress *progress = &training->entry.snapshot.progress;
  const char *folder = training->entry.run.folder;
  const TrainingData *data = training->data.of_stage[training->first.origin.stage];
  session_announce(session, folder);
  if (session->invocation.has_bare_epochs && session->program->stage_count > 1)
    console_note(&session->console,
                 "--epochs %" PRId64 " is for the last stage, %s; for another, write --epochs %s=N",
                 session->invocation.training.epochs, session->program->training->name,
                 session->program->stages->name);
  if (!epochs_left(progress, training->data.stages))
    console_note(&session->console, "the run in %s has already finished; %s--restart redoes it",
                 folder, progress->stopped_early ? "" : "more --epochs extend it, and ");
  else if (progress->step > 0)
    console_note(&session->console,
                 "resuming the run in %s at epoch %" PRId64 ", after step %" PRId64, folder,
                 progress->epoch + 1, progress->step);
  else
    console_note(&session->console, "training on %" PRId64 " row%s of %s, into %s",
                 data->train.count, plural(data->train.count), dataset_place(data->main), folder);
}

static bool take_up_run(Training *training) {
  Session *session = training->session;
  Trainer *trainer = &training->trainer;
  RunEntry *entry = &training->entry;
  Error *error = &session->error;
  if (!run_enter(entry, session, &training->data, &training->first, &trainer->history))
    return false;
  announce(training);
  if (session->ranks.rank == 0 && !entry->was_finished) {
    trainer->saver = saver_start(&entry->run, &trainer->history, error);
    if (!trainer->saver) return false;
  }
  // A checkpoint from before the first step may have cut the preparations short.
  bool ok = entry->snapshot.progress.step > 0 ? trainer_restore(trainer, &entry->snapshot, error)
                                              : trainer_initialize(trainer, training->first.origin,
                                                                   training->first.values, error);
  snapshot_release(&entry->snapshot);
  variables_release(training->first.values);
  training->first.values = NULL;
  return ok;
}

// ---- After the last ----

static const TrainingData *final_data(const Training *training) {
  return training->data.of_stage[training->trainer.progress.stage];
}

static bool validate_averages(Training *training) {
  const Trainer *trainer = &training->trainer;
  const Rows *rows = &final_data(training)->validation;
  if (!rows->count || !trainer_keeps_averages(trainer)) return true;
  if (!trainer_measure(trainer, rows, &training->session->error)) return false;
  const TfccEntry *report = engine_report_entry(trainer->engine);
  training->scores = json_object();
  for (int i = 0; i < report->output_count; i++)
    json_object_set_new(training->scores, report->outputs[i].tensor.name,
                        json_real_in(trainer->history.type, trainer->engine->report[i]));
  return true;
}

static bool evaluate_on_test(Training *training) {
  Session *session = training->session;
  const Rows *rows = &final_data(training)->test;
  if (rows->count == 0) return true;
  Measurer measurer = trainer_measurer(&training->trainer);
  double start = seconds_now();
  if (!measure_result(&measurer, rows, "testing", &session->error)) return false;
  if (training->stopper.reason) return true;
  json_t *event = session_show_evaluation(session, "test", rows->count, seconds_now() - start);
  json_object_del(event, "event");
  json_object_del(event, "seconds");
  training->findings.evaluation = event;
  return true;
}

// The steps that are timed change the variables, so this comes last.
static bool gather_findings(Training *training) {
  Session *session = training->session;
  Engine *engine = &session->engine;
  const TrainingData *data = final_data(training);
  Findings *findings = &training->findings;
  int64_t batch_size = trainer_stage(&training->trainer)->training.batch_size;
  const Rows *rows = data->test.count         ? &data->test
                     : data->validation.count ? &data->validation
                                              : &data->train;
  findings->split = rows == &data->test ? "test" : rows == &data->train ? "training" : "validation";
  findings->classes_from = data->main;
  double now = seconds_now();
  double deadline = now + fmax(PREDICTION_SECONDS, (now - session->started) * PREDICTION_SHARE);
  if (!trainer_draw(&training->trainer, &session->error) ||
      !findings_compare(findings, engine, rows, batch_size,
                        fmin(deadline, training->stopper.deadline), &session->error) ||
      !inputs_check(&session->error))
    return false;
  double step_seconds = training->trainer.step_seconds;
  if (step_seconds > fmax(LONG_STEP_SECONDS, (now - session->started) * PROFILE_SHARE)) return true;
  Rows held;
  if (!rows_at_hand(&data->train, batch_size, &held, &session->error)) return false;
  Pass step = sweep_from(engine, engine_entry(engine, ENTRY_TRAIN), &held, batch_size, 0).pass;
  step.end = step.batch_size;
  double affordable = PROFILE_SECONDS / step_seconds;
  int64_t runs = (int64_t)fmax(1, fmin(affordable, MOST_PROFILED_STEPS));
  if (!profile_take(&findings->profile, engine, &step, runs, &session->error)) return false;
  profile_sort(&findings->profile);
  return true;
}

static bool wants_report(const Training *training) {
  return !training->entry.was_finished || !folder_holds(training->entry.run.folder, REPORT_FILE);
}

static bool train(Training *training) {
  Session *session = training->session;
  Trainer *trainer = &training->trainer;
  if (trainer_is_done(trainer) ? !trainer_save(trainer, &session->error)
                               : !trainer_run(trainer, &session->error))
    return false;
  if (training->stopper.reason) return true;
  if (!trainer_end_stage(trainer, &session->error) || !validate_averages(training) ||
      !evaluate_on_test(training))
    return false;
  if (training->stopper.reason) return true;
  return ranks_maximum(&session->ranks, wants_report(training)) == 0 || gather_findings(training);
}

// Waits for the last checkpoint, and leaves the record and the report as the job ends.
static bool close_books(Training *training, const char *status, Error *error) {
  Run *run = &training->entry.run;
  const Trainer *trainer = &training->trainer;
  if (training->session->ranks.rank > 0 || !wants_report(training)) return true;
  if (trainer->saver && !saver_wait(trainer->saver, error)) return false;
  if (!folder_holds(run->folder, CHECKPOINT_FILE)) return true;
  if (training->scores)
    json_object_update_existing(json_object_get(run->record, "validation"), training->scores);
  if (training->findings.evaluation)
    json_object_set(run->record, "test", training->findings.evaluation);
  if (!training->entry.was_finished && !run_write_record(run, status, error)) return false;
  if (trainer->history.epochs)
    training->findings.pictures =
        variables_fetch(run->program, ONLY_PICTURES, trainer->engine->device, IGNORED_ERROR);
  return page_write(path_in(run->folder, REPORT_FILE).text, run->program, run->record,
                    &trainer->history, &training->findings, error);
}

static ExitStatus fail_run(Training *training) {
  Error *error = &training->session->error;
  const char *folder = training->entry.run.folder;
  close_books(training, RUN_FAILED, IGNORED_ERROR); // the first fault is the one to tell
  if (folder_holds(folder, CHECKPOINT_FILE))
    error_add(error, "; the last good checkpoint is kept in %s", folder);
  return EXIT_FAULT;
}

static ExitStatus conclude(Training *training) {
  Session *session = training->session;
  const Progress *progress = &training->trainer.progress;
  const RunEntry *entry = &training->entry;
  bool stopped = training->stopper.reason != 0;
  if (!close_books(training, stopped ? "stopped" : RUN_FINISHED, &session->error))
    return fail_run(training);
  if (session->host) session->host->take_history(session->host, &training->trainer.history);
  if (!stopped) {
    if (!entry->was_finished)
      console_note(&session->console, "weights and " REPORT_FILE " are in %s", entry->run.folder);
    return EXIT_DONE;
  }
  const char *reason = stop_reason(&training->stopper);
  console_event(&session->console,
                json_pack("{ss ss sI so}", "event", "stop", "reason", reason, "step",
                          (json_int_t)progress->step, "command", json_text(entry->command)));
  AUTO_FREE char *point = heap_format("step %" PRId64, progress->step);
  session_note_stop(session, reason, point, entry->command);
  return EXIT_STOPPED;
}

ExitStatus command_train(Session *session) {
  stop_catch_signals(); // again, since an MPI library may have taken some
  Training training = {.session = session};
  ExitStatus status = EXIT_DONE;
  if (!get_ready(&training) || !take_up_run(&training))
    status = session_status(session, false);
  else
    status = train(&training) ? conclude(&training) : fail_run(&training);
  json_decref(training.scores);
  findings_free(&training.findings);
  trainer_close(&training.trainer);
  run_entry_close(&training.entry);
  stage_data_close(&training.data);
  chosen_weights_free(&training.first);
  return status;
}
