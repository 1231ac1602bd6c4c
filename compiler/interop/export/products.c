// Contractions as MatMul, and what is done to sliding windows as Conv, ConvTranspose and pooling.
#include "compiler/interop/export/arranged.h"

#include <math.h>

enum { MOST_SPATIAL_AXES = 3 };

// ---- Contractions ----

// The labels of x times w by the part that they play. They are those of the einsum.
typedef struct {
  Dims groups;  // in both, and in the result
  Dims summed;  // in both only
  Dims rows;    // in x and the result
  Dims columns; // in w and the result
  int8_t result_axis[SPARE_LABELS];
} ProductAxes;

static Dims labelled_dims(const Shape *shape, const int8_t *labels, bool batched) {
  Dims dims = plain_dims(shape, batched);
  memcpy(dims.labels + batched, labels, (size_t)shape->rank);
  return dims;
}

static Dims shared_by(const Dims *a, const Dims *b) {
  Dims only = dims_without(a, b);
  return dims_without(a, &only);
}

static Arranged factor(const Node *node, int side, const Arranged *all) {
  return relabelled(&all[node->operands[side]->id], node->labels->operand[side]);
}

// `side` is the operand that is x. The labels keep the order in which it is held.
static ProductAxes product_of(const Node *node, int side, const Arranged *all) {
  Dims factors[2];
  for (int i = 0; i < 2; i++) {
    Arranged x = factor(node, side ^ i, all);
    Dims held = dims_of(&x);
    Dims whole = labelled_dims(node->operands[side ^ i]->shape, node->labels->operand[side ^ i],
                               has_batch(&x));
    factors[i] = dims_like(&held, &whole);
  }
  Dims result = labelled_dims(node->shape, node->labels->result, true);
  Dims both = shared_by(&factors[0], &factors[1]);
  ProductAxes product = {shared_by(&both, &result), dims_without(&both, &result),
                         dims_without(&factors[0], &both),
                         .columns = dims_without(&factors[1], &both)};
  for (int axis = 0; axis < node->shape->rank; axis++)
    product.result_axis[node->labels->result[axis]] = (int8_t)axis;
  return product;
}

static Dims joined(Dims first, const Dims *second) {
  dims_include(&first, second);
  return first;
}

static Operand *stack_of_matrices(OnnxBuilder *b, const Arranged *x, const Dims *stack,
                                  const Dims *rows, const Dims *columns) {
  Dims dims = joined(joined(*stack, rows), columns);
  Shape shape = stack->shape;
  shape_append(&shape, shape_size(&rows->shape));
  shape_append(&shape, shape_size(&columns->shape));
  return emit_reshape(b, laid_out(b, x, &dims), &shape);
}

static Arranged matmul(OnnxBuilder *b, const Node *node, int side, const Arranged *all) {
  ProductAxes product = product_of(node, side, all);
  Arranged x = factor(node, side, all), w = factor(node, !side, all);
  // MatMul repeats w along leading axes, so only the last of the rows are the matrix's.
  Dims stack = product.rows, rows = {0};
  int last = stack.shape.rank - 1;
  if (last >= 0) {
    dims_add(&rows, stack.labels[last], stack.shape.extents[last]);
    stack.shape.rank--;
  }
  dims_include(&stack, &product.groups);
  Operand *left = stack_of_matrices(b, &x, &stack, &rows, &product.summed);
  Operand *right = stack_of_matrices(b, &w, &product.groups, &product.summed, &product.columns);
  Shape shape = left->shape;
  shape.extents[shape.rank - 1] = shape_size(&product.columns.shape);
  Dims dims = stack;
  dims_add(&dims, rows.labels[0], shape_size(&rows.shape));
  dims_include(&dims, &product.columns);
  if (!product.columns.shape.rank) dims_add(&dims, NO_AXIS, 1);
  Arranged y =
      arranged_as(b, emit(b, "MatMul", b->real, &shape, OPERANDS(left, right), NULL), &dims);
  return relabelled(&y, product.result_axis);
}

// ---- Windows ----

// A view of windows, taken apart into their sliding and a view of `shape` that does all else.
typedef struct {
  Dims places, taps; // the second has an axis of extent 1 for a window of one element
  Shape lengths, strides, dilations, before, after, unread;
  View rest;
  Shape shape;
} SlidingWindows;

