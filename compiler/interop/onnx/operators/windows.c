// Convolutions and pooling. Each leaves the channels last, where the next one wants them.
#include "compiler/interop/onnx/operators/operators.h"

#include "compiler/interop/onnx/operators/shifts.h"
#include "compiler/interop/spelling.h"
#include "ir/support/invariant.h"

#include <inttypes.h>

enum { MOST_LENGTHS = 3 };
typedef int64_t Lengths[MOST_LENGTHS];

typedef struct {
  int count;
  Lengths inputs, sizes, strides, dilations, before, after, outputs;
} Window;

Axes channels_last(Translator *t, const Tensor *x) {
  if (x->shape.rank < 2) step_refuse(t, "%s has no channels", tensor_describe(t, x));
  if (x->batch.stride && x->batch.axis != 0) step_refuse_mixing(t);
  Axes own = tensor_order(x);
  AxisSet leading = x->shape.extents[0] > 1 && axes_find(&own, 0) != NO_AXIS;
  return axes_ending_with(axes_of_set(leading | axes_between(1, x->shape.rank)), 1U << 1);
}

// ---- Reading a window ----

// Takes `count` of the attribute's numbers, from `first` on, out of `total`.
static void read_lengths(Translator *t, const char *name, int first, int total,
                         const Window *window, int64_t least, int64_t *lengths) {
  Integers given = step_integers(t, name);
  if (given.count && given.count != total) step_refuse(t, "%s needs %d numbers", name, total);
  for (int i = 0; i < window->count; i++) {
    lengths[i] = given.count ? given.items[first + i] : least;
    if (lengths[i] < least || lengths[i] > INT32_MAX / 4)
      step_refuse(t, "%s holds %" PRId64, name, lengths[i]);
  }
}

static Window read_window(Translator *t, const Tensor *x, const Tensor *kernel) {
  Window window = {.count = x->shape.rank - 2};
  int count = window.count;
  if (count < 1 || count > MOST_LENGTHS || (kernel && kernel->shape.rank != x->shape.rank))
    step_refuse(t, "it needs three to five axes, and as many in its weights");
  if (kernel && kernel->batch.stride) step_refuse_mixing(t);
  read_lengths(t, "kernel_shape", 0, count, &window, 1, window.sizes);
  read_lengths(t, "strides", 0, count, &window, 1, window.strides);
  read_lengths(t, "dilations", 0, count, &window, 1, window.dilations);
  read_lengths(t, "pads", 0, 2 * count, &window, 0, window.before);
  read_lengths(t, "pads", count, 2 * count, &window, 0, window.after);
  for (int i = 0; i < count; i++) {
    window.inputs[i] = x->shape.extents[2 + i];
    if (kernel) window.sizes[i] = kernel->shape.extents[2 + i];
    if (step_text_is(t, "auto_pad", "VALID")) window.before[i] = window.after[i] = 0;
  }
  return window;
}

static int64_t reach(const Window *window, int i) {
  return window->dilations[i] * (window->sizes[i] - 1) + 1;
}

static bool pads_itself(Translator *t) {
  return strncmp(step_text(t, "auto_pad", ""), "SAME", 4) == 0;
}

// What Keras's "same" adds in all.
static int64_t same_padding(const Window *window, int i) {
  INVARIANT(window->strides[i] > 0);
  int64_t places = quotient_up(window->inputs[i], window->strides[i]);
  int64_t total = (places - 1) * window->strides[i] + reach(window, i) - window->inputs[i];
  return total > 0 ? total : 0;
}

