#include "ir/graph/verify.h"

#define REQUIRE(condition, fault)                                                                  \
  do {                                                                                             \
    if (!(condition)) return fault;                                                                \
  } while (0)

static const char *check_elementwise(const Node *node) {
  int first = node->op == OP_SELECT ? 1 : 0;
  Type type = node->operands[first]->type;
  for (int i = 0; i < node->operand_count; i++) {
    REQUIRE(node->operands[i]->shape == node->shape, "an operand has another shape");
    REQUIRE(node->operands[i]->type == (i < first ? TYPE_BOOL : type),
            "its operands' types do not fit");
  }
  return NULL;
}

static const char *check_view(const View *view, const Shape *shape, const Shape *source) {
  for (int axis = 0; axis < shape->rank; axis++) {
    int from = view->source_axis[axis];
    REQUIRE(from >= NO_AXIS && from < source->rank, "it follows an axis that its source lacks");
    bool moves = view->stride[axis] != 0;
    REQUIRE(moves == (from != NO_AXIS) && (!moves || shape->extents[axis] > 1),
            "an axis that goes nowhere is not marked so");
  }
  return NULL;
}

static const char *check_fold(const Node *node) {
  const Shape *shape = node->operands[0]->shape;
  for (int axis = 0; axis < shape->rank; axis++) {
    REQUIRE(node->view->source_axis[axis] != NO_AXIS, "it sums an axis outright");
  }
  return check_view(node->view, shape, node->shape);
}

static bool equal_but_for(const Shape *a, const Shape *b, int axis) {
  if (axis < 0 || axis >= a->rank || a->rank != b->rank) return false;
  Shape same = *a;
  same.extents[axis] = b->extents[axis];
  return shape_equal(&same, b);
}

static const char *check_concat(const Node *node) {
  int64_t extent = 0;
  for (int i = 0; i < node->operand_count; i++) {
    const Node *part = node->operands[i];
    REQUIRE(part->type == node->type && equal_but_for(part->shape, node->shape, node->axis),
            "a part does not fit");
    extent += part->shape->extents[node->axis];
  }
  REQUIRE(extent == node->shape->extents[node->axis], "its parts do not add up");
  return NULL;
}

static const char *check_contract(const Node *node) {
  const Node *tensors[] = {node->operands[0], node->operands[1], node};
  const int8_t *labels[] = {node->labels->operand[0], node->labels->operand[1],
                            node->labels->result};
  int64_t extents[MAX_LABELS] = {0};
  uint64_t sets[3] = {0};
  for (int i = 0; i < 3; i++) {
    REQUIRE(tensors[i]->type == TYPE_F32, "an operand is not f32");
    for (int axis = 0; axis < tensors[i]->shape->rank; axis++) {
      int label = (uint8_t)labels[i][axis];
      int64_t extent = tensors[i]->shape->extents[axis];
      REQUIRE(label < MAX_LABELS && !(sets[i] >> label & 1U),
              "a label is repeated or out of range");
      REQUIRE(!extents[label] || extents[label] == extent, "a label has two extents");
      sets[i] |= (uint64_t)1 << label;
      extents[label] = extent;
    }
  }
  REQUIRE(!(sets[2] & ~(sets[0] | sets[1])), "no operand has a label of the result");
  REQUIRE(!((sets[0] ^ sets[1]) & ~sets[2]), "only one operand has a summed label");
  REQUIRE((sets[0] & ~sets[2]) || (tensors[0]->batched && tensors[1]->batched), "it sums nothing");
  return NULL;
}

static const char *check_pick(const Node *node, const Shape *table, const Shape *picked) {
  const Node *indices = node->operands[1];
  int axis = node->axis;
  REQUIRE(indices->type == TYPE_I32, "its indices are not i32");
  REQUIRE(axis >= 0 && axis < table->rank, "its axis is out of range");
  Shape expected = *table;
  expected.rank = axis;
  for (int i = 0; i < indices->shape->rank; i++)
    shape_append(&expected, indices->shape->extents[i]);
  for (int i = axis + 1; i < table->rank; i++) shape_append(&expected, table->extents[i]);
  REQUIRE(shape_equal(&expected, picked), "its shapes do not fit");
  return NULL;
}

