#include "runtime/device/gpu/blas.h"

#include "runtime/device/gpu/memory.h"

bool gpu_start_blas(Gpu *gpu) {
  if (!gpu->target->uses_blas) return true;
  if (!cublas_open(&gpu->cublas, gpu->driver.version, gpu->facts.architecture, gpu->error))
    return false;
  cublasLtHandle_t handle;
  cublasStatus_t status = gpu->cublas.create(&handle);
  if (!status) gpu->blas = handle;
  return !status ||
         FAIL(gpu->error, "cuBLAS did not start: %s, status %d" REMEDY "compile without --blas",
              status == CUBLAS_STATUS_ALLOC_FAILED ? "out of memory" : "a failure", status);
}

// cuBLAS is column-major, and so sees c' = b' a'.
enum { LEFT, RIGHT, RESULT, MATRICES };

typedef struct {
  const Cublas *cublas;
  cublasLtMatmulDesc_t operation;
  cublasLtMatmulPreference_t preference;
  cublasLtMatrixLayout_t layouts[MATRICES];
  void *starts[MATRICES];
  cublasStatus_t status; // the first failure, after which no call is made
} LtMatmul;

#define TRY(product, function, ...)                                                                \
  ((product)->status =                                                                             \
       (product)->status ? (product)->status : (product)->cublas->function(__VA_ARGS__))

// `length` is that of the lines of a matrix that is not transposed.
static void describe(LtMatmul *product, int which, TfccMatrix matrix, int type, int32_t count,
                     int64_t lines, int64_t length) {
  cublasLtMatrixLayout_t *layout = &product->layouts[which];
  TRY(product, create_layout, layout, type, (uint64_t)(matrix.transposed ? lines : length),
      (uint64_t)(matrix.transposed ? length : lines), matrix.pitch);
  TRY(product, set_layout, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count);
  TRY(product, set_layout, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &matrix.stride,
      sizeof matrix.stride);
  int32_t turn = matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  if (which != RESULT)
    TRY(product, set_operation, product->operation,
        which == LEFT ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB, &turn,
        sizeof turn);
  // The library otherwise takes every matrix to start on 256 bytes. The result is both its C and D.
  uintptr_t bits = (uintptr_t)product->starts[which] | 256;
  uint32_t alignment = (uint32_t)(bits & -bits);
  for (int i = which; i <= which + (which == RESULT); i++)
    TRY(product, set_preference, product->preference,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i, &alignment, sizeof alignment);
}

static void submit(const Gpu *gpu, LtMatmul *product, bool is_f64, int candidate, CUstream stream) {
  static const float FLOATS[] = {0, 1};
  static const double DOUBLES[] = {0, 1};
  cublasLtMatrixLayout_t *layouts = product->layouts;
  cublasLtMatmulHeuristicResult_t best[BLAS_CANDIDATES];
  uint64_t bytes = BLAS_WORKSPACE_BYTES;
  int found = 0;
  TRY(product, set_preference, product->preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
      &bytes, sizeof bytes);
  TRY(product, suggest, gpu->blas, product->operation, layouts[LEFT], layouts[RIGHT],
      layouts[RESULT], layouts[RESULT], product->preference, BLAS_CANDIDATES, best, &found);
  TRY(product, multiply, gpu->blas, product->operation,
      is_f64 ? (const void *)&DOUBLES[1] : &FLOATS[1], product->starts[LEFT], layouts[LEFT],
      product->starts[RIGHT], layouts[RIGHT], is_f64 ? (const void *)DOUBLES : FLOATS,
      product->starts[RESULT], layouts[RESULT], product->starts[RESULT], layouts[RESULT],
      found ? &best[candidate % found].algo : NULL, gpu_pointer(gpu->blas_workspace), bytes,
      stream);
}

bool gpu_multiply(Gpu *gpu, const TfccKernel *kernel, int candidate, CUstream stream) {
  const TfccMatmul *matmul = kernel->matmul;
  int64_t rows = gpu->call.rows, count = size_for(matmul->count, rows);
  int64_t m = size_for(matmul->m, rows), n = size_for(matmul->n, rows),
          k = size_for(matmul->k, rows);
  const TfccMatrix matrices[MATRICES] = {matmul->b, matmul->a, matmul->c};
  LtMatmul product = {.cublas = &gpu->cublas};
  for (int i = 0; i < MATRICES; i++)
    product.starts[i] =
        (char *)gpu_pointer(gpu_address(gpu, kernel->arguments[matrices[i].argument])) +
        matrices[i].offset * number_size(matmul->type);
  if (!count || !m || !n) return true;
  if (!k)
    return CUDA(gpu, fill, (uintptr_t)product.starts[RESULT], 0,
                (size_t)(count * m * n * number_size(matmul->type)), stream);
  bool is_f64 = matmul->type == NUMBER_F64;
  int type = is_f64 ? CUDA_R_64F : CUDA_R_32F;
  TRY(&product, create_operation, &product.operation,
      is_f64                                     ? CUBLAS_COMPUTE_64F
      : gpu->target->precision == PRECISION_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                 : CUBLAS_COMPUTE_32F,
      type);
  TRY(&product, create_preference, &product.preference);
  for (int i = 0; i < MATRICES; i++)
    describe(&product, i, matrices[i], type, (int32_t)count, i == LEFT ? k : m, i == RIGHT ? k : n);
  submit(gpu, &product, is_f64, candidate, stream);
  for (int i = 0; i < MATRICES; i++)
    if (product.layouts[i]) gpu->cublas.destroy_layout(product.layouts[i]);
  if (product.preference) gpu->cublas.destroy_preference(product.preference);
  if (product.operation) gpu->cublas.destroy_operation(product.operation);
  return !product.status ||
         FAIL(gpu->error, "cuBLAS failed in %s with status %d; compile without --blas",
              kernel->name, product.status);
}
