#include "runtime/engine/engine.h"

#include "runtime/support/clock.h"
#include "runtime/support/heap.h"
#include "runtime/support/tensor.h"

#include <math.h>
#include <stdlib.h>

static const double PASS_SECONDS = 0.05;
static const double FASTEST_GROWTH = 16; // of a pass, since a short one is timed badly

static int64_t largest_total_bytes(const TfccProgram *program) {
  int64_t largest = sizeof(double); // which also holds a fault's count
  for (int i = 0; i < program->variable_count; i++) {
    const TfccVariable *variable = &program->variables[i];
    if (variable->role == ROLE_TOTAL && tensor_bytes(&variable->tensor) > largest)
      largest = tensor_bytes(&variable->tensor);
  }
  return largest;
}

static bool clear_variables(Engine *engine, TfccRole role, Error *error) {
  for (int i = 0; i < engine->program->variable_count; i++)
    if (engine->program->variables[i].role == role &&
        !engine->device->write_variable(engine->device, i, engine->zeros, error))
      return false;
  return true;
}

bool engine_open(Engine *engine, const TfccProgram *program, Device *device, const Ranks *ranks,
                 Error *error) {
  size_t settings = (size_t)SETTING_FIRST_OPTION + (size_t)program->option_count;
  size_t columns = (size_t)program->column_count + 1, reported = 0;
  for (int i = 0; i < program->entry_count; i++)
    reported = (size_t)larger((int64_t)reported, program->entries[i].output_count);
  *engine = (Engine){.program = program,
                     .device = device,
                     .ranks = ranks,
                     .settings = calloc(settings, sizeof(TfccSetting)),
                     .stage = program->stage_count ? program->stage_count - 1 : 0,
                     .columns = calloc(columns, sizeof(void *)),
                     .strides = calloc(columns, sizeof(int64_t)),
                     .report = calloc(reported + 1, sizeof(double)),
                     .report_places = calloc(reported + 1, sizeof(void *)),
                     .zeros = calloc((size_t)largest_total_bytes(program), 1)};
  if (!engine->settings || !engine->report || !engine->report_places || !engine->zeros ||
      !engine->columns || !engine->strides)
    return FAIL(error, "out of memory");
  for (size_t i = 0; i < reported; i++) engine->report_places[i] = &engine->report[i];
  engine->settings[SETTING_SEED].i32 = program->training ? (int32_t)program->training->seed : 0;
  engine->settings[SETTING_STEPS_PER_EPOCH].i32 = 1;
  engine->settings[SETTING_RATE_SCALE].real = 1;
  for (int i = 0; i < program->option_count; i++)
    engine->settings[SETTING_FIRST_OPTION + i].real = program->options[i].value;
  return clear_variables(engine, ROLE_FAULT, error);
}

void engine_close(Engine *engine) {
  if (engine->device) engine->device->close(engine->device);
  free(engine->settings);
  free(engine->report);
  free(engine->report_places);
  free(engine->zeros);
  free((void *)engine->columns);
  free(engine->strides);
  *engine = (Engine){0};
}

static bool check_faults(Engine *engine, Error *error) {
  for (int i = 0; i < engine->program->variable_count; i++) {
    const TfccVariable *fault = &engine->program->variables[i];
    long double count = 0; // room for any type
    if (fault->role != ROLE_FAULT) continue;
    if (!engine->device->read_variable(engine->device, i, &count, error)) return false;
    if (element_load(fault->tensor.type, &count, 0) > 0)
      return clear_variables(engine, ROLE_FAULT, error) && FAIL(error, "%s", fault->tensor.name);
  }
  return true;
}

int engine_entry(const Engine *engine, const char *name) {
  const TfccProgram *program = engine->program;
  return entry_behind(program, program->stages ? program->stages[engine->stage].prefix : "", name);
}

// A device counts the columns of all models.
static Rows among_all_columns(Engine *engine, Rows rows) {
  TfccSignature signature = signature_at(engine->program, engine->model);
  for (int i = 0, place = signature.first_column; i < signature.column_count; i++, place++) {
    engine->columns[place] = rows.columns[i];
    if (rows.strides) engine->strides[place] = rows.strides[i];
  }
  rows.columns = engine->columns;
  if (rows.strides) rows.strides = engine->strides;
  return rows;
}

