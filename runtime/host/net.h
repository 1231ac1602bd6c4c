// A model with its present weights, and where they came from. Its caller keeps other threads out.
#pragma once

#include "runtime/engine/variables.h"
#include "runtime/host/host.h"
#include "runtime/library/library.h"

// The bytes of a weights file. Commands and libraries get them as the program's built-in weights.
typedef struct {
  Bytes bytes;
  HostBuffer storage; // empty for those that tfcc built in
  atomic_int holders;
} HeldWeights;

// What a training starts from: a run's checkpoint, else weights, else the initial ones.
typedef struct {
  char *checkpoint;
  HeldWeights *weights;
} StartingPoint;

struct TfccNet {
  const TfccProgram *compiled;
  TfccProgram program;  // the same, with `weights` built in
  HeldWeights *weights; // NULL for the initial ones
  WeightsFile file;     // a view of them
  json_t *schema;       // likewise, or NULL
  bool wants_initial;   // so they may predict
  char *run;            // the folder that the weights are from, or NULL
  StartingPoint origin; // of that run

  TfccHostArray *lists[TFCC_CLASSES + 1];
  int64_t counts[TFCC_CLASSES + 1];
  // Both are made when they are first needed.
  Variables *initial;
  TfccModel *predictor;
};

TfccNet *net_open(const TfccProgram *program, Error *error); // NULL on failure
void net_close(TfccNet *net);

// As host.h says.
bool net_load_weights(TfccNet *net, const char *path, Error *error);
bool net_save_weights(TfccNet *net, const char *path, Error *error);
bool net_get_weight(TfccNet *net, int64_t index, void *values, Error *error);
bool net_set_weights(TfccNet *net, const TfccHostArray *arrays, int64_t count, Error *error);
// predictor.c
bool net_predict(TfccNet *net, const TfccHostArray *inputs, void *const *outputs, Error *error);

// Fails if the weights were neither trained, loaded nor set.
bool net_check_trained(const TfccNet *net, Error *error);

// ---- From run to run ----

// Takes the weights of a run that began at `origin`, unless it has made no step.
bool net_adopt_run(TfccNet *net, const char *folder, const StartingPoint *origin, Error *error);
// The run.json of the net's run, or NULL if there is none or its folder now holds other weights.
json_t *net_record(const TfccNet *net);
// Where a further training starts. Free it.
StartingPoint net_next_origin(const TfccNet *net);

StartingPoint origin_copy(const StartingPoint *origin);
void origin_free(StartingPoint *origin);
// The program with these weights built in, which may be NULL.
TfccProgram program_with(const TfccProgram *program, const HeldWeights *weights);
