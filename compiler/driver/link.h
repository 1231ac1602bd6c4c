// Joins generated code and the runtime that tfcc carries. The linker is tfcc's own lld, unless the
// product needs what only a C compiler of the system has.
#pragma once

#include "compiler/driver/request.h"

// Writes the program, or the files of the library, that the request names.
bool link_product(Arena *arena, const Request *request, const Model *model, BlobList objects,
                  Error *error);
// Fails if a library of this name would clash with the C library.
bool library_name_check(Arena *arena, const Model *model, Error *error);
