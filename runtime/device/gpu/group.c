// Several GPUs of one node as one device. Each has a thread, takes its share of every batch, and
// adds its sums to the others' through NCCL, so all hold the same variables.
#include "runtime/device/gpu/pass.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
  Gpu *gpu;
  const Pass *pass;
  bool is_timed;
  const KernelTime *times;
  int time_count;
  pthread_t thread;
  bool started, failed_first;
  Error error;
} GroupMember;

typedef struct {
  Device device;
  char description[400];
  GpuPeers peers;
  Watchdog *watchdog;
  int count;
  GroupMember members[];
} GpuGroup;

static bool write_variable(Device *device, int index, const void *values, Error *error) {
  GpuGroup *group = (GpuGroup *)device;
  for (int i = 0; i < group->count; i++) {
    Device *member = &group->members[i].gpu->device;
    if (!member->write_variable(member, index, values, error)) return false;
  }
  return true;
}

static bool read_variable(Device *device, int index, void *values, Error *error) {
  Device *first = &((GpuGroup *)device)->members[0].gpu->device;
  return first->read_variable(first, index, values, error);
}

static void *run_member(void *argument) {
  GroupMember *member = argument;
  Device *device = &member->gpu->device;
  bool done = member->is_timed ? device->profile(device, member->pass, &member->times,
                                                 &member->time_count, &member->error)
                               : device->run(device, member->pass, &member->error);
  if (!done) member->failed_first = !atomic_exchange(&member->gpu->share.peers->abandoned, true);
  return NULL;
}

static bool prepare(Gpu *gpu, const Pass *pass, Error *error) {
  if (!gpu_enter(gpu, error)) return false;
  bool ready = gpu_prepare_pass(gpu, pass);
  gpu_leave(gpu);
  return ready;
}

// The times are the first GPU's. The others take theirs too, as NCCL wants all to launch alike.
static bool profile(Device *device, const Pass *pass, const KernelTime **times, int *count,
                    Error *error) {
  GpuGroup *group = (GpuGroup *)device;
  if (group->peers.abandoned) return FAIL(error, "one of the GPUs has failed");
  for (int i = 0; i < group->count; i++) {
    group->members[i].pass = pass;
    group->members[i].is_timed = times != NULL;
    if (!prepare(group->members[i].gpu, pass, error)) return false;
  }
  device->is_uploading = false;
  error_set(error, "cannot start a thread for each GPU");
  for (int i = 0; i < group->count; i++) {
    GroupMember *member = &group->members[i];
    member->started = pthread_create(&member->thread, NULL, run_member, member) == 0;
    if (!member->started) group->peers.abandoned = true;
  }
  for (int i = 0; i < group->count; i++) {
    GroupMember *member = &group->members[i];
    if (member->started) pthread_join(member->thread, NULL);
    if (member->failed_first) *error = member->error;
    device->is_uploading |= member->gpu->device.is_uploading;
  }
  if (times) {
    *times = group->members[0].times;
    *count = group->members[0].time_count;
  }
  return !group->peers.abandoned;
}

static bool run(Device *device, const Pass *pass, Error *error) {
  return profile(device, pass, NULL, NULL, error);
}

static void close_group(Device *device) {
  GpuGroup *group = (GpuGroup *)device;
  for (int i = 0; i < group->count; i++)
    if (group->members[i].gpu) group->members[i].gpu->device.close(&group->members[i].gpu->device);
  watchdog_stop(group->watchdog);
  free(group);
}

static bool connect_members(GpuGroup *group, const Ranks *ranks, Error *error) {
  Nccl nccl;
  if (!nccl_open(&nccl, error)) return false;
  if (ranks && !(group->watchdog = watchdog_start(ranks->patience, error))) return false;
  ncclComm_t *communicators = calloc((size_t)group->count, sizeof *communicators);
  if (!communicators) return FAIL(error, "out of memory");
  watchdog_enter(group->watchdog);
  ncclResult_t result = nccl.join_all(communicators, group->count, NULL); // the first `count` GPUs
  watchdog_leave(group->watchdog);
  for (int i = 0; !result && i < group->count; i++)
    group->members[i].gpu->share = (GpuShare){
        i, group->count, nccl, communicators[i], group->watchdog, .peers = &group->peers};
  free(communicators);
  return !result || FAIL(error,
                         "NCCL cannot connect the GPUs: %s" REMEDY
                         "MIG slices cannot be joined, and NCCL_DEBUG=WARN tells more",
                         nccl.error_string(result));
}

Device *gpu_open_group(const TfccProgram *program, const GpuOptions *options, const Driver *driver,
                       Error *error) {
  int count = options->count == ALL_GPUS ? driver->device_count : options->count;
  if (count > driver->device_count) {
    error_set(error,
              "%d GPUs were asked for, but the driver shows %d" REMEDY
              "ask the scheduler for more (--gres=gpu:%d), or give --gpus all",
              count, driver->device_count, count);
    return NULL;
  }
  GpuGroup *group = calloc(1, sizeof *group + (size_t)count * sizeof(GroupMember));
  if (!group) {
    error_set(error, "out of memory");
    return NULL;
  }
  group->count = count;
  group->device = (Device){.kind = "gpu",
                           .description = group->description,
                           .threads = count,
                           .write_variable = write_variable,
                           .read_variable = read_variable,
                           .run = run,
                           .profile = profile,
                           .close = close_group};
  bool ready = true;
  for (int i = 0; ready && i < count; i++)
    ready = (group->members[i].gpu = gpu_open_one(program, options, driver, i, count, error));
  if (!ready || !connect_members(group, options->ranks, error)) {
    close_group(&group->device);
    return NULL;
  }
  snprintf(group->description, sizeof group->description, "%d x %s", count,
           group->members[0].gpu->description);
  return &group->device;
}
