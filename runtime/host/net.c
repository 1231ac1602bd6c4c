#include "runtime/host/net.h"

#include "runtime/engine/engine.h"
#include "runtime/host/arrays.h"
#include "runtime/run/folder.h"
#include "runtime/support/nearest.h"

#include <stdlib.h>

// ---- Weights in memory ----

static HeldWeights *weights_share(HeldWeights *weights) {
  if (weights) weights->holders++;
  return weights;
}

static void weights_release(HeldWeights *weights) {
  if (!weights || --weights->holders > 0) return;
  buffer_free(&weights->storage);
  free(weights);
}

static HeldWeights *weights_hold(Bytes bytes, HostBuffer storage) {
  return heap_copy(&(HeldWeights){bytes, storage, 1}, sizeof(HeldWeights));
}

// A copy, since a mapped file may be changed or removed. NULL on failure.
static HeldWeights *weights_copy(const WeightsFile *file, Error *error) {
  const HostBuffer *mapped = &file->tensors.file;
  HostBuffer copy = {0};
  if (!buffer_allocate(&copy, mapped->size, "the weights", error)) return NULL;
  memcpy(copy.data, mapped->data, mapped->size);
  return weights_hold(buffer_bytes(&copy), copy);
}

static HeldWeights *weights_print(const SafetensorsContents *contents, Error *error) {
  char *bytes = NULL;
  size_t size = 0;
  FILE *stream = open_memstream(&bytes, &size);
  error_set(error, "there is no memory for a copy of the weights");
  bool ok = stream && safetensors_print(stream, "the weights", contents, error) && !ferror(stream);
  if (stream && fclose(stream) != 0) ok = false;
  HostBuffer storage = {(unsigned char *)bytes, .size = size};
  if (!ok) free(bytes);
  return ok ? weights_hold(buffer_bytes(&storage), storage) : NULL;
}

TfccProgram program_with(const TfccProgram *program, const HeldWeights *weights) {
  TfccProgram result = *program;
  result.weights = weights ? weights->bytes.data : NULL;
  result.weight_bytes = weights ? weights->bytes.size : 0;
  return result;
}

// ---- What the host is told ----

static void list_tensor(TfccNet *net, TfccHostList which, const TfccTensor *tensor, bool has_rows) {
  TfccHostArray array = {tensor->name, number_name(tensor->type), .rank = tensor->rank + has_rows,
                         .shape = {-1}};
  memcpy(array.shape + has_rows, tensor->shape, sizeof tensor->shape);
  HEAP_PUSH(net->lists[which], net->counts[which], array);
}

static void list_model(TfccNet *net) {
  const TfccProgram *program = net->compiled;
  for (int i = 0; i < signature_at(program, 0).column_count; i++)
    list_tensor(net, program->columns[i].is_target ? TFCC_TARGETS : TFCC_INPUTS,
                &program->columns[i].tensor, false);
  const TfccEntry *entry = entry_named(program, ENTRY_PREDICT);
  for (int i = 0; i < entry->output_count; i++)
    list_tensor(net, TFCC_OUTPUTS, &entry->outputs[i].tensor, entry->outputs[i].batched);
  for (int i = 0; i < program->variable_count; i++)
    if (is_weight(&program->variables[i]))
      list_tensor(net, TFCC_WEIGHTS, &program->variables[i].tensor, false);
  net->lists[TFCC_CLASSES] = heap_zeroed(1, sizeof(TfccHostArray));
}

static void list_classes(TfccNet *net) {
  const json_t *classes = json_object_get(net->schema, "classes");
  int64_t count = (int64_t)json_array_size(classes);
  const char **texts = count ? heap_zeroed((size_t)count, sizeof *texts) : NULL;
  for (int64_t i = 0; i < count; i++)
    texts[i] = json_string_value(json_array_get(classes, (size_t)i));
  free((void *)net->lists[TFCC_CLASSES]->texts);
  *net->lists[TFCC_CLASSES] =
      (TfccHostArray){"classes", .rank = 1, .shape = {count}, .texts = texts, count};
  net->counts[TFCC_CLASSES] = count > 0;
}

// ---- Changing the weights ----

// Takes over the weights, which may be NULL, and forgets the run.
static bool install(TfccNet *net, HeldWeights *weights, Error *error) {
  TfccProgram program = program_with(net->compiled, weights);
  WeightsFile file = {0};
  if (weights && !weights_file_open_built_in(&file, &program, error)) {
    weights_file_close(&file);
    weights_release(weights);
    return false;
  }
  tfcc_destroy(net->predictor);
  variables_release(net->initial);
  weights_file_close(&net->file);
  weights_release(net->weights);
  json_decref(net->schema);
  free(net->run);
  origin_free(&net->origin);
  net->predictor = NULL, net->initial = NULL, net->run = NULL;
  net->program = program, net->weights = weights, net->file = file;
  const char *schema = safetensors_metadata(&file.tensors, SCHEMA_METADATA_KEY);
  net->schema = schema ? json_loads(schema, 0, NULL) : NULL;
  list_classes(net);
  return true;
}

