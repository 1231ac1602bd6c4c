#include "runtime/commands/commands.h"
#include "runtime/commands/variants.h"
#include "runtime/formats/inputs.h"
#include "runtime/formats/temporary.h"
#include "runtime/support/clock.h"
#include "runtime/training/stop.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static const struct {
  ExitStatus (*run)(Session *session);
  bool joins_ranks;
} COMMANDS[COMMAND_COUNT] = {
    [COMMAND_TRAIN] = {command_train, true},      [COMMAND_EVALUATE] = {command_evaluate, true},
    [COMMAND_PREDICT] = {command_predict, true},  [COMMAND_SUMMARY] = {command_summary, false},
    [COMMAND_DEVICES] = {command_devices, false}, [COMMAND_BENCH] = {command_bench, true},
    [COMMAND_PLAN] = {command_plan, false},       [COMMAND_COMPARE] = {command_compare, false},
    [COMMAND_JOB] = {command_job, false},         [COMMAND_SWEEP] = {command_sweep, true},
    [COMMAND_RUNS] = {command_runs, false},       [COMMAND_WEIGHTS] = {command_weights, false},
};

// An arena for each thread takes 64 MiB of an address space that jobs may limit. Where they do not,
// a study keeps them, and what they hold, or its workers would queue in malloc and in the kernel.
static void tune_allocator(Command command) {
  struct rlimit addresses = {0};
  getrlimit(RLIMIT_AS, &addresses);
  bool has_workers = command == COMMAND_SWEEP && addresses.rlim_cur == RLIM_INFINITY;
#ifdef M_ARENA_MAX
  enum { KEPT_BYTES = 8 << 20 };
  if (!has_workers) mallopt(M_ARENA_MAX, 1);
  if (has_workers) mallopt(M_MMAP_THRESHOLD, KEPT_BYTES), mallopt(M_TRIM_THRESHOLD, KEPT_BYTES);
#endif
}

static ExitStatus dispatch(Session *session, char **argv) {
  Invocation *invocation = &session->invocation;
  if (!session_read(session, argv)) return EXIT_USAGE;
  if (invocation_has(invocation, FLAG_HELP)) return command_help(session);
  if (invocation_has(invocation, FLAG_VERSION)) {
    printf("%s, compiled by tfcc %s\n", session->program->name, session->program->version);
    return EXIT_DONE;
  }
  tune_allocator(invocation->command);
  if (invocation->command == COMMAND_TRAIN || invocation->command == COMMAND_SWEEP)
    stop_catch_signals(); // MPI can take long to start
  if (COMMANDS[invocation->command].joins_ranks &&
      !ranks_join(&session->ranks, session->program, &session->error))
    return EXIT_FAULT;
  if (COMMANDS[invocation->command].joins_ranks) inputs_watch(); // after MPI has set its handlers
  session->console = console_open(invocation_has(invocation, FLAG_JSON), session->ranks.rank > 0);
  return COMMANDS[invocation->command].run(session);
}

static void prepare_process(void) {
  // If a launcher has closed a standard stream, no file of ours may take its place and get the log.
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) break;
  signal(SIGXFSZ, SIG_IGN); // so that a write past the file-size limit fails with a message
  temporaries_remove_at_exit();
}

// Data that changed can show as any fault, such as a damaged file or a loss that is not finite.
static void blame_changed_data(Error *error) {
  Error change;
  if (!error->is_input_change && !inputs_check(&change))
    error_set(error, "%s\nThat led to this: %s", change.message, error->message);
}

int tfcc_main(const TfccProgram *program, int argc, char **argv) {
  (void)argc;
  prepare_process();
  Session session = {
      .variants = program, .ranks = {.count = 1, .local_count = 1}, .started = seconds_now()};
  ExitStatus status = dispatch(&session, argv);
  console_clear(&session.console);
  if (status == EXIT_FAULT) blame_changed_data(&session.error);
  if (status == EXIT_DONE && (fflush(stdout) != 0 || ferror(stdout))) {
    error_set(&session.error, "the results could not be written to standard output");
    status = EXIT_FAULT;
  }
  bool failed = status == EXIT_FAULT || status == EXIT_USAGE;
  if (failed) ranks_abandon(&session.ranks, session.error.message, (int)status);
  if (!failed) ranks_meet(&session.ranks); // closing a GPU would cut the others' last sums short
  engine_close(&session.engine);
  if (!failed) ranks_leave(&session.ranks);
  invocation_free(&session.invocation);
  return (int)status;
}
