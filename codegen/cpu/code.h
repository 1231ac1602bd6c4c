// The machine code of a program's kernels. Equal kernels are compiled once.
#pragma once

#include "codegen/blas.h"
#include "codegen/cpu/llvm/llvm.h"

typedef struct {
  Arena *arena;
  Table functions; // their names
  LIST(const char *) names;
  LIST(LlvmUnit *) units;
  const Processor *last_processor;
} CpuCode;

// What a TfccKernel says of a compiled one.
typedef struct {
  const char *function;
  int64_t tasks, rows_per_task;
  LIST(const Buffer *) arguments;
  const TfccMatmul *matmul, *sizes;
} CpuKernel;

typedef struct {
  const Routine *routine;
  int64_t tasks, rows_per_task;
} Scheduled;

// Leaves the kernel as it is.
Scheduled schedule_for_cpu(const Kernel *kernel, const Processor *processor, const Tuning *tuning);
// Keeps nothing of the kernel, so its arena may end.
CpuKernel cpu_code_add(CpuCode *code, const Kernel *kernel, const Processor *processor,
                       const Tuning *tuning);
// One blob for each unit, compiled on all cores.
const Blob *cpu_code_finish(CpuCode *code, UnitForm form);