static void count_places(Translator *t, Window *window) {
  for (int i = 0; i < window->count; i++) {
    if (pads_itself(t)) {
      int64_t total = same_padding(window, i);
      window->before[i] = (total + step_text_is(t, "auto_pad", "SAME_LOWER")) / 2;
      window->after[i] = total - window->before[i];
    }
    int64_t stride = window->strides[i], end = window->before[i] + window->inputs[i];
    int64_t room = end + window->after[i] - reach(window, i);
    bool rounds_up = step_integer(t, "ceil_mode", 0) && room > -stride && !pads_itself(t);
    if (room < 0 && !rounds_up) step_refuse(t, "its window is larger than its input");
    INVARIANT(stride > 0);
    window->outputs[i] = (room + (rounds_up ? stride - 1 : 0)) / stride + 1;
    if (rounds_up && (window->outputs[i] - 1) * stride >= end) window->outputs[i]--;
  }
}

// The padding after an axis that gives just its outputs, and no more.
static int64_t needed_after(const Window *window, int i) {
  int64_t end = (window->outputs[i] - 1) * window->strides[i] + reach(window, i);
  return end - window->before[i] - window->inputs[i];
}

static bool is_valid(const Window *window) {
  for (int i = 0; i < window->count; i++)
    if (window->before[i] || needed_after(window, i) > 0) return false;
  return true;
}

static bool is_same(const Window *window) {
  for (int i = 0; i < window->count; i++)
    if (window->before[i] != same_padding(window, i) / 2 ||
        window->outputs[i] != quotient_up(window->inputs[i], window->strides[i]))
      return false;
  return true;
}

// ---- Writing one ----

static bool are_all(const Window *window, const int64_t *lengths, int64_t value) {
  for (int i = 0; i < window->count; i++)
    if (lengths[i] != value) return false;
  return true;
}

static const char *lengths_text(Translator *t, const Window *window, const int64_t *lengths) {
  if (are_all(window, lengths, lengths[0])) return FORMAT(t, "%" PRId64, lengths[0]);
  return list_literal(t->arena, lengths, window->count);
}

// ", name = ...", or nothing for the default of 1.
static const char *argument(Translator *t, const char *name, const Window *window,
                            const int64_t *lengths) {
  if (are_all(window, lengths, 1)) return "";
  return FORMAT(t, ", %s = %s", name, lengths_text(t, window, lengths));
}

static const char *groups_argument(Translator *t, int64_t groups) {
  return groups == 1 ? "" : FORMAT(t, ", groups = %" PRId64, groups);
}

static const char *padding_text(Translator *t, const Window *window) {
  Text text = {.arena = t->arena};
  for (int i = 0; i < window->count; i++) {
    int64_t needed = needed_after(window, i), after = window->after[i];
    if (after < needed || after >= needed + window->strides[i]) after = needed;
    text_add(&text, "%s[%" PRId64 ", %" PRId64 "]", i ? ", " : "", window->before[i], after);
  }
  return FORMAT(t, "[%s]", text.bytes);
}

// Pads x with zeros, and the window then needs no more of them.
static const Term *zero_padded(Translator *t, const Term *x, Window *window) {
  int64_t width = window->before[0];
  bool is_even = are_all(window, window->before, width) && are_all(window, window->after, width);
  if (is_even && width == 0) return x;
  Text pairs = {.arena = t->arena};
  for (int i = 0; i < window->count; i++) {
    text_add(&pairs, "%s[%" PRId64 ", %" PRId64 "]", i ? ", " : "", window->before[i],
             window->after[i]);
    window->inputs[i] += window->before[i] + window->after[i];
    window->before[i] = window->after[i] = 0;
  }
  const char *widths = is_even              ? FORMAT(t, "%" PRId64, width)
                       : window->count == 1 ? pairs.bytes
                                            : FORMAT(t, "[%s]", pairs.bytes);
  return TERM(t, FORMAT(t, "zero_padding%dd($0, %s)", window->count, widths), x);
}

static const Term *window_input(Translator *t) {
  Axes order = channels_last(t, step_input(t, 0));
  return tensor_arranged(t, step_input(t, 0), &order);
}

static const Tensor *window_result(Translator *t, const Window *window, int64_t channels,
                                   const Term *term) {
  const Tensor *x = step_input(t, 0);
  Shape shape = {2, {x->shape.extents[0], channels}};
  for (int i = 0; i < window->count; i++) shape_append(&shape, window->outputs[i]);
  return tensor_like(t, x, &shape, term, channels_last(t, x));
}