static void add_window(SlidingWindows *windows, const Shape *source, int place, int tap,
                       const int8_t *labels) {
  View *view = &windows->rest;
  int from = view->source_axis[place];
  int64_t extent = source->extents[from], sign = view->stride[place] < 0 ? -1 : 1;
  int64_t places = windows->shape.extents[place], stride = sign * view->stride[place];
  int64_t size = tap < 0 ? 1 : windows->shape.extents[tap];
  int64_t dilation = tap < 0 ? 1 : sign * view->stride[tap];
  int64_t start = sign > 0 ? view->offset[from] : extent - 1 - view->offset[from];
  int64_t end = start + (places - 1) * stride + (size - 1) * dilation + 1;
  int64_t first = start > 0 ? start : 0, last = end + stride > extent ? extent : end;
  dims_add(&windows->places, labels[place], places);
  dims_add(&windows->taps, tap < 0 ? NO_AXIS : labels[tap], size);
  shape_append(&windows->lengths, last - first);
  shape_append(&windows->strides, stride);
  shape_append(&windows->dilations, dilation);
  shape_append(&windows->before, first - start);
  shape_append(&windows->after, end > last ? end - last : 0);
  shape_append(&windows->unread, end < last ? last - end : 0);
  view->offset[from] = sign > 0 ? first : extent - 1 - first;
  view->stride[place] = sign;
  windows->shape.extents[place] = last - first;
  if (tap >= 0) windows->shape.extents[tap] = 1;
}

// Windows slide along each axis of the source that one of `places` follows together with one of
// `taps`. With `takes_points`, an axis that only a place follows has windows of one element, if
// ONNX has room for them all. Returns how many axes have taps, or -1 if there are too many.
static int find_windows(const View *view, const Shape *shape, const Shape *source,
                        const int8_t *labels, const Dims *places, const Dims *taps,
                        bool takes_points, SlidingWindows *windows) {
  *windows = (SlidingWindows){.rest = *view, .shape = *shape};
  Dims batch = plain_dims(&(Shape){0}, true);
  takes_points &= dims_without(places, &batch).shape.rank <= MOST_SPATIAL_AXES;
  int count = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    int from = view->source_axis[axis], other = NO_AXIS, others = 0;
    for (int k = 0; from != NO_AXIS && k < shape->rank; k++)
      if (k != axis && view->source_axis[k] == from) other = k, others++;
    bool is_place = from != NO_AXIS && dims_find(places, labels[axis]) != NO_AXIS;
    bool slides = is_place && others == 1 && dims_find(taps, labels[other]) != NO_AXIS &&
                  (view->stride[axis] < 0) == (view->stride[other] < 0);
    if (slides || (is_place && !others && takes_points))
      add_window(windows, source, axis, other, labels);
    count += slides;
  }
  return windows->places.shape.rank <= MOST_SPATIAL_AXES ? count : -1;
}

static Dims with_extents(Dims dims, const Shape *extents) {
  dims.shape = *extents;
  return dims;
}

static Shape pads_of(const SlidingWindows *windows) {
  Shape pads = windows->before;
  for (int i = 0; i < windows->after.rank; i++) shape_append(&pads, windows->after.extents[i]);
  return pads;
}

// [batch, channels, lengths...]
static Shape image_shape(int64_t batch, int64_t channels, const Shape *lengths) {
  Shape shape = {2, {batch, channels}};
  for (int axis = 0; axis < lengths->rank; axis++) shape_append(&shape, lengths->extents[axis]);
  return shape;
}

static Arranged image_arranged(OnnxBuilder *b, Operand *y, const Dims *leading,
                               const Dims *channels, const Dims *spatial) {
  Dims dims = *leading;
  if (!dims.shape.rank) dims_add(&dims, NO_AXIS, 1);
  if (!channels->shape.rank) dims_add(&dims, NO_AXIS, 1);
  dims_include(&dims, channels);
  for (int axis = 0; axis < spatial->shape.rank; axis++)
    dims_add(&dims, spatial->labels[axis], spatial->shape.extents[axis]);
  return arranged_as(b, y, &dims);
}

// Whether w has lost the axes of a kernel whose windows are single elements.
static bool is_pointwise_kernel(const Node *w) {
  return w->op == OP_RESHAPE && w->operands[0]->shape->rank > 2 &&
         w->operands[0]->shape->extents[0] == 1;
}

