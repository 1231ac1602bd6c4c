#include "runtime/training/measure.h"

#include "runtime/formats/inputs.h"

static bool measure_totals(const Measurer *measurer, int entry, const Rows *rows, const char *label,
                           Error *error) {
  Engine *engine = measurer->engine;
  if (!engine_clear_totals(engine, error)) return false;
  Sweep sweep = sweep_from(engine, entry, rows, measurer->batch_size, 0);
  while (engine_advance(engine, &sweep, rows->count, error) && inputs_poll(error)) {
    if (sweep.pass.end == rows->count) return true;
    if (measurer->stopper && stop_is_due(measurer->stopper, engine->ranks, engine->pass_seconds))
      return true;
    console_progress(measurer->console, label, sweep.pass.end, rows->count, NULL);
  }
  return false;
}

static bool has_all_weights(const Variables *weights) {
  for (int i = 0; i < weights->program->variable_count; i++)
    if (is_weight(&weights->program->variables[i]) && !weights->values[i]) return false;
  return true;
}

bool measure_preparations(const Measurer *measurer, const Rows *rows, const Variables *weights,
                          Error *error) {
  Engine *engine = measurer->engine;
  if (weights && has_all_weights(weights)) return true;
  for (int entry = 0; entry < engine->program->entry_count; entry++) {
    if (!entry_has(engine->program, entry, ENTRY_IS_PREPARATION)) continue;
    if (!measure_totals(measurer, entry, rows, "preparing", error) ||
        (weights && !variables_store(weights, ONLY_WEIGHTS, engine->device, error)))
      return false;
    if (measurer->stopper && measurer->stopper->reason) break;
  }
  return true;
}

bool measure_metrics(const Measurer *measurer, const Rows *rows, const char *label, Error *error) {
  return measure_totals(measurer, engine_entry(measurer->engine, ENTRY_EVALUATE), rows, label,
                        error) &&
         engine_report(measurer->engine, error);
}

bool measure_result(const Measurer *measurer, const Rows *rows, const char *label, Error *error) {
  return measure_metrics(measurer, rows, label, error) && inputs_check(error);
}

bool measure_pictures(Engine *engine, const Rows *rows, Error *error) {
  int entry = entry_index(engine->program, ENTRY_SHOW);
  if (entry < 0) return true;
  Sweep sweep = sweep_from(engine, entry, rows, 1, 0);
  return engine_advance(engine, &sweep, 1, error);
}
