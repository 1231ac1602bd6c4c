// Operators that work along some axes.
#include "compiler/interop/onnx/operators/operators.h"

static AxisSet reduced_axes(Translator *t, const Tensor *x) {
  Shape kept;
  if (step_integer(t, "keepdims", 1) && step_is_settled(t, 1, 0, &kept))
    return shape_unit_axes(&kept) & axes_between(0, x->shape.rank);
  Integers axes = step_integers_or_input(t, "axes", 1);
  if (axes.count) return step_axis_set(t, axes, x->shape.rank);
  return step_integer(t, "noop_with_empty_axes", 0) ? 0 : axes_between(0, x->shape.rank);
}

static const Tensor *finish(Translator *t, const Tensor *y, AxisSet axes) {
  Shape whole = tensor_file_shape(t, y);
  return step_integer(t, "keepdims", 1) ? y : tensor_reshape(t, y, shape_without(&whole, axes));
}

// Exporters multiply and compare the lengths of a shape this way.
static const Tensor *fold_list(Translator *t, const Tensor *x, ElementFunction *fold) {
  const double *values = constant_values(t, x);
  double pair[] = {values[0], 0};
  for (int64_t i = 1; i < x->shape.extents[0]; i++) {
    pair[1] = values[i];
    pair[0] = fold(pair);
  }
  return tensor_with_rank(t, constant_scalar(t, x->type, pair[0]), 1);
}

static const Tensor *reduce(Translator *t, const char *function, const Tensor *x, AxisSet axes) {
  if (!axes) return x;
  ElementFunction *fold = t->step.entry->fold;
  if (fold && x->known && !tensor_is_learned(x) && x->shape.rank == 1 && x->shape.extents[0])
    return fold_list(t, x, fold);
  const Tensor *y = tensor_reduce(t, function, x, axes);
  return x->type == NUMBER_BOOL ? tensor_map(t, "$0 != 0", NULL, NUMBER_BOOL, &y, 1) : y;
}

static const Tensor *plain(Translator *t) {
  AxisSet axes = reduced_axes(t, step_input(t, 0));
  return finish(t, reduce(t, t->step.entry->pattern, step_input(t, 0), axes), axes);
}

static const Tensor *mean(Translator *t) {
  const Tensor *x = step_input(t, 0);
  AxisSet axes = reduced_axes(t, x);
  if (!t->averages_batch || !x->batch.stride || axes != 1U << x->batch.axis ||
      x->shape.extents[x->batch.axis] != 1)
    return plain(t);
  translator_note(
      t, "the model takes a mean over the batch, so its predictions depend on --batch-size");
  const Term *term = TERM(t, "batch_mean($0)", x->term);
  return finish(t, tensor_like(t, &(Tensor){.type = x->type}, &x->shape, term, x->order), axes);
}

static const Tensor *summed(Translator *t, const char *before, const char *after) {
  const Tensor *x = step_input(t, 0);
  AxisSet axes = reduced_axes(t, x);
  const Tensor *y = reduce(t, "sum", before ? MAP(t, before, x) : x, axes);
  return finish(t, after ? MAP(t, after, y) : y, axes);
}

static const Tensor *sum_of_map(Translator *t) {
  return summed(t, t->step.entry->pattern, NULL);
}

static const Tensor *euclidean_norm(Translator *t) {
  const Tensor *x = step_input(t, 0);
  AxisSet axes = reduced_axes(t, x);
  return finish(t, axes ? tensor_reduce(t, "norm", x, axes) : MAP(t, "abs($0)", x), axes);
}

static const Tensor *log_of_sum(Translator *t) {
  return summed(t, NULL, "log($0)");
}

static const Tensor *position_of_extreme(Translator *t) {
  const Tensor *x = step_input(t, 0);
  int axis = step_axis(t, step_integer(t, "axis", 0), x->shape.rank);
  bool takes_last = step_integer(t, "select_last_index", 0);
  Tensor *found = tensor_reduce(t, t->step.entry->pattern, takes_last ? tensor_flip(t, x, axis) : x,
                                1U << axis);
  found->type = NUMBER_I64;
  const Tensor *y = found;
  if (takes_last)
    y = tensor_map(t, FORMAT(t, "%d - $0", (int)x->shape.extents[axis] - 1), NULL, y->type, &y, 1);
  return finish(t, y, 1U << axis);
}

