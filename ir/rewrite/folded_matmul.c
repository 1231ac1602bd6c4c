// The gradient of a windowed product by its input, as another windowed product.
//
// Along one axis the fold adds a[o] * b[k] into y[offset + s * o + k]. Write that place as
// offset + s * q + p, with the phase p < s. Then, with J = ceil(K / s) taps a phase,
//   y[q, p] = sum over j of a[q - (J - 1) + j] * b[p + s * (J - 1 - j)]
// Unless s divides K, the later phases have one tap fewer, and get a product of their own.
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

// An axis whose phases from `full` on lack their first tap.
typedef struct {
  int phase, tap; // labels
  int64_t full;
} ShortPhases;

typedef struct {
  Graph *graph;
  const Node *fold;
  LabelList result; // in the order of the fold's result, so that little is left to move
  LIST(ShortPhases) shortened;
} Unfolding;

// Changes the operands so that label o becomes q and label k becomes p. Returns the offset that is
// left for the fold.
static int64_t unfold(Unfolding *unfolding, Einsum *einsum, Overlap overlap, int target) {
  Graph *graph = unfolding->graph;
  const Node *fold = unfolding->fold;
  Labelled *a = &einsum->operands[overlap.side];
  Labelled *b = &einsum->operands[1 - overlap.side];
  int o = (int)einsum->result.labels[overlap.o];
  int k = (int)einsum->result.labels[overlap.k];
  int j = einsum->unused_label++;
  int64_t step = fold->view->stride[overlap.o];
  int64_t dilation = fold->view->stride[overlap.k];
  int64_t offset = fold->view->offset[target];
  int64_t taps = quotient_up(labelled_extent(b, k), step);
  if (labelled_extent(b, k) % step)
    PUSH(graph->arena, unfolding->shortened, (ShortPhases){k, j, labelled_extent(b, k) % step});

  int64_t skipped = offset < 0 ? -offset / step : 0; // whole steps that fall before y
  offset += skipped * step;
  int64_t elements = fold->shape->extents[target] - offset;
  int64_t positions = elements > step ? quotient_up(elements, step) : 1;
  *a = labelled_split(graph, a, o, skipped - dilation * (taps - 1), (Part){o, positions, 1},
                      (Part){j, taps, dilation});
  *b = labelled_split(graph, b, k, step * (taps - 1), (Part){k, step, 1}, (Part){j, taps, -step});
  return offset;
}

// Keeps elements [first, end) along the label, in the operands that have it.
static void narrow(Graph *graph, Einsum *einsum, int label, int64_t first, int64_t end) {
  for (Labelled *x = einsum->operands; x < einsum->operands + 2; x++) {
    int axis = labelled_axis(x, label);
    if (axis == NO_AXIS) continue;
    int64_t count = (end < labelled_extent(x, label) ? end : labelled_extent(x, label)) - first;
    x->node = graph_slice(graph, x->node, axis, first, count, 1, 0);
  }
}

static const Node *multiply_by_phases(const Unfolding *unfolding, Einsum einsum, int next) {
  Graph *graph = unfolding->graph;
  if (next == unfolding->shortened.count)
    return einsum_build(graph, &einsum.operands[0], &einsum.operands[1], &unfolding->result).node;
  ShortPhases axis = unfolding->shortened.items[next];
  Einsum later = einsum;
  narrow(graph, &einsum, axis.phase, 0, axis.full);
  narrow(graph, &later, axis.phase, axis.full, INT64_MAX);
  narrow(graph, &later, axis.tap, 1, INT64_MAX);
  const Node *parts[] = {multiply_by_phases(unfolding, einsum, next + 1), NULL};
  parts[1] = multiply_by_phases(unfolding, later, next + 1);
  return graph_concat(graph, parts, 2, labels_find(&unfolding->result, axis.phase));
}

// A product that sums nothing, as in a depthwise convolution, is a MULTIPLY of two broadcasts.
static bool find_product(Graph *graph, const Node *node, Einsum *einsum) {
  if (node->op == OP_CONTRACT) *einsum = einsum_of(node);
  const Node *product = node->op == OP_RESHAPE ? node->operands[0] : node;
  if (product->op != OP_MULTIPLY || node->type != TYPE_F32) return node->op == OP_CONTRACT;
  *einsum = (Einsum){.unused_label = node->shape->rank};
  for (int axis = 0; axis < node->shape->rank; axis++) labels_add(&einsum->result, axis);
  AxisSet lacking[2] = {0};
  for (int side = 0; side < 2; side++) {
    Labelled x = {.node = graph_reshape(graph, product->operands[side], node->shape)};
    for (int axis = 0; axis < node->shape->rank; axis++) {
      x.labels[axis] = (int8_t)axis;
      if (x.node->op == OP_VIEW && x.node->view->source_axis[axis] == NO_AXIS)
        lacking[side] |= (AxisSet)1 << axis;
    }
    einsum->operands[side] = labelled_without(graph, &x, lacking[side]);
  }
  return !(lacking[0] & lacking[1]);
}

const Node *rewrite_folded_matmul(Graph *graph, const Node *old, const Node *node, void *context) {
  (void)old;
  const Target *target = ((const Rewriting *)context)->target;
  Einsum einsum;
  if (node->op != OP_FOLD || !find_product(graph, node->operands[0], &einsum) ||
      einsum.result.count + node->shape->rank > MAX_RANK)
    return node;

  Unfolding unfolding = {.graph = graph, .fold = node};
  View rest = *node->view;
  Shape shape = {0};
  bool overlaps = false;
  for (int along = 0; along < node->shape->rank; along++) {
    Overlap overlap;
    if (find_overlap(node, &einsum, along, &overlap)) {
      int q = (int)einsum.result.labels[overlap.o], p = (int)einsum.result.labels[overlap.k];
      overlaps = true;
      rest.offset[along] = unfold(&unfolding, &einsum, overlap, along);
      labels_add(&unfolding.result, q);
      labels_add(&unfolding.result, p);
      rest.source_axis[shape.rank] = along;
      rest.stride[shape.rank] = 1;
      shape_append(&shape, labelled_extent(&einsum.operands[overlap.side], q) *
                               labelled_extent(&einsum.operands[1 - overlap.side], p));
      continue;
    }
    for (int axis = 0; axis < einsum.result.count; axis++) {
      if (node->view->source_axis[axis] != along) continue;
      labels_add(&unfolding.result, einsum.result.labels[axis]);
      rest.source_axis[shape.rank] = along;
      rest.stride[shape.rank] = node->view->stride[axis];
      shape_append(&shape, node->operands[0]->shape->extents[axis]);
    }
  }
  if (!overlaps) return node;

  if (!target->uses[USE_PHASE_SPLITTING]) unfolding.shortened.count = 0;
  // The phases share one padded copy of the windows.
  for (Labelled *x = einsum.operands; unfolding.shortened.count && x < einsum.operands + 2; x++)
    for (int i = 0; i < unfolding.shortened.count; i++)
      if (labelled_axis(x, unfolding.shortened.items[i].phase) == NO_AXIS)
        x->node = without_bounds_checks(graph, x->node);
  const Node *y = multiply_by_phases(&unfolding, einsum, 0);
  return graph_fold(graph, graph_reshape(graph, y, &shape), node->shape, &rest);
}
