#include "runtime/commands/session.h"

#include "runtime/cluster/scheduler.h"
#include "runtime/commands/hardware.h"
#include "runtime/support/heap.h"
#include "runtime/support/parallel.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

bool session_open_engine(Session *session, Engine *engine, Device *device) {
  device->ranks = &session->ranks;
  if (!engine_open(engine, session->program, device, &session->ranks, &session->error))
    return false;
  for (int i = 0; i < session->program->option_count; i++)
    engine->settings[SETTING_FIRST_OPTION + i].real = session->invocation.options[i];
  engine->settings[SETTING_SEED].i32 = (int32_t)(uint32_t)session->invocation.training.seed;
  engine->model = session->invocation.model;
  const char *failed = NULL;
  if (!engine_check_options(engine, &failed, &session->error)) return false;
  return !failed || MISUSE(session, "the model does not take these options: %s", failed);
}

bool session_start_engine(Session *session, int entry) {
  int threads = session->invocation.threads;
  parallel_set_threads(threads ? threads : session->ranks.cores);
  Device *device = hardware_open(session, entry);
  return device && session_open_engine(session, &session->engine, device);
}

int session_entry(const Session *session, const char *name) {
  const TfccProgram *program = session->program;
  return entry_behind(program, signature_at(program, session->invocation.model).prefix, name);
}

double session_deadline(const Session *session, double bytes) {
  double limit = session->invocation.time_limit;
  if (session->ranks.rank == 0) limit = fmin(limit, scheduler_time_limit(session->started));
  if (isinf(limit)) return limit;
  double to_save = 30 + bytes / 25e6;
  return session->started + limit - fmin(to_save, limit / 10);
}

void session_announce(Session *session, const char *out) {
  session_announce_on(session, session->engine.device, out);
}

void session_announce_on(Session *session, const Device *device, const char *out) {
  console_event(&session->console,
                json_pack("{ss ss si si so so}", "event", "start", "device", device->kind,
                          "threads", device->threads, "ranks", session->ranks.count, "out",
                          json_text(out), "hardware", json_text(device->description)));
}

void session_note_stop(Session *session, const char *reason, const char *point,
                       const char *command) {
  console_note(&session->console, "stopped by %s after %s, and saved; to go on, %s%s", reason,
               point,
               session->host ? "make the same call again" : "run: ", session->host ? "" : command);
}

DatasetOptions session_data_options(const Session *session, const char *schema) {
  const Invocation *invocation = &session->invocation;
  TfccSignature model = signature_at(session->program, invocation->model);
  return (DatasetOptions){.columns = session->program->columns + model.first_column,
                          .column_count = model.column_count,
                          .target = invocation_value(invocation, FLAG_TARGET),
                          .features = invocation_value(invocation, FLAG_FEATURES),
                          .header = invocation->header,
                          .decimal = invocation->decimal,
                          .keep = invocation_value(invocation, FLAG_KEEP),
                          .rows = invocation->rows,
                          .is_short_lived = session->datasets != NULL,
                          .memory_sharers = session->ranks.local_count,
                          .schema = schema,
                          .lent = session->host ? session->host->sources : NULL,
                          .notes = console_notes(&session->console)};
}

json_t *session_show_evaluation(Session *session, const char *split, int64_t rows, double seconds) {
  const TfccEntry *report = engine_report_entry(&session->engine);
  json_t *event = json_pack("{ss}", "event", "evaluate");
  HeapText line;
  fputs(split, heap_text_begin(&line));
  for (int i = 0; i < report->output_count; i++) {
    const char *name = report->outputs[i].tensor.name;
    if (strcmp(name, LEARNING_RATE) == 0) continue;
    double value = session->engine.report[i];
    fprintf(line.stream, "  %s %s", name, figure_of_metric(value).text);
    if (!json_object_get(event, name))
      json_object_set_new(event, name, json_real_in(real_type(session->program), value));
  }
  json_object_set_new(event, "rows", json_integer(rows));
  json_object_set_new(event, "seconds", json_float((float)seconds));
  console_event(&session->console, json_incref(event));
  AUTO_FREE char *text = heap_text_end(&line);
  console_result(&session->console, "%s  %" PRId64 " row%s", text, rows, plural(rows));
  return event;
}
