// Each element of a concatenation tests every part. Joining a few at a time, into stored pieces,
// keeps both that work and the size of a kernel bounded.
#include "ir/rewrite/rewrite.h"

enum { MOST_PARTS = 8 };

static const Node *join(Graph *graph, const Node *const *parts, int count, int axis) {
  if (count <= MOST_PARTS) return graph_concat(graph, parts, count, axis);
  int each = MOST_PARTS;
  while (each < quotient_up(count, MOST_PARTS)) each *= MOST_PARTS;
  const Node *pieces[MOST_PARTS];
  int piece_count = 0;
  for (int first = 0; first < count; first += each) {
    const Node *piece =
        join(graph, parts + first, count - first < each ? count - first : each, axis);
    pieces[piece_count++] = piece->op == OP_CONCAT ? graph_unary(graph, OP_COPY, piece) : piece;
  }
  return graph_concat(graph, pieces, piece_count, axis);
}

const Node *rewrite_wide_concat(Graph *graph, const Node *old, const Node *node, void *context) {
  (void)old, (void)context;
  return node->op == OP_CONCAT ? join(graph, node->operands, node->operand_count, node->axis)
                               : node;
}
