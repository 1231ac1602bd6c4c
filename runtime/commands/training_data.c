#include "runtime/commands/training_data.h"

#include "runtime/commands/made_up.h"
#include "runtime/support/heap.h"
#include "runtime/training/classes.h"

#include <inttypes.h>
#include <stdlib.h>

// The flags and the train block come before a split that the source brings along.
static const char *choose_validation(Session *session, const char *own) {
  const char *given = invocation_value(&session->invocation, FLAG_VALIDATION_DATA);
  if (!invocation_validates(&session->invocation)) return own;
  if (own && !given)
    console_note(&session->console, "%s is not used; to validate on it, give --validation-split 0",
                 own);
  return given;
}

static Dataset *open_source(Session *session, const char *source, const DatasetOptions *options,
                            Split split) {
  return session->datasets
             ? dataset_cache_open(session->datasets, source, options, split, &session->error)
             : dataset_open(source, options, &session->error);
}

static bool load_other(Session *session, const TrainingData *data, const char *source,
                       Dataset **dataset, Rows *rows) {
  if (!source) return true;
  DatasetOptions options = session_data_options(session, dataset_schema(data->main));
  if (options.schema) options.notes = NULL; // the columns are those that were just printed
  options.weights = WEIGHTS_FROM_A_RUN;
  options.rows.validation_from = options.rows.test_from = NULL;
  *dataset = open_source(session, source, &options, SPLIT_TEST);
  return *dataset && dataset_load(*dataset, SPLIT_TEST, rows, &session->error);
}

static bool load_test(Session *session, TrainingData *data) {
  const char *source = invocation_value(&session->invocation, FLAG_TEST_DATA);
  if (source) return load_other(session, data, source, &data->for_test, &data->test);
  return !dataset_has_test(data->main) ||
         dataset_load(data->main, SPLIT_TEST, &data->test, &session->error);
}

static void warn_of_unseen_classes(const TrainingData *data, Session *session) {
  const TfccProgram *program = session->program;
  bool takes_last = session->invocation.training.validation_split > 0 &&
                    session->invocation.rows.validation_by == BY_LAST;
  for (int i = 0; data->validation.count > 0 && i < signature_at(program, 0).column_count; i++) {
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
                 takes_last ? "; a validation split takes the last rows, so shuffle a file "
                              "that is sorted by class, or give --validation-by stratified"
                            : "");
  }
}

static bool lacks_last_layer(const Variables *weights) {
  for (int i = weights ? weights->program->variable_count - 1 : -1; i >= 0; i--)
    if (weights->program->variables[i].role == ROLE_PARAMETER) return !weights->values[i];
  return false;
}

static Dataset *open_main(Session *session, const ChosenWeights *first) {
  const TfccTraining *training = &session->invocation.training;
  DatasetOptions options = session_data_options(session, first->schema);
  options.is_fine_tuning = first->schema != NULL;
  options.has_new_outputs = lacks_last_layer(first->values);
  options.splits_rows = training->validation_split > 0 || session->invocation.folds;
  if (!session_makes_up_rows(session, training->data))
    return open_source(session, training->data, &options, SPLIT_TRAIN);
  session->engine.settings[SETTING_SEED].i32 = (int32_t)(uint32_t)training->seed;
  return engine_initialize(&session->engine, first->values, &session->error)
             ? made_up_open(session, &options)
             : NULL;
}

bool training_data_load(TrainingData *data, Session *session, const ChosenWeights *first) {
  const TfccTraining *training = &session->invocation.training;
  Error *error = &session->error;
  data->main = open_main(session, first);
  if (!data->main || !dataset_load(data->main, SPLIT_TRAIN, &data->all, error) ||
      !dataset_hold_out(data->main, training->validation_split, session->invocation.rows.folds.seed,
                        &data->train, &data->validation, error))
    return false;
  AUTO_FREE char *own_validation = source_validation(training->data);
  if (!load_other(session, data, choose_validation(session, own_validation), &data->for_validation,
                  &data->validation))
    return false;
  if (session->only_trains) return true;
  if (!session->datasets && !load_test(session, data)) return false;
  warn_of_unseen_classes(data, session);
  return dataset_fingerprint(data->main, SPLIT_TRAIN, &data->fingerprint, error) &&
         (!data->for_validation || dataset_fingerprint(data->for_validation, SPLIT_TEST,
                                                       &data->validation_fingerprint, error));
}

void training_data_close(TrainingData *data) {
  dataset_close(data->for_test);
  dataset_close(data->for_validation);
  dataset_close(data->main);
}
