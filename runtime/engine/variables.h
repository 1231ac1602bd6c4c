// A copy of a program's variables in host memory. Once filled it never changes, so the training
// loop and the thread that saves can share it.
#pragma once

#include "runtime/device/device.h"
#include "runtime/formats/provenance.h"
#include "runtime/support/tensor.h"

#include <stdatomic.h>

// A stage's number, for all that it needs to go on, or else one of these.
typedef int VariableSet;
enum { ONLY_WEIGHTS = -1, ONLY_PICTURES = -2, ALL_VARIABLES = -3 };

bool variable_is_in(const TfccVariable *variable, VariableSet selection);

typedef struct {
  const TfccProgram *program;
  HostBuffer storage;
  atomic_int holders;
  void *values[]; // by variable; NULL for one that is not selected
} Variables;

int64_t variables_bytes(const TfccProgram *program, VariableSet selection);

// Both give NULL on failure. The first leaves the values for the caller to fill.
Variables *variables_allocate(const TfccProgram *program, VariableSet selection, Error *error);
Variables *variables_fetch(const TfccProgram *program, VariableSet selection, Device *device,
                           Error *error);
// The weights of a file, which must fit the model, or NULL. Those skipped are not selected, nor are
// statistics that were never computed.
Variables *variables_read(const TfccProgram *program, const WeightsFile *file, SkipList skip,
                          Error *error);
// Replaces a weights file, in which moving averages stand for their weights. `schema` may be NULL.
bool variables_write(const Variables *variables, const char *path, const char *schema,
                     TrainingState state, Error *error);
bool variables_store(const Variables *variables, VariableSet selection, Device *device,
                     Error *error);

// Both take NULL. The last holder's release frees the copy.
Variables *variables_share(Variables *variables);
void variables_release(Variables *variables);

// Adds a view of each selected variable to `tensors`, and returns how many.
int variables_list(const Variables *variables, VariableSet selection, NamedArray *tensors);
// Of the values held and of which those are.
uint64_t variables_digest(const Variables *variables);
// The name of a variable that training has ruined, or NULL.
const char *variables_not_finite(const Variables *variables);
