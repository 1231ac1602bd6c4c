#include "runtime/commands/winner.h"

#include "runtime/commands/out_of_fold.h"
#include "runtime/commands/run_entry.h"
#include "runtime/support/shell.h"
#include "runtime/training/watch.h"

#include <stdlib.h>

typedef struct {
  Winner *winner;
  const Study *study;
  const char *folder;
  OutOfFold out_of_fold;
  int64_t *epochs; // by stage: those up to the weights kept, summed over the winner's folds
} Keeper;

// ---- The command ----

static bool needs_validation(const TfccProgram *program) {
  for (int i = 0; i < program->stage_count; i++)
    if (watches_validation(&program->stages[i].early_stopping) ||
        watches_validation(&program->stages[i].plateau))
      return true;
  return false;
}

static bool belongs_to_the_study(int id) {
  return id == FLAG_FOLDS || id == FLAG_VALIDATION_SPLIT || id == FLAG_VALIDATION_FROM ||
         id == FLAG_VALIDATION_BY || id == FLAG_KEEP || id == FLAG_GPUS || id == FLAG_THREADS ||
         id == FLAG_TIME_LIMIT || id == FLAG_CHECKPOINT_EVERY;
}

// Callbacks have nothing to watch without validation rows, so the epochs that they chose stand in.
static char *command_for_all_rows(const Keeper *keeper, const Trial *run) {
  const Invocation *invocation = &run->own.session.invocation;
  const TfccProgram *program = run->own.session.program;
  bool has_own_rows = invocation_has(invocation, FLAG_VALIDATION_DATA);
  bool fixes_epochs = !has_own_rows && needs_validation(program);
  HeapText text;
  FILE *out = heap_text_begin(&text);
  shell_write_word(out, invocation->program_path);
  for (const GivenFlag *flag = invocation->given;
       flag < invocation->given + invocation->given_count; flag++)
    if (!belongs_to_the_study(flag->id) && !(fixes_epochs && flag->id == FLAG_EPOCHS))
      given_flag_write(out, flag);
  if (!has_own_rows) fputs(" --validation-split 0", out);
  for (int i = 0; i < program->stage_count; i++)
    keeper->epochs[i] = quotient_up(keeper->epochs[i], keeper->study->rules.folds);
  AUTO_FREE char *epochs = epochs_text(program, keeper->epochs);
  if (fixes_epochs) fprintf(out, " --callbacks false --epochs %s", epochs);
  return heap_text_end(&text);
}

// A run forgets the best epoch of a stage that is over, so early stopping reads its history again.
static int64_t epochs_kept_by(const Trainer *trainer, int stage) {
  const History *history = &trainer->history;
  const TfccWatch *stopping = &trainer->stages.items[stage].training.early_stopping;
  const Series *watched = stopping->monitor ? history_find(history, stopping->monitor) : NULL;
  Progress own = NO_PROGRESS;
  for (int64_t epoch = 0; epoch < history->epochs; epoch++) {
    if ((int)history->series->values[epoch] != stage) continue;
    if (watched)
      watch_for_stopping(stopping, &own.early_stopping, own.epoch, watched->values[epoch]);
    own.epoch++;
  }
  return kept_epoch(&own);
}

static void count_epochs(Keeper *keeper, const Trainer *trainer) {
  const Progress *progress = &trainer->progress;
  for (int stage = 0; stage < progress->stage; stage++)
    keeper->epochs[stage] += epochs_kept_by(trainer, stage);
  keeper->epochs[progress->stage] += kept_epoch(progress) - progress->first_epoch;
}

// ---- Each run ----

// The mean ends with the fold that stopped first.
static void add_to_mean(History *mean, const History *own, int fold) {
  if (!fold) *mean = history_like(own);
  if (!fold) history_catch_up(mean, own);
  history_resize(mean, smaller(mean->epochs, own->epochs));
  for (int i = own->stages != NULL; i < own->count; i++)
    for (int64_t epoch = 0; epoch < mean->epochs; epoch++)
      mean->series[i].values[epoch] +=
          (own->series[i].values[epoch] - mean->series[i].values[epoch]) / (fold + 1);
}