static const Tensor *top_k(Translator *t) {
  const Tensor *x = step_input(t, 0);
  int axis = step_axis(t, step_integer(t, "axis", -1), x->shape.rank);
  int64_t k = step_length(t, 1, axis, "its k");
  Axes order = axes_ending_with(tensor_order_along(t, x, 1U << axis), 1U << axis);
  Shape shape = x->shape;
  if (k > shape.extents[axis]) step_refuse(t, "its k does not fit the axis");
  if (x->known && !type_is_float(x->type) && shape.rank == 1) {
    const Tensor *best =
        tensor_part(t, sorting_order(t, x, step_integer(t, "largest", 1)), 0, 0, k);
    step_give(t, 1, best);
    return tensor_take(t, x, best, 0);
  }
  shape.extents[axis] = k;
  const char *sign = step_integer(t, "largest", 1) ? "" : "-";
  const Term *both =
      TERM(t, FORMAT(t, "top_k(%s$0, %d)", sign, (int)k), tensor_arranged(t, x, &order));
  Tensor *indices = tensor_like(t, x, &shape, TERM(t, "$0[1]", both), order);
  indices->type = NUMBER_I64;
  step_give(t, 1, indices);
  return tensor_like(t, x, &shape, TERM(t, FORMAT(t, "%s$0[0]", sign), both), order);
}

// Before opset 13, the axis stood for itself and all after it.
static const Tensor *softmax(Translator *t) {
  const Tensor *x = step_input(t, 0);
  int axis = step_axis(t, step_integer(t, "axis", t->opset < 13 ? 1 : -1), x->shape.rank);
  AxisSet axes = axes_between(axis, t->opset < 13 ? x->shape.rank : axis + 1);
  return tensor_apply_along(t, t->step.entry->pattern, "", x, axes);
}

static const Tensor *running_total(Translator *t) {
  const Tensor *x = step_input(t, 0);
  int axis =
      step_axis(t, step_input_integer(t, 1, "its axis", step_integer(t, "axis", 0)), x->shape.rank);
  bool is_reversed = step_integer(t, "reverse", 0);
  if (is_reversed) x = tensor_flip(t, x, axis);
  if (step_integer(t, "exclusive", 0)) {
    Shape first = tensor_file_shape(t, x);
    int64_t length = first.extents[axis];
    first.extents[axis] = 1;
    const Tensor *parts[] = {
        tensor_expand(t, constant_scalar(t, x->type, t->step.entry->fold == elements_multiply),
                      first),
        tensor_part(t, x, axis, 0, length - 1)};
    x = tensor_join(t, parts, 2, axis);
  }
  x = tensor_apply_along(t, t->step.entry->pattern, "", x, 1U << axis);
  return is_reversed ? tensor_flip(t, x, axis) : x;
}

static const Tensor *determinant(Translator *t) {
  const Tensor *x = step_input(t, 0);
  int rank = x->shape.rank;
  if (rank < 2 || x->shape.extents[rank - 1] != x->shape.extents[rank - 2])
    step_refuse(t, "it takes square matrices, not %s", tensor_describe(t, x));
  return tensor_on_last_axes(t, "determinant($0)", x, 2, &(Shape){0});
}

#define REDUCTION(name, translate, traits, pattern, fold)                                          \
  {name, 1, 1, 2, "axes keepdims noop_with_empty_axes", translate, traits, pattern, fold}

const Operator onnx_reducing_operators[] = {
    REDUCTION("ReduceSum", plain, MAY_WRAP, "sum", elements_add),
    REDUCTION("ReduceProd", plain, MAY_WRAP, "prod", elements_multiply),
    REDUCTION("ReduceMax", plain, 0, "max", elements_maximum),
    REDUCTION("ReduceMin", plain, 0, "min", elements_minimum),
    REDUCTION("ReduceMean", mean, TAKES_FLOATS, "mean", NULL),
    REDUCTION("ReduceLogSumExp", plain, TAKES_FLOATS, "logsumexp", NULL),
    REDUCTION("ReduceL1", sum_of_map, TAKES_FLOATS, "abs($0)", NULL),
    REDUCTION("ReduceSumSquare", sum_of_map, TAKES_FLOATS, "square($0)", NULL),
    REDUCTION("ReduceL2", euclidean_norm, TAKES_FLOATS, NULL, NULL),
    REDUCTION("ReduceLogSum", log_of_sum, TAKES_FLOATS, NULL, NULL),
    {"ArgMax", 1, 1, 1, "axis keepdims select_last_index", position_of_extreme, 0, "argmax", NULL},
    {"ArgMin", 1, 1, 1, "axis keepdims select_last_index", position_of_extreme, 0, "argmin", NULL},
    OPERATOR("TopK", 10, 2, 2, "axis largest sorted", top_k),
    {"Softmax", 1, 1, 1, "axis", softmax, TAKES_FLOATS, "softmax", NULL},
    {"LogSoftmax", 1, 1, 1, "axis", softmax, TAKES_FLOATS, "log_softmax", NULL},
    {"CumSum", 11, 2, 2, "exclusive reverse", running_total, MAY_WRAP, "cumsum", elements_add},
    {"CumProd", 26, 2, 2, "exclusive reverse", running_total, MAY_WRAP, "cumprod",
     elements_multiply},
    {"LogCumSumExp", 29, 1, 1, "axis", running_total, TAKES_FLOATS, "log_cumsum_exp", NULL},
    {"Hardmax", 13, 1, 1, "axis", softmax, TAKES_FLOATS, "hardmax", NULL},
    FLOAT_OPERATOR("Det", 11, 1, 1, "", determinant),
    {0},
};
