// Kernels that are plain matrix products, which a BLAS library can do.
#include "codegen/schedule/choosing.h"

#include "codegen/kernel/index.h"
#include "codegen/kernel/substitute.h"

#include <math.h>

enum { A, B, C, MATRICES };

// The axes that play one part in a product, taken as one.
typedef struct {
  int64_t fixed;
  bool has_rows;
  int64_t strides[MATRICES];
} MergedAxes;

typedef struct {
  const Expr *matrices[MATRICES];
  MergedAxes dimensions[MATMUL_ROLES];
  bool is_even; // every dimension has one stride in each matrix
} Layouts;

// Axes come from the inner to the outer.
static void add_axis(Pool *pool, Layouts *layouts, const Axis *axis, MatmulRole role) {
  MergedAxes *dimension = &layouts->dimensions[role];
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
  for (int i = 0; i < MATMUL_ROLES; i++) layouts.dimensions[i].fixed = 1;
  for (int i = kernel->axes.count - 1; i >= 0; i--)
    add_axis(kernel->pool, &layouts, &kernel->axes.items[i],
             matmul_role(kernel, &kernel->axes.items[i], !left));
  return layouts;
}

static TfccSize size_of(const MergedAxes *dimension) {
  return dimension->has_rows ? (TfccSize){.per_row = dimension->fixed}
                             : (TfccSize){.fixed = dimension->fixed};
}

static TfccMatmul *matmul_of_sizes(const Pool *pool, const Layouts *layouts) {
  const MergedAxes *dimensions = layouts->dimensions;
  TfccMatmul *matmul = NEW(pool->arena, TfccMatmul);
  *matmul = (TfccMatmul){.count = size_of(&dimensions[MATMUL_BATCH]),
                         .m = size_of(&dimensions[MATMUL_M]),
                         .n = size_of(&dimensions[MATMUL_N]),
                         .k = size_of(&dimensions[MATMUL_K]),
                         .type = pool->real};
  return matmul;
}

static bool is_single(const MergedAxes *dimension) {
  return dimension->fixed == 1 && !dimension->has_rows;
}

// The pitch if `along` is contiguous and the lines do not overlap, else 0.
static int64_t pitch_of(int matrix, const MergedAxes *lines, const MergedAxes *along) {
  if (along->has_rows || (along->strides[matrix] != 1 && !is_single(along))) return 0;
  int64_t pitch = is_single(lines) ? along->fixed : lines->strides[matrix];
  return pitch >= along->fixed && pitch <= INT32_MAX ? pitch : 0;
}

static bool describe(const Kernel *kernel, const Layouts *layouts, int matrix, int lines, int along,
                     TfccMatrix *result) {
  const Expr *access = layouts->matrices[matrix], *start = access->operands[0];
  for (int i = 0; i < kernel->axes.count; i++)
    start = substitute_one(kernel->pool, start, kernel->axes.items[i].variable,
                           expr_index(kernel->pool, 0));
  const MergedAxes *dimensions = layouts->dimensions;
  *result = (TfccMatrix){access->array->index, start->constant,
                         pitch_of(matrix, &dimensions[lines], &dimensions[along]),
                         .stride = dimensions[MATMUL_BATCH].strides[matrix]};
  result->transposed = !result->pitch && matrix != C;
  if (result->transposed) result->pitch = pitch_of(matrix, &dimensions[along], &dimensions[lines]);
  return access->array->type == kernel->pool->real && result->pitch && start->op == EXPR_CONSTANT &&
         expr_is(access->operands[1], true);
}

bool choose_library(Schedule *schedule) {
  const double task_flops = 1e6;
  const Kernel *kernel = schedule->kernel;
  if (!kernel_is_matmul(kernel) || kernel->writes.count != 1 ||
      kernel->writes.items[0].value != kernel->reduced)
    return false;
  for (int left = 0; left < 2 && !schedule->call; left++) {
    Layouts layouts = find_layouts(kernel, left);
    TfccMatmul *matmul = matmul_of_sizes(kernel->pool, &layouts);
    if (layouts.is_even && describe(kernel, &layouts, A, MATMUL_M, MATMUL_K, &matmul->a) &&
        describe(kernel, &layouts, B, MATMUL_K, MATMUL_N, &matmul->b) &&
        describe(kernel, &layouts, C, MATMUL_M, MATMUL_N, &matmul->c))
      schedule->call = matmul;
  }
  if (!schedule->call) return false;
  double flops = 2;
  for (int i = 0; i < kernel->axes.count; i++) flops *= (double)axis_at(schedule, i)->usual;
  schedule->kind = SCHEDULE_LIBRARY;
  schedule->tasks = (int64_t)fmin(1 + flops / task_flops, 0.5 * schedule->target->cores);
  return true;
}

const TfccMatmul *matmul_sizes(const Kernel *kernel) {
  if (!kernel_is_matmul(kernel)) return NULL;
  Layouts layouts = find_layouts(kernel, 0);
  return matmul_of_sizes(kernel->pool, &layouts);
}
