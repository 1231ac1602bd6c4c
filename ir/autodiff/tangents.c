// Forward mode. A node's tangent is its derivative by one element of x, or NULL if that is zero.
// Nodes are interned, so all derivatives by one x share their tangents, whatever their order.
#include "ir/autodiff/gradient.h"
#include "ir/autodiff/sweep.h"

// These have finite values with infinite slopes. There a tangent of 0 stays 0, as it does in
// reverse mode, instead of becoming NaN.
static bool can_be_vertical(const Node *node) {
  return node->op == OP_SQRT || node->op == OP_POWER || node->op == OP_WITH_DERIVATIVE;
}

// The Jacobian is diagonal, so it is its own transpose, and reverse mode's rule serves.
static const Node *elementwise_tangent(const ReverseSweep *sweep, const Node *node, int side,
                                       const Node *tangent) {
  Graph *graph = sweep->all->graph;
  const Node *term = elementwise_rule(sweep, node, side, tangent);
  if (!can_be_vertical(node) || term == tangent) return term;
  const Node *zero = graph_scalar(graph, TYPE_F32, 0);
  const Node *is_nan = graph_unary(graph, OP_NOT, graph_binary(graph, OP_EQUAL, term, term));
  const Node *is_still = graph_binary(graph, OP_EQUAL, tangent, zero);
  return graph_select(graph, graph_binary(graph, OP_AND, is_still, is_nan), zero, term);
}

static const Node *maximum_tangent(const ReverseSweep *sweep, const Node *node,
                                   const Node *tangent) {
  Graph *graph = sweep->all->graph;
  const Node *zero = graph_scalar(graph, TYPE_F32, 0);
  const Node *shares = reduce_rule(sweep, node, graph_constant(graph, TYPE_F32, node->shape, 1));
  const Node *terms = graph_select(graph, graph_binary(graph, OP_EQUAL, shares, zero), zero,
                                   graph_binary(graph, OP_MULTIPLY, shares, tangent));
  return graph_reduce(graph, terms, REDUCE_SUM, node->reduce.axes);
}

// What the tangent of one operand adds to the node's. Most operations are linear in it.
static const Node *tangent_term(const ReverseSweep *sweep, const Node *node, int side,
                                const Node *tangent) {
  Graph *graph = sweep->all->graph;
  if (op_is_elementwise(node->op)) return elementwise_tangent(sweep, node, side, tangent);
  if (node->op == OP_REDUCE && node->reduce.kind != REDUCE_SUM)
    return maximum_tangent(sweep, node, tangent);
  if (node->op == OP_VIEW) {
    View view = *node->view;
    view.fill = 0;
    return graph_view(graph, tangent, node->shape, &view);
  }
  const Node *operands[] = {node->operands[0], node->operands[node->operand_count - 1]};
  operands[side] = tangent;
  return graph_rebuild(graph, node, operands);
}

static const Node *tangent_of(const ReverseSweep *sweep, const Node *node, const Node **tangents) {
  Graph *graph = sweep->all->graph;
  NodeList parts = {0};
  const Node *sum = NULL;
  for (int side = 0; side < node->operand_count - (node->op == OP_WITH_DERIVATIVE); side++) {
    const Node *tangent = tangents[order_find(&sweep->all->order, node->operands[side])];
    if (node->op == OP_CONCAT) {
      PUSH(graph->arena, parts, or_zeros(graph, tangent, node->operands[side]));
    } else if (tangent) {
      const Node *term = tangent_term(sweep, node, side, tangent);
      sum = sum ? graph_binary(graph, OP_ADD, sum, term) : term;
    }
  }
  if (parts.count) sum = graph_concat(graph, parts.items, parts.count, node->axis);
  return sum && !node_is_constant(sum, 0) ? sum : NULL;
}

// The derivative of y, the last node of the order, by one element of x.
static const Node *push_forward(const ReverseSweep *sweep, const Node *x, int64_t element) {
  Graph *graph = sweep->all->graph;
  const NodeList *order = &sweep->all->order;
  const Node **tangents = NEW_ARRAY(graph->arena, const Node *, order->count);
  double *direction = NEW_ARRAY(graph->arena, double, shape_size(x->shape));
  direction[element] = 1;
  for (int i = 0; i < order->count; i++) {
    const Node *node = order->items[i];
    if (!wants_gradient(sweep, node)) continue;
    graph->origin = node->origin;
    tangents[i] = node == x ? graph_literal(graph, TYPE_F32, x->shape, direction)
                            : tangent_of(sweep, node, tangents);
  }
  return or_zeros(graph, tangents[order->count - 1], order->items[order->count - 1]);
}

const Node *differentiate_forward(Graph *graph, const Node *y, const Node *x) {
  Differentiation all = find_paths(graph, y, &x, 1);
  ReverseSweep sweep = {.all = &all};
  if (!y->batched || !op_is_leaf(x->op) || !wants_gradient(&sweep, y)) return NULL;
  for (int i = 0; i < all.order.count; i++) {
    const Node *node = all.order.items[i];
    if ((node->op == OP_SCAN_FINAL || node->op == OP_SCAN_STACK) && wants_gradient(&sweep, node))
      return NULL;
  }
  Origin origin = graph->origin;
  NodeList slopes = {0};
  for (int64_t element = 0; element < shape_size(x->shape); element++)
    PUSH(graph->arena, slopes,
         graph_reshape(graph, push_forward(&sweep, x, element), &(Shape){1, {1}}));
  graph->origin = origin;
  return graph_reshape(graph, graph_concat(graph, slopes.items, slopes.count, 0), x->shape);
}
