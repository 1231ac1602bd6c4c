// Backpropagation through time. The gradient of a scan is a scan over the same positions in
// reverse. It carries the cotangents of the carries, and reads the forward values from stacks.
//
// A long scan may instead stack only its carries (gradient checkpointing). The backward scan then
// computes the body again, and adds up the weights' gradients as it goes.
#include "ir/autodiff/sweep.h"

static const Node *at_position(const ReverseSweep *sweep, const Node *stack) {
  Graph *graph = sweep->all->graph;
  return graph_gather(graph, stack, graph_scan_index(graph, sweep->backward), 0);
}

enum { LONGEST_RECOMPUTED = 12 };

// True for elementwise work on just one value that changes from iteration to iteration.
static bool follows_one_value(const ReverseSweep *own, const Node *node) {
  int varying = 0;
  for (int i = 0; i < node->operand_count; i++) varying += sweep_covers(own, node->operands[i]);
  return op_is_elementwise(node->op) && varying == 1;
}

// The derivatives of these two follow from their results, so the result is stacked and not the
// operand.
static bool is_squashing(const Node *node) {
  return node->op == OP_TANH || node->op == OP_LOGISTIC;
}

static const Node *recall(const ReverseSweep *sweep, const Node *node, int depth);

static const Node *recompute(const ReverseSweep *sweep, const Node *node, int depth) {
  Graph *graph = sweep->all->graph;
  const Node **operands = NEW_ARRAY(graph->arena, const Node *, node->operand_count);
  for (int i = 0; i < node->operand_count; i++)
    operands[i] = recall(sweep, node->operands[i], depth + 1);
  return graph_rebuild(graph, node, operands);
}

// A forward value inside a backward loop, either read from a stack or recomputed. Views are
// recomputed, since windows are many times the size of their source. So are short elementwise
// functions of one value, which costs less than storing every intermediate.
static const Node *recall(const ReverseSweep *sweep, const Node *node, int depth) {
  const ReverseSweep *own = sweep;
  while (!sweep_covers(own, node)) own = own->outer;
  if (!own->scan) return node;
  Graph *graph = sweep->all->graph;
  if (node->op == OP_SCAN_INDEX) return graph_scan_index(graph, own->backward);
  if (own->recomputed && node->operand_count && node->operands[0]->op != OP_SCAN) {
    if (!table_find(own->recomputed, &node->id, sizeof node->id)) {
      const Node *again = recompute(own, node, 0);
      *table_place(own->recomputed, &node->id, sizeof node->id) = (void *)again;
    }
    return table_find(own->recomputed, &node->id, sizeof node->id);
  }
  if (node_is_move(node)
          ? depth < LONGEST_RECOMPUTED + MAX_MOVES_SEEN_THROUGH
          : depth < LONGEST_RECOMPUTED && follows_one_value(own, node) && !is_squashing(node))
    return recompute(sweep, node, depth);
  Origin origin = graph->origin;
  graph->origin = node->origin;
  const Node *stack = graph_scan_stack(graph, own->scan, node);
  graph->origin = origin;
  return at_position(own, forward_value(own->outer, stack));
}

const Node *forward_value(const ReverseSweep *sweep, const Node *node) {
  return recall(sweep, node, 0);
}

// The same move for each row of a stack.
static const Node *move_stack(Graph *graph, const Node *move, const Node *stack) {
  Shape shape = {1, {stack->shape->extents[0]}};
  for (int axis = 0; axis < move->shape->rank; axis++)
    shape_append(&shape, move->shape->extents[axis]);
  if (move->op == OP_RESHAPE) return graph_reshape(graph, stack, &shape);
  View view = view_identity(1);
  view.fill = move->view->fill;
  for (int axis = 0; axis + 1 < MAX_RANK; axis++) {
    int from = move->view->source_axis[axis];
    view.source_axis[axis + 1] = from == NO_AXIS ? NO_AXIS : from + 1;
    view.stride[axis + 1] = move->view->stride[axis];
    view.offset[axis + 1] = move->view->offset[axis];
  }
  return graph_view(graph, stack, &shape, &view);
}

