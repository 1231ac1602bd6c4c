// What `evaluate` and `predict` both need: trained weights on a device, and rows.
#pragma once

#include "runtime/commands/weights_choice.h"

typedef struct {
  ChosenWeights weights;
  Dataset *dataset;  // NULL for a model without inputs
  Rows rows;         // up to --limit; a model without inputs may have some too
  const char *split; // what to call them
} Inference;

// `name` is ENTRY_EVALUATE or ENTRY_PREDICT. Close it either way.
bool inference_open(Inference *inference, Session *session, const char *name);
void inference_close(Inference *inference);
