#include "runtime/library/library.h"

#include "runtime/data/dataset.h"
#include "runtime/device/cpu/processor.h"
#include "runtime/device/gpu/gpu.h"
#include "runtime/engine/engine.h"
#include "runtime/support/indices.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGEST_BATCH = 1024, BATCH_BYTES = 64 << 20 }; // of a prediction

struct TfccModel {
  const TfccProgram *program;
  Device *device;    // NULL if it could not be created
  pid_t gpu_process; // which alone can use the device, or 0 for the CPU
  bool is_busy;
  Error error;
  int64_t batch_size;
  int32_t steps, predictions; // so far: each has its own random numbers
  bool is_prepared;           // the model's statistics of the data have been found or loaded
  bool has_epochs;
  char *schema;  // the CSV columns and labels that came with the weights, to be saved again
  void *zeros;   // as large as any total
  void **report; // the places of the report's outputs: only the loss is wanted
  TfccSetting settings[];
};

static bool run(TfccModel *model, int entry, const Rows *rows, void *const *outputs) {
  Pass pass = {.entry = entry, .rows = rows, .settings = model->settings, .outputs = outputs};
  if (rows) {
    pass.end = pass.batch_size = rows->count;
    if (entry == TFCC_PREDICT && rows->count > model->batch_size)
      pass.batch_size = model->batch_size;
  }
  return model->device->run(model->device, &pass, &model->error);
}

// ---- Weights ----

// All are read before any is stored, so a bad file changes nothing.
static bool take_weights(TfccModel *model, const Safetensors *file) {
  Variables *weights = variables_read(model->program, file, (SkipList){0}, &model->error);
  bool ok = weights && variables_store(weights, model->device, &model->error);
  if (ok) {
    const char *schema = safetensors_metadata(file, SCHEMA_METADATA_KEY);
    free(model->schema);
    model->schema = schema ? strdup(schema) : NULL;
  }
  variables_release(weights);
  model->is_prepared |= ok;
  return ok;
}

static bool load_weights(TfccModel *model, const char *path) {
  Safetensors file = {0};
  Bytes built_in = {model->program->weights, model->program->weight_bytes};
  bool ok = (path ? safetensors_open(&file, path, &model->error)
                  : safetensors_parse(&file, "the built-in weights", built_in, &model->error)) &&
            take_weights(model, &file);
  safetensors_close(&file);
  return ok;
}

static bool save_weights(TfccModel *model, const char *path) {
  Error *error = &model->error;
  Variables *weights = variables_fetch(model->program, ONLY_WEIGHTS, model->device, error);
  if (!weights) return false;
  const char *ruined = variables_not_finite(weights);
  NamedArray *tensors = calloc((size_t)model->program->variable_count + 1, sizeof *tensors);
  bool ok = false;
  if (ruined) {
    error_set(error, "%s is not finite, so %s is left as it was", ruined, path);
  } else if (!tensors) {
    error_set(error, "out of memory");
  } else {
    SafetensorsContents contents = {tensors, variables_list(weights, ONLY_WEIGHTS, tensors),
                                    &(Metadata){SCHEMA_METADATA_KEY, model->schema}, 1};
    ok = safetensors_write(path, &contents, error);
  }
  free(tensors);
  variables_release(weights);
  return ok;
}

// ---- Options ----

static bool check_options(TfccModel *model) {
  const TfccEntry *checks = &model->program->entries[TFCC_CHECK];
  if (checks->output_count == 0) return true;
  int32_t *holds = calloc((size_t)checks->output_count, sizeof *holds);
  void **outputs = calloc((size_t)checks->output_count, sizeof *outputs);
  bool ok = (holds && outputs) || FAIL(&model->error, "out of memory");
  for (int i = 0; ok && i < checks->output_count; i++) outputs[i] = &holds[i];
  ok = ok && run(model, TFCC_CHECK, NULL, outputs);
  for (int i = 0; ok && i < checks->output_count; i++)
    ok = holds[i] || FAIL(&model->error, "%s", checks->outputs[i].tensor.name);
  free(holds);
  free(outputs);
  return ok;
}

