// Natives that move a tensor's elements without computing.
#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/natives/natives.h"
#include "compiler/evaluate/operators.h"

#include <inttypes.h>

static Value native_iota(Evaluator *evaluator, const Value *arguments) {
  Shape shape = to_shape(evaluator, arguments[0]);
  return tensor_value(graph_iota(evaluator->graph, &shape));
}

static Value native_broadcast_to(Evaluator *evaluator, const Value *arguments) {
  const Node *x = to_tensor(evaluator, arguments[0]);
  Shape shape = to_shape(evaluator, arguments[1]);
  Shape both;
  if (!shape_broadcast(x->shape, &shape, &both) || !shape_equal(&both, &shape))
    fail(evaluator, "the shape %s does not broadcast to %s", shape_text(evaluator->arena, x->shape),
         shape_text(evaluator->arena, &shape));
  return tensor_value(graph_broadcast(evaluator->graph, x, &shape));
}

static Value native_reshape(Evaluator *evaluator, const Value *arguments) {
  const Node *x = to_tensor(evaluator, arguments[0]);
  Value extents = to_integers(evaluator, arguments[is_none(arguments[1]) ? 2 : 1], "the new shape");
  Shape shape = {0};
  int open_axis = NO_AXIS;
  for (int axis = 0; axis < extents.count; axis++) {
    bool is_open = extents.items[axis].integer == -1;
    if (is_open && open_axis != NO_AXIS) fail(evaluator, "only one axis length can be -1");
    if (is_open) open_axis = axis;
    grow_shape(evaluator, &shape, is_open ? 1 : extents.items[axis].integer);
  }
  check_shape(evaluator, &shape);
  int64_t size = shape_size(x->shape);
  if (open_axis != NO_AXIS && size % shape_size(&shape) == 0)
    shape.extents[open_axis] = size / shape_size(&shape);
  if (shape_size(&shape) != size)
    fail(evaluator,
         "the shape %s, of %" PRId64 " elements, cannot become %s\n"
         "help: there is no batch axis, and one length may be -1",
         shape_text(evaluator->arena, x->shape), size, value_text(evaluator, extents));
  check_shape(evaluator, &shape);
  const Node *reshaped = graph_reshape(evaluator->graph, x, &shape);
  carry_logits(evaluator, x, reshaped);
  return tensor_value(reshaped);
}

static Value native_transpose(Evaluator *evaluator, const Value *arguments) {
  const Node *x = to_tensor(evaluator, arguments[0]);
  int rank = x->shape->rank;
  int order[MAX_RANK];
  for (int axis = 0; axis < rank; axis++) order[axis] = rank - 1 - axis;
  if (!is_none(arguments[1])) {
    Value axes = to_integers(evaluator, arguments[1], "an axis");
    uint64_t seen = 0;
    for (int i = 0; i < axes.count && i < MAX_RANK; i++) {
      order[i] = to_axis(evaluator, axes.items[i], x, 0);
      seen |= (uint64_t)1 << order[i];
    }
    if (axes.count != rank || seen + 1 != (uint64_t)1 << rank)
      fail(evaluator, "the axes %s must name each axis of %s once", value_text(evaluator, axes),
           describe(evaluator, arguments[0]));
  }
  return tensor_value(graph_transpose(evaluator->graph, x, order));
}

