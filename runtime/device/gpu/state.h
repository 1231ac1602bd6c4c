// One open GPU, as the files of this folder share it. Its work is ordered by one stream, from
// which the branches of a plan fork.
#pragma once

#include "runtime/device/gpu/driver.h"
#include "runtime/device/gpu/watchdog.h"
#include "runtime/support/arithmetic.h"

#include <stdatomic.h>

// These three are laid out as their namesakes in codegen/gpu/cuda/prelude.cuh.
typedef struct {
  CUdeviceptr settings, first_row;
  int32_t rows, only;
  int32_t iteration[MAX_SCAN_DEPTH];
  int32_t shared_bytes;
} GpuCall;

typedef struct {
  int32_t first_row, start_row, row_increment, start_step, step_increment, unused;
} GpuClock;

typedef struct {
  CUdeviceptr batch, rows, order;
  int64_t bytes, stride;
} GpuMove;

enum { SLOT_COUNT = 2, RECORDING_COUNT = 32, RESIDENT_COUNT = 32 };

// Consecutive batches of one size, which one graph runs. NCCL wants the GPUs that share them to run
// graphs that they captured together, so the whole batch's size counts, not only this GPU's part.
typedef struct {
  int entry;
  int64_t batch_rows, rows; // of each batch: on all GPUs, and on this one
  int64_t steps;
  bool keeps_outputs;
} WindowShape;

typedef struct {
  WindowShape shape;
  CUgraphExec instance;
} Recording;

// See tuning.h.
typedef struct {
  const TfccStep *step;
  double flops;
  int candidate;
} TunedLaunch;

// A column of the data that stays on the GPU.
typedef struct {
  const void *host;
  size_t bytes, uploaded;
  CUdeviceptr copy; // 0 if it did not fit
} Resident;

// Where a window's rows and outputs pass between host and GPU. One is filled while the other runs.
typedef struct {
  char *host; // pinned
  CUdeviceptr device;
  CUevent filled, done;
} StagingSlot;

// What the GPUs of one process know of each other.
typedef struct {
  atomic_bool abandoned; // one of them has failed
  atomic_long graphs;    // how many they have made, all together
} GpuPeers;

// Which part of each batch is this GPU's.
typedef struct {
  int rank, count;
  Nccl nccl;
  ncclComm_t communicator; // NULL for a GPU that works alone
  Watchdog *watchdog;      // likewise
  GpuPeers *peers;         // NULL unless the others belong to this process
  const Ranks *ranks;      // NULL unless the others belong to other processes
} GpuShare;

typedef struct {
  Device device;
  char description[384];
  const TfccProgram *program;
  const TfccTarget *target;
  GpuFacts facts;
  int ordinal;
  bool separates; // see separate.h
  GpuShare share;
  Error *error; // of the call in progress

  Driver driver;
  CUdevice handle;
  CUcontext context;
  CUmodule module;
  CUfunction *functions, fetch_batch, keep_outputs;
  CUstream stream, copy_stream, reduce_stream;
  CUstream branches[TFCC_BRANCHES]; // the first is `stream`
  int branch;                       // of the launch at hand
  CUevent *step_events;
  int step_event_count;
  CUevent reduce_ready, reduced;
  bool is_reducing;       // some are under way that `stream` has yet to wait for
  bool **waits;           // by entry, once it has been shared: see overlap_find_waits
  CUevent started, ended; // for timing
  Cublas cublas;
  cublasLtHandle_t blas;
  TunedLaunch *tuned;
  int tuned_count, forced_candidate; // or -1

  CUdeviceptr memory; // the one allocation, which holds all that follows
  CUdeviceptr spaces[SPACE_SCRATCH + 1];
  CUdeviceptr blas_workspace;
  CUdeviceptr header; // a GpuClock, a GpuMove for each column and output, then the settings
  size_t header_bytes, slot_bytes, batch_bytes;
  int64_t most_rows; // that the counters have room for
  StagingSlot slots[SLOT_COUNT];

  Resident residents[RESIDENT_COUNT];
  int resident_count;
  Recording recordings[RECORDING_COUNT];
  long graphs;        // how many it has made
  bool is_recording;  // one of them
  bool has_run_alone; // since the last pass that all ranks shared

  GpuCall call;
  CUdeviceptr *addresses; // room for one launch
  void **parameters;
  KernelTime *times;
} Gpu;

// Calls the driver, and sets the GPU's error if that fails.
#define CUDA(gpu, function, ...)                                                                   \
  driver_check(&(gpu)->driver, (gpu)->driver.function(__VA_ARGS__), #function, (gpu)->error)

// The pointer that a library wants for an address on the GPU.
static inline void *gpu_pointer(CUdeviceptr address) {
  return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static inline int gpu_shared_bytes(const Gpu *gpu, const TfccVariant *variant) {
  int spare = gpu->facts.shared_bytes - variant->shared_bytes;
  return variant->shared_bytes + (int)larger(0, smaller(spare, variant->cache_bytes));
}

// How many GPUs share this entry's batches.
static inline int gpu_sharers(const Gpu *gpu, int entry) {
  return gpu->share.ranks && !entry_has(gpu->program, entry, ENTRY_IS_COLLECTIVE)
             ? 1
             : gpu->share.count;
}

// Whether this entry's sums go through NCCL.
static inline bool gpu_all_reduces(const Gpu *gpu, int entry) {
  return gpu->share.peers || gpu_sharers(gpu, entry) > 1;
}

// Between these two the GPU's context is the thread's; the caller's own is left as it was.
bool gpu_enter(Gpu *gpu, Error *error);
void gpu_leave(Gpu *gpu);

// Succeeds only if the program has code for GPUs, and the driver shows one.
bool gpu_start_driver(const TfccProgram *program, Driver *driver, Error *error);
// `ranks` is how many GPUs will share each batch.
Gpu *gpu_open_one(const TfccProgram *program, const GpuOptions *options, const Driver *driver,
                  int ordinal, int ranks, Error *error);
Device *gpu_open_group(const TfccProgram *program, const GpuOptions *options, const Driver *driver,
                       Error *error);
Device *gpu_open_rank(const TfccProgram *program, const GpuOptions *options, Error *error);
