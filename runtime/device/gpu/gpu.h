// NVIDIA GPUs as devices. The driver is opened only when one of these is called.
#pragma once

#include "runtime/device/device.h"

enum { ALL_GPUS = -1 };

typedef struct {
  int64_t batch_size; // memory for batches this large is taken at once
  int entry;          // the most demanding one that will run
  PrecisionId precision;
  int count;          // 0 or 1 for the first GPU that is usable, more to share each batch, ALL_GPUS
  const Ranks *ranks; // if there are several, all call at once, and each takes one GPU
  int first;          // the GPU at which the search for a usable one begins
} GpuOptions;

// On failure the message is one line.
Device *gpu_device_open(const TfccProgram *program, const GpuOptions *options, Error *error);

typedef struct {
  char name[256];
  int architecture; // 90 for compute capability 9.0
  int multiprocessors, cores;
  int shared_bytes; // the most that a block can ask for
  double memory_bytes, bytes_per_second;
} GpuFacts;

// All that the driver shows, at least one, to be freed. `driver` is 12040 for CUDA 12.4.
bool gpu_survey(GpuFacts **gpus, int *count, int *driver, Error *error);
// Whether $TFCC_GPU_DEBUG names this mode: "late", "nccl", "ptx", "separate" or "variant=".
bool gpu_debugs(const char *mode);
bool gpu_has_code(const TfccProgram *program, Error *error);
// The program's code for such a GPU under such a driver, or NULL and why there is none. It is in
// that precision if the GPU's image has it, and else in its fallback.
const TfccTarget *gpu_choose_target(const TfccProgram *program, const GpuFacts *gpu, int driver,
                                    PrecisionId precision, Error *error);

// Each in one second. The first two are measured, and the second is 0 if the precision has none.
typedef struct {
  double multiply_adds, tensor_cores; // operations
  double bytes_per_second; // by the memory's clock and width, or 0 if those are not known
} GpuPeaks;

bool gpu_measure_peaks(Device *device, GpuPeaks *peaks, Error *error); // of one GPU

typedef struct {
  const char *name;
  double error; // the largest, as a share of the size of the kernel's values
} KernelError;

// Runs a pass on one GPU, and each kernel also on the CPU from the same inputs. Free the errors.
bool gpu_check_kernels(Device *device, const Pass *pass, KernelError **errors, int *count,
                       Error *error);
