// What the builders share. Nothing outside this folder needs it.
#pragma once

#include "ir/graph/graph.h"
#include "ir/support/invariant.h"

// Literals are folded only into results of at most this many elements.
enum { MAX_FOLDED_ELEMENTS = 4096 };

// The graph's one copy of these bytes, which must have no unset padding.
const void *intern_bytes(Graph *graph, const void *bytes, size_t size);
// The one node with the draft's operation, type, shape, operands and attributes. It is batched if
// the draft or an operand is; for SCAN_FINAL and SCAN_STACK the draft alone decides.
const Node *intern_node(Graph *graph, const Node *draft);

static inline bool node_is_known(const Node *node) {
  return node->op == OP_CONSTANT || node->op == OP_LITERAL;
}

static inline double known_element(const Node *node, int64_t element) {
  return node->op == OP_CONSTANT ? node->number : node->numbers[element];
}

// The view that stretches `source` to `shape` by NumPy's rule.
View view_broadcast(const Shape *source, const Shape *shape);