static Arranged convolution(OnnxBuilder *b, const Node *node, int side, const Arranged *all) {
  const Node *patches = node->operands[side];
  const Node *source = patches->op == OP_VIEW ? patches->operands[0] : patches;
  const int8_t *labels = node->labels->operand[side];
  View view = source == patches ? view_identity(source->shape->rank) : *patches->view;
  ProductAxes product = product_of(node, side, all);
  Arranged w = factor(node, !side, all);
  SlidingWindows windows;
  int count = find_windows(&view, patches->shape, source->shape, labels, &product.rows,
                           &product.summed, true, &windows);
  if (count < 0 || !windows.places.shape.rank ||
      (!count && !is_pointwise_kernel(node->operands[!side])) || has_batch(&w) || view.fill != 0 ||
      b->real != NUMBER_F32)
    return (Arranged){0};
  Arranged x = export_view(b, &all[source->id], source->shape, &windows.shape, &windows.rest);
  x = relabelled(&x, labels);
  Dims leading = dims_without(&product.rows, &windows.places);
  Dims inputs = dims_without(&product.summed, &windows.taps);
  Dims outputs = joined(product.groups, &product.columns);
  Dims spatial = with_extents(windows.places, &windows.lengths);
  Shape shape =
      image_shape(shape_size(&leading.shape), shape_size(&outputs.shape), &windows.places.shape);
  Operand *y = emit(
      b, "Conv", b->real, &shape,
      OPERANDS(merged(b, &x, (Dims[]){leading, joined(product.groups, &inputs)}, 2, &spatial),
               merged(b, &w, (Dims[]){outputs, inputs}, 2, &windows.taps)),
      ATTRIBUTES(INTEGERS("kernel_shape", windows.taps.shape), INTEGERS("strides", windows.strides),
                 INTEGERS("dilations", windows.dilations), INTEGERS("pads", pads_of(&windows)),
                 INTEGER("group", shape_size(&product.groups.shape))));
  x = image_arranged(b, y, &leading, &outputs, &windows.places);
  return relabelled(&x, product.result_axis);
}

Arranged export_contraction(OnnxBuilder *b, const Node *node, const Arranged *all) {
  Arranged y = convolution(b, node, 0, all);
  if (!y.operand) y = convolution(b, node, 1, all);
  bool swaps = !has_batch(&all[node->operands[0]->id]) && has_batch(&all[node->operands[1]->id]);
  return y.operand ? y : matmul(b, node, swaps, all);
}

static Arranged transposed_convolution(OnnxBuilder *b, const Node *fold, int side,
                                       const Arranged *all) {
  const Node *node = fold->operands[0];
  ProductAxes product = product_of(node, side, all);
  Arranged x = factor(node, side, all), w = factor(node, !side, all);
  SlidingWindows windows;
  if (find_windows(fold->view, node->shape, fold->shape, node->labels->result, &product.rows,
                   &product.columns, true, &windows) < 1 ||
      has_batch(&w))
    return (Arranged){0};
  Dims leading = dims_without(&product.rows, &windows.places);
  Dims inputs = joined(product.groups, &product.summed);
  Dims columns = dims_without(&product.columns, &windows.taps);
  Dims outputs = joined(product.groups, &columns);
  Dims spatial = with_extents(windows.places, &windows.lengths);
  Shape shape = image_shape(shape_size(&leading.shape), shape_size(&outputs.shape), &spatial.shape);
  Operand *y = emit(
      b, "ConvTranspose", b->real, &shape,
      OPERANDS(merged(b, &x, (Dims[]){leading, inputs}, 2, &windows.places),
               merged(b, &w, (Dims[]){inputs, columns}, 2, &windows.taps)),
      ATTRIBUTES(INTEGERS("kernel_shape", windows.taps.shape), INTEGERS("strides", windows.strides),
                 INTEGERS("dilations", windows.dilations), INTEGERS("pads", pads_of(&windows)),
                 INTEGERS("output_padding", windows.unread),
                 INTEGER("group", shape_size(&product.groups.shape))));
  x = image_arranged(b, y, &leading, &outputs, &spatial);
  x = relabelled(&x, product.result_axis);
  return export_fold(b, &x, &windows.shape, fold->shape, &windows.rest);
}

