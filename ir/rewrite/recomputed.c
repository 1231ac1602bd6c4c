// Recomputation. A value that waits for a statistic of the batch, as in batch normalization, goes
// through memory in any case. What follows from it element by element, such as the activation and
// its mask, is cheaper to compute again in the backward pass than to write out and read back.
//
// Equal nodes are one node, so the second computation starts from a COPY of the statistic.
#include "ir/rewrite/rewrite.h"

enum { MOST_INSTRUCTIONS = 96, DEEPEST_STATISTIC = 6 };

typedef struct {
  Graph *graph;
  const Node *source; // the one batched value that it reads
  int copies;         // of the statistic
  int budget;         // in instructions
} RecomputedChain;

static bool is_statistic(const Node *node, int depth) {
  bool found = node->op == OP_BATCH_SUM;
  for (int i = 0; i < node->operand_count && !found && depth > 0; i++)
    found = is_statistic(node->operands[i], depth - 1);
  return found;
}

static const Node *copy_of_statistic(const RecomputedChain *chain, const Node *node) {
  if (node_is_move(node)) {
    const Node *copy = copy_of_statistic(chain, node->operands[0]);
    return graph_rebuild(chain->graph, node, &copy);
  }
  for (int i = 0; i < chain->copies; i++) node = graph_unary(chain->graph, OP_COPY, node);
  return node;
}

// Whether the node joins one batched value, its first operand, with a statistic.
static bool meets_statistic(const Node *node) {
  return op_is_elementwise(node->op) && node->operand_count == 2 && !node->operands[1]->batched &&
         is_statistic(node->operands[1], DEEPEST_STATISTIC);
}

// Returns NULL if the value needs anything but the chain's source and shared values.
static const Node *compute_again(RecomputedChain *chain, const Node *node) {
  if (!node->batched) return node;
  chain->budget -= op_cost(node->op) + 1;
  if (!op_is_elementwise(node->op) || node->op == OP_COPY || node->op == OP_RANDOM ||
      chain->budget < 0)
    return NULL;
  const Node *operands[3] = {0};
  if (meets_statistic(node) && !meets_statistic(node->operands[0])) {
    if (chain->source && chain->source != node->operands[0]) return NULL;
    operands[0] = chain->source = node->operands[0];
    operands[1] = copy_of_statistic(chain, node->operands[1]);
  }
  for (int i = 0; i < node->operand_count; i++) {
    if (!operands[i]) operands[i] = compute_again(chain, node->operands[i]);
    if (!operands[i]) return NULL;
  }
  return graph_rebuild(chain->graph, node, operands);
}

static const Node *for_backward_pass(Graph *graph, const Node *node, const Rewriting *rewriting) {
  if (!node->batched || node->inside || node->origin.phase != PHASE_FORWARD) return node;
  if (node_is_move(node)) {
    const Node *moved = for_backward_pass(graph, node->operands[0], rewriting);
    return graph_rebuild(graph, node, &moved);
  }
  double bytes = (double)shape_size(node->shape) * (double)rewriting->usual_rows *
                 real_bytes(rewriting->target);
  // The plan repeats a single operation by itself.
  if (bytes < (double)rewriting->target->caches.l2 || meets_statistic(node)) return node;
  // Masks get a chain of their own. With two users, they would be stored.
  RecomputedChain chain = {graph, .copies = node->type == TYPE_BOOL ? 2 : 1,
                           .budget = MOST_INSTRUCTIONS};
  const Node *again = compute_again(&chain, node);
  return again ? again : node;
}

const Node *rewrite_recomputed(Graph *graph, const Node *old, const Node *node, void *context) {
  const Node *operands[3];
  if (old->origin.phase != PHASE_BACKWARD || node->origin.phase != PHASE_BACKWARD || node->inside ||
      node->operand_count > COUNT_OF(operands))
    return node;
  for (int i = 0; i < node->operand_count; i++)
    operands[i] = for_backward_pass(graph, node->operands[i], context);
  return graph_rebuild(graph, node, operands);
}
