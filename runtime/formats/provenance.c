#include "runtime/formats/provenance.h"

#include "runtime/formats/json.h"

#include <sys/stat.h>

json_t *record_read(const char *folder) {
  json_t *record = json_load_file(path_in(folder, RECORD_FILE).text, 0, NULL);
  if (json_integer_at(record, "format") > 0 && json_object_get(record, "definition")) return record;
  json_decref(record);
  return NULL;
}

bool record_is_finished(const json_t *record) {
  return strcmp(json_text_at(record, "status"), RUN_FINISHED) == 0;
}

bool record_is_of(const json_t *record, const TfccProgram *program) {
  return !strcmp(json_text_at(json_object_get(record, "definition"), "model"), program->meaning);
}

bool names_include(const char *const *names, const char *name) {
  for (; names && *names; names++)
    if (strcmp(*names, name) == 0) return true;
  return false;
}

// ---- Writing ----

static json_t *state_to_json(TrainingState state) {
  return json_pack("{so* sI sI sI sb}", "options", json_deep_copy(state.options), "seed",
                   (json_int_t)state.seed, "epochs", (json_int_t)state.epochs, "steps",
                   (json_int_t)state.steps, "untrained", state.is_untrained);
}

json_t *provenance_defines(const TfccProgram *program) {
  json_t *defines = json_object();
  for (int i = 0; i < program->const_count; i++)
    if (program->consts[i].define)
      json_object_set_new(defines, program->consts[i].name, json_string(program->consts[i].define));
  return defines;
}

char *provenance_text(const TfccProgram *program, TrainingState state) {
  json_t *consts = json_object();
  for (int i = 0; i < program->const_count; i++)
    if (program->consts[i].in_model)
      json_object_set_new(consts, program->consts[i].name, json_string(program->consts[i].value));
  json_auto_t *provenance = state_to_json(state);
  json_auto_t *model = json_pack(
      "{so so ss* ss*}", "consts", consts, "defines", provenance_defines(program), "prediction",
      program->prediction.digest, "inputs", program->prediction.inputs_digest);
  bool is_whole = json_object_update(provenance, model) == 0;
  return is_whole ? json_print(provenance, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
}

// ---- Reading ----

// Where the file does not say, its run's record has all but the consts.
static json_t *provenance_of_record(const json_t *record) {
  const json_t *definition = json_object_get(record, "definition");
  int64_t steps = json_integer_at(record, "steps_done");
  return state_to_json((TrainingState){json_object_get(definition, "options"),
                                       json_integer_at(definition, "seed"),
                                       json_integer_at(record, "epochs_done"), steps, steps == 0});
}

static bool read_provenance(WeightsFile *file, Error *error) {
  const char *text = safetensors_metadata(&file->tensors, PROVENANCE_METADATA_KEY);
  if (!text) {
    if (file->record) file->provenance = provenance_of_record(file->record);
    return true;
  }
  file->provenance = json_parse(file->tensors.name, bytes_of(text), 0, error);
  return file->provenance != NULL;
}

bool weights_file_open(WeightsFile *file, const char *path, Error *error) {
  struct stat status;
  *file = (WeightsFile){.names_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode)};
  if (file->names_folder) {
    file->path = path_in(path, WEIGHTS_FILE);
    if (stat(file->path.text, &status) != 0)
      return FAIL(error, "%s holds no " WEIGHTS_FILE REMEDY "train there first", path);
  } else {
    snprintf(file->path.text, sizeof file->path.text, "%s", path);
  }
  Path folder = path_parent(file->path.text);
  if (is_same_file(file->path.text, path_in(folder.text, WEIGHTS_FILE).text))
    file->record = record_read(folder.text);
  return safetensors_open(&file->tensors, file->path.text, error) && read_provenance(file, error);
}

bool weights_file_open_built_in(WeightsFile *file, const TfccProgram *program, Error *error) {
  *file = (WeightsFile){0};
  Bytes bytes = {program->weights, program->weight_bytes};
  return safetensors_parse(&file->tensors, "the built-in weights", bytes, error) &&
         read_provenance(file, error);
}

void weights_file_close(WeightsFile *file) {
  safetensors_close(&file->tensors);
  json_decref(file->provenance);
  json_decref(file->record);
  file->provenance = file->record = NULL;
}

TrainingState provenance_state(const json_t *provenance) {
  return (TrainingState){json_object_get(provenance, "options"),
                         json_integer_at(provenance, "seed"), json_integer_at(provenance, "epochs"),
                         json_integer_at(provenance, "steps"),
                         json_is_true(json_object_get(provenance, "untrained"))};
}

