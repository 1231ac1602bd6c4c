#include "runtime/training/trainer.h"

#include "runtime/formats/inputs.h"
#include "runtime/support/clock.h"
#include "runtime/support/heap.h"
#include "runtime/support/training_memory.h"
#include "runtime/training/order.h"
#include "runtime/training/watch.h"

#include <inttypes.h>
#include <stdlib.h>

// What the loop keeps from epoch to epoch, and no checkpoint needs.
typedef struct {
  Sweep sweep;
  HostBuffer order;
  double next_save;
  char label[64]; // "epoch 2/5"
} TrainingLoop;

Measurer trainer_measurer(const Trainer *trainer) {
  return (Measurer){trainer->engine, trainer->console, trainer->stopper,
                    trainer_stage(trainer)->training.batch_size};
}

static int64_t batches_in(const Trainer *trainer, int64_t rows) {
  return (rows + trainer_stage(trainer)->training.batch_size - 1) /
         trainer_stage(trainer)->training.batch_size;
}

static void show_progress_to_kernels(const Trainer *trainer) {
  const Progress *progress = &trainer->progress;
  const RunStage *stage = trainer_stage(trainer);
  TfccSetting *settings = trainer->engine->settings;
  int64_t batches = batches_in(trainer, stage->rows.count);
  bool has_begun = progress->epoch > progress->first_epoch;
  bool has_ended = has_begun && !epochs_left_in_stage(progress, trainer->stages);
  trainer->engine->stage = progress->stage;
  settings[SETTING_SEED].i32 = (int32_t)(uint32_t)stage->training.seed;
  settings[SETTING_STEP].i32 = (int32_t)steps_of_stage(progress);
  settings[SETTING_EPOCH].i32 = (int32_t)(epochs_of_stage(progress) - has_ended);
  settings[SETTING_STEPS_PER_EPOCH].i32 = (int32_t)batches;
  settings[SETTING_DRAWS_ROWS].i32 = stage->makes_up_rows && stage->training.redraws;
  settings[SETTING_SAME_ROWS].i32 = batches == 1 && has_begun;
  settings[SETTING_RATE_SCALE].real = progress->rate_scale;
}

bool trainer_initialize(Trainer *trainer, Progress origin, const Variables *weights, Error *error) {
  trainer->progress = origin;
  show_progress_to_kernels(trainer);
  Measurer measurer = trainer_measurer(trainer);
  return engine_initialize(trainer->engine, weights, error) &&
         measure_preparations(&measurer, &trainer_stage(trainer)->rows, weights, error) &&
         engine_begin_stage(trainer->engine, weights, error);
}

bool trainer_restore(Trainer *trainer, const Snapshot *snapshot, Error *error) {
  trainer->progress = snapshot->progress;
  trainer->best = variables_share(snapshot->best);
  show_progress_to_kernels(trainer);
  return variables_store(snapshot->current, ALL_VARIABLES, trainer->engine->device, error);
}

void trainer_close(Trainer *trainer) {
  saver_close(trainer->saver);
  variables_release(trainer->best);
  history_free(&trainer->history);
}

double trainer_own_bytes(const TfccProgram *program, const TfccTraining *training, int64_t rows) {
  int64_t best = training->early_stopping.monitor ? variables_bytes(program, ONLY_WEIGHTS) : 0;
  return (double)checkpoint_copy_bytes(variables_bytes(program, ALL_VARIABLES), best) +
         (double)rows * sizeof(int64_t);
}

bool trainer_is_done(const Trainer *trainer) {
  return !epochs_left(&trainer->progress, trainer->stages);
}

// The rate is to blame only once a step has moved the weights.
static bool diverged(Trainer *trainer, const char *what, int64_t updates, Error *error) {
  trainer->has_diverged = true;
  int rate = report_find(engine_report_entry(trainer->engine), LEARNING_RATE);
  bool has_moved = updates > 0 && (rate < 0 || trainer->engine->report[rate] != 0);
  return FAIL(error, "%s is not finite in epoch %" PRId64 ", by step %" PRId64 "; %s", what,
              trainer->progress.epoch + 1, trainer->progress.step,
              has_moved ? "a lower learning rate or scaled inputs may help"
                        : "look for huge data, or a log or a division that fails on it");
}