bool engine_pass(Engine *engine, Pass pass, Error *error) {
  Rows rows;
  if (pass.rows && engine->model) {
    rows = among_all_columns(engine, *pass.rows);
    pass.rows = &rows;
  }
  pass.settings = engine->settings;
  if (!engine->device->run(engine->device, &pass, error) || !check_faults(engine, error))
    return false;
  if (!entry_has(engine->program, pass.entry, ENTRY_ADVANCES_STEP) || !pass.rows) return true;
  int64_t batches = (pass.end - pass.first + pass.batch_size - 1) / pass.batch_size;
  TfccSetting *step = &engine->settings[SETTING_STEP];
  step->i32 = (int32_t)((step->i32 + batches) % INT32_MAX);
  return true;
}

// Runs an entry that takes no rows, unless it is -1.
static bool engine_run(Engine *engine, int entry, void *const *outputs, Error *error) {
  return entry < 0 || engine_pass(engine, (Pass){.entry = entry, .outputs = outputs}, error);
}

void engine_set_progress(Engine *engine, int64_t epochs, int64_t steps) {
  bool has_epochs = epochs > 0 && steps >= epochs;
  engine->settings[SETTING_STEP].i32 = (int32_t)steps;
  engine->settings[SETTING_EPOCH].i32 = has_epochs ? (int32_t)(epochs - 1) : 0;
  engine->settings[SETTING_STEPS_PER_EPOCH].i32 = has_epochs ? (int32_t)(steps / epochs) : 1;
}

bool engine_initialize(Engine *engine, const Variables *given, Error *error) {
  return engine_run(engine, entry_index(engine->program, ENTRY_INITIALIZE), NULL, error) &&
         (!given || variables_store(given, ONLY_WEIGHTS, engine->device, error));
}

bool engine_begin_stage(Engine *engine, const Variables *given, Error *error) {
  if (!engine_run(engine, engine_entry(engine, ENTRY_BEGIN), NULL, error)) return false;
  for (int i = 0; given && i < engine->program->variable_count; i++)
    if (given->values[i] && engine->program->variables[i].role == ROLE_OPTIMIZER &&
        !engine->device->write_variable(engine->device, i, given->values[i], error))
      return false;
  return true;
}

bool engine_end_stage(Engine *engine, Error *error) {
  Device *device = engine->device;
  for (int i = 0; i < engine->program->variable_count; i++) {
    const TfccVariable *average = &engine->program->variables[i];
    if (!average->average_of || average->stage != engine->stage) continue;
    AUTO(buffer_free) HostBuffer values = {0};
    if (!buffer_allocate(&values, (size_t)tensor_bytes(&average->tensor), "a moving average",
                         error) ||
        !device->read_variable(device, i, values.data, error) ||
        !device->write_variable(device, average->average_of - 1, values.data, error))
      return false;
  }
  return true;
}

bool engine_check_options(Engine *engine, const char **failed, Error *error) {
  const TfccEntry *checks = entry_named(engine->program, ENTRY_CHECK);
  *failed = NULL;
  if (checks->output_count == 0) return true;
  Outputs holds = {0};
  bool ok = outputs_allocate(&holds, checks, 1, error) &&
            engine_run(engine, entry_index(engine->program, ENTRY_CHECK), holds.values, error);
  for (int i = 0; ok && !*failed && i < checks->output_count; i++)
    if (element_load(checks->outputs[i].tensor.type, holds.values[i], 0) == 0)
      *failed = checks->outputs[i].tensor.name;
  outputs_free(&holds);
  return ok;
}

bool engine_clear_totals(Engine *engine, Error *error) {
  return clear_variables(engine, ROLE_TOTAL, error);
}

const TfccEntry *engine_report_entry(const Engine *engine) {
  return entry_at(engine->program, engine_entry(engine, ENTRY_REPORT));
}

bool engine_report(Engine *engine, Error *error) {
  const TfccEntry *report = engine_report_entry(engine);
  if (!engine_run(engine, engine_entry(engine, ENTRY_REPORT), engine->report_places, error))
    return false;
  for (int i = 0; i < report->output_count; i++) // each is widened in its place
    engine->report[i] = element_load(report->outputs[i].tensor.type, &engine->report[i], 0);
  return true;
}

int report_find(const TfccEntry *report, const char *name) {
  for (int i = 0; i < report->output_count; i++)
    if (strcmp(report->outputs[i].tensor.name, name) == 0) return i;
  return -1;
}

