// The number that training lowers: each head's loss against its target, and the terms of add_loss.
#include "compiler/lower/lowering.h"

#include "compiler/evaluate/natives/natives.h"
#include "ir/support/text.h"

#include <string.h>

// A sum of losses. Those that all examples share, such as penalties on weights, are kept apart.
typedef struct {
  const Node *own, *shared;
} Loss;

static Loss no_loss(Graph *graph) {
  return (Loss){graph_scalar(graph, TYPE_F32, 0), graph_scalar(graph, TYPE_F32, 0)};
}

static void add_to_loss(Graph *graph, Loss *loss, const Node *term) {
  const Node **part = term->batched ? &loss->own : &loss->shared;
  *part = graph_binary(graph, OP_ADD, *part, term);
}

static const Node *sum_over_batch(Graph *graph, const Node *x) {
  return node_is_constant(x, 0) ? x : graph_batch_sum(graph, x);
}

static void report_loss(Lowering *lowering, const char *name, Loss loss) {
  Graph *graph = lowering->module->graph;
  report_mean(lowering, name,
              graph_binary(graph, OP_ADD, sum_over_batch(graph, loss.own),
                           sum_over_batch(graph, loss.shared)));
}

// ---- Heads and targets ----

Value share_of_head(const Lowering *lowering, const char *key, Value value, int head) {
  if (value.kind != VALUE_LIST) return value;
  if (value.count == lowering->heads.count) return value.items[head];
  point_at_key(lowering->evaluator, key);
  fail(lowering->evaluator,
       "`%s` lists %d items, but there are %d outputs with a target\nhelp: give one for each", key,
       value.count, lowering->heads.count);
}

// Only this key can read the model's inputs.
static Value evaluate_target_key(const Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  if (is_none(lowering->data_target))
    return train_key_with(evaluator, "target", lowering->inputs.items);
  point_at_key(evaluator, "target");
  if (key_expression(evaluator, "target"))
    fail(evaluator, "the data block gives the target already\nhelp: remove one of the two");
  return lowering->data_target;
}

// Several outputs and one target make one head, whose loss gets the list of the outputs.
static void make_heads(Lowering *lowering, Value target) {
  Evaluator *evaluator = lowering->evaluator;
  int count = lowering->outputs.count;
  Value outputs = list_create(evaluator, count);
  for (int i = 0; i < count; i++) outputs.items[i] = tensor_value(lowering->outputs.items[i].value);
  bool is_joint = count > 1 && !is_none(target) && target.kind != VALUE_LIST;
  int heads = is_joint ? 1 : count;
  if (lowering->heads.count && lowering->heads.count != heads)
    fail(evaluator, "the model must have the same outputs whether `training` is true or false");
  while (lowering->heads.count < heads) PUSH(evaluator->arena, lowering->heads, {0});
  for (int i = 0; i < heads; i++) {
    Head *head = &lowering->heads.items[i];
    head->name = heads > 1 ? lowering->outputs.items[i].name : NULL;
    head->loss = NULL;
    head->output = head->prediction = is_joint ? outputs : outputs.items[i];
    head->target = heads > 1 ? share_of_head(lowering, "target", target, i) : target;
  }
}

// The output's type at first. If that turns out to be used as an index, evaluation starts again.
static TensorType default_target(Lowering *lowering, int head, bool *is_open) {
  Evaluator *evaluator = lowering->evaluator;
  TensorType type = {TYPE_F32, .shape = *lowering->heads.items[head].output.node->shape};
  *is_open = !has_learnt(evaluator, LESSON_TARGET_IS_INDEX, head, 0);
  if (*is_open) return type;
  if (type.shape.rank) type.shape.extents[--type.shape.rank] = 0;
  type.type = TYPE_I32;
  return type;
}

Value target_of(Lowering *lowering, int index) {
  Evaluator *evaluator = lowering->evaluator;
  Head *head = &lowering->heads.items[index];
  if (!is_none(head->target) && head->target.kind != VALUE_TYPE) {
    head->target = tensor_value(to_tensor(evaluator, head->target));
    if (!evaluator->in_second_pass)
      head->column = column_behind_target(lowering, head->target.node);
    return head->target;
  }
  if (!head->column) {
    if (lowering->generate.outputs.count)
      fail(evaluator,
           "the data block makes up no target\nhelp: bind `target` there, or write `loss = none`");
    bool is_open = false;
    TensorType type =
        is_none(head->target) ? default_target(lowering, index, &is_open) : *head->target.type;
    head->column = add_column(lowering, head->name ? head->name : "target", &type, true);
    evaluator->column_uses.items[head->column] = (ColumnUse){.is_open = is_open, .output = index};
  }
  return head->target = column_value(lowering, head->column);
}

