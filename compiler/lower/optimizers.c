// A stage's optimizers, and the arguments that the compiler reads for all of them.
#include "compiler/evaluate/operators.h"
#include "compiler/lower/lowering.h"
#include "ir/support/text.h"

#include <string.h>

enum { MAX_OPTIMIZERS = 64, MAX_COUNT = 1000000, MOST_NAMES_LISTED = 8 };

// ---- Names and patterns ----

SkipList to_names(Evaluator *evaluator, Value value, const char *what) {
  if (is_none(value)) return (SkipList){0};
  if (value.kind != VALUE_LIST) value = list_of(evaluator, &value, 1);
  if (!value.count) fail(evaluator, "`%s` lists nothing\nhelp: leave it out", what);
  const char **names = spend_memory(evaluator, value.count, sizeof *names);
  for (int i = 0; i < value.count; i++)
    names[i] = to_string(evaluator, value.items[i], arena_format(evaluator->arena, "`%s`", what));
  return (SkipList){names, value.count};
}

// "dense, block, head", for help.
static const char *outermost_names(Evaluator *evaluator) {
  Text text = {.arena = evaluator->arena};
  Table seen = {.arena = evaluator->arena};
  for (int i = 0; i < evaluator->weights.count; i++) {
    const Variable *variable = variable_of(evaluator, evaluator->weights.items[i]);
    const char *name =
        arena_format(evaluator->arena, "%.*s", (int)strcspn(variable->name, "/"), variable->name);
    if (!is_weight_role(variable->role) || count_up(&seen, name)) continue;
    if (seen.count > MOST_NAMES_LISTED)
      return arena_format(evaluator->arena, "%s, ...", text_string(&text));
    text_add(&text, "%s%s", text.length ? ", " : "", name);
  }
  return text.length ? text_string(&text) : "nothing";
}

SkipList to_patterns(Evaluator *evaluator, Value value, const char *what) {
  SkipList all = to_names(evaluator, value, what);
  for (const char *const *pattern = all.patterns; pattern < all.patterns + all.count; pattern++) {
    bool matches = false;
    spend(evaluator, evaluator->weights.count);
    for (int i = 0; !matches && i < evaluator->weights.count; i++) {
      const Variable *variable = variable_of(evaluator, evaluator->weights.items[i]);
      matches =
          is_weight_role(variable->role) && weights_skip((SkipList){pattern, 1}, variable->name);
    }
    if (!matches)
      fail(evaluator,
           "the pattern \"%s\" of `%s` matches no weight\nhelp: their names begin with %s; "
           "`tfcc check` lists the layers",
           *pattern, what, outermost_names(evaluator));
  }
  return all;
}

static void choose_params(Evaluator *evaluator, Optimizer *optimizer) {
  SkipList only = to_patterns(evaluator, optimizer->common[COMMON_ONLY], "only");
  SkipList except = to_patterns(evaluator, optimizer->common[COMMON_EXCEPT], "except");
  bool *takes = spend_memory(evaluator, evaluator->weights.count + 1, sizeof *takes);
  bool takes_any = false;
  for (int i = 0; i < evaluator->weights.count; i++) {
    const char *name = variable_of(evaluator, evaluator->weights.items[i])->name;
    takes[i] = evaluator->weights.items[i]->is_trained &&
               (!only.count || weights_skip(only, name)) && !weights_skip(except, name);
    takes_any |= takes[i];
  }
  if (!takes_any && only.count + except.count)
    fail(evaluator, "this optimizer is left with no param to train\n"
                    "help: look at its `only` and `except`, and for `trainable = false`");
  optimizer->takes = takes;
  optimizer->weight_count = evaluator->weights.count;
}

// ---- Arguments ----

static Value listed_optimizers(Evaluator *evaluator) {
  Value value = train_key(evaluator, "optimizer");
  if (value.kind != VALUE_LIST) return list_of(evaluator, &value, 1);
  if (value.count < 1 || value.count > MAX_OPTIMIZERS)
    fail(evaluator, "`optimizer` must list from 1 to %d optimizers", MAX_OPTIMIZERS);
  return value;
}

// A def's own parameter wins over a common argument of its name.
static void split_arguments(Evaluator *evaluator, Optimizer *optimizer, Value value) {
  point_at(evaluator, optimizer->span);
  const Function *given = to_function(evaluator, value);
  Function *own = NEW(evaluator->arena, Function);
  own->declaration = given->declaration;
  for (int k = 0; k < COMMON_COUNT; k++) optimizer->common[k] = NONE;
  for (int i = 0; i < given->named.count; i++) {
    Argument argument = given->named.items[i];
    int k = 0;
    while (k < COMMON_COUNT && strcmp(argument.name, common_arguments[k]) != 0) k++;
    if (k < COMMON_COUNT && parameter_named(own->declaration, argument.name) < 0)
      optimizer->common[k] = argument.value;
    else
      PUSH(evaluator->arena, own->named, argument);
  }
  optimizer->function = own;
}

