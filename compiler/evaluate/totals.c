#include "compiler/evaluate/totals.h"

#include "compiler/evaluate/scope.h"
#include "compiler/evaluate/weights.h"
#include <math.h>

static Weight *total_named(Evaluator *evaluator, const char *name, const char *part,
                           const Shape *shape) {
  const char *path = arena_format(evaluator->arena, "totals/%s/%s", name, part);
  Weight *total = find_weight(evaluator, path);
  if (!total)
    return add_weight(evaluator, path, ROLE_TOTAL,
                      graph_constant(evaluator->graph, TYPE_F32, shape, 0));
  if (variable_of(evaluator, total)->role != ROLE_TOTAL || total->initial->shape != shape)
    fail(evaluator, "the name `%s` is taken\nhelp: rename the weight or the metric", path);
  return total;
}

// Kahan's summation: `lost` holds what rounding has dropped from `sum`, and joins the next term.
static RunningMean running_sum(Evaluator *evaluator, const char *name, const Node *term) {
  Graph *graph = evaluator->graph;
  Weight *sum = total_named(evaluator, name, "sum", term->shape);
  Weight *lost = total_named(evaluator, name, "lost", term->shape);
  const Node *before = variable_of(evaluator, sum)->node;
  term = graph_binary(graph, OP_ADD, term, variable_of(evaluator, lost)->node);
  sum->current = graph_binary(graph, OP_ADD, before, term);
  const Node *dropped = graph_binary(graph, OP_SUBTRACT, term,
                                     graph_binary(graph, OP_SUBTRACT, sum->current, before));
  const Node *is_finite = graph_binary(graph, OP_LESS, graph_unary(graph, OP_ABS, sum->current),
                                       graph_scalar(graph, TYPE_F32, INFINITY));
  lost->current = graph_select(graph, is_finite, dropped, graph_scalar(graph, TYPE_F32, 0));
  return (RunningMean){before, sum->current};
}

static RunningMean running_rows(Evaluator *evaluator) {
  Graph *graph = evaluator->graph;
  const Node *rows = graph_cast(graph, graph_setting(graph, SETTING_BATCH_ROWS), TYPE_F32);
  return running_sum(evaluator, "rows", rows);
}

RunningMean running_mean(Evaluator *evaluator, const char *name, const Node *batch_sum) {
  RunningMean sum = running_sum(evaluator, name, batch_sum);
  RunningMean rows = running_rows(evaluator);
  weight_behind(evaluator, sum.before)->is_running_sum = true;
  return (RunningMean){graph_binary(evaluator->graph, OP_DIVIDE, sum.before, rows.before),
                       graph_binary(evaluator->graph, OP_DIVIDE, sum.after, rows.after)};
}

static const char *next_name(Evaluator *evaluator, const Node *x) {
  if (needs_of(evaluator, x).running_sums)
    fail(evaluator,
         "a metric has one pass over the data, so it cannot use a `data_mean` in another\n"
         "help: for a variance, take data_mean(x * x) - data_mean(x) ** 2");
  const char *stem = arena_format(evaluator->arena, "%s/mean", evaluator->metric);
  return numbered_name(evaluator->arena, stem, count_up(&evaluator->counters, stem));
}

RunningMean running_mean_of(Evaluator *evaluator, const char *name, PresentPart x,
                            const Node *otherwise) {
  Graph *graph = evaluator->graph;
  RunningMean mean = running_mean(evaluator, name, graph_batch_sum(graph, x.values));
  if (!x.share) return mean;
  name = arena_format(evaluator->arena, "%s/" PRESENT_TOTAL, name);
  RunningMean share = running_mean(evaluator, name, graph_batch_sum(graph, x.share));
  return (RunningMean){mean_of_present(graph, mean.before, share.before, otherwise),
                       mean_of_present(graph, mean.after, share.after, otherwise)};
}

const Node *metric_mean(Evaluator *evaluator, const Node *x) {
  const char *name = next_name(evaluator, x);
  return running_mean_of(evaluator, name, present_part(evaluator, x),
                         graph_scalar(evaluator->graph, TYPE_F32, 0))
      .before;
}

const Node *metric_sum(Evaluator *evaluator, const Node *x) {
  const Node *batch_sum = graph_batch_sum(evaluator->graph, present_part(evaluator, x).values);
  const Node *sum = running_sum(evaluator, next_name(evaluator, x), batch_sum).before;
  weight_behind(evaluator, sum)->is_running_sum = true;
  return sum;
}

const Node *kept_from_first_batch(Evaluator *evaluator, const Node *x) {
  Graph *graph = evaluator->graph;
  Weight *kept = total_named(evaluator, next_name(evaluator, x), "first", x->shape);
  const Node *is_first = graph_binary(graph, OP_EQUAL, running_rows(evaluator).before,
                                      graph_scalar(graph, TYPE_F32, 0));
  kept->current = graph_select(graph, is_first, x, variable_of(evaluator, kept)->node);
  return kept->current;
}

Needs needs_of(Evaluator *evaluator, const Node *x) {
  NodeList order = graph_order(evaluator->graph, &x, 1);
  spend(evaluator, 4 * (int64_t)order.count);
  Needs needs = {0};
  for (int i = 0; i < order.count; i++) {
    const Weight *weight = weight_behind(evaluator, order.items[i]);
    needs.rows |= order.items[i]->batched;
    needs.running_sums |= weight && weight->is_running_sum;
  }
  return needs;
}
