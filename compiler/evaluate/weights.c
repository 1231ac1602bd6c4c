#include "compiler/evaluate/weights.h"

#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/evaluate.h"
#include "compiler/evaluate/gaps.h"
#include "compiler/evaluate/scope.h"

#include <string.h>

Weight *find_weight(const Evaluator *evaluator, const char *path) {
  return table_find(&evaluator->weight_names, path, strlen(path));
}

static void name_weight(Evaluator *evaluator, Weight *weight, const char *path) {
  *table_place(&evaluator->weight_names, path, strlen(path)) = weight;
  variable_of(evaluator, weight)->name = path;
}

Weight *add_weight(Evaluator *evaluator, const char *path, TfccRole role, const Node *initial) {
  int index = evaluator->weights.count;
  const Node *leaf = graph_variable(evaluator->graph, index, initial->type, initial->shape);
  Weight *weight = spend_memory(evaluator, 1, sizeof *weight);
  *weight = (Weight){.index = index, .initial = initial, .current = leaf, .span = evaluator->at};
  PUSH(evaluator->arena, evaluator->weights, weight);
  PUSH(evaluator->arena, evaluator->model->module.variables,
       (Variable){path, leaf, role, .stage = role == ROLE_OPTIMIZER ? evaluator->stage_number : 0});
  name_weight(evaluator, weight, path);
  if (is_weight_role(role)) evaluator->frame->site->part.parameters += shape_size(initial->shape);
  return weight;
}

void fail_for_one_pass(Evaluator *evaluator, const char *path, bool in_training) {
  fail(evaluator,
       "`%s` exists only when `training` is %s\n"
       "help: the names must be the same either way: move it out of the `if`",
       path, in_training ? "true" : "false");
}

static _Noreturn void refuse_new_weight(Evaluator *evaluator, const char *path) {
  Suggestion suggestion = {.wanted = path};
  for (int i = 0; i < evaluator->weights.count; i++) {
    const Variable *variable = variable_of(evaluator, evaluator->weights.items[i]);
    if (is_weight_role(variable->role)) suggestion_offer(&suggestion, variable->name);
  }
  fail(evaluator,
       "only the first model makes weights, and `%s` has no `%s`\n"
       "help: call the same layers under the same names%s",
       evaluator->program->main->model->name, path, suggestion_text(evaluator->arena, &suggestion));
}

// The weight of that path, which an earlier pass or a call of the same name may have made.
static Weight *meet_weight(Evaluator *evaluator, const char *path, TfccRole role,
                           const Node *initial) {
  Weight *weight = find_weight(evaluator, path);
  if (!weight && evaluator->model_number) refuse_new_weight(evaluator, path);
  if (!weight && evaluator->in_second_pass && role != ROLE_OPTIMIZER)
    fail_for_one_pass(evaluator, path, true);
  if (!weight) weight = add_weight(evaluator, path, role, initial);
  const Variable *variable = variable_of(evaluator, weight);
  if (variable->role != role)
    fail(evaluator, "`%s` is a param in one place and a state in another", path);
  if (variable->node->shape != initial->shape || variable->node->type != initial->type)
    fail(evaluator, "`%s` is %s here, but %s at %s\nhelp: %s", path,
         tensor_text(evaluator->arena, initial), tensor_text(evaluator->arena, variable->node),
         span_text(evaluator->arena, weight->span),
         evaluator->in_second_pass ? "weights must be the same whether `training` is true or false"
                                   : "calls of one name share their weights");
  weight->seen_in_training |= evaluator->in_second_pass;
  return weight;
}

static const Node *share_random(Graph *graph, const Node *old, const Node *node, void *is_stuck) {
  *(bool *)is_stuck |= old->op == OP_INPUT;
  return node->op == OP_RANDOM ? graph_random(graph, node->operands[0], node->site, false) : node;
}

// Random numbers drawn on an earlier line differ by example, and are drawn again for all.
static const Node *first_value(Evaluator *evaluator, const char *path, Value value, bool is_param) {
  bool keeps_integers = !is_param && value.kind == VALUE_TENSOR && value.node->type == TYPE_I32;
  const Node *node = to_type(evaluator, value, keeps_integers ? TYPE_I32 : TYPE_F32);
  if (node->inside)
    fail(evaluator, "the first value of `%s` changes between the iterations of a scan", path);
  bool reads_example = false;
  graph_rewrite(evaluator->graph, &node, 1, share_random, &reads_example);
  if (reads_example || node->batched)
    fail(evaluator,
         "the first value of `%s` depends on the example\n"
         "help: use its shape, as in `zeros(shape(x))`, or `data_mean(x)`",
         path);
  return node;
}

