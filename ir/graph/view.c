// Builders of reshapes, views and folds. Each index map has one form: a view that only adds or
// drops axes of extent 1 is a reshape, and such a reshape beside a view is part of that view.
#include "ir/graph/intern.h"

#include <string.h>

static View view_empty(void) {
  View view = {0};
  for (int axis = 0; axis < MAX_RANK; axis++) view.source_axis[axis] = NO_AXIS;
  return view;
}

static void follow(View *view, int axis, int source_axis, int64_t stride) {
  view->source_axis[axis] = source_axis;
  view->stride[axis] = stride;
}

View view_identity(int rank) {
  View view = view_empty();
  for (int axis = 0; axis < rank; axis++) follow(&view, axis, axis, 1);
  return view;
}

View view_broadcast(const Shape *source, const Shape *shape) {
  INVARIANT(source->rank <= shape->rank);
  View view = view_empty();
  for (int from = 0; from < source->rank; from++) {
    if (source->extents[from] == 1) continue;
    int axis = shape->rank - source->rank + from;
    INVARIANT(source->extents[from] == shape->extents[axis]);
    follow(&view, axis, from, 1);
  }
  return view;
}

Reach view_reach(const View *view, const Shape *shape, int source_axis) {
  Reach reach = {view->offset[source_axis], view->offset[source_axis]};
  for (int axis = 0; axis < shape->rank; axis++) {
    if (view->source_axis[axis] != source_axis) continue;
    int64_t move = view->stride[axis] * (shape->extents[axis] - 1);
    *(move < 0 ? &reach.lowest : &reach.highest) += move;
  }
  return reach;
}

bool view_is_inside(const View *view, const Shape *shape, const Shape *source) {
  for (int from = 0; from < source->rank; from++) {
    Reach reach = view_reach(view, shape, from);
    if (reach.lowest < 0 || reach.highest >= source->extents[from]) return false;
  }
  return true;
}

static bool view_is_outside(const View *view, const Shape *shape, const Shape *source) {
  for (int from = 0; from < source->rank; from++) {
    Reach reach = view_reach(view, shape, from);
    if (reach.highest < 0 || reach.lowest >= source->extents[from]) return true;
  }
  return false;
}

int64_t view_source_element(const View *view, const Shape *shape, const Shape *source,
                            int64_t element) {
  int64_t index[MAX_RANK];
  memcpy(index, view->offset, (size_t)source->rank * sizeof *index);
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    int from = view->source_axis[axis];
    if (from != NO_AXIS) index[from] += view->stride[axis] * (element % shape->extents[axis]);
    element /= shape->extents[axis];
  }
  int64_t position = 0;
  for (int from = 0; from < source->rank; from++) {
    if (index[from] < 0 || index[from] >= source->extents[from]) return -1;
    position = position * source->extents[from] + index[from];
  }
  return position;
}

// The same map, with nothing in it that does not matter.
static View canonical(const View *view, const Shape *shape, const Shape *source) {
  View clean = view_empty();
  for (int axis = 0; axis < shape->rank; axis++) {
    int from = view->source_axis[axis];
    if (from == NO_AXIS || view->stride[axis] == 0 || shape->extents[axis] == 1) continue;
    INVARIANT(from >= 0 && from < source->rank);
    follow(&clean, axis, from, view->stride[axis]);
  }
  memcpy(clean.offset, view->offset, (size_t)source->rank * sizeof *clean.offset);
  if (!view_is_inside(&clean, shape, source)) clean.fill = view->fill;
  return clean;
}

// The view that is the same as a reshape, if the two shapes differ only in axes of extent 1.
static bool view_of_reshape(const Shape *source, const Shape *shape, View *view) {
  *view = view_empty();
  int from = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->extents[axis] == 1) continue;
    while (from < source->rank && source->extents[from] == 1) from++;
    if (from == source->rank || source->extents[from] != shape->extents[axis]) return false;
    follow(view, axis, from++, 1);
  }
  return shape_size(source) == shape_size(shape);
}

static bool view_is_reshape(const View *view, const Shape *shape, const Shape *source) {
  View plain;
  return view_of_reshape(source, shape, &plain) &&
         memcmp(plain.source_axis, view->source_axis, sizeof plain.source_axis) == 0 &&
         memcmp(plain.stride, view->stride, sizeof plain.stride) == 0 &&
         memcmp(plain.offset, view->offset, sizeof plain.offset) == 0;
}

