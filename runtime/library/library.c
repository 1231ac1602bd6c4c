#include "runtime/library/library.h"

#include "runtime/device/cpu/processor.h"
#include "runtime/device/gpu/gpu.h"
#include "runtime/engine/engine.h"
#include "runtime/formats/digest.h"
#include "runtime/support/clock.h"
#include "runtime/support/indices.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGEST_BATCH = 1024, BATCH_BYTES = 64 << 20 }; // of a prediction

typedef enum {
  WEIGHTS_UNCHOSEN, // the initial ones, which nobody has asked for
  WEIGHTS_INITIAL,
  WEIGHTS_UNTRAINED, // from a file that was saved before the first step
  WEIGHTS_TRAINED,
  WEIGHTS_DIVERGED,
} WeightsState;

struct TfccModel {
  const TfccProgram *program;
  Engine engine;     // has no device if the handle could not be created
  pid_t gpu_process; // which alone can use the device, or 0 for the CPU
  bool is_busy;
  Error error;
  WeightsState weights;
  bool has_statistics, has_stepped, has_seed;
  uint64_t last_batch;     // a digest of the last step's rows, for a line search, or 0
  int32_t steps_per_epoch; // or 0
  uint32_t predictions;    // so far: each has its own random numbers
  char *schema;            // the CSV columns and labels that came with the weights
  int64_t *strides;        // by column: a fixed one is given once for all rows
  bool is_set[];           // by option: the caller's value wins over that of the weights
};

static double *option_at(const TfccModel *model, int index) {
  return &model->engine.settings[SETTING_FIRST_OPTION + index].real;
}

static bool check_options(TfccModel *model) {
  const char *failed = NULL;
  return engine_check_options(&model->engine, &failed, &model->error) &&
         (!failed || FAIL(&model->error, "%s", failed));
}

// ---- Weights ----

static bool needs_statistics(const TfccProgram *program) {
  return entry_index(program, ENTRY_PREPARE) >= 0;
}

// Options that only training reads, such as a learning rate, stay as they are.
static bool take_options(TfccModel *model, const json_t *provenance) {
  const TfccProgram *program = model->program;
  size_t bytes = (size_t)program->option_count * sizeof(TfccSetting);
  void *before = malloc(bytes + 1);
  if (!before) return FAIL(&model->error, "out of memory");
  memcpy(before, option_at(model, 0), bytes);
  for (int i = 0; i < program->option_count; i++) {
    const TfccOption *option = &program->options[i];
    if (!model->is_set[i] && names_include(program->prediction.options, option->name) &&
        !provenance_option(provenance, option->name, real_type(program), option_at(model, i)))
      *option_at(model, i) = option->value;
  }
  bool ok = check_options(model);
  if (!ok) memcpy(option_at(model, 0), before, bytes);
  free(before);
  return ok;
}

static bool start_afresh(TfccModel *model, const Variables *values) {
  return engine_initialize(&model->engine, values, &model->error) &&
         engine_begin_stage(&model->engine, values, &model->error);
}

// The optimizer goes on across a load, unless divergence has ruined it too. `values` may be NULL.
static bool install(TfccModel *model, const Variables *values, const WeightsFile *file) {
  Engine *engine = &model->engine;
  TrainingState state = provenance_state(file->provenance);
  bool is_trained = values && !state.is_untrained;
  model->has_stepped &= is_trained && model->weights != WEIGHTS_DIVERGED;
  if (!(model->has_stepped ? variables_store(values, ALL_VARIABLES, engine->device, &model->error)
                           : start_afresh(model, values)))
    return false;
  model->last_batch = 0;
  if (!model->has_stepped) engine_set_progress(engine, state.epochs, state.steps);
  model->weights = is_trained ? WEIGHTS_TRAINED : values ? WEIGHTS_UNTRAINED : WEIGHTS_INITIAL;
  model->has_statistics = is_trained;
  const char *schema = safetensors_metadata(&file->tensors, SCHEMA_METADATA_KEY);
  free(model->schema);
  model->schema = schema ? strdup(schema) : NULL;
  return true;
}

