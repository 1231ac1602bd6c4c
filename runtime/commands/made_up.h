// The examples that a data block without fields makes up.
#pragma once

#include "runtime/commands/session.h"

// Whether they stand in for data: the model has such a block, and no source is named.
bool session_makes_up_rows(const Session *session, const char *source);
// Makes --examples of them, with the engine's variables and step as they are. NULL on failure.
Dataset *made_up_open(Session *session, const DatasetOptions *options);
