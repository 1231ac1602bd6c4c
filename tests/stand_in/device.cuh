// CUDA's built-ins for the host's C++ compiler. -fsanitize=thread makes it call the functions at
// the end for every load and store; ThreadSanitizer's own library is not used.
#include "hooks.h"

#define UNWATCHED __attribute__((no_sanitize("thread")))
#define __global__
#define __device__ static
#define __shared__ __attribute__((visibility("default"))) // the stand-in has the array
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks) inline

static const Hooks *hooks;

UNWATCHED static Dimensions thread_index() { return hooks->thread; }
UNWATCHED static Dimensions block_index() { return hooks->block; }
UNWATCHED static Dimensions grid_size() { return hooks->grid; }
UNWATCHED static void barrier(int line) { hooks->barrier(line); }
UNWATCHED static void tf32_product(float *sum, const float *a, const float *b) {
  hooks->warp_product(8, sum, a, b);
}
UNWATCHED static void bf16_product(float *sum, const float *a, const float *b) {
  hooks->warp_product(16, sum, a, b);
}
#define threadIdx thread_index()
#define blockIdx block_index()
#define gridDim grid_size()
#define __syncthreads() barrier(__LINE__)

#define VECTOR(name, type)                                                                         \
  struct alignas(4 * sizeof(type)) name {                                                          \
    type x, y, z, w;                                                                               \
  };                                                                                               \
  static inline name make_##name(type x, type y, type z, type w) { return {x, y, z, w}; }
VECTOR(float4, float)
VECTOR(int4, int)
VECTOR(uchar4, unsigned char)

extern "C" {
float fmaf(float, float, float), powf(float, float), fabsf(float), floorf(float), sqrtf(float);
float expf(float), logf(float), tanhf(float), erff(float), sinf(float), cosf(float);
float expm1f(float), fmodf(float, float);
double fma(double, double, double), pow(double, double), fabs(double), floor(double), sqrt(double);
double exp(double), log(double), tanh(double), erf(double), sin(double), cos(double);
double expm1(double), fmod(double, double);
}

static inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
static inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
static inline int __float2int_rz(float x) {
  return x != x ? 0 : x >= 0x1p31f ? 2147483647 : x <= -0x1p31f ? -2147483647 - 1 : (int)x;
}
static inline int __double2int_rz(double x) {
  return x != x || x <= -0x1p31 ? -2147483647 - 1 : x >= 0x1p31 ? 2147483647 : (int)x;
}

// Converts to whatever the kernel's parameter is.
struct Passed {
  void *value;
  template <typename T> UNWATCHED operator T() const { return *(T *)value; }
};
#define ENTRY(name, ...)                                                                           \
  extern "C" UNWATCHED __attribute__((visibility("default"))) void enter_##name(                   \
      const Hooks *given, void **p) {                                                              \
    hooks = given;                                                                                 \
    name(__VA_ARGS__);                                                                             \
  }

#define WATCH(name, size, is_write)                                                                \
  extern "C" UNWATCHED void __tsan_##name(void *at) { hooks->access(at, size, is_write); }
#define WATCH_SIZE(size) WATCH(read##size, size, false) WATCH(write##size, size, true)
WATCH_SIZE(1) WATCH_SIZE(2) WATCH_SIZE(4) WATCH_SIZE(8) WATCH_SIZE(16)

extern "C" UNWATCHED void __tsan_read_range(void *at, long size) { hooks->access(at, size, false); }
extern "C" UNWATCHED void __tsan_write_range(void *at, long size) { hooks->access(at, size, true); }
extern "C" UNWATCHED void __tsan_init() {}
