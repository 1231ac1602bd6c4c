// On a GPU, the operands of a narrowed product are stored in two bytes, in their usual order. The
// kernel that rounds a value writes that copy, and tensor cores take it with no conversion.
#include "ir/rewrite/rewrite.h"

static const Node *in_two_bytes(Graph *graph, const Node *x) {
  if (x->op == OP_NARROW || x->op == OP_COPY) {
    if (!x->shape->rank) return x;
    if (x->op == OP_COPY && x->batched == x->operands[0]->batched) x = x->operands[0];
    return graph_packed(graph, x, (Packing){PAIRS_ALONG_AXIS, x->shape->rank - 1});
  }
  const Node *operands[] = {in_two_bytes(graph, x->operands[0]), x->operands[x->operand_count - 1]};
  return graph_rebuild(graph, x, operands);
}

const Node *rewrite_narrow_storage(Graph *graph, const Node *old, const Node *node, void *context) {
  (void)old, (void)context;
  if (!node_is_narrowed_product(node)) return node;
  const Node *operands[2];
  for (int side = 0; side < 2; side++) operands[side] = in_two_bytes(graph, node->operands[side]);
  return graph_rebuild(graph, node, operands);
}
