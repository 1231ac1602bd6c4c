#include "runtime/run/checkpoint.h"

#include "runtime/formats/digest.h"
#include "runtime/support/heap.h"

#include <inttypes.h>
#include <stdlib.h>

#define VERSION_KEY "tfcc.checkpoint"
#define STATE_KEY "tfcc.state"
#define CHECKSUM_KEY "tfcc.checksum"
#define BEST_PREFIX "tfcc.best/"
#define HISTORY_PREFIX "tfcc.history/"
#define VERSION "1"

Checksum checkpoint_checksum(const char *state, const NamedArray *tensors, int count) {
  uint64_t sum = digest(0, state, strlen(state));
  for (int i = 0; i < count; i++) {
    const Array *array = &tensors[i].array;
    AUTO_FREE char *label = heap_format("%s %s%s", tensors[i].name, number_name(array->type),
                                        tuple_text(array->rank, array->shape).text);
    sum += digest(digest(0, label, strlen(label)), array->data, array_bytes(array));
  }
  Checksum checksum;
  snprintf(checksum.text, sizeof checksum.text, "%016" PRIx64, sum);
  return checksum;
}

static json_t *watch_to_json(NumberType type, const WatchState *watch) {
  return json_pack("{so sI sI sI}", "best", json_real_in(type, watch->best), "best_epoch",
                   (json_int_t)watch->best_epoch, "waited", (json_int_t)watch->waited, "cooldown",
                   (json_int_t)watch->cooldown);
}

static WatchState watch_from_json(NumberType type, const json_t *json) {
  return (WatchState){.best = json_real_value_in(type, json_object_get(json, "best")),
                      .best_epoch = json_integer_at(json, "best_epoch"),
                      .waited = json_integer_at(json, "waited"),
                      .cooldown = json_integer_at(json, "cooldown")};
}

static char *state_text(const json_t *definition, const Snapshot *snapshot) {
  const Progress *progress = &snapshot->progress;
  const TfccProgram *program = snapshot->current->program;
  NumberType type = real_type(program);
  json_auto_t *state = json_object();
  json_object_set_new(state, "definition", json_deep_copy(definition));
  json_object_set_new(state, "epoch", json_integer(progress->epoch));
  json_object_set_new(state, "row", json_integer(progress->row));
  json_object_set_new(state, "step", json_integer(progress->step));
  json_object_set_new(state, "stage", json_integer(progress->stage));
  json_object_set_new(state, "first_epoch", json_integer(progress->first_epoch));
  json_object_set_new(state, "first_step", json_integer(progress->first_step));
  json_object_set_new(state, "inherited_epochs", json_integer(progress->inherited_epochs));
  if (program->stages)
    json_object_set_new(state, "stage_name", json_text(program->stages[progress->stage].name));
  json_object_set_new(state, "rate_scale", json_real_in(type, progress->rate_scale));
  json_object_set_new(state, "early_stopping", watch_to_json(type, &progress->early_stopping));
  json_object_set_new(state, "plateau", watch_to_json(type, &progress->plateau));
  json_object_set_new(state, "stopped_early", json_boolean(progress->stopped_early));
  json_object_set_new(state, "has_best", json_boolean(snapshot->best));
  return json_print(state, JSON_COMPACT);
}

static Progress progress_from_json(NumberType type, const json_t *state) {
  return (Progress){.epoch = json_integer_at(state, "epoch"),
                    .row = json_integer_at(state, "row"),
                    .step = json_integer_at(state, "step"),
                    .stage = (int)json_integer_at(state, "stage"),
                    .first_epoch = json_integer_at(state, "first_epoch"),
                    .first_step = json_integer_at(state, "first_step"),
                    .inherited_epochs = json_integer_at(state, "inherited_epochs"),
                    .rate_scale = json_real_value_in(type, json_object_get(state, "rate_scale")),
                    .early_stopping =
                        watch_from_json(type, json_object_get(state, "early_stopping")),
                    .plateau = watch_from_json(type, json_object_get(state, "plateau")),
                    .stopped_early = json_is_true(json_object_get(state, "stopped_early"))};
}