// ---- Convolutions ----

// [a, b, size...] as Keras's [size..., b, a].
static const Tensor *keras_kernel(Translator *t, const Tensor *kernel) {
  Axes axes = axes_of_set(axes_between(2, kernel->shape.rank));
  axes.items[axes.count++] = 1;
  axes.items[axes.count++] = 0;
  return tensor_permute(t, kernel, axes);
}

static const Tensor *checked_bias(Translator *t, int64_t filters) {
  const Tensor *bias = step_input(t, 2);
  if (bias && (bias->shape.rank != 1 || tensor_file_shape(t, bias).extents[0] != filters))
    step_refuse(t, "its bias is %s, for %" PRId64 " filters", tensor_describe(t, bias), filters);
  return bias && !tensor_is_learned(bias) && constant_is_all(bias, 0) ? NULL : bias;
}

static bool has_fixed_weights(const Translator *t) {
  return step_input(t, 1)->known && (!step_input(t, 2) || step_input(t, 2)->known);
}

// For a function that is handed its kernel.
static const Tensor *with_given_weights(Translator *t, const Window *window, const char *call,
                                        const Term *x, int64_t filters) {
  const Tensor *kernel = keras_kernel(t, step_input(t, 1)), *bias = checked_bias(t, filters);
  const Tensor *y =
      window_result(t, window, filters, TERM(t, call, x, tensor_in_file_order(t, kernel)));
  return bias ? MAP(t, "$0 + $1", y, tensor_along(t, bias, 1, y->shape.rank)) : y;
}

// `steps` holds the arguments that say how the window moves.
static const Term *convolution_layer(Translator *t, const Window *window, const Term *x,
                                     const char *steps, int64_t groups) {
  const Tensor *kernel = keras_kernel(t, step_input(t, 1));
  Shape shape = kernel->shape;
  int64_t filters = shape.extents[shape.rank - 1];
  const Tensor *bias = checked_bias(t, filters);
  const char *size = lengths_text(t, window, window->sizes);
  const char *call = FORMAT(t, "conv%dd($0, %" PRId64 ", %s%s%s", window->count, filters, size,
                            steps, groups_argument(t, groups));
  if (groups > 1 && groups == step_input(t, 0)->shape.extents[1] && groups == filters) {
    call = FORMAT(t, "depthwise_conv%dd($0, %s%s", window->count, size, steps);
    shape.extents[shape.rank - 2] = filters;
    shape.extents[shape.rank - 1] = 1;
  }
  LayerWeight weights[] = {{"kernel", tensor_reshape(t, kernel, shape)}, {"bias", bias}, {0}};
  return layer_term(t, TERM(t, FORMAT(t, "%s%s)", call, bias ? "" : ", use_bias = false"), x),
                    weights);
}

static const Tensor *convolution(Translator *t) {
  const Tensor *x = step_input(t, 0), *kernel = step_input(t, 1);
  Window window = read_window(t, x, kernel);
  count_places(t, &window);
  const Term *input = window_input(t);
  int64_t groups = step_integer(t, "group", 1), filters = kernel->shape.extents[0];
  if (groups < 1 || groups > filters || filters % groups != 0 ||
      kernel->shape.extents[1] * groups != x->shape.extents[1])
    step_refuse(t, "its weights, %s, do not fit %s", tensor_describe(t, kernel),
                tensor_describe(t, x));
  bool pads_same = !is_valid(&window) && is_same(&window);
  if (!pads_same) input = zero_padded(t, input, &window);
  const char *steps = FORMAT(t, "%s%s%s", argument(t, "strides", &window, window.strides),
                             pads_same ? ", padding = \"same\"" : "",
                             argument(t, "dilation_rate", &window, window.dilations));
  if (!has_fixed_weights(t))
    return with_given_weights(t, &window, FORMAT(t, "conv($0, $1%s)", steps), input, filters);
  return window_result(t, &window, filters, convolution_layer(t, &window, input, steps, groups));
}

