#include "compiler/evaluate/index_checks.h"

#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/operators.h"
#include "compiler/evaluate/totals.h"
#include "compiler/evaluate/weights.h"

#include <inttypes.h>
#include <math.h>

enum { MAX_TRACED_DEPTH = 256 };

// A compile error if `holds` is known to be false anywhere, and else a count for the kernels to
// keep.
static void require(Evaluator *evaluator, const Node *holds, const char *subject,
                    const char *complaint) {
  Graph *graph = evaluator->graph;
  const Node *misses =
      sum_of_elements(graph, graph_cast(graph, graph_unary(graph, OP_NOT, holds), TYPE_F32));
  Value known = known_value(evaluator, tensor_value(misses));
  if (is_number(known) && number_of(known) > 0) fail(evaluator, "%s %s", subject, complaint);
  if (is_number(known) ||
      (evaluator->purpose == FOR_METRIC && needs_of(evaluator, misses).running_sums))
    return;
  const char *message = arena_format(evaluator->arena, "%s at %s %s", subject,
                                     span_text(evaluator->arena, evaluator->at), complaint);
  IndexCheck check = {message, misses, evaluator->purpose == FOR_MODEL ? IN_MODEL : IN_TRAINING};
  // The rows of a `data_mean` come by again in training.
  if (evaluator->initializing) check.place = misses->batched ? IN_TRAINING : IN_FIRST_VALUE;
  PUSH(evaluator->arena, evaluator->index_checks, check);
}

// below < x < above, which is false for NaN.
static const Node *is_between(Graph *graph, double below, const Node *x, double above) {
  return graph_binary(graph, OP_AND,
                      graph_binary(graph, OP_LESS, graph_scalar(graph, x->type, below), x),
                      graph_binary(graph, OP_LESS, x, graph_scalar(graph, x->type, above)));
}

// A cast saturates for NaN or a huge float, and arithmetic on that may wrap round into range.
// This gives floats of x's shape that are NaN where x stems from such a cast, or NULL if it cannot.
static const Node *failed_casts(Evaluator *evaluator, Table *found, const Node *x, int depth) {
  Graph *graph = evaluator->graph;
  bool is_clipped = x->op == OP_MAXIMUM || modulus_of(x) > 0; // which the author meant
  if (x->type != TYPE_I32 || is_clipped || depth > MAX_TRACED_DEPTH) return NULL;
  if (x->op == OP_CAST && x->operands[0]->type == TYPE_F32)
    return graph_select(graph, is_between(graph, -0x1p31, x->operands[0], 0x1p31),
                        graph_scalar(graph, TYPE_F32, 0), graph_scalar(graph, TYPE_F32, NAN));
  bool rearranges = node_is_move(x) || x->op == OP_CONCAT || x->op == OP_GATHER ||
                    x->op == OP_SELECT || (x->op == OP_REDUCE && x->reduce.kind != REDUCE_ARGMAX);
  if (!rearranges && !op_is_elementwise(x->op)) return NULL;
  const Node *const *known = table_find(found, &x->id, sizeof x->id);
  if (known) return *known;

  const Node **operands = spend_memory(evaluator, x->operand_count, sizeof *operands);
  const Node **result = spend_memory(evaluator, 1, sizeof *result);
  for (int i = 0; i < x->operand_count; i++) {
    bool chooses = (x->op == OP_SELECT && i == 0) || (x->op == OP_GATHER && i == 1);
    const Node *failed = chooses ? NULL : failed_casts(evaluator, found, x->operands[i], depth + 1);
    if (failed)
      *result = *result && !rearranges ? graph_binary(graph, OP_ADD, *result, failed) : failed;
    operands[i] = chooses  ? x->operands[i]
                  : failed ? failed
                           : graph_constant(graph, TYPE_F32, x->operands[i]->shape, 0);
  }
  if (*result && rearranges) *result = graph_rebuild(graph, x, operands);
  *table_place(found, &x->id, sizeof x->id) = result;
  return *result;
}

static void check_indices(Evaluator *evaluator, const Node *indices, int64_t low, int64_t end) {
  Graph *graph = evaluator->graph;
  const Node *hits = is_between(graph, (double)low - 1, indices, (double)end);
  const Node *failed = failed_casts(evaluator, &(Table){.arena = evaluator->arena}, indices, 0);
  if (failed)
    hits = graph_binary(graph, OP_AND, hits, graph_binary(graph, OP_EQUAL, failed, failed));
  require(evaluator, hits, "an index",
          arena_format(evaluator->arena, "is out of range: it must be from %" PRId64 " to %" PRId64,
                       low, end - 1));
}

const Node *require_in_range(Evaluator *evaluator, const Node *x, int64_t low, int64_t end) {
  bool is_checked_in_data = mark_as_index(evaluator, x, &low, end);
  const Node *indices = graph_cast(evaluator->graph, x, TYPE_I32);
  if (end == 0) return indices;
  Interval known = interval_of(evaluator, indices);
  Interval allowed = {fmax(known.low, (double)low), fmin(known.high, (double)end - 1)};
  if (!is_checked_in_data && (known.low < allowed.low || known.high > allowed.high))
    check_indices(evaluator, indices, low, end);
  assume_interval(evaluator, indices, allowed);
  return indices;
}

void require_no_wrap(Evaluator *evaluator, const Node *integers, const Node *estimate) {
  Graph *graph = evaluator->graph;
  Interval known = interval_of(evaluator, estimate);
  if (known.low > INT32_MIN && known.high < INT32_MAX) return;
  // A result that wrapped is off by a multiple of 2^32, which is far more than any rounding.
  const Node *gap =
      graph_binary(graph, OP_SUBTRACT, estimate, graph_cast(graph, integers, TYPE_F32));
  // Floats give NaN for a product that overflows and then meets a 0, where integers are right.
  const Node *wrapped = graph_binary(graph, OP_LESS, graph_scalar(graph, TYPE_F32, 0x1p31),
                                     graph_unary(graph, OP_ABS, gap));
  require(evaluator, graph_unary(graph, OP_NOT, wrapped), "a sum or product of integers",
          "does not fit in i32: take it of float(x)");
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
