// The targets that a user asks for, from the rows of processors.c and gpus.c.
#pragma once

#include "ir/target/target.h"
#include "runtime/support/error.h"

#define DEFAULT_GPUS "default" // whatever the NVRTC that is found, if any, supports
enum { NEWEST_DEFAULT_GPU = 90 };

typedef struct {
  const char *cpus;     // a comma list, or NULL for every level of this architecture
  const char *gpus;     // a comma list, DEFAULT_GPUS, or "none" or NULL
  const char *disabled; // a comma list of optimizations to leave out, or NULL
  PrecisionId precision;
  bool across_ranks;
  bool blas; // matmuls go to OpenBLAS and cuBLAS
} TargetOptions;

typedef LIST(Target) TargetList;
// An architecture is a compute capability without its point: 90 for sm_90.
typedef LIST(int) ArchitectureList;

typedef struct {
  TargetOptions options;
  TargetList cpus;                // the most demanding first
  ArchitectureList architectures; // those that --gpu names, rising
} Targets;

// Every failure is wrong usage.
bool choose_targets(Arena *arena, const TargetOptions *options, Targets *targets, Error *error);
// One target for each precision that the GPU has, the default first.
TargetList gpu_targets(Arena *arena, int architecture, const TargetOptions *options);
const char *processor_names(Arena *arena); // "native, x86-64-v4, ...", for --cpu
// NULL past the last.
const char *optimization_name(int index);

// ---- The parts of choose_targets ----

bool choose_cpus(Arena *arena, const TargetOptions *options, TargetList *cpus, Error *error);
bool read_architectures(Arena *arena, const TargetOptions *options, ArchitectureList *list,
                        Error *error);
bool apply_options(Arena *arena, const TargetOptions *options, Target *target, Error *error);
