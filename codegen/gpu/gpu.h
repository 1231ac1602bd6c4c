// The GPU back end, for all of a program's architectures at once.
#pragma once

#include "codegen/cpu/code.h"
#include "codegen/gpu/cuda/nvrtc.h"
#include "codegen/gpu/launches/launches.h"

// Targets that differ in nothing but their architecture share a plan and its tables.
typedef struct {
  Target target;
  GpuPlan *plan;
  TfccTarget table;
} GpuVariant;

typedef struct {
  int architecture;
  LIST(GpuVariant *) variants; // one for each precision
  NvrtcJob *job;
} GpuUnit;

typedef struct {
  Arena *arena;
  const Nvrtc *nvrtc;
  LIST(GpuUnit) units;
  LIST(GpuVariant *) variants; // of all units
  Table definitions;           // see write_cuda
} GpuBuild;

// Its variants are yet to be planned.
GpuBuild *gpu_build_create(Arena *arena, ArchitectureList architectures,
                           const TargetOptions *options);
// The same, with NVRTC. NULL on failure, and also if no GPU is wanted.
GpuBuild *gpu_build_open(Arena *arena, const Targets *targets, Error *error);
const char *gpu_build_source(const GpuBuild *build, int unit);
void gpu_build_start(GpuBuild *build);
// Waits for NVRTC, and gives the program its GPUs. The variants have their tables by now.
bool gpu_build_finish(GpuBuild *build, TfccProgram *program, Error *error);

// print.c: the launches, with each kernel's schedule and the CUDA function that holds it.
void print_launches(FILE *out, const GpuPlan *plan, const char *target, const char *margin);

// tables.c: all but the name, architecture and image. The kernels that `compare` checks are
// compiled for the CPU as well.
TfccTarget gpu_table(const GpuPlan *plan, CpuCode *code, const Target *cpu);