TfccNet *net_open(const TfccProgram *program, Error *error) {
  TfccNet *net = heap_zeroed(1, sizeof *net);
  net->compiled = program;
  list_model(net);
  Bytes built_in = {program->weights, program->weight_bytes};
  if (install(net, built_in.data ? weights_hold(built_in, (HostBuffer){0}) : NULL, error))
    return net;
  net_close(net);
  return NULL;
}

void net_close(TfccNet *net) {
  install(net, NULL, IGNORED_ERROR);
  for (int i = 0; i <= TFCC_CLASSES; i++) free(net->lists[i]);
  free(net);
}

bool net_check_trained(const TfccNet *net, Error *error) {
  if (net->weights ? !provenance_state(net->file.provenance).is_untrained
                   : net->wants_initial || !net->counts[TFCC_WEIGHTS])
    return true;
  return FAIL(error,
              "the model has no trained weights" REMEDY
              "fit it or load some first; the path \"" INITIAL_WEIGHTS "\" loads untrained ones");
}

bool net_load_weights(TfccNet *net, const char *path, Error *error) {
  if (strcmp(path, INITIAL_WEIGHTS) == 0) return net->wants_initial = install(net, NULL, error);
  AUTO(weights_file_close) WeightsFile file = {0};
  Variables *values = weights_file_open(&file, path, error)
                          ? variables_read(net->compiled, &file, (SkipList){0}, error)
                          : NULL;
  WeightsUse use = provenance_state(file.provenance).is_untrained ? USE_TO_TRAIN : USE_TO_PREDICT;
  bool fits = values && weights_file_check(&file, net->compiled, use, error);
  variables_release(values);
  HeldWeights *weights = fits ? weights_copy(&file, error) : NULL;
  return weights && install(net, weights, error);
}

static bool draw_initial(TfccNet *net, Error *error) {
  if (net->initial) return true;
  AUTO(engine_close) Engine engine = {0};
  Device *device = cpu_device_open(net->compiled, 1, error);
  if (device && engine_open(&engine, net->compiled, device, NULL, error) &&
      engine_initialize(&engine, NULL, error))
    net->initial = variables_fetch(net->compiled, ONLY_WEIGHTS, device, error);
  return net->initial != NULL;
}

// Its place among the variables, or -1.
static int find_weight(const TfccProgram *program, const char *name, Error *error) {
  Nearest nearest = {.word = name};
  for (int i = 0; i < program->variable_count; i++) {
    if (!is_weight(&program->variables[i])) continue;
    if (strcmp(program->variables[i].tensor.name, name) == 0) return i;
    nearest_offer(&nearest, program->variables[i].tensor.name);
  }
  error_set(error, "the model has no weight %s", name);
  if (nearest.name) error_add(error, REMEDY "did you mean %s?", nearest.name);
  return -1;
}

static bool read_weight(TfccNet *net, int variable, void *values, Error *error) {
  const TfccTensor *tensor = &net->compiled->variables[variable].tensor;
  if (net->weights) return weights_read(&net->file.tensors, tensor, values, error);
  if (!draw_initial(net, error)) return false;
  memcpy(values, net->initial->values[variable], (size_t)tensor_bytes(tensor));
  return true;
}

bool net_get_weight(TfccNet *net, int64_t index, void *values, Error *error) {
  if (index < 0 || index >= net->counts[TFCC_WEIGHTS])
    return FAIL(error, "the model has no weight number %lld", (long long)index);
  return read_weight(net, find_weight(net->compiled, net->lists[TFCC_WEIGHTS][index].name, error),
                     values, error);
}

static bool overwrite(Variables *values, const TfccHostArray *given, Error *error) {
  Array array;
  int index = find_weight(values->program, given->name ? given->name : "", error);
  if (index < 0 || !array_from_host(given, &array, error)) return false;
  const TfccTensor *tensor = &values->program->variables[index].tensor;
  if (given->texts || given->time_unit) return FAIL(error, "%s takes numbers", tensor->name);
  if (array.rank != tensor->rank ||
      memcmp(array.shape, tensor->shape, (size_t)array.rank * sizeof *array.shape) != 0)
    return FAIL(error, "%s has the shape %s, not %s", tensor->name,
                tuple_text(tensor->rank, tensor->shape).text,
                tuple_text(array.rank, array.shape).text);
  return array_convert(&array, tensor->type, values->values[index]) == array_size(&array) ||
         FAIL(error, "a value for %s does not fit its type, %s", tensor->name,
              number_name(tensor->type));
}

