// The model's inputs and outputs.
#include "compiler/evaluate/scope.h"
#include "compiler/lower/lowering.h"

#include <string.h>

enum { MAX_OUTPUTS = 1000 };

int add_column(Lowering *lowering, const char *name, const TensorType *type, bool is_target) {
  Evaluator *evaluator = lowering->evaluator;
  Module *module = lowering->module;
  int index = module->columns.count;
  for (int i = 0; i < index; i++)
    if (strcmp(module->columns.items[i].name, name) == 0)
      return add_column(lowering, arena_format(evaluator->arena, "%s_true", name), type, is_target);
  if (type->type == TYPE_BOOL) fail(evaluator, "data cannot be of the type bool\nhelp: use u8");
  const Node *node = graph_input(evaluator->graph, index, type->type, &type->shape);
  PUSH(evaluator->arena, module->columns, (Column){name, node, .is_target = is_target});
  PUSH(evaluator->arena, evaluator->column_uses, {0});
  return index;
}

Value column_value(const Lowering *lowering, int column) {
  const Node *node = lowering->module->columns.items[column].node;
  return tensor_value(node->type == TYPE_U8 ? graph_cast(lowering->module->graph, node, TYPE_I32)
                                            : node);
}

void declare_inputs(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  const Declaration *model = evaluator->program->main->model;
  Frame frame = {.declaration = model, .site = &lowering->site};
  evaluator->purpose = FOR_CONST;
  enter_frame(evaluator, &frame);
  for (int i = 0; i < model->bindings.count; i++) {
    const Binding *input = &model->bindings.items[i];
    Value type = evaluate(evaluator, input->value);
    point_at(evaluator, input->value->span);
    if (type.kind != VALUE_TYPE)
      fail(evaluator, "expected a type such as `f32[8]`, but got %s", describe(evaluator, type));
    add_column(lowering, input->name, type.type, false);
  }
  leave_frame(evaluator);
}

// In `[price, dense(x, 1, name = "size")]`, the outputs are "price" and "size".
static const char *written_name(const Declaration *model, const Expression *expr) {
  if (expr->kind == EXPRESSION_NAME) return model->locals.items[expr->local].name;
  if (expr->kind == EXPRESSION_CHAIN) {
    const Link *last = &expr->chain.links.items[expr->chain.links.count - 1];
    if (last->op == TOKEN_PIPE) expr = last->operand;
  }
  for (int i = 0; expr->kind == EXPRESSION_CALL && i < expr->call.arguments.count; i++) {
    const Binding *argument = &expr->call.arguments.items[i];
    if (argument->name && strcmp(argument->name, "name") == 0 &&
        argument->value->kind == EXPRESSION_LITERAL &&
        argument->value->literal->kind == TOKEN_STRING)
      return argument->value->literal->string;
  }
  return NULL;
}

static void add_outputs(Lowering *lowering, const Expression *written, Value result) {
  Evaluator *evaluator = lowering->evaluator;
  bool is_several = result.kind == VALUE_LIST && holds_tensor(evaluator, result);
  if (!is_several) {
    PUSH(evaluator->arena, lowering->outputs,
         (Output){.name = "output", .value = to_tensor(evaluator, result)});
    return;
  }
  if (result.count > MAX_OUTPUTS)
    fail(evaluator, "outputs are past the limit of 1,000\nhelp: make them one, with `stack(list)`");
  Table taken = {.arena = evaluator->arena};
  for (int i = 0; i < result.count; i++) {
    const char *name = written->kind == EXPRESSION_LIST
                           ? written_name(evaluator->frame->declaration, written->items.items[i])
                           : NULL;
    for (int number = i + 1; !name || !*name || count_up(&taken, name); number++)
      name = arena_format(evaluator->arena, "output_%d", number);
    PUSH(evaluator->arena, lowering->outputs,
         (Output){.name = name, .value = to_tensor(evaluator, result.items[i])});
  }
}

void evaluate_model(Lowering *lowering, bool training) {
  Evaluator *evaluator = lowering->evaluator;
  const Declaration *model = evaluator->program->main->model;
  Scope scope = scope_root(evaluator, "");
  Frame frame = {.declaration = model,
                 .scope = &scope,
                 .site = &lowering->site,
                 .training = training,
                 .trainable = true};
  evaluator->purpose = FOR_MODEL;
  lowering->site.label = NULL;
  enter_frame(evaluator, &frame);
  point_at(evaluator, model->span);
  lowering->inputs.count = lowering->outputs.count = 0;
  for (int i = 0; i < model->bindings.count; i++) {
    int local = model->bindings.items[i].local;
    bind_local(evaluator, local, column_value(lowering, i));
    PUSH(evaluator->arena, lowering->inputs, frame.locals[local]);
  }

  Value result = evaluate_block(evaluator, model->body);
  const SyntaxStatement *last =
      model->body.count ? &model->body.items[model->body.count - 1] : NULL;
  point_at(evaluator, last ? last->span : model->span);
  if (!last || is_none(result))
    fail(evaluator, "the model has no output\nhelp: end it with the expression that is its output");
  add_outputs(lowering, last->value, result);
  leave_frame(evaluator);
}
