// A loop runs at one place: inside the innermost loop that changes its results. Where the
// iterations of an outer loop change one of its stacks but not its carries, that stack gets a loop
// of its own.
#include "ir/rewrite/rewrite.h"

typedef struct {
  Table *clones;
  const Loop *loop, *place;
} Copying;

// The loop's counterpart, if it is the one being copied or lies inside that one.
static const Loop *clone_of(Graph *graph, const Copying *copying, const Loop *loop) {
  if (!loop) return NULL;
  const Loop *parent = clone_of(graph, copying, loop->parent);
  if (loop != copying->loop && parent == loop->parent) return loop;
  const int key[] = {loop->id, copying->loop->id, copying->place->id};
  void **clone = table_place(copying->clones, key, sizeof key);
  if (!*clone) *clone = (void *)graph_loop(graph, parent, loop->trip_count, loop->reversed);
  return *clone;
}

static const Node *move_to_clone(Graph *graph, const Node *old, const Node *node, void *context) {
  (void)old;
  bool is_empty_scan = node->op == OP_SCAN && node->operand_count == 0;
  if (node->op != OP_SCAN_INDEX && node->op != OP_SCAN_CARRY && !is_empty_scan) return node;
  const Loop *clone = clone_of(graph, context, node->scan.loop);
  if (is_empty_scan) return graph_scan(graph, clone, 0, NULL, NULL, NULL);
  if (node->op == OP_SCAN_INDEX) return graph_scan_index(graph, clone);
  return graph_scan_carry(graph, clone, node->scan.index, node->type, node->shape, node->batched);
}

const Node *rewrite_nested_loop(Graph *graph, const Node *old, const Node *node, void *context) {
  (void)old;
  if (node->op != OP_SCAN_STACK || node->inside == node->operands[0]->inside) return node;
  Copying copying = {&((Rewriting *)context)->clone_loops, node->scan.loop, node->inside};
  graph_rewrite(graph, &node, 1, move_to_clone, &copying);
  return node;
}
