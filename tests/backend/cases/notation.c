#include "tests/backend/cases/notation.h"

#include <string.h>

const Node *einsum(Sample *s, const char *formula, const Node *a, const Node *b) {
  Labels labels = {0};
  int8_t *parts[] = {labels.operand[0], labels.operand[1], labels.result};
  size_t rank = 0;
  for (int part = 0; part < 3; part++) {
    rank = strcspn(formula, ",-");
    for (size_t axis = 0; axis < rank; axis++) parts[part][axis] = (int8_t)(*formula++ - 'a');
    formula += strspn(formula, part == 0 ? "," : "->");
  }
  return graph_contract(s->graph, a, b, (int)rank, &labels);
}

const Node *affine(Sample *s, const Node *x, int64_t units) {
  int8_t last = (int8_t)(x->shape->rank - 1);
  Labels labels = {.operand[1] = {last, MAX_RANK}};
  for (int8_t axis = 0; axis <= last; axis++) labels.operand[0][axis] = labels.result[axis] = axis;
  labels.result[last] = MAX_RANK;
  int64_t terms = x->shape->extents[last];
  const Node *product =
      graph_contract(s->graph, x, kernel(s, SHAPE(terms, units), terms), last + 1, &labels);
  return add(s, product, weight(s, SHAPE(units)));
}

const Node *along_last(Sample *s, const Node *x, Reduction kind) {
  Shape kept = *x->shape;
  kept.extents[kept.rank - 1] = 1;
  return graph_reshape(s->graph, graph_reduce(s->graph, x, kind, 1U << (kept.rank - 1)), &kept);
}

const Node *softmax(Sample *s, const Node *x) {
  const Node *largest = unary(s, OP_STOP_GRADIENT, along_last(s, x, REDUCE_MAX));
  const Node *powers = unary(s, OP_EXP, subtract(s, x, largest));
  return binary(s, OP_DIVIDE, powers, along_last(s, powers, REDUCE_SUM));
}

const Node *windows(Sample *s, const Node *x, const Window *window, int64_t groups, double fill) {
  int spatial = x->shape->rank - 1;
  int64_t stride = window->stride ? window->stride : 1;
  int64_t dilation = window->dilation ? window->dilation : 1;
  Shape shape = {.rank = 2 * spatial};
  View view = {.fill = fill};
  for (int axis = 0; axis < spatial; axis++) {
    int64_t extent = x->shape->extents[axis];
    int64_t reach = (window->size[axis] - 1) * dilation + 1;
    int64_t count = (extent - (window->same ? 1 : reach)) / stride + 1;
    int64_t padding = (count - 1) * stride + reach - extent;
    shape.extents[axis] = count;
    shape.extents[spatial + axis] = window->size[axis];
    view.source_axis[axis] = view.source_axis[spatial + axis] = axis;
    view.stride[axis] = stride;
    view.stride[spatial + axis] = dilation;
    view.offset[axis] = padding > 0 ? -(padding / 2) : 0;
  }
  int64_t channels = x->shape->extents[spatial] / groups;
  view.source_axis[shape.rank] = view.source_axis[shape.rank + 1] = spatial;
  view.stride[shape.rank] = channels;
  view.stride[shape.rank + 1] = 1;
  shape_append(&shape, groups);
  shape_append(&shape, channels);
  return graph_view(s->graph, x, &shape, &view);
}

// Makes the last two axes one.
static const Node *merge_groups(Sample *s, const Node *x) {
  Shape shape = *x->shape;
  shape.rank--;
  shape.extents[shape.rank - 1] *= shape.extents[shape.rank];
  return graph_reshape(s->graph, x, &shape);
}

const Node *convolve(Sample *s, const Node *x, const Node *filters, const Window *window) {
  static const char *const FORMULAS[] = {"xigc,icgf->xgf", "xyijgc,ijcgf->xygf",
                                         "xyzijkgc,ijkcgf->xyzgf"};
  int spatial = x->shape->rank - 1;
  int64_t groups = x->shape->extents[spatial] / filters->shape->extents[spatial];
  Shape grouped = *filters->shape;
  grouped.extents[spatial + 1] = groups;
  shape_append(&grouped, filters->shape->extents[spatial + 1] / groups);
  filters = graph_reshape(s->graph, filters, &grouped);
  return merge_groups(s,
                      einsum(s, FORMULAS[spatial - 1], windows(s, x, window, groups, 0), filters));
}

const Node *pool(Sample *s, const Node *x, const Window *window, Reduction kind) {
  int spatial = x->shape->rank - 1;
  const Node *elements = windows(s, x, window, 1, kind == REDUCE_SUM ? 0 : -INFINITY);
  return merge_groups(s, graph_reduce(s->graph, elements, kind, ((1U << spatial) - 1) << spatial));
}