// A step can ruin the weights after it has found a finite loss, so they are checked before they may
// replace a good checkpoint.
Variables *trainer_fetch(Trainer *trainer, Error *error) {
  const Engine *engine = trainer->engine;
  Variables *current =
      variables_fetch(engine->program, trainer->progress.stage, engine->device, error);
  const char *ruined = current ? variables_not_finite(current) : NULL;
  if (!ruined) return current;
  diverged(trainer, ruined, trainer->progress.step, error);
  error_set(error, "the loss diverges: %s", error->message);
  variables_release(current);
  return NULL;
}

// Leaves `current` NULL on a rank that does not save.
static bool copy_variables(Trainer *trainer, Variables **current, Error *error) {
  if (!trainer->saver) return true;
  if (!has_room_for_copies(variables_bytes(trainer->engine->program, ALL_VARIABLES)) &&
      !saver_wait(trainer->saver, error))
    return false;
  *current = trainer_fetch(trainer, error);
  return *current != NULL;
}

static void submit(const Trainer *trainer, Variables *current, bool urgent) {
  Snapshot snapshot = {trainer->progress, current, trainer->best};
  if (trainer->saver) saver_submit(trainer->saver, &snapshot, &trainer->history, urgent);
}

bool trainer_save(Trainer *trainer, Error *error) {
  Variables *current = NULL;
  bool ok = copy_variables(trainer, &current, error);
  if (ok) submit(trainer, current, true);
  variables_release(current);
  return ok;
}

static bool should_stop(const Trainer *trainer) {
  return stop_is_due(trainer->stopper, trainer->engine->ranks, 2 * trainer->engine->pass_seconds);
}

static bool train_pass(Trainer *trainer, TrainingLoop *loop, Error *error) {
  Engine *engine = trainer->engine;
  const Pass *pass = &loop->sweep.pass;
  if (!engine_advance(engine, &loop->sweep, trainer_stage(trainer)->rows.count, error) ||
      !inputs_poll(error))
    return false;
  trainer->progress.row = pass->end;
  int64_t steps = batches_in(trainer, pass->end - pass->first);
  trainer->progress.step += steps;
  trainer->step_seconds = engine->pass_seconds / (double)steps;
  trainer->stopper->has_progressed = true;
  if (!engine_report(engine, error)) return false;
  if (!isfinite(engine->report[0]))
    return diverged(trainer, "the loss", trainer->progress.step - 1, error);
  console_progress(trainer->console, loop->label, pass->end, trainer_stage(trainer)->rows.count,
                   engine->report);
  return !trainer->saver || saver_check(trainer->saver, error);
}

// Trains on what is left of the epoch's rows, and leaves the report on all of them.
static bool train_rows(Trainer *trainer, TrainingLoop *loop, Error *error) {
  const Progress *progress = &trainer->progress;
  if (progress->row >= trainer_stage(trainer)->rows.count)
    return engine_report(trainer->engine, error);
  if (progress->row == 0 && !engine_clear_totals(trainer->engine, error)) return false;
  const RunStage *stage = trainer_stage(trainer);
  if (loop->order.data) // each stage has orders of its own
    order_examples((int64_t *)loop->order.data, &stage->rows, stage->training.seed,
                   epochs_of_stage(progress) + ((int64_t)progress->stage << 48),
                   loop->sweep.pass.batch_size, trainer->engine->ranks->count);
  loop->sweep.is_fed = false;
  loop->sweep.pass.end = progress->row;
  while (train_pass(trainer, loop, error)) {
    if (progress->row == trainer_stage(trainer)->rows.count) return true;
    if (should_stop(trainer)) return trainer_save(trainer, error);
    if (seconds_now() < loop->next_save) continue;
    if (!trainer_save(trainer, error)) return false;
    loop->next_save = seconds_now() + trainer->checkpoint_seconds;
  }
  return false;
}

static void record_report(Trainer *trainer, bool held_out) {
  History *history = &trainer->history;
  for (int i = 0; i < history->count; i++) {
    Series *series = &history->series[i];
    int output = report_find(engine_report_entry(trainer->engine), series_output(series));
    if (series->held_out == held_out && output >= 0)
      series->values[history->epochs - 1] = trainer->engine->report[output];
  }
  if (history->stages) history->series->values[history->epochs - 1] = trainer->progress.stage;
}

static bool validate(Trainer *trainer, Error *error) {
  if (trainer_stage(trainer)->validation.count == 0) return true;
  Measurer measurer = trainer_measurer(trainer);
  if (trainer->pause_epoch) measurer.stopper = NULL;
  if (!measure_metrics(&measurer, &trainer_stage(trainer)->validation, "validating", error))
    return false;
  if (trainer->stopper->reason) return true;
  record_report(trainer, true);
  return isfinite(trainer->engine->report[0]) ||
         diverged(trainer, "the validation loss", trainer->progress.step, error);
}

