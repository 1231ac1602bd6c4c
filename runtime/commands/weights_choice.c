#include "runtime/commands/weights_choice.h"

#include "runtime/commands/run_search.h"
#include "runtime/run/checkpoint.h"
#include "runtime/run/definition.h"
#include "runtime/run/folder.h"
#include "runtime/support/heap.h"

#include <stdlib.h>

// Where weights come from, and what for.
typedef struct {
  const char *path; // NULL for the built-in ones
  WeightsUse use;
  bool is_own_run; // they are whole, so --skip-weights can only be left over from their training
} WeightsRequest;

static bool check_nothing_is_left_out(Session *session, const Variables *values) {
  const TfccProgram *program = session->program;
  for (int i = 0; i < program->variable_count; i++)
    if (is_weight(&program->variables[i]) && !values->values[i])
      return MISUSE(session,
                    "--skip-weights would leave %s untrained" REMEDY
                    "train first, and then give that run as --weights or --out",
                    program->variables[i].tensor.name);
  return true;
}

static bool check_meaning(Session *session, const WeightsFile *file, WeightsRequest request) {
  const TfccProgram *program = session->program;
  if (!request.path) return true; // tfcc has checked them
  // Whoever has to skip tensors knows that the model is another, and so are its consts.

  bool is_reshaped = !weights_match(&file->tensors, program->variables, program->variable_count,
                                    (SkipList){0}, IGNORED_ERROR);
  if (is_reshaped && request.use == USE_TO_TRAIN) return true;
  return weights_file_check(file, program, is_reshaped ? USE_IN_PART : request.use,
                            &session->error);
}

static bool read_values(Session *session, const WeightsFile *file, WeightsRequest request,
                        ChosenWeights *weights) {
  const Invocation *invocation = &session->invocation;
  if (request.is_own_run && file->record && !record_is_of(file->record, session->program))
    return check_meaning(session, file, request) &&
           FAIL(&session->error,
                "%s holds a different run (the model is another)" REMEDY
                "if its weights fit this model, give --weights %s",
                request.path, file->path.text);
  AUTO_FREE const char **patterns = heap_zeroed((size_t)invocation->given_count, sizeof *patterns);
  SkipList skip = {patterns, 0};
  for (int i = 0; !request.is_own_run && i < invocation->given_count; i++)
    if (invocation->given[i].id == FLAG_SKIP_WEIGHTS)
      patterns[skip.count++] = invocation->given[i].value;
  weights->values = variables_read(session->program, file, skip, &session->error);
  return weights->values && check_meaning(session, file, request) &&
         (request.use == USE_TO_TRAIN || check_nothing_is_left_out(session, weights->values));
}

// Further training has its own learning rate and the like, but must not change what inputs mean.
// A run in --out that began with an option at its default goes on with that.
static void adopt_settings(Session *session, const json_t *provenance, WeightsUse use, FILE *told) {
  const TfccProgram *program = session->program;
  Invocation *invocation = &session->invocation;
  if (provenance && use != USE_TO_TRAIN && !invocation_has(invocation, FLAG_SEED))
    invocation->training.seed = provenance_state(provenance).seed;
  const char *out = invocation_value(invocation, FLAG_OUT);
  bool may_resume = use == USE_TO_TRAIN && out && !invocation_has(invocation, FLAG_RESTART);
  NumberType type = real_type(program);
  json_auto_t *begun = may_resume ? record_read(out) : NULL;
  for (int i = 0; i < program->option_count; i++) {
    const char *name = program->options[i].name;
    bool in_prediction = names_include(program->prediction.options, name);
    double *value = &invocation->options[i], before = number_rounded(type, *value), own = 0;
    if (invocation_has(invocation, FLAG_COUNT + i) || (use == USE_TO_TRAIN && !in_prediction) ||
        (provenance_option(json_object_get(begun, "definition"), name, type, &own) &&
         own == before))
      continue;
    if (provenance_option(provenance, name, type, value) && in_prediction && *value != before)
      fprintf(told, "%s --%s %s", ftell(told) ? "" : ", with their", name,
              shortest_decimal(type, *value).text);
  }
}

static void take_meaning(Session *session, const WeightsFile *file, WeightsRequest request,
                         ChosenWeights *weights) {
  const char *schema = safetensors_metadata(&file->tensors, SCHEMA_METADATA_KEY);
  if (schema) weights->schema = heap_format("%s", schema);
  if (schema) invocation_adopt_rows(&session->invocation, schema, request.use == USE_TO_TRAIN);
  weights->provenance = json_incref(file->provenance);
  if (file->names_folder && record_is_of(file->record, session->program))
    weights->record = json_incref(file->record);
  HeapText text;
  adopt_settings(session, file->provenance, request.use, heap_text_begin(&text));
  AUTO_FREE char *options = heap_text_end(&text);
  console_note(&session->console, "weights: %s%s%s",
               request.path    ? file->path.text
               : session->host ? "the present ones"
                               : "built in",
               options,
               file->record && !record_is_finished(file->record) ? "; that run has not finished"
                                                                 : "");
}

static bool load(Session *session, WeightsRequest request, ChosenWeights *weights) {
  AUTO(weights_file_close) WeightsFile file = {0};
  bool ok = request.path ? weights_file_open(&file, request.path, &session->error)
                         : weights_file_open_built_in(&file, session->program, &session->error);
  ok = ok && read_values(session, &file, request, weights);
  if (ok) take_meaning(session, &file, request, weights);
  return ok;
}