// All is read and checked before anything is stored, so a bad file changes nothing.
// `path` is NULL for the built-in weights, which tfcc has checked.
static bool load_weights(TfccModel *model, const char *path) {
  const TfccProgram *program = model->program;
  Error *error = &model->error;
  WeightsFile file = {0};
  if (path && strcmp(path, INITIAL_WEIGHTS) == 0)
    return take_options(model, NULL) && install(model, NULL, &file);
  bool ok = path ? weights_file_open(&file, path, error)
                 : weights_file_open_built_in(&file, program, error);
  Variables *values = ok ? variables_read(program, &file, (SkipList){0}, error) : NULL;
  WeightsUse use = provenance_state(file.provenance).is_untrained ? USE_TO_TRAIN : USE_TO_PREDICT;
  ok = values && (!path || weights_file_check(&file, program, use, error)) &&
       take_options(model, file.provenance) && install(model, values, &file);
  variables_release(values);
  weights_file_close(&file);
  return ok;
}

static bool check_not_diverged(TfccModel *model) {
  return model->weights != WEIGHTS_DIVERGED ||
         FAIL(&model->error, "the loss is not finite, so the weights are ruined; load weights "
                             "again, and try a lower learning rate or scaled inputs");
}

static bool write_weights(TfccModel *model, const Variables *weights, const char *path) {
  const TfccSetting *settings = model->engine.settings;
  json_t *options = json_object();
  for (int i = 0; i < model->program->option_count; i++)
    json_object_set_new(options, model->program->options[i].name,
                        json_real_in(real_type(model->program), *option_at(model, i)));
  bool has_epochs = settings[SETTING_STEPS_PER_EPOCH].i32 > 1 || settings[SETTING_EPOCH].i32 > 0;
  TrainingState state = {options, (uint32_t)settings[SETTING_SEED].i32,
                         has_epochs ? settings[SETTING_EPOCH].i32 + 1 : 0,
                         settings[SETTING_STEP].i32, model->weights != WEIGHTS_TRAINED};
  bool ok = variables_write(weights, path, model->schema, state, &model->error);
  json_decref(options);
  return ok;
}

static bool save_weights(TfccModel *model, const char *path) {
  Error *error = &model->error;
  if (!check_not_diverged(model))
    return FAIL(error, "%s; %s is left as it was", error->message, path);
  bool has_averages = false;
  for (int i = 0; i < model->program->variable_count; i++)
    has_averages |= model->has_stepped && model->program->variables[i].average_of;
  Variables *weights =
      variables_fetch(model->program, has_averages ? model->engine.stage : ONLY_WEIGHTS,
                      model->engine.device, error);
  if (!weights) return false;
  const char *ruined = variables_not_finite(weights);
  bool ok = ruined ? FAIL(error, "%s is not finite, so %s is left as it was", ruined, path)
                   : write_weights(model, weights, path);
  variables_release(weights);
  return ok;
}

// Initial weights follow the seed and the options, whenever those are set.
static bool redraw_initial_weights(TfccModel *model) {
  const TfccProgram *program = model->program;
  if (model->weights != WEIGHTS_UNCHOSEN && model->weights != WEIGHTS_INITIAL) return true;
  if (!model->has_statistics) return start_afresh(model, NULL);
  Variables *kept = variables_fetch(program, ONLY_WEIGHTS, model->engine.device, &model->error);
  for (int i = 0; kept && i < program->variable_count; i++)
    if (!names_include(program->prediction.statistics, program->variables[i].tensor.name))
      kept->values[i] = NULL;
  bool ok = kept && start_afresh(model, kept);
  variables_release(kept);
  return ok;
}

// ---- Options ----

static bool check_whole(TfccModel *model, const char *name, double value, int least) {
  // The caller's type may have rounded a larger one.
  int most = (int)fmin(2 / number_epsilon(real_type(model->program)) - 1, INT32_MAX);
  return (value >= least && value <= most && value == floor(value)) ||
         FAIL(&model->error, "%s must be a whole number from %d to %d, not %.9g", name, least, most,
              value);
}

