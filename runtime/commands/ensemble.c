#include "runtime/commands/ensemble.h"

#include "runtime/commands/subsession.h"
#include "runtime/data/predictions/writer.h"

#include <stdlib.h>

void ensemble_describe(Ensemble *ensemble, const TfccEntry *predict, NumberType type) {
  int count = predict->output_count;
  TfccOutput *outputs = heap_zeroed(2 * (size_t)count, sizeof *outputs);
  for (int i = 0; i < count; i++) {
    outputs[i] = predict->outputs[i];
    outputs[i].tensor.type = type;
    outputs[count + i] = (TfccOutput){outputs[i].tensor, .batched = outputs[i].batched};
    outputs[count + i].tensor.name = heap_format("%s" DEVIATION_SUFFIX, outputs[i].tensor.name);
  }
  ensemble->entry = (TfccEntry){predict->name, predict->flags, outputs, 2 * count};
}

void ensemble_free(Ensemble *ensemble) {
  for (int i = ensemble->entry.output_count / 2; i < ensemble->entry.output_count; i++)
    free((char *)ensemble->entry.outputs[i].tensor.name);
  free((TfccOutput *)ensemble->entry.outputs);
  outputs_free(&ensemble->outputs);
}

// Until the last member is in, the outputs are doubles: the means and the sums of squares.
typedef struct {
  Ensemble *ensemble;
  Session *member;
  int number; // of that member, from 1
} Averaging;

// Welford's update.
static bool add_outputs(void *context, void *const *outputs, int64_t first, int64_t count) {
  const Averaging *averaging = context;
  Session *member = averaging->member;
  const TfccEntry *entry = entry_at(member->program, session_entry(member, ENTRY_PREDICT));
  void **sums = averaging->ensemble->outputs.values;
  for (int i = 0; i < entry->output_count; i++) {
    const TfccOutput *output = &entry->outputs[i];
    int64_t size = tensor_size(&output->tensor), rows = output->batched ? count : first == 0;
    double *means = sums[i], *squares = sums[entry->output_count + i];
    for (int64_t k = 0, at = first * size; k < rows * size; k++, at++) {
      double value = element_load(output->tensor.type, outputs[i], k);
      if (averaging->number == 1) means[at] = squares[at] = 0;
      double change = value - means[at];
      means[at] += change / averaging->number;
      squares[at] += change * (value - means[at]);
    }
  }
  return true;
}

static bool is_for_members(int id) {
  return id >= 0 && id != FLAG_ENSEMBLE && id != FLAG_TO && id != FLAG_OUT && id != FLAG_KEEP;
}

static bool gives_the_same_outputs(const Ensemble *ensemble, const Session *member) {
  const TfccEntry *own = entry_at(member->program, session_entry(member, ENTRY_PREDICT));
  bool agree = 2 * own->output_count == ensemble->entry.output_count;
  for (int i = 0; agree && i < own->output_count; i++)
    agree = own->outputs[i].batched == ensemble->entry.outputs[i].batched &&
            tensor_size(&own->outputs[i].tensor) == tensor_size(&ensemble->entry.outputs[i].tensor);
  return agree;
}

static bool has_the_same_classes(const ChosenWeights *a, const ChosenWeights *b) {
  json_auto_t *first = a->schema ? json_loads(a->schema, 0, NULL) : NULL;
  json_auto_t *second = b->schema ? json_loads(b->schema, 0, NULL) : NULL;
  const json_t *classes = json_object_get(first, "classes"),
               *others = json_object_get(second, "classes");
  return classes == others || json_equal(classes, others);
}

static bool add_member(Averaging averaging, Session *session, const Inference *whole,
                       const char *path) {
  AUTO(inference_close) Inference inference = {.like = whole};
  AUTO(subsession_close) Subsession own = {0};
  Session *member = averaging.member = &own.session;
  subsession_begin(&own, session, COMMAND_PREDICT, is_for_members);
  subsession_add(&own, program_flags[FLAG_WEIGHTS].name, path);
  bool ok =
      subsession_read(&own) && inference_open(&inference, member, ENTRY_PREDICT) &&
      ((inference.rows.count == whole->rows.count &&
        gives_the_same_outputs(averaging.ensemble, member) &&
        has_the_same_classes(&inference.weights, &whole->weights)) ||
       FAIL(&member->error, "it has other examples, outputs or classes than the best trial")) &&
      predict_in_passes(member, &inference.rows, add_outputs, &averaging);
  return ok || FAIL(&session->error, "%s: %s", path, member->error.message);
}

// A narrower number fits where the wider one was.
static void finish(Ensemble *ensemble, int64_t rows, size_t members) {
  for (int i = 0; i < ensemble->entry.output_count; i++) {
    const TfccOutput *output = &ensemble->entry.outputs[i];
    char *values = ensemble->outputs.values[i];
    for (int64_t k = 0; k < tensor_size(&output->tensor) * (output->batched ? rows : 1); k++) {
      double value = 0, narrowed = 0;
      memcpy(&value, values + k * (int64_t)sizeof value, sizeof value);
      if (i >= ensemble->entry.output_count / 2) value = sqrt(value / (double)members);
      element_store(output->tensor.type, &narrowed, 0, value);
      memcpy(values + k * number_size(output->tensor.type), &narrowed,
             (size_t)number_size(output->tensor.type));
    }
  }
}

bool ensemble_predict(Ensemble *ensemble, Session *session, const Inference *inference) {
  const char *folder = invocation_value(&session->invocation, FLAG_ENSEMBLE);
  json_auto_t *record = record_read(folder);
  const json_t *members = json_object_get(json_object_get(record, "study"), "members");
  if (!json_array_size(members))
    return FAIL(&session->error,
                "%s holds no ensemble" REMEDY
                "a study keeps one with --folds, or with at most 100 trials and no --halving",
                folder);
  if (!inference->rows.count) return MISUSE(session, "--ensemble needs a model with inputs");
  AUTO(ensemble_free) Ensemble wide = {0};
  ensemble_describe(
      &wide, &(TfccEntry){.outputs = ensemble->entry.outputs, ensemble->entry.output_count / 2},
      NUMBER_F64);
  if (!outputs_allocate(&ensemble->outputs, &wide.entry, inference->rows.count, &session->error))
    return false;
  console_note(&session->console, "the mean and deviation of the %zu members of %s",
               json_array_size(members), folder);
  for (size_t i = 0; i < json_array_size(members); i++) {
    const char *name = json_string_value(json_array_get(members, i));
    console_progress(&session->console, "predicting", (int64_t)i, (int64_t)json_array_size(members),
                     NULL);
    if (!add_member((Averaging){ensemble, .number = (int)i + 1}, session, inference,
                    path_in(folder, name ? name : "").text))
      return false;
  }
  finish(ensemble, inference->rows.count, json_array_size(members));
  return true;
}