static bool set_option(TfccModel *model, const char *name, float value) {
  if (!isfinite(value)) return FAIL(&model->error, "%s must be finite", name);
  for (int i = 0; i < model->program->option_count; i++) {
    if (strcmp(model->program->options[i].name, name) != 0) continue;
    float *setting = &model->settings[TFCC_FIRST_OPTION + i].f32, before = *setting;
    *setting = value;
    if (check_options(model)) return true;
    *setting = before;
    return false;
  }
  if (strcmp(name, "steps_per_epoch") != 0)
    return FAIL(&model->error, "the model %s has no option %s", model->program->name, name);
  if (value < 1 || value >= 0x1p31F || value != floorf(value))
    return FAIL(&model->error, "steps_per_epoch must be a whole number above 0, not %g", value);
  model->settings[TFCC_STEPS_PER_EPOCH].i32 = (int32_t)value;
  model->has_epochs = true;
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
                tensor->name, element_at(tensor->type, values, stray.element),
                stray.element / size + 1, stray.range.low, stray.range.end - 1);
  if (!column->is_probability && !(training && tensor->type == TFCC_F32)) return true;
  for (int64_t i = 0; i < rows * size; i++) {
    double value = element_at(tensor->type, values, i);
    if (!isfinite(value))
      return FAIL(error, "%s holds %g in row %" PRId64, tensor->name, value, i / size + 1);
    if (column->is_probability && !is_probability(value))
      return FAIL(error, "%s holds %g in row %" PRId64 ", but must be from 0 to 1", tensor->name,
                  value, i / size + 1);
  }
  return true;
}

static bool check_rows(TfccModel *model, const Rows *rows, bool training) {
  if (rows->count < training || (training && rows->count > INT32_MAX))
    return FAIL(&model->error, "%" PRId64 " is no number of rows", rows->count);
  for (int i = 0; rows->count && i < model->program->column_count; i++) {
    const TfccColumn *column = &model->program->columns[i];
    if ((training || !column->is_target) &&
        !check_column(column, rows->columns[i], rows->count, training, &model->error))
      return false;
  }
  return true;
}

static int32_t count_one_more(int32_t *counter) {
  int32_t before = *counter;
  *counter = before < INT32_MAX - 1 ? before + 1 : 0;
  return before;
}

static bool predict(TfccModel *model, const Rows *rows, void *const *outputs) {
  if (!check_rows(model, rows, false)) return false;
  model->settings[TFCC_STEP].i32 = count_one_more(&model->predictions);
  return run(model, TFCC_PREDICT, model->program->column_count ? rows : NULL, outputs);
}

static bool run_from_zero_totals(TfccModel *model, int entry, const Rows *rows) {
  for (int i = 0; i < model->program->variable_count; i++)
    if (model->program->variables[i].role == TFCC_TOTAL &&
        !model->device->write_variable(model->device, i, model->zeros, &model->error))
      return false;
  return run(model, entry, rows, NULL);
}

static bool train_step(TfccModel *model, const Rows *rows, float *loss) {
  const TfccProgram *program = model->program;
  if (!program->training)
    return FAIL(&model->error, "the model %s has no train block, so it only predicts",
                program->name);
  if (!check_rows(model, rows, true)) return false;
  for (int entry = TFCC_FIRST_PREPARATION; !model->is_prepared && entry < program->entry_count;
       entry++)
    if (!run_from_zero_totals(model, entry, rows)) return false;
  model->is_prepared = true;

  TfccSetting *settings = model->settings;
  settings[TFCC_STEP].i32 = count_one_more(&model->steps);
  if (model->has_epochs)
    settings[TFCC_EPOCH].i32 = settings[TFCC_STEP].i32 / settings[TFCC_STEPS_PER_EPOCH].i32;
  model->report[0] = loss;
  return run_from_zero_totals(model, TFCC_TRAIN, rows) &&
         run(model, TFCC_REPORT, NULL, model->report) &&
         (isfinite(*loss) ||
          FAIL(&model->error, "the loss is not finite; load weights again, and try a lower "
                              "learning rate or scaled inputs"));
}

// ---- Handles ----

static int64_t batch_size_for(const TfccTarget *target) {
  int64_t rows = BATCH_BYTES / (target->plans[TFCC_PREDICT].row_bytes + 1);
  return rows > LARGEST_BATCH ? LARGEST_BATCH : rows < 1 ? 1 : rows;
}

static bool open_device(TfccModel *model, const char *name, int threads) {
  const TfccProgram *program = model->program;
  bool is_cpu = strcmp(name, "cpu") == 0, is_gpu = strcmp(name, "gpu") == 0;
  if (!is_cpu && !is_gpu && strcmp(name, "auto") != 0)
    return FAIL(&model->error, "the device is cpu, gpu or auto, not '%s'", name);
  if (threads < 0) return FAIL(&model->error, "%d is no number of threads", threads);
  if (!is_cpu) {
    GpuOptions options = {.batch_size = 1, .entry = TFCC_PREDICT};
    model->device = gpu_device_open(program, &options, &model->error);
  }
  if (model->device) model->gpu_process = getpid();
  model->batch_size = batch_size_for(model->device ? &program->gpu->target : program->cpus);
  if (!model->device && !is_gpu)
    model->device = cpu_device_open(program, threads ? threads : 1, &model->error);
  return model->device != NULL;
}

