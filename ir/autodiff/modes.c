#include "ir/autodiff/modes.h"

#include "ir/graph/labelled.h"

#include <string.h>

// At an equal count forward mode is faster, since its elementwise work joins the products'.
static const double FORWARD_MODE_GAIN = 1.1;

// In instructions for one element, on a batch of the usual size.
static double work_of(const Module *module, const Entry *entry) {
  NodeList roots = entry_roots(module->graph->arena, entry);
  NodeList nodes = graph_order(module->graph, roots.items, roots.count);
  double total = 0;
  for (int i = 0; i < nodes.count; i++) {
    const Node *node = nodes.items[i];
    double work = op_cost(node->op) * (double)shape_size(node->shape);
    if (node->op == OP_CONTRACT) work = einsum_multiplies((Einsum[]){einsum_of(node)});
    if (node->op == OP_REDUCE) work = (double)shape_size(node->operands[0]->shape);
    for (const Loop *loop = node->inside; loop; loop = loop->parent)
      work *= (double)loop->trip_count;
    total += work * (node->batched ? (double)module->usual_rows : 1);
  }
  return total;
}

// A gradient that is always zero may be seen as such in one mode only, and then has no states.
static bool are_alike(const Module *a, const Module *b) {
  bool same = a->variables.count == b->variables.count && a->entries.count == b->entries.count;
  for (int i = 0; same && i < a->variables.count; i++)
    same = strcmp(a->variables.items[i].name, b->variables.items[i].name) == 0;
  return same;
}

void offer_forward_mode(Module *module, const Module *in_forward_mode) {
  if (!are_alike(module, in_forward_mode)) return;
  for (int i = 0; i < module->entries.count; i++) {
    Entry *entry = &module->entries.items[i];
    const Entry *other = &in_forward_mode->entries.items[i];
    if (work_of(module, other) < FORWARD_MODE_GAIN * work_of(module, entry))
      entry->in_forward_mode = other;
  }
}
