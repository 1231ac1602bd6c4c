// Loop normalisation. An axis whose index is divided, as behind a reshape, is split in two. Two
// axes that are contiguous in every access are merged, and outputs are put in the order in which
// they are stored.
#include "codegen/kernel/elements.h"
#include "codegen/kernel/index.h"
#include "codegen/kernel/substitute.h"

static ExprList everything(const Kernel *kernel) {
  ExprList roots = kernel_roots(kernel);
  const Axis *segment = kernel_segment(kernel);
  if (segment) PUSH(kernel->pool->arena, roots, segment->extent);
  return expr_order(kernel->pool, roots.items, roots.count);
}

static Axis fixed_axis(Pool *pool, AxisRole role, int64_t extent) {
  return (Axis){role, expr_variable(pool, role == AXIS_REDUCED ? "k" : "i", 0, extent - 1),
                expr_index(pool, extent), extent};
}

static void split_axis(Kernel *kernel, int index, int64_t inner_extent) {
  Pool *pool = kernel->pool;
  Axis whole = kernel->axes.items[index];
  Axis outer = fixed_axis(pool, whole.role, whole.usual / inner_extent);
  Axis inner = fixed_axis(pool, whole.role, inner_extent);
  PUSH(pool->arena, kernel->axes, inner);
  for (int i = kernel->axes.count - 1; i > index + 1; i--)
    kernel->axes.items[i] = kernel->axes.items[i - 1];
  kernel->axes.items[index] = outer;
  kernel->axes.items[index + 1] = inner;
  Substitution substitution = {.pool = pool};
  substitution_add(&substitution, whole.variable,
                   index_add_multiple(pool, inner.variable, inner_extent, outer.variable));
  kernel_substitute(kernel, &substitution);
}

// A contraction's outputs stay whole, since its tiles already follow the panels.
static bool split_one(Kernel *kernel) {
  ExprList all = everything(kernel);
  for (int i = 0; i < all.count; i++) {
    const Expr *division = all.items[i];
    if (division->op != EXPR_QUOTIENT && division->op != EXPR_REMAINDER) continue;
    for (int a = 0; a < kernel->axes.count; a++) {
      const Axis *axis = &kernel->axes.items[a];
      if (axis->variable != division->operands[0] || !axis_is_fixed(axis) ||
          axis->usual % division->constant ||
          (kernel_is_matmul(kernel) && axis->role != AXIS_REDUCED))
        continue;
      split_axis(kernel, a, division->constant);
      return true;
    }
  }
  return false;
}

static int64_t factor_of(const Expr *user, const Expr *variable) {
  for (int i = 0; i < user->operand_count; i++)
    if (user->operands[i] == variable) return user->op == EXPR_SUM ? user->factors[i] : INT64_MIN;
  return 0;
}

static bool runs_on(const ExprList *all, const Axis *outer, const Axis *inner) {
  if (outer->role != inner->role || !axis_is_fixed(outer) || !axis_is_fixed(inner)) return false;
  for (int i = 0; i < all->count; i++) {
    int64_t of_outer = factor_of(all->items[i], outer->variable);
    int64_t of_inner = factor_of(all->items[i], inner->variable);
    if (of_outer == INT64_MIN || of_inner == INT64_MIN || of_outer != of_inner * inner->usual)
      return false;
  }
  return true;
}

static bool merge_one(Kernel *kernel) {
  Pool *pool = kernel->pool;
  ExprList all = everything(kernel);
  Axis *axes = kernel->axes.items;
  for (int outer = 0; outer < kernel->axes.count; outer++) {
    for (int inner = 0; inner < kernel->axes.count; inner++) {
      if (inner == outer || !runs_on(&all, &axes[outer], &axes[inner])) continue;
      Axis merged = fixed_axis(pool, axes[inner].role, axes[outer].usual * axes[inner].usual);
      Substitution substitution = {.pool = pool};
      substitution_add(&substitution, axes[outer].variable, expr_index(pool, 0));
      substitution_add(&substitution, axes[inner].variable, merged.variable);
      kernel_substitute(kernel, &substitution);
      axes[inner] = merged;
      for (kernel->axes.count--; outer < kernel->axes.count; outer++) axes[outer] = axes[outer + 1];
      return true;
    }
  }
  return false;
}

static void sort_outputs(Kernel *kernel) {
  Axis *axes = kernel->axes.items;
  int64_t *strides = NEW_ARRAY(kernel->pool->arena, int64_t, kernel->axes.count);
  const Expr *position = kernel->writes.items[0].place->operands[0];
  int count = 0;
  for (; count < kernel->axes.count && axes[count].role != AXIS_REDUCED; count++)
    if (axes[count].role == AXIS_ORDERED ||
        !index_stride(kernel->pool, position, axes[count].variable, &strides[count]))
      return;
  for (int i = 1; i < count; i++) {
    for (int j = i; j > 0 && strides[j] > strides[j - 1]; j--) {
      Axis axis = axes[j];
      int64_t stride = strides[j];
      axes[j] = axes[j - 1];
      strides[j] = strides[j - 1];
      axes[j - 1] = axis;
      strides[j - 1] = stride;
    }
  }
}

void tidy_axes(Kernel *kernel) {
  while (split_one(kernel)) continue;
  while (merge_one(kernel)) continue;
  sort_outputs(kernel);
}
