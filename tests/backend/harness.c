#include "tests/backend/harness.h"

#include "ir/graph/verify.h"
#include "ir/interpreter/interpreter.h"
#include "runtime/formats/buffer.h"
#include "runtime/support/elements.h"
#include "tests/support/sandbox.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { MAX_REPORTS = 12 };
static const double JITTER = 2 * FLT_EPSILON;

// An output or a variable after a pass.
typedef struct Result {
  const char *name;
  NumberType type;
  Tolerance tolerance;
  int64_t count;
  double *expected[2]; // exact, and with jitter
  void *actual, *previous;
  const struct Result *sum; // if this is what rounding has dropped from that sum
} Result;

typedef struct {
  int entry;
  int64_t rows, batch_size;
  Result *outputs, *variables;
} Trial;

struct Trials {
  Sample *sample;
  SampleData data;
  Rows rows;
  TfccSetting settings[SETTING_FIRST_OPTION + 1];
  LIST(Trial) list;
  int reports;
};

static void *pack(Arena *arena, NumberType type, const double *elements, int64_t count) {
  void *packed = arena_allocate(arena, (size_t)count, (size_t)number_size(type));
  for (int64_t i = 0; i < count; i++) element_store(type, packed, i, elements[i]);
  return packed;
}

static Result make_result(const Sample *sample, const char *name, const Node *node, int64_t rows,
                          Tolerance tolerance) {
  Arena *arena = sample->arena;
  int64_t count = shape_size(node->shape) * (node->batched ? rows : 1);
  NumberType type = number_type_for(node->type, sample_real(sample));
  double scale = number_epsilon(sample_real(sample)) / FLT_EPSILON;
  // A factor near a tie may be rounded the other way than in the interpreter.
  const Precision *precision = precision_of(sample->precision);
  if (precision->operand != precision->accumulate && tolerance.of_largest > 0)
    tolerance.of_largest = precision->tolerance;
  return (Result){name,
                  type,
                  {tolerance.relative * scale, tolerance.of_largest * scale},
                  count,
                  {NEW_ARRAY(arena, double, count), NEW_ARRAY(arena, double, count)},
                  arena_allocate(arena, (size_t)count, (size_t)number_size(type)),
                  arena_allocate(arena, (size_t)count, (size_t)number_size(type)),
                  NULL};
}

static size_t bytes_in(const Result *result) {
  return (size_t)(result->count * number_size(result->type));
}

static void interpret_batch(const Trials *trials, const Trial *trial, int64_t first, int64_t rows,
                            bool jitters) {
  const Module *module = &trials->sample->module;
  const Entry *entry = &module->entries.items[trial->entry];
  Arena *arena = arena_create();
  const double **inputs = NEW_ARRAY(arena, const double *, module->columns.count);
  const double **variables = NEW_ARRAY(arena, const double *, module->variables.count);
  for (int i = 0; i < module->columns.count; i++) {
    inputs[i] = trials->data.columns[i] + first * shape_size(module->columns.items[i].node->shape);
  }
  for (int i = 0; i < module->variables.count; i++)
    variables[i] = trial->variables[i].expected[jitters];
  double settings[COUNT_OF(trials->settings)];
  memcpy(settings, trials->data.settings, sizeof settings);
  bool trains = entry->flags & ENTRY_ADVANCES_STEP;
  int64_t steps_taken = trains ? first / trial->batch_size : 0;
  settings[SETTING_STEP] += (double)steps_taken;
  settings[SETTING_BATCH_ROWS] = (double)rows;

  NodeList roots = entry_roots(arena, entry);
  double **values = NEW_ARRAY(arena, double *, roots.count);
  LeafValues bindings = {rows,      trains ? 0 : first, inputs,
                         variables, settings,           jitters ? JITTER : 0};
  interpret(arena, module->graph, &bindings, roots.items, roots.count, values);
  for (int i = 0; i < roots.count; i++) {
    int output = i - entry->assignments.count;
    double *to = output < 0
                     ? trial->variables[entry->assignments.items[i].variable].expected[jitters]
                     : trial->outputs[output].expected[jitters];
    int64_t size = shape_size(roots.items[i]->shape);
    bool batched = roots.items[i]->batched;
    memcpy(to + (batched ? first * size : 0), values[i],
           (size_t)(batched ? rows * size : size) * sizeof *to);
  }
  arena_destroy(arena);
}