static bool write_weights(Keeper *keeper, Trial *trial, Leg leg, bool is_winner) {
  Session *session = &trial->own.session;
  const StudyRules *rules = &keeper->study->rules;
  Trainer *trainer = &trial->trainer;
  bool has_folds = rules->folds > 1, is_member = has_folds ? is_winner : rules->keeps_all;
  if (!is_winner && !is_member) return true;
  AUTO(run_entry_close)
  RunEntry entry = {.snapshot = {trainer->progress, trainer_fetch(trainer, &session->error),
                                 variables_share(trainer->best)}};
  run_define(&entry.run, session, &trial->data, &trial->first);
  free(entry.run.folder);
  entry.run.folder = heap_format("%s", keeper->folder);
  AUTO_FREE char *member =
      heap_format(MEMBERS_FOLDER "/%s-%d.safetensors", has_folds ? "fold" : "trial",
                  1 + (has_folds ? leg.fold : leg.trial));
  if (is_member) json_array_append_new(keeper->winner->members, json_string(member));
  if (!entry.snapshot.current ||
      (is_member &&
       !(folder_create(path_in(keeper->folder, MEMBERS_FOLDER).text, &session->error) &&
         file_refuse_link(path_in(keeper->folder, member).text, &session->error) &&
         run_write_weights(&entry.run, &entry.snapshot, member, &session->error))))
    return false;
  if (!is_winner || leg.fold) return true;
  entry.run.record = run_describe(&entry, session);
  run_note_progress(&entry.run, &trainer->progress, &trainer->history);
  keeper->winner->record = json_incref(entry.run.record);
  return run_write_weights(&entry.run, &entry.snapshot, WEIGHTS_FILE, &session->error);
}

static bool keep_run(Keeper *keeper, Trial *trial, Leg leg, int leader) {
  int folds = keeper->study->rules.folds;
  bool is_last = leg.fold == folds - 1;
  if (leader >= 0)
    add_to_mean(&keeper->winner->histories[leader], &trial->trainer.history, leg.fold);
  if (!write_weights(keeper, trial, leg, leader == 0)) return false;
  if (leader != 0) return true;
  count_epochs(keeper, &trial->trainer);
  if (is_last) keeper->winner->command = command_for_all_rows(keeper, trial);
  return folds == 1 ||
         (trainer_end_stage(&trial->trainer, &trial->own.session.error) &&
          out_of_fold_add(&keeper->out_of_fold, trial) &&
          (!is_last || out_of_fold_write(&keeper->out_of_fold, trial, keeper->folder)));
}

// Training it to its end takes no step, unless its checkpoint is lost.
static bool revisit(Keeper *keeper, Workshop *workshop, const Shelf *shelf, Leg leg) {
  const Standings *standings = shelf->standings;
  int leader = standings->leader_count - 1;
  while (leader >= 0 && standings->leaders[leader] != leg.trial) leader--;
  Shift shift = {.threads = workshop->cores, shelf_get(shelf, leg), .result.leg = leg};
  AUTO(trial_close) Trial trial = {0};
  bool ok = trial_train(&trial, keeper->study, workshop, &shift, INFINITY);
  buffer_free(&shift.checkpoint);
  keeper->winner->is_cut_short = ok && !shift.is_done;
  ok = ok && (!shift.is_done ||
              (shift.result.outcome == TRIAL_FINISHED && keep_run(keeper, &trial, leg, leader)));
  if (!ok) keeper->study->session->error = trial.own.session.error;
  return ok;
}

bool winner_keep(Winner *winner, const Study *study, Workshop *workshop, const Shelf *shelf,
                 const char *folder) {
  AUTO_FREE int64_t *epochs =
      heap_zeroed((size_t)study->session->program->stage_count, sizeof *epochs);
  Keeper keeper = {winner, study, folder, .epochs = epochs};
  winner->members = json_array();
  bool ok = true;
  for (int32_t trial = 0; trial < study->rules.trials; trial++)
    for (int fold = 0; ok && !winner->is_cut_short && fold < study->rules.folds &&
                       standings_need(shelf->standings, trial);
         fold++)
      ok = revisit(&keeper, workshop, shelf,
                   (Leg){trial, (int16_t)fold, (int16_t)last_rung(&study->rules)});
  out_of_fold_free(&keeper.out_of_fold);
  return ok;
}

void winner_free(Winner *winner) {
  for (int i = 0; i < LEADER_COUNT; i++) history_free(&winner->histories[i]);
  json_decref(winner->members);
  json_decref(winner->record);
  free(winner->command);
}
