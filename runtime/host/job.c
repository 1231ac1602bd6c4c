#include "runtime/host/job.h"

#include "runtime/commands/commands.h"
#include "runtime/commands/run_search.h"
#include "runtime/formats/digest.h"
#include "runtime/host/arrays.h"
#include "runtime/support/clock.h"
#include "runtime/training/stop.h"

#include <stdlib.h>

static ExitStatus (*const COMMANDS[COMMAND_COUNT])(Session *session) = {
    [COMMAND_TRAIN] = command_train,
    [COMMAND_EVALUATE] = command_evaluate,
    [COMMAND_PREDICT] = command_predict,
    [COMMAND_SWEEP] = command_sweep};

// ---- The command line ----

static void add_word(TfccJob *job, char *word) {
  HEAP_PUSH(job->words, job->word_count, word);
}

static bool add_source(TfccJob *job, const TfccHostFlag *flag, Error *error) {
  static const struct {
    FlagId flag;
    const char *name;
  } SOURCES[] = {{FLAG_DATA, "<data>"},
                 {FLAG_VALIDATION_DATA, "<validation data>"},
                 {FLAG_TEST_DATA, "<test data>"}};
  for (int i = 0; i < 3; i++) {
    LentSource *source = &job->sources[i];
    const char *name = program_flags[SOURCES[i].flag].name;
    if (!flag_is_named(name, flag->name)) continue;
    if (source->name) return FAIL(error, "--%s is given twice", name);
    *source = (LentSource){job->host.sources, .name = SOURCES[i].name};
    job->host.sources = source;
    add_word(job, heap_format("--%s=%s", name, source->name));
    return source_from_host(flag, source, error);
  }
  return FAIL(error, "--%s takes no arrays", flag->name);
}

// A model's option wins over a flag of its name, as on the command line.
static FlagId find_flag(const TfccProgram *program, const char *name) {
  for (int i = 0; i < program->option_count; i++)
    if (flag_is_named(program->options[i].name, name)) return FLAG_COUNT;
  FlagId id = 0;
  while (id < FLAG_COUNT && !flag_is_named(program_flags[id].name, name)) id++;
  return id;
}

static bool add_flag(TfccJob *job, const TfccHostFlag *flag, Error *error) {
  const char *value = flag->value ? flag->value : "";
  if (!flag->name) {
    add_word(job, heap_format("%s", value));
    return true;
  }
  if (!flag->value) return add_source(job, flag, error);
  FlagId id = find_flag(job->net->compiled, flag->name);
  if (id == FLAG_JSON || id == FLAG_HELP || id == FLAG_VERSION)
    return FAIL(error, "--%s is only for the command line", flag->name);
  bool is_switch = id < FLAG_COUNT && !program_flags[id].value, is_on = true;
  if (is_switch && !flag_boolean(&(FlagArgument){.name = flag->name, value}, &is_on, error))
    return false;
  if (is_on)
    add_word(job, is_switch ? heap_format("--%s", flag->name)
                            : heap_format("--%s=%s", flag->name, value));
  return true;
}

TfccJob *job_create(TfccNet *net, const char *command, const TfccHostFlag *flags, int64_t count,
                    Error *error) {
  TfccJob *job = heap_zeroed(1, sizeof *job);
  job->net = net;
  news_open(&job->news);
  while (job->command < COMMAND_COUNT && strcmp(command_texts[job->command].name, command) != 0)
    job->command++;
  bool ok = (job->command < COMMAND_COUNT && COMMANDS[job->command]) ||
            FAIL(error, "the command is train, evaluate, predict or sweep, not '%s'", command);
  add_word(job, heap_format("./%s", net->compiled->name));
  add_word(job, heap_format("%s", command));
  for (int64_t i = 0; ok && i < count; i++) ok = add_flag(job, &flags[i], error);
  if (ok && job_listen(job, error)) return job;
  job_free(job);
  return NULL;
}

void job_free(TfccJob *job) {
  job_stop_listening(job);
  news_close(&job->news);
  for (int i = 0; i < job->word_count; i++) free(job->words[i]);
  for (int i = 0; i < 3; i++) free(job->sources[i].arrays);
  free((void *)job->words);
  free(job->folder);
  origin_free(&job->origin);
  free(job);
}

// ---- Running ----

// Flags that are added to the host's. Each may be NULL.
typedef struct {
  const char *weights, *checkpoint, *out, *seed;
} Additions;