// The statistics of the data stay unknown until one of them is set.
static bool lacks_statistics(const TfccNet *net, const TfccHostArray *arrays, int64_t count) {
  const char *const *statistics = net->compiled->prediction.statistics;
  bool lacks = statistics && *statistics &&
               (!net->weights || provenance_state(net->file.provenance).is_untrained);
  for (int64_t i = 0; lacks && i < count; i++) lacks = !names_include(statistics, arrays[i].name);
  return lacks;
}

// The present weights with these changes, and with what they mean. NULL on failure.
static HeldWeights *changed_weights(TfccNet *net, const TfccHostArray *arrays, int64_t count,
                                    Error *error) {
  const TfccProgram *program = net->compiled;
  Variables *values = variables_allocate(program, ONLY_WEIGHTS, error);
  bool ok = values != NULL;
  for (int i = 0; ok && i < program->variable_count; i++)
    ok = !values->values[i] || read_weight(net, i, values->values[i], error);
  for (int64_t i = 0; ok && i < count; i++) ok = overwrite(values, &arrays[i], error);
  const char *ruined = ok ? variables_not_finite(values) : NULL;
  if (ruined) ok = FAIL(error, "%s would not be finite", ruined);
  HeldWeights *weights = NULL;
  if (ok) {
    TrainingState state = provenance_state(net->file.provenance);
    state.is_untrained = lacks_statistics(net, arrays, count);
    AUTO_FREE char *provenance = provenance_text(program, state);
    Metadata metadata[] = {
        {SCHEMA_METADATA_KEY, safetensors_metadata(&net->file.tensors, SCHEMA_METADATA_KEY)},
        // Weights from elsewhere have none, and must not pass for those of a run.
        {PROVENANCE_METADATA_KEY, net->file.provenance || state.is_untrained ? provenance : NULL}};
    AUTO_FREE NamedArray *tensors = heap_zeroed((size_t)program->variable_count, sizeof *tensors);
    int listed = variables_list(values, ONLY_WEIGHTS, tensors);
    weights = weights_print(&(SafetensorsContents){tensors, listed, metadata, 2}, error);
  }
  variables_release(values);
  return weights;
}

bool net_set_weights(TfccNet *net, const TfccHostArray *arrays, int64_t count, Error *error) {
  HeldWeights *weights = changed_weights(net, arrays, count, error);
  return weights && install(net, weights, error);
}

bool net_save_weights(TfccNet *net, const char *path, Error *error) {
  if (!net->weights && !net_check_trained(net, error)) return false;
  HeldWeights *weights =
      net->weights ? weights_share(net->weights) : changed_weights(net, NULL, 0, error);
  bool ok = weights && file_replace(path, weights->bytes.data, weights->bytes.size, error);
  weights_release(weights);
  return ok;
}

// ---- From run to run ----

StartingPoint origin_copy(const StartingPoint *origin) {
  return (StartingPoint){origin->checkpoint ? heap_format("%s", origin->checkpoint) : NULL,
                         weights_share(origin->weights)};
}

void origin_free(StartingPoint *origin) {
  free(origin->checkpoint);
  weights_release(origin->weights);
  *origin = (StartingPoint){0};
}

bool net_adopt_run(TfccNet *net, const char *folder, const StartingPoint *origin, Error *error) {
  AUTO(weights_file_close) WeightsFile file = {0};
  if (!weights_file_open(&file, folder, error)) return false;
  if (provenance_state(file.provenance).is_untrained) return true;
  HeldWeights *weights = weights_copy(&file, error);
  if (!weights || !install(net, weights, error)) return false;
  net->run = realpath(folder, NULL);
  net->origin = origin_copy(origin);
  return true;
}

json_t *net_record(const TfccNet *net) {
  AUTO(buffer_free) HostBuffer file = {0};
  if (!net->run || !file_map(path_in(net->run, WEIGHTS_FILE).text, &file, IGNORED_ERROR))
    return NULL;
  Bytes own = net->weights->bytes;
  return file.size == own.size && !memcmp(file.data, own.data, own.size) ? record_read(net->run)
                                                                         : NULL;
}

// Where early stopping has gone back to better weights, the checkpoint's are not the net's.
StartingPoint net_next_origin(const TfccNet *net) {
  json_auto_t *record = net_record(net);
  const json_t *best = json_object_get(record, "best_epoch");
  bool goes_on = record && folder_holds(net->run, CHECKPOINT_FILE) &&
                 (!best || (record_is_finished(record) &&
                            json_equal(best, json_object_get(record, "epochs_done"))));
  return origin_copy(goes_on ? &(StartingPoint){.checkpoint = net->run}
                             : &(StartingPoint){.weights = net->weights});
}
