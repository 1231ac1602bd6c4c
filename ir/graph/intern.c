// Hash-consing, which makes equal nodes one pointer, and the builders of the leaves.
#include "ir/graph/intern.h"

#include <string.h>

Graph *graph_create(Arena *arena) {
  Graph *graph = NEW(arena, Graph);
  graph->arena = graph->attributes.arena = arena;
  return graph;
}

const void *intern_bytes(Graph *graph, const void *bytes, size_t size) {
  void **place = table_place(&graph->attributes, bytes, size);
  if (!*place) *place = arena_copy(graph->arena, bytes, size);
  return *place;
}

static const Shape *intern_shape(Graph *graph, const Shape *shape) {
  Shape clean;
  memset(&clean, 0, sizeof clean);
  for (int axis = 0; axis < shape->rank; axis++) {
    INVARIANT(shape->extents[axis] >= 1);
    shape_append(&clean, shape->extents[axis]);
  }
  return intern_bytes(graph, &clean, sizeof clean);
}

static const Loop *loop_at_depth(const Loop *loop, int depth) {
  while (loop && loop->depth > depth) loop = loop->parent;
  return loop;
}

bool node_varies_in(const Node *node, const Loop *loop) {
  return (node->depths >> loop->depth & 1U) && loop_at_depth(node->inside, loop->depth) == loop;
}

// The loops that change one value always lie one inside the other.
static void enter_loops(Node *node, const Loop *inside, unsigned depths) {
  if (!inside) return;
  if (!node->inside || inside->depth > node->inside->depth) {
    const Loop *outer = node->inside;
    node->inside = inside;
    inside = outer;
  }
  INVARIANT(!inside || loop_at_depth(node->inside, inside->depth) == inside);
  node->depths |= depths;
}

static void leave_loop(Node *node, const Loop *loop) {
  if (!node_varies_in(node, loop)) return;
  INVARIANT(node->inside == loop);
  node->depths &= ~(1U << loop->depth);
  while (node->inside && !(node->depths >> node->inside->depth & 1U)) {
    node->inside = node->inside->parent;
  }
}

static void find_loops(Node *node) {
  for (int i = 0; i < node->operand_count; i++) {
    enter_loops(node, node->operands[i]->inside, node->operands[i]->depths);
  }
  if (node->op == OP_SCAN_INDEX || node->op == OP_SCAN_CARRY) {
    enter_loops(node, node->scan.loop, 1U << node->scan.loop->depth);
  } else if (node->op == OP_SCAN || node->op == OP_SCAN_STACK) {
    leave_loop(node, node->scan.loop);
  }
}

static uint64_t pair(int high, uint32_t low) {
  return (uint64_t)(uint32_t)high << 32 | low;
}

// Member by member, since the rest of the union is not set.
static void pack_attributes(const Node *node, uint64_t words[2]) {
  words[0] = words[1] = 0;
  switch (node->op) {
  case OP_CONSTANT: memcpy(words, &node->number, sizeof node->number); break;
  case OP_LITERAL: words[0] = (uintptr_t)node->numbers; break;
  case OP_INPUT:
  case OP_VARIABLE:
  case OP_SETTING: words[0] = pair(node->index, 0); break;
  case OP_COPY: words[0] = pair(node->packing.axis, node->packing.kind); break;
  case OP_RANDOM: words[0] = node->site; break;
  case OP_CONCAT:
  case OP_GATHER:
  case OP_SCATTER: words[0] = pair(node->axis, 0); break;
  case OP_VIEW:
  case OP_FOLD: words[0] = (uintptr_t)node->view; break;
  case OP_CONTRACT: words[0] = (uintptr_t)node->labels; break;
  case OP_REDUCE: words[0] = pair((int)node->reduce.kind, node->reduce.axes); break;
  case OP_SCAN_INDEX:
  case OP_SCAN_CARRY:
  case OP_SCAN:
  case OP_SCAN_FINAL:
  case OP_SCAN_STACK: words[0] = pair(node->scan.loop->id, (uint32_t)node->scan.index); break;
  case OP_MIX:
    words[0] = (uintptr_t)node->mix.matrix;
    words[1] = pair(node->mix.axis, (uint32_t)node->mix.copy);
    break;
  default: break;
  }
}

static bool is_batched(const Node *draft) {
  if (draft->op == OP_BATCH_SUM) return false;
  if (draft->op == OP_SCAN_FINAL || draft->op == OP_SCAN_STACK) return draft->batched;
  bool batched = draft->batched;
  for (int i = 0; i < draft->operand_count; i++) batched |= draft->operands[i]->batched;
  return batched;
}

