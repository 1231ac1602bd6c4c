// All that the compiler knows of one processor or GPU, and what the user has asked of it. Rewrites,
// plans and schedules read nothing else about the machine. The rows are in codegen/target.
#pragma once

#include "ir/graph/shape.h"
#include "runtime/program.h"

// X(NAME, its name for --disable). docs/performance.md says what each one does.
#define OPTIMIZATIONS(X)                                                                           \
  X(VECTORS, "vectors")                                                                            \
  X(REGISTER_TILES, "tiles")                                                                       \
  X(PANELS, "panels")                                                                              \
  X(PADDED_STRIDES, "padding")                                                                     \
  X(MICROBATCHES, "chunks")                                                                        \
  X(PARTIAL_ACCUMULATORS, "slots")                                                                 \
  X(EXAMPLE_TILES, "stretches")                                                                    \
  X(ROW_KERNELS, "rows")                                                                           \
  X(RECOMPUTED_TILES, "blockwise")                                                                 \
  X(WINOGRAD, "winograd")                                                                          \
  X(SHARED_WINDOWS, "shared-windows")                                                              \
  X(PHASE_SPLITTING, "phases")                                                                     \
  X(RECOMPUTATION, "recompute")                                                                    \
  X(ZERO_SKIPPING, "skip-zeros")                                                                   \
  X(FUSED_TOTALS, "totals")                                                                        \
  X(REPLICATION, "repeats")                                                                        \
  X(K_BLOCKING, "passes")                                                                          \
  X(M_BLOCKING, "bands")                                                                           \
  X(PACKING, "packing")                                                                            \
  X(PREFETCHING, "prefetch")                                                                       \
  X(STREAMING, "streaming")                                                                        \
  X(TRANSPOSES, "transposes")                                                                      \
  X(DOT_PRODUCTS, "dots")                                                                          \
  X(SORTED_SCATTERS, "sorting")                                                                    \
  X(MATMULS_ON_ROWS, "gathers")                                                                    \
  X(FORWARD_MODE, "forward-mode")                                                                  \
  X(DIRECT_MATMULS, "gpu-direct")                                                                  \
  X(SPLIT_K, "gpu-split")                                                                          \
  X(ASYNC_COPIES, "gpu-async")                                                                     \
  X(JOINED_LAUNCHES, "gpu-joining")                                                                \
  X(CHAINS, "gpu-chains")                                                                          \
  X(LOOPS_IN_LAUNCHES, "gpu-loops")                                                                \
  X(BRANCHES, "gpu-branches")                                                                      \
  X(VARIANTS, "gpu-variants")

typedef enum {
#define X(NAME, name) USE_##NAME,
  OPTIMIZATIONS(X)
#undef X
      OPTIMIZATION_COUNT
} Optimization;

// A warp's mma.m16n8kK, which adds a 16 x K by K x 8 product to sums in its registers.
typedef struct {
  NumberType operand;
  int first_architecture, k;
  const char *opcode;
} MatrixInstruction;

static inline int factors_per_register(const MatrixInstruction *matrix) {
  return (int)sizeof(uint32_t) / number_size(matrix->operand);
}

// A CPU's instruction that adds the products of two pairs of bf16 numbers to each lane of a sum.
// Without the names of LLVM's intrinsics, plain operations imitate it.
typedef struct {
  const char *llvm_feature, *intrinsic, *narrowing;
  bool has_matrix_unit; // which multiplies whole tiles of such pairs
} DotInstruction;

typedef struct {
  int64_t line, l1, l2, l3; // in bytes: what one core can count on
} Caches;

typedef struct {
  const char *name; // "x86-64-v3" or "sm_90"
  bool is_gpu;
  int cores; // or multiprocessors: the most that a plan spreads its work over
  Caches caches;

  // A CPU
  const char *triple, *llvm_cpu;
  const TfccFeature *features;
  int vector_bytes, registers; // of one vector, and how many the register file has
  int vector_units, latency;   // multiply-adds that start in each cycle, and the cycles of one
  double barrier_flops;        // what a core could compute while it passes a barrier
  int panel_vectors;           // across the best register tile
  const DotInstruction *dot;   // or NULL, also where it is slower than multiply-adds
  bool has_fma;
  bool is_default; // among the processors of its triple

  // A GPU
  const MatrixInstruction *matrix;     // for the precision's operands, or NULL
  int shared_bytes, core_shared_bytes; // for one block, and of a whole multiprocessor
  int multiply_rate, matrix_rate;      // its multiply-adds in a cycle: of f32, and of TF32

  // The user's choices
  Precision precision;
  bool uses[OPTIMIZATION_COUNT];
  bool uses_blas;    // no work is fused into a matrix product, so that a library can do it
  bool across_ranks; // sums over the batch are followed by an all-reduce
} Target;

static inline int real_bytes(const Target *target) {
  return number_size(target->precision.accumulate);
}

static inline int target_lanes(const Target *target) {
  return target->vector_bytes / real_bytes(target);
}

// Whether narrowed products use the dot-product instruction.
static inline bool target_takes_pairs(const Target *target) {
  return target->dot && target->precision.operand == NUMBER_BF16 && !target->uses_blas &&
         target->uses[USE_DOT_PRODUCTS] && target->uses[USE_VECTORS];
}

static inline bool target_has_matrix_unit(const Target *target) {
  return target_takes_pairs(target) && target->dot->has_matrix_unit;
}

// The columns in a panel of weights.
static inline int target_panel(const Target *target) {
  return target->panel_vectors * target_lanes(target);
}

// The terms in a K-block of a matmul that reads both operands across their rows, as a weight
// gradient does. With a line of each for every term, it fills 3/4 of the first cache. Wider tiles
// work long enough on each term to read a prefetched panel from the second.
static inline int64_t target_strided_terms(const Target *target, bool is_prefetched) {
  const Caches *caches = &target->caches;
  bool is_wide = (int64_t)target->panel_vectors * target->vector_bytes > caches->line;
  return (is_wide && is_prefetched ? caches->l2 / 16 : 3 * caches->l1 / 8) / caches->line;
}

// What holds a value of the graph's type, if `real` is for real numbers.
static inline NumberType number_type_for(Type type, NumberType real) {
  return type == TYPE_F32 ? real : type == TYPE_I32 ? NUMBER_I32 : NUMBER_U8;
}