// A number if the text spells one, so that 4 equals 4.0.
static json_t *const_value(const char *text) {
  json_t *number = json_loads(text, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
  if (json_is_number(number)) return number;
  json_decref(number);
  return json_string(text);
}

// People turn an option into a const and back, so the name alone counts. NULL if it is unknown.
static json_t *trained_value(const json_t *provenance, const char *name) {
  const json_t *option = json_object_get(json_object_get(provenance, "options"), name);
  if (json_is_number(option)) return json_real(json_number_value(option));
  const json_t *text = json_object_get(json_object_get(provenance, "consts"), name);
  return json_is_string(text) ? const_value(json_string_value(text)) : NULL;
}

bool provenance_option(const json_t *provenance, const char *name, NumberType type, double *value) {
  json_auto_t *trained = trained_value(provenance, name);
  bool is_known = json_is_number(trained);
  if (is_known) *value = json_real_value_in(type, trained);
  return is_known;
}

void provenance_mention_defines(const json_t *provenance, Error *error) {
  json_t *defines = json_object_get(provenance, "defines");
  if (json_object_size(defines)) error_add(error, "\nthey were trained with");
  FOR_EACH_MEMBER (member, defines)
    error_add(error, " -D %s=%s", member.key, json_text_at(defines, member.key));
}

// ---- Checking ----

static bool check_progress(const WeightsFile *file, WeightsUse use, Error *error) {
  const char *name = file->tensors.name, *status = json_text_at(file->record, "status");
  if (use == USE_TO_TRAIN) return true;
  if (provenance_state(file->provenance).is_untrained)
    return FAIL(error,
                "the weights in %s were saved before the first step" REMEDY "train them first",
                name);
  if (!file->names_folder || !file->record || record_is_finished(file->record)) return true;
  bool has_failed = strcmp(status, RUN_FAILED) == 0;
  return (use == USE_TO_EVALUATE && !has_failed) ||
         FAIL(error,
              "the run in %s has %s" REMEDY "finish it, or to use its last good weights as they "
              "are, name their file: --weights %s",
              path_parent(name).text, has_failed ? "failed" : "not finished", name);
}

static bool differs(const json_t *provenance, const char *key, const char *own) {
  return !own || strcmp(json_text_at(provenance, key), own) != 0;
}

static bool change_is_meant(const json_t *provenance, const TfccProgram *program,
                            const TfccConst *constant, WeightsUse use) {
  // Data of another shape cannot be given by mistake.
  if (constant->in_inputs && differs(provenance, "inputs", program->prediction.inputs_digest))
    return true;
  if (use == USE_TO_TRAIN &&
      !json_object_get(json_object_get(provenance, "defines"), constant->name))
    return true;
  return constant->define && use >= USE_TO_TRAIN;
}

static bool check_const(const WeightsFile *file, const TfccConst *constant, WeightsUse use,
                        Error *error) {
  const char *name = constant->name, *path = file->tensors.name;
  json_auto_t *trained = trained_value(file->provenance, name);
  json_auto_t *own = const_value(constant->value);
  if (!trained || json_equal(trained, own)) return true;
  Error before;
  error_set(&before, "%.15g", json_number_value(trained));
  if (json_is_string(trained)) error_set(&before, "%s", json_string_value(trained));

  error_set(error,
            "%s was trained with %s = %s, but this model has %s = %s" REMEDY
            "compile it with -D %s=%s, or if the change is meant, with -D %s=%s",
            path, name, before.message, name, constant->value, name, before.message, name,
            constant->value);
  if (use != USE_TO_TRAIN) error_add(error, " --weights %s", path);
  return false;
}

// Weights without consts still have a record that tells whether the same text meant another model.
static bool check_source(const WeightsFile *file, const TfccProgram *program, WeightsUse use,
                         Error *error) {
  bool has_defines = false;
  for (int i = 0; i < program->const_count; i++) has_defines |= program->consts[i].define != NULL;
  if (!file->record || program->const_count == 0 ||
      differs(file->record, "source", program->source) || record_is_of(file->record, program) ||
      (has_defines && use >= USE_TO_TRAIN))
    return true;
  return FAIL(
      error,
      "%s was trained with other -D values, which its run did not record" REMEDY
      "compile with those, or if the change is meant, copy the file out of the run's folder",
      file->tensors.name);
}

bool weights_file_check(const WeightsFile *file, const TfccProgram *program, WeightsUse use,
                        Error *error) {
  const json_t *provenance = file->provenance;
  if (!check_progress(file, use, error)) return false;
  if (!json_object_get(provenance, "consts")) return check_source(file, program, use, error);
  if (!differs(provenance, "prediction", program->prediction.digest)) return true;
  for (int i = 0; i < program->const_count; i++) {
    const TfccConst *constant = &program->consts[i];
    if (constant->in_model && !change_is_meant(provenance, program, constant, use) &&
        !check_const(file, constant, use, error))
      return false;
  }
  // A folder asks for the result of its run, and a file for nothing but its tensors.
  return use == USE_TO_TRAIN || use == USE_IN_PART || !file->names_folder || !file->record ||
         !differs(file->record, "source", program->source) ||
         differs(provenance, "inputs", program->prediction.inputs_digest) ||
         FAIL(error,
              "that run's model predicts otherwise" REMEDY "if that is meant, give --weights %s",
              file->path.text);
}