// One map for `outer` read through `inner`, whose result has the shape `middle`.
static View compose(const View *outer, int rank, const View *inner, const Shape *middle) {
  View view = view_empty();
  view.fill = inner->fill;
  memcpy(view.offset, inner->offset, sizeof view.offset);
  for (int axis = 0; axis < middle->rank; axis++) {
    int from = inner->source_axis[axis];
    if (from != NO_AXIS) view.offset[from] += inner->stride[axis] * outer->offset[axis];
  }
  for (int axis = 0; axis < rank; axis++) {
    int through = outer->source_axis[axis];
    if (through == NO_AXIS) continue;
    follow(&view, axis, inner->source_axis[through], inner->stride[through] * outer->stride[axis]);
  }
  return view;
}

static bool is_within(int64_t index, int64_t extent) {
  return index >= 0 && index < extent;
}

// True if stepping off either end of this axis of a VIEW node also steps off its source.
static bool spans_source(const Node *x, int axis) {
  const View *view = x->view;
  int from = view->source_axis[axis];
  if (from == NO_AXIS) return false;
  for (int other = 0; other < x->shape->rank; other++)
    if (other != axis && view->source_axis[other] == from) return false;
  int64_t extent = x->operands[0]->shape->extents[from];
  return !is_within(view->offset[from] - view->stride[axis], extent) &&
         !is_within(view->offset[from] + view->stride[axis] * x->shape->extents[axis], extent);
}

// True if the padding that `outer` adds around the VIEW node x could be x's own.
static bool shares_padding(const View *outer, const Shape *shape, const Node *x) {
  if (x->view->fill != outer->fill && !view_is_inside(x->view, x->shape, x->operands[0]->shape))
    return false;
  for (int axis = 0; axis < x->shape->rank; axis++) {
    Reach reach = view_reach(outer, shape, axis);
    if ((reach.lowest < 0 || reach.highest >= x->shape->extents[axis]) && !spans_source(x, axis))
      return false;
  }
  return true;
}

static bool leaves_unit_axes_alone(const View *view, const Shape *shape, const Shape *source) {
  for (int from = 0; from < source->rank; from++) {
    Reach reach = view_reach(view, shape, from);
    if (source->extents[from] == 1 && (reach.lowest != 0 || reach.highest != 0)) return false;
  }
  return true;
}

const Node *graph_reshape(Graph *graph, const Node *x, const Shape *shape) {
  INVARIANT(shape_size(shape) == shape_size(x->shape));
  if (x->op == OP_RESHAPE) x = x->operands[0];
  if (shape_equal(shape, x->shape)) return x;
  if (x->op == OP_CONSTANT) return graph_constant(graph, x->type, shape, x->number);
  if (x->op == OP_LITERAL) return graph_literal(graph, x->type, shape, x->numbers);
  if (x->op == OP_IOTA) return graph_iota(graph, shape);
  View plain;
  if (x->op == OP_VIEW && view_of_reshape(x->shape, shape, &plain)) {
    View both = compose(&plain, shape->rank, x->view, x->shape);
    return graph_view(graph, x->operands[0], shape, &both);
  }
  return intern_node(
      graph,
      &(Node){
          .op = OP_RESHAPE, .type = x->type, .shape = shape, .operand_count = 1, .operands = &x});
}

const Node *graph_squeeze(Graph *graph, const Node *x) {
  Shape shape = shape_without(x->shape, shape_unit_axes(x->shape));
  return graph_reshape(graph, x, &shape);
}

static const Node *view_literal(Graph *graph, const Node *x, const Shape *shape, const View *view) {
  int64_t size = shape_size(shape);
  double *numbers = NEW_ARRAY(graph->arena, double, size);
  for (int64_t element = 0; element < size; element++) {
    int64_t from = view_source_element(view, shape, x->shape, element);
    numbers[element] = from < 0 ? view->fill : x->numbers[from];
  }
  return graph_literal(graph, x->type, shape, numbers);
}

static const Node *intern_map(Graph *graph, Op op, const Node *x, const Shape *shape,
                              const View *view) {
  view = intern_bytes(graph, view, sizeof *view);
  return intern_node(graph, &(Node){.op = op,
                                    .type = x->type,
                                    .shape = shape,
                                    .operand_count = 1,
                                    .operands = &x,
                                    .view = view});
}

