// Sampling of fields at given points, and Fourier transforms. The arithmetic is in defs.model.
#include "compiler/interop/onnx/operators/operators.h"

#include "compiler/interop/spelling.h"

#include <inttypes.h>

static const char *flag_text(Translator *t, const char *name, int64_t otherwise) {
  return step_integer(t, name, otherwise) ? "true" : "false";
}

// ---- Grids ----

static const Tensor *grid_sample(Translator *t) {
  const Tensor *pair[] = {step_input(t, 0), step_input(t, 1)};
  Shape field = tensor_file_shape(t, pair[0]), grid = tensor_file_shape(t, pair[1]);
  int rank = field.rank;
  if (rank < 3 || rank > 6 || grid.rank != rank || grid.extents[rank - 1] != rank - 2 ||
      grid.extents[0] != field.extents[0] || !type_is_float(pair[1]->type))
    step_refuse(t, "its grid, %s, does not fit %s", tensor_describe(t, pair[1]),
                tensor_describe(t, pair[0]));
  BatchPlace batch = tensors_share_batch(t, pair, 2);
  if (batch.axis) step_refuse_mixing(t);
  Shape shape = {2, {pair[0]->shape.extents[0], field.extents[1]}};
  for (int axis = 1; axis < rank - 1; axis++) shape_append(&shape, grid.extents[axis]);
  Axes order = axes_ending_with(axes_of_set(axes_between(0, rank)), 1U << 1);
  const char *mode = step_text(t, "mode", "linear"); // opset 16 says "bilinear" and "bicubic"
  const char *call = FORMAT(t, "grid_sample($0, $1, \"%s\", \"%s\", align_corners = %s)",
                            *mode == 'b' ? mode + 2 : mode, step_text(t, "padding_mode", "zeros"),
                            flag_text(t, "align_corners", 0));
  const Term *term =
      TERM(t, call, tensor_arranged(t, pair[0], &order), tensor_in_file_order(t, pair[1]));
  return tensor_like(t, &(Tensor){.type = pair[0]->type, .batch = batch}, &shape, term, order);
}

static const Tensor *affine_grid(Translator *t) {
  const Tensor *theta = step_input(t, 0);
  Shape size = shape_from(t, step_input_integers(t, 1, "its size"));
  int count = size.rank - 2;
  Shape own = tensor_file_shape(t, theta), wanted = {3, {size.extents[0], count, count + 1}};
  if (count < 1 || !shape_equal(&own, &wanted))
    step_refuse(t, "%s does not fit its size", tensor_describe(t, theta));
  Shape grid = shape_without(&size, 3U);
  const char *call =
      FORMAT(t, "affine_grid($0, %s, align_corners = %s)",
             list_literal(t->arena, grid.extents, count), flag_text(t, "align_corners", 0));
  shape_append(&grid, count);
  return tensor_on_last_axes(t, call, theta, 2, &grid);
}

// ---- Fourier transforms ----

// Along the axis before the last, which has the real and perhaps the imaginary parts.
static const Tensor *transformed(Translator *t, const Tensor *x, int64_t length, bool is_onesided) {
  enum { LONGEST = 46341 }; // the def multiplies two positions in an i32
  bool is_inverse = step_integer(t, "inverse", 0);
  int64_t parts = x->shape.extents[x->shape.rank - 1];
  if (parts < 1 || parts > 2 || (is_onesided && parts != 1 + is_inverse))
    step_refuse(t, "its real and imaginary parts, %s, do not fit", tensor_describe(t, x));
  if (length < 1 || length > LONGEST)
    step_refuse(t, "its length is %" PRId64 ", but must be from 1 to %d", length, LONGEST);
  Shape result = {
      2, {is_onesided && !is_inverse ? length / 2 + 1 : length, is_onesided && is_inverse ? 1 : 2}};
  const char *call =
      FORMAT(t, "fourier_transform($0, %" PRId64 "%s%s)", length,
             is_inverse ? ", inverse = true" : "", is_onesided ? ", onesided = true" : "");
  return tensor_on_last_axes(t, call, x, 2, &result);
}

static const Tensor *dft(Translator *t) {
  const Tensor *x = step_input(t, 0);
  int rank = x->shape.rank;
  int axis = step_axis(
      t, step_input_integer(t, 2, "its axis", step_integer(t, "axis", t->opset < 20 ? 1 : -2)),
      rank);
  if (axis == rank - 1) step_refuse(t, "its axis is that of the real and imaginary parts");
  bool is_onesided = step_integer(t, "onesided", 0);
  int64_t length = x->shape.extents[axis];
  if (is_onesided && step_integer(t, "inverse", 0)) length = 2 * (length - 1);
  x = transformed(t, tensor_move_axis(t, x, axis, rank - 2),
                  step_input_integer(t, 1, "its length", length), is_onesided);
  return tensor_move_axis(t, x, rank - 2, axis);
}

static const Tensor *stft(Translator *t) {
  const Tensor *x = step_input(t, 0), *window = step_input(t, 2);
  if (x->shape.rank == 2) x = tensor_with_new_axis(t, x, 2); // as PyTorch writes it
  if (x->shape.rank != 3) step_refuse(t, "its signal is %s", tensor_describe(t, x));
  int64_t total = x->shape.extents[1], hop = step_input_integer(t, 1, "its step", 0);
  int64_t length =
      step_input_integer(t, 3, "its length", window ? shape_size(&window->shape) : total);
  if (hop < 1 || length < 1 || length > total) step_refuse(t, "its frames do not fit its signal");
  Shape frames = {3, {(total - length) / hop + 1, length, x->shape.extents[2]}};
  const char *call =
      FORMAT(t, "windows($0, -2, [%" PRId64 "], [%" PRId64 "], [%" PRId64 "], [1], [0])",
             frames.extents[0], length, hop);
  x = tensor_on_last_axes(t, call, x, 2, &frames);
  if (window) x = MAP(t, "$0 * $1", x, tensor_reshape(t, window, (Shape){2, {length, 1}}));
  return transformed(t, x, length, step_integer(t, "onesided", 1));
}

const Operator onnx_signal_operators[] = {
    FLOAT_OPERATOR("GridSample", 16, 2, 2,
                   "align_corners mode=linear|nearest|cubic|bilinear|bicubic "
                   "padding_mode=zeros|border|reflection",
                   grid_sample),
    FLOAT_OPERATOR("AffineGrid", 20, 2, 2, "align_corners", affine_grid),
    FLOAT_OPERATOR("DFT", 17, 1, 3, "axis inverse onesided", dft),
    FLOAT_OPERATOR("STFT", 17, 2, 4, "onesided", stft),
    {0},
};
