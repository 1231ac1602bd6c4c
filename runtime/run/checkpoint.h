// The checkpoint: one safetensors file that holds a snapshot, the history and the run's definition,
// under a format version and a checksum. docs/runs.md describes it.
#pragma once

#include "runtime/formats/safetensors.h"
#include "runtime/run/history.h"
#include "runtime/run/snapshot.h"
#include "runtime/support/json.h"

typedef struct {
  char text[17];
} Checksum;

// The digest of the state, plus that of each tensor's name, type, shape and values.
Checksum checkpoint_checksum(const char *state, const NamedArray *tensors, int count);

bool checkpoint_write(const char *path, const json_t *definition, const Snapshot *snapshot,
                      const History *history, Error *error);

// The same to a stream, which messages call `name`.
bool checkpoint_print(FILE *stream, const char *name, const json_t *definition,
                      const Snapshot *snapshot, const History *history, Error *error);

typedef struct {
  Safetensors file;
  json_t *state;
} Checkpoint;

// Fails unless the file is whole and of a version that this program reads. Close it either way.
bool checkpoint_open(Checkpoint *checkpoint, const char *path, Error *error);
// The same for bytes, which it takes over.
bool checkpoint_parse(Checkpoint *checkpoint, const char *path, HostBuffer bytes, Error *error);
const json_t *checkpoint_definition(const Checkpoint *checkpoint);
// `history` must have its series, and no epochs.
bool checkpoint_read(Checkpoint *checkpoint, const TfccProgram *program, Snapshot *snapshot,
                     History *history, Error *error);
// The weights and the optimizers' states for a new run, and where that begins. NULL on failure.
Variables *checkpoint_inherit(const Checkpoint *checkpoint, const TfccProgram *program,
                              Progress *origin, Error *error);
void checkpoint_close(Checkpoint *checkpoint);