// Returns the scaled target, and gives the head its prediction in the data's units.
static Value standardize(Lowering *lowering, int index, Value target) {
  Evaluator *evaluator = lowering->evaluator;
  Head *head = &lowering->heads.items[index];
  point_at_key(evaluator, "standardize_target");
  if (head->output.kind != VALUE_TENSOR)
    fail(evaluator, "a target that several outputs share cannot be standardized");
  Argument arguments[] = {{.value = target},
                          {.value = head->output},
                          {"name", string_value(head->name ? head->name : "target"), NULL}};
  Value pair = call_library(evaluator, "standardized_target", arguments, COUNT_OF(arguments));
  head->prediction = pair.items[1];
  lowering->outputs.items[index].value = head->prediction.node;
  return pair.items[0];
}

// ---- Losses ----

// Should the target hold classes: whether the output has a score for each. A loss of the user's
// own may as well want the right class to score lowest.
static TfccScores class_scores(const Lowering *lowering, const Head *head, const Function *loss) {
  const Node *output = head->output.node;
  int64_t size = shape_size(output->shape), targets = shape_size(head->target.node->shape);
  int64_t classes =
      head->column ? lowering->module->columns.items[head->column].index_limit : size / targets;
  if (size != targets && size != targets * classes) return SCORES_NONE;
  if (are_logits(lowering->evaluator, output)) return SCORES_LOGITS;
  bool is_known =
      has_logits(lowering->evaluator, output) || loss->declaration->span.source->is_library;
  return is_known ? SCORES_PROBABILITIES : SCORES_NONE;
}

static const Node *head_loss(Lowering *lowering, int index, Value loss, bool training) {
  Evaluator *evaluator = lowering->evaluator;
  const Head *head = &lowering->heads.items[index];
  const Function *function = to_function(evaluator, loss);
  Value target = target_of(lowering, index);
  Value scales = share_of_head(lowering, "standardize_target",
                               train_key(evaluator, "standardize_target"), index);
  if (!is_none(scales) && to_bool(evaluator, scales, "`standardize_target`")) {
    if (head->column && has_learnt(evaluator, LESSON_TARGET_IS_INDEX, index, 0))
      fail(evaluator, "class labels cannot be standardized\nhelp: remove this key");
    target = standardize(lowering, index, target);
  }

  point_at_key(evaluator, "loss");
  evaluator->compared[0] = target.node;
  evaluator->compared[1] = head->output.kind == VALUE_TENSOR ? head->output.node : NULL;
  Value losses = call_with_two(evaluator, loss, target, head->output);
  if (head->column) evaluator->column_uses.items[head->column].is_open = false;
  if ((head->column || !is_none(lowering->data_target)) && head->output.kind == VALUE_TENSOR)
    lowering->outputs.items[index].scores = class_scores(lowering, head, function);
  losses = tensor_value(to_type(evaluator, losses, TYPE_F32));

  Value weights = train_key(evaluator, "class_weight");
  if (lowering->heads.count > 1) weights = share_of_head(lowering, "class_weight", weights, index);
  if (training && !is_none(weights)) {
    Argument arguments[] = {
        {.value = losses}, {.value = target}, {.value = head->output}, {.value = weights}};
    losses = call_library(evaluator, "class_weighted", arguments, COUNT_OF(arguments));
  }
  return mean_of_elements(evaluator->graph, losses.node);
}

static const Node *loss_weight(Lowering *lowering, int head) {
  Evaluator *evaluator = lowering->evaluator;
  Value weight =
      share_of_head(lowering, "loss_weights", train_key(evaluator, "loss_weights"), head);
  const Node *node = to_type(evaluator, is_none(weight) ? integer_value(1) : weight, TYPE_F32);
  if (node->shape->rank) fail(evaluator, "a loss's weight must be one number");
  return node;
}

// Terms of one name are logged as one.
static void report_terms(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  Table sums = {.arena = evaluator->arena};
  LIST(const char *) names = {0};
  for (int i = 0; i < evaluator->terms.count; i++) {
    Output term = evaluator->terms.items[i];
    void **place = table_place(&sums, term.name, strlen(term.name));
    if (!*place) {
      *place = arena_copy(evaluator->arena, (Loss[]){no_loss(evaluator->graph)}, sizeof(Loss));
      PUSH(evaluator->arena, names, term.name);
    }
    add_to_loss(evaluator->graph, *place, term.value);
  }
  for (int i = 0; i < names.count; i++)
    report_loss(lowering, names.items[i],
                *(const Loss *)table_find(&sums, names.items[i], strlen(names.items[i])));
}

// ---- What is minimized ----

static TermUse *use_of(const Lowering *lowering, const char *name) {
  return table_find(&lowering->term_uses, name, strlen(name));
}

static void note_term(Lowering *lowering, const char *name) {
  Evaluator *evaluator = lowering->evaluator;
  if (!use_of(lowering, name)) {
    *table_place(&lowering->term_uses, name, strlen(name)) = NEW(evaluator->arena, TermUse);
    PUSH(evaluator->arena, lowering->term_names, name);
  }
  use_of(lowering, name)->is_in_training |= evaluator->in_second_pass;
}

