// From a syntax tree to a model, and what `tfcc check` says of one.
#pragma once

#include "compiler/evaluate/model.h"
#include "ir/plan/plan.h"

// Evaluates the program, and takes its gradients. A fault ends in the diagnostics' longjmp.
Model *lower_model(Diagnostics *diagnostics, const Program *program, NumberType real);
// The plan, for any processor, gives the need of memory.
const char *model_summary(Arena *arena, const Model *model, const Plan *plan);
