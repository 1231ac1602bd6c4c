// Keeps --to from replacing what cannot be made again.
#pragma once

#include "runtime/commands/session.h"

// Fails if --to would replace a run's own files, any data that the model or a run is known to read,
// or a numbered file that is no earlier prediction. `source` may be NULL.
bool destination_check(Session *session, const char *source);
// The same where --to names just one file.
bool destination_check_one(Session *session);
