// One row for each matrix instruction of NVIDIA's GPUs.
#include "codegen/target/targets.h"

#include <stdlib.h>

// For one operand type, the newest first.
static const MatrixInstruction MATRIX_INSTRUCTIONS[] = {
    {NUMBER_TF32, 80, 8, "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32",
     "cvt.rna.tf32.f32 %0, %1;"},
    {NUMBER_BF16, 80, 16, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32",
     "cvt.rn.bf16x2.f32 %0, %2, %1;"},
};

// Operands are transposed and padded on their way to shared memory, so no rewrite copies one. Plans
// always have their all-reduces, since any program may run on several GPUs.
static const Target GPU = {.is_gpu = true,
                           .cores = 128,
                           .caches.line = 64,
                           .across_ranks = true,
                           .uses = {[USE_REGISTER_TILES] = true,
                                    [USE_SORTED_SCATTERS] = true,
                                    [USE_MATMULS_ON_ROWS] = true,
                                    [USE_RECOMPUTED_TILES] = true,
                                    [USE_FORWARD_MODE] = true,
                                    [USE_DIRECT_MATMULS] = true,
                                    [USE_SPLIT_K] = true,
                                    [USE_JOINED_LAUNCHES] = true}};

TargetList gpu_targets(Arena *arena, int architecture, const TargetOptions *options) {
  TargetList targets = {0};
  for (unsigned i = 0; i < PRECISION_COUNT; i++) {
    PrecisionId precision = (options->precision + i) % PRECISION_COUNT;
    if (!precisions_come_together(precision, options->precision)) continue;
    Target gpu = GPU;
    gpu.name = arena_format(arena, "sm_%d", architecture);
    gpu.precision = *precision_of(precision);
    for (int k = COUNT_OF(MATRIX_INSTRUCTIONS) - 1; k >= 0; k--) {
      const MatrixInstruction *row = &MATRIX_INSTRUCTIONS[k];
      if (row->operand == gpu.precision.operand && row->first_architecture <= architecture)
        gpu.matrix = row;
    }
    apply_options(arena, options, &gpu, IGNORED_ERROR);
    if (gpu.matrix || gpu.precision.fallback == precision) PUSH(arena, targets, gpu);
  }
  return targets;
}

bool read_architectures(Arena *arena, const TargetOptions *options, ArchitectureList *list,
                        Error *error) {
  enum { LEAST = 10, LIMIT = 1000 };
  const char *names = options->gpus;
  bool wanted[LIMIT] = {0};
  *list = (ArchitectureList){0};
  if (!names || strcmp(names, "none") == 0 || strcmp(names, DEFAULT_GPUS) == 0) return true;
  for (char *rest = arena_format(arena, "%s", names); rest;) {
    const char *name = strsep(&rest, ","), *digits = name + (strncmp(name, "sm_", 3) ? 0 : 3);
    long architecture = strtol(digits, NULL, 10);
    if (architecture < LEAST || architecture >= LIMIT ||
        strcmp(digits, arena_format(arena, "%ld", architecture)) != 0)
      return FAIL(error, "--gpu takes none, or a list such as sm_70,sm_90, and not '%s'", name);
    wanted[architecture] = true;
  }
  for (int i = LEAST; i < LIMIT; i++)
    if (wanted[i]) PUSH(arena, *list, i);
  return true;
}
