#include "runtime/commands/commands.h"
#include "runtime/commands/run_entry.h"
#include "runtime/commands/trial_rows.h"
#include "runtime/commands/winner.h"
#include "runtime/formats/digest.h"
#include "runtime/run/definition.h"
#include "runtime/study/report.h"
#include "runtime/support/clock.h"

#include <inttypes.h>
#include <stdlib.h>

static const double TABLE_SECONDS = 60; // between two looks at a study that is under way
enum { PRINTED_TRIALS = 5 };

typedef struct {
  Session *session;
  Study study;
  Workshop workshop;
  RunEntry entry; // the folder, with the study's definition
  Standings standings;
  Journal journal;
  Shelf shelf;
  Stopper stopper;
  Winner winner;
  double table_is_due;
} Sweeping;

// ---- Before the first trial ----

static uint64_t digest_json(const json_t *json) {
  AUTO_FREE char *text = json_print(json, JSON_COMPACT | JSON_SORT_KEYS);
  return digest(0, text, strlen(text));
}

static bool is_option(int id) {
  return id >= FLAG_COUNT;
}

static bool try_probe(Sweeping *sweeping, int probe, Trial *trial, json_t *definitions) {
  Session *session = &trial->own.session;
  if (probe == 0) session->console = sweeping->session->console;
  AUTO(run_entry_close) RunEntry entry = {0};
  AUTO(captions_free) Captions captions = {0}; // --keep is for the out-of-fold predictions
  if (!trial_open(trial, &sweeping->workshop, 0, sweeping->workshop.cores) ||
      (trial->is_refused && !study_sweeps(&sweeping->study, is_option)) ||
      !workshop_measure(&sweeping->workshop, session, &trial->data) ||
      !dataset_caption(trial->data.of_stage[0]->main, SPLIT_TRAIN, &trial->data.of_stage[0]->train,
                       &captions, &session->error))
    return false;
  run_define(&entry.run, session, &trial->data, &trial->first);
  json_array_append(definitions, entry.run.definition);
  if (probe == 0) sweeping->entry.run.record = run_describe(&entry, session);
  return true;
}

// Reads all data that any trial will need. Returns the definitions of those runs, or NULL.
static json_t *try_probes(Sweeping *sweeping) {
  Session *session = sweeping->session;
  json_auto_t *definitions = json_array();
  for (int probe = 0; probe < study_probe_count(&sweeping->study); probe++) {
    if (!study_probe_is_telling(&sweeping->study, probe)) continue;
    AUTO(trial_close) Trial trial = {0};
    bool ok = study_read_probe(&sweeping->study, probe, &trial.own);
    if (ok && probe == 0 && !workshop_open(&sweeping->workshop, session, &trial.own.session))
      return NULL;
    if (ok && try_probe(sweeping, probe, &trial, definitions)) continue;
    session->error = trial.own.session.error;
    session->misused = trial.own.session.misused;
    return NULL;
  }
  return json_incref(definitions);
}

// That of its first probe, and what makes it a study. The number of trials is no part of it.
static json_t *define_study(const Study *study, json_t *probes) {
  const Invocation *invocation = &study->session->invocation;
  json_t *definition = json_deep_copy(json_array_get(probes, 0));
  json_auto_t *swept = json_pack("[I]", (json_int_t)study->space.seed);
  for (int i = 0; i < invocation->operand_count; i++)
    json_array_append_new(swept, json_text(invocation->operands[i]));
  for (size_t i = 1; i < json_array_size(probes); i++)
    json_array_append(swept, json_array_get(probes, i));
  AUTO_FREE char *monitor =
      heap_format("%s:%s", study->rules.maximizes ? "max" : "min", *study->figures);
  json_object_update_new(definition,
                         json_pack("{so sI so* sb so}", "sweep", json_digest(digest_json(swept)),
                                   "epochs", (json_int_t)invocation->training.epochs, "folds",
                                   invocation->folds ? json_integer(invocation->folds) : NULL,
                                   "halving", study->rules.halves, "monitor", json_text(monitor)));
  return definition;
}

