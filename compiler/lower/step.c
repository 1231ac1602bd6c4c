// One update: the gradients of an objective, accumulated and clipped, go to the optimizers, and
// their results through the constraints into the moving averages.
#include "compiler/evaluate/operators.h"
#include "compiler/evaluate/scope.h"
#include "compiler/lower/lowering.h"
#include "ir/autodiff/gradient.h"

#include <math.h>

// An optimizer at work. The lists have an item for each of its params that the objective reaches.
typedef struct {
  Lowering *lowering;
  const Optimizer *optimizer;
  const char *path; // of its states
  Value params, gradients;
} Update;

#define CALL_LIBRARY(evaluator, name, ...)                                                         \
  call_library(evaluator, name, (Argument[]){__VA_ARGS__}, COUNT_OF(((Argument[]){__VA_ARGS__})))

static Argument given(Value value) {
  return (Argument){.value = value};
}

// A stage's first optimizer has "optimizer/", and its second "optimizer/#2/". In a later stage,
// they have "optimizer/NAME#1/" and so on.
static const char *path_of(const Lowering *lowering, const Optimizer *optimizer) {
  const Evaluator *evaluator = lowering->evaluator;
  int number = (int)(optimizer - lowering->optimizers.items) + 1;
  if (number == 1 && !evaluator->stage_number) return "optimizer/";
  return arena_format(evaluator->arena, "optimizer/%s#%d/",
                      evaluator->stage_number ? evaluator->stage->name : "", number);
}

// Makes what is evaluated next belong to the optimizer, and to the param if `index` is one's.
static Weight *focus_on(const Update *update, int index) {
  Evaluator *evaluator = update->lowering->evaluator;
  const Node *leaf = index < 0 ? NULL : update->params.items[index].node;
  Weight *weight = leaf ? weight_behind(evaluator, leaf) : NULL;
  const char *name = weight ? variable_of(evaluator, weight)->name : "optimizer";
  *evaluator->frame->scope =
      scope_root(evaluator, weight ? arena_format(evaluator->arena, "%s%s/", update->path, name)
                                   : update->path);
  evaluator->own_step = update->optimizer->step;
  point_at(evaluator, update->optimizer->span);
  label_nodes(update->lowering, leaf && leaf->origin.scope ? leaf->origin.scope : name);
  return weight;
}

// ---- Gradients ----

static void find_gradients(Update *updates, int count) {
  Lowering *lowering = updates->lowering;
  Evaluator *evaluator = lowering->evaluator;
  NodeList leaves = {0};
  for (const Update *update = updates; update < updates + count; update++)
    for (int i = 0; i < evaluator->weights.count; i++)
      if (optimizer_takes(update->optimizer, i))
        PUSH(evaluator->arena, leaves, lowering->module->variables.items[i].node);
  const Node **found = NEW_ARRAY(evaluator->arena, const Node *, leaves.count);
  differentiate(evaluator->graph, updates->optimizer->objective, leaves.items, leaves.count, found);

  for (Update *update = updates; update < updates + count; update++) {
    update->params = list_create(evaluator, leaves.count);
    update->gradients = list_create(evaluator, leaves.count);
    int taken = 0, reached = 0;
    for (int i = 0; i < leaves.count; i++) {
      if (!optimizer_takes(update->optimizer, leaves.items[i]->index)) continue;
      taken++;
      if (!found[i]) continue;
      update->params.items[reached] = tensor_value(leaves.items[i]);
      update->gradients.items[reached++] = tensor_value(found[i]);
    }
    update->params.count = update->gradients.count = reached;
    if (!taken || reached || evaluator->has_learnt) continue;
    bool is_alone = lowering->optimizers.count == 1 && !evaluator->freezings.count;
    point_at(evaluator,
             is_alone ? key_expression(evaluator, "loss")->span : update->optimizer->span);
    fail(evaluator,
         "the loss has no gradient by any parameter%s\n"
         "help: `argmax`, comparisons and `stop_gradient` pass none on",
         is_alone ? "" : " of this optimizer");
  }
}

