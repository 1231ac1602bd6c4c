// What --precision bf16 means, on every target: both operands of a large product are rounded to
// bf16, and the arithmetic stays f32. Products of weights alone, as in an initializer or an
// optimizer, are left as they are.
#include "ir/graph/labelled.h"
#include "ir/rewrite/rewrite.h"

// A product is large if it has so many multiply-adds for one example, and no short side. The rule
// treats M, N and K alike, so it decides for a layer's forward product and both its gradients.
enum { LEAST_MULTIPLIES = 4096, LEAST_SIDE = 16 };

static bool is_large(const Node *contraction, bool sums_batch) {
  Einsum einsum = einsum_of(contraction);
  double depth = 1;
  for (int side = 0; side < 2; side++) {
    const Labelled *x = &einsum.operands[side], *other = &einsum.operands[1 - side];
    double own = 1;
    for (int axis = 0; axis < x->node->shape->rank; axis++) {
      double extent = (double)x->node->shape->extents[axis];
      if (labelled_axis(other, x->labels[axis]) == NO_AXIS) own *= extent;
      if (side == 0 && labels_find(&einsum.result, x->labels[axis]) == NO_AXIS) depth *= extent;
    }
    if (own < LEAST_SIDE && other->node->batched) return false; // or else the batch lengthens it
  }
  return (sums_batch || depth >= LEAST_SIDE) && einsum_multiplies(&einsum) >= LEAST_MULTIPLIES;
}

// The rounding goes below views and reshapes, where the kernel that makes the value can do it once
// for all windows and all products. A small part of a value is rounded by itself.
static const Node *narrowed(Graph *graph, const Node *x, int moves) {
  if (node_is_narrowed(x)) return x;
  if (!moves || !node_is_move(x) || 8 * shape_size(x->shape) < shape_size(x->operands[0]->shape))
    return graph_unary(graph, OP_NARROW, x);
  const Node *source = narrowed(graph, x->operands[0], moves - 1);
  if (x->op == OP_RESHAPE) return graph_reshape(graph, source, x->shape);
  View view = *x->view;
  view.fill = op_evaluate(OP_NARROW, TYPE_F32, &view.fill);
  return graph_view(graph, source, x->shape, &view);
}

const Node *rewrite_narrowing(Graph *graph, const Node *old, const Node *node, void *context) {
  (void)old, (void)context;
  bool sums_batch = node->op == OP_BATCH_SUM;
  const Node *product = sums_batch ? node->operands[0] : node;
  if (product->op != OP_CONTRACT || !product->batched || !is_large(product, sums_batch))
    return node;
  const Node *operands[2];
  for (int side = 0; side < 2; side++)
    operands[side] = narrowed(graph, product->operands[side], MAX_MOVES_SEEN_THROUGH);
  product = graph_rebuild(graph, product, operands);
  return sums_batch ? graph_batch_sum(graph, product) : product;
}
