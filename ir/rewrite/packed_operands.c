// A dot-product instruction multiplies two terms of a sum at once, and wants them side by side in
// one 32-bit word of each operand. So a narrowed product picks one summed axis, and reads copies of
// its operands that are packed in pairs along it. Most such copies have the shape of the value that
// they hold, so that the kernel that computes the value writes them too.
#include "ir/graph/labelled.h"
#include "ir/rewrite/rewrite.h"

enum { LEAST_ODD_EXTENT = 7 }; // of an axis that is padded to pairs

// Whether terms 2i and 2i + 1 of this axis are always a pair of the operand's source.
static bool follows_pairs(const Node *x, int axis) {
  if (x->shape->extents[axis] % 2) return false;
  if (x->op != OP_VIEW) return true;
  const View *view = x->view;
  int along = view->source_axis[axis];
  if (view->stride[axis] != 1 || view->offset[along] % 2) return false;
  for (int other = 0; other < x->shape->rank; other++)
    if (other != axis && view->source_axis[other] == along && view->stride[other] % 2) return false;
  return true;
}

// The axis of a reshape's source along which the same elements form pairs, or NO_AXIS.
static int axis_before_reshape(const Node *reshape, int axis) {
  const Shape *shape = reshape->shape, *source = reshape->operands[0]->shape;
  int64_t distance = shape_span(shape, axis + 1, shape->rank);
  for (int from = 0; from < source->rank && shape->extents[axis] % 2 == 0; from++)
    if (source->extents[from] % 2 == 0 && shape_span(source, from + 1, source->rank) == distance)
      return from;
  return NO_AXIS;
}

static const Node *packed(Graph *graph, const Node *x, Packing packing) {
  if (x->op == OP_COPY && x->batched == x->operands[0]->batched) x = x->operands[0];
  if (x->op != OP_RESHAPE) return graph_packed(graph, x, packing);
  Packing below = packing;
  if (packing.kind == PAIRS_ALONG_AXIS) below.axis = axis_before_reshape(x, packing.axis);
  if (below.axis == NO_AXIS) return graph_packed(graph, x, packing);
  return graph_reshape(graph, packed(graph, x->operands[0], below), x->shape);
}

static const Node *view_of_packed(Graph *graph, const Node *x, Packing packing) {
  if (x->op != OP_VIEW) return packed(graph, x, packing);
  if (packing.kind == PAIRS_ALONG_AXIS) packing.axis = x->view->source_axis[packing.axis];
  return graph_view(graph, packed(graph, x->operands[0], packing), x->shape, x->view);
}

// Windows start at odd places too, so each element of their source is packed with its successor.
// After an odd number of terms comes one too many, which the other operand multiplies by zero.
static Labelled overlapping_pairs(Graph *graph, const Labelled *x, int label, int half) {
  const Node *source = x->node->operands[0];
  int axis = labelled_axis(x, label), rank = x->node->shape->rank;
  View windows = *x->node->view, successors = {0};
  Shape both = {1, {2}}, shape = *x->node->shape;
  successors.source_axis[0] = windows.source_axis[axis];
  successors.stride[0] = windows.stride[axis];
  windows.offset[0] = 0;
  for (int from = 0; from < source->shape->rank; from++) {
    successors.source_axis[from + 1] = from;
    successors.stride[from + 1] = 1;
    windows.offset[from + 1] = x->node->view->offset[from];
    shape_append(&both, source->shape->extents[from]);
  }
  for (int i = 0; i < rank; i++) windows.source_axis[i] += windows.source_axis[i] != NO_AXIS;
  shape.extents[axis] = (shape.extents[axis] + 1) / 2;
  windows.stride[axis] *= 2;
  shape_append(&shape, 2);
  windows.source_axis[rank] = 0;
  windows.stride[rank] = 1;

  const Node *pairs = graph_view(graph, source, &both, &successors);
  Labelled y = *x;
  y.labels[rank] = (int8_t)half;
  y.node = graph_view(graph, graph_packed(graph, pairs, (Packing){PAIRS_ALONG_AXIS, 0}), &shape,
                      &windows);
  return y;
}

static bool repeats_source(const Node *x) {
  return x->op == OP_VIEW && shape_size(x->shape) > shape_size(x->operands[0]->shape);
}

