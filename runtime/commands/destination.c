#include "runtime/commands/destination.h"

#include "runtime/data/membership.h"
#include "runtime/data/predictions/predictions.h"
#include "runtime/formats/file.h"
#include "runtime/formats/npy.h"
#include "runtime/run/definition.h"
#include "runtime/run/folder.h"
#include "runtime/support/heap.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

static bool is_part_of(Session *session, const char *path, const char *source) {
  DatasetOptions options = session_data_options(session, NULL);
  return source && source_includes(source, path, &options);
}

// A source as it reads in another working directory.
static char *source_in(const char *directory, const char *source) {
  HeapText text;
  FILE *out = heap_text_begin(&text);
  for (const char *part = source; *part;) {
    int length = (int)strcspn(part, ",");
    length += part[length] == ',';
    fprintf(out, "%s%.*s", *part == '/' ? "" : path_in(directory, "").text, length, part);
    part += length;
  }
  return heap_text_end(&text);
}

static bool is_data_of_run(Session *session, const char *path, const char *folder) {
  static const char *const KEYS[] = {"data", "validation_data", "test_data"};
  json_auto_t *record = folder ? record_read(folder) : NULL;
  const json_t *settings = json_object_get(record, "settings");
  const char *directory = json_string_value(json_object_get(record, "directory"));
  bool found = false;
  for (size_t i = 0; !found && i < sizeof KEYS / sizeof *KEYS; i++) {
    const char *source = json_string_value(json_object_get(settings, KEYS[i]));
    AUTO_FREE char *there = source && directory ? source_in(directory, source) : NULL;
    found = is_part_of(session, path, source) || is_part_of(session, path, there);
  }
  return found;
}

// Built-in or copied weights do not say which run they are from, so all that are near count.
static bool is_data_of_any_run(Session *session, const char *path) {
  AUTO(globfree) glob_t folders = {0};
  glob("*/" RECORD_FILE, GLOB_NOSORT, NULL, &folders);
  glob(RUNS_FOLDER "/*/" RECORD_FILE, GLOB_NOSORT | GLOB_APPEND, NULL, &folders);
  bool found = false;
  for (size_t i = 0; !found && i < folders.gl_pathc; i++)
    found = is_data_of_run(session, path, path_parent(folders.gl_pathv[i]).text);
  return found;
}

static bool is_data(Session *session, const char *path, const char *source) {
  const Invocation *invocation = &session->invocation;
  for (int i = 0; i < session->program->stage_count; i++)
    if (is_part_of(session, path, session->program->stages[i].data)) return true;
  const char *sources[] = {source, invocation_value(invocation, FLAG_DATA),
                           invocation_value(invocation, FLAG_VALIDATION_DATA),
                           invocation_value(invocation, FLAG_TEST_DATA)};
  for (size_t i = 0; i < sizeof sources / sizeof *sources; i++)
    if (is_part_of(session, path, sources[i])) return true;
  const char *weights = invocation_trained_weights(invocation);
  return is_same_file(path, weights) || is_data_of_run(session, path, weights) ||
         (weights && is_data_of_run(session, path, path_parent(weights).text)) ||
         is_data_of_run(session, path, invocation_value(invocation, FLAG_OUT)) ||
         is_data_of_any_run(session, path);
}

static bool is_in_a_run(const char *path) {
  static const char *const OF_A_RUN[] = {HISTORY_FILE, WEIGHTS_FILE, CHECKPOINT_FILE, NULL};
  static const char *const OF_A_STUDY[] = {TRIALS_FILE,  OUT_OF_FOLD_TABLE, OUT_OF_FOLD_ARRAYS,
                                           WEIGHTS_FILE, JOURNAL_FILE,      NULL};
  char real[PATH_MAX];
  return realpath(path, real) && ((names_include(OF_A_RUN, basename(real)) &&
                                   folder_holds(path_parent(real).text, CHECKPOINT_FILE)) ||
                                  (names_include(OF_A_STUDY, basename(real)) &&
                                   folder_holds(path_parent(real).text, JOURNAL_FILE)));
}

static bool holds_rows_of(const char *path, const TfccTensor *tensor) {
  AUTO(buffer_free) HostBuffer file = {0};
  Array array;
  return file_map(path, &file, IGNORED_ERROR) && is_npy(buffer_bytes(&file)) &&
         npy_parse(path, buffer_bytes(&file), &array, IGNORED_ERROR) &&
         array.type == tensor->type && array.rank == tensor->rank + 1 &&
         memcmp(array.shape + 1, tensor->shape, (size_t)tensor->rank * sizeof(int64_t)) == 0;
}

static bool holds_earlier_predictions(const char *to, const TfccEntry *entry) {
  for (int i = 0; i < entry->output_count; i++)
    if (!holds_rows_of(predictions_path(to, entry, i).text, &entry->outputs[i].tensor))
      return false;
  return true;
}

static const char *loss_of(Session *session, const char *path, const char *source) {
  return is_data(session, path, source) ? "data that the model reads"
         : is_in_a_run(path)            ? "part of a run"
                                        : NULL;
}

static bool refuse(Session *session, const char *path, const char *loss) {
  return FAIL(&session->error, "--to would overwrite %s, which is %s" REMEDY "give another name",
              path, loss);
}

bool destination_check_one(Session *session) {
  const char *to = invocation_value(&session->invocation, FLAG_TO);
  const char *loss = to && access(to, F_OK) == 0 ? loss_of(session, to, NULL) : NULL;
  return !loss || refuse(session, to, loss);
}

bool destination_check(Session *session, const char *source) {
  const char *to = invocation_value(&session->invocation, FLAG_TO);
  const TfccEntry *entry = session->outputs
                               ? session->outputs
                               : entry_at(session->program, session_entry(session, ENTRY_PREDICT));
  for (int i = 0; to && i < entry->output_count; i++) {
    Path path = predictions_path(to, entry, i);
    bool is_new = access(path.text, F_OK) != 0;
    if (is_new && !predictions_are_pictures(to) && is_data(session, path.text, source))
      return FAIL(
          &session->error,
          "--to %s matches the pattern of the data, and would be read as data next time" REMEDY
          "write it to another folder",
          path.text);
    if (is_new) continue;
    bool is_named = strcmp(path.text, to) == 0;
    const char *loss = loss_of(session, path.text, source);
    if (!loss && !is_named && !holds_earlier_predictions(to, entry))
      loss = "not one of a whole set of this model's predictions";
    if (loss) return refuse(session, path.text, loss);
    if (!is_named && !file_refuse_link(path.text, &session->error)) return false;
  }
  return true;
}