static bool set_model_option(TfccModel *model, int index, double value) {
  double before = *option_at(model, index);
  *option_at(model, index) = value;
  if (!check_options(model)) {
    *option_at(model, index) = before;
    return false;
  }
  model->is_set[index] = true;
  model->last_batch = 0;
  return redraw_initial_weights(model);
}

static bool set_stage(TfccModel *model, double number) {
  Engine *engine = &model->engine;
  if (number < 1 || number > model->program->stage_count || number != floor(number))
    return FAIL(&model->error, "the model has %d stages, counted from 1, and no stage %g",
                model->program->stage_count, number);
  if (engine->stage == (int)number - 1) return true;
  if (model->has_stepped && !engine_end_stage(engine, &model->error)) return false;
  engine->stage = (int)number - 1;
  model->has_stepped = false;
  model->last_batch = 0;
  return engine_begin_stage(engine, NULL, &model->error);
}

static bool set_option(TfccModel *model, const char *name, double value) {
  if (!isfinite(value)) return FAIL(&model->error, "%s must be finite", name);
  for (int i = 0; i < model->program->option_count; i++)
    if (strcmp(model->program->options[i].name, name) == 0)
      return set_model_option(model, i, value);
  if (strcmp(name, "seed") == 0) {
    if (!check_whole(model, name, value, 0)) return false;
    model->engine.settings[SETTING_SEED].i32 = (int32_t)value;
    model->has_seed = true;
    model->predictions = 0;
    return redraw_initial_weights(model);
  }
  if (strcmp(name, "stage") == 0) return set_stage(model, value);
  if (strcmp(name, "steps_per_epoch") != 0)
    return FAIL(&model->error, "the model %s has no option %s", model->program->name, name);
  if (!check_whole(model, name, value, 1)) return false;
  model->steps_per_epoch = (int32_t)value;
  return true;
}

// ---- Rows ----

// A value that is not finite only spoils its own prediction, but training would keep it for ever.
static bool check_column(const TfccColumn *column, const void *values, int64_t rows, bool training,
                         Error *error) {
  const TfccTensor *tensor = &column->tensor;
  if (!values) return FAIL(error, "the array for %s is NULL", tensor->name);
  int64_t size = tensor_size(tensor);
  StrayIndex stray;
  if (find_stray_index(column, values, rows, &stray))
    return FAIL(error, "%s holds %g in row %" PRId64 ", but must be from %" PRId64 " to %" PRId64,
                tensor->name, element_load(tensor->type, values, stray.element),
                stray.element / size + 1, stray.range.low, stray.range.end - 1);
  if (!column->is_probability && !(training && is_real(tensor->type))) return true;
  for (int64_t i = 0; i < rows * size; i++) {
    double value = element_load(tensor->type, values, i);
    if (isnan(value) && column->field.allows_nan) continue;
    if (!isfinite(value))
      return FAIL(error, "%s holds %g in row %" PRId64, tensor->name, value, i / size + 1);
    if (column->is_probability && !is_probability(value))
      return FAIL(error, "%s holds %g in row %" PRId64 ", but must be from 0 to 1", tensor->name,
                  value, i / size + 1);
  }
  return true;
}

static Rows rows_of(const TfccModel *model, int number, int64_t count, const void *const *columns) {
  return (Rows){count, columns,
                .strides = model->strides + signature_at(model->program, number).first_column};
}

static bool check_rows(TfccModel *model, int number, const Rows *rows, bool training) {
  TfccSignature signature = signature_at(model->program, number);
  if (rows->count < training || (training && rows->count > INT32_MAX))
    return FAIL(&model->error, "%" PRId64 " is no number of rows", rows->count);
  for (int i = 0; rows->count && i < signature.column_count; i++) {
    const TfccColumn *column = &model->program->columns[signature.first_column + i];
    if ((training || !column->is_target) &&
        !check_column(column, rows->columns[i], rows->strides[i] ? rows->count : 1, training,
                      &model->error))
      return false;
  }
  return true;
}

