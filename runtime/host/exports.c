// The table of calls, and what keeps the host's threads, forks and modes apart from ours. Only a
// shared object for a host links this file.
#include "runtime/device/cpu/processor.h"
#include "runtime/formats/inputs.h"
#include "runtime/host/arrays.h"
#include "runtime/host/job.h"
#include "runtime/support/guest.h"
#include "runtime/training/stop.h"

#include <fenv.h>
#include <locale.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

extern const TfccProgram tfcc_program;

enum { STACK_BYTES = 8 << 20 };

// Commands keep their stop and their files in globals, so one runs at a time.
static sem_t turn;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // of all nets, and of what follows
static _Atomic(TfccJob *) running;
static atomic_bool is_lost; // a job's threads will never end

static _Thread_local Error failure;
static _Thread_local bool is_of_host;

// ---- The process ----

static void take_lock(void) {
  pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
  pthread_mutex_unlock(&lock);
}

static void begin_child(void) {
  running = NULL;
  sem_init(&turn, 0, 1);
  inputs_forget();
  drop_lock();
}

static void give_up(const char *message) {
  TfccJob *job = running;
  if (!job || is_of_host) return;
  is_lost = true;
  stop_request(STOP_FOR_FAULT);
  news_end(&job->news, TFCC_LOST, message);
  sem_post(&turn);
  for (;;) pause();
}

__attribute__((constructor)) static void begin_as_guest(void) {
  guest_begin(give_up);
  sem_init(&turn, 0, 1);
  pthread_atfork(take_lock, drop_lock, begin_child);
}

// Each call on a net stands between these two.
typedef struct {
  FloatMode mode;
  locale_t locale;
} HostMode;

static HostMode enter(void) {
  is_of_host = true;
  take_lock();
  HostMode visit = {processor_enter_kernel_mode(), uselocale(NULL)};
  thread_use_plain_numbers();
  return visit;
}

static int leave(HostMode visit, bool succeeded) {
  uselocale(visit.locale);
  processor_restore_mode(visit.mode);
  drop_lock();
  return !succeeded;
}

// ---- Nets ----

static const char *error(void) {
  return failure.message;
}

static TfccNet *open_net(void) {
  HostMode visit = enter();
  TfccNet *net = net_open(&tfcc_program, &failure);
  leave(visit, true);
  return net;
}

static void close_net(TfccNet *net) {
  HostMode visit = enter();
  if (net && !is_lost) net_close(net);
  leave(visit, true);
}

static const char *text(TfccNet *net, TfccHostText which) {
  const TfccProgram *program = net->compiled;
  const char *texts[] = {program->name, program->source, program->summary};
  return which == TFCC_RUN ? net->run : which < TFCC_RUN ? texts[which] : NULL;
}

static const TfccHostArray *list(TfccNet *net, TfccHostList which, int64_t *count) {
  *count = which <= TFCC_CLASSES ? net->counts[which] : 0;
  return *count ? net->lists[which] : NULL;
}

static bool check_idle(void) {
  return !running || FAIL(&failure, "the weights cannot change while a command runs");
}

static int load_weights(TfccNet *net, const char *path) {
  HostMode visit = enter();
  return leave(visit, check_idle() && net_load_weights(net, path, &failure));
}

static int save_weights(TfccNet *net, const char *path) {
  HostMode visit = enter();
  return leave(visit, net_save_weights(net, path, &failure));
}

static int get_weight(TfccNet *net, int64_t index, void *values) {
  HostMode visit = enter();
  return leave(visit, net_get_weight(net, index, values, &failure));
}

static int set_weights(TfccNet *net, const TfccHostArray *arrays, int64_t count) {
  HostMode visit = enter();
  return leave(visit, check_idle() && net_set_weights(net, arrays, count, &failure));
}

static int predict(TfccNet *net, const TfccHostArray *inputs, void *const *outputs) {
  HostMode visit = enter();
  return leave(visit, net_predict(net, inputs, outputs, &failure));
}

static int read_columns(const TfccHostArray *array, double *values) {
  return !array_read_columns(array, values, &failure);
}

