// With a stride of 1, a filter's gradient can slide its windows over either operand:
//   dg[k] = sum over o of x[offset + o + d * k] * dy[o]
//         = sum over i of x[i] * dy[i + d * j - offset - d * (K - 1)],   with j = K - 1 - k
// The input's gradient takes just those windows of dy, so one padded copy or Winograd transform
// serves both. And x is then read only once, so it need not be stored first.
#include "ir/graph/labelled.h"
#include "ir/rewrite/rewrite.h"

typedef struct {
  Einsum einsum;
  int side;       // of the windows
  int64_t growth; // the positions may grow up to a multiple of this
} Gradient;

static bool can_swap(const Gradient *gradient, int along, WindowAxes axes) {
  const Labelled *windows = &gradient->einsum.operands[gradient->side];
  const Labelled *dy = &gradient->einsum.operands[1 - gradient->side];
  int o = (int)windows->labels[axes.places], k = (int)windows->labels[axes.taps];
  int64_t tiles = quotient_up(labelled_extent(windows, o), gradient->growth);
  return windows->node->view->stride[axes.places] == 1 &&
         labels_find(&gradient->einsum.result, o) == NO_AXIS && labelled_axis(dy, k) == NO_AXIS &&
         windows->node->operands[0]->shape->extents[along] <= tiles * gradient->growth;
}

// Returns NULL unless the windows can move on every axis that has some.
static const Node *swap_windows(Graph *graph, const Gradient *gradient) {
  Labelled x = gradient->einsum.operands[gradient->side];
  Labelled dy = gradient->einsum.operands[1 - gradient->side];
  const Node *windows = x.node, *source = windows->operands[0];
  View whole = *windows->view;
  Shape shape = *windows->shape;
  AxisSet taps = 0;
  for (int along = 0; along < source->shape->rank; along++) {
    WindowAxes axes;
    if (!find_window_axes(windows, along, &axes)) continue;
    if (!can_swap(gradient, along, axes)) return NULL;
    Part places = {x.labels[axes.places], source->shape->extents[along], 1};
    Part window = {x.labels[axes.taps], shape.extents[axes.taps], whole.stride[axes.taps]};
    dy = labelled_split(graph, &dy, places.label,
                        -whole.offset[along] - window.stride * (window.extent - 1), places, window);
    whole.offset[along] = 0;
    shape.extents[axes.places] = places.extent;
    taps |= (AxisSet)1 << axes.taps;
  }
  if (!taps) return NULL;
  Labelled unpadded = x;
  unpadded.node = graph_view(graph, source, &shape, &whole);
  unpadded = labelled_without(graph, &unpadded, taps);
  Labelled dg = einsum_build(graph, &unpadded, &dy, &gradient->einsum.result);
  dg.node = graph_batch_sum(graph, dg.node);
  for (int axis = 0; axis < shape.rank; axis++)
    if (axis_in(taps, axis))
      dg.node = graph_slice(graph, dg.node, labelled_axis(&dg, x.labels[axis]),
                            shape.extents[axis] - 1, shape.extents[axis], -1, 0);
  return dg.node;
}

const Node *rewrite_filter_gradient(Graph *graph, const Node *old, const Node *node,
                                    void *context) {
  enum { WINOGRAD_TILE = 4, WINOGRAD_FILTER = 3 * 3 * 16 * 16 };
  (void)old;
  const Target *target = ((const Rewriting *)context)->target;
  if (node->op != OP_BATCH_SUM || node->operands[0]->op != OP_CONTRACT) return node;
  // Without padding, x has more positions than dy. Winograd's tiles may cover them anyway.
  bool has_tiles = target->uses[USE_WINOGRAD] && shape_size(node->shape) >= WINOGRAD_FILTER;
  Gradient gradient = {einsum_of(node->operands[0]), .growth = has_tiles ? WINOGRAD_TILE : 1};
  for (; gradient.side < 2; gradient.side++) {
    const Node *windows = gradient.einsum.operands[gradient.side].node;
    const Node *dy = gradient.einsum.operands[1 - gradient.side].node;
    // A much smaller x is most likely the model's input, which has no gradient.
    if (windows->op != OP_VIEW || windows->view->fill != 0 ||
        windows->shape->rank + dy->shape->rank > MAX_RANK ||
        3 * shape_size(windows->operands[0]->shape) < shape_size(dy->shape))
      continue;
    const Node *swapped = swap_windows(graph, &gradient);
    if (swapped) return swapped;
  }
  return node;
}
