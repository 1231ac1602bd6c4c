// Time, in seconds.
#pragma once

#include <time.h>

static inline double seconds_of(struct timespec time) {
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return seconds_of(now);
}

// From an arbitrary start, and never backwards.
static inline double seconds_now(void) {
  return seconds_on(CLOCK_MONOTONIC);
}

static inline struct timespec timespec_of(double seconds) {
  time_t whole = (time_t)seconds;
  return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}
