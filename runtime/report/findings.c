#include "runtime/report/findings.h"

#include "runtime/support/heap.h"
#include "runtime/training/stop.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_ROWS = 10000, MOST_OUTPUT_BYTES = 4 << 20 };

typedef struct {
  NumberType type;
  const void *values;
  int64_t count;
} Values;

static double value_at(Values values, int64_t index) {
  return element_load(values.type, values.values, index);
}

static double largest_of(Values values, int64_t group, int64_t width) {
  int64_t best = 0;
  for (int64_t i = 1; i < width; i++)
    if (value_at(values, group * width + i) > value_at(values, group * width + best)) best = i;
  return (double)best;
}

// Whether all are 0 or 1, and with a width above 1, whether each group has a single 1.
static bool is_one_hot(Values values, int64_t width) {
  int64_t ones = 0;
  for (int64_t i = 0; i < values.count; i++) {
    double value = value_at(values, i);
    if (value != 0 && value != 1 && !isnan(value)) return false;
    ones += value == 1;
    if (width > 1 && (i + 1) % width == 0 && ones != (i + 1) / width) return false;
  }
  return true;
}

// `width` is the length of the output's last axis.
static void make_pairs(Findings *findings, Values targets, Values outputs, const TfccOutput *output,
                       int64_t width) {
  bool has_scores = output->scores != SCORES_NONE;
  bool are_indices = targets.count != outputs.count;
  bool are_one_hot = has_scores && !are_indices && is_one_hot(targets, width);
  bool are_binary =
      has_scores && !are_indices && (width == 1 || !are_one_hot) && is_one_hot(targets, 1);
  findings->classes = are_binary ? 2 : are_indices || are_one_hot ? width : 0;
  findings->pair_count = findings->classes && !are_binary ? outputs.count / width : outputs.count;
  findings->pairs = heap_zeroed((size_t)findings->pair_count, sizeof(Pair));
  Pair *pair = findings->pairs;
  for (int64_t i = 0; i < findings->pair_count; i++) {
    pair->truth = are_one_hot && !are_binary ? largest_of(targets, i, width) : value_at(targets, i);
    if (are_binary)
      pair->predicted = value_at(outputs, i) > class_threshold(output) ? 1 : 0;
    else
      pair->predicted = findings->classes ? largest_of(outputs, i, width) : value_at(outputs, i);
    pair += !isnan(pair->truth);
  }
  findings->pair_count = pair - findings->pairs;
}

// Lowers `count` to the rows that there was time for.
static bool predict_until(double deadline, Engine *engine, Sweep sweep, const Outputs *outputs,
                          int64_t *count, Error *error) {
  const TfccEntry *entry = entry_named(engine->program, ENTRY_PREDICT);
  AUTO_FREE void **places = heap_zeroed((size_t)entry->output_count, sizeof *places);
  sweep.pass.outputs = places;
  Stopper stopper = {.deadline = deadline, .has_progressed = true};
  bool ok = true;
  do {
    for (int i = 0; i < entry->output_count; i++) {
      const TfccOutput *output = &entry->outputs[i];
      places[i] = (char *)outputs->values[i] +
                  (output->batched ? sweep.pass.end * tensor_bytes(&output->tensor) : 0);
    }
    ok = engine_advance(engine, &sweep, *count, error);
  } while (ok && sweep.pass.end < *count && !stop_is_due(&stopper, engine->ranks, 0));
  *count = sweep.pass.end;
  return ok;
}

bool findings_compare(Findings *findings, Engine *engine, const Rows *rows, int64_t batch_size,
                      double deadline, Error *error) {
  const TfccProgram *program = engine->program;
  const TfccEntry *entry = entry_named(program, ENTRY_PREDICT);
  int column = first_direct_target(program);
  if (column < 0 || !entry->output_count || !entry->outputs[0].batched) return true;
  const TfccTensor *target = &program->columns[column].tensor;
  const TfccTensor *output = &entry->outputs[0].tensor;
  int64_t width = output->rank > 0 ? output->shape[output->rank - 1] : 1;
  bool has_indices = program->columns[column].index_limit == width &&
                     tensor_size(output) == tensor_size(target) * width;
  if (!has_indices && tensor_size(output) != tensor_size(target)) return true;

  Rows held;
  if (!rows_at_hand(rows, 1, &held, error)) return false;
  rows = &held;
  int64_t count = MOST_OUTPUT_BYTES / outputs_row_bytes(entry) + 1;
  count = (int64_t)fmin((double)count, fmin(MOST_ROWS, (double)rows->count));
  AUTO(outputs_free) Outputs outputs = {0};
  if (!outputs_allocate(&outputs, entry, count, error)) return false;
  bool ok = predict_until(
      deadline, engine,
      sweep_from(engine, entry_index(engine->program, ENTRY_PREDICT), rows, batch_size, 0),
      &outputs, &count, error);
  findings->rows = count;
  int64_t bytes = tensor_bytes(target);
  AUTO_FREE char *targets = heap_zeroed((size_t)count, (size_t)bytes);
  for (int64_t i = 0; i < count; i++)
    memcpy(targets + i * bytes, rows_value(rows, column, rows_place(rows, i), bytes),
           (size_t)bytes);
  if (ok)
    make_pairs(findings, (Values){target->type, targets, count * tensor_size(target)},
               (Values){output->type, outputs.values[0], count * tensor_size(output)},
               entry->outputs, width);
  return ok;
}

void findings_free(Findings *findings) {
  json_decref(findings->evaluation);
  profile_free(&findings->profile);
  variables_release(findings->pictures);
  free(findings->pairs);
}
