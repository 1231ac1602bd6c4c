// The gradient of a windowed product by its input, as another windowed product.
//
// Along one axis the fold adds a[o] * b[k] into y[offset + s * o + k]. Write that place as
// offset + s * q + p, with the phase p < s. Then, with J = ceil(K / s) taps a phase,
//   y[q, p] = sum over j of a[q - (J - 1) + j] * b[p + s * (J - 1 - j)]
// With s = 1 there is one phase, and the taps may also lie d elements apart.
#include "ir/graph/labelled.h"
#include "ir/rewrite/rewrite.h"

// Two axes of the product that fold onto one: o belongs to operand `side`, and k to the other.
typedef struct {
  int o, k, side;
} Overlap;

static int only_side_with(const Einsum *einsum, int label) {
  bool in_first = labelled_axis(&einsum->operands[0], label) != NO_AXIS;
  bool in_second = labelled_axis(&einsum->operands[1], label) != NO_AXIS;
  return in_first == in_second ? -1 : in_second;
}

static bool can_be_positions(const Node *fold, const Einsum *einsum, Overlap *overlap) {
  int64_t step = fold->view->stride[overlap->o];
  int64_t dilation = fold->view->stride[overlap->k];
  overlap->side = only_side_with(einsum, einsum->result.labels[overlap->o]);
  return overlap->side >= 0 &&
         only_side_with(einsum, einsum->result.labels[overlap->k]) == 1 - overlap->side &&
         step > 0 && dilation > 0 && (step == 1 || dilation == 1) &&
         fold->operands[0]->shape->extents[overlap->k] > step;
}

static bool find_overlap(const Node *fold, const Einsum *einsum, int target, Overlap *overlap) {
  int axes[MAX_RANK];
  int count = 0;
  for (int axis = 0; axis < einsum->result.count; axis++)
    if (fold->view->source_axis[axis] == target) axes[count++] = axis;
  if (count != 2) return false;
  // Either axis could be the positions. Take the example's, or else the longer.
  const int64_t *extents = fold->operands[0]->shape->extents;
  int first_side = only_side_with(einsum, einsum->result.labels[axes[0]]);
  if (first_side < 0) return false;
  bool first_batched = einsum->operands[first_side].node->batched;
  bool first = first_batched != einsum->operands[1 - first_side].node->batched
                   ? first_batched
                   : extents[axes[0]] >= extents[axes[1]];
  *overlap = (Overlap){.o = axes[first ? 0 : 1], .k = axes[first ? 1 : 0]};
  return can_be_positions(fold, einsum, overlap);
}

// Changes the operands so that label o becomes q and label k becomes p. Returns the offset that is
// left for the fold.
static int64_t unfold(Graph *graph, const Node *fold, Einsum *einsum, Overlap overlap, int target) {
  Labelled *a = &einsum->operands[overlap.side];
  Labelled *b = &einsum->operands[1 - overlap.side];
  int o = (int)einsum->result.labels[overlap.o];
  int k = (int)einsum->result.labels[overlap.k];
  int j = einsum->unused_label++;
  int64_t step = fold->view->stride[overlap.o];
  int64_t dilation = fold->view->stride[overlap.k];
  int64_t offset = fold->view->offset[target];
  int64_t taps = (labelled_extent(b, k) + step - 1) / step;

  int64_t skipped = offset < 0 ? -offset / step : 0; // whole steps that fall before y
  offset += skipped * step;
  int64_t elements = fold->shape->extents[target] - offset;
  int64_t positions = elements > step ? (elements + step - 1) / step : 1;
  *a = labelled_split(graph, a, o, skipped - dilation * (taps - 1), (Part){o, positions, 1},
                      (Part){j, taps, dilation});
  *b = labelled_split(graph, b, k, step * (taps - 1), (Part){k, step, 1}, (Part){j, taps, -step});
  return offset;
}

const Node *rewrite_folded_matmul(Graph *graph, const Node *old, const Node *node, void *context) {
  (void)old, (void)context;
  if (node->op != OP_FOLD || node->operands[0]->op != OP_CONTRACT) return node;
  Einsum einsum = einsum_of(node->operands[0]);
  if (einsum.result.count + node->shape->rank > MAX_RANK) return node;

  // The new product's axes come in the order of the fold's result, so that little is left to move.
  LabelList result = {0};
  LabelList phased = {0};
  View rest = *node->view;
  int rank = 0;
  for (int target = 0; target < node->shape->rank; target++) {
    Overlap overlap;
    if (find_overlap(node, &einsum, target, &overlap)) {
      rest.offset[target] = unfold(graph, node, &einsum, overlap, target);
      labels_add(&phased, einsum.result.labels[overlap.o]);
      labels_add(&result, einsum.result.labels[overlap.o]);
      labels_add(&result, einsum.result.labels[overlap.k]);
      rest.source_axis[rank] = target;
      rest.stride[rank++] = 1;
      continue;
    }
    for (int axis = 0; axis < einsum.result.count; axis++) {
      if (node->view->source_axis[axis] != target) continue;
      labels_add(&result, einsum.result.labels[axis]);
      rest.source_axis[rank] = target;
      rest.stride[rank++] = node->view->stride[axis];
    }
  }
  if (phased.count == 0) return node;

  // Axes of extent 1, such as the only phase, are dropped so that no reshape hides the product.
  LabelList kept = {0};
  for (int i = 0; i < result.count; i++) {
    int label = (int)result.labels[i];
    if (labelled_extent(&einsum.operands[0], label) > 1 ||
        labelled_extent(&einsum.operands[1], label) > 1)
      labels_add(&kept, label);
  }
  Labelled y = einsum_build(graph, &einsum.operands[0], &einsum.operands[1], &kept);
  Shape shape = {0};
  for (int i = 0; i < result.count; i++) {
    int64_t extent = labelled_extent(&y, result.labels[i]);
    if (labels_find(&phased, result.labels[i]) != NO_AXIS)
      extent *= labelled_extent(&y, result.labels[++i]);
    shape_append(&shape, extent);
  }
  return graph_fold(graph, graph_reshape(graph, y.node, &shape), node->shape, &rest);
}