// Here the padding is what is cut from the full result.
static void count_transposed_places(Translator *t, Window *window) {
  Lengths added = {0};
  read_lengths(t, "output_padding", 0, window->count, window, 0, added);
  bool is_given = step_integers(t, "output_shape").count;
  read_lengths(t, "output_shape", 0, window->count, window, 1, window->outputs);
  for (int i = 0; i < window->count; i++) {
    int64_t full = (window->inputs[i] - 1) * window->strides[i] + reach(window, i) + added[i];
    if (!is_given)
      window->outputs[i] = pads_itself(t) ? window->inputs[i] * window->strides[i]
                                          : full - window->before[i] - window->after[i];
    int64_t cut = full > window->outputs[i] ? full - window->outputs[i] : 0;
    if (is_given || pads_itself(t))
      window->before[i] = (cut + !step_text_is(t, "auto_pad", "SAME_UPPER")) / 2;
  }
}

static int64_t overlap(const Window *window, int i) {
  return window->sizes[i] > window->strides[i] ? window->sizes[i] - window->strides[i] : 0;
}

// The library's layer, if what it gives with "same" or "valid" holds the elements wanted, or NULL.
static const Tensor *transposed_layer(Translator *t, Window window, int64_t filters) {
  bool pads_same = true;
  for (int i = 0; i < window.count; i++)
    pads_same &= window.before[i] == overlap(&window, i) / 2 &&
                 window.outputs[i] == window.inputs[i] * window.strides[i];
  AxisRange kept[MAX_RANK] = {0};
  for (int i = 0; !pads_same && i < window.count; i++) {
    kept[2 + i] = (AxisRange){window.before[i], window.outputs[i], 1};
    window.outputs[i] = window.inputs[i] * window.strides[i] + overlap(&window, i);
    if (window.before[i] + kept[2 + i].count > window.outputs[i] || kept[2 + i].count < 1)
      return NULL;
  }
  const Tensor *bias = checked_bias(t, filters);
  const char *call = FORMAT(
      t, "conv%dd_transpose($0, %" PRId64 ", %s%s%s%s)", window.count, filters,
      lengths_text(t, &window, window.sizes), argument(t, "strides", &window, window.strides),
      pads_same ? ", padding = \"same\"" : "", bias ? "" : ", use_bias = false");
  LayerWeight weights[] = {{"kernel", keras_kernel(t, step_input(t, 1))}, {"bias", bias}, {0}};
  const Term *term = layer_term(t, TERM(t, call, window_input(t)), weights);
  return tensor_slice(t, window_result(t, &window, filters, term), kept);
}

static const Tensor *transposed_convolution(Translator *t) {
  const Tensor *x = step_input(t, 0), *kernel = step_input(t, 1);
  Window window = read_window(t, x, kernel);
  count_transposed_places(t, &window);
  channels_last(t, x);
  int64_t groups = step_integer(t, "group", 1), channels = x->shape.extents[1];
  if (groups < 1 || groups > channels || channels % groups != 0 ||
      kernel->shape.extents[0] != channels)
    step_refuse(t, "its weights, %s, do not fit %s", tensor_describe(t, kernel),
                tensor_describe(t, x));
  int64_t filters = kernel->shape.extents[1] * groups;
  bool is_plain = has_fixed_weights(t) && groups == 1 && are_all(&window, window.dilations, 1);
  const Tensor *y = is_plain ? transposed_layer(t, window, filters) : NULL;
  if (y) return y;
  const char *call = FORMAT(
      t, "convolve_transposed($0, $1, strides = %s, starts = %s, lengths = %s%s%s)",
      lengths_text(t, &window, window.strides), list_literal(t->arena, window.before, window.count),
      list_literal(t->arena, window.outputs, window.count),
      argument(t, "dilation_rate", &window, window.dilations), groups_argument(t, groups));
  return with_given_weights(t, &window, call, window_input(t), filters);
}

