#include "runtime/device/cpu/team.h"

#include "runtime/device/cpu/processor.h"
#include "runtime/device/cpu/topology.h"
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
  FAN_OUT = 8,      // of the tree along which members wait; as many cores often share a cache
};
// A few times what it costs to sleep and be woken.
static const double SPIN_SECONDS = 150e-6;

// A number that one thread raises and others wait for. It may wrap around.
typedef struct {
  alignas(APART) atomic_uint value;
  atomic_uint sleepers;
} Counter;

// A member reports to its leader, who releases it. The two counts are equal between barriers.
typedef struct {
  Counter reports, releases;
} BarrierLink;

typedef struct {
  Counter jobs, arrivals;
  BarrierLink links[CIRCLE_LEVELS];
  alignas(APART) Team *team;
  pthread_t thread;
  unsigned arrived; // what `arrivals` holds, without touching its cache line
  int64_t barriers;
  double waiting;
} TeamMember;

struct Team {
  TeamJob *job; // NULL tells members to end
  void *context;
  int size, started, most, cores;
  pid_t process;      // in which the members run
  Topology *topology; // read when it is first needed
  cpu_set_t allowed;
  bool is_pinned;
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

static unsigned next_value(Counter *counter) {
  return atomic_load(&counter->value) + 1;
}

// ---- Barriers ----

// In a small team each member raises its own counter and reads all the others. Those reads overlap,
// so they take one trip between cores, where a tree takes two.
static bool meets_directly(Circle circle) {
  return circle.level == CIRCLE_OF_TEAM && circle.size <= FAN_OUT;
}

static void arrive(TeamMember *member) {
  counter_raise(&member->arrivals, ++member->arrived);
}

// A tree over consecutive members, so that most links stay inside one cache. The member at `place`
// leads those at place + k * s, for 0 < k < FAN_OUT and each power s of FAN_OUT below its span.
static int span_of(int place, int size) {
  int span = 1;
  while (span < size && place % (span * FAN_OUT) == 0) span *= FAN_OUT;
  return span;
}

static void await_followers(TeamMember *self, Circle circle, int place, bool spin) {
  for (int step = 1; step < span_of(place, circle.size); step *= FAN_OUT)
    for (int k = step; k < FAN_OUT * step && place + k < circle.size; k += step) {
      BarrierLink *link = &self[k].links[circle.level];
      self->waiting += counter_await(&link->reports, next_value(&link->releases), spin);
    }
}

// Raises one counter of each follower, first of those that lead the most others.
static void signal_followers(TeamMember *self, int place, int size, const Counter *own) {
  ptrdiff_t offset = (const char *)own - (char *)self;
  for (int step = span_of(place, size) / FAN_OUT; step; step /= FAN_OUT)
    for (int k = step; k < FAN_OUT * step && place + k < size; k += step) {
      Counter *counter = (Counter *)((char *)&self[k] + offset);
      counter_raise(counter, next_value(counter));
    }
}

void team_barrier(Team *team, int member, Circle circle) {
  TeamMember *self = &team->members[member];
  bool spin = may_spin(team);
  self->barriers++;
  if (meets_directly(circle)) {
    arrive(self);
    for (int other = 0; other < circle.size; other++)
      if (other != member)
        self->waiting += counter_await(&team->members[other].arrivals, self->arrived, spin);
    return;
  }
  int place = member - circle.first;
  BarrierLink *link = &self->links[circle.level];
  await_followers(self, circle, place, spin);
  if (place) {
    unsigned count = next_value(&link->reports);
    counter_raise(&link->reports, count);
    self->waiting += counter_await(&link->releases, count, spin);
  }
  signal_followers(self, place, circle.size, &link->releases);
}

// A member's half of the barrier that ends a job. It goes on to wait for the next job instead.
static void leave_job(TeamMember *self, int member, Circle all, bool spin) {
  BarrierLink *link = &self->links[CIRCLE_OF_TEAM];
  self->barriers++;
  if (meets_directly(all)) {
    arrive(self);
    return;
  }
  await_followers(self, all, member, spin);
  signal_followers(self, member, all.size, &link->releases);
  counter_raise(&link->reports, next_value(&link->reports));
}

// ---- Jobs ----

static void *serve(void *argument) {
  TeamMember *self = argument;
  Team *team = self->team;
  int member = (int)(self - team->members);
  processor_enter_kernel_mode();
  bool spin = true;
  for (unsigned jobs = 1;; jobs++) {
    counter_await(&self->jobs, jobs, spin);
    if (!team->job) return NULL;
    signal_followers(self, member, team->size, &self->jobs);
    team->job(team->context, member);
    spin = may_spin(team); // once it has left, the team may change
    leave_job(self, member, (Circle){CIRCLE_OF_TEAM, 0, team->size}, spin);
  }
}

void team_run(Team *team, TeamJob *job, void *context) {
  if (team->job != job || team->context != context) { // a write would take the line from all others
    team->job = job;
    team->context = context;
  }
  signal_followers(team->members, 0, team->size, &team->members->jobs);
  job(context, 0);
  if (team->size > 1) team_barrier(team, 0, (Circle){CIRCLE_OF_TEAM, 0, team->size});
}

// ---- Members and their cores ----

// A host program may change its mask, above all after a fork.
int team_physical_cores(Team *team) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0 && !CPU_EQUAL(&allowed, &team->allowed) &&
      (team->topology || (team->topology = malloc(sizeof *team->topology)))) {
    team->allowed = allowed;
    topology_read(team->topology, TOPOLOGY_FOLDER, &allowed, sched_getcpu());
  }
  return team->topology ? team->topology->cores : team->cores;
}

// Programs that share cores would all pin to the same few, so members are pinned only if they fill
// every core. The caller stays free, since the threads that it starts would inherit its place; the
// core where it was is left to it.
static void pin_members(Team *team) {
  if (team->started == 1) return;
  bool pins = team->size >= team_physical_cores(team) && team->topology &&
              team->size <= team->topology->count;
  for (int i = 1; i < team->started && (pins || team->is_pinned); i++) {
    cpu_set_t place =
        pins && i < team->size ? topology_place(team->topology, i, team->size) : team->allowed;
    pthread_setaffinity_np(team->members[i].thread, sizeof place, &place);
  }
  team->is_pinned = pins;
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
  team->size = size;
  pin_members(team);
  return size;
}

int64_t team_take_barriers(Team *team) {
  int64_t most = 0;
  for (TeamMember *member = team->members; member < team->members + team->started; member++) {
    if (member->barriers > most) most = member->barriers;
    member->barriers = 0;
  }
  return most;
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
  for (int i = 1; i < team->started; i++)
    counter_raise(&team->members[i].jobs, next_value(&team->members[i].jobs));
  for (int i = 1; i < team->started; i++) pthread_join(team->members[i].thread, NULL);
  free(team->topology);
  free(team);
}
