// What the commands ask of a processor. A device holds the variables, and runs entries on batches.
#pragma once

#include "runtime/data/examples/rows.h"
#include "runtime/program.h"
#include "runtime/ranks/ranks.h"
#include "runtime/support/error.h"

// Consecutive batches through one entry: examples order[first], ..., order[end - 1].
typedef struct {
  int entry;
  const Rows *rows;     // NULL for an entry that takes none, which then runs once
  bool rows_last;       // they stay as they are while the device is open, so it may keep a copy
  const int64_t *order; // NULL for the rows as they stand
  int64_t first, end;
  int64_t batch_size; // the last batch may be short
  // The device sets SETTING_BATCH_ROWS. In training it adds 1 to SETTING_STEP after each batch, and
  // random numbers count rows within the batch; otherwise they count from `first`.
  const TfccSetting *settings;
  // By output: room for end - first rows of a batched one, or for one value. May be NULL.
  void *const *outputs;
} Pass;

typedef struct {
  const char *name;
  double seconds, flops; // summed over the pass
  // On the CPU, the kernel's product or NULL, and how many rows it has met; a call without
  // counts 1.
  const TfccMatmul *sizes;
  int64_t rows;
  double blas_seconds; // see blas_time_matmuls
  double bytes;        // on a GPU, those that it reads and writes in device memory
  bool uses_tensor_cores;
} KernelTime;

typedef struct Device Device;
struct Device {
  const char *kind;        // "cpu" or "gpu"
  const char *description; // "AMD EPYC, x86-64-v3, 2 threads"
  int threads;
  int64_t barriers;   // on the CPU: the most that any one thread passed in the last profile
  bool is_uploading;  // rows that last are not all there yet, and the next pass brings more
  const Ranks *ranks; // NULL, or set by the owner before the first pass

  // Variables start as zeros. Values are in logical row-major order.
  bool (*write_variable)(Device *device, int index, const void *values, Error *error);
  bool (*read_variable)(Device *device, int index, void *values, Error *error);
  // Returns when the pass is done. Memory grows only when a batch is larger than any before.
  bool (*run)(Device *device, const Pass *pass, Error *error);
  // The same, timing each kernel. The times belong to the device, and last until its next call.
  bool (*profile)(Device *device, const Pass *pass, const KernelTime **times, int *count,
                  Error *error);
  void (*close)(Device *device);
};

// `threads` is 0 for as many as the job was given. Fails if the processor is too old for the
// program.
Device *cpu_device_open(const TfccProgram *program, int threads, Error *error);
