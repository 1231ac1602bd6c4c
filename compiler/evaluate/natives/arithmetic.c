// Natives that compute: element by element, over axes, and at random.
#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/index_checks.h"
#include "compiler/evaluate/natives/natives.h"
#include "compiler/evaluate/operators.h"
#include "ir/graph/random.h"

#include <math.h>
#include <string.h>

enum { MAX_EINSUM_OPERANDS = 5 };

static Value map_elements(Evaluator *evaluator, Op op, Value x) {
  Type type = common_type(value_type(evaluator, x), TYPE_I32);
  if (!op_accepts(op, type)) type = TYPE_F32;
  if (!is_number(x))
    return tensor_value(graph_unary(evaluator->graph, op, to_type(evaluator, x, type)));
  if (type == TYPE_F32) return float_value(op_evaluate(op, type, (double[]){number_of(x)}));
  x = integer_value(x.integer);
  return op == OP_ABS && x.integer < 0 ? apply_unary(evaluator, TOKEN_MINUS, x) : x;
}

#define UNARY_NATIVE(function, op)                                                                 \
  static Value function(Evaluator *evaluator, const Value *arguments) {                            \
    return map_elements(evaluator, op, arguments[0]);                                              \
  }
UNARY_NATIVE(native_abs, OP_ABS)
UNARY_NATIVE(native_floor, OP_FLOOR)
UNARY_NATIVE(native_sqrt, OP_SQRT)
UNARY_NATIVE(native_exp, OP_EXP)
UNARY_NATIVE(native_expm1, OP_EXPM1)
UNARY_NATIVE(native_log, OP_LOG)
UNARY_NATIVE(native_tanh, OP_TANH)
UNARY_NATIVE(native_logistic, OP_LOGISTIC)
UNARY_NATIVE(native_erf, OP_ERF)
UNARY_NATIVE(native_sin, OP_SIN)
UNARY_NATIVE(native_cos, OP_COS)
UNARY_NATIVE(native_stop_gradient, OP_STOP_GRADIENT)

static Type pair_type(Evaluator *evaluator, const Value *pair) {
  return common_type(value_type(evaluator, pair[0]), value_type(evaluator, pair[1]));
}

static Value number_as(Value number, Type type) {
  if (type == TYPE_F32) return float_value(number_of(number));
  return type == TYPE_I32 ? integer_value(number.integer) : bool_value(number.integer);
}

static Value pick_extreme(Evaluator *evaluator, Op op, const Value *pair) {
  Type type = common_type(pair_type(evaluator, pair), TYPE_I32);
  if (is_number(pair[0]) && is_number(pair[1])) {
    bool is_less = apply_binary(evaluator, TOKEN_LESS, pair[0], pair[1]).integer;
    bool takes_second = is_less == (op == OP_MAXIMUM) || isnan(number_of(pair[1]));
    return number_as(pair[takes_second && !isnan(number_of(pair[0]))], type);
  }
  const Node *a = to_type(evaluator, pair[0], type);
  const Node *b = to_type(evaluator, pair[1], type);
  broadcast_shapes(evaluator, a->shape, b->shape, op_name(op));
  return tensor_value(graph_binary(evaluator->graph, op, a, b));
}

// The arguments are two values, or a list and none.
static Value extreme_of(Evaluator *evaluator, Op op, const Value *arguments) {
  if (!is_none(arguments[1])) return pick_extreme(evaluator, op, arguments);
  Value list = arguments[0];
  if (list.kind != VALUE_LIST || list.count == 0)
    fail(evaluator, "give two tensors, or a list of them\nhelp: `max` and `min` reduce one tensor");
  Value extreme = list.items[0];
  for (int i = 1; i < list.count; i++)
    extreme = pick_extreme(evaluator, op, (Value[]){extreme, list.items[i]});
  return extreme;
}

static Value native_maximum(Evaluator *evaluator, const Value *arguments) {
  return extreme_of(evaluator, OP_MAXIMUM, arguments);
}

static Value native_minimum(Evaluator *evaluator, const Value *arguments) {
  return extreme_of(evaluator, OP_MINIMUM, arguments);
}