static Pass pass_over(int entry, const Rows *rows, int64_t most_rows) {
  return (Pass){.entry = entry,
                .rows = rows,
                .end = rows->count,
                .batch_size = rows->count < most_rows ? rows->count : most_rows};
}

// Without the caller's seed no two handles, ranks, jobs or forked children may draw alike. With it,
// the first prediction draws what the model's program does.
static int32_t seed_of_prediction(TfccModel *model) {
  uint64_t seed = (uint32_t)model->engine.settings[SETTING_SEED].i32, count = model->predictions++;
  if (model->has_seed) return (int32_t)(count ? digest(seed, &count, sizeof count) : seed);
  double now = seconds_on(CLOCK_REALTIME), since_boot = seconds_now();
  uint64_t place[] = {(uint64_t)getpid(), (uintptr_t)model, count, (uint64_t)(since_boot * 1e9)};
  return (int32_t)digest((uint64_t)(now * 1e6), place, sizeof place);
}

static bool check_weights_are_meant(TfccModel *model) {
  const char *name = model->program->name;
  if (model->weights != WEIGHTS_UNCHOSEN && model->weights != WEIGHTS_UNTRAINED)
    return check_not_diverged(model);
  return variables_bytes(model->program, ONLY_WEIGHTS) == 0 ||
         FAIL(&model->error,
              "the model has no trained weights: call %s_load_weights or %s_train_step first, or "
              "build them in with tfcc --weights; the path \"" INITIAL_WEIGHTS
              "\" loads untrained ones",
              name, name);
}

static int64_t batch_size_for(const TfccModel *model, int entry) {
  const TfccTarget *target = model->gpu_process ? model->program->gpus : model->program->cpus;
  int64_t rows = BATCH_BYTES / (target->plans[entry].row_bytes + 1);
  return rows > LARGEST_BATCH ? LARGEST_BATCH : rows < 1 ? 1 : rows;
}

static bool predict(TfccModel *model, int number, Rows rows, void *const *outputs) {
  const TfccProgram *program = model->program;
  if (!check_rows(model, number, &rows, false) || !check_weights_are_meant(model)) return false;
  TfccSignature signature = signature_at(program, number);
  int entry = entry_behind(program, signature.prefix, ENTRY_PREDICT);
  bool has_rows = signature.column_count || outputs_row_bytes(&program->entries[entry]);
  Pass pass =
      has_rows ? pass_over(entry, &rows, batch_size_for(model, entry)) : (Pass){.entry = entry};
  pass.outputs = outputs;
  TfccSetting *seed = &model->engine.settings[SETTING_SEED], of_training = *seed;
  if (model->program->prediction.is_random) seed->i32 = seed_of_prediction(model);
  model->engine.model = number;
  bool ok = engine_pass(&model->engine, pass, &model->error);
  model->engine.model = 0;
  *seed = of_training;
  return ok;
}

static bool run_from_zero_totals(TfccModel *model, Pass pass) {
  return engine_clear_totals(&model->engine, &model->error) &&
         engine_pass(&model->engine, pass, &model->error);
}

static bool check_training_rows(TfccModel *model, const Rows *rows) {
  if (!model->program->training)
    return FAIL(&model->error, "the model %s has no train block, so it only predicts",
                model->program->name);
  return check_rows(model, 0, rows, true) && check_not_diverged(model);
}

static bool adapt(TfccModel *model, const Rows *rows) {
  const TfccProgram *program = model->program;
  if (!check_training_rows(model, rows)) return false;
  if (needs_statistics(program) && model->weights == WEIGHTS_TRAINED)
    return FAIL(&model->error, "the weights were trained under their own statistics of the data, "
                               "and others would spoil them; adapt only untrained weights");
  for (int entry = 0; entry < program->entry_count; entry++)
    if (entry_has(program, entry, ENTRY_IS_PREPARATION) &&
        !run_from_zero_totals(model, pass_over(entry, rows, program->training->batch_size)))
      return false;
  model->has_statistics = true;
  return !needs_statistics(program) || engine_begin_stage(&model->engine, NULL, &model->error);
}

