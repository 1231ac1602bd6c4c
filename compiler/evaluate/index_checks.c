#include "compiler/evaluate/index_checks.h"

#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/operators.h"
#include "compiler/evaluate/totals.h"
#include "compiler/evaluate/weights.h"

#include <inttypes.h>
#include <math.h>

static const Node *count_misses(Graph *graph, const Node *x, int64_t low, int64_t end) {
  // A float is truncated. It is tested as it is, so that a NaN misses too.
  const Node *below = graph_scalar(graph, x->type, (double)low - 1);
  const Node *above = graph_scalar(graph, x->type, (double)end);
  const Node *hits = graph_binary(graph, OP_AND, graph_binary(graph, OP_LESS, below, x),
                                  graph_binary(graph, OP_LESS, x, above));
  return sum_of_elements(graph, graph_cast(graph, graph_unary(graph, OP_NOT, hits), TYPE_F32));
}

static void check_when_known(Evaluator *evaluator, const Node *indices, int64_t low, int64_t end) {
  bool was_float = indices->op == OP_CAST && indices->operands[0]->type == TYPE_F32;
  const Node *misses =
      count_misses(evaluator->graph, was_float ? indices->operands[0] : indices, low, end);
  Value known = known_value(evaluator, tensor_value(misses));
  if (is_number(known) && number_of(known) > 0)
    fail(evaluator, "an index is out of range: it must be from %" PRId64 " to %" PRId64, low,
         end - 1);
  if (is_number(known) ||
      (evaluator->purpose == FOR_METRIC && needs_of(evaluator, misses).running_sums))
    return;
  const char *message = arena_format(
      evaluator->arena, "an index at %s is out of range: it must be from %" PRId64 " to %" PRId64,
      span_text(evaluator->arena, evaluator->at), low, end - 1);
  IndexCheck check = {message, misses, evaluator->purpose == FOR_MODEL ? IN_MODEL : IN_TRAINING};
  // The rows of a `data_mean` come by again in training.
  if (evaluator->initializing) check.place = misses->batched ? IN_TRAINING : IN_FIRST_VALUE;
  PUSH(evaluator->arena, evaluator->index_checks, check);
}

const Node *require_in_range(Evaluator *evaluator, const Node *x, int64_t low, int64_t end) {
  bool is_checked_in_data = mark_as_index(evaluator, x, &low, end);
  const Node *indices = graph_cast(evaluator->graph, x, TYPE_I32);
  if (end == 0) return indices;
  Interval known = interval_of(evaluator, indices);
  Interval allowed = {fmax(known.low, (double)low), fmin(known.high, (double)end - 1)};
  if (!is_checked_in_data && (known.low < allowed.low || known.high > allowed.high))
    check_when_known(evaluator, indices, low, end);
  assume_interval(evaluator, indices, allowed);
  return indices;
}

void close_index_checks(Evaluator *evaluator, const Node *scan) {
  spend(evaluator, evaluator->index_checks.count / 8);
  for (int i = 0; i < evaluator->index_checks.count; i++) {
    const Node **misses = &evaluator->index_checks.items[i].misses;
    if (node_varies_in(*misses, scan->scan.loop))
      *misses =
          sum_of_elements(evaluator->graph, graph_scan_stack(evaluator->graph, scan, *misses));
  }
}

void add_index_checks(Evaluator *evaluator, bool only_of_model) {
  Graph *graph = evaluator->graph;
  for (int i = 0; i < evaluator->index_checks.count; i++) {
    IndexCheck check = evaluator->index_checks.items[i];
    if (only_of_model && check.place == IN_TRAINING) continue;
    Weight *fault = find_weight(evaluator, check.message);
    if (!fault)
      fault = add_weight(evaluator, check.message, ROLE_FAULT, graph_scalar(graph, TYPE_F32, 0));
    const Node **count = check.place == IN_FIRST_VALUE ? &fault->initial : &fault->current;
    if (check.misses->batched) check.misses = graph_batch_sum(graph, check.misses);
    *count = graph_binary(graph, OP_ADD, *count, check.misses);
  }
}
