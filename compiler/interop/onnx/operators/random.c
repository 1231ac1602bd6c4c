// Operators that draw random numbers. The program draws its own, so a node's seed is not used.
#include "compiler/interop/onnx/operators/loops.h"

#include <inttypes.h>

const Term *drawn_term(Translator *t, const char *call, const Term *operand) {
  return script_add(&t->script, (Term){.pattern = call,
                                       .operands = &operand,
                                       .operand_count = operand != NULL,
                                       .name = FORMAT(t, "a draw"),
                                       .depth = loop_depth(t)});
}

// x with all its elements in the term, since each gets a draw. What was made from a shape has lost
// the batch, which is then the first axis of its length.
static Tensor *drawn_like(Translator *t, const Tensor *x) {
  Tensor *y = tensor_like(t, x, &x->shape, NULL, (Axes){0});
  for (int axis = 0; t->batch > 1 && !y->batch.stride && axis < y->shape.rank; axis++)
    if (y->shape.extents[axis] == t->batch)
      y->batch = (BatchPlace){axis, y->shape.extents[axis] = 1};
  AxisSet all = axes_between(0, y->shape.rank), units = shape_unit_axes(&y->shape);
  y->order = axes_without(axes_with(tensor_order(x), all), units);
  y->type = step_type(t, "dtype", x->type);
  translator_note(t, "the model draws random numbers, which come from the program's --seed and "
                     "differ from those of other runtimes");
  return y;
}

// The pattern is a library function of a shape and two numbers, which the attributes name.
static const Tensor *distributed(Translator *t) {
  Tensor listed = {.type = NUMBER_F32, .shape = shape_from(t, step_integers(t, "shape"))};
  Tensor *y = drawn_like(t, step_input(t, 0) ? step_input(t, 0) : &listed);
  if (!type_is_float(y->type)) step_refuse(t, "it draws %s", number_name(y->type));
  double first = step_number(t, "mean", step_number(t, "low", 0));
  double second = step_number(t, "scale", step_number(t, "high", 1));
  const char *call =
      FORMAT(t, "%s(%s, %s, %s)", t->step.entry->pattern, axes_lengths(t, &y->order, &y->shape),
             number_literal(t, NUMBER_F32, first), number_literal(t, NUMBER_F32, second));
  y->term = drawn_term(t, call, NULL);
  return y;
}

// As exporters write a draw of a computed shape.
static const Tensor *uniform_like_constant(Translator *t) {
  if (!step_input(t, 0)->known)
    step_refuse(
        t, "it is supported only on a constant; in PyTorch, write rand(x.shape) for rand_like(x)");
  return distributed(t);
}

static const Tensor *multinomial(Translator *t) {
  const Tensor *logits = step_input(t, 0);
  if (logits->shape.rank != 2)
    step_refuse(t, "it takes a matrix, not %s", tensor_describe(t, logits));
  Tensor *y = drawn_like(t, logits);
  y->order = axes_ending_with(tensor_order_along(t, y, 2U), 2U);
  y->type = step_type(t, "dtype", NUMBER_I32);
  y->shape.extents[1] = step_integer(t, "sample_size", 1);
  const Term *term =
      drawn_term(t, FORMAT(t, "categorical($0, %" PRId64 ")", y->shape.extents[1]),
                 tensor_arranged(t, tensor_beside_batch(t, logits, y->batch), &y->order));
  return tensor_like(t, y, &y->shape, term, y->order);
}

#define DRAW(name, inputs, attributes, function)                                                   \
  {name, 1, inputs, inputs, "dtype seed " attributes, distributed, 0, function, NULL}

const Operator onnx_random_operators[] = {
    DRAW("RandomNormal", 0, "mean scale shape", "random_normal"),
    DRAW("RandomNormalLike", 1, "mean scale", "random_normal"),
    DRAW("RandomUniform", 0, "low high shape", "random_uniform"),
    {"RandomUniformLike", 1, 1, 1, "dtype seed low high", uniform_like_constant, 0,
     "random_uniform", NULL},
    FLOAT_OPERATOR("Multinomial", 7, 1, 1, "dtype sample_size seed", multinomial),
    {0},
};
