// Random models in the language, built from the library's layers.
#pragma once

#include "ir/target/target.h"
#include "tests/backend/cases/sample.h"

// Writes random.model in the current folder, and returns its module with data for it.
Sample *random_model(int seed);
// The same with optimizers that step in turn, or several times.
Sample *random_procedure(int seed);
// Smooth ones, wide enough for products in these precisions.
Sample *random_bf16_model(int seed);
Sample *random_tf32_model(int seed);
// A model at real sizes, with widths up to 16,000 and batches up to 1,024. It has no values.
Sample *random_large_model(int seed);
// Models with values of two long axes, and for each whether a mask hides some of their tiles.
enum { BULKY_MODELS = 9 };
Sample *bulky_model(int index, int batch_size, bool *is_masked);
// Of a training step.
typedef struct {
  int nests, whole_loops; // inner loops of which a mask hides little or nothing
  int stretches;
} Tiling;
Tiling tiling_of(Sample *s, const Target *target);
// The module of this model file, with no values.
Sample *model_sample(const char *source, PrecisionId precision);
// The same, with data to run it on and the model's own first weights.
Sample *runnable_model_sample(const char *source);
