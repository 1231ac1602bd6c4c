// One row for each generation of NVIDIA's GPUs, and for each of their matrix instructions.
#include "codegen/target/targets.h"

#include <stdlib.h>

// The newest first, each as its data-centre GPU: the H100, the A100 and the V100. A block takes
// only the shared memory that every GPU has that can run the same code.
static const struct {
  int first_architecture, cores;
  int shared_kib, core_shared_kib, multiply_rate, matrix_rate;
  bool copies_async;
} GENERATIONS[] = {
    {90, 132, 99, 228, 128, 700, true},
    {80, 108, 99, 164, 64, 512, true},
    {0, 80, 48, 96, 64, 0, false},
};

// For one operand type, the newest first.
static const MatrixInstruction MATRIX_INSTRUCTIONS[] = {
    {NUMBER_TF32, 80, 8, "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"},
    {NUMBER_BF16, 80, 16, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"},
};

// Operands are gathered and padded on their way to shared memory, so no rewrite copies one. Plans
// always have their all-reduces, since any program may run on several GPUs.
static const Target GPU = {.is_gpu = true,
                           .caches.line = 64,
                           .across_ranks = true,
                           .uses = {[USE_REGISTER_TILES] = true,
                                    [USE_DOT_PRODUCTS] = true,
                                    [USE_SORTED_SCATTERS] = true,
                                    [USE_MATMULS_ON_ROWS] = true,
                                    [USE_RECOMPUTED_TILES] = true,
                                    [USE_FORWARD_MODE] = true,
                                    [USE_DIRECT_MATMULS] = true,
                                    [USE_SPLIT_K] = true,
                                    [USE_JOINED_LAUNCHES] = true,
                                    [USE_CHAINS] = true,
                                    [USE_LOOPS_IN_LAUNCHES] = true,
                                    [USE_BRANCHES] = true,
                                    [USE_VARIANTS] = true}};

static Target gpu_of_generation(int architecture) {
  int i = 0;
  while (GENERATIONS[i].first_architecture > architecture) i++;
  Target gpu = GPU;
  gpu.cores = GENERATIONS[i].cores;
  gpu.shared_bytes = GENERATIONS[i].shared_kib << 10;
  gpu.core_shared_bytes = GENERATIONS[i].core_shared_kib << 10;
  gpu.multiply_rate = GENERATIONS[i].multiply_rate;
  gpu.matrix_rate = GENERATIONS[i].matrix_rate;
  gpu.uses[USE_ASYNC_COPIES] = GENERATIONS[i].copies_async;
  return gpu;
}

TargetList gpu_targets(Arena *arena, int architecture, const TargetOptions *options) {
  TargetList targets = {0};
  for (unsigned i = 0; i < PRECISION_COUNT; i++) {
    PrecisionId precision = (options->precision + i) % PRECISION_COUNT;
    if (!precisions_come_together(precision, options->precision)) continue;
    Target gpu = gpu_of_generation(architecture);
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
