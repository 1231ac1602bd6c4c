#include "runtime/commands/inference.h"

#include "runtime/commands/destination.h"
#include "runtime/commands/made_up.h"
#include "runtime/data/predictions/predictions.h"
#include "runtime/engine/footprint.h"

enum { OUTPUT_BYTES_IN_A_PASS = 4 << 20 };

// The flags come first, then the data of the run that the weights are from, then the train block.
static const char *choose_source(const Invocation *invocation, const json_t *record) {
  const json_t *settings = json_object_get(record, "settings");
  bool for_test = invocation->split == SPLIT_TEST;
  const char *sources[] = {
      for_test ? invocation_value(invocation, FLAG_TEST_DATA) : NULL,
      invocation_value(invocation, FLAG_DATA),
      for_test ? json_string_value(json_object_get(settings, "test_data")) : NULL,
      json_string_value(json_object_get(settings, "data")),
  };
  for (size_t i = 0; i < sizeof sources / sizeof *sources; i++)
    if (sources[i]) return sources[i];
  return invocation->training.data;
}

static bool load_rows(Inference *inference, Session *session, bool only_predicts) {
  const Invocation *invocation = &session->invocation;
  const Inference *like = inference->like;
  const char *source = inference->source =
      like ? like->source : choose_source(invocation, inference->weights.record);
  if (like && is_same_text(like->weights.schema, inference->weights.schema) &&
      columns_agree(like->program->columns, session->program->columns,
                    session->program->column_count)) {
    inference->rows = like->rows;
    return true;
  }
  bool makes_up = session_makes_up_rows(session, source);
  if (!source && !makes_up)
    return MISUSE(session, "the model needs rows" REMEDY "give --data SOURCE");
  if (!destination_check(session, source)) return false;
  DatasetOptions options = session_data_options(session, inference->weights.schema);
  options.without_targets = only_predicts;
  options.wants_times = predictions_take_grids(invocation_value(invocation, FLAG_TO));
  options.weights = inference->weights.provenance ? WEIGHTS_FROM_A_RUN
                    : inference->weights.values   ? WEIGHTS_FROM_ELSEWHERE
                                                  : WEIGHTS_NONE;
  if (makes_up && !weights_install(session, &inference->weights)) return false;
  inference->dataset =
      makes_up ? made_up_open(session, &options) : dataset_open(source, &options, &session->error);
  if (!inference->dataset ||
      !dataset_load(inference->dataset, invocation->split, &inference->rows, &session->error))
    return false;
  inference->split = !dataset_has_test(inference->dataset) ? dataset_place(inference->dataset)
                     : invocation->split == SPLIT_TEST     ? "test"
                                                           : "train";
  Rows *rows = &inference->rows;
  if (invocation->limit < rows->count) rows->count = invocation->limit;
  rows->place_count = rows_place(rows, rows->count - 1) + 1;
  return true;
}

// A further model without inputs may still draw something else for each example.
static int64_t count_samples(const Session *session, int entry) {
  const Invocation *invocation = &session->invocation;
  bool draws = outputs_row_bytes(entry_at(session->program, entry)) > 0;
  return draws ? smaller(invocation->examples, invocation->limit) : 0;
}

bool inference_open(Inference *inference, Session *session, const char *name) {
  inference->program = session->program;
  int entry = session_entry(session, name);
  bool only_predicts = strcmp(name, ENTRY_PREDICT) == 0;
  bool takes_rows = signature_at(session->program, session->invocation.model).column_count > 0 ||
                    (invocation_has(&session->invocation, FLAG_DATA) && !session->invocation.model);
  if (!takes_rows) inference->rows.count = count_samples(session, entry);
  if (!weights_choose_trained(session, only_predicts ? USE_TO_PREDICT : USE_TO_EVALUATE,
                              &inference->weights) ||
      !session_start_engine(session, entry) ||
      (takes_rows && !load_rows(inference, session, only_predicts)) ||
      !footprint_check(&session->engine, entry, session->invocation.training.batch_size,
                       inference->rows.count, 0, &session->error) ||
      !weights_install(session, &inference->weights))
    return false;
  variables_release(inference->weights.values);
  inference->weights.values = NULL;
  session_announce(session, invocation_value(&session->invocation, FLAG_OUT));
  return true;
}

void inference_close(Inference *inference) {
  dataset_close(inference->dataset);
  chosen_weights_free(&inference->weights);
}

bool predict_in_passes(Session *session, const Rows *rows, OutputsTaker *take, void *context) {
  Engine *engine = &session->engine;
  Sweep sweep = sweep_from(engine, session_entry(session, ENTRY_PREDICT), rows,
                           session->invocation.training.batch_size, 0);
  Pass *pass = &sweep.pass;
  const TfccEntry *entry = entry_at(session->program, pass->entry);
  int64_t batches = OUTPUT_BYTES_IN_A_PASS / (outputs_row_bytes(entry) + 1) / pass->batch_size;
  int64_t most = (batches + 1) * pass->batch_size;
  AUTO(outputs_free) Outputs outputs = {0};
  if (!outputs_allocate(&outputs, entry, most, &session->error)) return false;
  pass->outputs = outputs.values;
  while (pass->end < rows->count)
    if (!engine_advance(engine, &sweep, smaller(pass->end + most, rows->count), &session->error) ||
        !take(context, outputs.values, pass->first, pass->end - pass->first))
      return false;
  return true;
}
