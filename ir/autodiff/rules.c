// What each primitive gives to its operands' cotangents. g is the cotangent of its result y, and
// a and b are its operands.
#include "ir/autodiff/sweep.h"
#include "ir/support/invariant.h"

#include <math.h>

static const Node *number(Graph *graph, double value) {
  return graph_scalar(graph, TYPE_F32, value);
}

static const Node *times(Graph *graph, const Node *a, const Node *b) {
  return graph_binary(graph, OP_MULTIPLY, a, b);
}

static const Node *over(Graph *graph, const Node *a, const Node *b) {
  return graph_binary(graph, OP_DIVIDE, a, b);
}

static const Node *minus(Graph *graph, const Node *x) {
  return graph_unary(graph, OP_NEGATE, x);
}

static const Node *less(Graph *graph, const Node *a, const Node *b) {
  return graph_binary(graph, OP_LESS, a, b);
}

// g where the condition is `wanted`, and 0 elsewhere.
static const Node *where(Graph *graph, const Node *condition, bool wanted, const Node *g) {
  const Node *zero = number(graph, 0);
  return graph_select(graph, condition, wanted ? g : zero, wanted ? zero : g);
}

static const Node *power_rule(Graph *graph, const Node *y, const Node *a, const Node *b, int side) {
  const Node *zero = number(graph, 0);
  const Node *one = number(graph, 1);
  if (side == 1) {
    const Node *base = graph_select(graph, less(graph, zero, a), a, one);
    return times(graph, y, graph_unary(graph, OP_LOG, base));
  }
  const Node *lowered = graph_binary(graph, OP_POWER, a, graph_binary(graph, OP_SUBTRACT, b, one));
  return where(graph, graph_binary(graph, OP_EQUAL, b, zero), false, times(graph, b, lowered));
}

const Node *elementwise_rule(const ReverseSweep *sweep, const Node *node, int side, const Node *g) {
  Graph *graph = sweep->all->graph;
  const Node *y = forward_value(sweep, node);
  const Node *a = forward_value(sweep, node->operands[0]);
  const Node *b = forward_value(sweep, node->operands[node->operand_count - 1]);
  // Beside a constant, y tells which operand won as well as b does, and b need not be kept.
  const Node *rival = a->op == OP_CONSTANT ? y : b;
  switch (node->op) {
  case OP_COPY:
  case OP_ADD: return g;
  case OP_NEGATE: return minus(graph, g);
  case OP_SUBTRACT: return side == 0 ? g : minus(graph, g);
  case OP_MULTIPLY: return times(graph, g, side == 0 ? b : a);
  case OP_DIVIDE:
    return side == 0 ? over(graph, g, b) : minus(graph, times(graph, over(graph, g, b), y));
  case OP_MODULO:
    return side == 0
               ? g
               : minus(graph, times(graph, g, graph_unary(graph, OP_FLOOR, over(graph, a, b))));
  case OP_WITH_DERIVATIVE: return side == 0 ? g : times(graph, g, b);
  case OP_POWER: return times(graph, g, power_rule(graph, y, a, b, side));
  case OP_ABS:
    return graph_select(graph, less(graph, a, number(graph, 0)), minus(graph, g),
                        where(graph, less(graph, number(graph, 0), a), true, g));
  case OP_SQRT: return over(graph, times(graph, g, number(graph, 0.5)), y);
  case OP_EXP: return times(graph, g, y);
  case OP_EXPM1: return times(graph, g, graph_unary(graph, OP_EXP, a));
  case OP_LOG: return over(graph, g, a);
  case OP_TANH:
    return times(graph, g, graph_binary(graph, OP_SUBTRACT, number(graph, 1), times(graph, y, y)));
  case OP_LOGISTIC:
    return times(graph, g, times(graph, y, graph_binary(graph, OP_SUBTRACT, number(graph, 1), y)));
  case OP_ERF:
    return times(graph, times(graph, g, number(graph, M_2_SQRTPI)),
                 graph_unary(graph, OP_EXP, minus(graph, times(graph, a, a))));
  case OP_SIN: return times(graph, g, graph_unary(graph, OP_COS, a));
  case OP_COS: return minus(graph, times(graph, g, graph_unary(graph, OP_SIN, a)));
  case OP_MAXIMUM: return where(graph, less(graph, a, rival), side == 1, g);
  case OP_MINIMUM: return where(graph, less(graph, rival, a), side == 1, g);
  case OP_SELECT: return where(graph, a, side == 1, g);
  default: UNREACHABLE();
  }
}

