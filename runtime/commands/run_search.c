#include "runtime/commands/run_search.h"

#include "runtime/formats/digest.h"
#include "runtime/run/definition.h"
#include "runtime/support/clock.h"
#include "runtime/support/heap.h"

#include <glob.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { MOST_LISTED = 12 };

json_t *run_traits(const json_t *record) {
  const json_t *definition = json_object_get(record, "definition");
  const json_t *settings = json_object_get(record, "settings");
  json_t *traits = json_pack(
      "{sO* sO* sO* sO* sO* sO* sO*}", "seed", json_object_get(definition, "seed"), "batch-size",
      json_object_get(definition, "batch_size"), "shuffle", json_object_get(definition, "shuffle"),
      "validation-split", json_object_get(definition, "validation_split"), "epochs",
      json_object_get(settings, "epochs"), "data", json_object_get(settings, "data"), "device",
      json_object_get(settings, "device"));
  json_object_set_new(traits, "precision",
                      json_string(precision_of(definition_precision(definition))->name));
  json_object_update(traits, json_object_get(definition, "options"));
  if (json_object_get(settings, "stages"))
    json_object_set(traits, "epochs", json_object_get(settings, "stages"));
  return traits;
}

static bool has_value(const json_t *trait, const char *value, NumberType type) {
  if (json_is_number(trait))
    return json_real_value_in(type, trait) == number_rounded(type, strtod(value, NULL));
  if (json_is_boolean(trait)) return strcasecmp(value, json_is_true(trait) ? "true" : "false") == 0;
  return json_is_string(trait) && strcmp(json_string_value(trait), value) == 0;
}

// `runs` is an object of traits by folder.
static json_t *runs_with(json_t *runs, const GivenFlag *flag) {
  json_t *kept = json_object();
  FOR_EACH_MEMBER (run, runs)
    if (has_value(json_object_get(run.value, flag->name), flag->value,
                  precision_of(definition_precision(run.value))->accumulate))
      json_object_set_nocheck(kept, run.key, run.value);
  return kept;
}

static json_t *runs_with_epochs(json_t *runs, const Session *session) {
  AUTO_FREE char *epochs = epochs_text(session->program, session->invocation.epochs);
  return runs_with(runs, &(GivenFlag){FLAG_EPOCHS, "epochs", epochs});
}

// Most flags also have a meaning for the work at hand, so they only choose among several runs.
static bool must_fit(const TfccProgram *program, int id) {
  if (id >= FLAG_COUNT) return !program->options[id - FLAG_COUNT].is_aside;
  return id == FLAG_EPOCHS || id == FLAG_SEED || id == FLAG_SHUFFLE || id == FLAG_VALIDATION_SPLIT;
}

static json_t *narrow(json_t *runs, const Session *session, bool strictly) {
  const Invocation *invocation = &session->invocation;
  for (int i = 0; i < invocation->given_count; i++) {
    const GivenFlag *flag = &invocation->given[i];
    if (!flag->value || must_fit(session->program, flag->id) != strictly ||
        flag->value != invocation_value(invocation, flag->id))
      continue;
    json_t *kept =
        flag->id == FLAG_EPOCHS ? runs_with_epochs(runs, session) : runs_with(runs, flag);
    bool keeps = strictly || json_object_size(kept) > 0;
    json_decref(keeps ? runs : kept);
    if (keeps) runs = kept;
  }
  return runs;
}

// A run in a precision that the program does not hold counts only if there is no other.
static json_t *prefer_own_precisions(json_t *runs, const TfccProgram *program) {
  json_t *own = json_object();
  FOR_EACH_MEMBER (run, runs)
    if (precisions_come_together(definition_precision(run.value), program->precision))
      json_object_set_nocheck(own, run.key, run.value);
  bool has_own = json_object_size(own) > 0;
  json_decref(has_own ? runs : own);
  return has_own ? own : runs;
}

json_t *built_in_digest(const TfccProgram *program) {
  return json_digest(digest(0, program->weights, program->weight_bytes));
}