// No names stand for all.
static bool is_among(SkipList names, const char *name) {
  for (int i = 0; i < names.count; i++)
    if (strcmp(names.patterns[i], name) == 0) return true;
  return names.count == 0;
}

static Loss sum_of_terms(const Lowering *lowering, SkipList names) {
  Evaluator *evaluator = lowering->evaluator;
  Loss total = no_loss(evaluator->graph);
  for (int i = 0; is_among(names, "loss") && i < lowering->heads.count; i++)
    if (lowering->heads.items[i].loss)
      add_to_loss(evaluator->graph, &total, lowering->heads.items[i].loss);
  for (int i = 0; i < evaluator->terms.count; i++)
    if (is_among(names, evaluator->terms.items[i].name))
      add_to_loss(evaluator->graph, &total, evaluator->terms.items[i].value);
  return total;
}

static _Noreturn void refuse_unknown_term(const Lowering *lowering, const char *name) {
  Text all = {.arena = lowering->evaluator->arena};
  for (int i = 0; i < lowering->term_names.count; i++)
    text_add(&all, "%s\"%s\"", i ? ", " : "", lowering->term_names.items[i]);
  fail(lowering->evaluator, "there is no term \"%s\" to minimize\nhelp: the terms are %s", name,
       text_string(&all));
}

const Node *objective_of(Lowering *lowering, Value minimize) {
  Graph *graph = lowering->module->graph;
  SkipList names = to_names(lowering->evaluator, minimize, "minimize");
  for (int i = 0; i < names.count; i++)
    if (!use_of(lowering, names.patterns[i])) refuse_unknown_term(lowering, names.patterns[i]);
  for (int i = 0; i < lowering->term_names.count; i++) {
    const char *name = lowering->term_names.items[i];
    use_of(lowering, name)->is_minimized |= is_among(names, name);
  }
  Loss total = sum_of_terms(lowering, names);
  const Node *rows = graph_cast(graph, graph_setting(graph, SETTING_BATCH_ROWS), TYPE_F32);
  const Node *mean = graph_binary(graph, OP_DIVIDE, sum_over_batch(graph, total.own), rows);
  return graph_binary(graph, OP_ADD, mean, total.shared);
}

void check_terms_are_minimized(Lowering *lowering) {
  for (int i = 0; i < lowering->term_names.count; i++) {
    const char *name = lowering->term_names.items[i];
    if (use_of(lowering, name)->is_minimized || !use_of(lowering, name)->is_in_training) continue;
    point_at_key(lowering->evaluator, "optimizer");
    fail(lowering->evaluator,
         "nothing minimizes the term \"%s\"\nhelp: list it in an optimizer's "
         "`minimize`, or %s",
         name,
         strcmp(name, "loss") == 0 ? "write `loss = none`" : "only log it, with `add_metric`");
  }
}

// ---- The whole ----

void lower_objective(Lowering *lowering, bool training) {
  Evaluator *evaluator = lowering->evaluator;
  Graph *graph = evaluator->graph;
  label_nodes(lowering, "loss");
  make_heads(lowering, evaluate_target_key(lowering));
  Value losses = train_key(evaluator, "loss");
  const Node **parts = NEW_ARRAY(evaluator->arena, const Node *, lowering->heads.count);
  bool has_loss = false;
  for (int i = 0; i < lowering->heads.count; i++) {
    point_at_key(evaluator, "loss");
    Value loss = share_of_head(lowering, "loss", losses, i);
    if (is_none(loss)) continue;
    has_loss = true;
    parts[i] = head_loss(lowering, i, loss, training);
    lowering->heads.items[i].loss =
        graph_binary(graph, OP_MULTIPLY, parts[i], loss_weight(lowering, i));
  }
  point_at_key(evaluator, "loss");
  if (training && !has_loss && !evaluator->terms.count)
    fail(evaluator, "there is nothing to train on: no loss, and no term of `add_loss`");
  if (has_loss) note_term(lowering, "loss");
  for (int i = 0; i < evaluator->terms.count; i++)
    note_term(lowering, evaluator->terms.items[i].name);

  report_loss(lowering, "loss", sum_of_terms(lowering, (SkipList){0}));
  for (int i = 0; i < lowering->heads.count; i++) {
    const char *name = lowering->heads.items[i].name;
    if (name && parts[i])
      report_mean(lowering, arena_format(evaluator->arena, "%s_loss", name),
                  graph_batch_sum(graph, parts[i]));
  }
  report_terms(lowering);
  for (int i = 0; i < evaluator->added_metrics.count; i++) {
    Output metric = evaluator->added_metrics.items[i];
    report_mean(lowering, metric.name, graph_batch_sum(graph, metric.value));
  }
}
