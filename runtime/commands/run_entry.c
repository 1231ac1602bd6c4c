#include "runtime/commands/run_entry.h"

#include "runtime/cluster/scheduler.h"
#include "runtime/commands/run_search.h"
#include "runtime/formats/digest.h"
#include "runtime/formats/file.h"
#include "runtime/run/definition.h"
#include "runtime/run/lock.h"
#include "runtime/support/heap.h"
#include "runtime/training/stop.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

const char *const DEVICE_NAMES[] = {"auto", "cpu", "gpu"};

// A script that is run again with fewer epochs has asked for no folder, so none may refuse it.
static void avoid_longer_run(Run *run, int64_t epochs) {
  json_auto_t *record = record_read(run->folder);
  if (json_integer_at(json_object_get(record, "settings"), "epochs") <= epochs ||
      json_integer_at(record, "epochs_done") < epochs)
    return;
  AUTO_FREE char *longer = run->folder;
  run->folder = heap_format("%s-%" PRId64 "-epochs", longer, epochs);
}

void run_define(Run *run, const Session *session, const StageData *data,
                const ChosenWeights *first) {
  const Invocation *invocation = &session->invocation;
  *run = (Run){.program = session->program,
               .schema = dataset_schema(data->of_stage[data->stages.count - 1]->main),
               .started = session->started};
  run->definition = definition_create(&(RunFacts){
      .program = session->program,
      .stages = data->stages,
      .options = invocation->options,
      .weights = first->values,
      .origin = &first->origin,
      .precision = invocation->precision,
  });
  const char *out = invocation_value(invocation, FLAG_OUT);
  int ranks = session->ranks.count * (invocation->gpus ? invocation->gpus : 1);
  run->folder = out ? heap_format("%s", out)
                    : definition_folder(run->definition, session->program->name,
                                        DEVICE_NAMES[invocation->device], ranks);
  if (session->host && !out) avoid_longer_run(run, invocation->training.epochs);
}

// ---- The writer ----

typedef struct {
  Console *console;
  bool has_said;
} Wait;

static bool keep_waiting(void *context, const char *host) {
  Wait *wait = context;
  if (!wait->has_said)
    console_note(wait->console, "waiting up to two minutes to see if the run's writer on %s lives",
                 host);
  wait->has_said = true;
  return !stop_is_signalled();
}

// If --weights names the run's folder or a file in it, it comes to name what --restart set aside.
static void follow_weights(RunEntry *entry, Invocation *invocation, const char *folder) {
  const char *weights = invocation_value(invocation, FLAG_WEIGHTS);
  int number = folder_last_set_aside(folder);
  if (!weights || !number) return;
  bool is_folder = is_same_file(weights, folder);
  if (!is_folder && !is_same_file(path_parent(weights).text, folder)) return;
  Path moved =
      path_in(folder_previous(folder, number).text, is_folder ? WEIGHTS_FILE : basename(weights));
  if (access(moved.text, F_OK) != 0) return;
  entry->moved_weights = heap_format("%s", moved.text);
  for (int i = 0; i < invocation->given_count; i++)
    if (invocation->given[i].id == FLAG_WEIGHTS) invocation->given[i].value = entry->moved_weights;
}

// A job that is requeued has restarted the run already.
static bool has_restarted(const char *folder) {
  json_auto_t *record = record_read(folder);
  return scheduler_has_requeued(record ? json_text_at(record, "job") : NULL,
                                record_is_finished(record));
}

void run_find_first_weights(RunEntry *entry, Invocation *invocation) {
  const char *out = invocation_value(invocation, FLAG_OUT);
  if (out && invocation_has(invocation, FLAG_RESTART) && has_restarted(out))
    follow_weights(entry, invocation, out);
}

static bool restart(RunEntry *entry, Session *session) {
  const char *folder = entry->run.folder;
  int number = 0;
  if (!folder_set_aside(folder, &number, &session->error)) return false;
  if (number == 0) return true;
  console_note(&session->console, "moved the earlier run to %s",
               folder_previous(folder, number).text);
  follow_weights(entry, &session->invocation, folder);
  return true;
}

bool run_become_writer(RunEntry *entry, Session *session) {
  Run *run = &entry->run;
  Wait wait = {&session->console, false};
  if (!folder_create(run->folder, &session->error)) return false;
  run->lock = lock_acquire(run->folder, keep_waiting, &wait, &session->error);
  if (!run->lock) return false;
  folder_remove_leftovers(run->folder);
  return !invocation_has(&session->invocation, FLAG_RESTART) || has_restarted(run->folder) ||
         restart(entry, session);
}

// ---- What is there ----

static bool check_epochs(const RunEntry *entry, Session *session) {
  const Progress *progress = &entry->snapshot.progress;
  int64_t begun = progress->epoch - progress->first_epoch + (progress->row > 0);
  int64_t wanted = session->invocation.epochs[progress->stage];
  return begun <= wanted ||
         FAIL(&session->error,
              "the run in %s has reached epoch %" PRId64
              "%s, so it cannot end after %" PRId64 REMEDY "give at least --epochs %" PRId64
              ", another --out, or --restart",
              entry->run.folder, begun, progress->stage ? " of its last stage" : "", wanted, begun);
}