// Whether this batch completes the gradient of an update.
static const Node *is_due(const Update *update) {
  Evaluator *evaluator = update->lowering->evaluator;
  Value steps = integer_value(update->optimizer->accumulation);
  Value place =
      apply_binary(evaluator, TOKEN_MODULO, tensor_value(update->optimizer->batches), steps);
  return apply_binary(evaluator, TOKEN_EQUAL, place, integer_value(steps.integer - 1)).node;
}

static void accumulate(Update *update) {
  int64_t steps = update->optimizer->accumulation;
  for (int i = 0; steps > 1 && i < update->params.count; i++) {
    focus_on(update, i);
    update->gradients.items[i] =
        CALL_LIBRARY(update->lowering->evaluator, "accumulated", given(update->gradients.items[i]),
                     given(integer_value(steps)), given(tensor_value(is_due(update))));
  }
}

static void clip_together(Update *updates, int count, Value norm) {
  Evaluator *evaluator = updates->lowering->evaluator;
  if (is_none(norm) || norm.kind == VALUE_UNSET) return;
  label_nodes(updates->lowering, "optimizer");
  Value all = list_create(evaluator, 0);
  for (int i = 0; i < count; i++) all = list_join(evaluator, all, updates[i].gradients);
  const Value *next = CALL_LIBRARY(evaluator, "clip_by_global_norm", given(all), given(norm)).items;
  for (Update *update = updates; update < updates + count; update++)
    for (int i = 0; i < update->gradients.count; i++) update->gradients.items[i] = *next++;
}

// The train block's norm is that of all gradients. Keras gives it to an optimizer, so that works
// too.
static void clip(Update *updates, int count) {
  Evaluator *evaluator = updates->lowering->evaluator;
  Value norm = train_key(evaluator, "global_clipnorm");
  clip_together(updates, count, norm);
  for (Update *update = updates; is_none(norm) && update < updates + count; update++) {
    point_at(evaluator, update->optimizer->span);
    clip_together(update, 1,
                  waiting_argument(evaluator, update->optimizer->function, "global_clipnorm"));
  }
}

// ---- Next values ----

static Value constrained(Evaluator *evaluator, const Weight *weight, Value value) {
  if (weight->constraint.kind != VALUE_FUNCTION) return value;
  return call_function(evaluator, weight->constraint.function, &(Argument){.value = value}, 1);
}

static const Node *next_value(Evaluator *evaluator, const char *name, const Node *like,
                              Value next) {
  const Node *node = to_type(evaluator, next, TYPE_F32);
  if (node->shape != like->shape || node->batched)
    fail(evaluator,
         "the optimizer must give the next value of %s, %s for all examples, but gave %s", name,
         tensor_text(evaluator->arena, like), describe(evaluator, next));
  return node;
}

static const Node *next_of(Evaluator *evaluator, const Weight *weight, Value next) {
  const Variable *variable = variable_of(evaluator, weight);
  return next_value(evaluator, arena_format(evaluator->arena, "`%s`", variable->name),
                    variable->node, next);
}

// The optimizer has been in focus since before it gave `next`.
static void settle(const Update *update, Weight *weight, Value next) {
  Evaluator *evaluator = update->lowering->evaluator;
  const Value *common = update->optimizer->common;
  if (!is_none(common[COMMON_USE_EMA]) && to_bool(evaluator, common[COMMON_USE_EMA], "`use_ema`")) {
    next = CALL_LIBRARY(
        evaluator, "with_ema", given(tensor_value(next_of(evaluator, weight, next))),
        given(tensor_value(variable_of(evaluator, weight)->node)),
        given(common[COMMON_EMA_MOMENTUM]), given(common[COMMON_EMA_OVERWRITE_FREQUENCY]));
    const Weight *average = find_weight(evaluator, scope_path(evaluator, "with_ema/average"));
    variable_of(evaluator, average)->average_of = weight->index + 1;
  }
  weight->current = next_of(evaluator, weight, constrained(evaluator, weight, next));
}

