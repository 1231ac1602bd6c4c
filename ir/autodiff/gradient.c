// Finds the nodes that lie between the xs and y, and sweeps back over them.
#include "ir/autodiff/gradient.h"

#include "ir/autodiff/sweep.h"
#include "ir/support/invariant.h"

// The nodes that a gradient flows to from this one. They may be of any type.
static NodeList sources(const Differentiation *all, const Node *node, const Node *room[2]) {
  NodeList list = {.items = room};
  const Node *scan = facts_of(all, node)->scan;
  if (!passes_gradient(all, node)) return list;
  if (scan) {
    room[list.count++] = scan_first(scan, node->scan.index);
    room[list.count++] = scan_next(scan, node->scan.index);
  } else if (node->op == OP_SCAN_FINAL) {
    room[list.count++] = node->operands[0]->operands[node->scan.index];
  } else if (node->op == OP_SCAN_STACK) {
    room[list.count++] = node->operands[1];
  } else {
    list = (NodeList){.items = (const Node **)node->operands, .count = node->operand_count};
    list.count -= node->op == OP_WITH_DERIVATIVE;
  }
  return list;
}

static void find_scans(Differentiation *all) {
  for (int i = 0; i < all->order.count; i++) {
    const Node *node = all->order.items[i];
    if (node->op != OP_SCAN) continue;
    for (int k = 0; k < scan_carry_count(node); k++) facts_of(all, node->operands[k])->scan = node;
  }
}

static void mark_what_feeds(Differentiation *all, const Node *y) {
  NodeList stack = {0};
  PUSH(all->graph->arena, stack, y);
  while (stack.count) {
    const Node *node = stack.items[--stack.count];
    Facts *facts = facts_of(all, node);
    if (facts->feeds_y || node->type != TYPE_F32) continue;
    facts->feeds_y = true;
    const Node *room[2];
    NodeList next = sources(all, node, room);
    for (int i = 0; i < next.count; i++) PUSH(all->graph->arena, stack, next.items[i]);
  }
}

// A carry reads nodes that come after it, so one pass may not be enough.
static void mark_what_reads_goals(Differentiation *all) {
  for (bool changed = true; changed;) {
    changed = false;
    for (int i = 0; i < all->order.count; i++) {
      Facts *facts = &all->facts[i];
      if (!facts->feeds_y || facts->reads_x) continue;
      const Node *room[2];
      NodeList read = sources(all, all->order.items[i], room);
      bool reads = facts->is_goal;
      for (int k = 0; k < read.count; k++) reads |= facts_of(all, read.items[k])->reads_x;
      facts->reads_x = reads;
      changed |= reads;
    }
  }
}

// Builders merge moves (reshapes and views), so y may read x's elements without passing through x.
// Lists the moves that x is made of, and returns the node beneath them.
static const Node *beneath_moves(Graph *graph, const Node *x, NodeList *moves) {
  for (; node_is_move(x); x = x->operands[0]) {
    const Shape *source = x->operands[0]->shape;
    if (shape_size(x->shape) > shape_size(source)) break;
    if (x->op == OP_VIEW && !view_is_inside(x->view, x->shape, source)) break;
    PUSH(graph->arena, *moves, x);
  }
  return x;
}

Differentiation find_paths(Graph *graph, const Node *y, const Node *const *goals, int count) {
  INVARIANT(y->type == TYPE_F32 && shape_size(y->shape) == 1);
  Differentiation all = {
      .graph = graph, .per_example = y->batched, .order = graph_order(graph, &y, 1)};
  all.facts = NEW_ARRAY(graph->arena, Facts, all.order.count);
  for (int i = 0; i < count; i++)
    if (order_find(&all.order, goals[i]) >= 0) facts_of(&all, goals[i])->is_goal = true;
  find_scans(&all);
  mark_what_feeds(&all, y);
  mark_what_reads_goals(&all);
  return all;
}

void differentiate(Graph *graph, const Node *y, const Node *const *xs, int count,
                   const Node **gradients) {
  Origin origin = graph->origin;
  NodeList *moves = NEW_ARRAY(graph->arena, NodeList, count);
  const Node **goals = NEW_ARRAY(graph->arena, const Node *, count);
  for (int i = 0; i < count; i++) goals[i] = beneath_moves(graph, xs[i], &moves[i]);
  Differentiation all = find_paths(graph, y, goals, count);

  ReverseSweep sweep = {.all = &all, .backward = y->inside};
  sweep_take_origin(&sweep, y);
  if (wants_gradient(&sweep, y))
    sweep_contribute(&sweep, y, y, graph_constant(graph, TYPE_F32, y->shape, 1));
  sweep_run(&sweep);

  graph->origin = origin;
  for (int i = 0; i < count; i++) {
    int place = order_find(&all.order, goals[i]);
    const Node *gradient = place >= 0 ? all.facts[place].gradient : NULL;
    for (int k = moves[i].count - 1; gradient && k >= 0; k--) {
      gradient = graph_rebuild(graph, moves[i].items[k], &gradient);
    }
    gradients[i] = gradient;
  }
}
