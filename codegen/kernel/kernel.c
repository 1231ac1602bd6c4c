#include "codegen/kernel/kernel.h"

#include <math.h>

bool axis_has_segments(const Kernel *kernel, const Axis *axis) {
  const Axis *segment = kernel_segment(kernel);
  return segment && expr_uses(kernel->pool, segment->extent, axis->variable);
}

const Kernel *kernel_for_segment(const Kernel *kernel, Substitution *element) {
  if (!kernel_segment(kernel)) return kernel;
  Kernel *copy = kernel_copy(kernel);
  Axis *segment = &copy->axes.items[copy->axes.count - 1];
  segment->extent = substitute(element, segment->extent);
  return copy;
}

static const Expr *in_sorted_row(const Kernel *kernel, const Expr *expr, const Expr *row,
                                 const Expr *variable, const Expr *value) {
  Substitution substitution = {.pool = kernel->pool};
  substitution_add(&substitution, variable, value);
  if (sorts_each_row(kernel)) substitution_add(&substitution, kernel->axes.items[0].variable, row);
  return substitute(&substitution, expr);
}

const Expr *sorted_key(const Kernel *kernel, const Expr *row, const Expr *position) {
  return in_sorted_row(kernel, kernel->term, row, kernel->sorting->position, position);
}

const Expr *sorted_entry(const Kernel *kernel, const Expr *list, const Expr *row,
                         const Expr *entry) {
  return in_sorted_row(kernel, list, row, kernel->sorting->entry, entry);
}

bool kernel_is_matmul(const Kernel *kernel) {
  const Expr *term = kernel->term;
  return term && kernel->reduction == REDUCE_SUM && term->op == EXPR_MULTIPLY &&
         term->type == SCALAR_REAL && term->operands[0]->op == EXPR_LOAD &&
         term->operands[1]->op == EXPR_LOAD && !kernel_segment(kernel);
}

bool kernel_takes_pairs(const Kernel *kernel) {
  return kernel_is_matmul(kernel) && kernel->term->operands[0]->array->type == NUMBER_BF16X2;
}

MatmulRole matmul_role(const Kernel *kernel, const Axis *axis, int b) {
  if (axis->role == AXIS_REDUCED) return MATMUL_K;
  if (!kernel_is_matmul(kernel)) return MATMUL_BATCH;
  if (!expr_uses(kernel->pool, kernel->term->operands[b], axis->variable)) return MATMUL_M;
  return expr_uses(kernel->pool, kernel->term->operands[!b], axis->variable) ? MATMUL_BATCH
                                                                             : MATMUL_N;
}

ExprList kernel_roots(const Kernel *kernel) {
  Arena *arena = kernel->pool->arena;
  ExprList roots = {0};
  if (kernel->term) PUSH(arena, roots, kernel->term);
  if (kernel->position) PUSH(arena, roots, kernel->position);
  for (int i = 0; i < kernel->writes.count; i++) {
    PUSH(arena, roots, kernel->writes.items[i].place);
    PUSH(arena, roots, kernel->writes.items[i].value);
  }
  return roots;
}

ExprList epilogue_roots(const Kernel *kernel) {
  ExprList roots = kernel_roots(kernel);
  int skipped = (kernel->term != NULL) + (kernel->position != NULL);
  return (ExprList){roots.items + skipped, roots.count - skipped, 0};
}

Kernel *kernel_copy(const Kernel *kernel) {
  Arena *arena = kernel->pool->arena;
  Kernel *copy = arena_copy(arena, kernel, sizeof *kernel);
  copy->axes.count = copy->axes.capacity = copy->writes.count = copy->writes.capacity = 0;
  copy->arguments.capacity = copy->arguments.count; // so that a push reallocates
  for (int i = 0; i < kernel->axes.count; i++) PUSH(arena, copy->axes, kernel->axes.items[i]);
  for (int i = 0; i < kernel->writes.count; i++) PUSH(arena, copy->writes, kernel->writes.items[i]);
  return copy;
}

void kernel_substitute(Kernel *kernel, Substitution *substitution) {
  Axis *segment = kernel_segment(kernel);
  if (segment) segment->extent = substitute(substitution, segment->extent);
  if (kernel->term) kernel->term = substitute(substitution, kernel->term);
  if (kernel->position) kernel->position = substitute(substitution, kernel->position);
  for (int i = 0; i < kernel->writes.count; i++) {
    Write *write = &kernel->writes.items[i];
    *write =
        (Write){substitute(substitution, write->place), substitute(substitution, write->value)};
  }
}

const Expr *reduction_start(const Kernel *kernel) {
  Scalar type = kernel->term->type;
  double lowest = type == SCALAR_REAL ? -(double)INFINITY : INT32_MIN;
  return expr_number(kernel->pool, type, kernel->reduction == REDUCE_SUM ? 0 : lowest);
}

const Expr *reduction_step(const Kernel *kernel, const Expr *so_far, const Expr *term) {
  Pool *pool = kernel->pool;
  if (kernel->reduction != REDUCE_SUM) return expr_binary(pool, EXPR_MAXIMUM, so_far, term);
  if (kernel_takes_pairs(kernel))
    return expr_dot(pool, term->operands[0], term->operands[1], so_far);
  if (term->op == EXPR_MULTIPLY && term->type == SCALAR_REAL)
    return expr_fma(pool, term->operands[0], term->operands[1], so_far);
  return expr_binary(pool, EXPR_ADD, so_far, term);
}

const Expr *reduction_prefers(Pool *pool, const Expr *term, const Expr *best) {
  if (term->type != SCALAR_REAL) return expr_binary(pool, EXPR_LESS, best, term);
  return expr_binary(pool, EXPR_AND, expr_binary(pool, EXPR_EQUAL, best, best),
                     expr_unary(pool, EXPR_NOT, expr_binary(pool, EXPR_LESS_EQUAL, term, best)));
}
