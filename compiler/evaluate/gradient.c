// The graph merges equal values and simplifies others away, so the node of a computed `x` does not
// say which parts of `y` the user computed from it. Instead, the first time a value gets a name,
// that binding gets a number. If `grad` is later asked for it, evaluation starts again and adds a
// probe there: a leaf of its own that ends up as zero, and whose gradient is that of `x`.
#include "compiler/evaluate/gradient.h"

#include "compiler/evaluate/convert.h"
#include "ir/autodiff/gradient.h"

enum { MOST_TANGENTS = 4 };

static const Node *probe_at(Evaluator *evaluator, int binding, const Shape *shape) {
  evaluator->has_probes = true;
  return graph_variable(evaluator->graph, FIRST_PROBE + binding, TYPE_F32, shape);
}

Value note_binding(Evaluator *evaluator, Value value) {
  if (value.binding || evaluator->purpose == FOR_CONST || in_library(evaluator->frame))
    return value;
  int binding = ++evaluator->bindings;
  if (has_learnt(evaluator, LESSON_WATCH, binding, 0)) {
    const Node *x = to_type(evaluator, value, TYPE_F32);
    value = tensor_value(
        graph_binary(evaluator->graph, OP_ADD, x, probe_at(evaluator, binding, x->shape)));
  }
  value.binding = binding;
  return value;
}

static const Node *node_to_differentiate_by(Evaluator *evaluator, const Node *y, Value x) {
  if (value_type(evaluator, x) != TYPE_F32)
    fail(evaluator, "the gradient is by an f32, not by %s\nhelp: name `y = x * 1.0` first",
         describe(evaluator, x));
  const Node *node = to_tensor(evaluator, x);
  if (node->op == OP_INPUT || node->op == OP_VARIABLE) return node;
  if (!x.binding)
    fail(evaluator, "the gradient is by a value that has a name, and that `y` was computed from\n"
                    "help: for a part of x, write `grad(y, x)[0]`");
  if (!has_learnt(evaluator, LESSON_WATCH, x.binding, 0)) {
    learn(evaluator, LESSON_WATCH, x.binding, 0);
    return node; // for now
  }
  // By the probe, which all examples share, the gradient of a shared y would be their sum.
  return node->batched && !y->batched ? node : probe_at(evaluator, x.binding, node->shape);
}

Value gradient_by(Evaluator *evaluator, Value y, Value x) {
  if (x.kind == VALUE_LIST && holds_tensor(evaluator, x)) {
    Value gradients = list_create(evaluator, x.count);
    for (int i = 0; i < x.count; i++)
      list_put(evaluator, &gradients, i, gradient_by(evaluator, y, x.items[i]));
    return gradients;
  }
  const Node *number = to_type(evaluator, y, TYPE_F32);
  if (shape_size(number->shape) != 1)
    fail(evaluator, "y must be one number, but has the shape %s\nhelp: take `sum(y)`, or `y[0]`",
         shape_text(evaluator->arena, number->shape));
  number = graph_squeeze(evaluator->graph, number);
  const Node *by = node_to_differentiate_by(evaluator, number, x);
  bool is_small = shape_size(by->shape) <= MOST_TANGENTS;
  evaluator->has_small_grads |= is_small;
  const Node *gradient = is_small && evaluator->in_forward_mode
                             ? differentiate_forward(evaluator->graph, number, by)
                             : NULL;
  Origin origin = evaluator->graph->origin;
  if (!gradient) differentiate(evaluator->graph, number, &by, 1, &gradient);
  evaluator->graph->origin = origin;
  if (gradient) return tensor_value(gradient);
  if (y.binding && y.binding < x.binding && !evaluator->has_learnt)
    fail(evaluator, "y was not computed from this value, which got its name later\n"
                    "help: name it first, and compute y from that name");
  return tensor_value(graph_constant(evaluator->graph, TYPE_F32, by->shape, 0));
}