static void add_trial(Trials *trials, const char *name, int64_t rows, int64_t batch_size) {
  Sample *sample = trials->sample;
  Arena *arena = sample->arena;
  const Module *module = &sample->module;
  const Entry *entry = module_entry(module, name);
  if (entry->outputs.count + entry->assignments.count == 0) return;
  bool predicts = strcmp(name, ENTRY_PREDICT) == 0;
  Trial trial = {(int)(entry - module->entries.items), rows, batch_size,
                 NEW_ARRAY(arena, Result, entry->outputs.count),
                 NEW_ARRAY(arena, Result, module->variables.count)};
  for (int i = 0; i < entry->outputs.count; i++) {
    const Output *output = &entry->outputs.items[i];
    Tolerance tolerance = predicts ? sample->tolerances.items[i] : ROUNDED;
    trial.outputs[i] = make_result(sample, output->name, output->value, rows, tolerance);
  }
  for (int i = 0; i < module->variables.count; i++) {
    const Variable *variable = &module->variables.items[i];
    Result *result = &trial.variables[i];
    *result =
        make_result(sample, variable->name, variable->node, rows, predicts ? EXACTLY : ROUNDED);
    if (!predicts && variable->role == ROLE_TOTAL && ends_with(variable->name, "/lost"))
      result->sum = result - 1;
    for (int jitters = 0; jitters < 2; jitters++)
      memcpy(result->expected[jitters], trials->data.variables[i],
             (size_t)result->count * sizeof(double));
  }
  for (int64_t first = 0; first < rows; first += batch_size) {
    for (int jitters = 0; jitters < 2; jitters++)
      interpret_batch(trials, &trial, first, rows - first < batch_size ? rows - first : batch_size,
                      jitters);
  }
  PUSH(arena, trials->list, trial);
}

Trials *trials_create(Sample *sample, int64_t most_rows) {
  const Module *module = &sample->module;
  cr_assert_geq(most_rows, 2);
  const char *fault = verify_module(module);
  cr_assert_null(fault, "%s", fault);
  Trials *trials = NEW(sample->arena, Trials);
  *trials = (Trials){.sample = sample, .data = sample_data(sample, most_rows)};
  const void **columns = NEW_ARRAY(sample->arena, const void *, module->columns.count);
  for (int i = 0; i < module->columns.count; i++) {
    const Node *node = module->columns.items[i].node;
    columns[i] = pack(sample->arena, number_type_for(node->type, sample_real(sample)),
                      trials->data.columns[i], most_rows * shape_size(node->shape));
  }
  trials->rows = (Rows){most_rows, .columns = columns};
  for (int i = 0; i < COUNT_OF(trials->settings); i++) {
    double value = trials->data.settings[i];
    trials->settings[i] = i < SETTING_RATE_SCALE ? (TfccSetting){.i32 = (int32_t)value}
                                                 : (TfccSetting){.real = value};
  }
  int64_t prime = most_rows > 31 ? 23 : most_rows > 7 ? 7 : most_rows > 3 ? 3 : 2;
  const char *const names[] = {ENTRY_PREDICT, ENTRY_TRAIN, ENTRY_EVALUATE};
  for (int i = 0; i < COUNT_OF(names); i++) {
    add_trial(trials, names[i], most_rows, most_rows - 1);
    add_trial(trials, names[i], 1, 1);
    add_trial(trials, names[i], prime, prime);
  }
  return trials;
}

