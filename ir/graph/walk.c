// Visits and rebuilds graphs. Nothing here recurses, since a graph may be very deep.
#include "ir/graph/intern.h"

#include <stdlib.h>

static int compare_ids(const void *a, const void *b) {
  return (*(const Node *const *)a)->id - (*(const Node *const *)b)->id;
}

static void reach(Graph *graph, NodeList *found, const Node *node) {
  if (graph->reached.items[node->id]) return;
  graph->reached.items[node->id] = true;
  PUSH(graph->arena, *found, node);
}

NodeList graph_order(Graph *graph, const Node *const *roots, int count) {
  while (graph->reached.count < graph->node_count) PUSH(graph->arena, graph->reached, false);
  NodeList found = {0};
  for (int i = 0; i < count; i++) reach(graph, &found, roots[i]);
  for (int i = 0; i < found.count; i++) {
    const Node *node = found.items[i];
    for (int k = 0; k < node->operand_count; k++) reach(graph, &found, node->operands[k]);
  }
  for (int i = 0; i < found.count; i++) graph->reached.items[found.items[i]->id] = false;
  if (found.count)
    qsort((void *)found.items, (size_t)found.count, sizeof(const Node *), compare_ids);
  return found;
}

int order_find(const NodeList *order, const Node *node) {
  int low = 0;
  int high = order->count;
  while (low < high) {
    int middle = low + (high - low) / 2;
    if (order->items[middle]->id < node->id) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low < order->count && order->items[low] == node ? low : -1;
}

const Node *graph_elementwise_like(Graph *graph, const Node *node, const Node *const *operands) {
  const Node *const *x = operands;
  if (node->op == OP_CAST) return graph_cast(graph, x[0], node->type);
  if (node->op == OP_COPY) return graph_packed(graph, x[0], node->packing);
  if (node->op == OP_RANDOM) return graph_random(graph, x[0], node->site, node->batched);
  if (node->op == OP_WITH_DERIVATIVE) return graph_with_derivative(graph, x[0], x[1], x[2]);
  if (node->op == OP_SELECT) return graph_select(graph, x[0], x[1], x[2]);
  if (node->operand_count == 1) return graph_unary(graph, node->op, x[0]);
  return graph_binary(graph, node->op, x[0], x[1]);
}

const Node *graph_rebuild(Graph *graph, const Node *node, const Node *const *operands) {
  const Node *const *x = operands;
  bool same = true;
  for (int i = 0; i < node->operand_count; i++) {
    INVARIANT(x[i]->shape == node->operands[i]->shape);
    same &= x[i] == node->operands[i];
  }
  if (same) return node;
  const Shape *shape = node->shape;
  switch (node->op) {
    LEAF_OPS(OP_CASE) break;
    CASE_ELEMENTWISE return graph_elementwise_like(graph, node, x);
  case OP_RESHAPE: return graph_reshape(graph, x[0], shape);
  case OP_VIEW: return graph_view(graph, x[0], shape, node->view);
  case OP_FOLD: return graph_fold(graph, x[0], shape, node->view);
  case OP_CONCAT: return graph_concat(graph, x, node->operand_count, node->axis);
  case OP_MIX:
    return graph_mix(graph, x[0], node->mix.axis, (int)shape->extents[node->mix.axis],
                     node->mix.matrix, node->mix.copy);
  case OP_REDUCE: return graph_reduce(graph, x[0], node->reduce.kind, node->reduce.axes);
  case OP_CONTRACT: return graph_contract(graph, x[0], x[1], shape->rank, node->labels);
  case OP_GATHER: return graph_gather(graph, x[0], x[1], node->axis);
  case OP_SCATTER: return graph_scatter(graph, x[0], x[1], node->axis, shape->extents[node->axis]);
  case OP_BATCH_SUM: return graph_batch_sum(graph, x[0]);
  case OP_SCAN: {
    int count = scan_carry_count(node);
    return graph_scan(graph, x[0]->scan.loop, count, x, x + count, x + count + count);
  }
  case OP_SCAN_FINAL: return graph_scan_final(graph, x[0], node->scan.index);
  case OP_SCAN_STACK: return graph_scan_stack(graph, x[0], x[1]);
  }
  UNREACHABLE();
}

void graph_rewrite(Graph *graph, const Node **roots, int count, RewriteRule *rule, void *context) {
  Origin origin = graph->origin;
  NodeList order = graph_order(graph, roots, count);
  const Node **rewritten = NEW_ARRAY(graph->arena, const Node *, order.count);
  NodeList operands = {0};
  for (int i = 0; i < order.count; i++) {
    const Node *old = order.items[i];
    operands.count = 0;
    for (int k = 0; k < old->operand_count; k++) {
      PUSH(graph->arena, operands, rewritten[order_find(&order, old->operands[k])]);
    }
    graph->origin = old->origin;
    rewritten[i] = rule(graph, old, graph_rebuild(graph, old, operands.items), context);
    INVARIANT(rewritten[i]->shape == old->shape && rewritten[i]->type == old->type);
  }
  for (int i = 0; i < count; i++) roots[i] = rewritten[order_find(&order, roots[i])];
  graph->origin = origin;
}