static bool check_can_step(TfccModel *model) {
  const TfccProgram *program = model->program;
  if (needs_statistics(program) && !model->has_statistics)
    return FAIL(&model->error,
                "the model needs statistics of its data, as normalization() does, and one batch "
                "cannot give them: first call %s_adapt with rows that stand for all the data, or "
                "load trained weights",
                program->name);
  return !program->counts_epochs || model->steps_per_epoch ||
         FAIL(&model->error,
              "the model's training goes by epochs: first give %s_set_option a value for "
              "\"steps_per_epoch\"",
              program->name);
}

// A line search goes on only while the caller gives it the same rows.
static bool repeats_batch(TfccModel *model, const Rows *rows) {
  const TfccProgram *program = model->program;
  if (!program->stages[model->engine.stage].search_steps) return false;
  uint64_t before = model->last_batch, now = 0;
  for (int i = 0; i < signature_at(program, 0).column_count; i++)
    now = digest(now, rows->columns[i],
                 (size_t)rows_span(rows, i, tensor_bytes(&program->columns[i].tensor)));
  model->last_batch = now;
  return now == before;
}

static bool train_step(TfccModel *model, const Rows *rows, void *loss) {
  Engine *engine = &model->engine;
  if (!check_training_rows(model, rows) || !check_can_step(model)) return false;
  if (!model->has_stepped) engine_set_progress(engine, 0, 0);
  model->has_stepped = true;
  if (model->steps_per_epoch) {
    engine->settings[SETTING_STEPS_PER_EPOCH].i32 = model->steps_per_epoch;
    engine->settings[SETTING_EPOCH].i32 =
        engine->settings[SETTING_STEP].i32 / model->steps_per_epoch;
  }
  engine->settings[SETTING_SAME_ROWS].i32 = repeats_batch(model, rows);
  if (!run_from_zero_totals(model,
                            pass_over(engine_entry(engine, ENTRY_TRAIN), rows, rows->count)) ||
      !engine_report(engine, &model->error))
    return false;
  if (loss) element_store(real_type(model->program), loss, 0, engine->report[0]);
  model->weights = isfinite(engine->report[0]) ? WEIGHTS_TRAINED : WEIGHTS_DIVERGED;
  return check_not_diverged(model);
}

// ---- Handles ----

static bool open_engine(TfccModel *model, const char *name, int threads) {
  const TfccProgram *program = model->program;
  bool is_cpu = strcmp(name, "cpu") == 0, is_gpu = strcmp(name, "gpu") == 0;
  if (!is_cpu && !is_gpu && strcmp(name, "auto") != 0)
    return FAIL(&model->error, "the device is cpu, gpu or auto, not '%s'", name);
  if (threads < 0) return FAIL(&model->error, "%d is no number of threads", threads);
  GpuOptions options = {.batch_size = 1,
                        .entry = entry_index(program, ENTRY_PREDICT),
                        .precision = program->precision};
  Device *device = is_cpu ? NULL : gpu_device_open(program, &options, &model->error);
  if (device) model->gpu_process = getpid();
  if (!device && !is_gpu) device = cpu_device_open(program, threads ? threads : 1, &model->error);
  bool ok = device && engine_open(&model->engine, program, device, NULL, &model->error);
  model->engine.stage = 0;
  return ok;
}

static bool find_strides(TfccModel *model) {
  const TfccColumn *columns = model->program->columns;
  model->strides = calloc((size_t)model->program->column_count + 1, sizeof *model->strides);
  for (int i = 0; model->strides && i < model->program->column_count; i++)
    if (columns[i].field.window != WINDOW_FIXED)
      model->strides[i] = tensor_bytes(&columns[i].tensor);
  return model->strides || FAIL(&model->error, "out of memory");
}

