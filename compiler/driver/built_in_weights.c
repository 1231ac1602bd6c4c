#include "compiler/driver/built_in_weights.h"

#include "codegen/image/tables.h"
#include "compiler/driver/prediction.h"
#include "runtime/support/heap.h"
#include "runtime/support/tensor.h"

#include <stdlib.h>

static bool check_values(const Safetensors *file, const TfccTensor *tensor, Error *error) {
  AUTO(buffer_free) HostBuffer values = {0};
  return buffer_allocate(&values, (size_t)tensor_bytes(tensor), tensor->name, error) &&
         weights_read(file, tensor, values.data, error);
}

static bool check_fit(Arena *arena, const Safetensors *file, const Model *model, Error *error) {
  LIST(TfccVariable) weights = {0};
  TfccProgram program = {0};
  tabulate_module(&program, &model->module, model->real);
  for (int i = 0; i < program.variable_count; i++)
    if (is_weight(&program.variables[i])) PUSH(arena, weights, program.variables[i]);
  if (!weights_match(file, weights.items, weights.count, (SkipList){0}, error)) return false;
  for (int i = 0; i < weights.count; i++)
    if (!check_values(file, &weights.items[i].tensor, error)) return false;
  return true;
}

bool weights_fit_model(Arena *arena, const char *path, const char *name, const Model *model,
                       Error *error) {
  AUTO(buffer_free) HostBuffer bytes = {0};
  AUTO(safetensors_close) Safetensors file = {0};
  if (!file_map(path, &bytes, error)) return false;
  if (safetensors_parse(&file, name, buffer_bytes(&bytes), error) &&
      check_fit(arena, &file, model, error))
    return true;
  error_drop_remedy(error);
  return false;
}

static Model *load(Arena *arena, const Request *request, const Define *defines, int count) {
  return model_load(arena, request->model_path, defines, count,
                    precision_of(request->targets.options.precision)->accumulate, stderr);
}

// A -D value can bring other consts into the model, so the weights say which ones count.
static Model *load_as_trained(Arena *arena, const Request *request, const json_t *provenance) {
  Model *model = load(arena, request, request->defines.items, request->defines.count);
  LIST(Define) defines = {0};
  bool adopts = false;
  for (int i = 0; model && i < model->consts.count; i++) {
    const TfccConst *constant = &model->consts.items[i];
    const char *value = constant->define;
    if (!value && json_object_get(json_object_get(provenance, "consts"), constant->name))
      value = json_string_value(
          json_object_get(json_object_get(provenance, "defines"), constant->name));
    if (value) PUSH(arena, defines, (Define){constant->name, arena_format(arena, "%s", value)});
    if (value == constant->define) continue;
    fprintf(stderr, "note: the weights bring -D %s=%s\n", constant->name, value);
    adopts = true;
  }
  return adopts ? load(arena, request, defines.items, defines.count) : model;
}

static bool check_meaning(Arena *arena, const WeightsFile *weights, const Model *model,
                          Error *error) {
  TfccProgram program = {.source = model->source,
                         .meaning = model->meaning,
                         .consts = model->consts.items,
                         .const_count = model->consts.count,
                         .prediction = prediction_of(arena, model)};
  return weights_file_check(weights, &program, USE_TO_BUILD_IN, error);
}

// The provenance may have come from a run's record, which the program will not have.
static bool copy_with_provenance(Arena *arena, const WeightsFile *weights, Blob *file,
                                 Error *error) {
  const Safetensors *source = &weights->tensors;
  AUTO_FREE char *provenance = json_print(weights->provenance, JSON_COMPACT);
  Metadata metadata[] = {{SCHEMA_METADATA_KEY, safetensors_metadata(source, SCHEMA_METADATA_KEY)},
                         {PROVENANCE_METADATA_KEY, provenance}};
  SafetensorsContents contents = {source->tensors, source->count, metadata, COUNT_OF(metadata)};
  HeapText copy;
  bool good = safetensors_print(heap_text_begin(&copy), source->name, &contents, error);
  AUTO_FREE char *bytes = heap_text_end(&copy);
  *file = (Blob){arena_copy(arena, bytes, copy.size), copy.size};
  return good;
}

Model *model_load_for_weights(Arena *arena, const Request *request, WeightsFile *weights,
                              Error *error) {
  error->message[0] = '\0'; // a fault in the model is printed as a diagnostic
  if (request->weights && !weights_file_open(weights, request->weights, error)) return NULL;
  Model *model = load_as_trained(arena, request, weights->provenance);
  if (!model || !request->weights) return model;
  if (check_fit(arena, &weights->tensors, model, error))
    return check_meaning(arena, weights, model, error) ? model : NULL;
  error_drop_remedy(error); // only programs have --skip-weights
  return NULL;
}

Model *model_load_with_weights(Arena *arena, const Request *request, Blob *file, Error *error) {
  AUTO(weights_file_close) WeightsFile weights = {0};
  Model *model = model_load_for_weights(arena, request, &weights, error);
  *file = (Blob){0};
  if (!model || !request->weights) return model;
  return copy_with_provenance(arena, &weights, file, error) ? model : NULL;
}
