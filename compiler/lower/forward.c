// The model's body and its outputs.
#include "compiler/evaluate/scope.h"
#include "compiler/lower/lowering.h"

#include <string.h>

enum { MAX_OUTPUTS = 1000 };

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
  const Declaration *model = lowering->model;
  find_inputs(lowering, training);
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
  lowering->outputs.count = 0;
  for (int i = 0; i < model->bindings.count; i++) {
    int local = model->bindings.items[i].local;
    bind_local(evaluator, local, lowering->inputs.items[i]);
    lowering->inputs.items[i] = frame.locals[local];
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
