#include "runtime/commands/training_data.h"

#include "runtime/support/heap.h"
#include "runtime/training/classes.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

// As Keras does: the last rows, before any shuffling.
static bool hold_out(TrainingData *data, Session *session, double share) {
  const TfccProgram *program = session->program;
  int64_t count = data->all.count, kept = (int64_t)floor((double)count * (1 - share));
  if (kept == 0 || kept == count)
    return FAIL(&session->error, "a validation split of %g of %" PRId64 " row%s leaves none for %s",
                share, count, plural(count), kept ? "validation" : "training");
  data->held_out = heap_zeroed((size_t)program->column_count, sizeof *data->held_out);
  for (int i = 0; i < program->column_count; i++)
    data->held_out[i] =
        (const char *)data->all.columns[i] + kept * tensor_bytes(&program->columns[i].tensor);
  data->train.count = kept;
  data->validation = (Rows){count - kept, data->held_out};
  return true;
}

static bool load_other(Session *session, const TrainingData *data, int flag, Dataset **dataset,
                       Rows *rows) {
  const char *source = invocation_value(&session->invocation, flag);
  if (!source) return true;
  DatasetOptions options = session_data_options(session, dataset_schema(data->main));
  if (options.schema) options.notes = NULL; // the columns are those that were just printed
  *dataset = dataset_open(source, &options, &session->error);
  return *dataset && dataset_load(*dataset, SPLIT_TEST, rows, &session->error);
}

static void warn_of_unseen_classes(const TrainingData *data, Session *session) {
  const TfccProgram *program = session->program;
  for (int i = 0; data->validation.count > 0 && i < program->column_count; i++) {
    UnseenClasses unseen = classes_unseen(&program->columns[i], i, &data->train, &data->validation);
    if (unseen.count == 0) continue;
    HeapText text;
    FILE *out = heap_text_begin(&text);
    for (int k = 0; k < unseen.count && k < UNSEEN_CLASSES_NAMED; k++) {
      const char *name = dataset_class_name(data->main, unseen.first[k]);
      fprintf(out, "%s%s", k ? ", " : "", name ? name : "");
      if (!name) fprintf(out, "%" PRId64, unseen.first[k]);
    }
    if (unseen.count > UNSEEN_CLASSES_NAMED) fputs(", ...", out);
    AUTO_FREE char *names = heap_text_end(&text);
    console_note(&session->console,
                 "warning: the validation rows hold %" PRId64
                 " class%s that training never sees (%s)%s",
                 unseen.count, unseen.count == 1 ? "" : "es", names,
                 data->held_out ? "; a validation split takes the last rows, so shuffle a file "
                                  "that is sorted by class"
                                : "");
  }
}

static bool lacks_last_layer(const Variables *weights) {
  for (int i = weights ? weights->program->variable_count - 1 : -1; i >= 0; i--)
    if (weights->program->variables[i].role == ROLE_PARAMETER) return !weights->values[i];
  return false;
}

bool training_data_load(TrainingData *data, Session *session, const ChosenWeights *first) {
  const TfccTraining *training = &session->invocation.training;
  Error *error = &session->error;
  DatasetOptions options = session_data_options(session, first->schema);
  options.is_fine_tuning = first->schema != NULL;
  options.has_new_outputs = lacks_last_layer(first->values);
  data->main = dataset_open(training->data, &options, error);
  if (!data->main || !dataset_load(data->main, SPLIT_TRAIN, &data->all, error)) return false;
  data->train = data->all;
  if (training->validation_split > 0 && !hold_out(data, session, training->validation_split))
    return false;
  if (!load_other(session, data, FLAG_VALIDATION_DATA, &data->for_validation, &data->validation) ||
      !load_other(session, data, FLAG_TEST_DATA, &data->for_test, &data->test))
    return false;
  if (!data->for_test && dataset_has_test(data->main) &&
      !dataset_load(data->main, SPLIT_TEST, &data->test, error))
    return false;
  warn_of_unseen_classes(data, session);
  return true;
}

void training_data_close(TrainingData *data) {
  dataset_close(data->for_test);
  dataset_close(data->for_validation);
  dataset_close(data->main);
  free((void *)data->held_out);
}