// Repeats x, which has the axes of `shape` that are not in `missing`, along those that are.
static const Node *repeat(Graph *graph, const Node *x, const Shape *shape, AxisSet missing) {
  View view = view_identity(shape->rank);
  for (int axis = 0, from = 0; axis < shape->rank; axis++) {
    view.source_axis[axis] = axis_in(missing, axis) ? NO_AXIS : from++;
  }
  return graph_view(graph, x, shape, &view);
}

const Node *reduce_rule(const ReverseSweep *sweep, const Node *node, const Node *g) {
  Graph *graph = sweep->all->graph;
  const Node *x = node->operands[0];
  const Shape *shape = x->shape;
  AxisSet axes = node->reduce.axes;
  if (node->reduce.kind == REDUCE_SUM) return repeat(graph, g, shape, axes);
  const Node *wins = NULL;
  if (node->reduce.kind == REDUCE_MAX) {
    const Node *largest = repeat(graph, forward_value(sweep, node), shape, axes);
    wins = graph_binary(graph, OP_EQUAL, forward_value(sweep, x), largest);
    g = over(graph, g, graph_reduce(graph, graph_cast(graph, wins, TYPE_F32), REDUCE_SUM, axes));
  } else {
    Origin origin = graph->origin;
    graph->origin = node->origin; // found together with the maximum
    const Node *first = graph_reduce(graph, x, REDUCE_ARGMAX, axes);
    graph->origin = origin;
    Shape reduced = shape_without(shape, ~axes);
    const Node *places = repeat(graph, graph_iota(graph, &reduced), shape, ~axes);
    wins = graph_binary(graph, OP_EQUAL, places,
                        repeat(graph, forward_value(sweep, first), shape, axes));
  }
  return where(graph, wins, true, repeat(graph, g, shape, axes));
}

static const Node *mix_rule(Graph *graph, const Node *node, const Node *g) {
  int axis = node->mix.axis;
  int64_t rows = node->shape->extents[axis];
  int64_t columns = node->operands[0]->shape->extents[axis];
  double *transposed = NEW_ARRAY(graph->arena, double, rows *columns);
  for (int64_t i = 0; i < rows; i++) {
    for (int64_t j = 0; j < columns; j++)
      transposed[j * rows + i] = node->mix.matrix[i * columns + j];
  }
  return graph_mix(graph, g, axis, (int)columns, transposed, node->mix.copy);
}

// The one axis along which a view picks a run of neighbouring elements, or NO_AXIS if it does more.
// Sets `run` to its shape, with any axes of extent 1 that the view drops.
static int sliced_axis(const Node *node, Shape *run) {
  const Shape *source = node->operands[0]->shape;
  *run = (Shape){.rank = source->rank};
  for (int from = 0; from < source->rank; from++) run->extents[from] = 1;
  for (int axis = 0, last = NO_AXIS; axis < node->shape->rank; axis++) {
    if (node->shape->extents[axis] == 1) continue;
    if (node->view->source_axis[axis] <= last || node->view->stride[axis] != 1) return NO_AXIS;
    last = node->view->source_axis[axis];
    run->extents[last] = node->shape->extents[axis];
  }
  int sliced = NO_AXIS;
  for (int from = 0; from < source->rank; from++) {
    if (run->extents[from] == source->extents[from]) continue;
    if (sliced != NO_AXIS) return NO_AXIS;
    sliced = from;
  }
  return view_is_inside(node->view, node->shape, source) ? sliced : NO_AXIS;
}

static void view_rule(ReverseSweep *sweep, const Node *node, const Node *g) {
  Graph *graph = sweep->all->graph;
  const Node *x = node->operands[0];
  Shape run;
  int axis = sliced_axis(node, &run);
  if (axis == NO_AXIS) {
    sweep_contribute(sweep, node, x, graph_fold(graph, g, x->shape, node->view));
  } else {
    sweep_add_term(sweep, x,
                   (CotangentTerm){graph_reshape(graph, g, &run), axis, node->view->offset[axis]});
  }
}

static void concat_rule(ReverseSweep *sweep, const Node *node, const Node *g) {
  int64_t start = 0;
  for (int i = 0; i < node->operand_count; i++) {
    const Node *part = node->operands[i];
    int64_t extent = part->shape->extents[node->axis];
    if (wants_gradient(sweep, part)) {
      sweep_contribute(sweep, node, part,
                       graph_slice(sweep->all->graph, g, node->axis, start, extent, 1, 0));
    }
    start += extent;
  }
}

