// Ends the process when GPUs that wait for each other stop making progress. A call that is stuck
// in NCCL or in the driver cannot be cancelled, so nothing gentler is sure to work.
#pragma once

#include "runtime/support/error.h"

typedef struct Watchdog Watchdog;

Watchdog *watchdog_start(double seconds, Error *error);

// These take NULL. Time counts only between an enter and its leave, from the last of the three.
void watchdog_enter(Watchdog *watchdog);
void watchdog_note_progress(Watchdog *watchdog);
void watchdog_leave(Watchdog *watchdog);
void watchdog_stop(Watchdog *watchdog);