// Unless `half` is -1, the label is split: it then counts pairs, and `half` the terms of one.
static Labelled in_pairs(Graph *graph, Labelled x, int label, int half) {
  Packing packing = {PAIRS_ALONG_AXIS, labelled_axis(&x, label)};
  int64_t extent = labelled_extent(&x, label);
  if (follows_pairs(x.node, packing.axis)) {
    x.node = view_of_packed(graph, x.node, packing);
  } else if (repeats_source(x.node)) {
    return overlapping_pairs(graph, &x, label, half);
  } else {
    const Node *even = graph_slice(graph, x.node, packing.axis, 0, extent + extent % 2, 1, 0);
    x.node = graph_packed(graph, even, packing);
  }
  if (half < 0) return x;
  return labelled_split(graph, &x, label, 0, (Part){label, (extent + 1) / 2, 2},
                        (Part){half, 2, 1});
}

// How well a summed label suits pairs, or 0 if it does not.
static int merit(const Einsum *einsum, int label) {
  int64_t extent = labelled_extent(&einsum->operands[0], label);
  const Node *a = einsum->operands[0].node, *b = einsum->operands[1].node;
  if (extent % 2 && (extent < LEAST_ODD_EXTENT || (repeats_source(a) && repeats_source(b))))
    return 0;
  int sum = extent % 2 ? 1 : 4;
  for (int side = 0; side < 2; side++) {
    const Node *x = einsum->operands[side].node;
    int axis = labelled_axis(&einsum->operands[side], label);
    if (x->op == OP_VIEW && x->view->source_axis[axis] == NO_AXIS) return 0;
    sum += 4 * follows_pairs(x, axis) + (operand_stride(x, axis) == 1);
  }
  return sum;
}

// A matrix unit wants the terms of the M operand side by side. Its kernel can transpose them, but
// in a filter's gradient it would do so again for each tap.
static void transpose_block(Graph *graph, Einsum *einsum, int label) {
  for (int side = 0; side < 2 && einsum->result.count; side++) {
    Labelled *x = &einsum->operands[side];
    if (labelled_axis(x, einsum->result.labels[einsum->result.count - 1]) == NO_AXIS &&
        operand_stride(x->node, labelled_axis(x, label)) != 1 && !repeats_source(x->node) &&
        repeats_source(einsum->operands[!side].node))
      *x = labelled_copy_with_last(graph, x, label);
  }
}

static const Node *pair_along_axis(Graph *graph, const Node *contraction, const Target *target) {
  Einsum einsum = einsum_of(contraction);
  Labelled *x = einsum.operands;
  int label = -1, best = 0;
  for (int axis = x[0].node->shape->rank - 1; axis >= 0; axis--) {
    int candidate = (int)x[0].labels[axis];
    if (labels_find(&einsum.result, candidate) != NO_AXIS || merit(&einsum, candidate) <= best)
      continue;
    label = candidate;
    best = merit(&einsum, label);
  }
  if (!best) return contraction;
  if (target_has_matrix_unit(target)) transpose_block(graph, &einsum, label);
  bool splits = false;
  for (int side = 0; side < 2; side++)
    splits |= !follows_pairs(x[side].node, labelled_axis(&x[side], label));
  for (int side = 0; side < 2; side++)
    x[side] = in_pairs(graph, x[side], label, splits ? einsum.unused_label : -1);
  return einsum_build(graph, &x[0], &x[1], &einsum.result).node;
}

// A dense layer's weight gradient has no sum but that over the batch.
static const Node *pair_rows(Graph *graph, const Node *outer_product) {
  const Node *operands[2];
  for (int side = 0; side < 2; side++)
    operands[side] =
        view_of_packed(graph, outer_product->operands[side], (Packing){PAIRS_OF_ROWS, 0});
  return graph_batch_sum(graph, graph_rebuild(graph, outer_product, operands));
}

static bool has_room_for_halves(const Node *x) {
  return x->shape->rank < MAX_RANK && (x->op != OP_VIEW || x->operands[0]->shape->rank < MAX_RANK);
}

const Node *rewrite_packed_operands(Graph *graph, const Node *old, const Node *node,
                                    void *context) {
  (void)old;
  const Rewriting *rewriting = context;
  const Node *product = node->op == OP_BATCH_SUM ? node->operands[0] : node;
  if (!node_is_narrowed_product(product) || !has_room_for_halves(product->operands[0]) ||
      !has_room_for_halves(product->operands[1]))
    return node;
  if (product == node) return pair_along_axis(graph, node, rewriting->target);
  Einsum einsum = einsum_of(product);
  bool is_outer = einsum_multiplies(&einsum) == (double)shape_size(product->shape);
  return is_outer && rewriting->usual_rows > 1 ? pair_rows(graph, product) : node;
}
