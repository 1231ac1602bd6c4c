#include "runtime/commands/commands.h"
#include "runtime/commands/inference.h"
#include "runtime/support/clock.h"
#include "runtime/training/measure.h"

static bool evaluate(Session *session, const Inference *inference) {
  Stopper stopper = {0};
  Measurer measurer = {&session->engine, &session->console, session->host ? &stopper : NULL,
                       session->invocation.training.batch_size};
  double start = seconds_now();
  if (!measure_result(&measurer, &inference->rows, "evaluating", &session->error)) return false;
  if (stopper.reason) return FAIL(&session->error, "stopped by %s", stop_reason(&stopper));
  json_decref(session_show_evaluation(session, inference->split, inference->rows.count,
                                      seconds_now() - start));
  return true;
}

ExitStatus command_evaluate(Session *session) {
  AUTO(inference_close) Inference inference = {0};
  bool ok = inference_open(&inference, session, ENTRY_EVALUATE) && evaluate(session, &inference);
  return session_status(session, ok);
}
