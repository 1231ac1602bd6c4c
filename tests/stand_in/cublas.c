// cuBLASLt's column-major products, held to the manual's rules on layouts, alignment and
// workspaces.
#include "runtime/support/elements.h"
#include "tests/stand_in/stand_in.h"

#include <string.h>

static const char BLAS[] = "cuBLAS handle", OPERATION[] = "cuBLAS operation",
                  LAYOUT[] = "cuBLAS layout", PREFERENCE[] = "cuBLAS preference";
enum { ALGORITHMS = 2, MATRICES = 4 };

struct cublasLtContext {
  Handle handle;
};

struct BlasOperation {
  Handle handle;
  int compute, type;
  int32_t turns[2];
};

struct BlasLayout {
  Handle handle;
  int type;
  int64_t rows, columns, pitch, stride; // as stored
  int32_t count;
};

struct BlasPreference {
  Handle handle;
  uint64_t workspace_bytes;
  uint32_t alignments[MATRICES];
};

size_t cublasLtGetVersion(void) {
  return 130000;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
  LOCKED;
  require_no_capture("cublasLtCreate");
  *handle = handle_create(BLAS, sizeof **handle);
  return 0;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation,
                                        cublasComputeType_t compute, cudaDataType_t type) {
  LOCKED;
  REQUIRE((compute == CUBLAS_COMPUTE_64F) == (type == CUDA_R_64F),
          "cuBLAS: the types do not match");
  *operation = handle_create(OPERATION, sizeof **operation);
  (*operation)->compute = compute;
  (*operation)->type = type;
  return 0;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType_t type,
                                          uint64_t rows, uint64_t columns, int64_t pitch) {
  LOCKED;
  REQUIRE(pitch >= (int64_t)rows && rows && columns, "cuBLAS: a leading dimension is too small");
  *layout = handle_create(LAYOUT, sizeof **layout);
  **layout =
      (struct BlasLayout){(*layout)->handle, type, (int64_t)rows, (int64_t)columns, pitch, 0, 1};
  return 0;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
  LOCKED;
  *preference = handle_create(PREFERENCE, sizeof **preference);
  for (int i = 0; i < MATRICES; i++) (*preference)->alignments[i] = 256;
  return 0;
}

#define DESTROY(function, Type, kind)                                                              \
  cublasStatus_t function(Type handle) {                                                           \
    LOCKED;                                                                                        \
    handle_destroy(handle, kind);                                                                  \
    return 0;                                                                                      \
  }
DESTROY(cublasLtDestroy, cublasLtHandle_t, BLAS)
DESTROY(cublasLtMatmulDescDestroy, cublasLtMatmulDesc_t, OPERATION)
DESTROY(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayout_t, LAYOUT)
DESTROY(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreference_t, PREFERENCE)

