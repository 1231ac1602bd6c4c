#include "ir/graph/axes.h"

// True if the view's axis steps through all of its source axis, and the other axes along that one
// stay within a step.
static bool partitions_source(const View *view, const Shape *shape, const Shape *source, int axis) {
  int along = view->source_axis[axis];
  int64_t low = view->offset[along], high = low;
  for (int other = 0; other < shape->rank; other++)
    if (other != axis && view->source_axis[other] == along)
      *(view->stride[other] < 0 ? &low : &high) +=
          view->stride[other] * (shape->extents[other] - 1);
  return low >= 0 && high < view->stride[axis] &&
         view->stride[axis] * shape->extents[axis] == source->extents[along];
}

static int through_view(const Node *node, int axis) {
  int along = node->view->source_axis[axis];
  return along == NO_AXIS ||
                 partitions_source(node->view, node->shape, node->operands[0]->shape, axis)
             ? along
             : CROSSED_AXIS;
}

static int through_fold(const Node *node, int axis, int64_t parts) {
  const Shape *shape = node->operands[0]->shape;
  for (int from = 0; from < shape->rank; from++)
    if (node->view->source_axis[from] == axis && shape->extents[from] % parts == 0 &&
        partitions_source(node->view, shape, node->shape, from))
      return from;
  return CROSSED_AXIS;
}

static int through_reshape(const Node *node, int axis, int64_t parts) {
  const Shape *source = node->operands[0]->shape;
  for (int from = 0; from < source->rank; from++)
    if (shape_span(source, 0, from) == shape_span(node->shape, 0, axis) &&
        source->extents[from] % parts == 0)
      return from;
  return CROSSED_AXIS;
}

static int through_contraction(const Node *node, int side, int axis) {
  for (int from = 0; from < node->operands[side]->shape->rank; from++)
    if (node->labels->operand[side][from] == node->labels->result[axis]) return from;
  return NO_AXIS;
}

static int through_reduction(const Node *node, int axis) {
  int from = 0;
  while (axis_in(node->reduce.axes, from) || axis-- > 0) from++;
  return from;
}

static int through_gather(const Node *node, int side, int axis) {
  int index_rank = node->operands[1]->shape->rank;
  if (axis >= node->axis && axis < node->axis + index_rank)
    return side == 1 ? axis - node->axis : NO_AXIS;
  return side == 1 ? NO_AXIS : axis < node->axis ? axis : axis - index_rank + 1;
}

int operand_axis(const Node *node, int side, int axis, int64_t parts) {
  if (axis < 0 || op_is_elementwise(node->op)) return axis;
  switch (node->op) {
  case OP_VIEW: return through_view(node, axis);
  case OP_FOLD: return through_fold(node, axis, parts);
  case OP_RESHAPE: return through_reshape(node, axis, parts);
  case OP_CONTRACT: return through_contraction(node, side, axis);
  case OP_REDUCE: return through_reduction(node, axis);
  case OP_GATHER: return through_gather(node, side, axis);
  case OP_CONCAT: return axis == node->axis ? CROSSED_AXIS : axis;
  case OP_MIX: return axis == node->mix.axis ? CROSSED_AXIS : axis;
  default: return CROSSED_AXIS;
  }
}
