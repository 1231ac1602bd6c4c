#include "runtime/device/gpu/watchdog.h"

#include "runtime/support/guest.h"
#include "runtime/support/heap.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

// Counting ticks leaves out the time for which the scheduler has suspended the job.
enum { TICKS_PER_SECOND = 10 };

struct Watchdog {
  pthread_t thread;
  double seconds;
  atomic_int entered;
  atomic_long idle_ticks;
  atomic_bool is_stopped;
};

static void *watch(void *argument) {
  Watchdog *watchdog = argument;
  while (!watchdog->is_stopped) {
    usleep(1000000 / TICKS_PER_SECOND);
    if (!watchdog->entered ||
        (double)++watchdog->idle_ticks <= watchdog->seconds * TICKS_PER_SECOND)
      continue;
    Error error;
    error_set(&error,
              "the GPUs have waited for each other for %g s, so one has died or NCCL is "
              "stuck; the same command goes on from the last checkpoint (NCCL_DEBUG=WARN tells "
              "more, and TFCC_RANK_TIMEOUT sets the seconds)",
              watchdog->seconds);
    process_give_up(error.message); // the driver's exit handlers would wait too
  }
  return NULL;
}

Watchdog *watchdog_start(double seconds, Error *error) {
  Watchdog *watchdog = heap_zeroed(1, sizeof *watchdog);
  watchdog->seconds = seconds;
  if (pthread_create(&watchdog->thread, NULL, watch, watchdog) == 0) return watchdog;
  free(watchdog);
  error_set(error, "cannot start a thread to watch the GPUs");
  return NULL;
}

void watchdog_note_progress(Watchdog *watchdog) {
  if (watchdog) watchdog->idle_ticks = 0;
}

void watchdog_enter(Watchdog *watchdog) {
  watchdog_note_progress(watchdog);
  if (watchdog) watchdog->entered++;
}

void watchdog_leave(Watchdog *watchdog) {
  watchdog_note_progress(watchdog);
  if (watchdog) watchdog->entered--;
}

void watchdog_stop(Watchdog *watchdog) {
  if (!watchdog) return;
  watchdog->is_stopped = true;
  pthread_join(watchdog->thread, NULL);
  free(watchdog);
}