static int has_weights(TfccNet *net) {
  return net->weights || net->wants_initial;
}

// ---- Jobs ----

static bool begin_turn(TfccJob *job) {
  take_lock();
  bool begins = !job->is_stopping;
  if (begins) running = job;
  stop_forget();
  if (begins) inputs_watch();
  drop_lock();
  return begins;
}

static TfccHostNews take_turn(TfccJob *job, Error *error) {
  if (!begin_turn(job)) return TFCC_STOPPED;
  ExitStatus status = job_run(job, error);
  take_lock();
  inputs_forget();
  bool trains = job->command == COMMAND_TRAIN,
       is_saved = status == EXIT_DONE || status == EXIT_STOPPED;
  if (trains && is_saved && !net_adopt_run(job->net, job->folder, &job->origin, error))
    status = EXIT_FAULT;
  // The other two have nothing to save, so they stop by failing.
  if (status == EXIT_FAULT && job->is_stopping && !trains && job->command != COMMAND_SWEEP)
    status = EXIT_STOPPED;
  if (!is_lost) running = NULL;
  drop_lock();
  return status == EXIT_DONE      ? TFCC_DONE
         : status == EXIT_STOPPED ? TFCC_STOPPED
         : status == EXIT_USAGE   ? TFCC_MISUSED
                                  : TFCC_FAILED;
}

static void *serve(void *context) {
  TfccJob *job = context;
  fesetenv(FE_DFL_ENV);
  thread_use_plain_numbers();
  while (sem_wait(&turn) != 0) continue;
  Error error = {.message = "an earlier command could not go on; compile the model again"};
  TfccHostNews end = is_lost ? TFCC_FAILED : take_turn(job, &error);
  sem_post(&turn);
  news_end(&job->news, end, end >= TFCC_FAILED ? error.message : "");
  return NULL;
}

// Signals are for the host's threads. A write past a limit then fails, and sends none.
static bool start_thread(TfccJob *job) {
  static const int OWN[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  sigset_t blocked, before;
  sigfillset(&blocked);
  for (size_t i = 0; i < sizeof OWN / sizeof *OWN; i++) sigdelset(&blocked, OWN[i]);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  int cause = pthread_create(&job->thread, &attributes, serve, job);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  return !cause || FAIL(&failure, "cannot start a thread: %s", strerror(cause));
}

static TfccJob *start(TfccNet *net, const char *command, const TfccHostFlag *flags, int64_t count) {
  is_of_host = true;
  TfccJob *job = job_create(net, command, flags, count, &failure);
  if (!job) return NULL;
  job->process = getpid();
  if (start_thread(job)) return job;
  job_free(job);
  return NULL;
}

static TfccHostNews wait_for_news(TfccJob *job, double seconds, const char **said) {
  *said = "the command stayed behind when this process was forked";
  return job->process == getpid() ? news_take(&job->news, seconds, said) : TFCC_FAILED;
}

static void stop(TfccJob *job) {
  take_lock();
  job->is_stopping = true;
  if (running == job) stop_request(SIGINT);
  drop_lock();
}

static const TfccHostArray *results(TfccJob *job, int64_t *count) {
  *count = job->result_count;
  return job->results;
}

static void release(TfccJob *job) {
  if (!job || job->process != getpid()) return;
  stop(job);
  TfccHostNews news = TFCC_QUIET;
  for (const char *said = NULL; news < TFCC_DONE;) news = news_take(&job->news, 1, &said);
  if (news == TFCC_LOST) return;
  pthread_join(job->thread, NULL);
  job_free(job);
}

const TfccHost tfcc_host = {
    TFCC_HOST_VERSION, error,      open_net,     close_net,  text,          list, load_weights,
    save_weights,      get_weight, set_weights,  start,      wait_for_news, stop, results,
    release,           predict,    read_columns, has_weights};

// Debian's jansson names stdin in a way that no shared library can. It only compares it. The
// linker gives this that name: if it bore it here, every program would link this file for it.
void *unused_stdin;