// With built-in weights, only those that came after them count: any other may be their source.
static json_t *runs_of_program(const TfccProgram *program, const Variables *built_in) {
  json_t *runs = json_object();
  AUTO(globfree) glob_t folders = {0};
  glob(RUNS_FOLDER "/*", 0, NULL, &folders);
  bool compares = built_in && folders.gl_pathc > 0;
  json_auto_t *of_file = compares ? built_in_digest(program) : NULL;
  json_auto_t *of_values = compares ? json_digest(variables_digest(built_in)) : NULL;
  for (size_t i = 0; i < folders.gl_pathc; i++) {
    json_auto_t *record = record_read(folders.gl_pathv[i]);
    const json_t *definition = json_object_get(record, "definition");
    if (record_is_of(record, program) &&
        (!built_in || json_equal(json_object_get(record, "built_in"), of_file) ||
         json_equal(json_object_get(definition, "weights"), of_values)))
      json_object_set_new_nocheck(runs, folders.gl_pathv[i], run_traits(record));
  }
  return runs;
}

static bool has_finished(const char *folder) {
  json_auto_t *record = record_read(folder);
  return record_is_finished(record);
}

static double time_of_record(const char *folder) {
  struct stat status = {0};
  stat(path_in(folder, RECORD_FILE).text, &status);
  return seconds_of(status.st_mtim);
}

// An unfinished run is abandoned once another has finished after it. Until then it may be the one
// that the user means, so an older result must not stand in for it.
// Returns how many have finished.
static size_t drop_abandoned(json_t *runs) {
  const char *folder = NULL;
  json_t *traits = NULL;
  void *next = NULL;
  double latest = 0;
  size_t finished = 0;
  FOR_EACH_MEMBER (run, runs) {
    if (!has_finished(run.key)) continue;
    latest = fmax(latest, time_of_record(run.key));
    finished++;
  }
  json_object_foreach_safe(runs, next, folder, traits) {
    if (time_of_record(folder) < latest && !has_finished(folder)) json_object_del(runs, folder);
  }
  return finished;
}

static bool sets_apart(json_t *runs, const char *name, const json_t *value) {
  FOR_EACH_MEMBER (run, runs)
    if (!json_equal(json_object_get(run.value, name), value)) return true;
  return json_object_size(runs) == 1;
}

static bool has_same_traits(json_t *runs, const json_t *own) {
  FOR_EACH_MEMBER (run, runs)
    if (run.value != own && json_equal(run.value, own)) return true;
  return false;
}

// Runs can also differ in their first weights, in what a file held, or in the number of ranks.
static void add_origin(Error *error, const char *folder) {
  json_auto_t *record = record_read(folder);
  int64_t ranks = json_integer_at(record, "ranks");
  error_add(error, " (%s, %" PRId64 " rank%s: %.100s)", json_text_at(record, "job_started"), ranks,
            plural(ranks), json_text_at(record, "command"));
}

static void add_list(json_t *runs, Error *error) {

  size_t listed = 0;
  FOR_EACH_MEMBER (run, runs) {
    if (listed++ == MOST_LISTED) break;
    error_add(error, "\n  %s ", run.key);
    FOR_EACH_MEMBER (trait, run.value) {
      if (!sets_apart(runs, trait.key, trait.value)) continue;
      AUTO_FREE char *text = json_print(trait.value, JSON_ENCODE_ANY);
      error_add(error, " --%s %s", trait.key, text);
    }
    if (!has_finished(run.key)) error_add(error, " (not finished)");
    if (has_same_traits(runs, run.value)) add_origin(error, run.key);
  }
  if (listed > MOST_LISTED)
    error_add(error, "\n  and %zu more", json_object_size(runs) - MOST_LISTED);
}

bool run_search(Session *session, const Variables *built_in, char **folder) {
  Error *error = &session->error;
  json_auto_t *all = runs_of_program(session->program, built_in);
  json_auto_t *fitting = narrow(json_copy(all), session, true);
  fitting = narrow(prefer_own_precisions(fitting, session->program), session, false);
  size_t finished = drop_abandoned(fitting), count = json_object_size(fitting);
  const char *first = json_object_iter_key(json_object_iter(fitting));
  *folder = count == 1 && finished ? heap_format("%s", first) : NULL;
  if (*folder || json_object_size(all) == 0) return true;
  error_set(error, "%s" REMEDY "choose one with --out%s:",
            finished > 1 ? "several finished runs fit"
            : finished   ? "a later run that fits has not finished"
                         : "no finished run fits these flags",
            built_in ? ", or give --weights " BUILT_IN_WEIGHTS : "");
  add_list(count ? fitting : all, error);
  return false;
}
