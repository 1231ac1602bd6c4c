#include "runtime/commands/job_memory.h"

#include "runtime/commands/job_files.h"
#include "runtime/commands/training_data.h"
#include "runtime/commands/workshop.h"
#include "runtime/engine/footprint.h"
#include "runtime/support/heap.h"
#include "runtime/training/trainer.h"

#include <inttypes.h>
#include <stdlib.h>

static const double MEGABYTE = 1 << 20, GIGABYTE = 1 << 30;
static const double MARGIN = 1.25, FOR_THE_PROCESS = 128 * MEGABYTE, FOR_A_GPU = 2 * GIGABYTE;
// Larger data is not read on a login node, and mapped files need not stay in memory whole.
static const double LARGEST_READ = 2 * GIGABYTE, MOST_FOR_MAPPED = 16 * GIGABYTE;
// A converted copy stays in memory only if it takes at most a third of it.
static const double ROOM_TO_CONVERT = 1.5;

typedef struct {
  char *sources;      // that were measured
  double own, shared; // the bytes that each rank needs, and that those of a node share
  double rows;        // an estimate if the data was not read, and 0 if nothing is known
} DataSize;

static char *sources_of(const Invocation *invocation) {
  const char *validation = invocation_value(invocation, FLAG_VALIDATION_DATA);
  const char *test = invocation_value(invocation, FLAG_TEST_DATA);
  const char *data = invocation->training.data;
  return heap_format("%s,%s,%s,%" PRId64, data ? data : "", validation ? validation : "",
                     test ? test : "", invocation->examples);
}

// A joined source is only described, which also finds the libraries that it needs.
static bool add_joined(DataSize *size, const char *source, Session *task) {
  DatasetOptions options = session_data_options(task, NULL);
  Dataset *dataset = dataset_open(source, &options, &task->error);
  double rows = 0, bytes = 0;
  bool ok = dataset && dataset_weigh(dataset, &rows, &bytes, &task->error);
  dataset_close(dataset);
  size->own += bytes;
  size->rows = fmax(size->rows, rows);
  return ok;
}

// Sets `are_plain` if all sources are small enough to read, and of a kind that is read whole.
static bool size_sources(DataSize *size, Session *task, double row_bytes, bool *are_plain) {
  const Invocation *invocation = &task->invocation;
  const char *sources[] = {invocation->training.data,
                           invocation_value(invocation, FLAG_VALIDATION_DATA),
                           invocation_value(invocation, FLAG_TEST_DATA)};
  DatasetOptions options = session_data_options(task, NULL);
  FileSizes files = {0};
  size->rows = sources[0] ? 0 : (double)invocation->examples;
  size->own = size->rows * row_bytes;
  bool ok = true;
  for (size_t i = 0; ok && i < sizeof sources / sizeof *sources; i++)
    if (sources[i])
      ok = source_is_joined(sources[i]) ? add_joined(size, sources[i], task)
                                        : job_files_add(&files, sources[i], &options, &task->error);
  double in_files = files.mapped + files.unpacked;
  *are_plain = size->own == 0 && sources[0] && in_files <= LARGEST_READ;
  size->own += files.unpacked * (*are_plain ? 1 : ROOM_TO_CONVERT);
  size->shared = fmin(files.mapped, MOST_FOR_MAPPED);
  if (in_files > LARGEST_READ) size->rows = fmax(size->rows, in_files / row_bytes);
  return ok;
}

static bool measure_data(DataSize *size, Session *task) {
  double row_bytes = 0;
  for (int i = 0; i < signature_at(task->program, 0).column_count; i++)
    row_bytes += (double)tensor_bytes(&task->program->columns[i].tensor);
  bool are_plain = false, ok = size_sources(size, task, row_bytes, &are_plain);
  if (!ok || !are_plain) return ok;
  AUTO(training_data_close) TrainingData data = {0};
  task->only_trains = task->invocation.is_study;
  ok = training_data_load(&data, task, &(ChosenWeights){0});
  if (ok) {
    size->rows = (double)data.train.count;
    // Rows may be held twice while they are converted.
    double rows = (double)(data.train.count + data.validation.count + data.test.count);
    size->own += 2 * rows * row_bytes;
  }
  return ok;
}

static double bytes_for_stage(const TfccProgram *program, const TfccTraining *training,
                              const JobScript *job, double rows) {
  double own = trainer_own_bytes(program, training, (int64_t)rows);
  if (job->gpus) return own;
  int ranks = job->nodes * job->ranks_per_node;
  // An all-reduce sends from a copy of the gradients, and MPI makes another.
  if (ranks > 1) own += 2 * (double)variables_bytes(program, ONLY_WEIGHTS);
  double batch = fmin((double)training->batch_size, rows > 0 ? rows : INFINITY);
  batch = batch / ranks + TFCC_CAPACITY_MULTIPLE;
  double most = 0; // since the job may get any kind of processor
  for (int i = 0; i < program->cpu_count; i++) {
    Footprint need = footprint_on_cpu(program, &program->cpus[i],
                                      entry_behind(program, training->prefix, ENTRY_TRAIN),
                                      (int64_t)batch, job->cores);
    most = fmax(most, need.fixed + need.per_row * batch);
  }
  return own + most;
}

static double bytes_for_model(const Session *task, const JobScript *job, double rows) {
  double most = 0;
  for (int i = 0; i < task->program->stage_count; i++) {
    Invocation own = task->invocation;
    if (invocation_for_stage(&own, task->program, i, IGNORED_ERROR))
      most = fmax(most, bytes_for_stage(task->program, &own.training, job, rows));
  }
  return most;
}

// A study's trials run side by side, each on its own.
static double bytes_for_trials(const Session *trial, const JobSweep *sweep, const JobScript *job,
                               double rows) {
  JobScript alone = {.nodes = 1, .ranks_per_node = 1, .cores = 1, .gpus = job->gpus};
  int workers = job->gpus ? TRIALS_ON_A_GPU * job->gpus / job->ranks_per_node : job->cores;
  return (double)smaller(workers, job_runs_of_rank(sweep, job)) *
         (bytes_for_model(trial, &alone, 3 * rows) +
          CHECKPOINT_COPIES * (double)variables_bytes(trial->program, ALL_VARIABLES));
}

int64_t job_megabytes(Session *session, const JobSweep *sweep, const JobScript *job) {
  DataSize data = {.sources = heap_format("%s", "")};
  double most = 0;
  for (int i = 0; i < sweep->task_count; i++) {
    AUTO(subsession_close) Subsession task = {0};
    swept_task_open(&task, sweep, i, session); // the sweep has been checked
    AUTO_FREE char *before = data.sources;
    data.sources = sources_of(&task.session.invocation);
    if (strcmp(before, data.sources) != 0 && !measure_data(&data, &task.session))
      console_note(&session->console,
                   "warning: %s\nThe job will fail unless it can read the data, and the memory "
                   "that it asks for leaves the data out; --memory sets it.",
                   task.session.error.message);
    double for_a_rank = data.own + (session->invocation.is_study
                                        ? bytes_for_trials(&task.session, sweep, job, data.rows)
                                        : bytes_for_model(&task.session, job, data.rows));
    most = fmax(most, data.shared + for_a_rank * job->ranks_per_node);
  }
  free(data.sources);
  double bytes = most * MARGIN + FOR_THE_PROCESS * job->ranks_per_node + FOR_A_GPU * job->gpus;
  return (int64_t)ceil(bytes / MEGABYTE / 256) * 256;
}
