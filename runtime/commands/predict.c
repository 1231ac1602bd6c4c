#include "runtime/commands/commands.h"
#include "runtime/commands/destination.h"
#include "runtime/commands/inference.h"
#include "runtime/data/predictions/predictions.h"
#include "runtime/formats/inputs.h"
#include "runtime/report/values.h"
#include "runtime/support/clock.h"
#include "runtime/training/stop.h"

#include <inttypes.h>

enum { OUTPUT_BYTES_IN_A_PASS = 4 << 20 };

typedef struct {
  Session *session;
  const TfccEntry *entry;
  const char *path;  // --to, or NULL
  Predictions *file; // NULL if the outputs are printed as JSON or as a result, or on another rank
  Outputs outputs;
  Captions captions;
} Predictor;

static bool deliver_rows(const Predictor *predictor, int64_t first, int64_t count) {
  Session *session = predictor->session;
  if (predictor->file)
    return predictions_add(predictor->file, predictor->outputs.values, count, &session->error);
  for (int64_t row = 0; !session->console.silent && row < count; row++) {
    json_t *event =
        json_pack("{ss sI so}", "event", "prediction", "row", (json_int_t)first + row + 1, "output",
                  values_to_json(predictor->entry, predictor->outputs.values, row));
    captions_add_to_json(&predictor->captions, first + row, event);
    console_event(&session->console, event);
  }
  return true;
}

static bool predict_rows(Predictor *predictor, const Rows *rows) {
  Session *session = predictor->session;
  Engine *engine = &session->engine;
  Sweep sweep = sweep_from(engine, session_entry(session, ENTRY_PREDICT), rows,
                           session->invocation.training.batch_size, 0);
  Pass *pass = &sweep.pass;
  int64_t batches =
      OUTPUT_BYTES_IN_A_PASS / (outputs_row_bytes(predictor->entry) + 1) / pass->batch_size;
  int64_t most = (batches + 1) * pass->batch_size;
  if (!outputs_allocate(&predictor->outputs, predictor->entry, most, &session->error)) return false;
  pass->outputs = predictor->outputs.values;
  Stopper stopper = {0};
  while (pass->end < rows->count) {
    int64_t end = rows->count - pass->end < most ? rows->count : pass->end + most;
    if (!engine_advance(engine, &sweep, end, &session->error)) return false;
    // Rows on standard output cannot be taken back.
    bool can_wait = predictor->path && pass->end < rows->count;
    if (!(can_wait ? inputs_poll : inputs_check)(&session->error)) return false;
    if (!deliver_rows(predictor, pass->first, pass->end - pass->first)) return false;
    if (!predictor->path) continue;
    if (stop_is_due(&stopper, engine->ranks, 0))
      return FAIL(&session->error, "stopped by %s, so %s was not written", stop_reason(&stopper),
                  predictor->path);
    console_progress(&session->console, "predicting", pass->end, rows->count, NULL);
  }
  return true;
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
  bool to_table = has_rows && !session->console.json;
  if (!inference->dataset && !destination_check(session, NULL)) return false;
  if (inference->dataset &&
      !dataset_caption(inference->dataset, session->invocation.split, &inference->rows,
                       &predictor->captions, &session->error))
    return false;
  if (predictor->path) stop_catch_signals(); // so that no half-written file stays behind
  if ((predictor->path || to_table) && !session->console.silent) {
    bool is_first = !session->invocation.model; // only its outputs are known to be the targets
    int target = is_first ? first_direct_target(session->program) : -1;
    PredictionRequest request = {predictor->path,
                                 predictor->entry,
                                 rows,
                                 is_first ? inference->weights.schema : NULL,
                                 &predictor->captions,
                                 target < 0 ? NULL : &session->program->columns[target]};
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
  AUTO(inference_close) Inference inference = {0};
  bool ok = inference_open(&inference, session, ENTRY_PREDICT) && predict(&predictor, &inference);
  outputs_free(&predictor.outputs);
  captions_free(&predictor.captions);
  return session_status(session, ok);
}