bool checkpoint_print(FILE *stream, const char *name, const json_t *definition,
                      const Snapshot *snapshot, const History *history, Error *error) {
  size_t most = 2 * (size_t)snapshot->current->program->variable_count + (size_t)history->count;
  AUTO_FREE NamedArray *tensors = heap_zeroed(most, sizeof *tensors);
  int variable_count = variables_list(snapshot->current, ALL_VARIABLES, tensors);
  int count = variable_count;
  if (snapshot->best) count += variables_list(snapshot->best, ONLY_WEIGHTS, tensors + count);
  for (int i = variable_count; i < count; i++)
    tensors[i].name = heap_format(BEST_PREFIX "%s", tensors[i].name);
  for (int i = 0; history->epochs > 0 && i < history->count; i++)
    tensors[count++] =
        (NamedArray){heap_format(HISTORY_PREFIX "%s", history->series[i].name),
                     array_dense(history->series[i].values, NUMBER_F64, 1, &history->epochs)};

  AUTO_FREE char *state = state_text(definition, snapshot);
  Checksum checksum = checkpoint_checksum(state, tensors, count);
  Metadata metadata[] = {{VERSION_KEY, VERSION}, {STATE_KEY, state}, {CHECKSUM_KEY, checksum.text}};
  bool ok =
      safetensors_print(stream, name, &(SafetensorsContents){tensors, count, metadata, 3}, error);
  for (int i = variable_count; i < count; i++) free((char *)tensors[i].name);
  return ok;
}

bool checkpoint_write(const char *path, const json_t *definition, const Snapshot *snapshot,
                      const History *history, Error *error) {
  AUTO(replacement_abandon) Replacement file = {0};
  return replacement_begin(&file, path, error) &&
         checkpoint_print(file.stream, path, definition, snapshot, history, error) &&
         replacement_commit(&file, error);
}

// Memory is taken for each epoch, so the count must be one that the file really holds.
static bool has_history_of(const Safetensors *file, int64_t epochs) {
  for (int i = 0; i < file->count; i++)
    if (strncmp(file->tensors[i].name, HISTORY_PREFIX, strlen(HISTORY_PREFIX)) == 0)
      return array_size(&file->tensors[i].array) == epochs;
  return epochs == 0;
}

bool checkpoint_open(Checkpoint *checkpoint, const char *path, Error *error) {
  HostBuffer bytes = {0};
  *checkpoint = (Checkpoint){0};
  return file_map(path, &bytes, error) && checkpoint_parse(checkpoint, path, bytes, error);
}

bool checkpoint_parse(Checkpoint *checkpoint, const char *path, HostBuffer bytes, Error *error) {
  *checkpoint = (Checkpoint){0};
  Safetensors *file = &checkpoint->file;
  bool is_parsed = safetensors_parse(file, path, buffer_bytes(&bytes), error);
  file->file = bytes;
  if (!is_parsed) return false;
  const char *version = safetensors_metadata(file, VERSION_KEY);
  const char *state = safetensors_metadata(file, STATE_KEY);
  const char *checksum = safetensors_metadata(file, CHECKSUM_KEY);
  if (version && strcmp(version, VERSION) != 0)
    return FAIL(error, "%s has format version %s, which needs a newer tfcc", path, version);
  if (!version || !state || !checksum)
    return FAIL(error, "%s is damaged, or is not a checkpoint", path);
  if (strcmp(checksum, checkpoint_checksum(state, file->tensors, file->count).text) != 0)
    return FAIL(error, "%s is damaged: its checksum does not match its contents", path);
  checkpoint->state = json_loads(state, 0, NULL);
  Progress progress = progress_from_json(NUMBER_F64, checkpoint->state);
  if (!json_is_object(checkpoint_definition(checkpoint)) || !has_history_of(file, progress.epoch) ||
      progress.row < 0 || progress.stage < 0 || progress.first_step < 0 ||
      progress.first_step > progress.step || progress.first_epoch < 0 ||
      progress.first_epoch > progress.epoch || progress.inherited_epochs < 0 ||
      progress.inherited_epochs > INT32_MAX)
    return FAIL(error, "%s is damaged: its state cannot be read", path);
  return true;
}

const json_t *checkpoint_definition(const Checkpoint *checkpoint) {
  return json_object_get(checkpoint->state, "definition");
}

// NULL on failure.
static const Array *find_tensor(const Safetensors *file, const char *prefix,
                                const TfccTensor *tensor, Error *error) {
  AUTO_FREE char *name = heap_format("%s%s", prefix, tensor->name);
  const Array *array = safetensors_find(file, name);
  bool fits = array && array->type == tensor->type && array_size(array) == tensor_size(tensor);
  if (!fits)
    error_set(error, "%s has no tensor %s of the shape %s", file->name, name,
              tuple_text(tensor->rank, tensor->shape).text);
  return fits ? array : NULL;
}