static const char *check_scan(const Node *node) {
  REQUIRE(node->operand_count % 3 == 0, "its operands do not come in threes");
  for (int i = 0; i < scan_carry_count(node); i++) {
    const Node *carry = node->operands[i];
    const Node *values[] = {scan_first(node, i), scan_next(node, i)};
    REQUIRE(carry->op == OP_SCAN_CARRY && carry->scan.loop == node->scan.loop &&
                carry->scan.index == i,
            "a carry is not its own");
    for (int k = 0; k < 2; k++) {
      REQUIRE(values[k]->type == carry->type && values[k]->shape == carry->shape &&
                  (carry->batched || !values[k]->batched),
              "a value does not fit its carry");
    }
    REQUIRE(!node_varies_in(values[0], node->scan.loop), "a first value is inside the loop");
  }
  return NULL;
}

static const char *check_scan_result(const Node *node) {
  const Node *scan = node->operands[0];
  bool stacks = node->op == OP_SCAN_STACK;
  REQUIRE(scan->op == OP_SCAN && scan->scan.loop == node->scan.loop, "it is of another scan");
  REQUIRE(stacks || node->scan.index < scan_carry_count(scan), "there is no such carry");
  const Node *value = stacks ? node->operands[1] : scan->operands[node->scan.index];
  Shape each = shape_without(node->shape, stacks ? 1U : 0U);
  REQUIRE(value->inside == node->scan.loop, "its value is not inside the loop");
  REQUIRE(value->type == node->type && value->batched == node->batched &&
              shape_equal(&each, value->shape),
          "it differs from its value");
  REQUIRE(!stacks || node->shape->extents[0] == node->scan.loop->trip_count,
          "it lacks a row for each iteration");
  return NULL;
}

static Type result_type(const Node *node, Type operand) {
  if (node->op == OP_CAST) return node->type;
  if (node->op == OP_RANDOM) return TYPE_F32;
  if (node->op == OP_REDUCE && node->reduce.kind == REDUCE_ARGMAX) return TYPE_I32;
  return op_is_comparison(node->op) ? TYPE_BOOL : operand;
}

// For an operation that is neither a leaf nor a part of a scan.
static const char *check_type_and_batch(const Node *node) {
  Type type = node->operands[node->op == OP_SELECT ? 1 : 0]->type;
  REQUIRE(op_accepts(node->op, type), "it does not take this type");
  REQUIRE(node->type == result_type(node, type), "its type is wrong");
  bool batched = (node->op == OP_RANDOM || node->op == OP_COPY) && node->batched;
  for (int i = 0; i < node->operand_count; i++) {
    REQUIRE(node->operands[i]->op != OP_SCAN, "it takes a scan for a value");
    batched |= node->operands[i]->batched;
  }
  bool right = node->op == OP_BATCH_SUM ? batched && !node->batched : batched == node->batched;
  REQUIRE(right, "it is wrongly batched or shared");
  return NULL;
}

static const char *check_shapes(const Node *node) {
  const Shape *shape = node->shape;
  const Shape *source = node->operands[0]->shape;
  bool fits = false;
  switch (node->op) {
    CASE_ELEMENTWISE return check_elementwise(node);
  case OP_VIEW: return check_view(node->view, shape, source);
  case OP_FOLD: return check_fold(node);
  case OP_CONCAT: return check_concat(node);
  case OP_CONTRACT: return check_contract(node);
  case OP_GATHER: return check_pick(node, source, shape);
  case OP_SCATTER: return check_pick(node, shape, source);
  case OP_RESHAPE: fits = shape_size(shape) == shape_size(source); break;
  case OP_MIX: fits = equal_but_for(shape, source, node->mix.axis); break;
  case OP_BATCH_SUM: fits = shape == source; break;
  case OP_REDUCE: {
    Shape rest = shape_without(source, node->reduce.axes);
    fits = rest.rank < source->rank && shape_equal(&rest, shape);
    break;
  }
  case OP_SCAN:
  case OP_SCAN_FINAL:
  case OP_SCAN_STACK: LEAF_OPS(OP_CASE) break;
  }
  return fits ? NULL : "its shape is wrong";
}

static const char *check_node(const Node *node) {
  int count = op_operand_count(node->op);
  REQUIRE(count < 0 || count == node->operand_count, "it has a wrong number of operands");
  for (int i = 0; i < node->operand_count; i++) {
    REQUIRE(node->operands[i]->id < node->id, "it is older than an operand");
  }
  if (op_is_leaf(node->op)) return NULL;
  if (node->op == OP_SCAN) return check_scan(node);
  if (node->op == OP_SCAN_FINAL || node->op == OP_SCAN_STACK) return check_scan_result(node);
  const char *fault = check_type_and_batch(node);
  return fault ? fault : check_shapes(node);
}