// The target and the result change places, and the stacked axes are summed.
static const Node *contract_rule(Graph *graph, const DeferredCotangent *deferred) {
  const Labels *forward = deferred->consumer->labels;
  const Node *operands[2];
  operands[deferred->side] = deferred->g;
  operands[1 - deferred->side] = deferred->other;
  Labels labels = {0};
  for (int side = 0; side < 2; side++) {
    const int8_t *own = side == deferred->side ? forward->result : forward->operand[side];
    for (int axis = 0; axis < operands[side]->shape->rank; axis++) {
      int label = axis < deferred->stacked ? MAX_LABELS - 1 - axis : own[axis - deferred->stacked];
      labels.operand[side][axis] = (int8_t)label;
    }
  }
  for (int axis = 0; axis < MAX_RANK; axis++)
    labels.result[axis] = forward->operand[deferred->side][axis];
  return graph_contract(graph, operands[0], operands[1], deferred->target->shape->rank, &labels);
}

// The stacked axes of g move to where the indices' axes are.
static const Node *gather_rule(Graph *graph, const DeferredCotangent *deferred) {
  int axis = deferred->consumer->axis;
  int order[MAX_RANK];
  for (int i = 0; i < MAX_RANK; i++) {
    order[i] = i < axis ? i + deferred->stacked : i < axis + deferred->stacked ? i - axis : i;
  }
  const Node *values = graph_transpose(graph, deferred->g, order);
  return graph_scatter(graph, values, deferred->other, axis,
                       deferred->target->shape->extents[axis]);
}

const Node *deferred_term(Graph *graph, const DeferredCotangent *deferred) {
  if (deferred->kind == DEFERRED_CONTRACT) return contract_rule(graph, deferred);
  if (deferred->kind == DEFERRED_SCATTER) return gather_rule(graph, deferred);
  return graph_reduce(graph, deferred->g, REDUCE_SUM, (1U << deferred->stacked) - 1);
}

void settle_deferred(ReverseSweep *sweep, DeferredCotangent deferred) {
  Graph *graph = sweep->all->graph;
  if (sweep_covers(sweep, deferred.target))
    sweep_contribute(sweep, deferred.consumer, deferred.target, deferred_term(graph, &deferred));
  else
    PUSH(graph->arena, sweep->deferrals, deferred);
}

static void operand_rule(ReverseSweep *sweep, const Node *node, int side, const Node *g) {
  Graph *graph = sweep->all->graph;
  const Node *x = node->operands[side];
  DeferredCotangent deferred = {
      .kind = DEFERRED_SUM, .consumer = node, .target = x, .g = g, .side = side};
  switch (node->op) {
    CASE_ELEMENTWISE deferred.g = elementwise_rule(sweep, node, side, g);
    break;
  case OP_RESHAPE: deferred.g = graph_reshape(graph, g, x->shape); break;
  case OP_FOLD: deferred.g = graph_view(graph, g, x->shape, node->view); break;
  case OP_MIX: deferred.g = mix_rule(graph, node, g); break;
  case OP_REDUCE: deferred.g = reduce_rule(sweep, node, g); break;
  case OP_SCATTER:
    deferred.g = graph_gather(graph, g, forward_value(sweep, node->operands[1]), node->axis);
    break;
  case OP_BATCH_SUM: break;
  case OP_CONTRACT:
    deferred.kind = DEFERRED_CONTRACT;
    deferred.other = forward_value(sweep, node->operands[1 - side]);
    break;
  case OP_GATHER:
    deferred.kind = sweep->scan && node_is_iteration_of(node, node->inside) ? DEFERRED_ITERATION
                                                                            : DEFERRED_SCATTER;
    deferred.other = forward_value(sweep, node->operands[1]);
    break;
  default: UNREACHABLE();
  }
  settle_deferred(sweep, deferred);
}

void apply_rule(ReverseSweep *sweep, const Node *node, const Node *g) {
  if (!passes_gradient(sweep->all, node)) return;
  if (node->op == OP_SCAN_FINAL || node->op == OP_SCAN_STACK) {
    seed_scan(sweep, node, g);
  } else if (node->op == OP_CONCAT) {
    concat_rule(sweep, node, g);
  } else {
    for (int side = 0; side < node->operand_count; side++) {
      bool is_derivative = node->op == OP_WITH_DERIVATIVE && side == 2;
      if (is_derivative || !wants_gradient(sweep, node->operands[side])) continue;
      if (node->op == OP_VIEW) {
        view_rule(sweep, node, g);
      } else {
        operand_rule(sweep, node, side, g);
      }
    }
  }
}
