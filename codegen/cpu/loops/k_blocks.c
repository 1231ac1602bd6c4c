// K-blocking. The sum is cut along its outermost axis, and a thread takes all its tasks through one
// K-block before the next. Between K-blocks, the partial sums are kept in the buffer of one of the
// results.
#include "codegen/cpu/loops/loops.h"
#include "codegen/kernel/index.h"

#include <math.h>

const Expr *early_k_blocks(const Schedule *schedule) {
  Pool *pool = schedule->kernel->pool;
  const Expr *last = index_offset(pool, axis_at(schedule, schedule->outputs)->extent, -1);
  return index_quotient(pool, expr_binary(pool, EXPR_MAXIMUM, last, expr_index(pool, 0)),
                        schedule->k_block);
}

const Kernel *kernel_of_k_block(const Schedule *schedule, const Expr *index, bool is_last) {
  const Kernel *whole = schedule->kernel;
  Pool *pool = whole->pool;
  Kernel *kernel = kernel_copy(whole);
  Axis *axis = &kernel->axes.items[schedule->outputs];
  const Expr *start = index_scale(pool, index, schedule->k_block);
  const Expr *elements = expr_index(pool, schedule->k_block);
  const Expr *left = expr_binary(
      pool, EXPR_MAXIMUM, index_add_multiple(pool, axis->extent, -1, start), expr_index(pool, 0));
  const Expr *whole_variable = axis->variable;
  axis->extent = is_last ? expr_binary(pool, EXPR_MINIMUM, left, elements) : elements;
  axis->usual = axis->extent->max;
  axis->variable = expr_variable(pool, "k", 0, axis->usual - 1);
  kernel->term =
      substitute_one(pool, kernel->term, whole_variable, index_add(pool, start, axis->variable));

  const Expr *adds = NULL, *place = waiting_place(whole, &adds);
  const Expr *has_sum = expr_binary(pool, EXPR_LESS, expr_index(pool, 0), index);
  if (adds) has_sum = expr_binary(pool, EXPR_OR, has_sum, adds);
  const Expr *sum = expr_binary(
      pool, EXPR_ADD, expr_load(pool, place->array, place->operands[0], has_sum), kernel->reduced);
  if (is_last && !adds) {
    Substitution substitution = {.pool = pool};
    substitution_add(&substitution, kernel->reduced, sum);
    kernel_substitute(kernel, &substitution);
  } else {
    kernel->writes.items[0] = (Write){place, sum};
    kernel->writes.count = 1;
  }
  return kernel;
}