static double latest(const Trainer *trainer, const char *name) {
  const Series *series = history_find(&trainer->history, name);
  return series ? series->values[trainer->history.epochs - 1] : NAN;
}

static void log_epoch(const Trainer *trainer, const TrainingLoop *loop, double seconds) {
  if (trainer->console->silent) return;
  const History *history = &trainer->history;
  json_t *event = json_pack("{ss sI}", "event", "epoch", "epoch", (json_int_t)history->epochs);
  HeapText line;
  fputs(loop->label, heap_text_begin(&line));
  const char *stage = history_stage(history, history->epochs - 1);
  if (stage) json_object_set_new(event, "stage", json_text(stage));
  if (stage) fprintf(line.stream, "  stage %s", stage);
  for (const Series *series = history->series; series < history->series + history->count;
       series++) {
    if (!history_has(history, series, history->epochs - 1)) continue;
    double value = series->values[history->epochs - 1];
    if (!json_object_get(event, series->name))
      json_object_set_new(event, series->name, json_real_in(history->type, value));
    // The learning rate is news only if it changes.
    bool is_steady = history->epochs == 1 || value == series->values[history->epochs - 2];
    if (!is_steady || strcmp(series->name, LEARNING_RATE) != 0)
      fprintf(line.stream, "  %s %s", series->name, figure_of_metric(value).text);
  }
  json_object_set_new(event, "seconds", json_float((float)seconds));
  console_event(trainer->console, event);
  char *text = heap_text_end(&line);
  console_result(trainer->console, "%s  %s", text, figure_of_seconds(seconds).text);
  free(text);
}

static bool apply_watches(Trainer *trainer, Error *error) {
  Progress *progress = &trainer->progress;
  const TfccWatch *plateau = &trainer_stage(trainer)->training.plateau;
  const TfccWatch *stopping = &trainer_stage(trainer)->training.early_stopping;
  if (plateau->monitor) {
    double factor =
        watch_for_plateau(plateau, &progress->plateau, latest(trainer, plateau->monitor),
                          latest(trainer, LEARNING_RATE));
    progress->rate_scale = number_rounded(trainer->history.type, progress->rate_scale * factor);
  }
  if (!stopping->monitor) return true;
  Advice advice = watch_for_stopping(stopping, &progress->early_stopping,
                                     progress->epoch - progress->first_epoch,
                                     latest(trainer, stopping->monitor));
  progress->stopped_early = advice == STOP_TRAINING;
  if (advice != KEEP_THESE_WEIGHTS) return true;
  variables_release(trainer->best);
  trainer->best =
      variables_fetch(trainer->engine->program, ONLY_WEIGHTS, trainer->engine->device, error);
  return trainer->best != NULL;
}

// `current` was copied before validation overwrote the totals, so it also serves a stop in there.
static bool end_epoch(Trainer *trainer, TrainingLoop *loop, Variables *current, double start,
                      Error *error) {
  Progress *progress = &trainer->progress;
  history_resize(&trainer->history, progress->epoch + 1);
  record_report(trainer, false);
  bool ok = validate(trainer, error);
  if (!ok || trainer->stopper->reason) {
    history_resize(&trainer->history, progress->epoch);
    if (ok) submit(trainer, current, true);
    return ok;
  }
  if (!apply_watches(trainer, error)) return false;
  log_epoch(trainer, loop, seconds_now() - start);
  progress->epoch++;
  progress->row = 0;
  show_progress_to_kernels(trainer);
  submit(trainer, current, trainer_is_done(trainer));
  loop->next_save = seconds_now() + trainer->checkpoint_seconds;
  return true;
}

bool trainer_draw(Trainer *trainer, Error *error) {
  const RunStage *stage = trainer_stage(trainer);
  return measure_pictures(trainer->engine,
                          stage->validation.count ? &stage->validation : &stage->rows, error);
}

