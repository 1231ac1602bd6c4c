#include "runtime/device/cpu/peak.h"

#include "runtime/device/cpu/team.h"
#include "runtime/support/clock.h"
#include "runtime/support/cores.h"

#include <math.h>

enum { TRIP_COUNT = 1 << 17, TRIES = 30 };

// Defines a function that keeps SUMS independent sums going, enough to cover the latency of every
// multiplier, and returns the operations done.
#define DEFINE_LOOP(name, Vector, SUMS, multiply_add)                                              \
  static double name(void) {                                                                       \
    volatile Vector unknown = {0};                                                                 \
    Vector factor = unknown, sums[SUMS];                                                           \
    for (int i = 0; i < (SUMS); i++) sums[i] = unknown;                                            \
    for (int iteration = 0; iteration < TRIP_COUNT; iteration++) {                                 \
      _Pragma("GCC unroll 24") for (int i = 0; i < (SUMS); i++) sums[i] =                          \
          multiply_add(sums[i], factor, factor);                                                   \
    }                                                                                              \
    for (int i = 0; i < (SUMS); i++) unknown = sums[i];                                            \
    return 2.0 * (SUMS) * TRIP_COUNT * sizeof unknown / sizeof(float);                             \
  }

#if defined(__x86_64__)

#include <immintrin.h>

#define UNFUSED(a, b, c) _mm_add_ps(_mm_mul_ps(a, b), c)
DEFINE_LOOP(loop_of_4, __m128, 14, UNFUSED)
__attribute__((target("avx2,fma"))) DEFINE_LOOP(loop_of_8, __m256, 12, _mm256_fmadd_ps)
    __attribute__((target("avx512f"))) DEFINE_LOOP(loop_of_16, __m512, 12, _mm512_fmadd_ps)

        static double widest_loop(void) {
  if (__builtin_cpu_supports("avx512f")) return loop_of_16();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? loop_of_8()
                                                                         : loop_of_4();
}

#else

#include <arm_neon.h>

DEFINE_LOOP(widest_loop, float32x4_t, 24, vfmaq_f32)

#endif

static void keep_busy(void *flops, int member) {
  double done = widest_loop();
  if (member == 0) *(double *)flops = done;
}

double processor_peak(int threads) {
  int cores = cores_available();
  if (threads > cores) threads = cores;
  Team *team = team_create(threads, cores);
  if (!team) return 0;
  threads = team_resize(team, threads);
  double flops = 0, best = INFINITY;
  for (int attempt = 0; attempt < TRIES; attempt++) {
    double start = seconds_now();
    team_run(team, keep_busy, &flops);
    best = fmin(best, seconds_now() - start);
  }
  team_destroy(team);
  return flops * threads / best * 1e-9;
}