// The data block's states are its own, but a param that it declares is the model's.
static const char *path_in_model(Evaluator *evaluator, const char *path) {
  const Scope *outermost = evaluator->frame->scope;
  if (!outermost->parent) return path + strlen(DATA_SCOPE);
  while (outermost->parent->parent) outermost = outermost->parent;
  if (has_learnt(evaluator, LESSON_MODELS_SCOPE, lesson_subject(outermost->name), 0)) return path;
  learn(evaluator, LESSON_MODELS_SCOPE, lesson_subject(outermost->name), 0);
  start_again(evaluator);
}

const Node *declare_weight(Evaluator *evaluator, const char *name,
                           const SyntaxStatement *statement) {
  bool is_param = statement->kind == SYNTAX_PARAM;
  bool in_optimizer = evaluator->purpose == FOR_OPTIMIZER;
  if (is_param && in_optimizer)
    fail(evaluator, "an optimizer cannot hold a param\nhelp: make it a `state`");
  const char *path = scope_path(evaluator, name);
  if (is_param && evaluator->in_data_block) path = path_in_model(evaluator, path);
  bool is_new = !find_weight(evaluator, path);
  const char *outer = evaluator->initializing;
  evaluator->initializing = path;
  Value value = evaluate(evaluator, statement->value);
  evaluator->initializing = outer;
  point_at(evaluator, statement->span);
  const Node *initial = first_value(evaluator, path, value, is_param);

  TfccRole role = is_param ? ROLE_PARAMETER : in_optimizer ? ROLE_OPTIMIZER : ROLE_STATE;
  Weight *mean = weight_behind(evaluator, initial);
  if (role == ROLE_STATE && mean && mean->is_anonymous &&
      statement->value->kind == EXPRESSION_CALL && !find_weight(evaluator, path)) {
    mean->is_anonymous = false;
    name_weight(evaluator, mean, path);
  }
  Weight *weight = meet_weight(evaluator, path, role, initial);
  if (weight->opening == evaluator->frame->scope->opening)
    fail(evaluator,
         "`%s` is declared twice in one scope\n"
         "help: rename one, or move it into a def: each call has a scope of its own",
         path);
  weight->opening = evaluator->frame->scope->opening;

  if (!is_param) return weight->current;
  weight->is_only_in_data = evaluator->in_data_block && (is_new || weight->is_only_in_data);
  weight->is_trained |= evaluator->frame->trainable && !evaluator->model_number;
  // A weight that other calls train gets no gradient through a frozen one.
  bool is_shielded =
      (weight->is_trained && !evaluator->frame->trainable) || evaluator->in_data_block;
  return is_shielded ? graph_unary(evaluator->graph, OP_STOP_GRADIENT, weight->current)
                     : weight->current;
}

const Node *update_weight(Evaluator *evaluator, const char *name,
                          const SyntaxStatement *statement) {
  Weight *weight = find_weight(evaluator, scope_path(evaluator, name));
  if (!weight || weight->opening != evaluator->frame->scope->opening ||
      variable_of(evaluator, weight)->role == ROLE_PARAMETER)
    fail(evaluator,
         "`%s` is not a state of this scope\nhelp: declare it above with `state %s = ...`; a param "
         "is changed by the optimizer",
         name, name);
  Value value = evaluate(evaluator, statement->value);
  point_at(evaluator, statement->span);
  const Node *leaf = variable_of(evaluator, weight)->node;
  if (common_type(value_type(evaluator, value), leaf->type) != leaf->type)
    fail(evaluator, "`%s` holds integers, and cannot take %s", name, describe(evaluator, value));
  const Node *next = to_type(evaluator, value, leaf->type);
  Shape shape;
  if (!shape_broadcast(next->shape, leaf->shape, &shape) || !shape_equal(&shape, leaf->shape))
    fail(evaluator, "`%s` has the shape %s, but its next value has %s", name,
         shape_text(evaluator->arena, leaf->shape), shape_text(evaluator->arena, next->shape));
  if (next->batched)
    fail(evaluator,
         "the next value of `%s` must be the same for all examples\n"
         "help: average it over them with `batch_mean(x)`",
         name);
  if (evaluator->loop)
    fail(evaluator,
         "`%s` cannot be updated inside a scan\nhelp: carry the value out, and update "
         "it after the scan; or give time_distributed `unroll = true`",
         name);
  if (evaluator->frame->trainable && !weight->is_held)
    weight->current = graph_broadcast(evaluator->graph, next, leaf->shape);
  return weight->current;
}

const Node *declare_data_mean(Evaluator *evaluator, const Node *x, const Node *initial) {
  const char *path = scope_path(evaluator, "data_mean");
  int number = count_up(&evaluator->frame->scope->children, "data_mean()");
  path = numbered_name(evaluator->arena, path, number);
  bool is_new = !find_weight(evaluator, path);
  PresentPart present = is_new ? present_part(evaluator, x) : (PresentPart){0}; // before the leaf
  Weight *weight = meet_weight(evaluator, path, ROLE_STATE, initial);
  if (is_new) {
    weight->averaged = present.values;
    weight->averaged_share = present.share;
    weight->is_anonymous = true;
  }
  return variable_of(evaluator, weight)->node;
}