static bool prepare_training(TfccModel *model) {
  const TfccProgram *program = model->program;
  int64_t largest = 1;
  for (int i = 0; i < program->variable_count; i++) {
    const TfccVariable *variable = &program->variables[i];
    if (variable->role == TFCC_TOTAL && tensor_bytes(&variable->tensor) > largest)
      largest = tensor_bytes(&variable->tensor);
  }
  model->settings[TFCC_SEED].i32 = (int32_t)program->training->seed;
  model->zeros = calloc((size_t)largest, 1);
  model->report = calloc((size_t)program->entries[TFCC_REPORT].output_count, sizeof(void *));
  return (model->zeros && model->report) || FAIL(&model->error, "out of memory");
}

static bool create(TfccModel *model, const char *device, int threads) {
  const TfccProgram *program = model->program;
  model->settings[TFCC_STEPS_PER_EPOCH].i32 = 1;
  model->settings[TFCC_RATE_SCALE].f32 = 1;
  for (int i = 0; i < program->option_count; i++)
    model->settings[TFCC_FIRST_OPTION + i].f32 = (float)program->options[i].value;
  if ((!program->training || prepare_training(model)) && open_device(model, device, threads) &&
      check_options(model) && run(model, TFCC_INITIALIZE, NULL, NULL) &&
      (!program->weights || load_weights(model, NULL))) {
    model->error.message[0] = '\0';
    return true;
  }
  if (model->device) model->device->close(model->device);
  model->device = NULL;
  return false;
}

// A simulation may trap floating-point faults or round its own way. Our arithmetic must not meet
// that mode, nor leave flags in it, so each call stands between these two.
typedef struct {
  FloatMode callers;
  bool may_go_on;
  TfccModel *model;
} Visit;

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

static Visit enter(TfccModel *model) {
  Visit visit = {processor_enter_kernel_mode(), model && model->device && is_usable(model), model};
  if (visit.may_go_on) model->is_busy = true;
  return visit;
}

static int leave(Visit visit, bool succeeded) {
  if (visit.may_go_on) visit.model->is_busy = false;
  processor_restore_mode(visit.callers);
  return !succeeded;
}

static bool is_given(TfccModel *model, const char *text, const char *what) {
  return text || FAIL(&model->error, "the %s is NULL", what);
}

int tfcc_create(const TfccProgram *program, TfccModel **created, const char *device, int threads) {
  if (!created) return 1;
  size_t settings = (size_t)TFCC_FIRST_OPTION + (size_t)program->option_count;
  TfccModel *model = *created = calloc(1, sizeof *model + settings * sizeof(TfccSetting));
  if (!model) return 1;
  model->program = program;
  Visit visit = enter(model);
  return leave(visit, create(model, device ? device : "cpu", threads));
}

int tfcc_load_weights(TfccModel *model, const char *path) {
  Visit visit = enter(model);
  return leave(visit,
               visit.may_go_on && is_given(model, path, "path") && load_weights(model, path));
}

int tfcc_save_weights(TfccModel *model, const char *path) {
  Visit visit = enter(model);
  return leave(visit,
               visit.may_go_on && is_given(model, path, "path") && save_weights(model, path));
}

int tfcc_set_option(TfccModel *model, const char *name, float value) {
  Visit visit = enter(model);
  return leave(visit,
               visit.may_go_on && is_given(model, name, "name") && set_option(model, name, value));
}

int tfcc_predict(TfccModel *model, int64_t rows, const void *const *columns, void *const *outputs) {
  Visit visit = enter(model);
  return leave(visit, visit.may_go_on && predict(model, &(Rows){rows, columns}, outputs));
}

int tfcc_train_step(TfccModel *model, int64_t rows, const void *const *columns, float *loss) {
  float unwanted = 0;
  Visit visit = enter(model);
  return leave(visit, visit.may_go_on &&
                          train_step(model, &(Rows){rows, columns}, loss ? loss : &unwanted));
}

const char *tfcc_error(const TfccModel *model) {
  return model ? model->error.message : "there is no handle: it is NULL, or memory ran out";
}

void tfcc_destroy(TfccModel *model) {
  if (!model) return;
  if (model->device && !has_lost_its_gpu(model)) model->device->close(model->device);
  free(model->schema);
  free(model->zeros);
  free(model->report);
  free(model);
}
