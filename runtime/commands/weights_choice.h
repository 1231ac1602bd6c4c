// Which weights a command starts from.
#pragma once

#include "runtime/commands/session.h"
#include "runtime/run/stages.h"

// Zeroed, it stands for the initial weights.
typedef struct {
  Variables *values;  // may lack those that --skip-weights names
  char *schema;       // of the data that they were trained on, or NULL
  json_t *provenance; // or NULL
  json_t *record;     // the run.json of this model's run, if its folder was chosen, or NULL
  Progress origin;    // of a run that starts from them
} ChosenWeights;

// For training: --from-checkpoint or --weights, else the built-in ones, else the initial ones. They
// give the invocation the options that the prediction reads, where no flag does.
bool weights_choose_first(Session *session, ChosenWeights *weights);
// For `evaluate` and `predict`: --weights or those in --out, else those of the only finished
// run that fits the flags, else the built-in ones. They give all their options, and their seed.
bool weights_choose_trained(Session *session, WeightsUse use, ChosenWeights *weights);

// Gives all variables their first values, and then these.
bool weights_install(Session *session, const ChosenWeights *weights);
void chosen_weights_free(ChosenWeights *weights);
