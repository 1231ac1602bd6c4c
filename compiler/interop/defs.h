// Defs that the library lacks. An importer copies those that a model file calls into that file.
#pragma once

#include "compiler/interop/spelling.h"
#include "compiler/syntax/tree.h"
#include "runtime/support/embedded.h"

typedef struct {
  const Unit *unit;   // the defs that it has to offer
  Names *identifiers; // of the model file
  Text *source;       // where the copies go
  Table copies;       // their names, by those in the unit
} DefCopier;

// In the files each def is a paragraph, with its comment.
DefCopier def_copier_start(const EmbeddedFile *files, Names *identifiers, Text *source);
// The name of the def's copy. The first call writes that copy, after those of the defs it calls.
const char *copy_def(DefCopier *copier, const Declaration *def);