bool run_check_ranks_agree(const Run *run, int64_t progress, Session *session) {
  if (session->ranks.count == 1) return true;
  AUTO_FREE char *definition = json_dumps(run->definition, JSON_COMPACT);
  uint64_t mine = digest((uint64_t)progress, definition, strlen(definition));
  uint64_t first = mine;
  ranks_broadcast(&session->ranks, &first, sizeof first);
  return ranks_maximum(&session->ranks, first != mine) == 0 ||
         FAIL(&session->error,
              "the ranks see different data or checkpoints" REMEDY
              "the data and %s must be on a file system that all nodes share",
              run->folder);
}

static json_t *describe_settings(const Session *session) {
  const Invocation *invocation = &session->invocation;
  AUTO_FREE char *stages =
      invocation->training.name ? epochs_text(session->program, invocation->epochs) : NULL;
  return json_pack("{so so so sI ss* ss}", "data", json_text(invocation->training.data),
                   "validation_data", json_text(invocation_value(invocation, FLAG_VALIDATION_DATA)),
                   "test_data", json_text(invocation_value(invocation, FLAG_TEST_DATA)), "epochs",
                   (json_int_t)invocation->training.epochs, "stages", stages, "device",
                   DEVICE_NAMES[invocation->device]);
}

static json_t *time_now(void) {
  time_t now = time(NULL);
  struct tm utc;
  char text[32] = "";
  strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));
  return json_string(text);
}

json_t *run_describe(const RunEntry *entry, const Session *session) {
  const TfccProgram *program = session->program;
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, sizeof host - 1);
  json_t *record = json_pack("{si so ss}", "format", RECORD_VERSION, "name",
                             json_text(program->name), "tfcc", program->version);
  json_object_set_new(record, "command", json_text(entry->command));
  char directory[PATH_MAX]; // to which the paths of the data are relative
  json_object_set_new(record, "directory", json_text(getcwd(directory, sizeof directory)));
  json_object_set_new(record, "settings", describe_settings(session));
  json_object_set(record, "definition", entry->run.definition);
  json_object_set_new(record, "defines", provenance_defines(program));
  if (entry->run.schema)
    json_object_set_new(record, "schema", json_loads(entry->run.schema, 0, NULL));
  if (program->weights) json_object_set_new(record, "built_in", built_in_digest(program));
  json_object_set_new(record, "job_started", time_now());
  json_object_set_new(record, "host", json_text(host));
  json_object_set_new(record, "hardware", json_text(session->engine.device->description));
  json_object_set_new(record, "ranks", json_integer(session->ranks.count));
  json_object_set_new(record, "job", json_text(scheduler_job()));
  json_object_set_new(record, "source", json_text(program->source));
  return record;
}

// The same values may come with other names of columns or classes, which the weights must follow.
static bool brings_other_names(const Run *run, const json_t *record) {
  json_auto_t *schema = run->schema ? json_loads(run->schema, 0, NULL) : NULL;
  const json_t *recorded = json_object_get(record, "schema");
  return (schema || recorded) && !json_equal(schema, recorded);
}

// A run that has nothing left to do keeps the record of the job that did the work.
static void take_over_record(RunEntry *entry, const Session *session, RunStages stages,
                             const History *history) {
  Run *run = &entry->run;
  const Progress *progress = &entry->snapshot.progress;
  json_auto_t *before = entry->snapshot.current ? record_read(run->folder) : NULL;
  run->seconds_before = json_number_value(json_object_get(before, "seconds"));
  entry->was_finished = record_is_finished(before) &&
                        json_integer_at(before, "steps_done") == progress->step &&
                        !epochs_left(progress, stages) && folder_holds(run->folder, WEIGHTS_FILE) &&
                        folder_holds(run->folder, HISTORY_FILE) && !brings_other_names(run, before);
  run->record = entry->was_finished ? json_incref(before) : run_describe(entry, session);
  run_note_progress(run, progress, history);
}

bool run_enter(RunEntry *entry, Session *session, const StageData *data, const ChosenWeights *first,
               History *history) {
  run_define(&entry->run, session, data, first);
  if (session->ranks.rank == 0 && !run_become_writer(entry, session)) return false;
  entry->command = invocation_command(&session->invocation);
  ranks_maximum(&session->ranks, 0); // the others read the folder only once it is settled
  if (!run_resume(&entry->run, &entry->snapshot, history, &session->error) ||
      !check_epochs(entry, session))
    return false;
  take_over_record(entry, session, data->stages, history);
  return run_check_ranks_agree(&entry->run, entry->snapshot.progress.step, session);
}

void run_entry_close(RunEntry *entry) {
  snapshot_release(&entry->snapshot);
  run_close(&entry->run);
  free(entry->command);
  free(entry->moved_weights);
}
