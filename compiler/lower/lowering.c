#include "compiler/lower/lowering.h"

#include "compiler/evaluate/index_checks.h"
#include "compiler/evaluate/scope.h"

enum { USUAL_ROWS = 32, OVER_BATCHES = ENTRY_TAKES_ROWS | ENTRY_IS_COLLECTIVE };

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

// ---- Passes ----

static void begin_pass(Lowering *lowering, bool training) {
  Evaluator *evaluator = lowering->evaluator;
  evaluator->in_second_pass = training;
  evaluator->counters = evaluator->intervals = (Table){.arena = evaluator->arena};
  evaluator->terms.count = evaluator->added_metrics.count = evaluator->index_checks.count = 0;
  evaluator->shown.count = 0;
  evaluator->iterations = 0;
  evaluator->compared[0] = evaluator->compared[1] = NULL;
  evaluate_model(lowering, training);
}

// `training` is NULL in a pass for evaluation.
static Entry evaluate_train_block(Lowering *lowering, TfccTraining *training) {
  Evaluator *evaluator = lowering->evaluator;
  Scope scope = scope_root(evaluator, "train/");
  Frame frame = {.declaration = evaluator->stage,
                 .scope = &scope,
                 .site = &lowering->site,
                 .training = training,
                 .trainable = true};
  evaluator->purpose = FOR_TRAINING;
  enter_frame(evaluator, &frame);
  if (!training) lowering->report = (Entry){0};
  lower_objective(lowering, training);
  lower_metrics(lowering);
  lower_shown(lowering);
  choose_optimizers(lowering);
  if (training) {
    lower_turns(lowering, training);
    report_learning_rate(lowering);
    read_training(lowering, training);
  } else if (!evaluator->freezings.count) {
    freeze_for_stage(lowering);
  }
  add_index_checks(evaluator, false);
  leave_frame(evaluator);
  return take_updates(lowering, !training);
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

static void add_entry(Lowering *lowering, const char *prefix, const char *name, unsigned flags,
                      Entry entry) {
  Arena *arena = lowering->evaluator->arena;
  module_add_entry(lowering->module, arena_format(arena, "%s%s", prefix, name), flags, entry);
}

// ---- Stages ----

typedef struct {
  Entry train, evaluate, report;
} StageEntries;

// A loss says what an output's scores mean, and may scale it back, so each stage has its say.
static void keep_predictions(Lowering *lowering) {
  Entry latest = predictions(lowering);
  if (!lowering->predict.outputs.count) lowering->predict = latest;
  for (int i = 0; i < lowering->heads.count; i++)
    if (lowering->heads.items[i].loss) lowering->predict.outputs.items[i] = latest.outputs.items[i];
}

static StageEntries lower_stage(Lowering *lowering, TfccTraining *training) {
  Evaluator *evaluator = lowering->evaluator;
  StageEntries entries;
  read_redraw(lowering);
  if (evaluator->stage_number) begin_pass(lowering, false);
  entries.evaluate = evaluate_train_block(lowering, NULL);
  keep_predictions(lowering);
  if (evaluator->freezings.count) { // frozen layers add no penalties
    begin_pass(lowering, false);
    entries.evaluate = evaluate_train_block(lowering, NULL);
  }
  begin_pass(lowering, true);
  entries.train = evaluate_train_block(lowering, training);
  entries.report = lowering->report;
  thaw(evaluator);
  return entries;
}

// The model's first pass has been made.
static const StageEntries *lower_stages(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  Model *model = evaluator->model;
  DeclarationList stages = evaluator->program->main->stages;
  StageEntries *entries = NEW_ARRAY(evaluator->arena, StageEntries, stages.count);
  for (int i = 0; i < stages.count; i++) {
    const char *name = stages.items[i]->name;
    TfccTraining training = {
        name, .prefix = i + 1 < stages.count ? arena_format(evaluator->arena, "%s:", name) : ""};
    evaluator->stage = stages.items[i];
    evaluator->stage_number = i;
    entries[i] = lower_stage(lowering, &training);
    PUSH(evaluator->arena, model->stages, training);
    model->training = &model->stages.items[i];
    lowering->module->usual_rows = training.batch_size;
  }
  evaluator->stage_number = 0;
  if (stages.count) return entries;
  lowering->predict = predictions(lowering);
  begin_pass(lowering, true);
  take_updates(lowering, false);
  return entries;
}

static void add_stage_entries(Lowering *lowering, int stage, StageEntries entries) {
  const char *prefix = lowering->evaluator->model->stages.items[stage].prefix;
  add_entry(lowering, prefix, ENTRY_BEGIN, ENTRY_IS_COLLECTIVE, first_values(lowering, stage));
  add_entry(lowering, prefix, ENTRY_TRAIN, OVER_BATCHES | ENTRY_ADVANCES_STEP, entries.train);
  add_entry(lowering, prefix, ENTRY_EVALUATE, OVER_BATCHES, entries.evaluate);
  add_entry(lowering, prefix, ENTRY_REPORT, ENTRY_IS_COLLECTIVE, entries.report);
}

// ---- Further models ----

typedef struct {
  Entry predict, generate;
} ModelEntries;

static const ModelEntries *lower_further_models(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  DeclarationList models = evaluator->program->main->models;
  ModelEntries *entries = NEW_ARRAY(evaluator->arena, ModelEntries, models.count);
  entries[0] = (ModelEntries){lowering->predict, lowering->generate};
  for (int i = 1; i < models.count; i++) {
    const char *name = models.items[i]->name;
    evaluator->model_number = i;
    declare_inputs(lowering, models.items[i]);
    begin_pass(lowering, false);
    finish_data(lowering);
    fit_horizon(lowering);
    entries[i] = (ModelEntries){predictions(lowering), lowering->generate};
    PUSH(evaluator->arena, evaluator->model->further_models,
         (TfccSignature){name, arena_format(evaluator->arena, "%s:", name), lowering->first_column,
                         lowering->module->columns.count - lowering->first_column});
  }
  evaluator->model_number = 0;
  return entries;
}

// ---- The whole ----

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
  Model *model = evaluator->model;
  Module *module = &model->module;
  Lowering lowering = {evaluator, module, .term_uses.arena = evaluator->arena};
  module->usual_rows = USUAL_ROWS;

  evaluate_globals(evaluator);
  check_train_keys(evaluator);
  declare_inputs(&lowering, evaluator->program->main->model);
  begin_pass(&lowering, false);
  finish_data(&lowering);
  int sites = evaluator->sites.count; // the summary is that of the first pass
  const StageEntries *stages = lower_stages(&lowering);
  if (evaluator->has_learnt) start_again(evaluator);
  check_both_passes_agree(evaluator);
  check_terms_are_minimized(&lowering);
  const ModelEntries *models = lower_further_models(&lowering);
  if (evaluator->has_learnt) start_again(evaluator);
  evaluator->sites.count = sites;

  Entry check = {0};
  for (int i = 0; i < evaluator->checks.count; i++)
    PUSH(evaluator->arena, check.outputs, evaluator->checks.items[i]);
  module_add_entry(module, ENTRY_INITIALIZE, ENTRY_IS_COLLECTIVE, first_values(&lowering, -1));
  module_add_entry(module, ENTRY_CHECK, ENTRY_IS_COLLECTIVE, check);
  for (int i = 0; i <= model->further_models.count; i++) {
    const char *prefix = model_signature(model, i).prefix;
    add_entry(&lowering, prefix, ENTRY_PREDICT, ENTRY_TAKES_ROWS, models[i].predict);
    add_entry(&lowering, prefix, ENTRY_GENERATE, ENTRY_TAKES_ROWS, models[i].generate);
  }
  for (int i = 0; i < model->stages.count; i++) add_stage_entries(&lowering, i, stages[i]);
  module_add_entry(module, ENTRY_SHOW, OVER_BATCHES, lowering.show);
  if (model->training) lower_preparations(&lowering);
  if (evaluator->has_probes) remove_probes(module);
  describe_parts(&lowering);
  spend(evaluator, 0);
}
