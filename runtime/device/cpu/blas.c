#include "runtime/device/cpu/blas.h"

#include "runtime/support/clock.h"
#include "runtime/support/elements.h"

#include <dlfcn.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROW_MAJOR = 101, AS_IT_IS = 111, TRANSPOSED = 112 }; // from cblas.h
enum { SERIAL = 0, MOST_TIMED_ELEMENTS = 1 << 23, TIMED_RUNS = 10 };
static const double TIMED_SECONDS = 0.05;

#define GEMM_PARAMETERS(T)                                                                         \
  (int order, int transpose_a, int transpose_b, int m, int n, int k, T alpha, const void *a,       \
   int pitch_a, const void *b, int pitch_b, T beta, void *c, int pitch_c)

// One for the process, as the library is.
static struct {
  void(*sgemm) GEMM_PARAMETERS(float);
  void(*dgemm) GEMM_PARAMETERS(double);
  void (*set_threads)(int count);
  bool needs_lock; // a serial build may not be called from two threads at once
} blas;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t iteration = PTHREAD_MUTEX_INITIALIZER;

// OpenBLAS starts its threads as it is loaded, unless the environment says that there is one.
static void *load_without_threads(const char *name) {
  static const char *const VARIABLES[] = {"OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"};
  char *before[2];
  for (int i = 0; i < 2; i++) {
    const char *value = getenv(VARIABLES[i]);
    before[i] = value ? strdup(value) : NULL;
    setenv(VARIABLES[i], "1", 1);
  }
  void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  for (int i = 0; i < 2; i++) {
    if (before[i])
      setenv(VARIABLES[i], before[i], 1);
    else
      unsetenv(VARIABLES[i]);
    free(before[i]);
  }
  return library;
}

static void take_turn(void) {
  pthread_mutex_lock(&iteration);
}

static void end_turn(void) {
  pthread_mutex_unlock(&iteration);
}

static void open_library(void) {
  const char *chosen = getenv("TFCC_OPENBLAS");
  char name[PATH_MAX]; // a copy, since the environment is about to change
  snprintf(name, sizeof name, "%s", chosen && *chosen ? chosen : "libopenblas.so.0");
  void *library = load_without_threads(name);
  if (!library) return;
  const char *(*configuration)(void) = NULL;
  int (*parallelism)(void) = NULL;
  *(void **)&configuration = dlsym(library, "openblas_get_config");
  *(void **)&parallelism = dlsym(library, "openblas_get_parallel");
  *(void **)&blas.set_threads = dlsym(library, "openblas_set_num_threads");
  if (!configuration || !parallelism || !blas.set_threads || strstr(configuration(), "USE64BITINT"))
    return;
  *(void **)&blas.sgemm = dlsym(library, "cblas_sgemm");
  *(void **)&blas.dgemm = dlsym(library, "cblas_dgemm");
  blas.needs_lock = parallelism() == SERIAL;
  pthread_atfork(take_turn, end_turn,
                 end_turn); // or a child could inherit another thread's turn
}

static bool is_available(void) {
  pthread_once(&once, open_library);
  return blas.sgemm && blas.dgemm;
}

bool blas_open_for(const TfccTarget *target, int entry_count, Error *error) {
  for (const TfccPlan *plan = target->plans; plan < target->plans + entry_count; plan++)
    for (int i = 0; i < plan->step_count; i++)
      if (plan->steps[i].kernel.matmul && !is_available())
        return FAIL(error, "the program was compiled with --blas, but OpenBLAS (libopenblas.so.0, "
                           "with 32-bit integers) was not found" REMEDY
                           "load its module, name it in TFCC_OPENBLAS, or compile without --blas");
  return true;
}

// ---- Products ----

enum { COUNT, M, N };

#define GEMM(type, ...)                                                                            \
  ((type) == NUMBER_F64 ? blas.dgemm(ROW_MAJOR, __VA_ARGS__) : blas.sgemm(ROW_MAJOR, __VA_ARGS__))

