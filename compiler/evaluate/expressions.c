#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/evaluate.h"
#include "compiler/evaluate/operators.h"
#include "ir/support/invariant.h"

static Value evaluate_literal(const Token *token) {
  switch (token->kind) {
  case TOKEN_INTEGER: return integer_value(token->integer);
  case TOKEN_FLOAT: return float_value(token->number);
  case TOKEN_STRING: return string_value(token->string);
  case TOKEN_TRUE:
  case TOKEN_FALSE: return bool_value(token->kind == TOKEN_TRUE);
  case TOKEN_ELLIPSIS: return (Value){.kind = VALUE_ELLIPSIS};
  default: return NONE;
  }
}

static Value evaluate_name(Evaluator *evaluator, const Expression *name) {
  Value value = evaluator->frame->locals[name->local];
  if (value.kind != VALUE_UNSET) return value;
  const Local *local = &evaluator->frame->declaration->locals.items[name->local];
  point_at(evaluator, name->span);
  if (!local->global)
    fail(evaluator, "`%s` has no value here\nhelp: %s", local->name,
         evaluator->frame->declaration->kind == DECLARATION_TRAIN
             ? "only `target` can read the model's inputs"
             : "the line that binds it comes later, or was skipped");
  return global_value(evaluator, local->global);
}

// After `mean = mean(x)`, `mean(y)` still calls the function, as in R.
static Value evaluate_callee(Evaluator *evaluator, const Expression *callee) {
  Value value = evaluate(evaluator, callee);
  if (callee->kind != EXPRESSION_NAME || value.kind == VALUE_FUNCTION || value.kind == VALUE_STRING)
    return value;
  const Declaration *global = evaluator->frame->declaration->locals.items[callee->local].global;
  return global && global->kind == DECLARATION_DEF ? global_value(evaluator, global) : value;
}

static Value evaluate_list(Evaluator *evaluator, const Expression *expr) {
  point_at(evaluator, expr->span);
  Value list = list_create(evaluator, expr->items.count);
  for (int i = 0; i < list.count; i++)
    list_put(evaluator, &list, i, evaluate(evaluator, expr->items.items[i]));
  return list;
}

static Value evaluate_call(Evaluator *evaluator, const Expression *expr, const Value *piped) {
  Value callee = evaluate_callee(evaluator, expr->call.callee);
  int base = evaluator->arguments.count;
  if (piped) PUSH(evaluator->arena, evaluator->arguments, (Argument){.value = *piped});
  for (int i = 0; i < expr->call.arguments.count; i++) {
    const Binding *given = &expr->call.arguments.items[i];
    PUSH(evaluator->arena, evaluator->arguments,
         (Argument){given->name, evaluate(evaluator, given->value), &given->span});
  }
  point_at(evaluator, expr->span);
  int count = evaluator->arguments.count - base;
  Value result = call_function(evaluator, to_function(evaluator, callee),
                               count ? evaluator->arguments.items + base : NULL, count);
  evaluator->arguments.count = base;
  return result;
}

static bool decides(TokenKind op, Value left) {
  return left.kind == VALUE_BOOL && op == (left.integer ? TOKEN_OR : TOKEN_AND);
}

static Value evaluate_chain(Evaluator *evaluator, const Expression *expr) {
  Value value = evaluate(evaluator, expr->chain.first);
  for (int i = 0; i < expr->chain.links.count; i++) {
    const Link *link = &expr->chain.links.items[i];
    if (decides(link->op, value)) break;
    if (link->op == TOKEN_PIPE) {
      value = evaluate_call(evaluator, link->operand, &value);
    } else {
      Value right = evaluate(evaluator, link->operand);
      point_at(evaluator, span_through(expr->chain.first->span, link->operand->span));
      if (link->span.line != expr->span.line) point_at(evaluator, link->span);
      value = apply_binary(evaluator, link->op, value, right);
    }
  }
  return value;
}

static Value evaluate_index(Evaluator *evaluator, const Expression *expr) {
  Value base = evaluate(evaluator, expr->index.base);
  int count = expr->index.subscripts.count;
  Value single;
  Value *subscripts = count == 1 ? &single : spend_memory(evaluator, count, sizeof(Value));
  for (int i = 0; i < count; i++)
    subscripts[i] = evaluate(evaluator, expr->index.subscripts.items[i]);
  point_at(evaluator, expr->span);
  return apply_index(evaluator, base, subscripts, count);
}

static Value evaluate_slice(Evaluator *evaluator, const Expression *expr) {
  Value slice = {.kind = VALUE_SLICE, .items = spend_memory(evaluator, 3, sizeof(Value))};
  for (int i = 0; i < 3; i++)
    slice.items[i] = expr->slice[i] ? evaluate(evaluator, expr->slice[i]) : NONE;
  return slice;
}

static Value evaluate_if(Evaluator *evaluator, const Expression *expr) {
  for (int i = 0; i < expr->branches.count; i++) {
    const Branch *branch = &expr->branches.items[i];
    if (branch->condition) {
      Value condition = evaluate(evaluator, branch->condition);
      point_at(evaluator, branch->condition->span);
      if (!to_bool(evaluator, condition, "the condition of `if`")) continue;
    }
    return evaluate_block(evaluator, branch->body);
  }
  return NONE;
}

Value evaluate(Evaluator *evaluator, const Expression *expr) {
  spend(evaluator, 1);
  switch (expr->kind) {
  case EXPRESSION_LITERAL: return evaluate_literal(expr->literal);
  case EXPRESSION_NAME: return evaluate_name(evaluator, expr);
  case EXPRESSION_LIST: return evaluate_list(evaluator, expr);
  case EXPRESSION_CHAIN: return evaluate_chain(evaluator, expr);
  case EXPRESSION_CALL: return evaluate_call(evaluator, expr, NULL);
  case EXPRESSION_INDEX: return evaluate_index(evaluator, expr);
  case EXPRESSION_SLICE: return evaluate_slice(evaluator, expr);
  case EXPRESSION_IF: return evaluate_if(evaluator, expr);
  case EXPRESSION_UNARY: {
    Value operand = evaluate(evaluator, expr->unary.operand);
    point_at(evaluator, expr->span);
    return apply_unary(evaluator, expr->unary.op, operand);
  }
  }
  UNREACHABLE();
}