static ExitStatus attempt(TfccJob *job, const TfccProgram *program, Additions added, Error *error) {
  const struct {
    FlagId id;
    const char *value;
  } extras[] = {{FLAG_WEIGHTS, added.weights},
                {FLAG_FROM_CHECKPOINT, added.checkpoint},
                {FLAG_OUT, added.out},
                {FLAG_SEED, added.seed}};
  int own = job->word_count;
  for (size_t i = 0; i < sizeof extras / sizeof *extras; i++)
    if (extras[i].value)
      add_word(job, heap_format("--%s=%s", program_flags[extras[i].id].name, extras[i].value));
  add_word(job, NULL);
  Session session = {program,
                     program,
                     .console.listener = &job->listener,
                     .host = &job->host,
                     .ranks = {.count = 1, .local_count = 1},
                     .started = seconds_now()};
  bool trains = job->command == COMMAND_TRAIN || job->command == COMMAND_SWEEP;
  ExitStatus status = EXIT_USAGE;
  if (invocation_read(&session.invocation, program, job->words, &session.error))
    status = !trains || ranks_join(&session.ranks, program, &session.error)
                 ? COMMANDS[job->command](&session)
                 : EXIT_FAULT;
  fflush(job->listener.notes);
  *error = session.error;
  engine_close(&session.engine);
  invocation_free(&session.invocation);
  while (job->word_count > own) free(job->words[--job->word_count]);
  return status;
}

static ExitStatus train_from(TfccJob *job, StartingPoint owned, const char *out, Error *error) {
  origin_free(&job->origin);
  job->origin = owned;
  TfccProgram program = program_with(job->net->compiled, owned.weights);
  return attempt(job, &program, (Additions){.checkpoint = owned.checkpoint, .out = out}, error);
}

static ExitStatus train(TfccJob *job, const Invocation *given, Error *error) {
  const TfccNet *net = job->net;
  const char *out = invocation_value(given, FLAG_OUT);
  if (invocation_has(given, FLAG_WEIGHTS) || invocation_has(given, FLAG_FROM_CHECKPOINT))
    return train_from(job, origin_copy(&(StartingPoint){.weights = net->weights}), NULL, error);
  if (net->run && (invocation_has(given, FLAG_RESTART) || (out && is_same_file(out, net->run))))
    return train_from(job, origin_copy(&net->origin), NULL, error);
  json_auto_t *record = net_record(net);
  if (record && !record_is_finished(record) && !out) {
    // Only the run's own checks can tell whether these are its data and flags.
    job->is_muted = true;
    ExitStatus status = train_from(job, origin_copy(&net->origin), net->run, error);
    job->is_muted = false;
    if (job->has_started) return status;
  }
  bool is_whole = !invocation_has(given, FLAG_SKIP_WEIGHTS);
  return train_from(
      job, is_whole ? net_next_origin(net) : origin_copy(&(StartingPoint){.weights = net->weights}),
      NULL, error);
}

static ExitStatus infer(TfccJob *job, const Invocation *given, Error *error) {
  const TfccNet *net = job->net;
  Additions added = {0};
  if (!invocation_trained_weights(given) && !invocation_has(given, FLAG_OUT)) {
    if (!net_check_trained(net, error)) return EXIT_FAULT;
    // Without data of its own, the command takes that of the run.
    json_auto_t *record = invocation_has(given, FLAG_DATA) ? NULL : net_record(net);
    added.weights = record_is_finished(record) ? net->run
                    : net->weights             ? BUILT_IN_WEIGHTS
                                               : INITIAL_WEIGHTS;
  }
  // As in a library, each prediction that draws gets new numbers. Initial weights follow the seed.
  char seed[16];
  double now = seconds_on(CLOCK_REALTIME);
  snprintf(seed, sizeof seed, "%u", (unsigned)digest((uint64_t)job->process, &now, sizeof now));
  if (job->command == COMMAND_PREDICT && net->weights && net->compiled->prediction.is_random &&
      !invocation_has(given, FLAG_SEED))
    added.seed = seed;
  return attempt(job, &net->program, added, error);
}

ExitStatus job_run(TfccJob *job, Error *error) {
  AUTO(invocation_free) Invocation given = {0};
  add_word(job, NULL);
  job->word_count--;
  if (!invocation_read(&given, &job->net->program, job->words, error)) return EXIT_USAGE;
  if (job->command == COMMAND_SWEEP) return attempt(job, &job->net->program, (Additions){0}, error);
  return (job->command == COMMAND_TRAIN ? train : infer)(job, &given, error);
}
