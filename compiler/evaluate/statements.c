#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/evaluate.h"
#include "compiler/evaluate/gradient.h"
#include "compiler/evaluate/operators.h"
#include "compiler/evaluate/weights.h"

void bind_local(Evaluator *evaluator, int local, Value value) {
  evaluator->frame->locals[local] = note_binding(evaluator, value);
}

static void bind_targets(Evaluator *evaluator, const SyntaxStatement *statement, Value value) {
  int count = statement->targets.count;
  if (count == 1) {
    bind_local(evaluator, statement->targets.items[0], value);
    return;
  }
  point_at(evaluator, statement->span);
  bool has_rows = value.kind == VALUE_TENSOR && value.node->shape->rank > 0;
  if ((has_rows ? value.node->shape->extents[0] : value.count) != count)
    fail(evaluator, "cannot unpack %s into %d names", describe(evaluator, value), count);
  for (int i = 0; i < count; i++) {
    Value position = integer_value(i);
    bind_local(evaluator, statement->targets.items[i], apply_index(evaluator, value, &position, 1));
  }
}

static void refuse_unused(Evaluator *evaluator, SyntaxBlock block, int index, Value value) {
  if (is_none(value)) return;
  point_at(evaluator, block.items[index].span);
  fail(evaluator, UNUSED_VALUE);
}

static void run_for(Evaluator *evaluator, const SyntaxStatement *loop) {
  Value items = known_value(evaluator, evaluate(evaluator, loop->value));
  point_at(evaluator, loop->value->span);
  if (items.kind != VALUE_LIST)
    fail(evaluator, "`for` needs a list, but got %s\nhelp: %s", describe(evaluator, items),
         items.kind == VALUE_TENSOR ? "loop over a tensor with `scan(f, carry, xs)`"
                                    : "count with `range(n)`");
  if (!in_library(evaluator->frame)) evaluator->iterations += items.count;
  if (evaluator->iterations > MAX_ITERATIONS)
    fail(evaluator, "unrolled iterations are past the limit of 1 million\n"
                    "help: `for` is unrolled; `scan` is not");
  for (int i = 0; i < items.count; i++) {
    spend(evaluator, 1);
    bind_targets(evaluator, loop, items.items[i]);
    refuse_unused(evaluator, loop->body, loop->body.count - 1,
                  evaluate_block(evaluator, loop->body));
  }
}

static void run_on_weight(Evaluator *evaluator, const SyntaxStatement *statement) {
  int local = statement->targets.items[0];
  const char *name = evaluator->frame->declaration->locals.items[local].name;
  point_at(evaluator, statement->span);
  const Node *node = statement->kind == SYNTAX_UPDATE ? update_weight(evaluator, name, statement)
                                                      : declare_weight(evaluator, name, statement);
  bind_local(evaluator, local, tensor_value(node));
}

static Value run_statement(Evaluator *evaluator, const SyntaxStatement *statement) {
  switch (statement->kind) {
  case SYNTAX_EXPRESSION: return evaluate(evaluator, statement->value);
  case SYNTAX_ASSIGN:
    bind_targets(evaluator, statement, evaluate(evaluator, statement->value));
    break;
  case SYNTAX_PARAM:
  case SYNTAX_STATE:
  case SYNTAX_UPDATE: run_on_weight(evaluator, statement); break;
  case SYNTAX_FOR: run_for(evaluator, statement); break;
  case SYNTAX_CHECK: run_check(evaluator, statement); break;
  }
  return NONE;
}

Value evaluate_block(Evaluator *evaluator, SyntaxBlock block) {
  Value value = NONE;
  for (int i = 0; i < block.count; i++) {
    refuse_unused(evaluator, block, i - 1, value);
    value = run_statement(evaluator, &block.items[i]);
  }
  return value;
}