const Node *graph_view(Graph *graph, const Node *x, const Shape *shape, const View *view) {
  View map = canonical(view, shape, x->shape);
  bool inside = view_is_inside(&map, shape, x->shape);
  int64_t size = shape_size(shape);
  if (view_is_outside(&map, shape, x->shape))
    return graph_constant(graph, x->type, shape, map.fill);
  if (x->op == OP_CONSTANT && (inside || x->number == map.fill)) {
    return graph_constant(graph, x->type, shape, x->number);
  }
  if (x->op == OP_LITERAL && size <= shape_size(x->shape) && size <= MAX_FOLDED_ELEMENTS) {
    return view_literal(graph, x, shape, &map);
  }
  if (x->op == OP_VIEW && (inside || shares_padding(&map, shape, x))) {
    View both = compose(&map, shape->rank, x->view, x->shape);
    if (!inside) both.fill = map.fill;
    return graph_view(graph, x->operands[0], shape, &both);
  }
  if (view_is_reshape(&map, shape, x->shape)) return graph_reshape(graph, x, shape);
  View plain;
  if (x->op == OP_RESHAPE && view_of_reshape(x->operands[0]->shape, x->shape, &plain) &&
      leaves_unit_axes_alone(&map, shape, x->shape)) {
    View both = compose(&map, shape->rank, &plain, x->shape);
    both.fill = map.fill;
    return graph_view(graph, x->operands[0], shape, &both);
  }
  return intern_map(graph, OP_VIEW, x, shape, &map);
}

// A fold that adds no two elements together is a view through the inverse map. Returns NULL for any
// other fold, and for one with gaps.
static const Node *fold_as_view(Graph *graph, const Node *x, const Shape *shape, const View *view) {
  View inverse = view_empty();
  for (int axis = 0; axis < x->shape->rank; axis++) {
    int to = view->source_axis[axis];
    int64_t stride = view->stride[axis];
    if (inverse.source_axis[to] != NO_AXIS || (stride != 1 && stride != -1)) return NULL;
    follow(&inverse, to, axis, stride);
    inverse.offset[axis] = -stride * view->offset[to];
  }
  // An axis that was indexed away comes back as a padded axis of extent 1.
  Shape source = *x->shape;
  for (int to = 0; to < shape->rank; to++) {
    if (inverse.source_axis[to] != NO_AXIS) continue;
    follow(&inverse, to, source.rank, 1);
    inverse.offset[source.rank] = -view->offset[to];
    shape_append(&source, 1);
  }
  return graph_view(graph, graph_reshape(graph, x, &source), shape, &inverse);
}

const Node *graph_fold(Graph *graph, const Node *x, const Shape *shape, const View *view) {
  INVARIANT(op_accepts(OP_FOLD, x->type));
  View map = canonical(view, x->shape, shape);
  if (node_is_constant(x, 0) || view_is_outside(&map, x->shape, shape)) {
    return graph_constant(graph, x->type, shape, 0);
  }
  View rest = view_empty();
  memcpy(rest.offset, map.offset, sizeof rest.offset);
  AxisSet summed = 0;
  for (int axis = 0, kept = 0; axis < x->shape->rank; axis++) {
    if (map.source_axis[axis] == NO_AXIS) {
      summed |= 1U << axis;
    } else {
      follow(&rest, kept++, map.source_axis[axis], map.stride[axis]);
    }
  }
  x = graph_reduce(graph, x, REDUCE_SUM, summed);
  const Node *plain = fold_as_view(graph, x, shape, &rest);
  return plain ? plain : intern_map(graph, OP_FOLD, x, shape, &rest);
}

const Node *graph_broadcast(Graph *graph, const Node *x, const Shape *shape) {
  if (shape_equal(x->shape, shape)) return x;
  View view = view_broadcast(x->shape, shape);
  return graph_view(graph, x, shape, &view);
}

const Node *graph_transpose(Graph *graph, const Node *x, const int *source_axes) {
  View view = view_empty();
  Shape shape = {0};
  AxisSet seen = 0;
  for (int axis = 0; axis < x->shape->rank; axis++) {
    int from = source_axes[axis];
    INVARIANT(from >= 0 && from < x->shape->rank && !axis_in(seen, from));
    seen |= 1U << from;
    follow(&view, axis, from, 1);
    shape_append(&shape, x->shape->extents[from]);
  }
  return graph_view(graph, x, &shape, &view);
}

const Node *graph_slice(Graph *graph, const Node *x, int axis, int64_t start, int64_t extent,
                        int64_t step, double fill) {
  INVARIANT(axis >= 0 && axis < x->shape->rank);
  View view = view_identity(x->shape->rank);
  view.offset[axis] = start;
  view.stride[axis] = step;
  view.fill = fill;
  Shape shape = *x->shape;
  shape.extents[axis] = extent;
  return graph_view(graph, x, &shape, &view);
}