static Value native_join(Evaluator *evaluator, const Value *arguments) {
  Value list = to_list(evaluator, arguments[0], "what is joined");
  if (list.count == 0) fail(evaluator, "there is nothing to join");
  Type type = value_type(evaluator, list);
  const Node **parts = spend_memory(evaluator, list.count, sizeof *parts);
  for (int i = 0; i < list.count; i++) parts[i] = to_type(evaluator, list.items[i], type);
  int axis = to_axis(evaluator, arguments[1], parts[0], 0);
  Shape shape = *parts[0]->shape;
  int64_t extent = 0;
  for (int i = 0; i < list.count; i++) {
    shape.extents[axis] = parts[i]->shape->extents[axis];
    extent += shape.extents[axis];
    if (!shape_equal(&shape, parts[i]->shape))
      fail(
          evaluator,
          "the shapes %s and %s cannot be joined along axis %d\nhelp: all other axes must be equal",
          shape_text(evaluator->arena, parts[0]->shape),
          shape_text(evaluator->arena, parts[i]->shape), axis);
  }
  shape.extents[axis] = extent;
  check_shape(evaluator, &shape);
  return tensor_value(graph_concat(evaluator->graph, parts, list.count, axis));
}

static Value native_take(Evaluator *evaluator, const Value *arguments) {
  const Node *x = to_tensor(evaluator, arguments[0]);
  int axis = 0;
  if (is_none(arguments[2])) {
    Shape flat = {1, {shape_size(x->shape)}};
    check_shape(evaluator, &flat);
    x = graph_reshape(evaluator->graph, x, &flat);
  } else {
    axis = to_axis(evaluator, arguments[2], x, 0);
  }
  const Node *indices = to_indices(evaluator, arguments[1], x->shape->extents[axis]);
  return tensor_value(checked_gather(evaluator, x, indices, axis));
}

// (x, indices, length)
static Value native_scatter_add(Evaluator *evaluator, const Value *arguments) {
  const Node *x =
      to_type(evaluator, arguments[0], common_type(value_type(evaluator, arguments[0]), TYPE_I32));
  int64_t length = to_shape(evaluator, arguments[2]).extents[0];
  const Node *indices = to_indices(evaluator, arguments[1], length);
  if (!x->shape->rank || indices->shape->rank != 1 ||
      indices->shape->extents[0] != x->shape->extents[0])
    fail(evaluator, "%s needs one index for each row, but the indices are %s",
         describe(evaluator, arguments[0]), describe(evaluator, arguments[1]));
  Shape shape = *x->shape;
  shape.extents[0] = length;
  check_shape(evaluator, &shape);
  return tensor_value(graph_scatter(evaluator->graph, x, indices, 0, length));
}

// ---- Windows ----

// Axes [first, first + count) of a tensor, each cut into `places` windows of `sizes` elements.
typedef struct {
  int first, count;
  Value places, sizes, strides, dilations, starts;
} Windows;

static Value to_each_axis(Evaluator *evaluator, Value value, int count, const char *what) {
  Value list = to_integers(evaluator, value, what);
  if (list.count != count) fail(evaluator, "%s must have %d items", what, count);
  for (int i = 0; i < count; i++)
    if (list.items[i].integer < -INT32_MAX || list.items[i].integer > INT32_MAX)
      fail(evaluator, "%s is past the limit on an axis length, 2^31 - 1", what);
  return list;
}

// The three arguments are (strides, dilations, starts).
static void read_steps(Evaluator *evaluator, Windows *windows, const Value *arguments) {
  windows->strides = to_each_axis(evaluator, arguments[0], windows->count, "`strides`");
  windows->dilations = to_each_axis(evaluator, arguments[1], windows->count, "`dilations`");
  windows->starts = to_each_axis(evaluator, arguments[2], windows->count, "`starts`");
}

static View window_view(const Windows *windows, int rank) {
  View view = view_identity(rank + windows->count);
  for (int axis = windows->first + windows->count; axis < rank + windows->count; axis++)
    view.source_axis[axis] = axis - windows->count;
  for (int i = 0; i < windows->count; i++) {
    view.stride[windows->first + i] = windows->strides.items[i].integer;
    view.stride[windows->first + windows->count + i] = windows->dilations.items[i].integer;
    view.offset[windows->first + i] = windows->starts.items[i].integer;
  }
  return view;
}

