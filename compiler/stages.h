// `tfcc --emit`: a module as it stands after each stage of the pipeline.
#pragma once

#include "codegen/target/targets.h"
#include "ir/graph/module.h"

#include <stdio.h>

#define STAGE_NAMES "ir|fused|schedule|kernel|llvm|asm|cuda|ptx|cubin"
typedef enum {
  STAGE_IR,
  STAGE_FUSED,
  STAGE_SCHEDULE,
  STAGE_KERNEL,
  STAGE_LLVM,
  STAGE_ASM,
  STAGE_CUDA,
  STAGE_PTX,
  STAGE_CUBIN
} Stage;

// Unless the options name targets, it shows this processor and the newest default GPU.
bool print_stage(FILE *out, const Module *module, TargetOptions options, Stage stage, Error *error);