// The tensor's largest value. Where terms cancel, rounding errors are as large as for the terms,
// and the jitter shows how large those were; but they never count for more than 1.
static double scale_of(const Result *result) {
  double largest = 0, noise = 0;
  for (int64_t i = 0; i < result->count; i++) {
    double exact = result->expected[0][i];
    if (!isfinite(exact)) continue;
    largest = fmax(largest, fabs(exact));
    noise = fmax(noise, fabs(result->expected[1][i] - exact));
  }
  return fmax(largest, fmin(noise / JITTER, 1));
}

// The first element that is too far from the interpreter's, or -1. Denormals may be flushed.
static int64_t first_wrong_element(const Result *result) {
  const Result *sum = result->sum;
  double largest = scale_of(sum ? sum : result);
  for (int64_t i = 0; i < result->count; i++) {
    double expected = result->expected[0][i];
    double actual = element_load(result->type, result->actual, i);
    // The interpreter rounds less and so drops less: only the two parts together can agree.
    if (sum && isfinite(actual + expected)) {
      expected += sum->expected[0][i];
      actual += element_load(sum->type, sum->actual, i);
    }
    double rounded = number_rounded(result->type, expected);
    double allowed = result->tolerance.relative * fabs(expected) +
                     result->tolerance.of_largest * largest +
                     (result->type == NUMBER_F64 ? DBL_MIN : FLT_MIN);
    if (actual == rounded || (isnan(actual) && isnan(expected))) continue;
    if (!isfinite(rounded) || !(fabs(actual - expected) <= allowed)) return i;
  }
  return -1;
}

static void judge(Trials *trials, const Trial *trial, const Result *result, Match match,
                  const char *label) {
  size_t bytes = bytes_in(result);
  int64_t element = first_wrong_element(result);
  const char *fault = NULL;
  if (element >= 0) {
    fault = formatted("element %ld of %ld is %.17g, not %.17g", (long)element, (long)result->count,
                      element_load(result->type, result->actual, element),
                      result->expected[0][element]);
  } else if (match == MATCH_LAST_RUN_TOO && memcmp(result->actual, result->previous, bytes) != 0) {
    fault = "its bits have changed";
  }
  memcpy(result->previous, result->actual, bytes);
  if (!fault || trials->reports++ >= MAX_REPORTS) return;
  cr_expect_fail("%s, %s over %ld rows, %s: %s", label,
                 trials->sample->module.entries.items[trial->entry].name, (long)trial->rows,
                 result->name, fault);
}

static void run_trial(Trials *trials, const Trial *trial, Device *device) {
  const Module *module = &trials->sample->module;
  int output_count = module->entries.items[trial->entry].outputs.count;
  Arena *arena = arena_create();
  Error error;
  for (int i = 0; i < module->variables.count; i++) {
    const Result *variable = &trial->variables[i];
    void *elements = pack(arena, variable->type, trials->data.variables[i], variable->count);
    cr_assert(device->write_variable(device, i, elements, &error), "%s", error.message);
  }
  void **outputs = NEW_ARRAY(arena, void *, output_count);
  for (int i = 0; i < output_count; i++) {
    outputs[i] = memset(trial->outputs[i].actual, 0x7E, bytes_in(&trial->outputs[i]));
  }
  Pass pass = {.entry = trial->entry,
               .rows = &trials->rows,
               .end = trial->rows,
               .batch_size = trial->batch_size,
               .settings = trials->settings,
               .outputs = outputs};
  cr_assert(device->run(device, &pass, &error), "%s", error.message);
  for (int i = 0; i < module->variables.count; i++) {
    cr_assert(device->read_variable(device, i, trial->variables[i].actual, &error), "%s",
              error.message);
  }
  arena_destroy(arena);
}

void trials_run(Trials *trials, Device *device, Match match, const char *label) {
  const Module *module = &trials->sample->module;
  for (int k = 0; k < trials->list.count; k++) {
    const Trial *trial = &trials->list.items[k];
    run_trial(trials, trial, device);
    for (int i = 0; i < module->entries.items[trial->entry].outputs.count; i++) {
      judge(trials, trial, &trial->outputs[i], match, label);
    }
    for (int i = 0; i < module->variables.count; i++)
      judge(trials, trial, &trial->variables[i], match, label);
  }
}
