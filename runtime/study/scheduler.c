#include "runtime/study/scheduler.h"

#include "runtime/formats/inputs.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/clock.h"
#include "runtime/support/guest.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

// A round comes after so many times the seconds that the last one took to save, within these
// bounds.
static const double REST_FACTOR = 25, SHORTEST_REST = 0.1, LONGEST_REST = 5;
static const double DURABLE_SECONDS = 10; // the most that a power cut loses

struct Scheduler {
  StudySchedule schedule;
  pthread_mutex_t mutex; // guards the standings, the shelf and all below
  pthread_cond_t has_work, has_idled;
  int started, busy, busy_cores;
  LegResult *unshared; // this rank's, since the last round
  int unshared_count;
  bool has_progressed, is_ending, has_failed;
  Error error;
};

// ---- Workers ----

static void fail(Scheduler *scheduler, const Error *error) {
  if (!scheduler->has_failed) scheduler->error = *error;
  scheduler->has_failed = true;
  stop_request(STOP_FOR_FAULT);
}

static void record(Scheduler *scheduler, const LegResult *result) {
  Standings *standings = scheduler->schedule.standings;
  int64_t settled = standings->settled;
  standings_record(standings, result);
  if (standings->settled > settled) shelf_prune(scheduler->schedule.shelf);
}

void shift_keep(Shift *shift, int64_t step, HostBuffer checkpoint) {
  Scheduler *scheduler = shift->scheduler;
  pthread_mutex_lock(&scheduler->mutex);
  shelf_put(scheduler->schedule.shelf, shift->result.leg, step, checkpoint);
  scheduler->has_progressed = true;
  pthread_mutex_unlock(&scheduler->mutex);
}

// The threads for the next leg, or 0 if none can start. One core for each leg does the most work,
// so a leg gets more only where they would otherwise stand idle.
static int threads_on_offer(Scheduler *scheduler) {
  const StudySchedule *schedule = &scheduler->schedule;
  int cores = schedule->cores - scheduler->busy_cores;
  int takers = (int)smaller(cores, schedule->workers - scheduler->busy);
  takers = (int)smaller(takers, standings_prepare(schedule->standings, takers));
  if (takers <= 0 || stop_is_signalled()) return 0;
  return (int)smaller(cores / takers, schedule->useful_threads);
}

// Called and left with the mutex held.
static void work_shift(Scheduler *scheduler, int worker, int threads) {
  const StudySchedule *schedule = &scheduler->schedule;
  Shift shift = {scheduler, worker, threads, .result.leg = standings_take(schedule->standings)};
  shift.checkpoint = shelf_get(schedule->shelf, shift.result.leg);
  scheduler->busy++;
  scheduler->busy_cores += threads;
  if (threads_on_offer(scheduler)) pthread_cond_signal(&scheduler->has_work);
  pthread_mutex_unlock(&scheduler->mutex);

  Error error = {0};
  bool ok = schedule->train(schedule->context, &shift, &error);
  buffer_free(&shift.checkpoint);

  pthread_mutex_lock(&scheduler->mutex);
  scheduler->busy--;
  scheduler->busy_cores -= threads;
  if (!ok) fail(scheduler, &error);
  if (!ok || !shift.is_done) return;
  scheduler->has_progressed = true;
  HEAP_PUSH(scheduler->unshared, scheduler->unshared_count, shift.result);
  record(scheduler, &shift.result);
}

static void *work(void *context) {
  thread_use_plain_numbers();
  Scheduler *scheduler = context;
  pthread_mutex_lock(&scheduler->mutex);
  for (int worker = scheduler->started++; !scheduler->is_ending;) {
    int threads = threads_on_offer(scheduler);
    if (threads) {
      work_shift(scheduler, worker, threads);
      continue;
    }
    if (!scheduler->busy) pthread_cond_signal(&scheduler->has_idled);
    pthread_cond_wait(&scheduler->has_work, &scheduler->mutex);
  }
  pthread_mutex_unlock(&scheduler->mutex);
  return NULL;
}

// ---- Rounds ----

// The results of all ranks, for the caller to free. It frees this rank's.
static LegResult *exchange(const Ranks *ranks, LegResult *own, int *count) {
  if (ranks->count == 1) return own;
  int most = (int)ranks_maximum(ranks, *count);
  own = heap_resize(own, (size_t)most + 1, sizeof *own);
  for (int i = *count; i < most; i++) own[i] = (LegResult){.leg.trial = -1};
  LegResult *all = most ? ranks_gather(ranks, own, most * (int)sizeof *own) : NULL;
  free(own);
  *count = 0;
  for (int i = 0; all && i < most * ranks->count; i++)
    if (all[i].leg.trial >= 0) all[(*count)++] = all[i];
  return all;
}

