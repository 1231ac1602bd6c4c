// The weights that a model's program starts from at seed 0.
#pragma once

#include "compiler/driver/request.h"
#include "runtime/formats/safetensors.h"

// `options` has a value for each of the model's.
bool initial_weights_open(Arena *arena, const Request *request, const Model *model,
                          const double *options, Safetensors *weights, Error *error);
