// The figures of the summary.
#include "compiler/lower/lowering.h"

// Each float that is computed counts 1, and each product that is summed 2.
static double flops_of(const Node *node) {
  double elements = 0;
  if (node->op == OP_CONTRACT) {
    elements = 2 * (double)shape_size(node->shape);
    const Shape *first = node->operands[0]->shape;
    for (int axis = 0; axis < first->rank; axis++) {
      bool is_kept = false;
      for (int i = 0; i < node->shape->rank; i++)
        is_kept |= node->labels->result[i] == node->labels->operand[0][axis];
      if (!is_kept) elements *= (double)first->extents[axis];
    }
  } else if (node->op == OP_REDUCE || node->op == OP_FOLD) {
    elements = (double)shape_size(node->operands[0]->shape);
  } else if (op_is_elementwise(node->op) && node->op >= OP_NEGATE && node->type == TYPE_F32) {
    elements = (double)shape_size(node->shape);
  }
  for (const Loop *loop = node->inside; loop; loop = loop->parent)
    elements *= (double)loop->trip_count;
  return elements;
}

static const Node *without_derivatives(Graph *graph, const Node *old, const Node *node,
                                       void *context) {
  (void)graph, (void)old, (void)context;
  return node->op == OP_WITH_DERIVATIVE ? node->operands[0] : node;
}

void describe_parts(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  Model *model = evaluator->model;
  Table by_label = {.arena = evaluator->arena};
  for (int i = 0; i < evaluator->sites.count; i++) {
    Site *site = &evaluator->sites.items[i];
    *table_place(&by_label, (const void *)&site->label, sizeof site->label) = &site->part;
  }
  NodeList roots = entry_roots(evaluator->arena, module_entry(lowering->module, ENTRY_PREDICT));
  graph_rewrite(evaluator->graph, roots.items, roots.count, without_derivatives, NULL);
  NodeList order = graph_order(evaluator->graph, roots.items, roots.count);
  for (int i = 0; i < order.count; i++) {
    const Node *node = order.items[i];
    TfccPart *part = table_find(&by_label, (const void *)&node->origin.scope, sizeof(char *));
    if (part) part->flops += flops_of(node);
    model->flops += flops_of(node);
  }
  for (int i = 0; i < evaluator->sites.count; i++)
    PUSH(evaluator->arena, model->parts, evaluator->sites.items[i].part);

  for (int i = 0; i < evaluator->weights.count; i++) {
    const Variable *variable = &lowering->module->variables.items[i];
    int64_t size = shape_size(variable->node->shape);
    if (is_weight_role(variable->role)) model->parameters += size;
    const Weight *weight = evaluator->weights.items[i];
    if (model->training ? weight->is_taken : weight->is_trained) model->trained_parameters += size;
  }
}
