// The page that `compare` writes.
#pragma once

#include "runtime/device/gpu/gpu.h"
#include "runtime/engine/profile.h"

enum { ON_CPU, ON_GPU };

// All kernels of one layer and phase. The devices fuse differently, so only these are the same
// work.
typedef struct {
  char *name;
  double seconds[2], error;
} ComparedPart;

typedef struct {
  const char *descriptions[2];
  const Profile *profiles[2];
  double step_seconds[2];
  double cpu_peak; // operations in a second
  GpuPeaks gpu_peaks;
  ComparedPart *parts;
  int part_count;
} Comparison;

// Of the peak of the units that the kernel uses.
double share_of_peak(const Comparison *comparison, int device, const KernelTime *kernel);
// Fails for a file that is anything but an earlier page of this kind.
bool comparison_may_replace(const char *path, Error *error);
bool comparison_write(const char *path, const char *name, const Comparison *comparison,
                      Error *error);