// Leaves the variables from `first` on as they were, unless the condition holds.
static void update_only_if(Evaluator *evaluator, const Node *condition, int first, TfccRole role) {
  for (int i = first; i < evaluator->weights.count; i++) {
    Weight *weight = evaluator->weights.items[i];
    const Variable *variable = variable_of(evaluator, weight);
    if (variable->role == role && weight->current != variable->node)
      weight->current = graph_select(evaluator->graph, condition, weight->current, variable->node);
  }
}

static Value call_optimizer(const Update *update, Argument *arguments, int count) {
  Value rate = update->optimizer->learning_rate;
  if (!is_none(rate)) arguments[count++] = (Argument){"learning_rate", rate, NULL};
  return call_function(update->lowering->evaluator, update->optimizer->function, arguments, count);
}

static void update_param(const Update *update, int index) {
  Evaluator *evaluator = update->lowering->evaluator;
  Weight *weight = focus_on(update, index);
  Value param = update->params.items[index];
  int first_state = evaluator->weights.count;
  Value next =
      call_optimizer(update, (Argument[3]){given(param), given(update->gradients.items[index])}, 2);
  if (update->optimizer->accumulation > 1) {
    update_only_if(evaluator, is_due(update), first_state, ROLE_OPTIMIZER);
    next = tensor_value(graph_select(evaluator->graph, is_due(update),
                                     next_of(evaluator, weight, next), param.node));
  }
  settle(update, weight, next);
}

// ---- Line searches ----
//
// The params hold the accepted point, so that all but the training step see that. The step
// evaluates the model at the trial point, which is the accepted one plus a state.

static const Node *is_new_batch(const Update *update, TfccTraining *training) {
  Lowering *lowering = update->lowering;
  Graph *graph = lowering->module->graph;
  const Node *zero = graph_scalar(graph, TYPE_I32, 0);
  int64_t times = update->optimizer->times;
  if (!training->search_steps || times < training->search_steps) training->search_steps = times;
  training->batch_varies = lowering->optimizers.count > 1 || data_varies(lowering);
  const Node *same = training->batch_varies ? zero : graph_setting(graph, SETTING_SAME_ROWS);
  if (times > 1) same = graph_binary(graph, OP_ADD, same, repetition(lowering->evaluator));
  return graph_binary(graph, OP_EQUAL, same, zero);
}

// Moves the loss, the gradients and the model's states to the point, and returns the loss.
static const Node *evaluate_at(Update *update, Value point) {
  Evaluator *evaluator = update->lowering->evaluator;
  Graph *graph = evaluator->graph;
  Value parts = CALL_LIBRARY(evaluator, "from_vector", given(point), given(update->params));
  const Node **values = current_values(evaluator);
  NodeList roots = {0};
  for (int i = 0; i < evaluator->weights.count; i++) {
    const Variable *variable = &update->lowering->module->variables.items[i];
    PUSH(evaluator->arena, roots, variable->role == ROLE_STATE ? values[i] : variable->node);
    values[i] = variable->node;
  }
  for (int i = 0; i < parts.count; i++) {
    values[update->params.items[i].node->index] = parts.items[i].node;
    PUSH(evaluator->arena, roots, update->gradients.items[i].node);
  }
  PUSH(evaluator->arena, roots, update->optimizer->objective);
  replay(update->lowering, (Replay){.values = values}, roots);

  const Node *const *next = roots.items;
  for (int i = 0; i < evaluator->weights.count; i++, next++)
    if (update->lowering->module->variables.items[i].role == ROLE_STATE)
      evaluator->weights.items[i]->current = *next;
  for (int i = 0; i < parts.count; i++) update->gradients.items[i] = tensor_value(*next++);
  const Node *is_finite = graph_binary(graph, OP_LESS, graph_unary(graph, OP_ABS, *next),
                                       graph_scalar(graph, TYPE_F32, INFINITY));
  update_only_if(evaluator, is_finite, 0, ROLE_STATE);
  return *next;
}

