// Random models in the language, built from the library's layers.
#pragma once

#include "tests/backend/cases/sample.h"

// Writes random.model in the current folder, and returns its module with data for it.
Sample *random_model(int seed);
// The same at real sizes, with widths up to 16,000 and batches up to 1,024. It has no values.
Sample *random_large_model(int seed);
// The module of this model file, with no values.
Sample *model_sample(const char *source);
