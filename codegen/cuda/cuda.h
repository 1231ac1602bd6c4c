// The back end for NVIDIA GPUs. NVRTC works in processes of its own between `start` and `finish`.
#pragma once

#include "codegen/cpu/code.h"
#include "codegen/cuda/nvrtc.h"
#include "codegen/cuda/source.h"
#include "codegen/tables.h"

typedef struct {
  bool is_wanted;
  const Nvrtc *nvrtc;
  ArchitectureList architectures;
  bool is_required; // the user named the GPUs, so a program without them would not do
  Tuning tuning;

  GpuPlan plan;
  CudaSource source;
  NvrtcJobs *jobs;  // NULL unless it has started
  Table references; // CpuKernels, by Kernel
} CudaTarget;

// Each returns NULL, or a message. Only the first one's is about wrong usage.
const char *cuda_read_options(Arena *arena, const CodegenOptions *options, CudaTarget *target);
// Does nothing if no GPU is wanted.
const char *cuda_start(CudaTarget *target, const Module *module);
// Adds the member `gpu`.
const char *cuda_finish(Tables *tables, CudaTarget *target);

// Compiles the kernels that `compare` checks for a CPU as well.
void cuda_add_references(CudaTarget *target, CpuCode *code, const Processor *processor);
const char *cuda_print(FILE *out, const Module *module, const CodegenOptions *options, Stage stage);