static bool create(TfccModel *model, const char *device, int threads) {
  bool ok = find_strides(model) && open_engine(model, device, threads) &&
            (model->program->weights ? load_weights(model, NULL)
                                     : check_options(model) && start_afresh(model, NULL));
  if (ok) model->error.message[0] = '\0';
  if (!ok) engine_close(&model->engine);
  return ok;
}

// A simulation may trap floating-point faults or round its own way. Our arithmetic must not meet
// that mode, nor leave flags in it, so each call stands between these two.
typedef struct {
  FloatMode callers;
  bool may_go_on;
  TfccModel *model;
} LibraryCall;

static bool has_lost_its_gpu(const TfccModel *model) {
  return model->gpu_process && model->gpu_process != getpid();
}

static bool is_usable(TfccModel *model) {
  if (has_lost_its_gpu(model))
    return FAIL(&model->error, "a GPU's handle does not survive a fork; fork before any handle is "
                               "created, or start the process afresh (in Python, with 'spawn')");
  return !model->is_busy ||
         FAIL(&model->error, "another thread is in a call on this handle, or was when the process "
                             "forked; create a handle for each");
}

static LibraryCall enter(TfccModel *model) {
  LibraryCall visit = {processor_enter_kernel_mode(),
                       model && model->engine.device && is_usable(model), model};
  if (visit.may_go_on) model->is_busy = true;
  return visit;
}

static int leave(LibraryCall visit, bool succeeded) {
  if (visit.may_go_on) visit.model->is_busy = false;
  processor_restore_mode(visit.callers);
  return !succeeded;
}

static bool is_given(TfccModel *model, const char *text, const char *what) {
  return text || FAIL(&model->error, "the %s is NULL", what);
}

int tfcc_create(const TfccProgram *program, TfccModel **created, const char *device, int threads) {
  if (!created) return 1;
  TfccModel *model = *created =
      calloc(1, sizeof *model + (size_t)program->option_count * sizeof(bool));
  if (!model) return 1;
  model->program = program;
  LibraryCall visit = enter(model);
  return leave(visit, create(model, device ? device : "cpu", threads));
}

int tfcc_load_weights(TfccModel *model, const char *path) {
  LibraryCall visit = enter(model);
  return leave(visit,
               visit.may_go_on && is_given(model, path, "path") && load_weights(model, path));
}

int tfcc_save_weights(TfccModel *model, const char *path) {
  LibraryCall visit = enter(model);
  return leave(visit,
               visit.may_go_on && is_given(model, path, "path") && save_weights(model, path));
}

int tfcc_set_option(TfccModel *model, const char *name, double value) {
  LibraryCall visit = enter(model);
  return leave(visit,
               visit.may_go_on && is_given(model, name, "name") && set_option(model, name, value));
}

int tfcc_predict(TfccModel *model, int number, int64_t rows, const void *const *columns,
                 void *const *outputs) {
  LibraryCall visit = enter(model);
  return leave(visit, visit.may_go_on &&
                          predict(model, number, rows_of(model, number, rows, columns), outputs));
}

int tfcc_adapt(TfccModel *model, int64_t rows, const void *const *columns) {
  LibraryCall visit = enter(model);
  return leave(visit,
               visit.may_go_on && adapt(model, &(Rows){rows, columns, .strides = model->strides}));
}

int tfcc_train_step(TfccModel *model, int64_t rows, const void *const *columns, void *loss) {
  LibraryCall visit = enter(model);
  return leave(visit,
               visit.may_go_on &&
                   train_step(model, &(Rows){rows, columns, .strides = model->strides}, loss));
}

const char *tfcc_error(const TfccModel *model) {
  return model ? model->error.message : "there is no handle: it is NULL, or memory ran out";
}

void tfcc_destroy(TfccModel *model) {
  if (!model) return;
  if (has_lost_its_gpu(model)) model->engine.device = NULL;
  engine_close(&model->engine);
  free(model->schema);
  free(model->strides);
  free(model);
}
