// ---- What every model's kernels share ----

union Setting {
  int i32;
  double real;
};

struct Call {
  const Setting *settings;
  const int *first_row; // the place of row 0 among all rows, for random numbers
  int rows;
  int only;         // the one stage of the launch to run, or -1 for all, or -2 - p for its piece p
  int iteration[4]; // of each enclosing scan
  int shared_bytes; // that the launch has
};

#define KERNEL extern "C" __global__ void __launch_bounds__(128, 1)
#define INLINE __device__ __forceinline__
#ifdef __CUDACC__
#define MEMBER INLINE
#endif

extern __shared__ float4 shared_memory[];

// From sm_90 on, a launch may start before the one ahead of it has ended, and this waits for that.
// The compiler would move loads of constant memory across a bare wait, so all depends on the
// result, which is true. No launch lets the next start sooner still: blocks that come while others
// run spread unevenly, which costs more than it saves.
#ifdef __CUDACC__
INLINE bool has_its_turn(int rows) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; mov.u32 %0, %0;" : "+r"(rows)::"memory");
#endif
  return rows >= 0;
}
#endif

INLINE bool runs(const Call &call, int stage, int piece) {
  return call.only == -1 || call.only == stage || call.only == -2 - piece;
}

struct Range {
  int first, end;
};

// Of a loop inside a launch. A stage that runs by itself does only the iteration that it is given.
INLINE Range iterations(const Call &call, int depth, Range all) {
  return call.only < 0 ? all : Range{call.iteration[depth], call.iteration[depth] + 1};
}

// CUDA 13 deprecates its own.
#define double4 FourDoubles
struct alignas(16) double4 {
  double x, y, z, w;
};

INLINE double4 load4(const double *at) {
  return *(const double4 *)at;
}
INLINE float4 load4(const float *at) {
  return *(const float4 *)at;
}
INLINE int4 load4(const int *at) {
  return *(const int4 *)at;
}
INLINE uchar4 load4(const unsigned char *at) {
  return *(const uchar4 *)at;
}
INLINE void store4(double *at, double x, double y, double z, double w) {
  *(double4 *)at = double4{x, y, z, w};
}
INLINE void store4(float *at, float x, float y, float z, float w) {
  *(float4 *)at = make_float4(x, y, z, w);
}
INLINE void store4(int *at, int x, int y, int z, int w) {
  *(int4 *)at = make_int4(x, y, z, w);
}
INLINE void store4(unsigned char *at, int x, int y, int z, int w) {
  *(uchar4 *)at = make_uchar4(x, y, z, w);
}

// The high half of a float. Only floats that have been narrowed are stored in one.
struct Bf16 {
  unsigned short bits;
  MEMBER operator float() const { return __int_as_float(bits << 16); }
  MEMBER void operator=(float x) { bits = (unsigned)__float_as_int(x) >> 16; }
};

INLINE float4 load4(const Bf16 *at) {
  const int2 pairs = *(const int2 *)at;
  return make_float4(__int_as_float(pairs.x << 16), __int_as_float(pairs.x & 0xFFFF0000),
                     __int_as_float(pairs.y << 16), __int_as_float(pairs.y & 0xFFFF0000));
}
INLINE int pair_of(float low, float high) {
  return (unsigned)__float_as_int(low) >> 16 | __float_as_int(high) & 0xFFFF0000;
}
INLINE void store4(Bf16 *at, float x, float y, float z, float w) {
  *(int2 *)at = make_int2(pair_of(x, y), pair_of(z, w));
}

// A NaN wins.
template <typename T> INLINE T maximum(T a, T b) {
  return a >= b || a != a ? a : b;
}
template <typename T> INLINE T minimum(T a, T b) {
  return a <= b || a != a ? a : b;
}

INLINE float logistic(float x) {
  return 1.0f / (1.0f + expf(-x));
}
INLINE double logistic(double x) {
  return 1.0 / (1.0 + exp(-x));
}

