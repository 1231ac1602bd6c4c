// What `evaluate` and `predict` both need: trained weights on a device, and rows.
#pragma once

#include "runtime/commands/weights_choice.h"

typedef struct Inference {
  const struct Inference
      *like; // or NULL: these rows are to be its examples, and are shared if they can be
  const char *source;
  const TfccProgram *program;
  ChosenWeights weights;
  Dataset *dataset;  // NULL for a model without inputs
  Rows rows;         // up to --limit; a model without inputs may have some too
  const char *split; // what to call them
} Inference;

// `name` is ENTRY_EVALUATE or ENTRY_PREDICT. It starts zeroed but for `like`. Close it either way.
bool inference_open(Inference *inference, Session *session, const char *name);
void inference_close(Inference *inference);

// Runs the model's prediction over the rows, and hands the outputs of each pass to `take`.
typedef bool OutputsTaker(void *context, void *const *outputs, int64_t first, int64_t count);
bool predict_in_passes(Session *session, const Rows *rows, OutputsTaker *take, void *context);
