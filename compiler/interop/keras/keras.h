// Models that Keras 2 or 3 saved, as .keras or .h5.
#pragma once

#include "compiler/interop/import.h"

// An import without bytes is a folder, as model.save(..., zipped=False) writes.
Importer import_keras;
