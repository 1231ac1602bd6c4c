// Why a job has to stop before its work is done: a signal, or the time limit.
#pragma once

#include "runtime/ranks/ranks.h"

typedef struct {
  double deadline; // on seconds_now's clock, or INFINITY
  // The deadline counts only once a step is done, so that a chain of short jobs still ends.
  bool has_progressed;
  int reason; // 0 until a stop is due
} Stopper;

// From now on, the signals that schedulers and users send ask for a stop.
void stop_catch_signals(void);
// Stops every thread's training as a signal would. The reason is a stopper's, or this one.
enum { STOP_FOR_FAULT = 999 };
void stop_request(int reason);
void stop_forget(void); // for a process that goes on to another command
bool stop_is_signalled(void);

// Whether to stop now rather than work for `seconds` more. All ranks ask, and get one answer.
bool stop_is_due(Stopper *stopper, const Ranks *ranks, double seconds);
const char *stop_reason(const Stopper *stopper); // "SIGTERM", "the time limit"
