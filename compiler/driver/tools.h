// The system's programs that tfcc runs. Each gives a full path, or NULL with the remedy.
#pragma once

#include "ir/support/arena.h"
#include "runtime/support/error.h"

// Whether every product is linked by it: the user has named one, or the runtime is sanitized.
bool links_with_c_compiler(void);
// $TFCC_CC, else the first found of cc, gcc, clang and the one that built tfcc.
const char *find_c_compiler(Arena *arena, Error *error);
// $TFCC_MPICC, else mpicc.
const char *find_mpi_compiler(Arena *arena, Error *error);
// $TFCC_CROSS_CC, else the one for AArch64.
const char *find_cross_compiler(Arena *arena, Error *error);

const char *absolute_path(Arena *arena, const char *path);
