// A command line, read and checked.
#pragma once

#include "runtime/commands/flag_table.h"
#include "runtime/data/dataset.h"

typedef enum { DEVICE_AUTO, DEVICE_CPU, DEVICE_GPU } DeviceChoice;

// One flag, as the user gave it.
typedef struct {
  int id;            // a FlagId, FLAG_COUNT + i for option i, or a variant_flag
  const char *name;  // as the table spells it
  const char *value; // NULL if it takes none
} GivenFlag;

typedef struct {
  const char *program_path;
  Command command;
  const char *scheduler; // the word after `job`, or NULL
  bool is_study;         // the command is `sweep`, or a job that runs it
  const char **operands; // the settings of `sweep`, or the folders of `runs`
  int operand_count;
  GivenFlag *given; // in order
  int given_count;

  TfccTraining training; // the last train block, with the flags applied
  int64_t *epochs;       // by stage
  bool has_bare_epochs;  // they were given without the name of a stage
  int model;             // the number of the one that predicts
  double *options;

  HeaderChoice header;
  char decimal;
  RowChoices rows;
  json_t *adopted; // holds the texts of those that came with the weights
  int64_t examples;
  int64_t trials; // 0 if not given, like the next two
  int folds, fold;
  Split split;
  int64_t limit, runs;
  double checkpoint_seconds, time_limit; // the second may be INFINITY
  DeviceChoice device;
  int threads, gpus; // 0 if not given; `gpus` may be ALL_GPUS
  PrecisionId precision;
} Invocation;

// `argv` ends in NULL. A failure is wrong usage. Free the invocation either way.
bool invocation_read(Invocation *invocation, const TfccProgram *program, char *const *argv,
                     Error *error);
void invocation_free(Invocation *invocation);
// The same command line over another stage's keys. It shares the memory of the first.
bool invocation_for_stage(Invocation *invocation, const TfccProgram *program, int stage,
                          Error *error);

// Both take a GivenFlag's id. Of a flag given twice the last counts; NULL if it was not given.
const char *invocation_value(const Invocation *invocation, int id);
bool invocation_has(const Invocation *invocation, int id);

// The train block's default for a flag that reads data, or NULL.
const char *training_default(const TfccTraining *training, FlagId id);
// Where no flag says otherwise, rows are read as they were when the weights with that schema were
// trained. Further training keeps only what the numbers mean.
void invocation_adopt_rows(Invocation *invocation, const char *schema, bool trains);
bool invocation_validates(const Invocation *invocation);
// --ensemble, else --weights, else NULL.
const char *invocation_trained_weights(const Invocation *invocation);

// For a shell to read, with a space in front.
void given_flag_write(FILE *out, const GivenFlag *flag);
void invocation_write_operands(const Invocation *invocation,
                               FILE *out); // of a study, after `sweep`
// The command that goes on with the work, which is this one without --restart. The caller frees it.
char *invocation_command(const Invocation *invocation);
// As --epochs takes them, for the caller to free. NULL stands for those of the train blocks.
char *epochs_text(const TfccProgram *program, const int64_t *epochs);
