// A table that is read in several places gets a scatter from each. As one scatter of all their
// values, the gradient goes straight into the table's update, and is never stored.
#include "ir/rewrite/rewrite.h"

// The scatter that the term is, or sums over the batch, if most of its rows get nothing.
static const Node *sparse_scatter(const Node *term, int64_t usual_rows) {
  const Node *scatter = term->op == OP_BATCH_SUM ? term->operands[0] : term;
  if (scatter->op != OP_SCATTER) return NULL;
  int64_t count = shape_size(scatter->operands[1]->shape) * (scatter == term ? 1 : usual_rows);
  return count <= scatter->shape->extents[scatter->axis] ? scatter : NULL;
}

const Node *rewrite_joined_scatters(Graph *graph, const Node *old, const Node *node,
                                    void *context) {
  (void)old;
  if (node->op != OP_ADD || node->operands[0]->op != node->operands[1]->op) return node;
  int64_t usual_rows = ((const Rewriting *)context)->usual_rows;
  const Node *a = sparse_scatter(node->operands[0], usual_rows);
  const Node *b = sparse_scatter(node->operands[1], usual_rows);
  if (!a || !b || a->axis != b->axis || a->batched != b->batched || a->inside != b->inside)
    return node;

  const Node *values[2], *indices[2];
  for (int i = 0; i < 2; i++) {
    const Node *scatter = i ? b : a;
    Shape list = {1, {shape_size(scatter->operands[1]->shape)}}, rows = *node->shape;
    rows.extents[a->axis] = list.extents[0];
    values[i] = graph_reshape(graph, scatter->operands[0], &rows);
    indices[i] = graph_reshape(graph, scatter->operands[1], &list);
  }
  const Node *joined =
      graph_scatter(graph, graph_concat(graph, values, 2, a->axis),
                    graph_concat(graph, indices, 2, 0), a->axis, node->shape->extents[a->axis]);
  return a == node->operands[0] ? joined : graph_batch_sum(graph, joined);
}
