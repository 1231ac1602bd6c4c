#include "runtime/commands/commands.h"
#include "runtime/commands/destination.h"
#include "runtime/commands/ensemble.h"
#include "runtime/data/predictions/predictions.h"
#include "runtime/formats/inputs.h"
#include "runtime/report/values.h"
#include "runtime/support/clock.h"
#include "runtime/training/stop.h"

#include <inttypes.h>

typedef struct {
  Session *session;
  const TfccEntry *entry;
  const char *path;  // --to, or NULL
  Predictions *file; // NULL if the outputs are printed as JSON or as a result, or on another rank
  int64_t rows;
  Outputs outputs; // of a model without inputs
  Ensemble ensemble;
  Captions captions;
} Predictor;

static void print_events(const Predictor *predictor, void *const *outputs, int64_t first,
                         int64_t count) {
  Session *session = predictor->session;
  TfccEntry means = *predictor->entry;
  means.output_count /= session->outputs ? 2 : 1;
  for (int64_t row = 0; !session->console.silent && row < count; row++) {
    json_t *event = json_pack(
        "{ss sI so so*}", "event", "prediction", "row", (json_int_t)first + row + 1, "output",
        values_to_json(&means, outputs, row), "stddev",
        session->outputs ? values_to_json(&means, outputs + means.output_count, row) : NULL);
    captions_add_to_json(&predictor->captions, first + row, event);
    console_event(&session->console, event);
  }
}

static bool goes_to_host(const Predictor *predictor) {
  return predictor->session->host && !predictor->path;
}

static bool give_to_host(const Predictor *predictor, void *const *outputs, int64_t first,
                         int64_t count) {
  Session *session = predictor->session;
  return session->host->take_outputs(session->host, predictor->entry, predictor->rows, outputs,
                                     (TfccRange){first, first + count}, &session->error);
}

static bool deliver_rows(void *context, void *const *outputs, int64_t first, int64_t count) {
  const Predictor *predictor = context;
  Session *session = predictor->session;
  // Rows on standard output cannot be taken back.
  bool is_held_back = predictor->path || session->host;
  bool can_wait = is_held_back && first + count < predictor->rows;
  if (!(can_wait ? inputs_poll : inputs_check)(&session->error) ||
      (predictor->file && !predictions_add(predictor->file, outputs, count, &session->error)))
    return false;
  if (goes_to_host(predictor) && !give_to_host(predictor, outputs, first, count)) return false;
  if (!is_held_back && !predictor->file) print_events(predictor, outputs, first, count);
  if (!is_held_back) return true;
  Stopper stopper = {0};
  if (stop_is_due(&stopper, &session->ranks, 0))
    return FAIL(&session->error, "stopped by %s, so %s was not written", stop_reason(&stopper),
                predictor->path ? predictor->path : "the result");
  console_progress(&session->console, "predicting", first + count, predictor->rows, NULL);
  return true;
}

static bool predict_rows(Predictor *predictor, const Rows *rows) {
  predictor->rows = rows->count;
  return predictor->session->outputs
             ? deliver_rows(predictor, predictor->ensemble.outputs.values, 0, rows->count)
             : predict_in_passes(predictor->session, rows, deliver_rows, predictor);
}

// A model without inputs.
static bool compute_result(Predictor *predictor) {
  Session *session = predictor->session;
  const TfccEntry *entry = predictor->entry;
  if (!outputs_allocate(&predictor->outputs, entry, 1, &session->error)) return false;
  Pass pass = {session_entry(session, ENTRY_PREDICT), .outputs = predictor->outputs.values};
  Rows one = {.count = 1};
  if (outputs_row_bytes(entry))
    pass = (Pass){pass.entry, &one, .end = 1, .batch_size = 1, .outputs = pass.outputs};
  if (!engine_pass(&session->engine, pass, &session->error)) return false;
  void *const *values = predictor->outputs.values;
  if (predictor->file) return predictions_add(predictor->file, values, 1, &session->error);
  predictor->rows = 1;
  if (goes_to_host(predictor)) return give_to_host(predictor, values, 0, 1);
  if (session->console.json)
    console_event(&session->console, json_pack("{ss so}", "event", "result", "value",
                                               values_to_json(entry, values, 0)));
  else if (!session->console.silent)
    values_print(stdout, entry, values);
  return true;
}

static bool predict(Predictor *predictor, const Inference *inference) {
  Session *session = predictor->session;
  bool has_rows = inference->rows.count > 0;
  int64_t rows = has_rows ? inference->rows.count : 1;
  bool to_table = has_rows && !session->console.json && !session->host;
  if (!inference->dataset && !destination_check(session, NULL)) return false;
  if (inference->dataset &&
      !dataset_caption(inference->dataset, session->invocation.split, &inference->rows,
                       &predictor->captions, &session->error))
    return false;
  if (session->outputs && !ensemble_predict(&predictor->ensemble, session, inference)) return false;
  if (predictor->path) stop_catch_signals(); // so that no half-written file stays behind
  if ((predictor->path || to_table) && !session->console.silent) {
    bool is_first = !session->invocation.model; // only its outputs are known to be the targets
    int target = is_first ? first_direct_target(session->program) : -1;
    PredictionRequest request = {predictor->path,
                                 predictor->entry,
                                 rows,
                                 is_first ? inference->weights.schema : NULL,
                                 &predictor->captions,
                                 target < 0 ? NULL : &session->program->columns[target],
                                 session->outputs != NULL};
    predictor->file = predictions_open(request, &session->error);
    if (!predictor->file) return false;
  }
  double start = seconds_now();
  if (has_rows ? !predict_rows(predictor, &inference->rows) : !compute_result(predictor)) {
    predictions_abandon(predictor->file);
    return false;
  }
  if (predictor->file && !predictions_commit(predictor->file, &session->error)) return false;
  if (predictor->path)
    console_note(&session->console, "wrote %" PRId64 " row%s to %s%s", rows, plural(rows),
                 predictor->path,
                 predictor->entry->output_count > 1 && ends_with(predictor->path, ".npy")
                     ? ", with _1, _2 and so on in the name for each output"
                     : "");
  if (has_rows)
    console_event(&session->console,
                  json_pack("{ss sI so so}", "event", "predict", "rows", (json_int_t)rows, "to",
                            json_text(predictor->path), "seconds",
                            json_float((float)(seconds_now() - start))));
  return true;
}

ExitStatus command_predict(Session *session) {
  Predictor predictor = {.session = session,
                         .entry = entry_at(session->program, session_entry(session, ENTRY_PREDICT)),
                         .path = invocation_value(&session->invocation, FLAG_TO)};
  if (invocation_has(&session->invocation, FLAG_ENSEMBLE)) {
    ensemble_describe(&predictor.ensemble, predictor.entry, real_type(session->program));
    session->outputs = predictor.entry = &predictor.ensemble.entry;
  }
  AUTO(inference_close) Inference inference = {0};
  bool ok = inference_open(&inference, session, ENTRY_PREDICT) && predict(&predictor, &inference);
  outputs_free(&predictor.outputs);
  ensemble_free(&predictor.ensemble);
  session->outputs = NULL;
  captions_free(&predictor.captions);
  return session_status(session, ok);
}