static bool get_ready(Sweeping *sweeping) {
  Session *session = sweeping->session;
  Run *run = &sweeping->entry.run;
  const char *out = invocation_value(&session->invocation, FLAG_OUT);
  run_find_first_weights(&sweeping->entry, &session->invocation);
  if (!study_read(&sweeping->study, session) ||
      (session->ranks.rank == 0 && !folder_try_writing(out ? out : RUNS_FOLDER, &session->error)))
    return false;
  json_auto_t *probes = try_probes(sweeping);
  if (!probes) return false;
  AUTO_FREE char *name = heap_format("%s-study", session->program->name);
  run->program = session->program;
  run->started = session->started;
  run->definition = define_study(&sweeping->study, probes);
  run->folder =
      out ? heap_format("%s", out)
          : definition_folder(run->definition, name, DEVICE_NAMES[session->invocation.device], 1);
  const StudyRules *rules = &sweeping->study.rules;
  workshop_staff(&sweeping->workshop, quotient_up(rules->trials * rules->folds, rules->rank_count));
  sweeping->standings = standings_create(*rules);
  sweeping->stopper.deadline =
      session_deadline(session, (double)variables_bytes(sweeping->workshop.largest, ALL_VARIABLES) *
                                    sweeping->workshop.bench_count);
  return true;
}

static bool open_journal(Sweeping *sweeping) {
  const Run *run = &sweeping->entry.run;
  return journal_open(&sweeping->journal, run->folder, run->definition,
                      sweeping->session->ranks.rank == 0, &sweeping->standings,
                      &sweeping->session->error);
}

static bool write_record(Sweeping *sweeping, const char *status, Error *error) {
  Run *run = &sweeping->entry.run;
  const Standings *standings = &sweeping->standings;
  const Winner *winner = &sweeping->winner;
  json_t *study =
      json_pack("{sI sI so}", "trials", (json_int_t)standings->rules.trials, "trials_done",
                (json_int_t)standings->settled, "monitor", json_text(*sweeping->study.figures));
  if (strcmp(status, RUN_FINISHED) == 0) {
    json_t *best = trial_describe(&sweeping->study, standings, *standings->leaders);
    json_object_update(run->record, winner->record);
    FOR_EACH_MEMBER (score, json_object_get(run->record, "validation")) {
      AUTO_FREE char *name = heap_format(VALIDATION_PREFIX "%s", score.key);
      if (json_is_real(json_object_get(best, name)))
        json_real_set(score.value, json_real_value(json_object_get(best, name)));
    }
    json_object_update_new(study,
                           json_pack("{so so sO}", "best", best, "command",
                                     json_text(winner->command), "members", winner->members));
  }
  json_object_set_new(run->record, "command", json_text(sweeping->entry.command));
  json_object_set_new(run->record, "ranks", json_integer(standings->rules.rank_count));
  json_object_set_new(run->record, "study", study);
  return run_write_record(run, status, error);
}

static bool take_folder(Sweeping *sweeping) {
  Session *session = sweeping->session;
  Run *run = &sweeping->entry.run;
  Error *error = &session->error;
  if (!run_become_writer(&sweeping->entry, session) ||
      !folder_is_free_for_study(run->folder, error) ||
      (!folder_holds(run->folder, JOURNAL_FILE) &&
       !journal_create(run->folder, run->definition, error)))
    return false;
  json_auto_t *before = record_read(run->folder);
  run->seconds_before = json_number_value(json_object_get(before, "seconds"));
  return open_journal(sweeping);
}

static bool take_up_study(Sweeping *sweeping) {
  Session *session = sweeping->session;
  const Run *run = &sweeping->entry.run;
  bool is_first = session->ranks.rank == 0;
  if (is_first && !take_folder(sweeping)) return false;
  sweeping->entry.command = invocation_command(&session->invocation);
  bool has_work = sweeping->standings.settled < sweeping->study.rules.trials;
  if (is_first && has_work && !write_record(sweeping, "training", &session->error)) return false;
  ranks_maximum(&session->ranks, 0); // the others read the folder only once it is settled
  return (is_first || open_journal(sweeping)) &&
         run_check_ranks_agree(run, sweeping->journal.results, session) &&
         shelf_open(&sweeping->shelf, run->folder, &sweeping->standings, &session->ranks,
                    &session->error);
}

