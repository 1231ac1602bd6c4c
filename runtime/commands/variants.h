// Which of the programs that `tfcc --variants` has built into this executable a command runs.
#pragma once

#include "runtime/commands/session.h"

// Reads the command line, and gives the session the variant that its flags name. Where they leave a
// const open, it has the value that the weights were trained under. A failure is wrong usage.
bool session_read(Session *session, char *const *argv);
// "32, 64, 128", with the default first, for the caller to free.
char *variant_values(const TfccProgram *variants, int constant);