static const Node *stack_beneath_moves(Graph *graph, const Node *scan, const Node *value,
                                       int moves) {
  if (!node_is_move(value) || moves == 0) return graph_scan_stack(graph, scan, value);
  return move_stack(graph, value, stack_beneath_moves(graph, scan, value->operands[0], moves - 1));
}

static void defer_further(ReverseSweep *outer, const Node *backward, DeferredCotangent deferred) {
  Graph *graph = outer->all->graph;
  sweep_take_origin(outer, deferred.consumer);
  deferred.g = stack_beneath_moves(graph, backward, deferred.g, MAX_MOVES_SEEN_THROUGH);
  if (deferred.kind == DEFERRED_ITERATION) {
    sweep_contribute(outer, deferred.consumer, deferred.target, deferred.g);
    return;
  }
  if (deferred.other)
    deferred.other = stack_beneath_moves(graph, backward, deferred.other, MAX_MOVES_SEEN_THROUGH);
  deferred.stacked++;
  settle_deferred(outer, deferred);
}

// The backward scan's carries, beside the forward ones whose cotangents they are.
typedef struct {
  NodeList forward, leaves, first, next;
} Carries;

static void open_carry(ReverseSweep *body, Carries *carries, const Node *carry,
                       const SeedList *seeds) {
  Graph *graph = body->all->graph;
  const Node *first = NULL;
  for (int i = 0; i < seeds->count; i++) {
    const Node *node = seeds->items[i].node;
    if (node->op == OP_SCAN_FINAL && node->scan.index == carry->scan.index)
      first = seeds->items[i].g;
  }
  bool batched = carry->batched || body->all->per_example;
  const Node *leaf = graph_scan_carry(graph, body->backward, carries->leaves.count, TYPE_F32,
                                      carry->shape, batched);
  PUSH(graph->arena, carries->forward, carry);
  PUSH(graph->arena, carries->leaves, leaf);
  PUSH(graph->arena, carries->first, or_zeros(graph, first, carry));
  const Node *next = scan_next(body->scan, carry->scan.index);
  if (wants_gradient(body, next)) sweep_contribute(body, carry, next, leaf);
}

// Whether the stacks would take about a gigabyte for each example, far more than the carries do.
static bool is_worth_recomputing(const Differentiation *all, const Node *scan) {
  const double many_elements = 1 << 26; // in the results of products; a few times that is stacked
  const Loop *loop = scan->scan.loop;
  double products = 0, carries = 0;
  for (int i = 0; i < all->order.count && loop->recomputation == RECOMPUTE_IF_LARGE; i++) {
    const Node *node = all->order.items[i];
    if (node->inside != loop || !node->batched) continue;
    if (node->op == OP_CONTRACT) products += (double)shape_size(node->shape);
    if (node->op == OP_SCAN_CARRY) carries += (double)shape_size(node->shape);
  }
  return loop->recomputation == RECOMPUTE_ALWAYS ||
         (products * (double)loop->trip_count >= many_elements && products >= 2 * carries);
}

static bool is_summed_at_once(const ReverseSweep *body, const DeferredCotangent *deferred) {
  return body->recomputed && deferred->kind != DEFERRED_ITERATION;
}

static void add_running_sum(ReverseSweep *body, Carries *carries,
                            const DeferredCotangent *deferred) {
  Graph *graph = body->all->graph;
  sweep_take_origin(body, deferred->consumer);
  const Node *term = deferred_term(graph, deferred);
  if (deferred->consumer->batched && !deferred->target->batched && !body->all->per_example)
    term = graph_batch_sum(graph, term);
  const Node *sum = graph_scan_carry(graph, body->backward, carries->leaves.count, TYPE_F32,
                                     term->shape, term->batched);
  PUSH(graph->arena, carries->leaves, sum);
  PUSH(graph->arena, carries->first, or_zeros(graph, NULL, sum));
  PUSH(graph->arena, carries->next, graph_binary(graph, OP_ADD, sum, term));
}