static int64_t read_count(Evaluator *evaluator, const Optimizer *optimizer, CommonArgument which) {
  if (is_none(optimizer->common[which])) return 1;
  const char *what = arena_format(evaluator->arena, "`%s`", common_arguments[which]);
  int64_t count = to_integer(evaluator, optimizer->common[which], what);
  if (count < 1 || count > MAX_COUNT) fail(evaluator, "%s must be from 1 to 1 million", what);
  return count;
}

static bool takes_loss(const Function *function) {
  const Declaration *def = function->declaration;
  for (int i = 0; i < function->named.count; i++)
    if (strcmp(function->named.items[i].name, "loss") == 0) return false;
  return parameter_named(def, "loss") == 2 && !def->bindings.items[2].value;
}

static void count_steps(Evaluator *evaluator, Optimizer *optimizer) {
  Graph *graph = evaluator->graph;
  optimizer->times = read_count(evaluator, optimizer, COMMON_TIMES);
  optimizer->accumulation = read_count(evaluator, optimizer, COMMON_ACCUMULATION_STEPS);
  optimizer->searches = takes_loss(optimizer->function);
  if (optimizer->searches && optimizer->accumulation > 1)
    fail(evaluator, "a line search compares losses on one batch, so it cannot accumulate gradients"
                    "\nhelp: give a larger `batch_size`");
  const Node *count = graph_setting(graph, SETTING_STEP);
  if (optimizer->times > 1)
    count = graph_binary(graph, OP_ADD, repetition(evaluator),
                         graph_binary(graph, OP_MULTIPLY, count,
                                      graph_scalar(graph, TYPE_I32, (double)optimizer->times)));
  optimizer->step = optimizer->batches = count;
  if (optimizer->accumulation > 1)
    optimizer->step = graph_binary(graph, OP_DIVIDE, count,
                                   graph_scalar(graph, TYPE_I32, (double)optimizer->accumulation));
}

static Value read_learning_rate(Evaluator *evaluator, const Optimizer *optimizer, bool plateaus) {
  Value rate = waiting_argument(evaluator, optimizer->function, "learning_rate");
  if (rate.kind == VALUE_UNSET) return NONE;
  // A schedule that was not given the step waits for it.
  Argument step = {.value = tensor_value(optimizer->step)};
  if (rate.kind == VALUE_FUNCTION) rate = call_function(evaluator, rate.function, &step, 1);
  if (!plateaus) return rate;
  return apply_binary(evaluator, TOKEN_TIMES, rate,
                      tensor_value(graph_setting(evaluator->graph, SETTING_RATE_SCALE)));
}

void choose_optimizers(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  label_nodes(lowering, "optimizer");
  bool plateaus = !is_none(train_key(evaluator, "reduce_lr_on_plateau")), has_rate = false;
  Value listed = listed_optimizers(evaluator);
  const Expression *written = key_expression(evaluator, "optimizer");
  lowering->optimizers.count = 0;
  for (int i = 0; i < listed.count; i++) {
    Optimizer optimizer = {.span = written->kind == EXPRESSION_LIST ? written->items.items[i]->span
                                                                    : written->span};
    split_arguments(evaluator, &optimizer, listed.items[i]);
    count_steps(evaluator, &optimizer);
    // Only now is it known what `step` means in its other arguments.
    evaluator->own_step = optimizer.step;
    if (optimizer.step->op != OP_SETTING)
      split_arguments(evaluator, &optimizer, listed_optimizers(evaluator).items[i]);
    optimizer.learning_rate = read_learning_rate(evaluator, &optimizer, plateaus);
    evaluator->own_step = NULL;
    has_rate |= !is_none(optimizer.learning_rate);
    choose_params(evaluator, &optimizer);
    PUSH(evaluator->arena, lowering->optimizers, optimizer);
  }
  if (plateaus && !has_rate)
    fail(evaluator, "`reduce_lr_on_plateau` needs an optimizer with a `learning_rate`%s",
         written_key(evaluator->stage, "reduce_lr_on_plateau")
             ? ""
             : "\nhelp: write `reduce_lr_on_plateau = none` in this stage");
}
