// A product's inner loop wants operands without bounds checks, and whole vectors: either along the
// result's last axis, or in both operands along a summed one. Where it would lack them, a copy is
// cheap beside the product, which reads each element many times.
#include "ir/graph/labelled.h"
#include "ir/rewrite/rewrite.h"

const Node *without_bounds_checks(Graph *graph, const Node *node) {
  if (node->op != OP_VIEW || view_is_inside(node->view, node->shape, node->operands[0]->shape))
    return node;
  const Node *source = node->operands[0];
  View inner = *node->view;
  View padding = view_identity(source->shape->rank);
  Shape box = {.rank = source->shape->rank};
  padding.fill = inner.fill;
  for (int axis = 0; axis < box.rank; axis++) {
    box.extents[axis] = 1;
    padding.offset[axis] = inner.offset[axis];
    inner.offset[axis] = 0;
  }
  for (int axis = 0; axis < node->shape->rank; axis++) {
    int along = inner.source_axis[axis];
    if (along == NO_AXIS) continue;
    int64_t reach = inner.stride[axis] * (node->shape->extents[axis] - 1);
    box.extents[along] += reach < 0 ? -reach : reach;
    if (reach >= 0) continue;
    padding.offset[along] += reach;
    inner.offset[along] -= reach;
  }
  if (shape_size(&box) >= shape_size(node->shape)) return graph_unary(graph, OP_COPY, node);
  const Node *padded = graph_unary(graph, OP_COPY, graph_view(graph, source, &box, &padding));
  return graph_view(graph, padded, node->shape, &inner);
}

static bool repeats_elements(const Node *x) {
  return x->op == OP_VIEW && shape_size(x->shape) > 2 * shape_size(x->operands[0]->shape);
}

static bool runs_along(const Labelled *x, int label) {
  int axis = labelled_axis(x, label);
  return axis == NO_AXIS || operand_stride(x->node, axis) == 1;
}

// The longest summed label along which this operand is contiguous, or -1.
static int contiguous_sum(const Einsum *einsum, const Labelled *x) {
  int best = -1;
  for (int axis = 0; axis < x->node->shape->rank; axis++) {
    int label = (int)x->labels[axis];
    if (labels_find(&einsum->result, label) == NO_AXIS && runs_along(x, label) &&
        labelled_extent(x, label) > labelled_extent(x, best))
      best = label;
  }
  return best;
}

static void order_operands(Graph *graph, Einsum *einsum, const Rewriting *rewriting) {
  if (einsum->result.count == 0) return;
  int last = (int)einsum->result.labels[einsum->result.count - 1];
  int64_t lanes = target_lanes(rewriting->target);
  for (int side = 0; side < 2; side++) {
    Labelled *x = &einsum->operands[side];
    const Labelled *other = &einsum->operands[1 - side];
    if (labelled_axis(x, last) == NO_AXIS || repeats_elements(x->node)) continue;
    int summed = contiguous_sum(einsum, other);
    int64_t depth = labelled_extent(other, summed);
    double reads = einsum_multiplies(einsum) / (double)shape_size(x->node->shape);
    if (other->node->batched && !x->node->batched) reads *= (double)rewriting->usual_rows;
    for (const Loop *loop = other->node->inside; loop && !node_varies_in(x->node, loop);
         loop = loop->parent)
      reads *= (double)loop->trip_count;

    bool narrow = 2 * labelled_extent(x, last) <= lanes && depth >= 2 * lanes;
    bool too_few_reads = reads < 2 || (reads < 128 && depth >= 16 * lanes);
    if (narrow && !runs_along(x, summed) && reads >= 8)
      *x = labelled_copy_with_last(graph, x, summed);
    else if (!runs_along(x, last) &&
             !((narrow || too_few_reads) && summed >= 0 && runs_along(x, summed)))
      *x = labelled_copy_with_last(graph, x, last);
  }
}

const Node *rewrite_matmul_operands(Graph *graph, const Node *old, const Node *node,
                                    void *context) {
  (void)old;
  if (node->op != OP_CONTRACT) return node;
  Einsum einsum = einsum_of(node);
  order_operands(graph, &einsum, context);
  for (Labelled *x = einsum.operands; x < einsum.operands + 2; x++)
    x->node = without_bounds_checks(graph, x->node);
  return einsum_build(graph, &einsum.operands[0], &einsum.operands[1], &einsum.result).node;
}
