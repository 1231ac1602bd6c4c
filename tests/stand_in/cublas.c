// Column-major products, held to the manual's rules on leading dimensions and workspaces.
#include "runtime/support/elements.h"
#include "tests/stand_in/stand_in.h"

static const char BLAS[] = "cuBLAS handle";

struct cublasContext {
  Handle handle;
  CUstream stream;
  void *workspace;
};

typedef struct {
  NumberType type;
  const void *start;
  int rows, columns, pitch; // as stored
  long long stride;
  bool transposed;
} Matrix;

typedef struct {
  Matrix a, b, c;
  int k, count;
  const void *workspace;
} Product;

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
  LOCKED;
  require_no_capture("cublasCreate");
  *handle = handle_create(BLAS, sizeof **handle);
  return 0;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  LOCKED;
  handle_destroy(handle, BLAS);
  return 0;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, CUstream stream) {
  LOCKED;
  handle_check(handle, BLAS);
  handle->stream = stream;
  handle->workspace = NULL;
  return 0;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void *workspace, size_t bytes) {
  LOCKED;
  handle_check(handle, BLAS);
  allocation_of(workspace, bytes, "cuBLAS's workspace");
  REQUIRE((uintptr_t)workspace % 256 == 0, "cuBLAS's workspace is misaligned");
  handle->workspace = workspace;
  return 0;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  LOCKED;
  handle_check(handle, BLAS);
  log_line("cublas math %d", mode);
  return 0;
}

static int64_t position(const Matrix *matrix, long long index, long long row, long long column) {
  return index * matrix->stride +
         (matrix->transposed ? row * matrix->pitch + column : column * matrix->pitch + row);
}

static double element(const Matrix *matrix, long long index, long long row, long long column) {
  return element_load(matrix->type, matrix->start, position(matrix, index, row, column));
}

static void visit_columns(const Matrix *matrix, long long index,
                          void (*visit)(const void *, size_t, const char *)) {
  int size = number_size(matrix->type);
  for (long long column = 0; column < matrix->columns; column++)
    visit((const char *)matrix->start + size * (index * matrix->stride + column * matrix->pitch),
          (size_t)matrix->rows * (size_t)size, "cuBLAS");
}

static bool multiply(void *data) {
  const Product *product = data;
  allocation_of(product->workspace, 1, "cuBLAS's workspace");
  log_line("cublas product");
  for (int i = 0; i < product->count; i++) {
    visit_columns(&product->a, i, require_set);
    visit_columns(&product->b, i, require_set);
    visit_columns(&product->c, i, mark_set);
    for (int column = 0; column < product->c.columns; column++) {
      for (int row = 0; row < product->c.rows; row++) {
        double sum = 0;
        for (int k = 0; k < product->k; k++)
          sum += element(&product->a, i, row, k) * element(&product->b, i, k, column);
        element_store(product->c.type, (void *)product->c.start,
                      position(&product->c, i, row, column), sum);
      }
    }
  }
  return true;
}

static Matrix matrix_of(NumberType type, const void *start, cublasOperation_t turn, int rows,
                        int columns, int pitch, long long stride) {
  bool transposed = turn == CUBLAS_OP_T;
  Matrix matrix = {
      type,   start,     transposed ? columns : rows, transposed ? rows : columns, pitch,
      stride, transposed};
  REQUIRE(pitch >= matrix.rows && pitch >= 1, "cuBLAS: a leading dimension is too small");
  return matrix;
}

static cublasStatus_t submit(cublasHandle_t handle, Product product, double alpha, double beta) {
  LOCKED;
  handle_check(handle, BLAS);
  REQUIRE(handle->workspace, "cuBLAS has no workspace, and so would allocate inside a graph");
  REQUIRE(alpha == 1 && beta == 0, "the stand-in's cuBLAS does not scale");
  product.workspace = handle->workspace;
  enqueue(handle->stream, multiply, &product, sizeof product);
  return 0;
}

// NOLINTBEGIN(readability-non-const-parameter,bugprone-macro-parentheses): cuBLAS's prototypes
#define GEMMS(single, batched, T, type)                                                            \
  cublasStatus_t batched(                                                                          \
      cublasHandle_t handle, cublasOperation_t turn_a, cublasOperation_t turn_b, int m, int n,     \
      int k, const T *alpha, const T *a, int pitch_a, long long stride_a, const T *b, int pitch_b, \
      long long stride_b, const T *beta, T *c, int pitch_c, long long stride_c, int count) {       \
    Product product = {matrix_of(type, a, turn_a, m, k, pitch_a, stride_a),                        \
                       matrix_of(type, b, turn_b, k, n, pitch_b, stride_b),                        \
                       matrix_of(type, c, CUBLAS_OP_N, m, n, pitch_c, stride_c), k,                \
                       .count = count};                                                            \
    return submit(handle, product, *alpha, *beta);                                                 \
  }                                                                                                \
  cublasStatus_t single(cublasHandle_t handle, cublasOperation_t turn_a, cublasOperation_t turn_b, \
                        int m, int n, int k, const T *alpha, const T *a, int pitch_a, const T *b,  \
                        int pitch_b, const T *beta, T *c, int pitch_c) {                           \
    return batched(handle, turn_a, turn_b, m, n, k, alpha, a, pitch_a, 0, b, pitch_b, 0, beta, c,  \
                   pitch_c, 0, 1);                                                                 \
  }
GEMMS(cublasSgemm_v2, cublasSgemmStridedBatched, float, NUMBER_F32)
GEMMS(cublasDgemm_v2, cublasDgemmStridedBatched, double, NUMBER_F64)
// NOLINTEND(readability-non-const-parameter,bugprone-macro-parentheses)