static bool train_epoch(Trainer *trainer, TrainingLoop *loop, Error *error) {
  double start = seconds_now();
  snprintf(loop->label, sizeof loop->label, "epoch %" PRId64 "/%" PRId64,
           trainer->progress.epoch + 1,
           trainer->progress.epoch + epochs_left(&trainer->progress, trainer->stages));
  int64_t steps_left =
      batches_in(trainer, trainer_stage(trainer)->rows.count - trainer->progress.row);
  if (trainer->progress.step + steps_left >= INT32_MAX)
    return FAIL(error, "%s would pass the limit of %d steps in a run", loop->label, INT32_MAX);
  if (!train_rows(trainer, loop, error)) return false;
  if (trainer->stopper->reason) return true;
  Variables *current = NULL;
  bool ok = trainer_draw(trainer, error) && copy_variables(trainer, &current, error) &&
            end_epoch(trainer, loop, current, start, error);
  variables_release(current);
  return ok;
}

// ---- Stages ----

bool trainer_end_stage(Trainer *trainer, Error *error) {
  const Progress *progress = &trainer->progress;
  if (!trainer->best) return engine_end_stage(trainer->engine, error);
  console_note(trainer->console,
               "%s after epoch %" PRId64 "; keeping the weights of epoch %" PRId64 ", with %s %s",
               progress->stopped_early ? "stopped early" : "done", progress->epoch,
               progress->first_epoch + progress->early_stopping.best_epoch + 1,
               trainer_stage(trainer)->training.early_stopping.monitor,
               figure_of_metric(progress->early_stopping.best).text);
  return variables_store(trainer->best, ONLY_WEIGHTS, trainer->engine->device, error);
}

bool trainer_keeps_averages(const Trainer *trainer) {
  const TfccProgram *program = trainer->engine->program;
  for (int i = 0; !trainer->best && i < program->variable_count; i++)
    if (program->variables[i].average_of && program->variables[i].stage == trainer->progress.stage)
      return true;
  return false;
}

bool trainer_measure(const Trainer *trainer, const Rows *rows, Error *error) {
  Measurer measurer = trainer_measurer(trainer);
  measurer.stopper = NULL;
  return measure_metrics(&measurer, rows, "validating", error);
}

static bool begin_next_stage(Trainer *trainer, Error *error) {
  if (!trainer_end_stage(trainer, error)) return false;
  variables_release(trainer->best);
  trainer->best = NULL;
  Progress next = NO_PROGRESS;
  next.stage = trainer->progress.stage + 1;
  next.epoch = next.first_epoch = trainer->progress.epoch;
  next.step = next.first_step = trainer->progress.step;
  trainer->progress = next;
  show_progress_to_kernels(trainer);
  return engine_begin_stage(trainer->engine, NULL, error);
}

static bool has_more_to_do(const Trainer *trainer) {
  return !trainer->stopper->reason && !trainer_is_done(trainer) &&
         (!trainer->pause_epoch || trainer->progress.epoch < trainer->pause_epoch);
}

static bool train_stage(Trainer *trainer, Error *error) {
  const RunStage *stage = trainer_stage(trainer);
  const TfccTraining *training = &stage->training;
  TrainingLoop loop = {.sweep =
                           sweep_from(trainer->engine, engine_entry(trainer->engine, ENTRY_TRAIN),
                                      &stage->rows, training->batch_size, 0),
                       .next_save = seconds_now() + trainer->checkpoint_seconds};
  bool is_one_batch = batches_in(trainer, stage->rows.count) == 1;
  if (training->search_steps == 1 && (training->batch_varies || !is_one_batch))
    console_note(trainer->console,
                 "warning: each step has a new batch, so the line search can compare no losses and "
                 "only follows the gradient; give the optimizer `times = 20`%s",
                 training->batch_varies ? "" : ", or make --batch-size as large as the data");
  // Another order of the same rows would only add rounding to the losses that a search compares.
  if (training->shuffle && !(training->search_steps && is_one_batch) &&
      !buffer_allocate(&loop.order, (size_t)stage->rows.count * sizeof(int64_t),
                       "the order of the rows", error))
    return false;
  if (loop.order.data) loop.sweep.pass.order = (const int64_t *)loop.order.data;
  bool ok = true;
  do ok = train_epoch(trainer, &loop, error);
  while (ok && has_more_to_do(trainer) && !should_stop(trainer) &&
         epochs_left_in_stage(&trainer->progress, trainer->stages));
  buffer_free(&loop.order);
  return ok;
}

bool trainer_run(Trainer *trainer, Error *error) {
  if (trainer->stopper->reason || should_stop(trainer)) return trainer_save(trainer, error);
  bool ok = true;
  while (ok && has_more_to_do(trainer))
    ok = epochs_left_in_stage(&trainer->progress, trainer->stages)
             ? train_stage(trainer, error)
             : begin_next_stage(trainer, error);
  return ok;
}
