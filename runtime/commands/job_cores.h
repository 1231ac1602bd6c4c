// How many cores a job asks for.
#pragma once

#include "runtime/cluster/script.h"
#include "runtime/commands/session.h"

// For each process. If the job has a number already it stays, with a note if it is far too many.
int job_cores(Session *session, const JobScript *job, int64_t runs);