static const char *about(Graph *graph, const Node *node, const char *fault) {
  return arena_format(graph->arena, "%%%d (%s): %s", node->id, op_name(node->op), fault);
}

// Every carry that is read must be one that a scan sets.
static const char *check_carries(Graph *graph, const NodeList *order) {
  bool *is_set = NEW_ARRAY(graph->arena, bool, order->count);
  for (int i = order->count - 1; i >= 0; i--) {
    const Node *node = order->items[i];
    for (int k = 0; node->op == OP_SCAN && k < scan_carry_count(node); k++) {
      is_set[order_find(order, node->operands[k])] = true;
    }
    REQUIRE(node->op != OP_SCAN_CARRY || is_set[i], about(graph, node, "no scan sets it"));
  }
  return NULL;
}

const char *verify_graph(Graph *graph, const Node *const *roots, int count) {
  NodeList order = graph_order(graph, roots, count);
  for (int i = 0; i < order.count; i++) {
    const char *fault = check_node(order.items[i]);
    REQUIRE(!fault, about(graph, order.items[i], fault));
  }
  for (int i = 0; i < count; i++) {
    REQUIRE(!roots[i]->inside, about(graph, roots[i], "it is used outside its loop"));
    REQUIRE(roots[i]->op != OP_SCAN, about(graph, roots[i], "it has no value"));
  }
  return check_carries(graph, &order);
}

static const char *check_leaf(const Module *module, const Node *node) {
  if (node->op == OP_INPUT) {
    REQUIRE(node->index < module->columns.count && module->columns.items[node->index].node == node,
            "the module has no such column");
  } else if (node->op == OP_VARIABLE) {
    REQUIRE(node->index < module->variables.count &&
                module->variables.items[node->index].node == node,
            "the module has no such variable");
  } else if (node->op == OP_SETTING) {
    REQUIRE(node->index < SETTING_FIRST_OPTION + module->option_count,
            "the module has no such option");
  }
  return NULL;
}

static const char *check_results(const Module *module, const Entry *entry) {
  Arena *arena = module->graph->arena;
  bool *assigned = NEW_ARRAY(arena, bool, module->variables.count);
  for (int i = 0; i < entry->assignments.count; i++) {
    int index = entry->assignments.items[i].variable;
    const Node *value = entry->assignments.items[i].value;
    REQUIRE(index >= 0 && index < module->variables.count, "it assigns to no variable");
    const Variable *variable = &module->variables.items[index];
    REQUIRE(!assigned[index], arena_format(arena, "%s is assigned twice", variable->name));
    REQUIRE(!value->batched, arena_format(arena, "%s gets a batched value", variable->name));
    REQUIRE(value->type == variable->node->type && value->shape == variable->node->shape,
            arena_format(arena, "%s gets another type or shape", variable->name));
    assigned[index] = true;
  }
  for (int i = 0; i < entry->outputs.count; i++) {
    Type type = entry->outputs.items[i].value->type;
    REQUIRE(type == TYPE_F32 || type == TYPE_I32, "an output is neither f32 nor i32");
  }
  return NULL;
}

static const char *check_entry(const Module *module, const Entry *entry) {
  Graph *graph = module->graph;
  NodeList roots = entry_roots(graph->arena, entry);
  NodeList order = graph_order(graph, roots.items, roots.count);
  bool takes_rows = entry->flags & ENTRY_TAKES_ROWS;
  for (int i = 0; i < order.count; i++) {
    const Node *node = order.items[i];
    const char *fault =
        node->batched && !takes_rows ? "there are no rows" : check_leaf(module, node);
    REQUIRE(!fault, about(graph, node, fault));
  }
  const char *fault = verify_graph(graph, roots.items, roots.count);
  return fault ? fault : check_results(module, entry);
}

const char *verify_module(const Module *module) {
  for (int i = 0; i < module->columns.count; i++) {
    const Node *node = module->columns.items[i].node;
    REQUIRE(node->op == OP_INPUT && node->index == i, "a column has another's leaf");
  }
  for (int i = 0; i < module->variables.count; i++) {
    const Node *node = module->variables.items[i].node;
    REQUIRE(node->op == OP_VARIABLE && node->index == i, "a variable has another's leaf");
  }
  for (int i = 0; i < module->entries.count; i++) {
    const Entry *entry = &module->entries.items[i];
    const char *fault = check_entry(module, entry);
    REQUIRE(!fault, arena_format(module->graph->arena, "%s: %s", entry->name, fault));
  }
  return NULL;
}
