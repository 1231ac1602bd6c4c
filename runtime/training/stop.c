#include "runtime/training/stop.h"

#include "runtime/support/clock.h"
#include "runtime/support/guest.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

enum { TIME_LIMIT = 1000, IMPATIENT_SECONDS = 2 };

static const struct {
  int number;
  const char *name;
} SIGNALS[] = {{SIGTERM, "SIGTERM"}, {SIGINT, "SIGINT"}, {SIGUSR1, "SIGUSR1"},
               {SIGUSR2, "SIGUSR2"}, {SIGHUP, "SIGHUP"}, {SIGXCPU, "SIGXCPU"}};
enum { SIGNAL_COUNT = sizeof SIGNALS / sizeof *SIGNALS };

// A handler has nowhere else to leave word.
static atomic_int first_signal;
static atomic_long first_signal_time;

static void on_signal(int number) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  if (!first_signal) {
    first_signal_time = now.tv_sec;
    first_signal = number;
  } else if (number == SIGINT && now.tv_sec - first_signal_time > IMPATIENT_SECONDS) {
    // Launchers repeat a signal at once. Ctrl-C again, seconds later, means "now".
    signal(SIGINT, SIG_DFL);
    raise(SIGINT);
  }
}

void stop_catch_signals(void) {
  if (process_is_guest()) return;
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  sigfillset(&action.sa_mask);
  for (int i = 0; i < SIGNAL_COUNT; i++) {
    struct sigaction before;
    sigaction(SIGNALS[i].number, NULL, &before);
    bool under_nohup = SIGNALS[i].number == SIGHUP && before.sa_handler == SIG_IGN;
    if (!under_nohup) sigaction(SIGNALS[i].number, &action, NULL);
  }
  signal(SIGPIPE, SIG_IGN); // a log that nobody reads any more is no reason to lose the run
}

void stop_request(int reason) {
  int none = 0;
  atomic_compare_exchange_strong(&first_signal, &none, reason);
}

void stop_forget(void) {
  first_signal = 0;
}

bool stop_is_signalled(void) {
  return first_signal != 0;
}

bool stop_is_due(Stopper *stopper, const Ranks *ranks, double seconds) {
  bool is_late = stopper->has_progressed && seconds_now() + seconds >= stopper->deadline;
  int reason = first_signal;
  if (!reason && is_late) reason = TIME_LIMIT;
  stopper->reason = (int)ranks_maximum(ranks, reason);
  return stopper->reason != 0;
}

const char *stop_reason(const Stopper *stopper) {
  for (int i = 0; i < SIGNAL_COUNT; i++)
    if (SIGNALS[i].number == stopper->reason) return SIGNALS[i].name;
  return "the time limit";
}
