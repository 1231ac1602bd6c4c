// Large sums in two stages: partial sums, and their total.
#include "ir/rewrite/rewrite.h"

enum { LARGE_INPUT = 1 << 18, ENOUGH_RESULTS = 1 << 10, SCATTERED_BLOCK = 1 << 10 };

// A sum with few results has no work to share among threads. Summing one axis at a time gives them
// some. The last axis is left for the end, since it fills the vectors.
static const Node *sum_axis_by_axis(Graph *graph, const Node *node) {
  const Node *x = node->operands[0];
  if (node->op != OP_REDUCE || shape_size(x->shape) < LARGE_INPUT ||
      shape_size(node->shape) >= ENOUGH_RESULTS)
    return node;

  AxisSet axes = node->reduce.axes;
  for (int axis = x->shape->rank - 2; axis >= 0; axis--) {
    AxisSet one = (AxisSet)1 << axis;
    if (!axis_in(axes, axis) || axes == one || x->shape->extents[axis] == 1) continue;
    AxisSet rest = (axes & (one - 1)) | (axes >> (axis + 1) << axis);
    const Node *partial = graph_reduce(graph, x, REDUCE_SUM, one);
    return sum_axis_by_axis(graph, graph_reduce(graph, partial, REDUCE_SUM, rest));
  }
  return node;
}

// A scatter adds one by one, so it drifts where very many indices are equal. Each block of indices
// therefore gets a copy of the result, which is at most a sixteenth of the block.
static const Node *scatter_in_blocks(Graph *graph, const Node *node) {
  const Node *indices = node->operands[1];
  int64_t extent = node->shape->extents[node->axis], count = shape_size(indices->shape);
  int64_t length = 16 * extent > SCATTERED_BLOCK ? 16 * extent : SCATTERED_BLOCK;
  int64_t blocks = quotient_up(count, length);
  if (blocks <= 4 || count > INT32_MAX || node->shape->rank == MAX_RANK) return node;

  const Node *zero = graph_scalar(graph, TYPE_I32, 0);
  const Node *last = graph_scalar(graph, TYPE_I32, (double)extent - 1);
  indices = graph_binary(graph, OP_MINIMUM, graph_binary(graph, OP_MAXIMUM, indices, zero), last);
  const Node *block = graph_binary(graph, OP_DIVIDE, graph_iota(graph, indices->shape),
                                   graph_scalar(graph, TYPE_I32, (double)length));
  indices = graph_binary(
      graph, OP_ADD, indices,
      graph_binary(graph, OP_MULTIPLY, block, graph_scalar(graph, TYPE_I32, (double)extent)));
  Shape copies = {0};
  for (int axis = 0; axis < node->shape->rank; axis++) {
    if (axis == node->axis) shape_append(&copies, blocks);
    shape_append(&copies, node->shape->extents[axis]);
  }
  const Node *partial =
      graph_scatter(graph, node->operands[0], indices, node->axis, blocks * extent);
  return graph_reduce(graph, graph_reshape(graph, partial, &copies), REDUCE_SUM,
                      (AxisSet)1 << node->axis);
}

const Node *rewrite_large_sum(Graph *graph, const Node *old, const Node *node, void *context) {
  (void)old, (void)context;
  if (node->op == OP_SCATTER && node->type == TYPE_F32) return scatter_in_blocks(graph, node);
  bool sums = node->op == OP_REDUCE && node->reduce.kind == REDUCE_SUM;
  return sums ? sum_axis_by_axis(graph, node) : node;
}