static Value as_vector(Evaluator *evaluator, Value tensors) {
  return CALL_LIBRARY(evaluator, "as_vector", given(tensors));
}

// One of the two points that the optimizer gave, with a tensor for each param.
static Value point_from(const Update *update, Value points, int index) {
  Evaluator *evaluator = update->lowering->evaluator;
  if (points.kind != VALUE_LIST || points.count != 2)
    fail(evaluator,
         "an optimizer that takes the loss must give [trial point, accepted point], but gave %s",
         describe(evaluator, points));
  const Node *vector = next_value(evaluator, "its params",
                                  as_vector(evaluator, update->params).node, points.items[index]);
  return CALL_LIBRARY(evaluator, "from_vector", given(tensor_value(vector)), given(update->params));
}

static void search(Update *update, TfccTraining *training) {
  Evaluator *evaluator = update->lowering->evaluator;
  focus_on(update, -1);
  Value accepted = as_vector(evaluator, update->params);
  Weight *offset = add_weight(evaluator, scope_path(evaluator, "trial_offset"), ROLE_OPTIMIZER,
                              graph_constant(evaluator->graph, TYPE_F32, accepted.node->shape, 0));
  offset->seen_in_training = true;
  Value is_new = tensor_value(is_new_batch(update, training));
  // With one step for each batch, going back would undo every step.
  Value goes_back = update->optimizer->times > 1 ? is_new : bool_value(false);
  Value point = CALL_LIBRARY(evaluator, "trial_point", given(accepted),
                             given(tensor_value(offset->current)), given(goes_back));
  Value loss = tensor_value(evaluate_at(update, point));
  clip(update, 1);
  Value points =
      call_optimizer(update,
                     (Argument[5]){given(point), given(as_vector(evaluator, update->gradients)),
                                   given(loss), given(is_new)},
                     4);
  Value trials = point_from(update, points, 0), kept = point_from(update, points, 1);
  for (int i = 0; i < trials.count; i++) {
    Weight *weight = focus_on(update, i);
    settle(update, weight, kept.items[i]);
    trials.items[i] = CALL_LIBRARY(evaluator, "trial_offset",
                                   given(constrained(evaluator, weight, trials.items[i])),
                                   given(tensor_value(weight->current)));
  }
  offset->current = as_vector(evaluator, trials).node;
}

// ---- The whole ----

void apply_optimizers(Lowering *lowering, const Optimizer *const *optimizers, int count,
                      TfccTraining *training) {
  Evaluator *evaluator = lowering->evaluator;
  Update *updates = NEW_ARRAY(evaluator->arena, Update, count);
  for (int i = 0; i < count; i++)
    updates[i] = (Update){lowering, optimizers[i], .path = path_of(lowering, optimizers[i])};
  label_nodes(lowering, "optimizer");
  find_gradients(updates, count);

  Scope *outer = evaluator->frame->scope, scope = scope_root(evaluator, updates->path);
  evaluator->frame->scope = &scope;
  evaluator->graph->origin.phase = PHASE_UPDATE;
  evaluator->purpose = FOR_OPTIMIZER;
  if (updates->optimizer->searches) {
    if (updates->params.count) search(updates, training);
  } else {
    for (int i = 0; i < count; i++) accumulate(&updates[i]);
    clip(updates, count);
    for (const Update *update = updates; update < updates + count; update++)
      for (int i = 0; i < update->params.count; i++) update_param(update, i);
  }
  evaluator->own_step = NULL;
  evaluator->purpose = FOR_TRAINING;
  evaluator->graph->origin.phase = PHASE_FORWARD;
  evaluator->frame->scope = outer;
}