static void *corner(NumberType type, void *const *arguments, TfccMatrix matrix, int64_t index,
                    int64_t row, int64_t column) {
  int64_t position =
      matrix.offset + index * matrix.stride +
      (matrix.transposed ? column * matrix.pitch + row : row * matrix.pitch + column);
  return (char *)arguments[matrix.argument] + position * number_size(type);
}

// The tasks share the products if there are many, and else the longer side of the result.
void blas_multiply(const TfccKernel *kernel, const TfccCall *call, void *const *arguments) {
  const TfccMatmul *matmul = kernel->matmul;
  int64_t first[] = {0, 0, 0};
  int64_t end[] = {size_for(matmul->count, call->rows), size_for(matmul->m, call->rows),
                   size_for(matmul->n, call->rows)};
  int cut = end[COUNT] >= 8 ? COUNT : end[M] >= end[N] ? M : N;
  first[cut] = end[cut] * call->first_task / kernel->tasks;
  end[cut] = end[cut] * call->end_task / kernel->tasks;
  if (first[M] == end[M] || first[N] == end[N]) return;
  NumberType type = matmul->type;
  TfccMatrix a = matmul->a, b = matmul->b, c = matmul->c;
  if (blas.needs_lock) take_turn();
  for (int64_t i = first[COUNT]; i < end[COUNT]; i++)
    GEMM(type, a.transposed ? TRANSPOSED : AS_IT_IS, b.transposed ? TRANSPOSED : AS_IT_IS,
         (int)(end[M] - first[M]), (int)(end[N] - first[N]), (int)size_for(matmul->k, call->rows),
         1, corner(type, arguments, a, i, first[M], 0), (int)a.pitch,
         corner(type, arguments, b, i, 0, first[N]), (int)b.pitch, 0,
         corner(type, arguments, c, i, first[M], first[N]), (int)c.pitch);
  if (blas.needs_lock) end_turn();
}

// ---- Timing ----

// A product too large for the room is timed on a part of its longest side.
static double time_matmul(const TfccMatmul *sizes, int64_t rows, char *room) {
  int64_t sides[] = {size_for(sizes->m, rows), size_for(sizes->n, rows), size_for(sizes->k, rows)};
  double whole =
      (double)size_for(sizes->count, rows) * (double)sides[0] * (double)sides[1] * (double)sides[2];
  while (sides[0] * sides[1] + (sides[0] + sides[1]) * sides[2] > MOST_TIMED_ELEMENTS)
    sides[sides[2] > sides[0] && sides[2] > sides[1] ? 2 : sides[1] > sides[0]] /= 2;
  int m = (int)sides[0], n = (int)sides[1], k = (int)sides[2];
  if (!m || !n || !k) return 0;
  int64_t size = number_size(sizes->type);
  double best = INFINITY, first = seconds_now();
  for (int run = 0; run < TIMED_RUNS && (run < 2 || seconds_now() < first + TIMED_SECONDS); run++) {
    double start = seconds_now();
    GEMM(sizes->type, AS_IT_IS, AS_IT_IS, m, n, k, 1, room, k, room + size * m * k, n, 0,
         room + size * MOST_TIMED_ELEMENTS, n);
    best = fmin(best, seconds_now() - start);
  }
  return best * whole / ((double)m * n * k);
}

bool blas_time_matmuls(KernelTime *kernels, int count, int64_t rows, int threads) {
  const TfccMatmul *any = NULL;
  for (int i = 0; i < count && !any; i++) any = kernels[i].sizes;
  char *room = any && is_available()
                   ? malloc((size_t)number_size(any->type) * 2 * MOST_TIMED_ELEMENTS)
                   : NULL;
  if (!room) return false;
  for (int i = 0; i < MOST_TIMED_ELEMENTS; i++)
    element_store(any->type, room, i, (i % 17 - 8) / 8.0);
  blas.set_threads(threads);
  for (KernelTime *kernel = kernels; kernel < kernels + count; kernel++)
    if (kernel->sizes) // a scan repeats it
      kernel->blas_seconds =
          time_matmul(kernel->sizes, rows, room) * (double)kernel->rows / fmax(1, (double)rows);
  blas.set_threads(1);
  free(room);
  return true;
}
