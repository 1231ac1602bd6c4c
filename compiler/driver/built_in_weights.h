// `tfcc --weights`: a file that does not fit is refused now, not in a job hours later.
#pragma once

#include "compiler/driver/request.h"
#include "runtime/formats/provenance.h"

// Loads the request's model under the -D values that its weights were trained with, wherever the
// request gives none, and opens those weights if it names any. NULL on failure.
Model *model_load_for_weights(Arena *arena, const Request *request, WeightsFile *weights,
                              Error *error);
// The same, with the weights as the bytes of a file.
Model *model_load_with_weights(Arena *arena, const Request *request, Blob *file, Error *error);

// Whether the file has exactly the module's weights, with usable values. Messages call it
// `name`, and give no remedy, since the user did not choose the file.
bool weights_fit_model(Arena *arena, const char *path, const char *name, const Model *model,
                       Error *error);
