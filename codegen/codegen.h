// From a module to the files of a program: machine code, and C tables that describe it.
#pragma once

#include "ir/graph/module.h"

#include <stdio.h>

#define DEFAULT_GPUS "default" // whatever the NVRTC that is found, if any, supports

typedef struct {
  const char *cpus;     // a comma list, or NULL for every level of this architecture
  const char *disabled; // a comma list of optimisations to leave out, or NULL
  bool across_ranks;    // sums over the batch are followed by an all-reduce
  const char *gpus;     // a comma list, DEFAULT_GPUS, or NULL for none
  bool blas;            // matrix products go to OpenBLAS and cuBLAS
} CodegenOptions;

// A name that ends in ".o" is to be linked. The tables include the others by name, with .incbin.
typedef struct {
  const char *name;
  const void *bytes;
  size_t size;
} GeneratedFile;

typedef struct {
  // C source that follows runtime/program.h. It defines GENERATED_MEMBERS, the initializers of a
  // TfccProgram's columns, variables, entries and targets, with their counts.
  const char *tables;
  LIST(GeneratedFile) files;
  const char *without_gpus; // why NVRTC gave no code, or NULL; with DEFAULT_GPUS that is no failure
} Generated;

typedef enum {
  STAGE_IR,
  STAGE_FUSED,
  STAGE_KERNEL,
  STAGE_LLVM,
  STAGE_ASM,
  STAGE_CUDA,
  STAGE_PTX
} Stage;

// Each returns NULL, or a message that says what is wrong with the options.
const char *codegen_generate(const Module *module, const CodegenOptions *options,
                             Generated *generated);
const char *codegen_print(const Module *module, const CodegenOptions *options, Stage stage,
                          FILE *out);

// The bytes that running the model needs beside its data.
typedef struct {
  int64_t fixed, per_row, per_thread;
} MemoryNeed;
MemoryNeed codegen_memory_need(const Module *module);
