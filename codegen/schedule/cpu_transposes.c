// A short map that reads across its vectors takes square tiles, which it transposes in registers.
#include "codegen/kernel/index.h"
#include "codegen/schedule/choosing.h"

#include <stdlib.h>

enum { MOST_OPERATIONS = 24 }; // of the map, which is unrolled once for each lane

bool is_strided_along(Pool *pool, const Expr *load, const Expr *leaf, int64_t *stride) {
  return load->op == EXPR_LOAD && !load->array->written && expr_is(load->operands[1], true) &&
         index_stride(pool, load->operands[0], leaf, stride) && llabs(*stride) > 1;
}

// The fixed axis along which the load moves by this stride, or NO_AXIS.
static int axis_with_stride(const Schedule *schedule, const Expr *load, int64_t wanted) {
  for (int a = 0; a < schedule->outputs; a++) {
    const Axis *axis = axis_at(schedule, a);
    int64_t stride = 0;
    if (a != schedule->vector_axis && axis_is_fixed(axis) &&
        index_stride(schedule->kernel->pool, load->operands[0], axis->variable, &stride) &&
        stride == wanted)
      return a;
  }
  return NO_AXIS;
}

// Unrolls the axes along which the load runs on for one vector. A short axis needs the next too.
static bool unroll_run(Schedule *schedule, const Expr *load, int64_t done) {
  int64_t lanes = target_lanes(schedule->target), wanted = lanes / done;
  int axis = axis_with_stride(schedule, load, done);
  if (axis == NO_AXIS) return false;
  int64_t extent = axis_at(schedule, axis)->usual;
  if (extent < wanted && (wanted % extent || !unroll_run(schedule, load, done * extent)))
    return false;
  schedule->cuts[axis] = aligned_cut(extent, wanted);
  return true;
}

void choose_transposing(Schedule *schedule) {
  const Kernel *kernel = schedule->kernel;
  int vectors = schedule->vector_axis;
  if (!schedule->target->uses[USE_TRANSPOSES] || kernel->term || vectors == NO_AXIS ||
      axis_at(schedule, vectors)->usual < target_lanes(schedule->target))
    return;
  for (int a = 0; a < schedule->outputs; a++)
    if (axis_at(schedule, a)->role != AXIS_OUTPUT ||
        (a != vectors && schedule->cuts[a].runs[0].elements > 1))
      return;
  ExprList roots = epilogue_roots(kernel);
  if (operation_cost(kernel->pool, roots.items, roots.count) > MOST_OPERATIONS) return;
  ExprList all = expr_order(kernel->pool, roots.items, roots.count);
  for (int i = 0; i < all.count && !schedule->transposes; i++)
    schedule->transposes = is_strided_along(kernel->pool, all.items[i],
                                            axis_at(schedule, vectors)->variable, &(int64_t){0}) &&
                           unroll_run(schedule, all.items[i], 1);
}
