// A command line that a command derives from its own, with a silent session that has no other
// ranks: a study's trial, an ensemble's member, or a task of a job array.
#pragma once

#include "runtime/commands/session.h"

// Zeroed, it may be closed. It must stay in place.
typedef struct {
  Session session;
  char **words;
  int word_count;
} Subsession;

// It starts with those of the parent's flags that have a value, and that it `inherits`.
void subsession_begin(Subsession *own, const Session *parent, Command command,
                      bool (*inherits)(int id));
void subsession_add(Subsession *own, const char *flag, const char *value);
// After the last flag. A failure is wrong usage, and leaves its error in the session.
bool subsession_read(Subsession *own);
void subsession_close(Subsession *own);