static void announce_study(Sweeping *sweeping) {
  Session *session = sweeping->session;
  const Workshop *workshop = &sweeping->workshop;
  const StudyRules *rules = &sweeping->study.rules;
  const char *folder = sweeping->entry.run.folder;
  int64_t settled = sweeping->standings.settled;
  session_announce_on(session, workshop->benches->device, folder);
  if (settled == rules->trials)
    console_note(&session->console, "the study in %s has already finished; %s--restart redoes it",
                 folder,
                 space_grid_size(&sweeping->study.space) ? "" : "more --trials extend it, and ");
  else if (sweeping->journal.results || sweeping->shelf.count)
    console_note(&session->console,
                 "resuming the study in %s after %" PRId64 " of %" PRId64 " trials", folder,
                 settled, rules->trials);
  else
    console_note(&session->console,
                 "sweeping %" PRId64 " trial%s into %s, up to %d run%s at a time%s", rules->trials,
                 plural(rules->trials), folder, workshop->bench_count,
                 plural(workshop->bench_count), rules->rank_count > 1 ? " on each rank" : "");
}

// ---- The trials ----

static bool write_table(Sweeping *sweeping, Error *error) {
  const char *folder = sweeping->entry.run.folder;
  const Winner *winner = &sweeping->winner;
  bool is_whole = winner->command && !winner->is_cut_short;
  AUTO(trial_rows_free) TrialRows rows = {0};
  trial_rows_rank(&rows, &sweeping->study, &sweeping->standings);
  StudyReport report = {sweeping->session->program, &sweeping->study.space,
                        &sweeping->standings,       &rows.board,
                        *sweeping->study.figures,   is_whole ? winner->histories : NULL,
                        sweeping->entry.command,    is_whole ? winner->command : NULL};
  sweeping->table_is_due = seconds_now() + TABLE_SECONDS;
  return !rows.board.count ||
         (lock_check(sweeping->entry.run.lock, error) &&
          leaderboard_write_csv(&rows.board, path_in(folder, TRIALS_FILE).text, error) &&
          study_report_write(&report, path_in(folder, REPORT_FILE).text, error));
}

static bool train_leg(void *context, Shift *shift, Error *error) {
  Sweeping *sweeping = context;
  AUTO(trial_close) Trial trial = {0};
  return trial_train(&trial, &sweeping->study, &sweeping->workshop, shift,
                     sweeping->stopper.deadline) ||
         (*error = trial.own.session.error,
          FAIL(error, "in trial %d: %s", shift->result.leg.trial + 1, error->message));
}

static void announce_trials(void *context, const int32_t *trials, int count) {
  Sweeping *sweeping = context;
  const Standings *standings = &sweeping->standings;
  for (int i = 0; i < count; i++) trial_announce(&sweeping->study, standings, trials[i]);
  char label[64];
  snprintf(label, sizeof label, "trial %" PRId64 "/%" PRId64, standings->settled,
           standings->rules.trials);
  console_progress(&sweeping->session->console, label, standings->settled, standings->rules.trials,
                   NULL);
  if (count && sweeping->entry.run.lock && seconds_now() > sweeping->table_is_due)
    write_table(sweeping, IGNORED_ERROR); // the journal has it all, and the last table is checked
}

static bool run_trials(Sweeping *sweeping) {
  Session *session = sweeping->session;
  const Workshop *workshop = &sweeping->workshop;
  sweeping->table_is_due = seconds_now() + TABLE_SECONDS;
  StudySchedule schedule = {&sweeping->standings,
                            &sweeping->shelf,
                            session->ranks.rank == 0 ? &sweeping->journal : NULL,
                            sweeping->entry.run.lock,
                            &session->ranks,
                            &sweeping->stopper,
                            workshop->bench_count,
                            workshop->cores,
                            workshop->useful_threads,
                            sweeping,
                            train_leg,
                            announce_trials};
  bool ok = scheduler_run(&schedule, &session->error);
  shelf_close(&sweeping->shelf);
  ranks_maximum(&session->ranks, 0); // all files are whole before the first rank reads them
  return ok;
}

// ---- After the last ----

