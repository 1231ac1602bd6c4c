// What a kernel computes, with no word on how: for each element of its output axes, an optional
// reduction of one term over its reduced axes, and then the epilogue, which is a few stores. Both
// back ends schedule this.
#pragma once

#include "codegen/kernel/substitute.h"
#include "ir/plan/plan.h"

typedef enum {
  AXIS_OUTPUT, // elements are independent
  // An output axis whose elements add to the same places, so one thread takes them in order.
  AXIS_ORDERED,
  AXIS_REDUCED,
} AxisRole;

typedef struct {
  AxisRole role;
  const Expr *variable;
  const Expr *extent; // a constant above 1, but for the rows, partial accumulators and a segment
  int64_t usual;      // the extent to tune for
} Axis;

// `place` is a LOAD, which is stored to where its guard holds, or a REGISTER.
typedef struct {
  const Expr *place, *value;
} Write;
typedef LIST(Write) WriteList;

typedef struct {
  const KernelArray *array;
  const Buffer *buffer;
} KernelArgument;

// A kernel that sorts the positions along its reduced axis by its term, an index below `keys`. The
// results are LOADs, at `entry`, of the buffers of Segments.
typedef struct {
  int64_t keys;
  const Expr *position, *entry, *ends, *order;
} Sorting;

typedef struct {
  Pool *pool;
  const char *name;
  int64_t usual_rows; // of a whole batch
  bool in_microbatch;
  const Expr *row_tile;  // in a member of a row kernel: a variable that counts its tiles
  bool is_sliced;        // a row's bits must not depend on how many rows the call has
  int64_t fetched_bytes; // it prefetches so many for later kernels: see TfccFetch
  bool is_narrowed;      // a matmul whose factors are all bf16 numbers, however they are stored
  LIST(KernelArgument) arguments;
  LIST(Axis) axes; // outer before inner; those that run on contiguously in memory are merged

  // With no term there is no reduction. In a contraction the term is a MULTIPLY of two LOADs.
  Reduction reduction;
  const Expr *term;
  const Expr
      *position;       // REDUCE_ARGMAX: the i32 that it gives for this term; it rises with the axes
  const Expr *reduced; // a REGISTER that stands for the result in the writes

  WriteList writes; // all values are computed before any is stored

  const Sorting *sorting; // if not NULL, it takes the place of the reduction and the writes
} Kernel;

Kernel *lower_kernel(Arena *arena, const Plan *plan, const Step *step);
// The step and those joined to it. They share a pool, and each has the arguments of those before
// it.
const Kernel **lower_row_kernel(Arena *arena, const Plan *plan, const Step *head);

static inline bool axis_is_fixed(const Axis *axis) {
  return axis->extent->op == EXPR_CONSTANT;
}

// A reduced axis whose extent is read from memory, and differs from element to element.
static inline bool axis_is_segment(const Axis *axis) {
  return axis->extent->op == EXPR_CAST;
}

// Such an axis is its kernel's only reduced one. NULL if there is none.
static inline Axis *kernel_segment(const Kernel *kernel) {
  Axis *last = kernel->axes.count ? &kernel->axes.items[kernel->axes.count - 1] : NULL;
  return last && axis_is_segment(last) ? last : NULL;
}

static inline bool sorts_each_row(const Kernel *kernel) {
  return kernel->axes.count && kernel->axes.items[0].role == AXIS_OUTPUT;
}

// In one row of a kernel that sorts: the key at a position, and an entry of `ends` or `order`.
const Expr *sorted_key(const Kernel *kernel, const Expr *row, const Expr *position);
const Expr *sorted_entry(const Kernel *kernel, const Expr *list, const Expr *row,
                         const Expr *entry);

// Whether elements along this output axis have segments of their own, and so cannot share a loop.
bool axis_has_segments(const Kernel *kernel, const Axis *axis);
// The kernel with the extent that its segment, if it has one, has for one element.
const Kernel *kernel_for_segment(const Kernel *kernel, Substitution *element);

bool kernel_is_matmul(const Kernel *kernel);
bool kernel_takes_pairs(const Kernel *kernel); // see pair_terms
// An axis's part in c[batch, m, n] = sum over k of a[batch, m, k] b[batch, k, n], where b is the
// given operand of the term. In other kernels, all output axes are MATMUL_BATCH.
typedef enum { MATMUL_M, MATMUL_N, MATMUL_K, MATMUL_BATCH, MATMUL_ROLES } MatmulRole;
MatmulRole matmul_role(const Kernel *kernel, const Axis *axis, int b);
// The bytes that a call reads and writes, each counted once. `rows` are those that it is tuned for.
TfccSize kernel_traffic(const Kernel *kernel, int64_t rows);
// The places and values of the writes.
ExprList epilogue_roots(const Kernel *kernel);
// The term, the position, and each write's place and value.
ExprList kernel_roots(const Kernel *kernel);
// A kernel whose axes and writes can be changed without changing this one.
Kernel *kernel_copy(const Kernel *kernel);
void kernel_substitute(Kernel *kernel, Substitution *substitution);
// Where a reduction starts, and one step of a SUM or a MAX.
const Expr *reduction_start(const Kernel *kernel);
const Expr *reduction_step(const Kernel *kernel, const Expr *so_far, const Expr *term);
// Whether `term` takes the place of `best` in an ARGMAX. A NaN counts as the largest value.
const Expr *reduction_prefers(Pool *pool, const Expr *term, const Expr *best);
