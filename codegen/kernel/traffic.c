// How much memory a kernel touches.
#include "codegen/kernel/kernel.h"

#include <math.h>

// At most: windows overlap, and an index may repeat.
static double elements_reached(const Kernel *kernel, const Expr *load) {
  double elements = 1;
  for (int a = 0; a < kernel->axes.count; a++)
    if (expr_uses(kernel->pool, load->operands[0], kernel->axes.items[a].variable))
      elements *= (double)kernel->axes.items[a].usual;
  return elements;
}

TfccSize kernel_traffic(const Kernel *kernel, int64_t rows) {
  ExprList roots = kernel_roots(kernel);
  ExprList all = expr_order(kernel->pool, roots.items, roots.count);
  double *reached = NEW_ARRAY(kernel->pool->arena, double, kernel->arguments.count);
  for (int i = 0; i < all.count; i++) {
    const Expr *load = all.items[i];
    if (load->op == EXPR_LOAD && load->array->kind == ARRAY_ARGUMENT)
      reached[load->array->index] +=
          elements_reached(kernel, load) * number_size(load->array->type);
  }
  TfccSize traffic = {0};
  for (int i = 0; i < kernel->arguments.count; i++) {
    const Buffer *buffer = kernel->arguments.items[i].buffer;
    double whole = (double)buffer_row_bytes(buffer);
    if (buffer->partials && !kernel->in_microbatch) whole *= (double)buffer->partials;
    if (buffer->batched)
      traffic.per_row += (int64_t)fmin(reached[i] / (double)rows, whole);
    else
      traffic.fixed += (int64_t)fmin(reached[i], whole);
  }
  return traffic;
}
