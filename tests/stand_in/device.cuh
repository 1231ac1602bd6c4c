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

UNWATCHED static Dimensions thread_index() {
  return hooks->thread;
}
UNWATCHED static Dimensions block_index() {
  return hooks->block;
}
UNWATCHED static Dimensions grid_size() {
  return hooks->grid;
}
UNWATCHED static bool barrier(int line, bool vote) {
  return hooks->barrier(line, vote);
}
UNWATCHED static void __threadfence() {
  hooks->fence();
}

// ---- What prelude.cuh and the matrix instructions' functions have in PTX ----

#define MEMBER inline
UNWATCHED static int fresh_thread() {
  return hooks->thread.x;
}
UNWATCHED static bool has_its_turn(int) {
  hooks->wait_for_turn();
  return true;
}
typedef const void *Staged;
template <typename T> static Staged staged(const T *own, int stage, int constant) {
  return own + stage + constant;
}
static const char *opaque(const char *x) {
  return x;
}
template <int BYTES, bool>
UNWATCHED static void start_copy(Staged to, const void *from, bool is_inside) {
  hooks->start_copy((void *)to, from, BYTES, is_inside);
}
UNWATCHED static void commit_copies() {
  hooks->commit_copies();
}
template <int PENDING> UNWATCHED static void wait_for_copies() {
  hooks->wait_for_copies(PENDING);
}
UNWATCHED static void matrices(float *to, Staged from) {
  hooks->in_warp(LDMATRIX, to, from, nullptr);
}
UNWATCHED static void transposed_matrices(float *to, Staged from) {
  hooks->in_warp(LDMATRIX_TRANSPOSED, to, from, nullptr);
}
template <int COUNT> UNWATCHED static void floats(float *to, Staged from) {
  hooks->access(from, COUNT * sizeof(float), false);
  for (int i = 0; i < COUNT; i++) to[i] = ((const float *)from)[i];
}
#define one_float floats<1>
#define two_floats floats<2>
UNWATCHED static void tf32_product(float *sum, const float *a, const float *b) {
  hooks->in_warp(MMA_TF32, sum, a, b);
}
UNWATCHED static void bf16_product(float *sum, const float *a, const float *b) {
  hooks->in_warp(MMA_BF16, sum, a, b);
}

// ---- CUDA's own. The masks of warp functions are taken to be full. ----

UNWATCHED static unsigned __ballot_sync(unsigned, int vote) {
  unsigned votes;
  hooks->in_warp(BALLOT, &votes, &vote, nullptr);
  return votes;
}
template <typename T> UNWATCHED static T __shfl_sync(unsigned, T value, int lane) {
  double own = value, result; // which holds any int or float
  hooks->in_warp(SHUFFLE, &result, &own, &lane);
  return (T)result;
}
#define __shfl_xor_sync(mask, value, distance) __shfl_sync(mask, value, threadIdx.x % 32 ^ distance)
UNWATCHED static int atomicAdd(int *at, int value) {
  hooks->atomic(at);
  return (*at += value) - value;
}
UNWATCHED static unsigned atomicInc(unsigned *at, unsigned last) {
  hooks->atomic(at);
  const unsigned old = *at;
  *at = old >= last ? 0 : old + 1;
  return old;
}
#define __popc __builtin_popcount
#define __ffs __builtin_ffs
#define threadIdx thread_index()
#define blockIdx block_index()
#define gridDim grid_size()
#define __syncthreads() barrier(__LINE__, false)
#define __syncthreads_or(vote) barrier(__LINE__, vote)

#define VECTOR(name, type)                                                                         \
  struct alignas(4 * sizeof(type)) name {                                                          \
    type x, y, z, w;                                                                               \
  };                                                                                               \
  static inline name make_##name(type x, type y, type z, type w) {                                 \
    return {x, y, z, w};                                                                           \
  }
VECTOR(float4, float)
VECTOR(int4, int)
VECTOR(uchar4, unsigned char)
struct alignas(8) int2 {
  int x, y;
};
static inline int2 make_int2(int x, int y) {
  return {x, y};
}

extern "C" {
float fmaf(float, float, float), powf(float, float), fabsf(float), floorf(float), sqrtf(float);
float expf(float), logf(float), tanhf(float), erff(float), sinf(float), cosf(float);
float expm1f(float), fmodf(float, float);
double fma(double, double, double), pow(double, double), fabs(double), floor(double), sqrt(double);
double exp(double), log(double), tanh(double), erf(double), sin(double), cos(double);
double expm1(double), fmod(double, double);
}

static inline float __int_as_float(int x) {
  return __builtin_bit_cast(float, x);
}
static inline int __float_as_int(float x) {
  return __builtin_bit_cast(int, x);
}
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
  extern "C" UNWATCHED                                                                             \
      __attribute__((visibility("default"))) void enter_##name(const Hooks *given, void **p) {     \
    hooks = given;                                                                                 \
    name(__VA_ARGS__);                                                                             \
  }

#define WATCH(name, size, is_write)                                                                \
  extern "C" UNWATCHED void __tsan_##name(void *at) {                                              \
    hooks->access(at, size, is_write);                                                             \
  }
#define WATCH_SIZE(size) WATCH(read##size, size, false) WATCH(write##size, size, true)
WATCH_SIZE(1)
WATCH_SIZE(2)
WATCH_SIZE(4)
WATCH_SIZE(8) WATCH_SIZE(16)

    extern "C" UNWATCHED void __tsan_read_range(void *at, long size) {
  hooks->access(at, size, false);
}
extern "C" UNWATCHED void __tsan_write_range(void *at, long size) {
  hooks->access(at, size, true);
}
extern "C" UNWATCHED void __tsan_init() {}
