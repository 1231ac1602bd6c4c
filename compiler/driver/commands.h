// The subcommands of tfcc.
#pragma once

#include "ir/support/arena.h"
#include "runtime/support/error.h"

typedef enum { STATUS_DONE, STATUS_FAULT, STATUS_USAGE } Status;

// `words` follow the subcommand's name, and end in NULL. A command that fails leaves its message
// in `error`, or an empty one if it has printed a diagnostic itself.
typedef Status Subcommand(Arena *arena, char *const *words, Error *error);

Subcommand command_compile, command_check, command_doctor, command_import, command_fetch,
    command_init, command_export;
