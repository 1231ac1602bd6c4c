// Finding the run that a user means, when no flag names it.
#pragma once

#include "runtime/commands/session.h"

#define BUILT_IN_WEIGHTS "built-in"

// Sets `folder`, to be freed, to the only finished run of this model under runs/ that fits the
// flags given, or to NULL if the model has no runs there. Otherwise it fails with a list of them.
// With `built_in`, the program's own weights, it looks only at runs made since they were built in.
bool run_search(Session *session, const Variables *built_in, char **folder);
// What a run's record holds to say which weights were built into its program.
json_t *built_in_digest(const TfccProgram *program);
// What tells runs of one model apart, under the names of the flags.
json_t *run_traits(const json_t *record);
