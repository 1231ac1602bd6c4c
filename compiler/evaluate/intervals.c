#include "compiler/evaluate/index_checks.h"

#include <math.h>

enum { MAX_INTERVAL_DEPTH = 64 };

static double as_result_of(NumberType real, const Node *node, double value) {
  if (node->type == TYPE_I32) return node->op == OP_CAST ? trunc(value) : floor(value);
  return node->type == TYPE_F32 ? number_rounded(real, value) : value;
}

// Rounding is monotonic too, so only the ends need it.
static Interval of_corners(NumberType real, const Node *node, Interval a, Interval b) {
  Interval exact = interval_of_corners(node->op, a, b);
  return (Interval){as_result_of(real, node, exact.low), as_result_of(real, node, exact.high)};
}

static Interval of_leaf(const Node *node) {
  Interval all = EMPTY_INTERVAL;
  switch (node->op) {
  case OP_CONSTANT: return interval_at(node->number);
  case OP_IOTA: return (Interval){0, (double)shape_size(node->shape) - 1};
  case OP_SCAN_INDEX: return (Interval){0, (double)node->scan.loop->trip_count - 1};
  case OP_LITERAL:
    for (int64_t i = 0; i < shape_size(node->shape); i++)
      all = interval_hull(all, interval_at(node->numbers[i]));
    return all;
  default: return node->type == TYPE_U8 ? (Interval){0, UINT8_MAX} : UNBOUNDED;
  }
}

double modulus_of(const Node *node) {
  if (node->op != OP_SUBTRACT || node->type != TYPE_I32 || node->operands[1]->op != OP_MULTIPLY)
    return 0;
  const Node *quotient = node->operands[1]->operands[0], *n = node->operands[1]->operands[1];
  bool matches = quotient->op == OP_DIVIDE && quotient->operands[0] == node->operands[0] &&
                 quotient->operands[1] == n;
  return matches && n->op == OP_CONSTANT ? n->number : 0;
}

static Interval interval_within(Evaluator *evaluator, const Node *node, int depth);

static Interval compute(Evaluator *evaluator, const Node *node, int depth) {
  if (node->type == TYPE_BOOL) return (Interval){0, 1};
  if (op_is_leaf(node->op)) return of_leaf(node);
  if (modulus_of(node) > 0) return (Interval){0, modulus_of(node) - 1};
  if (node->op == OP_RANDOM) return (Interval){0, 1 - 0x1p-24};
  if (node->op == OP_REDUCE) {
    double count = (double)shape_size(node->operands[0]->shape) / (double)shape_size(node->shape);
    if (node->reduce.kind == REDUCE_ARGMAX) return (Interval){0, count - 1};
    Interval each = interval_within(evaluator, node->operands[0], depth + 1);
    if (node->reduce.kind != REDUCE_SUM) return each;
    // The bounds of a sum of floats leave room for its rounding.
    double slack = node->type == TYPE_F32 ? count * fmax(-each.low, each.high) * 0x1p-10 : 0;
    return isfinite(slack) ? (Interval){count * each.low - slack, count * each.high + slack}
                           : UNBOUNDED;
  }
  if (node->op == OP_CONCAT) {
    Interval all = EMPTY_INTERVAL;
    for (int i = 0; i < node->operand_count; i++)
      all = interval_hull(all, interval_within(evaluator, node->operands[i], depth + 1));
    return all;
  }
  if (!op_is_elementwise(node->op) && !node_is_move(node) && node->op != OP_GATHER)
    return UNBOUNDED;

  const Node *first = node->operands[node->op == OP_SELECT];
  Interval a = interval_within(evaluator, first, depth + 1);
  Interval b = interval_within(evaluator, node->operands[node->operand_count - 1], depth + 1);
  // What may be NaN stays so, however it is clipped.
  if (node->type == TYPE_F32 && isinf(fmin(a.low, b.low))) return UNBOUNDED;
  switch (node->op) {
  case OP_VIEW:
    return view_is_inside(node->view, node->shape, first->shape)
               ? a
               : interval_hull(a, interval_at(node->view->fill));
  case OP_RESHAPE:
  case OP_GATHER:
  case OP_STOP_GRADIENT: return a;
  case OP_SELECT: return interval_hull(a, b);
  case OP_MODULO: return interval_hull(b, interval_at(0));
  case OP_DIVIDE: return b.low > 0 ? of_corners(evaluator->model->real, node, a, b) : UNBOUNDED;
  case OP_CAST:
  case OP_FLOOR:
  case OP_NEGATE:
  case OP_ADD:
  case OP_SUBTRACT:
  case OP_MULTIPLY:
  case OP_MAXIMUM:
  case OP_MINIMUM: return of_corners(evaluator->model->real, node, a, b);
  default: return UNBOUNDED;
  }
}

static Interval interval_within(Evaluator *evaluator, const Node *node, int depth) {
  const Interval *known = table_find(&evaluator->intervals, &node->id, sizeof node->id);
  if (known) return *known;
  if (depth > MAX_INTERVAL_DEPTH) return UNBOUNDED;
  Interval interval = compute(evaluator, node, depth);
  if (node->type == TYPE_I32 && (interval.low < INT32_MIN || interval.high > INT32_MAX))
    interval = (Interval){INT32_MIN, INT32_MAX};
  assume_interval(evaluator, node, interval);
  return interval;
}

Interval interval_of(Evaluator *evaluator, const Node *node) {
  return interval_within(evaluator, node, 0);
}

void assume_interval(Evaluator *evaluator, const Node *node, Interval interval) {
  Interval *kept = spend_memory(evaluator, 1, sizeof *kept);
  *kept = interval;
  *table_place(&evaluator->intervals, &node->id, sizeof node->id) = kept;
}
