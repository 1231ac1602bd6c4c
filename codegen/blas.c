#include "codegen/blas.h"

#include "codegen/kernel/index.h"
#include "codegen/kernel/substitute.h"
#include "ir/support/text.h"

#include <inttypes.h>

enum { A, B, C, MATRICES };
enum { COUNT, M, N, K, DIMENSIONS };

// The axes that play one part in a product, taken as one.
typedef struct {
  int64_t fixed;
  bool has_rows;
  int64_t strides[MATRICES];
} Dimension;

typedef struct {
  const Expr *matrices[MATRICES];
  Dimension dimensions[DIMENSIONS];
  bool is_even; // every dimension has one stride in each matrix
} Layouts;

// Axes come from the inner to the outer.
static void add_axis(Pool *pool, Layouts *layouts, const Axis *axis) {
  bool in_a = expr_uses(pool, layouts->matrices[A], axis->variable);
  bool in_b = expr_uses(pool, layouts->matrices[B], axis->variable);
  Dimension *dimension = &layouts->dimensions[axis->role == AXIS_REDUCED ? K
                                              : in_a && in_b             ? COUNT
                                              : in_b                     ? N
                                                                         : M];
  for (int i = 0; i < MATRICES; i++) {
    int64_t stride = 0;
    layouts->is_even &=
        index_stride(pool, layouts->matrices[i]->operands[0], axis->variable, &stride);
    if (dimension->fixed == 1 && !dimension->has_rows) dimension->strides[i] = stride;
    layouts->is_even &= stride >= 0 && stride == dimension->strides[i] * dimension->fixed;
  }
  layouts->is_even &= !dimension->has_rows && axis->role != AXIS_ORDERED;
  if (axis_is_fixed(axis))
    dimension->fixed *= axis->usual;
  else
    dimension->has_rows = true;
}

static Layouts find_layouts(const Kernel *kernel, int left) {
  const Expr *const *factors = kernel->term->operands;
  Layouts layouts = {{factors[left], factors[!left], kernel->writes.items[0].place},
                     .is_even = true};
  for (int i = 0; i < DIMENSIONS; i++) layouts.dimensions[i].fixed = 1;
  for (int i = kernel->axes.count - 1; i >= 0; i--)
    add_axis(kernel->pool, &layouts, &kernel->axes.items[i]);
  return layouts;
}

static TfccSize size_of(const Dimension *dimension) {
  return dimension->has_rows ? (TfccSize){.per_row = dimension->fixed}
                             : (TfccSize){.fixed = dimension->fixed};
}

static TfccMatmul *matmul_of_sizes(Arena *arena, const Layouts *layouts) {
  const Dimension *dimensions = layouts->dimensions;
  TfccMatmul *matmul = NEW(arena, TfccMatmul);
  *matmul = (TfccMatmul){.count = size_of(&dimensions[COUNT]),
                         .m = size_of(&dimensions[M]),
                         .n = size_of(&dimensions[N]),
                         .k = size_of(&dimensions[K])};
  return matmul;
}

static bool is_single(const Dimension *dimension) {
  return dimension->fixed == 1 && !dimension->has_rows;
}

// The pitch if `along` is contiguous and the lines do not overlap, else 0.
static int64_t pitch_of(int matrix, const Dimension *lines, const Dimension *along) {
  if (along->has_rows || (along->strides[matrix] != 1 && !is_single(along))) return 0;
  int64_t pitch = is_single(lines) ? along->fixed : lines->strides[matrix];
  return pitch >= along->fixed && pitch <= INT32_MAX ? pitch : 0;
}

static bool describe(const Kernel *kernel, const Layouts *layouts, int matrix, int down, int across,
                     TfccMatrix *result) {
  const Expr *access = layouts->matrices[matrix], *start = access->operands[0];
  for (int i = 0; i < kernel->axes.count; i++)
    start = substitute_one(kernel->pool, start, kernel->axes.items[i].variable,
                           expr_index(kernel->pool, 0));
  const Dimension *dimensions = layouts->dimensions;
  *result = (TfccMatrix){access->array->index, start->constant,
                         pitch_of(matrix, &dimensions[down], &dimensions[across]),
                         .stride = dimensions[COUNT].strides[matrix]};
  result->transposed = !result->pitch && matrix != C;
  if (result->transposed) result->pitch = pitch_of(matrix, &dimensions[across], &dimensions[down]);
  return result->pitch && start->op == EXPR_CONSTANT && expr_is(access->operands[1], true);
}

const TfccMatmul *blas_matmul(const Kernel *kernel) {
  if (!kernel_is_contraction(kernel) || kernel->writes.count != 1 ||
      kernel->writes.items[0].value != kernel->reduced)
    return NULL;
  for (int left = 0; left < 2; left++) {
    Layouts layouts = find_layouts(kernel, left);
    TfccMatmul *matmul = matmul_of_sizes(kernel->pool->arena, &layouts);
    if (layouts.is_even && describe(kernel, &layouts, A, M, K, &matmul->a) &&
        describe(kernel, &layouts, B, K, N, &matmul->b) &&
        describe(kernel, &layouts, C, M, N, &matmul->c))
      return matmul;
  }
  return NULL;
}

const TfccMatmul *blas_sizes(const Kernel *kernel) {
  if (!kernel_is_contraction(kernel)) return NULL;
  Layouts layouts = find_layouts(kernel, 0);
  return matmul_of_sizes(kernel->pool->arena, &layouts);
}

const char *blas_matmul_text(Arena *arena, const TfccMatmul *matmul) {
  if (!matmul) return "NULL";
  Text text = {.arena = arena};
  text_add(&text, "&(const TfccMatmul){");
  const TfccSize sizes[] = {matmul->count, matmul->m, matmul->n, matmul->k};
  const TfccMatrix matrices[] = {matmul->a, matmul->b, matmul->c};
  for (int i = 0; i < COUNT_OF(sizes); i++)
    text_add(&text, "{%" PRId64 ", %" PRId64 "}, ", sizes[i].fixed, sizes[i].per_row);
  for (const TfccMatrix *x = matrices; x < matrices + MATRICES; x++)
    text_add(&text, "{%d, %" PRId64 ", %" PRId64 ", %" PRId64 ", %d}, ", x->argument, x->offset,
             x->pitch, x->stride, x->transposed);
  text_add(&text, "}");
  return text_string(&text);
}