static Value native_where(Evaluator *evaluator, const Value *arguments) {
  Type type = pair_type(evaluator, arguments + 1);
  if (is_number(arguments[0]) && is_number(arguments[1]) && is_number(arguments[2]))
    return number_as(arguments[number_of(arguments[0]) != 0 ? 1 : 2], type);
  const Node *condition = to_type(evaluator, arguments[0], TYPE_BOOL);
  const Node *yes = to_type(evaluator, arguments[1], type);
  const Node *no = to_type(evaluator, arguments[2], type);
  Shape shape = broadcast_shapes(evaluator, yes->shape, no->shape, "where");
  broadcast_shapes(evaluator, condition->shape, &shape, "where");
  return tensor_value(graph_select(evaluator->graph, condition, yes, no));
}

// The arguments are (y, x, derivative), of which the last two may be lists.
static Value native_with_derivative(Evaluator *evaluator, const Value *arguments) {
  if (is_number(arguments[0])) return arguments[0];
  bool is_several = arguments[1].kind == VALUE_LIST && holds_tensor(evaluator, arguments[1]);
  if (is_several && arguments[2].count != arguments[1].count)
    fail(evaluator, "give a list of %d derivatives, one for each x", arguments[1].count);
  Graph *graph = evaluator->graph;
  const Node *y = graph_unary(graph, OP_STOP_GRADIENT, to_type(evaluator, arguments[0], TYPE_F32));
  for (int i = 0; i < (is_several ? arguments[1].count : 1); i++) {
    const Node *x = to_type(evaluator, is_several ? arguments[1].items[i] : arguments[1], TYPE_F32);
    const Node *derivative =
        to_type(evaluator, is_several ? arguments[2].items[i] : arguments[2], TYPE_F32);
    Shape shape = broadcast_shapes(evaluator, y->shape, x->shape, "with_derivative");
    broadcast_shapes(evaluator, &shape, derivative->shape, "with_derivative");
    y = graph_with_derivative(graph, y, x, derivative);
  }
  return tensor_value(y);
}

// ---- Over axes ----

static AxisSet to_axes(Evaluator *evaluator, Value value, const Node *x) {
  if (is_none(value)) return (AxisSet)(((uint64_t)1 << x->shape->rank) - 1);
  Value list = to_integers(evaluator, value, "an axis");
  AxisSet axes = 0;
  for (int i = 0; i < list.count; i++) {
    int axis = to_axis(evaluator, list.items[i], x, 0);
    if (axis_in(axes, axis)) fail(evaluator, "axis %d is given twice", axis);
    axes |= 1U << axis;
  }
  return axes;
}

// The arguments are (x, axis, keepdims).
static Value reduce(Evaluator *evaluator, Reduction kind, const Value *arguments) {
  Type type = common_type(value_type(evaluator, arguments[0]), TYPE_I32);
  const Node *x = to_type(evaluator, arguments[0], type);
  AxisSet axes = to_axes(evaluator, arguments[1], x);
  const Node *reduced = graph_reduce(evaluator->graph, x, kind, axes);
  if (kind == REDUCE_SUM && type == TYPE_I32)
    require_no_wrap(
        evaluator, reduced,
        graph_reduce(evaluator->graph, graph_cast(evaluator->graph, x, TYPE_F32), kind, axes));
  if (!to_bool(evaluator, arguments[2], "`keepdims`")) return tensor_value(reduced);
  Shape shape = *x->shape;
  for (int axis = 0; axis < shape.rank; axis++)
    if (axis_in(axes, axis)) shape.extents[axis] = 1;
  return tensor_value(graph_reshape(evaluator->graph, reduced, &shape));
}

#define REDUCE_NATIVE(function, kind)                                                              \
  static Value function(Evaluator *evaluator, const Value *arguments) {                            \
    return reduce(evaluator, kind, arguments);                                                     \
  }
REDUCE_NATIVE(native_sum, REDUCE_SUM)
REDUCE_NATIVE(native_max, REDUCE_MAX)
REDUCE_NATIVE(native_first_max, REDUCE_FIRST_MAX)
REDUCE_NATIVE(native_argmax, REDUCE_ARGMAX)

