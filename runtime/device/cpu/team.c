#include "runtime/device/cpu/team.h"

#include "runtime/device/cpu/processor.h"
#include "runtime/support/clock.h"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
  APART = 128,      // two cache lines, since processors fetch them in pairs
  QUICK_SPINS = 32, // between looks at the clock
  FAN_OUT = 4,      // how many members each one wakes
};
// A few times what it costs to sleep and be woken.
static const double SPIN_SECONDS = 150e-6;

// A number that one thread raises and others wait for. It may wrap around.
typedef struct {
  alignas(APART) atomic_uint value;
  atomic_uint sleepers;
} Counter;

// At a barrier each member raises its own counter and reads all the others. Those reads overlap,
// where the updates of one shared counter would queue.
typedef struct {
  Counter jobs, arrivals;
  Counter reports, releases; // in a crew; they are equal outside its barrier
  alignas(APART) Team *team;
  pthread_t thread;
  unsigned arrived; // what `arrivals` holds, without touching its cache line
  double waiting;
} TeamMember;

struct Team {
  TeamJob *job; // NULL tells members to end
  void *context;
  int size, started, most, cores;
  pid_t process; // in which the members run
  TeamMember members[];
};

static void counter_raise(Counter *counter, unsigned value) {
  atomic_store(&counter->value, value);
  if (atomic_load(&counter->sleepers))
    syscall(SYS_futex, &counter->value, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
}

static bool reaches(unsigned value, unsigned goal) {
  return value - goal < 1U << 31;
}

static bool counter_spin(Counter *counter, unsigned goal) {
  for (int i = 0; i < QUICK_SPINS; i++) {
    if (reaches(atomic_load_explicit(&counter->value, memory_order_acquire), goal)) return true;
    processor_relax();
  }
  return false;
}

static void counter_sleep(Counter *counter, unsigned goal) {
  atomic_fetch_add(&counter->sleepers, 1);
  for (unsigned seen; !reaches(seen = atomic_load(&counter->value), goal);)
    syscall(SYS_futex, &counter->value, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
  atomic_fetch_sub(&counter->sleepers, 1);
}

// Returns the seconds waited, leaving out the shortest waits.
static double counter_await(Counter *counter, unsigned goal, bool may_spin) {
  if (counter_spin(counter, goal)) return 0;
  double start = seconds_now();
  while (!counter_spin(counter, goal))
    if (!may_spin || seconds_now() - start > SPIN_SECONDS) counter_sleep(counter, goal);
  return seconds_now() - start;
}

// With more members than cores, spinning would only keep the awaited one from running.
static bool may_spin(const Team *team) {
  return team->size <= team->cores;
}

static void arrive(TeamMember *member) {
  counter_raise(&member->arrivals, ++member->arrived);
}

void team_barrier(Team *team, int member) {
  if (team->size == 1) return;
  TeamMember *self = &team->members[member];
  arrive(self);
  for (int other = 0; other < team->size; other++)
    if (other != member)
      self->waiting += counter_await(&team->members[other].arrivals, self->arrived, may_spin(team));
}

static unsigned next_value(Counter *counter) {
  return atomic_load(&counter->value) + 1;
}

// Crews meet different numbers of times, so each member keeps count only with its first one.
void team_crew_barrier(Team *team, int member, int first, int end) {
  TeamMember *self = &team->members[member];
  if (member != first) {
    unsigned count = next_value(&self->reports);
    counter_raise(&self->reports, count);
    self->waiting += counter_await(&self->releases, count, may_spin(team));
    return;
  }
  for (TeamMember *other = self + 1; other < team->members + end; other++)
    self->waiting += counter_await(&other->reports, next_value(&other->releases), may_spin(team));
  for (TeamMember *other = self + 1; other < team->members + end; other++)
    counter_raise(&other->releases, next_value(&other->releases));
}

static void wake(TeamMember *member) {
  counter_raise(&member->jobs, next_value(&member->jobs));
}

static void wake_followers(Team *team, int member) {
  for (int i = member * FAN_OUT + 1; i <= (member + 1) * FAN_OUT && i < team->size; i++)
    wake(&team->members[i]);
}

static void *serve(void *argument) {
  TeamMember *self = argument;
  Team *team = self->team;
  int member = (int)(self - team->members);
  processor_enter_kernel_mode();
  bool spin = true;
  for (unsigned jobs = 1;; jobs++) {
    counter_await(&self->jobs, jobs, spin);
    if (!team->job) return NULL;
    wake_followers(team, member);
    team->job(team->context, member);
    spin = may_spin(team); // once it has arrived, the team may change
    arrive(self);
  }
}

void team_run(Team *team, TeamJob *job, void *context) {
  if (team->job != job || team->context != context) { // a write would take the line from all others
    team->job = job;
    team->context = context;
  }
  wake_followers(team, 0);
  job(context, 0);
  team_barrier(team, 0);
}

// Signals are for the thread that runs the command, so members start with all of them blocked.
// The exception comes from their own reading of a truncated file.
static bool start_member(TeamMember *member) {
  sigset_t all, before;
  sigfillset(&all);
  sigdelset(&all, SIGBUS);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int failure = pthread_create(&member->thread, NULL, serve, member);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return !failure;
}

static void start_alone(Team *team) {
  team->size = team->started = 1;
  for (int i = 0; i < team->most; i++) team->members[i] = (TeamMember){.team = team};
}

void team_recover_from_fork(Team *team) {
  if (team->started > 1 && team->process != getpid()) start_alone(team);
}

int team_resize(Team *team, int size) {
  while (team->started < size && team->started < team->most) {
    team->process = getpid();
    if (start_member(&team->members[team->started]))
      team->started++;
    else
      team->most = team->started;
  }
  if (size > team->started) size = team->started;
  if (size == team->size) return size;
  for (int i = team->size; i < size; i++) { // they missed the barriers since they last took part
    team->members[i].arrived = team->members[0].arrived;
    atomic_store(&team->members[i].arrivals.value, team->members[0].arrived);
  }
  return team->size = size;
}

double team_take_waiting(Team *team) {
  double waiting = team->members[0].waiting;
  team->members[0].waiting = 0;
  return waiting;
}

Team *team_create(int most, int cores) {
  size_t bytes = sizeof(Team) + (size_t)most * sizeof(TeamMember);
  Team *team = aligned_alloc(APART, bytes);
  if (!team) return NULL;
  memset(team, 0, bytes);
  team->most = most;
  team->cores = cores;
  start_alone(team);
  return team;
}

void team_destroy(Team *team) {
  if (!team) return;
  team_recover_from_fork(team);
  team->job = NULL;
  for (int i = 1; i < team->started; i++) wake(&team->members[i]);
  for (int i = 1; i < team->started; i++) pthread_join(team->members[i].thread, NULL);
  free(team);
}