// ---- Pooling ----

// The arguments that the defs for pooling take after their input.
static const char *pooling_arguments(Translator *t, const Window *window) {
  return FORMAT(t, "%s, strides = %s, padding = %s%s", lengths_text(t, window, window->sizes),
                lengths_text(t, window, window->strides), padding_text(t, window),
                argument(t, "dilation_rate", window, window->dilations));
}

static Window pooling_window(Translator *t) {
  if (!step_attribute(t, "kernel_shape")) step_refuse(t, "it has no kernel_shape");
  Window window = read_window(t, step_input(t, 0), NULL);
  count_places(t, &window);
  return window;
}

static const Tensor *pooled_by_def(Translator *t, const Window *window, const char *function,
                                   const char *more) {
  const char *call = FORMAT(t, "%s($0, %s%s)", function, pooling_arguments(t, window), more);
  return window_result(t, window, step_input(t, 0)->shape.extents[1],
                       TERM(t, call, window_input(t)));
}

// They count through the whole input, with its batch and its channels.
static const Tensor *places_of_maxima(Translator *t, const Window *window) {
  if (step_integer(t, "storage_order", 0)) step_refuse(t, "its indices count by columns");
  Tensor *places = tensor_copy(t, pooled_by_def(t, window, "places_of_maxima", ""));
  places->type = NUMBER_I64;
  Shape whole = tensor_file_shape(t, step_input(t, 0)), planes = whole;
  for (int axis = 2; axis < planes.rank; axis++) planes.extents[axis] = 1;
  const Tensor *factors[] = {
      tensor_reshape(t, positions_along(t, shape_size(&planes), 0, 1), planes),
      constant_scalar(t, NUMBER_I64, (double)shape_span(&whole, 2, whole.rank))};
  return tensor_shifted(t, places, constant_map(t, elements_multiply, NUMBER_I64, factors, 2));
}

static const Tensor *pooling(Translator *t) {
  Window window = pooling_window(t);
  const char *kind = t->step.entry->pattern;
  if (step_output_is_read(t, 1) && strcmp(kind, "max") == 0)
    step_give(t, 1, places_of_maxima(t, &window));
  const Term *x = window_input(t);
  if (step_integer(t, "count_include_pad", 0)) x = zero_padded(t, x, &window);
  const char *call = FORMAT(t, "padded_%s_pooling($0, %s)", kind, pooling_arguments(t, &window));
  if (are_all(&window, window.dilations, 1) && (is_valid(&window) || is_same(&window))) {
    bool tiles = memcmp(window.sizes, window.strides, sizeof(Lengths)) == 0;
    call = FORMAT(
        t, "%s_pooling%dd($0, %s%s%s)", kind, window.count, lengths_text(t, &window, window.sizes),
        tiles ? "" : FORMAT(t, ", strides = %s", lengths_text(t, &window, window.strides)),
        is_valid(&window) ? "" : ", padding = \"same\"");
  }
  return window_result(t, &window, step_input(t, 0)->shape.extents[1], TERM(t, call, x));
}

static const char *norm_order(Translator *t) {
  int64_t order = step_integer(t, "p", 2);
  if (order < 1 || order > INT16_MAX) step_refuse(t, "p is %" PRId64, order);
  return FORMAT(t, ", order = %" PRId64, order);
}

static const Tensor *norm_pooling(Translator *t) {
  Window window = pooling_window(t);
  return pooled_by_def(t, &window, "norm_pooling", norm_order(t));
}

static const Tensor *global_norm_pooling(Translator *t) {
  Window window = read_window(t, step_input(t, 0), NULL);
  memcpy(window.sizes, window.inputs, sizeof(Lengths));
  count_places(t, &window);
  return pooled_by_def(t, &window, "norm_pooling", norm_order(t));
}

