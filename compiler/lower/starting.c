// First values: those that need no data, and then those that `data_mean` finds in the data.
#include "compiler/evaluate/totals.h"
#include "compiler/lower/lowering.h"
#include "ir/support/invariant.h"

static const Node *as_updated(Graph *graph, const Node *old, const Node *node, void *evaluator) {
  (void)graph;
  const Weight *weight = weight_behind(evaluator, old);
  return weight ? weight->current : node;
}

// A first value may read earlier variables, which the same entry is only about to assign.
static void start_from_initial(Evaluator *evaluator, Weight *weight) {
  const Node *value = weight->initial;
  graph_rewrite(evaluator->graph, &value, 1, as_updated, evaluator);
  weight->current = value;
  spend(evaluator, 1);
}

Entry first_values(Lowering *lowering, int stage) {
  Evaluator *evaluator = lowering->evaluator;
  for (int i = 0; i < evaluator->weights.count; i++) {
    const Variable *variable = &lowering->module->variables.items[i];
    if (variable->role == ROLE_OPTIMIZER
            ? variable->stage == stage
            : stage < 0 && variable->role != ROLE_TOTAL && variable->role != ROLE_PICTURE)
      start_from_initial(evaluator, evaluator->weights.items[i]);
  }
  return take_updates(lowering, false);
}

// For each weight, how many passes over the data its first value needs: a variance needs two.
static const int *passes_needed(Evaluator *evaluator) {
  NodeList sources = {0};
  for (int i = 0; i < evaluator->weights.count; i++) {
    const Weight *weight = evaluator->weights.items[i];
    PUSH(evaluator->arena, sources, weight->averaged ? weight->averaged : weight->initial);
  }
  // A weight's leaf is younger than its source, so one sweep is enough.
  NodeList order = graph_order(evaluator->graph, sources.items, sources.count);
  int *by_node = NEW_ARRAY(evaluator->arena, int, evaluator->graph->node_count);
  for (int i = 0; i < order.count; i++) {
    const Node *node = order.items[i];
    const Weight *weight = weight_behind(evaluator, node);
    int *passes = &by_node[node->id];
    INVARIANT(!weight || sources.items);
    if (weight) *passes = by_node[sources.items[weight->index]->id] + (weight->averaged != NULL);
    for (int k = 0; k < node->operand_count; k++)
      if (by_node[node->operands[k]->id] > *passes) *passes = by_node[node->operands[k]->id];
  }
  int *by_weight = NEW_ARRAY(evaluator->arena, int, sources.count);
  for (int i = 0; i < sources.count; i++)
    by_weight[i] = by_node[sources.items[i]->id] + (evaluator->weights.items[i]->averaged != NULL);
  return by_weight;
}

// Each batch leaves the mean so far in the weight, so the last one leaves the whole mean.
static void prepare_weight(Lowering *lowering, Weight *weight) {
  Evaluator *evaluator = lowering->evaluator;
  const char *name = variable_of(evaluator, weight)->name;
  point_at(evaluator, weight->span);
  label_nodes(lowering, name);
  if (!weight->averaged) {
    start_from_initial(evaluator, weight);
    return;
  }
  PresentPart x = {weight->averaged, weight->averaged_share};
  name = arena_format(evaluator->arena, "data_mean/%s", name);
  weight->current = running_mean_of(evaluator, name, x, weight->initial).after;
}

void lower_preparations(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  int count = evaluator->weights.count;
  const int *passes = passes_needed(evaluator);
  for (int pass = 1;; pass++) {
    spend(evaluator, count);
    for (int i = 0; i < count; i++)
      if (passes[i] == pass && lowering->module->variables.items[i].role != ROLE_OPTIMIZER)
        prepare_weight(lowering, evaluator->weights.items[i]);
    Entry entry = take_updates(lowering, false);
    if (!entry.assignments.count) return;
    module_add_entry(lowering->module, ENTRY_PREPARE,
                     ENTRY_TAKES_ROWS | ENTRY_IS_COLLECTIVE | ENTRY_IS_PREPARATION, entry);
  }
}
