// Turning a finished import into X.model and X.safetensors.
#pragma once

#include "compiler/interop/import.h"
#include "runtime/formats/file.h"

// Writes both files or neither, and only after the front end has taken the one and found that the
// other fits it, as far as gaps let it see. Other contents that either file had are kept in a
// backup.
bool import_deliver(Import *import, const char *model_path, const char *weights_path, Error *error);

// Backs up, with a note, what the replacement would overwrite.
bool keep_earlier(const Replacement *file, const char *path, Error *error);
