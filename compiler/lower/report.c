// What is logged after each pass over the data: losses, metrics and the learning rate.
#include "compiler/evaluate/scope.h"
#include "compiler/evaluate/totals.h"
#include "compiler/lower/lowering.h"

#include <string.h>

enum { MAX_REPORTED = 1000 };

// How often the current pass has asked for the name before.
static int claim(Evaluator *evaluator, const char *name) {
  return count_up(&evaluator->counters, arena_format(evaluator->arena, "/report/%s", name));
}

// These are members of the JSON lines, beside the metrics.
static void check_name(Evaluator *evaluator, const char *name) {
  static const char *const reserved[] = {"event", "epoch", "rows", "seconds", "learning_rate"};
  bool is_taken =
      strncmp(name, "val_", 4) == 0 || (evaluator->stage->name && strcmp(name, "stage") == 0);
  for (int i = 0; i < COUNT_OF(reserved); i++) is_taken |= strcmp(name, reserved[i]) == 0;
  if (is_taken || claim(evaluator, name))
    fail(evaluator,
         "the logs already use the name \"%s\"\nhelp: give the metric or the term "
         "another, with `name = \"...\"`",
         name);
}

const char *logger_of(const Evaluator *evaluator, const char *name) {
  for (int i = 0; i < evaluator->added_metrics.count; i++)
    if (strcmp(evaluator->added_metrics.items[i].name, name) == 0) return "add_metric";
  for (int i = 0; i < evaluator->shown.count; i++)
    if (strcmp(evaluator->shown.items[i].name, name) == 0) return "show";
  return NULL;
}

// Losses and their terms are better lower, as are the library's metrics that say nothing else.
TfccBetter better_of(const Lowering *lowering, const char *name) {
  Evaluator *evaluator = lowering->evaluator;
  if (logger_of(evaluator, name)) return BETTER_UNKNOWN;
  const Function *metric = table_find(&lowering->metrics, name, strlen(name));
  if (!metric) return BETTER_LOWER;
  Value better = waiting_argument(evaluator, metric, "better");
  if (values_equal(evaluator, better, string_value("higher"))) return BETTER_HIGHER;
  return values_equal(evaluator, better, string_value("lower")) ||
                 (better.kind == VALUE_UNSET && metric->declaration->span.source->is_library)
             ? BETTER_LOWER
             : BETTER_UNKNOWN;
}

static void add_report(Lowering *lowering, const char *name, const Node *value, bool is_gauge) {
  Entry *report = &lowering->report;
  for (int i = 0; i < report->outputs.count; i++)
    if (strcmp(report->outputs.items[i].name, name) == 0) return;
  if (report->outputs.count == MAX_REPORTED)
    fail(lowering->evaluator, "metrics and named terms are past the limit of 1,000");
  PUSH(lowering->evaluator->arena, report->outputs,
       (Output){name, value, .is_gauge = is_gauge, .better = better_of(lowering, name)});
}

void report_mean(Lowering *lowering, const char *name, const Node *batch_sum) {
  check_name(lowering->evaluator, name);
  add_report(lowering, name, running_mean(lowering->evaluator, name, batch_sum).before, false);
}

static const char *metric_name(Evaluator *evaluator, const Head *head, const Function *function) {
  const char *name = scope_name_from(evaluator, waiting_argument(evaluator, function, "name"));
  if (!name || !*name) name = function->declaration->name;
  if (head->name) name = arena_format(evaluator->arena, "%s_%s", head->name, name);
  const char *uses = arena_format(evaluator->arena, "/metric/%s", name);
  return numbered_name(evaluator->arena, name, count_up(&evaluator->counters, uses));
}

