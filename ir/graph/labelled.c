#include "ir/graph/labelled.h"

#include "ir/support/invariant.h"

#include <string.h>

Einsum einsum_of(const Node *contraction) {
  Einsum einsum = {.result.count = contraction->shape->rank};
  memcpy(einsum.result.labels, contraction->labels->result, MAX_RANK);
  for (int side = 0; side < 2; side++) {
    Labelled *operand = &einsum.operands[side];
    operand->node = contraction->operands[side];
    memcpy(operand->labels, contraction->labels->operand[side], MAX_RANK);
    for (int axis = 0; axis < operand->node->shape->rank; axis++)
      if (operand->labels[axis] >= einsum.unused_label)
        einsum.unused_label = operand->labels[axis] + 1;
  }
  return einsum;
}

Labelled einsum_build(Graph *graph, const Labelled *a, const Labelled *b, const LabelList *result) {
  Labels labels = {0};
  memcpy(labels.operand[0], a->labels, (size_t)a->node->shape->rank);
  memcpy(labels.operand[1], b->labels, (size_t)b->node->shape->rank);
  memcpy(labels.result, result->labels, (size_t)result->count);
  Labelled einsum = {.node = graph_contract(graph, a->node, b->node, result->count, &labels)};
  memcpy(einsum.labels, labels.result, MAX_RANK);
  return einsum;
}

double einsum_multiplies(const Einsum *einsum) {
  const Labelled *a = &einsum->operands[0];
  const Labelled *b = &einsum->operands[1];
  double size = (double)shape_size(a->node->shape);
  for (int axis = 0; axis < b->node->shape->rank; axis++)
    if (labelled_axis(a, b->labels[axis]) == NO_AXIS) size *= (double)b->node->shape->extents[axis];
  return size;
}

void labels_add(LabelList *list, int label) {
  INVARIANT(list->count < MAX_RANK && label < MAX_LABELS);
  list->labels[list->count++] = (int8_t)label;
}

int labels_find(const LabelList *list, int label) {
  for (int i = 0; i < list->count; i++)
    if (list->labels[i] == label) return i;
  return NO_AXIS;
}

LabelList labelled_labels(const Labelled *x) {
  LabelList list = {.count = x->node->shape->rank};
  memcpy(list.labels, x->labels, MAX_RANK);
  return list;
}

int labelled_axis(const Labelled *x, int label) {
  LabelList list = labelled_labels(x);
  return labels_find(&list, label);
}

int64_t labelled_extent(const Labelled *x, int label) {
  int axis = labelled_axis(x, label);
  return axis == NO_AXIS ? 1 : x->node->shape->extents[axis];
}

Labelled labelled_split(Graph *graph, const Labelled *x, int label, int64_t offset, Part outer,
                        Part inner) {
  Labelled y = {0};
  Shape shape = {0};
  View view = {0};
  for (int axis = 0; axis < x->node->shape->rank; axis++) {
    bool is_split = x->labels[axis] == label;
    Part whole = {x->labels[axis], x->node->shape->extents[axis], 1};
    const Part parts[] = {is_split ? outer : whole, inner};
    if (is_split) view.offset[axis] = offset;
    for (int i = 0; i < (is_split ? 2 : 1); i++) {
      y.labels[shape.rank] = (int8_t)parts[i].label;
      view.source_axis[shape.rank] = axis;
      view.stride[shape.rank] = parts[i].stride;
      shape_append(&shape, parts[i].extent);
    }
  }
  y.node = graph_view(graph, x->node, &shape, &view);
  return y;
}

Labelled labelled_merge(Graph *graph, const Labelled *x, int label) {
  Labelled y = {0};
  Shape shape = {0};
  for (int axis = 0; axis < x->node->shape->rank; axis++) {
    int64_t extent = x->node->shape->extents[axis];
    y.labels[shape.rank] = x->labels[axis];
    if (x->labels[axis] == label) extent *= x->node->shape->extents[++axis];
    shape_append(&shape, extent);
  }
  y.node = graph_reshape(graph, x->node, &shape);
  return y;
}

Labelled labelled_lead_with(Graph *graph, const Labelled *x, const LabelList *first) {
  LabelList order = *first;
  for (int axis = 0; axis < x->node->shape->rank; axis++)
    if (labels_find(first, x->labels[axis]) == NO_AXIS) labels_add(&order, x->labels[axis]);
  int source_axes[MAX_RANK] = {0};
  for (int axis = 0; axis < order.count; axis++)
    source_axes[axis] = labelled_axis(x, order.labels[axis]);
  Labelled y = {.node = graph_transpose(graph, x->node, source_axes)};
  memcpy(y.labels, order.labels, MAX_RANK);
  return y;
}

Labelled labelled_copy_with_last(Graph *graph, const Labelled *x, int label) {
  LabelList others = {0};
  for (int axis = 0; axis < x->node->shape->rank; axis++)
    if (x->labels[axis] != label) labels_add(&others, x->labels[axis]);
  Labelled copy = labelled_lead_with(graph, x, &others);
  copy.node = graph_unary(graph, OP_COPY, copy.node);
  return copy;
}

Labelled labelled_without(Graph *graph, const Labelled *x, AxisSet axes) {
  Labelled y = {0};
  Shape shape = {0};
  View view = {0};
  for (int axis = 0; axis < x->node->shape->rank; axis++) {
    if (axis_in(axes, axis)) continue;
    y.labels[shape.rank] = x->labels[axis];
    view.source_axis[shape.rank] = axis;
    view.stride[shape.rank] = 1;
    shape_append(&shape, x->node->shape->extents[axis]);
  }
  y.node = graph_view(graph, x->node, &shape, &view);
  return y;
}

bool find_window_axes(const Node *view, int source_axis, WindowAxes *found) {
  int axes[MAX_RANK], count = 0;
  for (int axis = 0; axis < view->shape->rank; axis++)
    if (view->view->source_axis[axis] == source_axis) axes[count++] = axis;
  if (count != 2 || view->view->stride[axes[0]] < 0 || view->view->stride[axes[1]] < 0)
    return false;
  bool is_swapped = view->shape->extents[axes[0]] < view->shape->extents[axes[1]];
  *found = (WindowAxes){axes[is_swapped], axes[!is_swapped]};
  return true;
}

int64_t operand_stride(const Node *operand, int axis) {
  int64_t stride = 1;
  if (operand->op == OP_VIEW) {
    stride = operand->view->stride[axis];
    axis = operand->view->source_axis[axis];
    operand = operand->operands[0];
  }
  for (int inner = axis + 1; inner < operand->shape->rank; inner++)
    stride *= operand->shape->extents[inner];
  return stride;
}
