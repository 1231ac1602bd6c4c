// A matrix instruction as a CUDA function. Each thread of the warp holds 4 elements of the sum, and
// 4 and 2 registers of the factors, as they came from shared memory.
#include "codegen/gpu/cuda/emit.h"

const char *emit_matrix_function(Arena *arena, const MatrixInstruction *matrix) {
  const char *name = number_name(matrix->operand);
  return arena_format(
      arena,
      "\n#ifdef __CUDACC__\n"
      "INLINE void %s_product(float *sum, const float *a, const float *b) {\n"
      "  asm volatile(\"%s {%%0, %%1, %%2, %%3}, {%%4, %%5, %%6, %%7}, {%%8, %%9}, \"\n"
      "      \"{%%0, %%1, %%2, %%3};\"\n"
      "      : \"+f\"(sum[0]), \"+f\"(sum[1]), \"+f\"(sum[2]), \"+f\"(sum[3])\n"
      "      : BITS(a[0]), BITS(a[1]), BITS(a[2]), BITS(a[3]), BITS(b[0]), BITS(b[1]));\n"
      "}\n"
      "#endif\n\n"
      "KERNEL %s_peak(float *out, int flops) { repeat<float, %s_product, %d>(out, flops); }\n",
      name, matrix->opcode, name, name, 2 * FRAGMENT * 8 * matrix->k / WARP_THREADS);
}
