// Prints the speed of one core that does nothing but independent f32 multiply-adds.
// Built with -march=native -ffp-contract=fast.
#include "bench/native/timing.h"

#include <stdio.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#if defined(__aarch64__)
#define SUMS 24 // enough to cover the latency of every multiplier
#else
#define SUMS 12
#endif
enum { TURNS = 1 << 22 };

typedef float Vector __attribute__((vector_size(VECTOR_BYTES)));

static void multiply_and_add(void *context) {
  volatile Vector *unknown = context;
  Vector factor = unknown[0], sums[SUMS];
  for (int i = 0; i < SUMS; i++) sums[i] = unknown[1];
  for (int turn = 0; turn < TURNS; turn++) {
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; i++) sums[i] += sums[i] * factor;
  }
  for (int i = 0; i < SUMS; i++) unknown[1] = sums[i];
}

int main(void) {
  Vector zeros[2] = {0};
  double flops = 2.0 * SUMS * TURNS * VECTOR_BYTES / sizeof(float);
  printf("{\"flops_per_second\": %g}\n", flops / fastest_call(multiply_and_add, zeros, 0.5));
  return 0;
}