// The trial is run again, since only it can say what went wrong.
static bool explain_failure(Sweeping *sweeping) {
  Shift shift = {.threads = sweeping->workshop.cores,
                 .result.leg.rung = (int16_t)last_rung(&sweeping->study.rules)};
  AUTO(trial_close) Trial trial = {0};
  trial_train(&trial, &sweeping->study, &sweeping->workshop, &shift, INFINITY);
  const char *cause = trial.own.session.error.message;
  return FAIL(&sweeping->session->error, "no trial has finished%s%s",
              *cause ? "; in the first, " : "", cause);
}

static bool keep_winner(Sweeping *sweeping) {
  const char *folder = sweeping->entry.run.folder;
  if (!sweeping->standings.leader_count) return explain_failure(sweeping);
  bool ok = shelf_open(&sweeping->shelf, folder, &sweeping->standings, &(Ranks){.count = 1},
                       &sweeping->session->error) &&
            winner_keep(&sweeping->winner, &sweeping->study, &sweeping->workshop, &sweeping->shelf,
                        folder);
  if (sweeping->winner.is_cut_short) stop_is_due(&sweeping->stopper, &(Ranks){.count = 1}, 0);
  return ok;
}

static void show_winner(Sweeping *sweeping) {
  Console *console = &sweeping->session->console;
  const Run *run = &sweeping->entry.run;
  json_t *event = json_pack("{ss}", "event", "study");
  json_object_update(event, json_object_get(run->record, "study"));
  console_event(console, event);
  AUTO(trial_rows_free) TrialRows rows = {0};
  trial_rows_rank(&rows, &sweeping->study, &sweeping->standings);
  HeapText text;
  leaderboard_print(&rows.board, PRINTED_TRIALS, heap_text_begin(&text));
  AUTO_FREE char *table = heap_text_end(&text);
  console_result(console, "%.*s", (int)text.size - 1, table);
  console_note(console,
               TRIALS_FILE ", " REPORT_FILE
                           " and weights are in %s; this trains the winner on all rows:",
               run->folder);
  (console->json ? console_note : console_result)(console, "%s", sweeping->winner.command);
}

static ExitStatus conclude(Sweeping *sweeping, bool ok) {
  Session *session = sweeping->session;
  const Standings *standings = &sweeping->standings;
  if (standings->settled == standings->rules.trials && !stop_is_signalled())
    ok = ok && keep_winner(sweeping);
  else
    stop_is_due(&sweeping->stopper, &(Ranks){.count = 1}, 0);
  bool stopped = sweeping->stopper.reason != 0;
  Error *error = ok ? &session->error : IGNORED_ERROR; // the first fault is the one to tell
  ok = write_table(sweeping, error) && ok;
  if (!write_record(sweeping,
                    !ok       ? RUN_FAILED
                    : stopped ? "stopped"
                              : RUN_FINISHED,
                    ok ? error : IGNORED_ERROR) ||
      !ok)
    return EXIT_FAULT;
  if (!stopped) {
    show_winner(sweeping);
    return EXIT_DONE;
  }
  const char *reason = stop_reason(&sweeping->stopper), *command = sweeping->entry.command;
  console_event(&session->console,
                json_pack("{ss ss sI so}", "event", "stop", "reason", reason, "trials",
                          (json_int_t)standings->settled, "command", json_text(command)));
  AUTO_FREE char *point =
      heap_format("%" PRId64 " of %" PRId64 " trials", standings->settled, standings->rules.trials);
  session_note_stop(session, reason, point, command);
  return EXIT_STOPPED;
}

ExitStatus command_sweep(Session *session) {
  stop_catch_signals(); // again, since an MPI library may have taken some
  Sweeping sweeping = {.session = session};
  ExitStatus status = EXIT_DONE;
  if (get_ready(&sweeping) && take_up_study(&sweeping)) {
    announce_study(&sweeping);
    bool ok = run_trials(&sweeping);
    status = session->ranks.rank == 0 ? conclude(&sweeping, ok) : session_status(session, ok);
    if (ok && status != EXIT_FAULT) ranks_broadcast(&session->ranks, &status, sizeof status);
  } else {
    status = session_status(session, false);
  }
  winner_free(&sweeping.winner);
  shelf_close(&sweeping.shelf);
  journal_close(&sweeping.journal);
  standings_free(&sweeping.standings);
  run_entry_close(&sweeping.entry);
  workshop_close(&sweeping.workshop);
  study_free(&sweeping.study);
  return status;
}