static cublasStatus_t set(void *member, size_t size, const void *value, size_t given) {
  REQUIRE(size == given, "cuBLAS: an attribute has %zu bytes, not %zu", size, given);
  memcpy(member, value, size);
  return 0;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t which,
                                              const void *value, size_t size) {
  handle_check(operation, OPERATION);
  REQUIRE(which == CUBLASLT_MATMUL_DESC_TRANSA || which == CUBLASLT_MATMUL_DESC_TRANSB,
          "cuBLAS: attribute %d is unknown", which);
  return set(&operation->turns[which == CUBLASLT_MATMUL_DESC_TRANSB], sizeof(int32_t), value, size);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t which,
                                                const void *value, size_t size) {
  handle_check(layout, LAYOUT);
  if (which == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
    return set(&layout->count, sizeof layout->count, value, size);
  REQUIRE(which == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, "cuBLAS: attribute %d is unknown",
          which);
  return set(&layout->stride, sizeof layout->stride, value, size);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t which,
                                                    const void *value, size_t size) {
  handle_check(preference, PREFERENCE);
  if (which == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return set(&preference->workspace_bytes, sizeof(uint64_t), value, size);
  int matrix = which - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  REQUIRE(matrix >= 0 && matrix < MATRICES, "cuBLAS: attribute %d is unknown", which);
  return set(&preference->alignments[matrix], sizeof(uint32_t), value, size);
}

// An algorithm holds the alignments and the workspace that it was promised, and then its number.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t *results,
                                              int *found) {
  handle_check(handle, BLAS);
  handle_check(operation, OPERATION);
  handle_check(preference, PREFERENCE);
  REQUIRE(a && b && c && d, "cuBLAS: a layout is missing");
  const uint32_t *alignments = preference->alignments;
  for (*found = 0; *found < wanted && *found < ALGORITHMS; ++*found)
    results[*found].algo =
        (cublasLtMatmulAlgo_t){{alignments[0], alignments[1], alignments[2], alignments[3],
                                preference->workspace_bytes, (uint64_t)*found}};
  return 0;
}

// ---- Products ----

typedef struct {
  struct BlasLayout layout;
  const void *start;
  bool transposed;
} Matrix;

typedef struct {
  Matrix a, b, c;
  NumberType type;
  int compute, algorithm;
  const void *workspace;
  size_t workspace_bytes;
} Product;

static int64_t extent_of(const Matrix *matrix, bool of_rows) {
  return of_rows != matrix->transposed ? matrix->layout.rows : matrix->layout.columns;
}

static int64_t position(const Matrix *matrix, int64_t index, int64_t row, int64_t column) {
  int64_t pitch = matrix->layout.pitch;
  return index * matrix->layout.stride +
         (matrix->transposed ? row * pitch + column : column * pitch + row);
}

static void visit_columns(const Matrix *matrix, int size, int64_t index,
                          void (*visit)(const void *, size_t, const char *)) {
  const struct BlasLayout *layout = &matrix->layout;
  for (int64_t column = 0; column < layout->columns; column++)
    visit((const char *)matrix->start + size * (index * layout->stride + column * layout->pitch),
          (size_t)(layout->rows * size), "cuBLAS");
}

static bool multiply(void *data) {
  const Product *product = data;
  const Matrix *a = &product->a, *b = &product->b, *c = &product->c;
  NumberType type = product->type;
  allocation_of(product->workspace, product->workspace_bytes, "cuBLAS's workspace");
  log_line("cublas product %d in math %d", product->algorithm, product->compute);
  pass_time("cublas");
  for (int i = 0; i < c->layout.count; i++) {
    visit_columns(a, number_size(type), i, require_set);
    visit_columns(b, number_size(type), i, require_set);
    visit_columns(c, number_size(type), i, mark_set);
    for (int64_t column = 0; column < c->layout.columns; column++) {
      for (int64_t row = 0; row < c->layout.rows; row++) {
        double sum = 0;
        for (int64_t k = 0; k < extent_of(a, false); k++)
          sum += element_load(type, a->start, position(a, i, row, k)) *
                 element_load(type, b->start, position(b, i, k, column));
        element_store(type, (void *)c->start, position(c, i, row, column), sum);
      }
    }
  }
  return true;
}

static Matrix matrix_of(cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t layout,
                        const void *start, int turn, uint64_t alignment) {
  handle_check(layout, LAYOUT);
  REQUIRE(layout->type == operation->type, "cuBLAS: the types do not match");
  REQUIRE((uintptr_t)start % alignment == 0, "cuBLAS: a matrix is less aligned than was promised");
  return (Matrix){*layout, start, turn == CUBLAS_OP_T};
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t of_a,
                              const void *b, cublasLtMatrixLayout_t of_b, const void *beta,
                              const void *c, cublasLtMatrixLayout_t of_c, void *d,
                              cublasLtMatrixLayout_t of_d, const cublasLtMatmulAlgo_t *algorithm,
                              void *workspace, size_t workspace_bytes, CUstream stream) {
  LOCKED;
  handle_check(handle, BLAS);
  handle_check(operation, OPERATION);
  NumberType type = operation->type == CUDA_R_64F ? NUMBER_F64 : NUMBER_F32;
  REQUIRE(element_load(type, alpha, 0) == 1 && element_load(type, beta, 0) == 0 && c == d &&
              of_c == of_d && algorithm,
          "the stand-in's cuBLAS does not scale, add or choose");
  const uint64_t *promised = algorithm->data;
  REQUIRE((uintptr_t)workspace % 256 == 0 && workspace_bytes >= promised[MATRICES],
          "cuBLAS's workspace is misaligned or too small");
  Product product = {matrix_of(operation, of_a, a, operation->turns[0], promised[0]),
                     matrix_of(operation, of_b, b, operation->turns[1], promised[1]),
                     matrix_of(operation, of_d, d, CUBLAS_OP_N,
                               promised[2] > promised[3] ? promised[2] : promised[3]),
                     type,
                     operation->compute,
                     (int)promised[MATRICES + 1],
                     workspace,
                     workspace_bytes};
  REQUIRE(extent_of(&product.a, true) == of_d->rows &&
              extent_of(&product.b, false) == of_d->columns &&
              extent_of(&product.a, false) == extent_of(&product.b, true) &&
              of_a->count == of_d->count && of_b->count == of_d->count,
          "cuBLAS: the sizes do not match");
  enqueue(stream, multiply, &product, sizeof product);
  return 0;
}
