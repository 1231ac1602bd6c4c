// A training step: the objective's gradients, clipped, and given to the optimizer one by one.
#include "compiler/evaluate/operators.h"
#include "compiler/evaluate/scope.h"
#include "compiler/lower/lowering.h"
#include "ir/autodiff/gradient.h"

void choose_optimizer(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  Graph *graph = evaluator->graph;
  label_nodes(lowering, "optimizer");
  bool plateaus = !is_none(train_key(evaluator, "reduce_lr_on_plateau"));
  const Function *function = to_function(evaluator, train_key(evaluator, "optimizer"));
  lowering->optimizer = (Value){.kind = VALUE_FUNCTION, .function = function};
  Value rate = waiting_argument(evaluator, function, "learning_rate");
  if (rate.kind == VALUE_UNSET && plateaus)
    fail(evaluator, "`reduce_lr_on_plateau` needs an optimizer with a `learning_rate`");
  // A schedule that was not given the step waits for it.
  Argument step = {.value = tensor_value(graph_setting(graph, SETTING_STEP))};
  if (rate.kind == VALUE_FUNCTION) rate = call_function(evaluator, rate.function, &step, 1);
  if (plateaus)
    rate = apply_binary(evaluator, TOKEN_TIMES, rate,
                        tensor_value(graph_setting(graph, SETTING_RATE_SCALE)));
  lowering->learning_rate = rate.kind == VALUE_UNSET ? NONE : rate;
}

// The parameters that training reaches, and a list of their gradients.
static Value find_gradients(Lowering *lowering, NodeList *parameters) {
  Evaluator *evaluator = lowering->evaluator;
  NodeList trainable = {0};
  for (int i = 0; i < evaluator->weights.count; i++)
    if (evaluator->weights.items[i]->is_trained)
      PUSH(evaluator->arena, trainable, lowering->module->variables.items[i].node);
  const Node **found = NEW_ARRAY(evaluator->arena, const Node *, trainable.count);
  differentiate(evaluator->graph, lowering->objective, trainable.items, trainable.count, found);

  Value gradients = list_create(evaluator, trainable.count);
  for (int i = 0; i < trainable.count; i++) {
    if (!found[i]) continue;
    gradients.items[parameters->count] = tensor_value(found[i]);
    PUSH(evaluator->arena, *parameters, trainable.items[i]);
  }
  gradients.count = parameters->count;
  point_at_key(evaluator, "loss");
  if (trainable.count && !parameters->count && !evaluator->has_learnt)
    fail(evaluator, "the loss has no gradient by any parameter\n"
                    "help: `argmax`, comparisons and `stop_gradient` pass none on");
  return gradients;
}

// Keras takes this as an argument of the optimizer, so that works too.
static Value clip_together(Lowering *lowering, Value gradients) {
  Evaluator *evaluator = lowering->evaluator;
  Value norm = train_key(evaluator, "global_clipnorm");
  if (is_none(norm)) {
    point_at_key(evaluator, "optimizer");
    norm = waiting_argument(evaluator, lowering->optimizer.function, "global_clipnorm");
  }
  if (is_none(norm) || norm.kind == VALUE_UNSET) return gradients;
  Argument arguments[] = {{.value = gradients}, {.value = norm}};
  return call_library(evaluator, "clip_by_global_norm", arguments, COUNT_OF(arguments));
}

static void update_parameter(Lowering *lowering, const Node *leaf, Value gradient) {
  Evaluator *evaluator = lowering->evaluator;
  Weight *weight = weight_behind(evaluator, leaf);
  const char *name = variable_of(evaluator, weight)->name;
  Scope *outer = evaluator->frame->scope;
  Scope scope = scope_root(evaluator, arena_format(evaluator->arena, "optimizer/%s/", name));
  evaluator->frame->scope = &scope;
  label_nodes(lowering, leaf->origin.scope ? leaf->origin.scope : name);

  Argument arguments[] = {{.value = tensor_value(leaf)},
                          {.value = gradient},
                          {"learning_rate", lowering->learning_rate, NULL}};
  Value next = call_function(evaluator, lowering->optimizer.function, arguments,
                             is_none(lowering->learning_rate) ? 2 : 3);
  if (weight->constraint.kind == VALUE_FUNCTION)
    next = call_function(evaluator, weight->constraint.function, &(Argument){.value = next}, 1);
  weight->current = to_type(evaluator, next, TYPE_F32);
  if (weight->current->shape != leaf->shape || weight->current->batched)
    fail(evaluator,
         "the optimizer must give the next value of `%s`, %s for all examples, but gave %s", name,
         tensor_text(evaluator->arena, leaf), describe(evaluator, next));
  evaluator->frame->scope = outer;
}

void apply_optimizer(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  NodeList parameters = {0};
  Value gradients = find_gradients(lowering, &parameters);
  evaluator->graph->origin.phase = PHASE_UPDATE;
  gradients = clip_together(lowering, gradients);
  evaluator->purpose = FOR_OPTIMIZER;
  point_at_key(evaluator, "optimizer");
  for (int i = 0; i < parameters.count; i++)
    update_parameter(lowering, parameters.items[i], gradients.items[i]);
  evaluator->purpose = FOR_TRAINING;
  evaluator->graph->origin.phase = PHASE_FORWARD;
}
