// Builders of loops.
#include "ir/graph/intern.h"

const Loop *graph_loop_like(Graph *graph, Loop draft) {
  draft.id = graph->loop_count++;
  draft.depth = draft.parent ? draft.parent->depth + 1 : 0;
  INVARIANT(draft.trip_count >= 1 && draft.depth < MAX_SCAN_DEPTH);
  return arena_copy(graph->arena, &draft, sizeof draft);
}

const Loop *graph_loop(Graph *graph, const Loop *parent, int64_t trip_count, bool reversed) {
  return graph_loop_like(graph, (Loop){parent, .trip_count = trip_count, .reversed = reversed});
}

int64_t loop_runs(const Loop *loop) {
  return loop->parent ? loop_runs(loop->parent) * loop->parent->trip_count : 1;
}

double loop_live_share(const Loop *loop) {
  int64_t runs = loop_runs(loop), live = 0;
  for (int64_t i = 0; loop->live && i < runs; i++) live += loop->live[i].end - loop->live[i].first;
  return loop->live ? (double)live / (double)(runs * loop->trip_count) : 1;
}

const Node *graph_scan_index(Graph *graph, const Loop *loop) {
  return intern_node(
      graph,
      &(Node){.op = OP_SCAN_INDEX, .type = TYPE_I32, .shape = &(Shape){0}, .scan = {loop, 0}});
}

const Node *graph_scan_carry(Graph *graph, const Loop *loop, int index, Type type,
                             const Shape *shape, bool batched) {
  return intern_node(graph, &(Node){.op = OP_SCAN_CARRY,
                                    .type = type,
                                    .batched = batched,
                                    .shape = shape,
                                    .scan = {loop, index}});
}

static bool fits_carry(const Node *value, const Node *carry) {
  return value->type == carry->type && value->shape == carry->shape &&
         (carry->batched || !value->batched);
}

const Node *graph_scan(Graph *graph, const Loop *loop, int count, const Node *const *carries,
                       const Node *const *first, const Node *const *next) {
  const Node **operands = NEW_ARRAY(graph->arena, const Node *, 3 * count);
  for (int i = 0; i < count; i++) {
    const Node *carry = carries[i];
    INVARIANT(carry->op == OP_SCAN_CARRY && carry->scan.loop == loop && carry->scan.index == i);
    INVARIANT(fits_carry(first[i], carry) && fits_carry(next[i], carry));
    INVARIANT(!node_varies_in(first[i], loop));
    operands[i] = carry;
    operands[count + i] = first[i];
    operands[2 * count + i] = next[i];
  }
  return intern_node(graph, &(Node){.op = OP_SCAN,
                                    .shape = &(Shape){0},
                                    .operand_count = 3 * count,
                                    .operands = operands,
                                    .scan = {loop, 0}});
}

const Node *graph_scan_final(Graph *graph, const Node *scan, int index) {
  INVARIANT(scan->op == OP_SCAN && index >= 0 && index < scan_carry_count(scan));
  const Node *carry = scan->operands[index];
  return intern_node(graph, &(Node){.op = OP_SCAN_FINAL,
                                    .type = carry->type,
                                    .batched = carry->batched,
                                    .shape = carry->shape,
                                    .operand_count = 1,
                                    .operands = &scan,
                                    .scan = carry->scan});
}

const Node *graph_scan_stack(Graph *graph, const Node *scan, const Node *value) {
  INVARIANT(scan->op == OP_SCAN);
  const Loop *loop = scan->scan.loop;
  Shape shape = {1, {loop->trip_count}};
  for (int axis = 0; axis < value->shape->rank; axis++)
    shape_append(&shape, value->shape->extents[axis]);
  if (!node_varies_in(value, loop)) return graph_broadcast(graph, value, &shape);
  if (value->op == OP_SCAN_INDEX) return graph_iota(graph, &shape);
  if (node_is_iteration_of(value, loop)) return value->operands[0];
  const Node *operands[] = {scan, value};
  return intern_node(graph, &(Node){.op = OP_SCAN_STACK,
                                    .type = value->type,
                                    .batched = value->batched,
                                    .shape = &shape,
                                    .operand_count = 2,
                                    .operands = operands,
                                    .scan = {loop, 0}});
}

bool node_is_iteration_of(const Node *node, const Loop *loop) {
  if (node->op != OP_GATHER || node->axis != 0) return false;
  const Node *xs = node->operands[0];
  const Node *index = node->operands[1];
  return index->op == OP_SCAN_INDEX && index->scan.loop == loop &&
         xs->shape->extents[0] == loop->trip_count && !node_varies_in(xs, loop);
}
