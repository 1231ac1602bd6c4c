#include "runtime/commands/workload.h"

#include "runtime/support/clock.h"
#include "runtime/training/measure.h"

#include <math.h>

static const double WARM_UP_SECONDS = 0.1; // for caches, clocks and the choice of threads
enum { MOST_PROFILED = 1000, MOST_GPU_STEPS = 256, MOST_GPU_ROWS = 1 << 22 };

static bool load_rows(Workload *workload, Session *session, const char *source) {
  DatasetOptions options = session_data_options(session, NULL);
  options.without_targets = !session->program->training;
  workload->dataset = dataset_open(source, &options, &session->error);
  Rows all;
  if (!workload->dataset || !dataset_load(workload->dataset, SPLIT_TRAIN, &all, &session->error) ||
      !rows_at_hand(&all, workload->batch_size, &workload->rows, &session->error))
    return false;
  if (workload->rows.count < workload->batch_size) workload->batch_size = workload->rows.count;
  return true;
}

bool workload_open(Workload *workload, Session *session) {
  const TfccProgram *program = session->program;
  *workload = (Workload){.entry = workload_entry(program)};
  if (!weights_choose_first(session, &workload->weights)) return false;
  if (signature_at(program, 0).column_count == 0) return true;
  workload->batch_size = session->invocation.training.batch_size;
  const char *source = invocation_value(&session->invocation, FLAG_DATA);
  if (source) return load_rows(workload, session, source);
  bool ok =
      synthetic_rows_create(&workload->synthetic, program, workload->batch_size, &session->error);
  workload->rows = workload->synthetic.rows;
  return ok;
}

void workload_close(Workload *workload) {
  synthetic_rows_free(&workload->synthetic);
  dataset_close(workload->dataset);
  chosen_weights_free(&workload->weights);
}

bool workload_prepare(const Workload *workload, Engine *engine, Error *error) {
  if (!engine_initialize(engine, workload->weights.values, error)) return false;
  Console quiet = {.silent = true};
  Measurer measurer = {engine, &quiet, NULL, workload->batch_size};
  return measure_preparations(&measurer, &workload->rows, workload->weights.values, error) &&
         engine_begin_stage(engine, workload->weights.values, error);
}

Pass workload_step(const Workload *workload, const Engine *engine, int64_t number) {
  Pass pass = {.entry = workload->entry, .settings = engine->settings};
  if (workload->batch_size == 0) return pass;
  pass.rows = &workload->rows;
  pass.rows_last = true;
  pass.order = workload->rows.places;
  pass.batch_size = workload->batch_size;
  pass.first = number % (workload->rows.count / pass.batch_size) * pass.batch_size;
  pass.end = pass.first + pass.batch_size;
  return pass;
}

// Steps that are timed together. A CPU takes them one at a time. A GPU takes many, as in training,
// so that graphs run them from rows that it holds, and the host waits only at the end.
typedef struct {
  const Workload *workload;
  Engine *engine;
  int64_t most;   // steps in a pass
  int64_t number; // of the next step
  HostBuffer order;
} Stopwatch;

// Goes round the whole batches that the rows hold. A model without inputs gets empty rows.
static Pass many_steps(const Stopwatch *watch, int64_t steps) {
  Pass pass = workload_step(watch->workload, watch->engine, watch->number);
  int64_t size = pass.rows ? pass.batch_size : 1, *order = (int64_t *)watch->order.data;
  int64_t rows = pass.rows ? pass.rows->count / size * size : 1;
  for (int64_t i = 0; i < steps * size; i++)
    order[i] = rows_place(&watch->workload->rows, (pass.first + i) % rows);
  return (Pass){.entry = pass.entry,
                .rows = &watch->workload->rows,
                .rows_last = true,
                .order = order,
                .end = steps * size,
                .batch_size = size,
                .settings = pass.settings};
}

static bool time_steps(Stopwatch *watch, int64_t steps, double *seconds, Error *error) {
  Engine *engine = watch->engine;
  Pass pass = watch->order.data ? many_steps(watch, steps)
                                : workload_step(watch->workload, engine, watch->number);
  engine->settings[SETTING_STEP].i32 = (int32_t)watch->number;
  watch->number += steps;
  double start = seconds_now();
  if (!engine->device->run(engine->device, &pass, error)) return false;
  *seconds = ranks_maximum(engine->ranks, seconds_now() - start);
  return true;
}

// With passes of both lengths that will be timed, so that their graphs exist by then. Several GPUs
// begin to make graphs only after their first pass.
static bool warm_up(Stopwatch *watch, int64_t runs, Error *error) {
  const Engine *engine = watch->engine;
  double seconds = 0, warm = 0;
  do {
    if (!time_steps(watch, 1, &seconds, error)) return false;
  } while (ranks_maximum(engine->ranks, engine->device->is_uploading) > 0);
  if (runs % watch->most && !time_steps(watch, runs % watch->most, &seconds, error)) return false;
  while (warm < WARM_UP_SECONDS) {
    if (!time_steps(watch, watch->most, &seconds, error)) return false;
    warm += fmax(seconds, 1e-6);
  }
  return true;
}

static bool time_runs(Stopwatch *watch, int64_t runs, Timings *timings, Error *error) {
  timings->best_seconds = INFINITY;
  for (int64_t left = runs; left > 0; left -= watch->most) {
    int64_t steps = left < watch->most ? left : watch->most;
    double seconds = 0;
    if (!time_steps(watch, steps, &seconds, error)) return false;
    timings->seconds += seconds;
    timings->best_seconds = fmin(timings->best_seconds, seconds / (double)steps);
  }
  return true;
}

bool workload_time(const Workload *workload, Engine *engine, int64_t runs, Timings *timings,
                   Error *error) {
  Stopwatch watch = {workload, engine, .most = 1};
  if (strcmp(engine->device->kind, "gpu") == 0) {
    watch.most = runs < MOST_GPU_STEPS ? runs : MOST_GPU_STEPS;
    while (watch.most > 1 && watch.most * workload->batch_size > MOST_GPU_ROWS) watch.most /= 2;
    size_t bytes = (size_t)(watch.most * (workload->batch_size + 1)) * sizeof(int64_t);
    if (!buffer_allocate(&watch.order, bytes, "the order of the rows", error)) return false;
  }
  bool ok = warm_up(&watch, runs, error) && time_runs(&watch, runs, timings, error);
  buffer_free(&watch.order);
  Pass step = workload_step(workload, engine, watch.number);
  return ok && profile_take(&timings->profile, engine, &step,
                            runs < MOST_PROFILED ? runs : MOST_PROFILED, error);
}
