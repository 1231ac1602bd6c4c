// One function for each command, each in a file of its name.
#pragma once

#include "runtime/commands/session.h"

ExitStatus command_train(Session *session);
ExitStatus command_evaluate(Session *session);
ExitStatus command_predict(Session *session);
ExitStatus command_sweep(Session *session);
ExitStatus command_runs(Session *session);
ExitStatus command_summary(Session *session);
ExitStatus command_weights(Session *session);
ExitStatus command_devices(Session *session);
ExitStatus command_bench(Session *session);
ExitStatus command_plan(Session *session);
ExitStatus command_compare(Session *session);
ExitStatus command_job(Session *session);
ExitStatus command_help(Session *session);
