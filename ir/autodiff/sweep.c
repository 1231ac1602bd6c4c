// Visits nodes from the last to the first, and adds up the terms of their cotangents.
#include "ir/autodiff/sweep.h"

#include "ir/support/invariant.h"

#include <stdlib.h>

void sweep_take_origin(ReverseSweep *sweep, const Node *node) {
  sweep->all->graph->origin = node->origin;
  sweep->all->graph->origin.phase = PHASE_BACKWARD;
}

void sweep_visit_later(ReverseSweep *sweep, const Node *node) {
  PUSH(sweep->all->graph->arena, sweep->pending, node);
  const Node **heap = sweep->pending.items;
  int at = sweep->pending.count - 1;
  for (; at > 0 && heap[(at - 1) / 2]->id < node->id; at = (at - 1) / 2)
    heap[at] = heap[(at - 1) / 2];
  heap[at] = node;
}

static const Node *take_latest(ReverseSweep *sweep) {
  const Node **heap = sweep->pending.items;
  const Node *latest = heap[0];
  int count = --sweep->pending.count;
  int at = 0;
  for (int child = 1; child < count; at = child, child = 2 * at + 1) {
    if (child + 1 < count && heap[child + 1]->id > heap[child]->id) child++;
    if (heap[child]->id <= heap[count]->id) break;
    heap[at] = heap[child];
  }
  heap[at] = heap[count];
  return latest;
}

void sweep_add_term(ReverseSweep *sweep, const Node *target, CotangentTerm term) {
  TermList *terms = &facts_of(sweep->all, target)->terms;
  if (!terms->count) sweep_visit_later(sweep, target);
  PUSH(sweep->all->graph->arena, *terms, term);
}

// A view that is larger than its source, such as a broadcast or a set of windows. Its cotangent is
// as large, so it should be summed without ever being stored.
static bool is_spread(const ReverseSweep *sweep, const Node *node) {
  return node->op == OP_VIEW && shape_size(node->shape) > shape_size(node->operands[0]->shape) &&
         !facts_of(sweep->all, node)->is_goal;
}

void sweep_contribute(ReverseSweep *sweep, const Node *consumer, const Node *target,
                      const Node *g) {
  Graph *graph = sweep->all->graph;
  INVARIANT(g->shape == target->shape);
  if (!sweep_covers(sweep, target)) {
    settle_deferred(
        sweep,
        (DeferredCotangent){.kind = DEFERRED_SUM, .consumer = consumer, .target = target, .g = g});
    return;
  }
  bool sums_batch = consumer->batched && !target->batched && !sweep->all->per_example;
  bool is_product = (g->op == OP_RESHAPE ? g->operands[0] : g)->op == OP_CONTRACT;
  // Plans fuse a batch sum with the product or reduction right under it, and likewise a fold with
  // a product. So a fold comes before the batch sum of anything else, and before other terms.
  if (is_spread(sweep, target) && sums_batch != is_product) {
    g = graph_fold(graph, g, target->operands[0]->shape, target->view);
    target = target->operands[0];
  }
  if (sums_batch) g = graph_batch_sum(graph, g);
  sweep_add_term(sweep, target, (CotangentTerm){.value = g, .axis = NO_AXIS});
}

static int compare_terms(const void *first, const void *second) {
  const CotangentTerm *a = first;
  const CotangentTerm *b = second;
  if (a->axis != b->axis) return a->axis - b->axis;
  if (a->start != b->start) return a->start < b->start ? -1 : 1;
  return a->value->id - b->value->id;
}

static int64_t term_end(const CotangentTerm *term) {
  return term->start + term->value->shape->extents[term->axis];
}

static void push_zeros(Graph *graph, NodeList *parts, Shape shape, int axis, int64_t extent) {
  shape.extents[axis] = extent;
  if (extent > 0) PUSH(graph->arena, *parts, graph_constant(graph, TYPE_F32, &shape, 0));
}

// Slices that lie one after the other are joined, which costs far less than adding padded copies.
static const Node *join_slices(Graph *graph, const Shape *shape, const CotangentTerm *terms,
                               int count) {
  int axis = terms->axis;
  if (count == 1)
    return graph_slice(graph, terms->value, axis, -terms->start, shape->extents[axis], 1, 0);
  NodeList parts = {0};
  int64_t end = 0;
  for (int i = 0; i < count; i++) {
    push_zeros(graph, &parts, *shape, axis, terms[i].start - end);
    PUSH(graph->arena, parts, terms[i].value);
    end = term_end(&terms[i]);
  }
  push_zeros(graph, &parts, *shape, axis, shape->extents[axis] - end);
  return graph_concat(graph, parts.items, parts.count, axis);
}

static bool comes_after(const CotangentTerm *term, const CotangentTerm *previous) {
  return term->axis != NO_AXIS && term->axis == previous->axis && term->start >= term_end(previous);
}

const Node *sweep_collect(ReverseSweep *sweep, const Node *node) {
  Graph *graph = sweep->all->graph;
  TermList *list = &facts_of(sweep->all, node)->terms;
  CotangentTerm *terms = list->items;
  if (list->count > 1) qsort(terms, (size_t)list->count, sizeof *terms, compare_terms);
  const Node *sum = NULL;
  for (int first = 0, end = 1; first < list->count; first = end++) {
    while (end < list->count && comes_after(&terms[end], &terms[end - 1])) end++;
    const Node *value = terms[first].value;
    if (terms[first].axis != NO_AXIS)
      value = join_slices(graph, node->shape, &terms[first], end - first);
    sum = sum ? graph_binary(graph, OP_ADD, sum, value) : value;
  }
  list->count = 0;
  return sum;
}

void sweep_run(ReverseSweep *sweep) {
  while (sweep->pending.count) {
    const Node *node = take_latest(sweep);
    sweep_take_origin(sweep, node);
    if (node->op == OP_SCAN) {
      reverse_seeded_scan(sweep, node);
    } else if (node->op != OP_SCAN_CARRY || !sweep->scan) { // a scan collects its own carries
      const Node *g = sweep_collect(sweep, node);
      if (!sweep->scan) facts_of(sweep->all, node)->gradient = g;
      apply_rule(sweep, node, g);
    }
  }
}