// Everything but the operands that makes a node what it is.
enum { HEAD_WORDS = 4, NODES_PER_WATCH = 1024 };
static void pack_head(const Node *node, uint64_t words[HEAD_WORDS]) {
  words[0] = pair((int)node->op, 2 * node->type + node->batched);
  words[1] = (uintptr_t)node->shape;
  pack_attributes(node, words + 2);
}

static bool is_same_node(const Node *a, const Node *b) {
  if (a->hash != b->hash || a->operand_count != b->operand_count) return false;
  for (int i = 0; i < a->operand_count; i++)
    if (a->operands[i] != b->operands[i]) return false;
  uint64_t heads[2][HEAD_WORDS];
  pack_head(a, heads[0]);
  pack_head(b, heads[1]);
  return memcmp(heads[0], heads[1], sizeof heads[0]) == 0;
}

// Nodes are their own keys. A Table would copy those, and so triple a large graph's memory.
static const Node **slot_of(const Graph *graph, const Node *node) {
  for (size_t i = node->hash;; i++) {
    const Node **slot = &graph->slots[i & (graph->slot_count - 1)];
    if (!*slot || is_same_node(*slot, node)) return slot;
  }
}

static void grow_slots(Graph *graph) {
  const Node **old = graph->slots;
  size_t count = graph->slot_count;
  graph->slot_count = count ? 2 * count : 256;
  graph->slots = NEW_ARRAY(graph->arena, const Node *, graph->slot_count);
  for (size_t i = 0; i < count; i++)
    if (old[i]) *slot_of(graph, old[i]) = old[i];
}

const Node *intern_node(Graph *graph, const Node *draft) {
  Node wanted = *draft;
  wanted.shape = intern_shape(graph, draft->shape);
  wanted.batched = is_batched(draft);
  uint64_t head[HEAD_WORDS];
  pack_head(&wanted, head);
  size_t operand_bytes = (size_t)draft->operand_count * sizeof(const Node *);
  wanted.hash = (uint32_t)hash_bytes(hash_bytes(0, head, sizeof head),
                                     (const void *)draft->operands, operand_bytes);
  if (2 * (size_t)graph->node_count >= graph->slot_count) grow_slots(graph);
  const Node **slot = slot_of(graph, &wanted);
  if (*slot) return *slot;

  Node *node = arena_copy(graph->arena, &wanted, sizeof wanted);
  node->operands =
      (const Node **)arena_copy(graph->arena, (const void *)draft->operands, operand_bytes);
  node->id = graph->node_count++;
  node->origin = graph->origin;
  find_loops(node);
  *slot = node;
  if (graph->watch && graph->node_count % NODES_PER_WATCH == 0) graph->watch(graph->watcher);
  return node;
}

bool node_is_constant(const Node *node, double number) {
  return node->op == OP_CONSTANT && node->number == number;
}

const Node *graph_constant(Graph *graph, Type type, const Shape *shape, double number) {
  if (type != TYPE_F32 && number == 0) number = 0; // only floats have a negative zero
  return intern_node(graph,
                     &(Node){.op = OP_CONSTANT, .type = type, .shape = shape, .number = number});
}

const Node *graph_scalar(Graph *graph, Type type, double number) {
  return graph_constant(graph, type, &(Shape){0}, number);
}

const Node *graph_literal(Graph *graph, Type type, const Shape *shape, const double *numbers) {
  size_t bytes = (size_t)shape_size(shape) * sizeof *numbers;
  bool all_alike = memcmp(numbers, numbers + 1, bytes - sizeof *numbers) == 0;
  if (all_alike) return graph_constant(graph, type, shape, numbers[0]);
  numbers = intern_bytes(graph, numbers, bytes);
  return intern_node(graph,
                     &(Node){.op = OP_LITERAL, .type = type, .shape = shape, .numbers = numbers});
}

const Node *graph_iota(Graph *graph, const Shape *shape) {
  if (shape_size(shape) == 1) return graph_constant(graph, TYPE_I32, shape, 0);
  return intern_node(graph, &(Node){.op = OP_IOTA, .type = TYPE_I32, .shape = shape});
}

const Node *graph_input(Graph *graph, int index, Type type, const Shape *shape) {
  return intern_node(
      graph,
      &(Node){.op = OP_INPUT, .type = type, .batched = true, .shape = shape, .index = index});
}

const Node *graph_variable(Graph *graph, int index, Type type, const Shape *shape) {
  return intern_node(graph,
                     &(Node){.op = OP_VARIABLE, .type = type, .shape = shape, .index = index});
}

const Node *graph_setting(Graph *graph, int index) {
  Type type = index < SETTING_RATE_SCALE ? TYPE_I32 : TYPE_F32;
  return intern_node(graph,
                     &(Node){.op = OP_SETTING, .type = type, .shape = &(Shape){0}, .index = index});
}