int first_direct_target(const TfccProgram *program) {
  for (int i = 0; i < signature_at(program, 0).column_count; i++)
    if (program->columns[i].is_target && !program->columns[i].field.is_indirect) return i;
  return -1;
}

Sweep sweep_from(const Engine *engine, int entry, const Rows *rows, int64_t batch_size,
                 int64_t first) {
  Pass pass = {.entry = entry,
               .rows = rows,
               .rows_last = !rows->is_fleeting,
               .order = rows->places,
               .first = first,
               .end = first,
               .batch_size = batch_size < rows->count ? batch_size : rows->count,
               .settings = engine->settings};
  return (Sweep){.pass = pass, .batches = 1};
}

// Shortens the pass to the batches that all ranks have read, and points `served` at them.
static bool serve_rows(const Engine *engine, Sweep *sweep, Pass *served, Error *error) {
  Pass *pass = &sweep->pass;
  Feed *feed = pass->rows->feed;
  const Ranks *ranks =
      ranks_sharing(engine->ranks, &engine->program->entries[pass->entry], pass->batch_size);
  RowWalk walk = {pass->order,
                  pass->first,
                  pass->rows->count,
                  pass->batch_size,
                  ranks ? ranks->rank : 0,
                  ranks ? ranks->count : 1};
  if (!sweep->is_fed && !feed->begin(feed, walk, error)) return false;
  sweep->is_fed = true;
  if (!feed->advance(feed, pass->first, &pass->end, error)) return false;
  served->end = pass->end = -(int64_t)ranks_maximum(engine->ranks, -(double)pass->end);
  served->rows = &feed->ready;
  served->rows_last = false;
  served->order = feed->order;
  return true;
}

bool engine_advance(Engine *engine, Sweep *sweep, int64_t end, Error *error) {
  Pass *pass = &sweep->pass;
  pass->first = pass->end;
  int64_t batches_left = (end - pass->first + pass->batch_size - 1) / pass->batch_size;
  int64_t batches = sweep->batches < batches_left ? sweep->batches : batches_left;
  pass->end = batches == batches_left ? end : pass->first + batches * pass->batch_size;

  double start = seconds_now();
  Pass served = *pass;
  if ((pass->rows->feed && !serve_rows(engine, sweep, &served, error)) ||
      !engine_pass(engine, served, error))
    return false;
  batches = (pass->end - pass->first + pass->batch_size - 1) / pass->batch_size;
  // All ranks must cut the rows alike, so they go by the slowest.
  engine->pass_seconds = ranks_maximum(engine->ranks, seconds_now() - start);
  double growth = fmin(PASS_SECONDS / engine->pass_seconds, FASTEST_GROWTH);
  if (batches == sweep->batches || growth < 1)
    sweep->batches = (int64_t)fmax((double)batches * growth, 1);
  return true;
}

int64_t outputs_row_bytes(const TfccEntry *entry) {
  int64_t bytes = 0;
  for (int i = 0; i < entry->output_count; i++)
    if (entry->outputs[i].batched) bytes += tensor_bytes(&entry->outputs[i].tensor);
  return bytes;
}

static size_t output_bytes(const TfccOutput *output, int64_t rows) {
  return (size_t)(tensor_bytes(&output->tensor) * (output->batched ? rows : 1) + 15) / 16 * 16;
}

bool outputs_allocate(Outputs *outputs, const TfccEntry *entry, int64_t rows, Error *error) {
  size_t bytes = 1;
  for (int i = 0; i < entry->output_count; i++) bytes += output_bytes(&entry->outputs[i], rows);
  *outputs = (Outputs){0};
  if (!buffer_allocate_or_spill(&outputs->storage, bytes, "the model's outputs", error))
    return false;
  outputs->values = calloc((size_t)entry->output_count + 1, sizeof(void *));
  if (!outputs->values) return FAIL(error, "out of memory");
  unsigned char *next = outputs->storage.data;
  for (int i = 0; i < entry->output_count; i++) {
    outputs->values[i] = next;
    next += output_bytes(&entry->outputs[i], rows);
  }
  return true;
}

void outputs_free(Outputs *outputs) {
  buffer_free(&outputs->storage);
  free(outputs->values);
  outputs->values = NULL;
}