Arranged export_transposed_convolution(OnnxBuilder *b, const Node *fold, const Arranged *all) {
  if (fold->operands[0]->op != OP_CONTRACT || b->real != NUMBER_F32) return (Arranged){0};
  Arranged y = transposed_convolution(b, fold, 0, all);
  return y.operand ? y : transposed_convolution(b, fold, 1, all);
}

// ---- Pooling ----

// ONNX's pooling pads with what changes no result, and by less than a window. Other padding is
// left to the view.
static void pad_beforehand(SlidingWindows *windows, bool keeps_padding) {
  for (int i = 0; i < windows->places.shape.rank; i++) {
    int64_t *before = &windows->before.extents[i], *after = &windows->after.extents[i];
    int64_t size = windows->taps.shape.extents[i];
    if (keeps_padding && *before < size && *after < size) continue;
    int8_t place = windows->places.labels[i];
    windows->rest.offset[windows->rest.source_axis[place]] -= *before * windows->rest.stride[place];
    windows->shape.extents[place] = windows->lengths.extents[i] += *before + *after;
    *before = *after = 0;
  }
}

// Some releases of ONNX Runtime move a Pad of zeros into the pooling after it, which changes a
// maximum, or fails. They leave one of negative zeros alone.
static Operand *with_pad_kept(OnnxBuilder *b, Operand *x) {
  const Operand *source = x;
  while (is_made_by(source, "Transpose") || is_made_by(source, "Reshape") ||
         is_made_by(source, "Cast"))
    source = source->maker->inputs.items[0];
  if (is_made_by(source, "Pad") && source->maker->inputs.items[2] == emit_scalar(b, b->real, 0))
    source->maker->inputs.items[2] = emit_scalar(b, b->real, -0.0);
  return x;
}

// The result has the labels of the node's operand, and lacks only the windows' own axes.
Arranged export_pooling(OnnxBuilder *b, const Node *reduce, const Arranged *all, AxisSet *left) {
  const Node *patches = reduce->operands[0];
  bool sums = reduce->reduce.kind == REDUCE_SUM;
  if (patches->op != OP_VIEW || reduce->type != TYPE_F32 ||
      (sums ? b->real != NUMBER_F32 : b->keeps_nan))
    return (Arranged){0};
  const Node *source = patches->operands[0];
  Dims whole = plain_dims(patches->shape, false), reduced = {0};
  for (int axis = 0; axis < whole.shape.rank; axis++)
    if (axis_in(reduce->reduce.axes, axis)) dims_add(&reduced, axis, whole.shape.extents[axis]);
  Dims kept = dims_without(&whole, &reduced);
  SlidingWindows windows;
  if (find_windows(patches->view, patches->shape, source->shape, whole.labels, &kept, &reduced,
                   false, &windows) < 1 ||
      shape_size(&windows.dilations) > 1)
    return (Arranged){0};
  pad_beforehand(&windows, patches->view->fill == (sums ? 0 : -INFINITY));
  Arranged x = export_view(b, &all[source->id], source->shape, &windows.shape, &windows.rest);
  Dims held = dims_of(&x), batch = plain_dims(&(Shape){0}, has_batch(&x));
  Dims spatial = with_extents(windows.places, &windows.lengths), others = joined(batch, &spatial);
  Dims channels = dims_without(&held, &others);
  Shape shape =
      image_shape(shape_size(&batch.shape), shape_size(&channels.shape), &windows.places.shape);
  Operand *y =
      emit(b, sums ? "AveragePool" : "MaxPool", b->real, &shape,
           OPERANDS(with_pad_kept(b, merged(b, &x, (Dims[]){batch, channels}, 2, &spatial))),
           ATTRIBUTES(INTEGERS("kernel_shape", windows.taps.shape),
                      INTEGERS("strides", windows.strides), INTEGERS("pads", pads_of(&windows)),
                      INTEGER(sums ? "count_include_pad" : NULL, 1)));
  if (sums) y = MAP(b, "Mul", y, emit_scalar(b, b->real, (double)shape_size(&windows.taps.shape)));
  for (int i = 0; i < windows.taps.shape.rank; i++) *left &= ~(1U << windows.taps.labels[i]);
  return image_arranged(b, y, &batch, &channels, &windows.places);
}
