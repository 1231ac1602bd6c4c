// What weights mean beyond their values: the options and consts that they were trained under, and
// how far. A weights file holds it as JSON in its metadata, so it goes wherever the file does.
#pragma once

#include "runtime/formats/file.h"
#include "runtime/formats/weights.h"
#include "runtime/support/json.h"

#define WEIGHTS_FILE "weights.safetensors"
#define RECORD_FILE "run.json"
#define RUN_FINISHED "finished"
#define RUN_FAILED "failed"
#define INITIAL_WEIGHTS "initial"
#define SCHEMA_METADATA_KEY "tfcc.schema" // see dataset_schema
#define PROVENANCE_METADATA_KEY "tfcc.provenance"

// The run.json of a folder, or NULL if it has none of ours.
json_t *record_read(const char *folder);
bool record_is_finished(const json_t *record);                       // takes NULL
bool record_is_of(const json_t *record, const TfccProgram *program); // likewise

// ---- Writing ----

typedef struct {
  const json_t *options; // values by name
  int64_t seed, epochs, steps;
  bool is_untrained; // not even the statistics of the data can be relied on
} TrainingState;

// The text for PROVENANCE_METADATA_KEY, to be freed. NULL if memory has run out.
char *provenance_text(const TfccProgram *program, TrainingState state);
// What -D gave, by name.
json_t *provenance_defines(const TfccProgram *program);

// ---- Reading ----

// It must stay in place while it is open. Zeroed, or after a failure, it may still be closed.
typedef struct {
  Safetensors tensors;
  json_t *provenance; // NULL for weights from elsewhere, such as imported ones
  json_t *record;     // of the run in whose folder they lie, or NULL
  bool names_folder;  // the path was that folder, and so asks for the result of the run
  Path path;
} WeightsFile;

// `path` is a file or a run's folder.
bool weights_file_open(WeightsFile *file, const char *path, Error *error);
bool weights_file_open_built_in(WeightsFile *file, const TfccProgram *program, Error *error);
void weights_file_close(WeightsFile *file);

// From USE_TO_TRAIN on, the -D values of the program count as meant.
typedef enum {
  USE_TO_PREDICT,
  USE_TO_EVALUATE, // a run that has not finished will do
  USE_TO_TRAIN,    // a const may differ too, unless a -D seems to be forgotten
  USE_TO_BUILD_IN, // as to predict, but the -D values on the same command line are meant
  USE_IN_PART,     // the same, with tensors left out, so the model is meant to be another
} WeightsUse;

// Fails where the user cannot have meant these weights for this program, although they fit it.
bool weights_file_check(const WeightsFile *file, const TfccProgram *program, WeightsUse use,
                        Error *error);

// These take a NULL provenance.
TrainingState provenance_state(const json_t *provenance);
// Sets `value` to what the program's option was in training, if that is known.
bool provenance_option(const json_t *provenance, const char *name, NumberType type, double *value);
// Adds the -D values of the training to a message, since they may explain a misfit.
void provenance_mention_defines(const json_t *provenance, Error *error);

// Whether a list of TfccPrediction holds the name.
bool names_include(const char *const *names, const char *name);
