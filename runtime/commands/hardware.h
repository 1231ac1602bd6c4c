// Which device a command runs on.
#pragma once

#include "runtime/commands/session.h"

// Follows --device, --threads, --gpus and --precision, and says in one line what it took and why.
// `entry` is the most demanding one that will run. NULL on failure.
Device *hardware_open(Session *session, int entry);
// That line. `no_gpu` says why none was taken.
void hardware_announce(Session *session, const Device *device, Error *no_gpu);
