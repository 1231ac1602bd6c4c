#include "tests/backend/ranks.h"

#include "ir/support/invariant.h"
#include "runtime/support/elements.h"
#include "runtime/support/heap.h"
#include "runtime/support/tensor.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct Job Job;

typedef struct {
  Job *job;
  Ranks ranks;
  Device *device;
  void *offered;
  bool succeeded;
  Error error;
} Rank;

struct Job {
  Device device;
  const TfccProgram *program;
  const Pass *pass;
  pthread_barrier_t meeting;
  int count;
  Rank ranks[MOST_RANKS];
};

static _Thread_local Rank *self;

static void begin_all_reduce(NumberType type, const void *own, void *sums, int count,
                             Transfer *transfer) {
  (void)transfer;
  memmove(sums, own, (size_t)count * (size_t)number_size(type));
  Job *job = self->job;
  self->offered = sums;
  pthread_barrier_wait(&job->meeting);
  for (int i = 0; self == job->ranks && i < count; i++) {
    double sum = 0;
    for (int rank = 0; rank < job->count; rank++)
      sum = number_rounded(type, sum + element_load(type, job->ranks[rank].offered, i));
    for (int rank = 0; rank < job->count; rank++)
      element_store(type, job->ranks[rank].offered, i, sum);
  }
  pthread_barrier_wait(&job->meeting);
}

static bool is_done(Transfer *transfer) {
  (void)transfer;
  return true;
}

static void *run_rank(void *context) {
  self = context;
  self->succeeded = self->device->run(self->device, self->job->pass, &self->error);
  return NULL;
}

static bool run(Device *device, const Pass *pass, Error *error) {
  Job *job = (Job *)device;
  job->pass = pass;
  int count = entry_has(job->program, pass->entry, ENTRY_IS_COLLECTIVE) ? job->count : 1;
  pthread_t threads[MOST_RANKS];
  for (int i = 0; i < count; i++)
    INVARIANT(!pthread_create(&threads[i], NULL, run_rank, &job->ranks[i]));
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < count; i++)
    if (!job->ranks[i].succeeded) return FAIL(error, "%s", job->ranks[i].error.message);
  return true;
}

static bool write_variable(Device *device, int index, const void *values, Error *error) {
  const Job *job = (Job *)device;
  for (const Rank *rank = job->ranks; rank < job->ranks + job->count; rank++)
    if (!rank->device->write_variable(rank->device, index, values, error)) return false;
  return true;
}

static bool read_variable(Device *device, int index, void *values, Error *error) {
  const Job *job = (Job *)device;
  const TfccTensor *tensor = &job->program->variables[index].tensor;
  size_t bytes = (size_t)tensor_bytes(tensor);
  void *others = heap_zeroed(bytes, 1);
  bool done = true;
  for (int i = 0; done && i < job->count; i++) {
    Device *own = job->ranks[i].device;
    done =
        own->read_variable(own, index, i ? others : values, error) &&
        (!i || !memcmp(others, values, bytes) || FAIL(error, "ranks differ in %s", tensor->name));
  }
  free(others);
  return done;
}

static void close_job(Device *device) {
  Job *job = (Job *)device;
  for (int i = 0; i < job->count; i++) job->ranks[i].device->close(job->ranks[i].device);
  pthread_barrier_destroy(&job->meeting);
  free(job);
}

Device *ranks_device_open(const TfccProgram *program, Device *const *devices, int count) {
  static const TfccTransport TRANSPORT = {.begin_all_reduce = begin_all_reduce, .is_done = is_done};
  Job *job = heap_zeroed(1, sizeof *job);
  *job = (Job){.device = {.kind = "ranks",
                          .write_variable = write_variable,
                          .read_variable = read_variable,
                          .run = run,
                          .close = close_job},
               .program = program,
               .count = count};
  pthread_barrier_init(&job->meeting, NULL, (unsigned)count);
  for (int i = 0; i < count; i++) {
    job->ranks[i] = (Rank){.job = job,
                           .ranks = {.rank = i, .count = count, .transport = &TRANSPORT},
                           .device = devices[i]};
    devices[i]->ranks = &job->ranks[i].ranks;
  }
  return &job->device;
}