static void reverse_scan(ReverseSweep *outer, const Node *scan, const SeedList *seeds) {
  Graph *graph = outer->all->graph;
  const Loop *loop = scan->scan.loop;
  Table recomputed = {.arena = graph->arena};
  ReverseSweep body = {.all = outer->all, .outer = outer, .scan = scan};
  body.backward = graph_loop(graph, outer->backward, loop->trip_count, !loop->reversed);
  if (is_worth_recomputing(outer->all, scan)) body.recomputed = &recomputed;
  Carries carries = {0};
  for (int i = 0; i < scan_carry_count(scan); i++) {
    if (wants_gradient(outer, scan->operands[i]))
      open_carry(&body, &carries, scan->operands[i], seeds);
  }
  for (int i = 0; i < seeds->count; i++) {
    const Node *node = seeds->items[i].node;
    if (node->op != OP_SCAN_STACK) continue;
    sweep_contribute(&body, node, node->operands[1], at_position(&body, seeds->items[i].g));
  }
  sweep_run(&body);

  sweep_take_origin(outer, scan);
  int count = carries.forward.count;
  for (int i = 0; i < count; i++) {
    const Node *carry = carries.forward.items[i];
    PUSH(graph->arena, carries.next, or_zeros(graph, sweep_collect(&body, carry), carry));
  }
  for (int i = 0; i < body.deferrals.count; i++)
    if (is_summed_at_once(&body, &body.deferrals.items[i]))
      add_running_sum(&body, &carries, &body.deferrals.items[i]);
  sweep_take_origin(outer, scan);
  const Node *backward = graph_scan(graph, body.backward, carries.leaves.count,
                                    carries.leaves.items, carries.first.items, carries.next.items);
  for (int i = 0; i < count; i++) {
    const Node *carry = carries.forward.items[i];
    const Node *first = scan_first(scan, carry->scan.index);
    if (wants_gradient(outer, first))
      sweep_contribute(outer, carry, first, graph_scan_final(graph, backward, i));
  }
  for (int i = 0; i < body.deferrals.count; i++) {
    const Node *target = body.deferrals.items[i].target;
    if (is_summed_at_once(&body, &body.deferrals.items[i]))
      sweep_contribute(outer, target, target, graph_scan_final(graph, backward, count++));
    else
      defer_further(outer, backward, body.deferrals.items[i]);
  }
}

// All results of a scan share one backward scan, made when the sweep reaches the SCAN node. A
// stacked value with a higher id than the SCAN may read nodes that the sweep has passed by then, so
// it gets a backward scan of its own at once.
void seed_scan(ReverseSweep *sweep, const Node *node, const Node *g) {
  const Node *scan = node->operands[0];
  bool stacks = node->op == OP_SCAN_STACK;
  if (!wants_gradient(sweep, stacks ? node->operands[1] : scan->operands[node->scan.index])) return;
  Seed seed = {node, g};
  if (stacks && node->operands[1]->id > scan->id) {
    reverse_scan(sweep, scan, &(SeedList){.items = &seed, .count = 1});
  } else {
    PUSH(sweep->all->graph->arena, sweep->seeds, seed);
    sweep_visit_later(sweep, scan);
  }
}

void reverse_seeded_scan(ReverseSweep *sweep, const Node *scan) {
  SeedList own = {0};
  int kept = 0;
  for (int i = 0; i < sweep->seeds.count; i++) {
    Seed seed = sweep->seeds.items[i];
    if (seed.node->operands[0] == scan) {
      PUSH(sweep->all->graph->arena, own, seed);
    } else {
      sweep->seeds.items[kept++] = seed;
    }
  }
  sweep->seeds.count = kept;
  if (own.count) reverse_scan(sweep, scan, &own);
}
