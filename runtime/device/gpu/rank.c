// One GPU for each MPI rank, joined by NCCL. All ranks get one, or none does.
#include "runtime/device/gpu/state.h"

// A rank that sees one GPU has been bound to it by its launcher.
static Gpu *open_own(const TfccProgram *program, const GpuOptions *options, Error *error) {
  const Ranks *ranks = options->ranks;
  Driver driver;
  if (options->count > 1) {
    error_set(error,
              "--gpus is for one process, and each rank takes one GPU" REMEDY "leave it out");
    return NULL;
  }
  if (!gpu_start_driver(program, &driver, error)) return NULL;
  if (driver.device_count > 1 && ranks->local_count > driver.device_count) {
    error_set(error, "a node has %d ranks but %d GPUs" REMEDY "start one rank for each GPU",
              ranks->local_count, driver.device_count);
    return NULL;
  }
  Gpu *gpu = gpu_open_one(program, options, &driver, ranks->local_rank % driver.device_count,
                          ranks->count, error);
  if (!gpu || nccl_open(&gpu->share.nccl, error)) return gpu;
  gpu->device.close(&gpu->device);
  return NULL;
}

static bool explain(const Gpu *gpu, ncclResult_t result, Error *error) {
  return !result || FAIL(error,
                         "NCCL cannot connect the ranks: %s" REMEDY
                         "each needs a whole GPU of its own, and NCCL_DEBUG=WARN tells more",
                         gpu->share.nccl.error_string(result));
}

static bool connect_ranks(Gpu *gpu, const Ranks *ranks, Error *error) {
  GpuShare *share = &gpu->share;
  ncclUniqueId id = {0};
  share->rank = ranks->rank;
  share->ranks = ranks;
  share->watchdog = watchdog_start(ranks->patience, error);
  bool entered = share->watchdog && gpu_enter(gpu, error);
  bool ready = entered && (ranks->rank || explain(gpu, share->nccl.get_id(&id), error));
  if ((ready = ranks_all_succeed(ranks, ready, error))) {
    ranks_broadcast(ranks, &id, sizeof id);
    ncclComm_t communicator = NULL;
    ready = explain(gpu, share->nccl.join(&communicator, ranks->count, id, ranks->rank), error);
    if (ready) share->communicator = communicator;
    ready = ranks_all_succeed(ranks, ready, error);
  }
  if (entered) gpu_leave(gpu);
  return ready;
}

Device *gpu_open_rank(const TfccProgram *program, const GpuOptions *options, Error *error) {
  if (!gpu_has_code(program, error)) return NULL;
  Gpu *gpu = open_own(program, options, error);
  bool ready = ranks_all_succeed(options->ranks, gpu != NULL, error);
  if (!gpu) return NULL;
  if (ready && connect_ranks(gpu, options->ranks, error)) return &gpu->device;
  gpu->device.close(&gpu->device);
  return NULL;
}
