// What a model's prediction depends on, so that weights can be checked against it.
#pragma once

#include "compiler/evaluate/model.h"

TfccPrediction prediction_of(Arena *arena, const Model *model);
