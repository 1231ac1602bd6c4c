#include "runtime/run/saver.h"

#include "runtime/formats/inputs.h"
#include "runtime/run/folder.h"
#include "runtime/support/clock.h"
#include "runtime/support/guest.h"
#include "runtime/support/heap.h"

#include <pthread.h>
#include <stdlib.h>

// After a save the thread rests for this many times the processor time that it took, so that very
// short epochs do not lose a core to it.
static const double REST_FACTOR = 25;
static const double LONGEST_REST = 1;

struct Saver {
  Run *run;
  History saved; // the thread's own copy, which it reads unlocked
  pthread_t thread;

  pthread_mutex_t mutex; // guards all below
  pthread_cond_t changed;
  Snapshot pending; // if it has variables
  History history;
  bool urgent, busy, closing, failed;
  Error error;
};

// Called and left with the mutex held. Returns the processor time taken.
static double save_pending(Saver *saver) {
  Snapshot snapshot = saver->pending;
  saver->pending = (Snapshot){0};
  history_catch_up(&saver->saved, &saver->history);
  saver->urgent = false;
  saver->busy = true;
  pthread_mutex_unlock(&saver->mutex);

  Error error;
  double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
  // Checked after the steps and before the save, so no checkpoint holds a step on changed data.
  bool ok = inputs_check(&error) && run_save(saver->run, &snapshot, &saver->saved, &error);
  snapshot_release(&snapshot);
  if (!ok && folder_holds(saver->run->folder, CHECKPOINT_FILE))
    run_write_record(saver->run, "failed", IGNORED_ERROR); // the first fault is the one to tell

  pthread_mutex_lock(&saver->mutex);
  saver->busy = false;
  saver->failed = !ok;
  if (!ok) saver->error = error;
  pthread_cond_broadcast(&saver->changed);
  return seconds_on(CLOCK_THREAD_CPUTIME_ID) - start;
}

static void *keep_saving(void *argument) {
  Saver *saver = argument;
  double rested = 0;
  thread_use_plain_numbers();
  pthread_mutex_lock(&saver->mutex);
  while (!saver->closing && !saver->failed) {
    if (!saver->pending.current) {
      pthread_cond_wait(&saver->changed, &saver->mutex);
    } else if (!saver->urgent && seconds_now() < rested) {
      struct timespec until = timespec_of(rested);
      pthread_cond_timedwait(&saver->changed, &saver->mutex, &until);
    } else {
      double cost = save_pending(saver);
      rested = seconds_now() + fmin(REST_FACTOR * cost, LONGEST_REST);
    }
  }
  pthread_mutex_unlock(&saver->mutex);
  return NULL;
}

static void saver_free(Saver *saver) {
  snapshot_release(&saver->pending);
  history_free(&saver->history);
  history_free(&saver->saved);
  pthread_cond_destroy(&saver->changed);
  pthread_mutex_destroy(&saver->mutex);
  free(saver);
}

Saver *saver_start(Run *run, const History *history, Error *error) {
  Saver *saver = heap_zeroed(1, sizeof *saver);
  saver->run = run;
  saver->saved = history_like(history);
  saver->history = history_like(history);
  pthread_mutex_init(&saver->mutex, NULL);
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&saver->changed, &monotonic);
  pthread_condattr_destroy(&monotonic);
  int failure = pthread_create(&saver->thread, NULL, keep_saving, saver);
  if (!failure) return saver;
  error_set(error, "cannot start a thread: %s", strerror(failure));
  saver_free(saver);
  return NULL;
}

void saver_submit(Saver *saver, const Snapshot *snapshot, const History *history, bool urgent) {
  pthread_mutex_lock(&saver->mutex);
  bool must_wake = urgent || !saver->pending.current;
  snapshot_release(&saver->pending);
  saver->pending = (Snapshot){snapshot->progress, variables_share(snapshot->current),
                              variables_share(snapshot->best)};
  history_catch_up(&saver->history, history);
  saver->urgent |= urgent;
  if (must_wake) pthread_cond_broadcast(&saver->changed);
  pthread_mutex_unlock(&saver->mutex);
}

bool saver_check(Saver *saver, Error *error) {
  pthread_mutex_lock(&saver->mutex);
  bool failed = saver->failed;
  if (failed) *error = saver->error;
  pthread_mutex_unlock(&saver->mutex);
  return !failed;
}

bool saver_wait(Saver *saver, Error *error) {
  pthread_mutex_lock(&saver->mutex);
  saver->urgent = saver->pending.current != NULL;
  pthread_cond_broadcast(&saver->changed);
  while (!saver->failed && (saver->pending.current || saver->busy))
    pthread_cond_wait(&saver->changed, &saver->mutex);
  pthread_mutex_unlock(&saver->mutex);
  return saver_check(saver, error);
}

void saver_close(Saver *saver) {
  if (!saver) return;
  pthread_mutex_lock(&saver->mutex);
  saver->closing = true;
  pthread_cond_broadcast(&saver->changed);
  pthread_mutex_unlock(&saver->mutex);
  pthread_join(saver->thread, NULL);
  saver_free(saver);
}