static bool read_best(const Safetensors *file, Variables *best, Error *error) {
  for (int i = 0; best && i < best->program->variable_count; i++) {
    if (!best->values[i]) continue;
    const Array *array = find_tensor(file, BEST_PREFIX, &best->program->variables[i].tensor, error);
    if (!array) return false;
    memcpy(best->values[i], array->data, array_bytes(array));
  }
  return best != NULL;
}

// They take over the file's bytes, since a copy would need more memory than training does.
static bool take_current(Safetensors *file, const TfccProgram *program, Snapshot *snapshot,
                         Error *error) {
  Variables *current = snapshot->current =
      heap_zeroed(1, sizeof *current + (size_t)program->variable_count * sizeof(void *));
  current->program = program;
  atomic_init(&current->holders, 1);
  for (int i = 0; i < program->variable_count; i++) {
    const TfccVariable *variable = &program->variables[i];
    // A run that could have no gaps did not count them.
    if (!variable_is_in(variable, snapshot->progress.stage) ||
        (variable->role == ROLE_TOTAL && strstr(variable->tensor.name, PRESENT_TOTAL) &&
         !safetensors_find(file, variable->tensor.name)))
      continue;
    const Array *array = find_tensor(file, "", &program->variables[i].tensor, error);
    if (!array) return false;
    current->values[i] = (void *)array->data;
  }
  current->storage = file->file;
  file->file = (HostBuffer){0};
  return true;
}

// A series that the older program did not log stays NaN.
static void read_history(const Safetensors *file, int64_t epochs, History *history) {
  history_resize(history, epochs);
  for (int i = 0; i < history->count; i++) {
    AUTO_FREE char *name = heap_format(HISTORY_PREFIX "%s", history->series[i].name);
    const Array *array = safetensors_find(file, name);
    if (array && array_size(array) == epochs)
      array_convert(array, NUMBER_F64, history->series[i].values);
  }
}

bool checkpoint_read(Checkpoint *checkpoint, const TfccProgram *program, Snapshot *snapshot,
                     History *history, Error *error) {
  Safetensors *file = &checkpoint->file;
  snapshot->progress = progress_from_json(real_type(program), checkpoint->state);
  if (snapshot->progress.stage && snapshot->progress.stage >= program->stage_count)
    return FAIL(error, "%s is damaged: the model has no such stage", file->name);
  read_history(file, snapshot->progress.epoch, history);
  if (!take_current(file, program, snapshot, error)) return false;
  if (!json_is_true(json_object_get(checkpoint->state, "has_best"))) return true;
  snapshot->best = variables_allocate(program, ONLY_WEIGHTS, error);
  return read_best(file, snapshot->best, error);
}

// A stage goes by its name, and a train block without one is the first.
static int find_stage(const Checkpoint *checkpoint, const TfccProgram *program, Error *error) {
  const char *name = json_text_at(checkpoint->state, "stage_name");
  for (int i = 0; i < program->stage_count; i++)
    if (program->stages[i].name && strcmp(program->stages[i].name, name) == 0) return i;
  if (json_integer_at(checkpoint->state, "stage") == 0) return 0;
  error_set(error, "%s is in the stage %s, which this model lacks", checkpoint->file.name, name);
  return -1;
}

Variables *checkpoint_inherit(const Checkpoint *checkpoint, const TfccProgram *program,
                              Progress *origin, Error *error) {
  Progress theirs = progress_from_json(real_type(program), checkpoint->state);
  *origin = NO_PROGRESS;
  origin->stage = find_stage(checkpoint, program, error);
  origin->step = steps_of_stage(&theirs);
  origin->inherited_epochs = epochs_of_stage(&theirs);
  origin->rate_scale = theirs.rate_scale;
  if (!theirs.step) error_set(error, "%s was saved before the first step", checkpoint->file.name);
  if (!theirs.step || origin->stage < 0) return NULL;
  Variables *variables = variables_allocate(program, origin->stage, error);
  for (int i = 0; variables && i < program->variable_count; i++) {
    if (program->variables[i].role >= ROLE_TOTAL) variables->values[i] = NULL;
    if (!variables->values[i] ||
        weights_read(&checkpoint->file, &program->variables[i].tensor, variables->values[i], error))
      continue;
    variables_release(variables);
    return NULL;
  }
  return variables;
}

void checkpoint_close(Checkpoint *checkpoint) {
  json_decref(checkpoint->state);
  safetensors_close(&checkpoint->file);
}
