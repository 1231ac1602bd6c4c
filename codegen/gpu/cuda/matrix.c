// A matrix instruction as a CUDA function. Each thread of the warp holds 4 elements of the sum,
// K / 2 of the first factor and K / 4 of the second.
#include "codegen/gpu/cuda/emit.h"
#include "ir/support/text.h"

const char *emit_matrix_function(Arena *arena, const MatrixInstruction *matrix) {
  const char *name = number_name(matrix->operand);
  int packed = factors_per_register(matrix), number = 4;
  Text registers = {.arena = arena}, inputs = {.arena = arena};
  for (int side = 0; side < 2; side++) {
    for (int i = 0; i < matrix->k / (side ? 4 : 2); i += packed) {
      text_add(&registers, "%s%%%d", i ? ", " : side ? "}, {" : "", number++);
      text_add(&inputs, "%s\"r\"(to_%s(%c + %d))", i || side ? ", " : "", name, "ab"[side], i);
    }
  }
  return arena_format(arena,
                      "\n#ifdef __CUDACC__\n"
                      "INLINE unsigned to_%s(const float *x) {\n"
                      "  unsigned bits;\n"
                      "  asm(\"%s\" : \"=r\"(bits) : \"f\"(x[0])%s);\n"
                      "  return bits;\n"
                      "}\n\n"
                      "INLINE void %s_product(float *sum, const float *a, const float *b) {\n"
                      "  asm volatile(\"%s {%%0, %%1, %%2, %%3}, {%s}, {%%0, %%1, %%2, %%3};\"\n"
                      "      : \"+f\"(sum[0]), \"+f\"(sum[1]), \"+f\"(sum[2]), \"+f\"(sum[3])\n"
                      "      : %s);\n"
                      "}\n"
                      "#endif\n",
                      name, matrix->packing, packed > 1 ? ", \"f\"(x[1])" : "", name,
                      matrix->opcode, text_string(&registers), text_string(&inputs));
}
