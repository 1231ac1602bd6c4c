// Models that Keras 2 or 3 saved, as .keras, as .h5, or as JSON and weights.
#pragma once

#include "compiler/interop/import.h"

// What to_json() gives.
bool is_keras_json(Bytes file);

// An import without bytes is a folder, as model.save(..., zipped=False) writes.
Importer import_keras;