// (x, axis, places, sizes, strides, dilations, starts, fill)
static Value native_windows(Evaluator *evaluator, const Value *arguments) {
  const Node *x = to_tensor(evaluator, arguments[0]);
  Windows windows = {.first = to_axis(evaluator, arguments[1], x, 0),
                     .places = to_integers(evaluator, arguments[2], "`places`")};
  int count = windows.count = windows.places.count;
  int rank = x->shape->rank;
  if (windows.first + count > rank || rank > MAX_USER_RANK)
    fail(evaluator, "%s has too few axes for these windows", describe(evaluator, arguments[0]));
  windows.sizes = to_each_axis(evaluator, arguments[3], count, "`sizes`");
  read_steps(evaluator, &windows, arguments + 4);

  View view = window_view(&windows, rank);
  double fill = to_number(evaluator, arguments[7], "`fill`");
  view.fill = op_evaluate(OP_CAST, x->type, &fill);
  Shape shape = {.rank = rank + count};
  for (int axis = 0; axis < shape.rank; axis++)
    shape.extents[axis] = x->shape->extents[view.source_axis[axis]];
  for (int i = 0; i < count; i++) {
    shape.extents[windows.first + i] = windows.places.items[i].integer;
    shape.extents[windows.first + count + i] = windows.sizes.items[i].integer;
  }
  check_shape(evaluator, &shape);
  return tensor_value(graph_view(evaluator->graph, x, &shape, &view));
}

// (x, axis, lengths, strides, dilations, starts)
static Value native_overlap_add(Evaluator *evaluator, const Value *arguments) {
  const Node *x = to_type(evaluator, arguments[0], TYPE_F32);
  Value lengths = to_integers(evaluator, arguments[2], "`lengths`");
  Windows windows = {.first = to_axis(evaluator, arguments[1], x, 0), .count = lengths.count};
  if (windows.first + 2 * (int64_t)windows.count > x->shape->rank)
    fail(evaluator, "%s has too few axes for these windows", describe(evaluator, arguments[0]));
  read_steps(evaluator, &windows, arguments + 3);

  Shape shape = {.rank = x->shape->rank - windows.count};
  View view = window_view(&windows, shape.rank);
  for (int axis = 0; axis < x->shape->rank; axis++)
    shape.extents[view.source_axis[axis]] = x->shape->extents[axis];
  for (int i = 0; i < windows.count; i++)
    shape.extents[windows.first + i] = lengths.items[i].integer;
  check_shape(evaluator, &shape);
  return tensor_value(graph_fold(evaluator->graph, x, &shape, &view));
}

// (x, starts, lengths, fill)
static Value native_region(Evaluator *evaluator, const Value *arguments) {
  Value filler = known_value(evaluator, arguments[3]);
  double fill = is_number(filler) ? number_of(filler) : to_number(evaluator, filler, "the fill");
  Type type = value_type(evaluator, arguments[0]);
  if (op_evaluate(OP_CAST, type, &fill) != fill) type = TYPE_F32;
  const Node *x = to_type(evaluator, arguments[0], type);
  int rank = x->shape->rank;
  Value starts = to_each_axis(evaluator, arguments[1], rank, "`starts`");
  Shape shape = to_shape(evaluator, to_each_axis(evaluator, arguments[2], rank, "`lengths`"));
  View view = view_identity(rank);
  view.fill = fill;
  for (int axis = 0; axis < rank; axis++) view.offset[axis] = starts.items[axis].integer;
  return tensor_value(graph_view(evaluator->graph, x, &shape, &view));
}

const NativeEntry arranging_natives[] = {
    {"iota", native_iota},
    {"broadcast_to", native_broadcast_to},
    {"reshape", native_reshape},
    {"transpose", native_transpose},
    {"join", native_join},
    {"take", native_take},
    {"scatter_add", native_scatter_add},
    {"windows", native_windows},
    {"overlap_add", native_overlap_add},
    {"region", native_region},
    {"scan", native_scan},
    {NULL, NULL},
};