static Value native_unwrapped(Evaluator *evaluator, const Value *arguments) {
  if (value_type(evaluator, arguments[0]) == TYPE_F32) return arguments[0];
  const Node *y = to_type(evaluator, arguments[0], TYPE_I32);
  const Node *estimate = to_type(evaluator, arguments[1], TYPE_F32);
  broadcast_shapes(evaluator, y->shape, estimate->shape, "unwrapped");
  require_no_wrap(evaluator, y, estimate);
  return arguments[0];
}

static Value native_einsum(Evaluator *evaluator, const Value *arguments) {
  const char *subscripts = to_string(evaluator, arguments[0], "`subscripts`");
  const Value *given = arguments + 1;
  int count = 1;
  while (count < MAX_EINSUM_OPERANDS && !is_none(given[count])) count++;
  Type type = TYPE_I32;
  for (int i = 0; i < count; i++) type = common_type(type, value_type(evaluator, given[i]));
  const Node *operands[MAX_EINSUM_OPERANDS];
  for (int i = 0; i < count; i++) operands[i] = to_type(evaluator, given[i], type);
  return tensor_value(apply_einsum(evaluator, subscripts, operands, count));
}

// ---- At random ----

// A draw is told from others by the weight or the layer that it is for, so that adding a layer
// leaves the numbers of the others as they were.
static uint32_t next_random_site(Evaluator *evaluator) {
  const char *owner = evaluator->initializing;
  SeededDraws *seeded = evaluator->frame->draws;
  if (seeded && seeded->initializing == owner) return seeded->next_site++;
  if (!owner) owner = evaluator->frame->site->label ? evaluator->frame->site->label : "";
  const char *key =
      arena_format(evaluator->arena, "%s%s?", evaluator->initializing ? "=" : "", owner);
  spend(evaluator, (int64_t)strlen(key));
  uint32_t site = 0;
  for (const char *c = key; *c; c++) site = random_mix(site + (unsigned char)*c);
  return site + (uint32_t)count_up(&evaluator->counters, key);
}

static Value native_random(Evaluator *evaluator, const Value *arguments) {
  if (evaluator->purpose == FOR_CONST)
    fail(evaluator, "a const cannot be random\nhelp: to draw numbers once and keep them, write "
                    "`state name = ...` in the model");
  Graph *graph = evaluator->graph;
  Shape shape = to_shape(evaluator, arguments[0]);
  const Node *counter = graph_iota(graph, &shape);
  uint32_t drawn = (uint32_t)shape_size(&shape);
  for (const Loop *loop = evaluator->loop; loop && !evaluator->initializing; loop = loop->parent) {
    const Node *stride = graph_scalar(graph, TYPE_I32, (int32_t)drawn);
    counter = graph_binary(graph, OP_ADD, counter,
                           graph_binary(graph, OP_MULTIPLY, graph_scan_index(graph, loop), stride));
    drawn *= (uint32_t)loop->trip_count;
  }
  bool batched = !evaluator->initializing && evaluator->purpose != FOR_OPTIMIZER &&
                 evaluator->model->module.columns.count > 0;
  // Each stage counts its steps from 0, and must not draw what the one before did.
  uint32_t stage = evaluator->initializing ? 0 : random_mix((uint32_t)evaluator->stage_number);
  return tensor_value(graph_random(graph, counter, next_random_site(evaluator) + stage, batched));
}

const NativeEntry arithmetic_natives[] = {
    {"abs", native_abs},
    {"floor", native_floor},
    {"sqrt", native_sqrt},
    {"exp", native_exp},
    {"expm1", native_expm1},
    {"log", native_log},
    {"tanh", native_tanh},
    {"logistic", native_logistic},
    {"erf", native_erf},
    {"sin", native_sin},
    {"cos", native_cos},
    {"stop_gradient", native_stop_gradient},
    {"maximum", native_maximum},
    {"minimum", native_minimum},
    {"where", native_where},
    {"with_derivative", native_with_derivative},
    {"sum", native_sum},
    {"max", native_max},
    {"first_max", native_first_max},
    {"argmax", native_argmax},
    {"unwrapped", native_unwrapped},
    {"einsum", native_einsum},
    {"random", native_random},
    {NULL, NULL},
};