static const Tensor *global_pooling(Translator *t) {
  const Tensor *x = step_input(t, 0);
  Window window = read_window(t, step_input(t, 0), NULL);
  const char *call = FORMAT(t, "global_%s_pooling%dd($0)", t->step.entry->pattern, window.count);
  Axes order = axes_without(channels_last(t, x), axes_between(2, x->shape.rank));
  Shape shape = x->shape;
  for (int axis = 2; axis < shape.rank; axis++) shape.extents[axis] = 1;
  return tensor_like(t, x, &shape, TERM(t, call, window_input(t)), order);
}

// ---- Patches ----

// [batch, channels * elements of a patch, places] is added up into an image.
static const Tensor *fold_patches(Translator *t) {
  Shape image = shape_from(t, step_input_integers(t, 1, "its image's shape"));
  Shape patch = shape_from(t, step_input_integers(t, 2, "its patches' shape"));
  Tensor source = {.shape = {2, {1, 1}}}, kernel = source;
  for (int i = 0; i < image.rank; i++) shape_append(&source.shape, image.extents[i]);
  for (int i = 0; i < patch.rank; i++) shape_append(&kernel.shape, patch.extents[i]);
  shape_check(t, &source.shape);
  shape_check(t, &kernel.shape);
  Window window = read_window(t, &source, &kernel);
  count_places(t, &window);
  const Tensor *x = step_input(t, 0);
  Shape whole = tensor_file_shape(t, x), split = {1, {whole.extents[0]}};
  if (whole.rank != 3 || !shape_size(&patch))
    step_refuse(t, "its patches, %s, do not fit", tensor_describe(t, x));
  int64_t taps = shape_size(&patch), channels = whole.extents[1] / taps, starts[MOST_LENGTHS];
  x = tensor_move_axis(
      t, tensor_reshape(t, x, (Shape){4, {whole.extents[0], channels, taps, whole.extents[2]}}), 2,
      3);
  shape_append(&split, channels);
  for (int i = 0; i < window.count; i++) shape_append(&split, window.outputs[i]);
  for (int i = 0; i < window.count; i++) shape_append(&split, window.sizes[i]);
  for (int i = 0; i < window.count; i++) starts[i] = -window.before[i];
  const char *call = FORMAT(t, "overlap_add($0, %d, %s, %s, %s, %s)", -2 * window.count,
                            list_literal(t->arena, window.inputs, window.count),
                            list_literal(t->arena, window.strides, window.count),
                            list_literal(t->arena, window.dilations, window.count),
                            list_literal(t->arena, starts, window.count));
  return tensor_on_last_axes(t, call, tensor_reshape(t, x, split), 2 * window.count, &image);
}

#define WINDOW "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides "

const Operator onnx_window_operators[] = {
    FLOAT_OPERATOR("Conv", 1, 2, 3, WINDOW "group", convolution),
    FLOAT_OPERATOR("ConvTranspose", 1, 2, 3, WINDOW "group output_padding output_shape",
                   transposed_convolution),
    {"MaxPool", 1, 1, 1, WINDOW "ceil_mode storage_order", pooling, TAKES_FLOATS, "max", NULL},
    {"AveragePool", 1, 1, 1, WINDOW "ceil_mode count_include_pad", pooling, TAKES_FLOATS, "average",
     NULL},
    FLOAT_OPERATOR("LpPool", 2, 1, 1, WINDOW "ceil_mode p", norm_pooling),
    FLOAT_OPERATOR("GlobalLpPool", 2, 1, 1, "p", global_norm_pooling),
    FLOAT_OPERATOR("Col2Im", 18, 3, 3, "dilations pads strides", fold_patches),
    {"GlobalMaxPool", 1, 1, 1, "", global_pooling, TAKES_FLOATS, "max", NULL},
    {"GlobalAveragePool", 1, 1, 1, "", global_pooling, TAKES_FLOATS, "average", NULL},
    {0},
};
