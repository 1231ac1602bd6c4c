#include "compiler/lower/lowering.h"

#include "compiler/evaluate/index_checks.h"
#include "compiler/evaluate/scope.h"

enum { USUAL_ROWS = 32 };

void label_nodes(Lowering *lowering, const char *label) {
  lowering->site.label = label;
  lowering->evaluator->graph->origin.scope = label;
}

Entry take_updates(Lowering *lowering, bool only_totals) {
  Evaluator *evaluator = lowering->evaluator;
  Entry entry = {0};
  for (int i = 0; i < evaluator->weights.count; i++) {
    Weight *weight = evaluator->weights.items[i];
    const Variable *variable = variable_of(evaluator, weight);
    if (weight->current != variable->node && (!only_totals || variable->role >= ROLE_TOTAL))
      PUSH(evaluator->arena, entry.assignments, (Assignment){i, weight->current});
    weight->current = variable->node;
  }
  return entry;
}

static void evaluate_train_block(Lowering *lowering, bool training) {
  Evaluator *evaluator = lowering->evaluator;
  Scope scope = scope_root(evaluator, "train/");
  Frame frame = {.declaration = evaluator->program->main->train,
                 .scope = &scope,
                 .site = &lowering->site,
                 .training = training,
                 .trainable = true};
  evaluator->purpose = FOR_TRAINING;
  enter_frame(evaluator, &frame);
  lower_objective(lowering, training);
  lower_metrics(lowering);
  choose_optimizer(lowering);
  if (training) {
    apply_optimizer(lowering);
    report_learning_rate(lowering);
    evaluator->model->training = read_training(lowering);
    lowering->module->usual_rows = evaluator->model->training->batch_size;
  }
  add_index_checks(evaluator, false);
  leave_frame(evaluator);
}

static Entry evaluate_pass(Lowering *lowering, bool training) {
  Evaluator *evaluator = lowering->evaluator;
  evaluator->in_second_pass = training;
  evaluator->counters = evaluator->intervals = (Table){.arena = evaluator->arena};
  evaluator->terms.count = evaluator->added_metrics.count = evaluator->index_checks.count = 0;
  evaluator->iterations = 0;
  evaluator->compared[0] = evaluator->compared[1] = NULL;
  evaluate_model(lowering, training);
  if (evaluator->program->main->train) evaluate_train_block(lowering, training);
  Entry updates = take_updates(lowering, !training);
  return evaluator->program->main->train ? updates : (Entry){0};
}

static Entry predictions(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  add_index_checks(evaluator, true);
  Entry entry = take_updates(lowering, true);
  for (int i = 0; i < lowering->outputs.count; i++) {
    Output output = lowering->outputs.items[i];
    if (output.value->type == TYPE_BOOL)
      output.value = graph_cast(evaluator->graph, output.value, TYPE_I32);
    PUSH(evaluator->arena, entry.outputs, output);
  }
  return entry;
}

static void check_both_passes_agree(Evaluator *evaluator) {
  for (int i = 0; i < evaluator->weights.count; i++) {
    const Weight *weight = evaluator->weights.items[i];
    const Variable *variable = variable_of(evaluator, weight);
    if (weight->seen_in_training || variable->role >= ROLE_TOTAL) continue;
    point_at(evaluator, weight->span);
    fail_for_one_pass(evaluator, variable->name, false);
  }
}

static const Node *without_probe(Graph *graph, const Node *old, const Node *node, void *context) {
  (void)context;
  bool is_probe = old->op == OP_VARIABLE && old->index >= FIRST_PROBE;
  return is_probe ? graph_constant(graph, old->type, old->shape, 0) : node;
}

static void remove_probes(Module *module) {
  Arena *arena = module->graph->arena;
  for (int i = 0; i < module->entries.count; i++) {
    NodeList roots = entry_roots(arena, &module->entries.items[i]);
    graph_rewrite(module->graph, roots.items, roots.count, without_probe, NULL);
    module->entries.items[i] = entry_with_roots(arena, &module->entries.items[i], roots.items);
  }
}

void lower_program(Evaluator *evaluator) {
  Module *module = &evaluator->model->module;
  Lowering lowering = {evaluator, module, .site = {0}};
  module->usual_rows = USUAL_ROWS;

  evaluate_globals(evaluator);
  check_train_keys(evaluator);
  read_redraw(&lowering);
  declare_inputs(&lowering);
  Entry evaluate = evaluate_pass(&lowering, false);
  Entry predict = predictions(&lowering);
  Entry train = evaluate_pass(&lowering, true);
  if (evaluator->has_learnt) start_again(evaluator);
  check_both_passes_agree(evaluator);

  Entry check = {0};
  for (int i = 0; i < evaluator->checks.count; i++)
    PUSH(evaluator->arena, check.outputs, evaluator->checks.items[i]);
  unsigned over_batches = ENTRY_TAKES_ROWS | ENTRY_IS_COLLECTIVE;
  lower_initialization(&lowering);
  module_add_entry(module, ENTRY_CHECK, ENTRY_IS_COLLECTIVE, check);
  module_add_entry(module, ENTRY_PREDICT, ENTRY_TAKES_ROWS, predict);
  module_add_entry(module, ENTRY_TRAIN, over_batches | ENTRY_ADVANCES_STEP, train);
  module_add_entry(module, ENTRY_EVALUATE, over_batches, evaluate);
  module_add_entry(module, ENTRY_REPORT, ENTRY_IS_COLLECTIVE, lowering.report);
  module_add_entry(module, ENTRY_GENERATE, ENTRY_TAKES_ROWS, lowering.generate);
  if (evaluator->model->training) lower_preparations(&lowering);
  if (evaluator->has_probes) remove_probes(module);
  describe_parts(&lowering);
  spend(evaluator, 0);
}
