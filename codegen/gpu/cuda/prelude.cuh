// ---- What every model's kernels share ----

union Setting {
  int i32;
  double real;
};

struct Call {
  const Setting *settings;
  const int *first_row; // the place of row 0 among all rows, for random numbers
  int rows;
  int only;    // the one stage of the launch to run, or -1 for all
  int iteration[4]; // of each enclosing scan
};

#define KERNEL extern "C" __global__ void __launch_bounds__(128, 1)
#define INLINE __device__ __forceinline__

extern __shared__ float4 shared_memory[];

INLINE bool runs(const Call &call, int stage) { return call.only < 0 || call.only == stage; }

// CUDA 13 deprecates its own.
#define double4 FourDoubles
struct alignas(16) double4 {
  double x, y, z, w;
};

INLINE double4 load4(const double *at) { return *(const double4 *)at; }
INLINE float4 load4(const float *at) { return *(const float4 *)at; }
INLINE int4 load4(const int *at) { return *(const int4 *)at; }
INLINE uchar4 load4(const unsigned char *at) { return *(const uchar4 *)at; }
INLINE void store4(double *at, double x, double y, double z, double w) {
  *(double4 *)at = double4{x, y, z, w};
}
INLINE void store4(float *at, float x, float y, float z, float w) {
  *(float4 *)at = make_float4(x, y, z, w);
}
INLINE void store4(int *at, int x, int y, int z, int w) { *(int4 *)at = make_int4(x, y, z, w); }
INLINE void store4(unsigned char *at, int x, int y, int z, int w) {
  *(uchar4 *)at = make_uchar4(x, y, z, w);
}

// A NaN wins.
template <typename T> INLINE T maximum(T a, T b) { return a >= b || a != a ? a : b; }
template <typename T> INLINE T minimum(T a, T b) { return a <= b || a != a ? a : b; }

INLINE float logistic(float x) { return 1.0f / (1.0f + expf(-x)); }
INLINE double logistic(double x) { return 1.0 / (1.0 + exp(-x)); }

template <typename T> INLINE T with_sign_of(T b, T rest) {
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
INLINE float modulo(float a, float b) { return with_sign_of(b, fmodf(a, b)); }
INLINE double modulo(double a, double b) { return with_sign_of(b, fmod(a, b)); }

// It saturates. The kernel has replaced NaN before.
INLINE int truncated(float x) { return __float2int_rz(x); }
INLINE int truncated(double x) { return __double2int_rz(x); }

// In double where the result may be exact, as on the CPU: powf is off by a few units.
INLINE float power(float a, float b) {
  bool is_short = a == floorf(a) || !(__float_as_int(a) & 0xfff);
  return is_short && a != 0 && 4 * b == floorf(4 * b) ? (float)pow((double)a, (double)b) : powf(a, b);
}
INLINE double power(double a, double b) { return pow(a, b); }

// To the nearest bf16, and from a tie to the even one.
INLINE float narrow(float x) {
  unsigned bits = __float_as_int(x);
  return __int_as_float((x == x ? bits + 0x7FFF + (bits >> 16 & 1) : bits | 0x400000) & 0xFFFF0000);
}

// The model's integers wrap, and their division rounds down.
INLINE int add(int a, int b) { return (unsigned)a + b; }
INLINE int subtract(int a, int b) { return (unsigned)a - b; }
INLINE int multiply(int a, int b) { return (unsigned)a * b; }
INLINE int negate(int a) { return subtract(0, a); }
INLINE int absolute(int a) { return a < 0 ? negate(a) : a; }
INLINE int shift_left(int a, int b) { return (unsigned)a << b; }
INLINE int shift_right(int a, int b) { return (unsigned)a >> b; }
INLINE int divide(int a, int b) {
  if (b == 0 || b == -1) return multiply(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// ---- Batches. In a CUDA graph of many steps, each gathers its own rows and counts itself. ----

struct Clock {
  int first_row, start_row, row_increment, start_step, step_increment, unused;
};

// Row r of step s of the graph is at `rows`, at place order[s * batch rows + r].
struct Move {
  char *batch, *rows;
  const long long *order; // or null, for rows that are in order
  long long bytes;
};

// The grid is rows x tensors x pieces of a row.
template <typename Unit> INLINE void copy_row(char *to, const char *from, long long bytes) {
  for (long long i = blockIdx.z * 128 + threadIdx.x; i < bytes / (int)sizeof(Unit);
       i += gridDim.z * 128)
    ((Unit *)to)[i] = ((const Unit *)from)[i];
}

INLINE void move_row(const Move *moves, int step, int rows, bool to_batch) {
  const Move move = moves[blockIdx.y];
  if ((int)blockIdx.x >= rows || !move.bytes) return;
  long long place = (long long)step * rows + blockIdx.x;
  char *inside = move.batch + blockIdx.x * move.bytes;
  char *outside = move.rows + (move.order ? move.order[place] : place) * move.bytes;
  char *to = to_batch ? inside : outside, *from = to_batch ? outside : inside;
  if (move.bytes % 16 == 0)
    copy_row<int4>(to, from, move.bytes);
  else if (move.bytes % 4 == 0)
    copy_row<int>(to, from, move.bytes);
  else
    copy_row<char>(to, from, move.bytes);
}

KERNEL fetch_batch(const Move *moves, int step, int rows, Clock *clock, int *step_setting) {
  if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x == 0) {
    clock->first_row = add(clock->start_row, multiply(step, clock->row_increment));
    *step_setting = add(clock->start_step, multiply(step, clock->step_increment));
  }
  move_row(moves, step, rows, true);
}

KERNEL keep_outputs(const Move *moves, int step, int rows) {
  move_row(moves, step, rows, false);
}