// A metric is averaged over the rows, unless it does so itself with data_mean.
static void lower_metric(Lowering *lowering, int index, Value metric) {
  Evaluator *evaluator = lowering->evaluator;
  const Head *head = &lowering->heads.items[index];
  const char *name = evaluator->metric =
      metric_name(evaluator, head, to_function(evaluator, metric));
  check_name(evaluator, name);
  *table_place(&lowering->metrics, name, strlen(name)) = (void *)to_function(evaluator, metric);
  label_nodes(lowering, name);
  Value target = target_of(lowering, index);
  evaluator->compared[0] = target.node;
  evaluator->compared[1] = head->prediction.kind == VALUE_TENSOR ? head->prediction.node : NULL;
  evaluator->purpose = FOR_METRIC;
  evaluator->metric_tests_gaps = false;
  Value result = call_with_two(evaluator, metric, target, head->prediction);

  const Node *value = mean_of_elements(evaluator->graph, to_type(evaluator, result, TYPE_F32));
  Needs needs = needs_of(evaluator, value);
  if (needs.rows && needs.running_sums)
    fail(evaluator,
         "the metric `%s` mixes a `data_mean` with the values of single examples\n"
         "help: compute its result from data_means alone",
         name);
  add_report(lowering, name, needs.running_sums ? value : metric_mean(evaluator, value), false);
  evaluator->purpose = FOR_TRAINING;
}

void lower_metrics(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  Value metrics = train_key(evaluator, "metrics");
  lowering->metrics.arena = evaluator->arena;
  if (is_none(metrics)) return;
  if (metrics.kind != VALUE_LIST)
    fail(evaluator, "`metrics` must be a list, but is %s\nhelp: put it in `[]`",
         describe(evaluator, metrics));
  const Expression *written = key_expression(evaluator, "metrics");
  bool is_by_head = metrics.depth > 1;
  for (int head = 0; head < lowering->heads.count; head++) {
    Value own = is_by_head ? share_of_head(lowering, "metrics", metrics, head) : metrics;
    if (own.kind != VALUE_LIST) own = list_of(evaluator, &own, !is_none(own));
    for (int i = 0; i < own.count; i++) {
      bool is_spelt_out = written->kind == EXPRESSION_LIST;
      point_at(evaluator,
               is_spelt_out ? written->items.items[is_by_head ? head : i]->span : written->span);
      lower_metric(lowering, head, own.items[i]);
    }
  }
}

// The entry runs on a batch of one row, so the sum over it is that row.
static void add_picture(Lowering *lowering, Output shown) {
  Evaluator *evaluator = lowering->evaluator;
  Graph *graph = evaluator->graph;
  const char *path = arena_format(evaluator->arena, PICTURE_PREFIX "%s", shown.name);
  const Weight *picture = find_weight(evaluator, path);
  if (picture && variable_of(evaluator, picture)->role != ROLE_PICTURE)
    fail(evaluator, "the name `%s` is taken\nhelp: rename the weight or the picture", path);
  if (picture) return;
  picture = add_weight(evaluator, path, ROLE_PICTURE,
                       graph_constant(graph, TYPE_F32, shown.value->shape, 0));
  const Node *value = shown.value->batched ? graph_batch_sum(graph, shown.value) : shown.value;
  PUSH(evaluator->arena, lowering->show.assignments, (Assignment){picture->index, value});
}

void lower_shown(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  for (int i = 0; i < evaluator->shown.count; i++) {
    Output shown = evaluator->shown.items[i];
    label_nodes(lowering, shown.name);
    if (shown.value->shape->rank) {
      add_picture(lowering, shown);
    } else if (needs_of(evaluator, shown.value).rows) {
      report_mean(lowering, shown.name, graph_batch_sum(evaluator->graph, shown.value));
    } else {
      check_name(evaluator, shown.name);
      add_report(lowering, shown.name, shown.value, true);
    }
  }
}

// That of the first optimizer that has one.
void report_learning_rate(Lowering *lowering) {
  for (int i = 0; i < lowering->optimizers.count; i++) {
    Value rate = lowering->optimizers.items[i].learning_rate;
    if (!is_number(rate) && rate.kind != VALUE_TENSOR) continue;
    const Node *node = to_type(lowering->evaluator, rate, TYPE_F32);
    if (!node->shape->rank && !needs_of(lowering->evaluator, node).rows)
      add_report(lowering, "learning_rate", node, true);
  }
}