// Checkpoints are saved before the results that count on them, and neither is saved from data that
// has changed. Returns the seconds that the saving took.
static double hold_round(Scheduler *scheduler, bool durable) {
  const StudySchedule *schedule = &scheduler->schedule;
  Standings *standings = schedule->standings;
  Error error = {0};
  pthread_mutex_lock(&scheduler->mutex);
  double start = seconds_now();
  bool ok = !scheduler->has_progressed ||
            (inputs_check(&error) && (!schedule->lock || lock_check(schedule->lock, &error)) &&
             shelf_save(schedule->shelf, durable, &error));
  double seconds = seconds_now() - start;
  schedule->stopper->has_progressed = scheduler->has_progressed;
  int count = ok ? scheduler->unshared_count : 0, news_count = standings->news_count;
  LegResult *results = scheduler->unshared;
  AUTO_FREE int32_t *news = standings->news;
  scheduler->unshared = NULL;
  standings->news = NULL;
  scheduler->unshared_count = standings->news_count = 0;
  pthread_mutex_unlock(&scheduler->mutex);

  results = exchange(schedule->ranks, results, &count);
  ok = ok &&
       (!schedule->journal || journal_append(schedule->journal, results, count, durable, &error));

  pthread_mutex_lock(&scheduler->mutex);
  for (int i = 0; schedule->ranks->count > 1 && i < count; i++) record(scheduler, &results[i]);
  if (ok) schedule->announce(schedule->context, news, news_count);
  if (!ok) fail(scheduler, &error);
  pthread_cond_signal(&scheduler->has_work);
  pthread_mutex_unlock(&scheduler->mutex);
  free(results);
  return seconds;
}

// Until the time is up, or this rank has nothing to do. Returns whether all trials are settled.
static bool rest(Scheduler *scheduler, double seconds) {
  const Standings *standings = scheduler->schedule.standings;
  struct timespec end = timespec_of(seconds_on(CLOCK_REALTIME) + seconds);
  pthread_mutex_lock(&scheduler->mutex);
  if (standings->settled < standings->rules.trials && !stop_is_signalled())
    pthread_cond_timedwait(&scheduler->has_idled, &scheduler->mutex, &end);
  bool is_over = standings->settled == standings->rules.trials;
  pthread_mutex_unlock(&scheduler->mutex);
  return is_over;
}

static void hold_rounds(Scheduler *scheduler) {
  const StudySchedule *schedule = &scheduler->schedule;
  Stopper *stopper = schedule->stopper;
  double seconds = SHORTEST_REST, next_durable = seconds_now() + DURABLE_SECONDS;
  while (ranks_maximum(schedule->ranks, !rest(scheduler, seconds)) > 0) {
    if (stop_is_due(stopper, schedule->ranks, 0)) {
      stop_request(stopper->reason);
      return;
    }
    bool durable = seconds_now() > next_durable;
    if (durable) next_durable = seconds_now() + DURABLE_SECONDS;
    seconds = ranks_maximum(schedule->ranks, REST_FACTOR * hold_round(scheduler, durable));
    seconds = fmin(seconds, fmin(LONGEST_REST, stopper->deadline - seconds_now()));
    seconds = fmax(seconds, SHORTEST_REST);
  }
}

bool scheduler_run(const StudySchedule *schedule, Error *error) {
  Scheduler scheduler = {*schedule, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                         .has_idled = PTHREAD_COND_INITIALIZER};
  AUTO_FREE pthread_t *threads = heap_zeroed((size_t)schedule->workers, sizeof *threads);
  standings_begin(schedule->standings);
  pthread_mutex_lock(&scheduler.mutex);
  int count = 0;
  while (count < schedule->workers && pthread_create(&threads[count], NULL, work, &scheduler) == 0)
    count++;
  scheduler.schedule.workers = count;
  if (!count) error_set(error, "cannot start a thread for the trials");
  if (!count) fail(&scheduler, error);
  pthread_mutex_unlock(&scheduler.mutex);

  hold_rounds(&scheduler);

  pthread_mutex_lock(&scheduler.mutex);
  scheduler.is_ending = true;
  pthread_cond_broadcast(&scheduler.has_work);
  pthread_mutex_unlock(&scheduler.mutex);
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
  hold_round(&scheduler, true);
  schedule->announce(schedule->context, schedule->standings->news, schedule->standings->news_count);
  if (scheduler.has_failed) *error = scheduler.error;
  return ranks_all_succeed(schedule->ranks, !scheduler.has_failed, error);
}
