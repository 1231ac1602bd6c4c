#include "compiler/driver/prediction.h"

#include "runtime/formats/digest.h"

#include <inttypes.h>
#include <string.h>

typedef LIST(const char *) NameList;

#define DIGEST_OF(seed, value) digest(seed, &(value), sizeof(value))

static uint64_t digest_shape(uint64_t seed, const Shape *shape) {
  return digest(seed + 1, shape->extents, (size_t)shape->rank * sizeof *shape->extents);
}

static uint64_t digest_view(uint64_t seed, const Node *node) {
  const View *view = node->view;
  const Shape *own = node->shape, *other = node->operands[0]->shape;
  size_t rank = (size_t)(node->op == OP_VIEW ? own : other)->rank;
  size_t source_rank = (size_t)(node->op == OP_VIEW ? other : own)->rank;
  seed = digest(seed, view->source_axis, rank * sizeof *view->source_axis);
  seed = digest(seed, view->stride, rank * sizeof *view->stride);
  seed = digest(seed, view->offset, source_rank * sizeof *view->offset);
  return DIGEST_OF(seed, view->fill);
}

static const char *option_name(const Model *model, const Node *node) {
  bool is_option = node->op == OP_SETTING && node->index >= SETTING_FIRST_OPTION;
  return is_option ? model->options.items[node->index - SETTING_FIRST_OPTION].name : NULL;
}

static uint64_t digest_attributes(uint64_t seed, const Model *model, const Node *node) {
  const char *name = node->op == OP_VARIABLE ? model->module.variables.items[node->index].name
                                             : option_name(model, node);
  if (name) return digest(seed, name, strlen(name));
  switch (node->op) {
  case OP_CONSTANT: return DIGEST_OF(seed, node->number);
  case OP_LITERAL:
    return digest(seed, node->numbers, (size_t)shape_size(node->shape) * sizeof(double));
  case OP_INPUT:
  case OP_SETTING: return DIGEST_OF(seed, node->index);
  case OP_CONCAT:
  case OP_GATHER:
  case OP_SCATTER: return DIGEST_OF(seed, node->axis);
  case OP_VIEW:
  case OP_FOLD: return digest_view(seed, node);
  case OP_CONTRACT: return DIGEST_OF(seed, *node->labels);
  case OP_REDUCE: return DIGEST_OF(DIGEST_OF(seed, node->reduce.kind), node->reduce.axes);
  case OP_SCAN:
  case OP_SCAN_INDEX:
  case OP_SCAN_CARRY:
  case OP_SCAN_FINAL:
  case OP_SCAN_STACK: {
    const Loop *loop = node->scan.loop;
    int64_t facts[] = {node->scan.index, loop->depth, loop->trip_count, loop->reversed};
    return DIGEST_OF(seed, facts);
  }
  default: return seed;
  }
}

// Ids play no part, since they also count the nodes that only training needs.
static uint64_t digest_graph(Arena *arena, const Model *model, NodeList roots) {
  NodeList order = graph_order(model->module.graph, roots.items, roots.count);
  uint64_t *by_id = NEW_ARRAY(arena, uint64_t, model->module.graph->node_count), whole = 0;
  for (int i = 0; i < order.count; i++) {
    const Node *node = order.items[i];
    uint64_t kind[] = {digest(0, op_name(node->op), strlen(op_name(node->op))), node->type,
                       node->batched};
    uint64_t sum = digest_attributes(digest_shape(DIGEST_OF(0, kind), node->shape), model, node);
    for (int k = 0; k < node->operand_count; k++)
      sum = DIGEST_OF(sum, by_id[node->operands[k]->id]);
    by_id[node->id] = sum;
  }
  for (int i = 0; i < roots.count; i++) whole = DIGEST_OF(whole, by_id[roots.items[i]->id]);
  return whole;
}

static uint64_t digest_inputs(const Model *model) {
  const Module *module = &model->module;
  uint64_t sum = 0;
  for (int i = 0; i < model_signature(model, 0).column_count; i++)
    if (!module->columns.items[i].is_target)
      sum = digest_shape(sum, module->columns.items[i].node->shape);
  return sum;
}

// Also adds their values to `roots`.
static const char *const *find_statistics(Arena *arena, const Module *module, NodeList *roots) {
  NameList names = {0};
  for (int e = 0; e < module->entries.count; e++) {
    const Entry *entry = &module->entries.items[e];
    if (!(entry->flags & ENTRY_IS_PREPARATION)) continue;
    for (int i = 0; i < entry->assignments.count; i++) {
      const Variable *variable = &module->variables.items[entry->assignments.items[i].variable];
      if (!is_weight_role(variable->role)) continue;
      PUSH(arena, names, variable->name);
      PUSH(arena, *roots, entry->assignments.items[i].value);
    }
  }
  PUSH(arena, names, NULL);
  return names.items;
}

TfccPrediction prediction_of(Arena *arena, const Model *model) {
  const Module *module = &model->module;
  NodeList roots = entry_roots(arena, module_entry(module, ENTRY_PREDICT));
  TfccPrediction prediction = {
      .digest = arena_format(arena, "%016" PRIx64, digest_graph(arena, model, roots)),
      .inputs_digest = arena_format(arena, "%016" PRIx64, digest_inputs(model))};
  prediction.statistics = find_statistics(arena, module, &roots);
  for (int i = 0; i < model->further_models.count; i++) {
    const Entry *entry = model_entry(arena, model, i + 1, ENTRY_PREDICT);
    for (int k = 0; k < entry->outputs.count; k++)
      PUSH(arena, roots, entry->outputs.items[k].value);
  }
  NodeList order = graph_order(module->graph, roots.items, roots.count);
  NameList options = {0};
  for (int i = 0; i < order.count; i++) {
    const Node *node = order.items[i];
    prediction.is_random |= node->op == OP_RANDOM;
    if (option_name(model, node)) PUSH(arena, options, option_name(model, node));
  }
  PUSH(arena, options, NULL);
  prediction.options = options.items;
  return prediction;
}
