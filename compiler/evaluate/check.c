// `check`: decided at compile time where it can be, and at start-up where it reads an option.
#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/evaluate.h"
#include "ir/support/text.h"

static const char *message_of(Evaluator *evaluator, const SyntaxStatement *check) {
  return joined_text(evaluator, evaluate(evaluator, check->message));
}

// The fault is the caller's, so that is where it is shown.
static _Noreturn void fail_check(Evaluator *evaluator, const SyntaxStatement *check) {
  const char *message = message_of(evaluator, check);
  const Frame *frame = evaluator->frame;
  point_at(evaluator, check->span);
  if (in_library(frame) || frame->declaration->kind != DECLARATION_DEF)
    fail(evaluator, "%s", message);
  point_at(evaluator, frame->call);
  fail(evaluator, "%s\nnote: `%s` checks this at %s", message, frame->declaration->name,
       span_text(evaluator->arena, check->span));
}

const char *options_behind(Evaluator *evaluator, const Node *node) {
  if (node->batched) return NULL;
  NodeList order = graph_order(evaluator->graph, &node, 1);
  spend(evaluator, 8 * (int64_t)order.count);
  Text flags = {.arena = evaluator->arena};
  for (int i = 0; i < order.count; i++) {
    const Node *part = order.items[i];
    if (part->batched || part->inside || part->op == OP_VARIABLE || part->op == OP_RANDOM)
      return NULL;
    if (part->op != OP_SETTING) continue;
    if (part->index < SETTING_FIRST_OPTION) return NULL;
    text_add(&flags, "%s--%s", flags.length ? ", " : "",
             evaluator->model->options.items[part->index - SETTING_FIRST_OPTION].name);
  }
  return text_string(&flags);
}

static void check_at_start_up(Evaluator *evaluator, const SyntaxStatement *check,
                              const Node *holds) {
  const char *flags = options_behind(evaluator, holds);
  if (!flags && in_library(evaluator->frame)) return; // as for a rate that follows a schedule
  if (!flags)
    fail(evaluator, "a check can read consts, shapes and options, but not the data or the weights");
  spend(evaluator, evaluator->checks.count / 8);
  for (int i = 0; i < evaluator->checks.count; i++)
    if (evaluator->checks.items[i].value == holds) return;
  const char *message = arena_format(evaluator->arena, "%s%s%s", flags, *flags ? ": " : "",
                                     message_of(evaluator, check));
  PUSH(evaluator->arena, evaluator->checks, (Output){.name = message, .value = holds});
}

void run_check(Evaluator *evaluator, const SyntaxStatement *check) {
  Value condition = evaluate(evaluator, check->value);
  point_at(evaluator, check->value->span);
  if (condition.kind == VALUE_TENSOR && condition.node->type == TYPE_BOOL) {
    Graph *graph = evaluator->graph;
    const Node *fails = graph_cast(graph, graph_unary(graph, OP_NOT, condition.node), TYPE_I32);
    const Node *holds = graph_binary(graph, OP_EQUAL, sum_of_elements(graph, fails),
                                     graph_scalar(graph, TYPE_I32, 0));
    condition = known_value(evaluator, tensor_value(holds));
    if (condition.kind == VALUE_TENSOR) {
      check_at_start_up(evaluator, check, graph_cast(graph, holds, TYPE_I32));
      return;
    }
  }
  if (!to_bool(evaluator, condition, "the condition of `check`")) fail_check(evaluator, check);
}
