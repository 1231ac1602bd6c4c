#include "runtime/engine/variables.h"

#include "runtime/formats/digest.h"
#include "runtime/support/tensor.h"

#include <stdlib.h>

bool variable_is_in(const TfccVariable *variable, VariableSet selection) {
  if (selection == ONLY_WEIGHTS) return is_weight(variable);
  if (selection == ONLY_PICTURES) return variable->role == ROLE_PICTURE;
  if (variable->role == ROLE_OPTIMIZER && selection != ALL_VARIABLES)
    return variable->stage == selection;
  return variable->role != ROLE_FAULT;
}

static int64_t aligned_bytes(const TfccVariable *variable) {
  return (tensor_bytes(&variable->tensor) + 15) / 16 * 16;
}

int64_t variables_bytes(const TfccProgram *program, VariableSet selection) {
  int64_t bytes = 0;
  for (int i = 0; i < program->variable_count; i++)
    if (variable_is_in(&program->variables[i], selection))
      bytes += aligned_bytes(&program->variables[i]);
  return bytes;
}

Variables *variables_allocate(const TfccProgram *program, VariableSet selection, Error *error) {
  HostBuffer storage = {0};
  size_t bytes = (size_t)variables_bytes(program, selection);
  if (!buffer_allocate(&storage, bytes + 1, "a copy of the weights", error)) return NULL;
  Variables *variables =
      calloc(1, sizeof *variables + (size_t)program->variable_count * sizeof(void *));
  if (!variables) {
    buffer_free(&storage);
    error_set(error, "out of memory");
    return NULL;
  }
  variables->program = program;
  variables->storage = storage;
  atomic_init(&variables->holders, 1);
  unsigned char *next = storage.data;
  for (int i = 0; i < program->variable_count; i++) {
    if (!variable_is_in(&program->variables[i], selection)) continue;
    variables->values[i] = next;
    next += aligned_bytes(&program->variables[i]);
  }
  return variables;
}

Variables *variables_fetch(const TfccProgram *program, VariableSet selection, Device *device,
                           Error *error) {
  Variables *variables = variables_allocate(program, selection, error);
  for (int i = 0; variables && i < program->variable_count; i++) {
    if (!variables->values[i] || device->read_variable(device, i, variables->values[i], error))
      continue;
    variables_release(variables);
    return NULL;
  }
  return variables;
}

Variables *variables_read(const TfccProgram *program, const WeightsFile *file, SkipList skip,
                          Error *error) {
  const Safetensors *tensors = &file->tensors;
  if (!weights_match(tensors, program->variables, program->variable_count, skip, error)) {
    provenance_mention_defines(file->provenance, error);
    return NULL;
  }
  bool lacks_statistics = provenance_state(file->provenance).is_untrained;
  bool has_state = false; // of the optimizer, which is of no use once weights are left out
  for (int i = 0; !skip.count && i < program->variable_count; i++)
    has_state |= weights_hold_state(tensors, &program->variables[i]);
  Variables *weights = variables_allocate(program, has_state ? 0 : ONLY_WEIGHTS, error);
  for (int i = 0; weights && i < program->variable_count; i++) {
    const TfccVariable *variable = &program->variables[i];
    const TfccTensor *tensor = &variable->tensor;
    if (!(is_weight(variable) || weights_hold_state(tensors, variable)) ||
        weights_skip(skip, tensor->name) ||
        (lacks_statistics && names_include(program->prediction.statistics, tensor->name)))
      weights->values[i] = NULL;
    if (!weights->values[i] || weights_read(tensors, tensor, weights->values[i], error)) continue;
    variables_release(weights);
    return NULL;
  }
  return weights;
}

static void take_averages(const Variables *variables, NamedArray *weights, int count) {
  const TfccVariable *all = variables->program->variables;
  for (int i = 0; i < variables->program->variable_count; i++)
    for (int k = 0; all[i].average_of && variables->values[i] && k < count; k++)
      if (weights[k].name == all[all[i].average_of - 1].tensor.name)
        weights[k].array.data = variables->values[i];
}

bool variables_write(const Variables *variables, const char *path, const char *schema,
                     TrainingState state, Error *error) {
  NamedArray *tensors = calloc((size_t)variables->program->variable_count + 1, sizeof *tensors);
  char *provenance = provenance_text(variables->program, state);
  bool ok = (tensors && provenance) || FAIL(error, "cannot write %s: out of memory", path);
  if (ok) {
    Metadata metadata[] = {{SCHEMA_METADATA_KEY, schema}, {PROVENANCE_METADATA_KEY, provenance}};
    int count = variables_list(variables, ONLY_WEIGHTS, tensors);
    take_averages(variables, tensors, count);
    ok = safetensors_write(path, &(SafetensorsContents){tensors, count, metadata, 2}, error);
  }
  free(provenance);
  free(tensors);
  return ok;
}

bool variables_store(const Variables *variables, VariableSet selection, Device *device,
                     Error *error) {
  for (int i = 0; i < variables->program->variable_count; i++)
    if (variables->values[i] && variable_is_in(&variables->program->variables[i], selection) &&
        !device->write_variable(device, i, variables->values[i], error))
      return false;
  return true;
}

Variables *variables_share(Variables *variables) {
  if (variables) atomic_fetch_add(&variables->holders, 1);
  return variables;
}

void variables_release(Variables *variables) {
  if (!variables || atomic_fetch_sub(&variables->holders, 1) > 1) return;
  buffer_free(&variables->storage);
  free(variables);
}

int variables_list(const Variables *variables, VariableSet selection, NamedArray *tensors) {
  int count = 0;
  for (int i = 0; i < variables->program->variable_count; i++) {
    const TfccVariable *variable = &variables->program->variables[i];
    if (!variables->values[i] || !variable_is_in(variable, selection)) continue;
    tensors[count++] = (NamedArray){variable->tensor.name,
                                    array_of_tensor(&variable->tensor, variables->values[i])};
  }
  return count;
}

// A sum, so that it does not depend on the order in which a compiler lists the variables.
uint64_t variables_digest(const Variables *variables) {
  uint64_t sum = 0;
  for (int i = 0; i < variables->program->variable_count; i++) {
    const TfccTensor *tensor = &variables->program->variables[i].tensor;
    if (!variables->values[i]) continue;
    sum += digest(digest(0, tensor->name, strlen(tensor->name)), variables->values[i],
                  (size_t)tensor_bytes(tensor));
  }
  return sum;
}

const char *variables_not_finite(const Variables *variables) {
  for (int i = 0; i < variables->program->variable_count; i++) {
    const TfccVariable *variable = &variables->program->variables[i];
    int64_t size =
        variables->values[i] && variable->role < ROLE_TOTAL ? tensor_size(&variable->tensor) : 0;
    // A state such as a running minimum may well be infinite, but never NaN.
    if (first_not_finite(variable->tensor.type, variables->values[i], size,
                         variable->role != ROLE_PARAMETER) < size)
      return variable->tensor.name;
  }
  return NULL;
}