// --weights, else the built-in ones, else the initial ones.
static bool load_named(Session *session, WeightsUse use, ChosenWeights *weights) {
  const char *path = invocation_trained_weights(&session->invocation);
  bool has_built_in = session->program->weights != NULL;
  if (path && strcmp(path, BUILT_IN_WEIGHTS) == 0)
    return has_built_in ? load(session, (WeightsRequest){NULL, use, false}, weights)
                        : MISUSE(session, "this program has no built-in weights");
  if (path ? strcmp(path, INITIAL_WEIGHTS) != 0 : has_built_in)
    return load(session, (WeightsRequest){path, use, false}, weights);
  if (path && use != USE_TO_TRAIN) console_note(&session->console, "weights: " INITIAL_WEIGHTS);
  return !invocation_has(&session->invocation, FLAG_SKIP_WEIGHTS) ||
         MISUSE(session, "--skip-weights needs --weights FILE");
}

// The weights file beside a checkpoint says what the numbers mean.
static bool load_checkpoint(Session *session, const char *given, ChosenWeights *weights) {
  Error *error = &session->error;
  bool is_folder = folder_holds(given, CHECKPOINT_FILE);
  if (!is_folder && !ends_with(given, ".safetensors"))
    return FAIL(error, "--from-checkpoint: %s holds no " CHECKPOINT_FILE, given);
  AUTO_FREE char *folder = heap_format("%s", is_folder ? given : path_parent(given).text);
  const char *out = invocation_value(&session->invocation, FLAG_OUT);
  if (out && is_same_file(out, folder))
    return MISUSE(session,
                  "--from-checkpoint starts a new run, which needs another --out" REMEDY
                  "to go on with the run in %s, leave --from-checkpoint out",
                  folder);
  Path path = path_in(folder, CHECKPOINT_FILE);
  AUTO(checkpoint_close) Checkpoint checkpoint = {0};
  if (!checkpoint_open(&checkpoint, is_folder ? path.text : given, error)) return false;
  weights->values = checkpoint_inherit(&checkpoint, session->program, &weights->origin, error);
  if (!weights->values)
    return FAIL(error, "%s" REMEDY "--weights starts from the weights alone, with a new optimizer",
                error->message);
  if (!folder_holds(folder, WEIGHTS_FILE)) return true;
  AUTO(weights_file_close) WeightsFile file = {0};
  WeightsRequest request = {folder, USE_TO_TRAIN, false};
  if (!weights_file_open(&file, folder, error) || !check_meaning(session, &file, request))
    return false;
  snprintf(file.path.text, sizeof file.path.text, "%s", checkpoint.file.name);
  take_meaning(session, &file, request, weights);
  return true;
}

bool weights_choose_first(Session *session, ChosenWeights *weights) {
  const char *checkpoint = invocation_value(&session->invocation, FLAG_FROM_CHECKPOINT);
  weights->origin = NO_PROGRESS;
  return checkpoint ? load_checkpoint(session, checkpoint, weights)
                    : load_named(session, USE_TO_TRAIN, weights);
}

// The flags of a fine-tuning name both its start and its result.
static bool check_one_source(Session *session, const char *named, const char *out) {
  if (!out || !folder_holds(out, WEIGHTS_FILE) || is_same_file(named, out) ||
      is_same_file(named, path_in(out, WEIGHTS_FILE).text))
    return true;
  return MISUSE(session,
                "--weights %s and --out %s name different weights" REMEDY
                "for the result of that run leave out --weights, and otherwise --out",
                named, out);
}

static bool find_run(Session *session, char **folder) {
  const TfccProgram *program = session->program;
  if (!program->training) return true;
  if (!program->weights) return run_search(session, NULL, folder);
  AUTO(weights_file_close) WeightsFile file = {0};
  Variables *built_in = weights_file_open_built_in(&file, program, &session->error)
                            ? variables_read(program, &file, (SkipList){0}, &session->error)
                            : NULL;
  bool ok = built_in && run_search(session, built_in, folder);
  variables_release(built_in);
  return ok;
}

bool weights_choose_trained(Session *session, WeightsUse use, ChosenWeights *weights) {
  const TfccProgram *program = session->program;
  const char *named = invocation_trained_weights(&session->invocation);
  const char *out = invocation_value(&session->invocation, FLAG_OUT);
  if (named) return check_one_source(session, named, out) && load_named(session, use, weights);
  if (out && !folder_holds(out, WEIGHTS_FILE))
    return FAIL(&session->error, "%s holds no " WEIGHTS_FILE REMEDY "train there first", out);
  if (out) return load(session, (WeightsRequest){out, use, true}, weights);
  if (signature_at(program, 0).column_count == 0 || variables_bytes(program, ONLY_WEIGHTS) == 0)
    return load_named(session, use, weights);
  AUTO_FREE char *folder = NULL;
  if (!find_run(session, &folder)) return false;
  if (!folder && program->weights) return load_named(session, use, weights);
  if (!folder)
    return FAIL(&session->error,
                "no trained weights: %sgive --weights FILE, or --weights " INITIAL_WEIGHTS,
                program->training ? "there is no finished run of this model under " RUNS_FOLDER
                                    "/; train first, or give --out DIR, or "
                                  : "");
  return load(session, (WeightsRequest){folder, use, true}, weights);
}

bool weights_install(Session *session, const ChosenWeights *weights) {
  if (!engine_initialize(&session->engine, weights->values, &session->error)) return false;
  // Whatever follows a schedule is then what it was when the training ended.
  TrainingState state = provenance_state(weights->provenance);
  engine_set_progress(&session->engine, state.epochs, state.steps);
  return true;
}

void chosen_weights_free(ChosenWeights *weights) {
  variables_release(weights->values);
  free(weights->schema);
  json_decref(weights->provenance);
  json_decref(weights->record);
  *weights = (ChosenWeights){0};
}
