// A copy of a part of the training step, at other weights. The copy keeps what the data block has
// computed for the batch, and gets loops and random numbers of its own.
#include "compiler/lower/lowering.h"

// Odd, and far from any simple fraction of 2^32, so the counters of two repetitions stay apart.
static const double REPETITION_STRIDE = 0x3C6EF373;

typedef struct {
  Lowering *lowering;
  Replay how;
  const Loop **loops; // by the id of the original
  const Node **nodes; // likewise
} Copier;

static bool is_of_batch(const Lowering *lowering, const Node *node) {
  return (node->batched || node->inside || node->op == OP_SCAN) &&
         order_find(&lowering->data_nodes, node) >= 0;
}

static const Loop *copy_loop(const Copier *copier, const Loop *loop) {
  if (!loop) return copier->how.loop;
  if (copier->loops[loop->id]) return copier->loops[loop->id];
  Evaluator *evaluator = copier->lowering->evaluator;
  Loop draft = *loop;
  draft.parent = copy_loop(copier, loop->parent);
  if (draft.parent && draft.parent->depth + 1 == MAX_SCAN_DEPTH)
    fail(evaluator, "`times` counts as a scan, and their nesting is past the limit of %d",
         MAX_SCAN_DEPTH);
  return copier->loops[loop->id] = graph_loop_like(evaluator->graph, draft);
}

static const Node *copy_draw(const Copier *copier, const Node *node) {
  Graph *graph = copier->lowering->module->graph;
  const Node *counter = copier->nodes[node->operands[0]->id];
  if (copier->how.loop)
    counter =
        graph_binary(graph, OP_ADD, counter,
                     graph_binary(graph, OP_MULTIPLY, graph_scan_index(graph, copier->how.loop),
                                  graph_scalar(graph, TYPE_I32, REPETITION_STRIDE)));
  return graph_random(graph, counter, node->site + copier->how.salt, node->batched);
}

static const Node *copy_node(const Copier *copier, const Node *node, const Node *const *operands) {
  Evaluator *evaluator = copier->lowering->evaluator;
  Graph *graph = evaluator->graph;
  if (weight_behind(evaluator, node)) return copier->how.values[node->index];
  if (copier->how.loop && node == repetition(evaluator))
    return graph_scan_index(graph, copier->how.loop);
  if (node->op == OP_RANDOM) return copy_draw(copier, node);
  if (node->op == OP_SCAN_INDEX) return graph_scan_index(graph, copy_loop(copier, node->scan.loop));
  if (node->op == OP_SCAN_CARRY)
    return graph_scan_carry(graph, copy_loop(copier, node->scan.loop), node->scan.index, node->type,
                            node->shape, node->batched);
  if (node->op == OP_SCAN && !node->operand_count)
    return graph_scan(graph, copy_loop(copier, node->scan.loop), 0, NULL, NULL, NULL);
  return graph_rebuild(graph, node, operands);
}

void replay(Lowering *lowering, Replay how, NodeList roots) {
  Evaluator *evaluator = lowering->evaluator;
  Graph *graph = evaluator->graph;
  Origin origin = graph->origin;
  const Node **copies = spend_memory(evaluator, graph->node_count, sizeof *copies);
  Copier copier = {lowering, how, spend_memory(evaluator, graph->loop_count + 1, sizeof(Loop *)),
                   copies};
  NodeList order = graph_order(graph, roots.items, roots.count), operands = {0};
  for (int i = 0; i < order.count; i++) {
    const Node *node = order.items[i];
    operands.count = 0;
    for (int k = 0; k < node->operand_count; k++)
      PUSH(evaluator->arena, operands, copies[node->operands[k]->id]);
    graph->origin = node->origin;
    copies[node->id] =
        is_of_batch(lowering, node) ? node : copy_node(&copier, node, operands.items);
  }
  for (int i = 0; i < roots.count; i++) roots.items[i] = copies[roots.items[i]->id];
  graph->origin = origin;
}

const Node **current_values(Evaluator *evaluator) {
  const Node **values = spend_memory(evaluator, evaluator->weights.count + 1, sizeof *values);
  for (int i = 0; i < evaluator->weights.count; i++)
    values[i] = evaluator->weights.items[i]->current;
  return values;
}