template <typename T> INLINE T with_sign_of(T b, T rest) {
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
INLINE float modulo(float a, float b) {
  return with_sign_of(b, fmodf(a, b));
}
INLINE double modulo(double a, double b) {
  return with_sign_of(b, fmod(a, b));
}

// It saturates. The kernel has replaced NaN before.
INLINE int truncated(float x) {
  return __float2int_rz(x);
}
INLINE int truncated(double x) {
  return __double2int_rz(x);
}

// In double where the result may be exact, as on the CPU: powf is off by a few units.
INLINE float power(float a, float b) {
  bool is_short = a == floorf(a) || !(__float_as_int(a) & 0xfff);
  return is_short && a != 0 && 4 * b == floorf(4 * b) ? (float)pow((double)a, (double)b)
                                                      : powf(a, b);
}
INLINE double power(double a, double b) {
  return pow(a, b);
}

// To the nearest bf16, and from a tie to the even one.
INLINE float narrow(float x) {
  unsigned bits = __float_as_int(x);
  return __int_as_float((x == x ? bits + 0x7FFF + (bits >> 16 & 1) : bits | 0x400000) & 0xFFFF0000);
}

// The model's integers wrap, and their division rounds down.
INLINE int add(int a, int b) {
  return (unsigned)a + b;
}
INLINE int subtract(int a, int b) {
  return (unsigned)a - b;
}
INLINE int multiply(int a, int b) {
  return (unsigned)a * b;
}
INLINE int negate(int a) {
  return subtract(0, a);
}
INLINE int absolute(int a) {
  return a < 0 ? negate(a) : a;
}
INLINE int shift_left(int a, int b) {
  return (unsigned)a << b;
}
INLINE int shift_right(int a, int b) {
  return (unsigned)a >> b;
}
INLINE int divide(int a, int b) {
  if (b == 0 || b == -1) return multiply(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// For x below 2^32 / DIVISOR.
template <unsigned DIVISOR> INLINE int small_quotient(unsigned x) {
  return x * (0x100000000ULL / DIVISOR + 1) >> 32;
}
template <unsigned DIVISOR> INLINE int small_remainder(unsigned x) {
  return x - DIVISOR * small_quotient<DIVISOR>(x);
}

// ---- Tiles ----

#ifdef __CUDACC__
#define BITS(x) "r"(__float_as_int(x))
typedef unsigned Staged; // an address in shared memory

// The compiler cannot see through this, and so leaves a sum's terms in the order given.
INLINE unsigned opaque(unsigned x) {
  asm("mov.u32 %0, %0;" : "+r"(x));
  return x;
}
INLINE const char *opaque(const char *x) {
  asm("mov.u64 %0, %0;" : "+l"(x));
  return x;
}

// The thread's number, as a value that the compiler cannot keep from an earlier stage. It would
// otherwise hold the addresses of all stages in registers at once.
INLINE int fresh_thread() {
  int thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  __builtin_assume(thread >= 0 && thread < 128);
  return thread;
}

// A thread's own part is computed once, the stage's is added once for each K-tile, and the constant
// becomes part of the instruction.
template <typename T> INLINE Staged staged(const T *own, int stage, int constant) {
  const int size = sizeof(T);
  return opaque(opaque((unsigned)__cvta_generic_to_shared(own)) + size * stage) + size * constant;
}

#define COPY_ASYNC(cache)                                                                          \
  asm volatile("{ .reg .pred outside; setp.eq.u32 outside, %3, 0;"                                 \
               " cp.async." cache ".shared.global [%0], [%1], %2, outside; }" ::"r"(to),           \
               "l"(from), "n"(BYTES), "r"((int)is_inside))
template <int BYTES, bool IS_REREAD>
INLINE void start_copy(Staged to, const void *from, bool is_inside) {
  if constexpr (BYTES == 16 && !IS_REREAD)
    COPY_ASYNC("cg"); // past the first cache
  else
    COPY_ASYNC("ca");
}

INLINE void commit_copies() {
  asm volatile("cp.async.commit_group;");
}
template <int PENDING> INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

#define LOAD_MATRICES(name, manner)                                                                \
  INLINE void name(float *to, Staged from) {                                                       \
    int bits[4];                                                                                   \
    asm volatile("ldmatrix.sync.aligned.x4" manner ".m8n8.shared.b16 {%0, %1, %2, %3}, [%4];"      \
                 : "=r"(bits[0]), "=r"(bits[1]), "=r"(bits[2]), "=r"(bits[3])                      \
                 : "r"(from));                                                                     \
    for (int i = 0; i < 4; i++) to[i] = __int_as_float(bits[i]);                                   \
  }
LOAD_MATRICES(matrices, "")
LOAD_MATRICES(transposed_matrices, ".trans")

INLINE void one_float(float *to, Staged from) {
  asm volatile("ld.shared.f32 %0, [%1];" : "=f"(to[0]) : "r"(from));
}
INLINE void two_floats(float *to, Staged from) {
  asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(to[0]), "=f"(to[1]) : "r"(from));
}
#endif

template <void LOAD(float *, Staged), typename T>
INLINE void load(float *to, const T *own, int stage, int constant) {
  LOAD(to, staged(own, stage, constant));
}

// From `moving` vectors of BYTES and `elements` past `from`. Outside, it reads nothing and stores
// zeros. The instruction has room for an offset of 2 KiB, so copies in one page share an address.
template <int BYTES, bool IS_REREAD, typename T, typename Index>
INLINE void copy_async(const T *own, int stage, int constant, const T *from, Index moving,
                       long long elements, bool is_inside) {
  const long long bytes = elements * (int)sizeof(T), page = bytes + 2048 & ~4095LL;
  const char *at = opaque(opaque(opaque((const char *)from) + (long long)moving * BYTES) + page);
  start_copy<BYTES, IS_REREAD>(staged(own, stage, constant), at + (bytes - page), is_inside);
}

// ---- What a loop keeps in shared memory ----

template <typename T> INLINE void copy_in_block(T *to, const T *from, int count) {
#pragma unroll 8
  for (int i = fresh_thread(); i < count; i += 128) to[i] = from[i];
  __syncthreads();
}

// A loop's invariant operand, of which the first `count` elements have a copy in shared memory.
template <typename T> struct Cached {
  const T *whole, *copy;
  int count;
  MEMBER const T &operator[](int i) const { return (i < count ? copy : whole)[i]; }
};

// It takes what the launch has of shared memory, in vectors, from `start` on.
template <typename T>
INLINE Cached<T> cache(const Call &call, const T *whole, int size, int start) {
  const int each = 16 / sizeof(T), room = call.only >= 0 ? 0 : call.shared_bytes / 16 - start;
  const int vectors = maximum(0, minimum(room, size / each));
  copy_in_block(&shared_memory[start], (const float4 *)whole, vectors);
  return {whole, (const T *)&shared_memory[start], vectors * each};
}

// ---- Threads and blocks that work together ----

template <typename T> INLINE void exchange(T &theirs, T own, int distance) {
  theirs = __shfl_xor_sync(~0u, own, distance);
}

// True in the last of so many blocks to get here, which then sees all that the others have stored.
// That block also leaves the counter at 0 again.
INLINE bool arrives_last(int *counter, unsigned blocks) {
  bool is_last = false;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicInc((unsigned *)counter, blocks - 1) == blocks - 1;
    __threadfence();
  }
  return __syncthreads_or(is_last);
}

// ---- A counting sort. Keys count from the block's first, and counts lie as [warp][key]. ----

template <int KEYS> INLINE void clear_counts(int *counts) {
  for (int i = threadIdx.x; i < 4 * KEYS; i += 128) counts[i] = 0;
  __syncthreads();
}

template <int KEYS> INLINE void count_key(int *counts, int key, int position, int &lower) {
  if ((unsigned)key < KEYS) atomicAdd(&counts[threadIdx.x / 32 * KEYS + key], 1);
  lower += key < 0;
}

// Each count becomes the place of the first position that it counted.
template <int KEYS> INLINE void scan_counts(int *counts, int lower, int *ends, int keys_left) {
  const int own = (KEYS + 127) / 128, thread = threadIdx.x;
  const int first = thread * own, end = minimum(first + own, minimum(KEYS, keys_left));
  int *totals = counts + 4 * KEYS, total = 0, place = 0;
  __syncthreads();
  for (int key = first; key < end; key++)
    for (int warp = 0; warp < 4; warp++) total += counts[warp * KEYS + key];
  totals[thread] = lower + total;
  totals[128 + thread] = lower;
  __syncthreads();
#pragma unroll 8
  for (int other = 0; other < 128; other++) place += totals[other < thread ? other : 128 + other];
  for (int key = first; key < end; key++) {
    for (int warp = 0; warp < 4; warp++) {
      const int count = counts[warp * KEYS + key];
      counts[warp * KEYS + key] = place;
      place += count;
    }
    ends[key] = place;
  }
  __syncthreads();
}

// The lanes with one key find each other by its bits, and the first takes places for them all.
template <int KEYS> INLINE void list_position(int *counts, int key, int position, int *order) {
  const bool is_own = (unsigned)key < KEYS;
  unsigned peers = __ballot_sync(~0u, is_own);
  if (!peers) return;
  for (int bit = 1; bit < KEYS; bit *= 2) {
    const unsigned with_bit = __ballot_sync(~0u, key & bit);
    peers &= key & bit ? with_bit : ~with_bit;
  }
  const int rank = __popc(peers & ((1u << threadIdx.x % 32) - 1));
  int place = 0;
  if (is_own && rank == 0) place = atomicAdd(&counts[threadIdx.x / 32 * KEYS + key], __popc(peers));
  place = __shfl_sync(~0u, place, is_own ? __ffs(peers) - 1 : 0);
  if (is_own) order[place + rank] = position;
}

// ---- Peaks: nothing but arithmetic, about `flops` operations in each thread ----

INLINE void multiply_add(float *sum, const float *a, const float *b) {
  for (int i = 0; i < 4; i++) sum[i] = fmaf(a[i], *b, sum[i]);
}
INLINE void multiply_add(double *sum, const double *a, const double *b) {
  for (int i = 0; i < 4; i++) sum[i] = fma(a[i], *b, sum[i]);
}

template <typename T, void STEP(T *, const T *, const T *), int FLOPS>
INLINE void repeat(T *out, int flops) {
  T sums[32], factors[4], total = 0;
  for (int i = 0; i < 32; i++) sums[i] = i + threadIdx.x;
  for (int i = 0; i < 4; i++) factors[i] = flops < i;
#pragma unroll 4
  for (int turn = 0; turn < flops / (8 * FLOPS); turn++) {
#pragma unroll
    for (int i = 0; i < 32; i += 4) STEP(sums + i, factors, factors);
  }
  for (int i = 0; i < 32; i++) total += sums[i];
  if (total < 0) *out = total;
}

// ---- Batches. In a CUDA graph of many steps, each gathers its own rows and counts itself. ----

struct Clock {
  int first_row, start_row, row_increment, start_step, step_increment, unused;
};

// Row r of step s of the graph is at `rows`, at place order[s * batch rows + r].
struct Move {
  char *batch, *rows;
  const long long *order;  // or null, for rows that are in order
  long long bytes, stride; // of a row, and from one to the next in `rows`
};

// The grid is rows x tensors x pieces of a row.
template <typename Unit> INLINE void copy_row(char *to, const char *from, long long bytes) {
  for (long long i = blockIdx.z * 128 + threadIdx.x; i < bytes / (int)sizeof(Unit);
       i += gridDim.z * 128) {
    const Unit unit = ((const Unit *)from)[i]; // no kernel writes the data
    if (has_its_turn(0)) ((Unit *)to)[i] = unit;
  }
}

INLINE void move_row(const Move *moves, int step, int rows, bool to_batch) {
  const Move move = moves[blockIdx.y];
  if ((int)blockIdx.x >= rows || !move.bytes) return;
  long long place = (long long)step * rows + blockIdx.x;
  char *inside = move.batch + blockIdx.x * move.bytes;
  char *outside = move.rows + (move.order ? move.order[place] : place) * move.stride;
  char *to = to_batch ? inside : outside, *from = to_batch ? outside : inside;
  if ((move.bytes | move.stride) % 16 == 0)
    copy_row<int4>(to, from, move.bytes);
  else if ((move.bytes | move.stride) % 4 == 0)
    copy_row<int>(to, from, move.bytes);
  else
    copy_row<char>(to, from, move.bytes);
}

KERNEL fetch_batch(const Move *moves, int step, int rows, Clock *clock, int *step_setting) {
  const int first_row = add(clock->start_row, multiply(step, clock->row_increment));
  const int number = add(clock->start_step, multiply(step, clock->step_increment));
  move_row(moves, step, rows, true);
  if (has_its_turn(rows) && blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x == 0) {
    clock->first_row = first_row;
    *step_setting = number;
  }
}

KERNEL keep_outputs(const Move *moves, int step, int rows) {
  if (has_its_turn(rows)) move_row(moves, step, rows, false);
}
