// Turns CUDA source into machine code with NVRTC, which is opened only when it is needed.
#pragma once

#include "codegen/build/cache.h"
#include "codegen/target/targets.h"

typedef struct NvrtcApi NvrtcApi;
typedef struct {
  const NvrtcApi *api;
  const char *path;
  int major, minor;
  ArchitectureList supported; // rising
} Nvrtc;

// The best one that supports all the architectures. An empty list becomes the default: the oldest
// of each generation up to sm_90, since a cubin runs on all later ones of its own.
const Nvrtc *nvrtc_open(Arena *arena, ArchitectureList *architectures, Error *error);

typedef struct {
  Blob cubin, ptx;
  Blob report; // the assembler's: registers and spills of each kernel
} GpuCode;

// Compiles in the background, through the cache. Each job has a process of its own, so that no
// fault of NVRTC's can end tfcc; so call this while there is only one thread.
typedef struct NvrtcJob NvrtcJob;
NvrtcJob *nvrtc_start(Arena *arena, const Nvrtc *nvrtc, const char *source, int architecture);
// NULL, with NVRTC's log in the error, if it failed.
const GpuCode *nvrtc_finish(NvrtcJob *job, Error *error);
