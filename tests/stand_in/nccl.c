// Sums over ranks through a shared file, so that they may be threads or processes.
#include "runtime/support/elements.h"
#include "tests/stand_in/stand_in.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_BYTES = 64 << 20, INVALID_USAGE = 5, REMOTE_ERROR = 6 };
static const char COMMUNICATOR[] = "communicator";

typedef struct {
  atomic_int process, device; // 0 until it has joined
  atomic_llong posted, taken; // how many sums
  atomic_llong ready;         // how many captured sums are in graphs that are ready to run
  size_t count;
  long long capture;
  char values[MOST_BYTES];
} Seat;

struct ncclComm {
  Handle handle;
  Seat *seats;
  int rank, count;
  long long captured_sums;
  bool is_connected;
};

typedef struct {
  ncclComm_t communicator;
  NumberType type;
  const void *from;
  void *to;
  size_t count;
  long long capture; // its place among the captured sums, or 0 outside a graph
} Sum;

static _Thread_local int open_groups;

static bool hangs_in(const char *place) {
  const char *chosen = getenv("STAND_IN_HANG");
  return chosen && strcmp(chosen, place) == 0;
}

const char *ncclGetErrorString(ncclResult_t result) {
  return result == INVALID_USAGE ? "invalid usage" : "remote process exited";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  snprintf(id->internal, sizeof id->internal, "/tmp/stand-in-nccl-XXXXXX");
  int file = mkostemp(id->internal, O_CLOEXEC);
  REQUIRE(file >= 0 && ftruncate(file, MOST_DEVICES * sizeof(Seat)) == 0, "cannot make %s",
          id->internal);
  close(file);
  return 0;
}

static ncclComm_t take_seat(const ncclUniqueId *id, int rank, int count) {
  REQUIRE(rank >= 0 && rank < count && count <= MOST_DEVICES, "NCCL: there is no rank %d of %d",
          rank, count);
  const char *nvls = getenv("NCCL_NVLS_ENABLE");
  log_line("nccl rank %d of %d, NVLS %s", rank, count, nvls && *nvls == '0' ? "off" : "on");
  int file = open(id->internal, O_RDWR | O_CLOEXEC);
  REQUIRE(file >= 0, "NCCL: the id is not one that ncclGetUniqueId made for this job");
  ncclComm_t communicator = handle_create(COMMUNICATOR, sizeof *communicator);
  communicator->seats =
      mmap(NULL, MOST_DEVICES * sizeof(Seat), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  REQUIRE(communicator->seats != MAP_FAILED, "the host is out of memory");
  communicator->rank = rank;
  communicator->count = count;
  communicator->seats[rank].device = current_context()->ordinal;
  communicator->seats[rank].process = getpid();
  return communicator;
}

ncclResult_t ncclCommInitRank(ncclComm_t *made, int count, ncclUniqueId id, int rank) {
  LOCKED;
  ncclComm_t communicator = take_seat(&id, rank, count);
  const Seat *seats = communicator->seats;
  bool shares_device = false;
  for (int i = 0; i < count; i++) {
    while (!seats[i].process) let_others_run();
    for (int k = 0; k < i; k++) shares_device |= seats[i].device == seats[k].device;
  }
  unlink(id.internal);
  if (shares_device) handle_destroy(communicator, COMMUNICATOR);
  *made = shares_device ? NULL : communicator;
  return shares_device ? INVALID_USAGE : 0;
}

ncclResult_t ncclCommInitAll(ncclComm_t *communicators, int count, const int *devices) {
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  for (int i = 0; i < count; i++) {
    CUcontext context = NULL;
    cuDevicePrimaryCtxRetain(&context, devices ? devices[i] : i);
    cuCtxPushCurrent_v2(context);
    {
      LOCKED;
      communicators[i] = take_seat(&id, i, count);
      context->retained--;
    }
    cuCtxPopCurrent_v2(&context);
  }
  unlink(id.internal);
  while (hangs_in("join")) pause();
  return 0;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  LOCKED;
  handle_destroy(communicator, COMMUNICATOR);
  munmap(communicator->seats, MOST_DEVICES * sizeof(Seat));
  return 0;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t *failure) {
  LOCKED;
  handle_check(communicator, COMMUNICATOR);
  const Seat *seats = communicator->seats;
  *failure = 0;
  for (int i = 0; i < communicator->count; i++)
    if (seats[i].posted < seats[communicator->rank].posted && kill(seats[i].process, 0) != 0)
      *failure = REMOTE_ERROR;
  return 0;
}

ncclResult_t ncclGroupStart(void) {
  open_groups++;
  return 0;
}

ncclResult_t ncclGroupEnd(void) {
  REQUIRE(open_groups-- > 0, "ncclGroupEnd without ncclGroupStart");
  while (hangs_in("call")) pause();
  return 0;
}

void note_graph_is_ready(void) {
  for (Handle *handle = all_handles(); handle; handle = handle->next) {
    ncclComm_t communicator = (ncclComm_t)handle;
    if (handle->kind == COMMUNICATOR && handle->context == current_context())
      communicator->seats[communicator->rank].ready = communicator->captured_sums;
  }
}

static bool add_up(void *data) {
  const Sum *sum = data;
  ncclComm_t communicator = sum->communicator;
  if (!communicator->handle.kind) return true; // an abort ends all that waits
  Seat *seats = communicator->seats, *own = &seats[communicator->rank];
  size_t bytes = sum->count * (size_t)number_size(sum->type);
  if (hangs_in("sum")) return false;
  for (int i = 0; i < communicator->count; i++)
    REQUIRE(seats[i].process != own->process || seats[i].ready >= sum->capture,
            "NCCL: a graph runs while another GPU of the process makes its own, and may deadlock");
  if (own->posted == own->taken) {
    for (int i = 0; i < communicator->count; i++)
      if (seats[i].taken < own->taken) return false;
    require_set(sum->from, bytes, "NCCL");
    memcpy(own->values, sum->from, bytes);
    own->count = sum->count;
    own->capture = sum->capture;
    own->posted++;
  }
  for (int i = 0; i < communicator->count; i++) {
    if (seats[i].posted < own->posted) return false;
    REQUIRE(seats[i].count == sum->count, "NCCL: the ranks' calls do not match");
    REQUIRE(seats[i].capture == sum->capture, "NCCL: the ranks' graphs were not captured together");
  }
  mark_set(sum->to, bytes, "NCCL");
  memcpy(sum->to, seats[0].values, bytes);
  for (int i = 1; i < communicator->count; i++)
    for (int64_t k = 0; k < (int64_t)sum->count; k++)
      element_store(sum->type, sum->to, k,
                    element_load(sum->type, sum->to, k) +
                        element_load(sum->type, seats[i].values, k));
  log_line("nccl sum on %d", current_context()->ordinal);
  own->taken++;
  return true;
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t communicator, CUstream stream) {
  LOCKED;
  handle_check(communicator, COMMUNICATOR);
  NumberType real = type == ncclFloat64 ? NUMBER_F64 : NUMBER_F32;
  REQUIRE((type == ncclFloat32 || type == ncclFloat64) && operation == ncclSum &&
              count * (size_t)number_size(real) <= MOST_BYTES,
          "the stand-in's NCCL only sums floats");
  REQUIRE(communicator->is_connected || !is_captured(stream),
          "NCCL: it would connect inside a capture");
  communicator->is_connected = true;
  long long capture = is_captured(stream) ? ++communicator->captured_sums : 0;
  enqueue(stream, add_up, &(Sum){communicator, real, from, to, count, capture}, sizeof(Sum));
  return 0;
}
