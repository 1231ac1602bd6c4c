// The values of defs, consts and options.
#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/evaluate.h"

#include <math.h>
#include <string.h>

enum { MAX_OPTIONS = 1000 };

// These stay as they are when programs get more flags, since an option wins over a later one.
static const char *const flag_names[] = {
    "batch_size",
    "checkpoint_every",
    "data",
    "device",
    "epochs",
    "features",
    "gpus",
    "header",
    "help",
    "json",
    "limit",
    "out",
    "precision",
    "restart",
    "runs",
    "seed",
    "shuffle",
    "skip_weights",
    "split",
    "target",
    "threads",
    "test_data",
    "time_limit",
    "to",
    "weights",
    "validation_data",
    "validation_split",
};

static Value evaluate_const(Evaluator *evaluator, const Declaration *declaration) {
  Purpose purpose = evaluator->purpose;
  Span at = evaluator->at;
  Site site = {0};
  Frame frame = {.declaration = declaration, .call = at, .site = &site};
  evaluator->purpose = FOR_CONST;
  enter_frame(evaluator, &frame);
  Value value = evaluate(evaluator, declaration->value);
  leave_frame(evaluator);
  evaluator->purpose = purpose;
  evaluator->at = at;
  return value;
}

static Value declare_option(Evaluator *evaluator, const Declaration *option) {
  Value given = evaluate_const(evaluator, option);
  point_at(evaluator, option->value->span);
  double value = to_number(evaluator, given, "an option's default");
  NumberType real = evaluator->model->real;
  if (!(fabs(value) <= number_largest(real)))
    fail(evaluator, "an option's default must fit in an %s", number_name(real));
  point_at(evaluator, option->span);
  for (int i = 0; i < COUNT_OF(flag_names); i++)
    if (strcmp(option->name, flag_names[i]) == 0)
      fail(evaluator, "every program already has the flag --%s\nhelp: give the option another name",
           option->name);
  Model *model = evaluator->model;
  if (model->options.count == MAX_OPTIONS) fail(evaluator, "options are past the limit of 1,000");
  for (int i = 0; i < model->options.count; i++)
    if (strcmp(option->name, model->options.items[i].name) == 0)
      fail(evaluator, "two files declare the option `%s`\nhelp: rename one of them", option->name);
  PUSH(evaluator->arena, model->options,
       (TfccOption){option->name, value, evaluator->is_aside[option->id]});
  int index = model->module.option_count++;
  return tensor_value(graph_setting(evaluator->graph, SETTING_FIRST_OPTION + index));
}

Value global_value(Evaluator *evaluator, const Declaration *declaration) {
  Global *global = &evaluator->globals[declaration->id];
  if (declaration->kind == DECLARATION_CONST && declaration->is_native)
    return native_of(evaluator, declaration)(evaluator, NULL);
  if (declaration->kind == DECLARATION_OPTION && evaluator->purpose == FOR_CONST)
    fail(evaluator,
         "the option `%s` is not known at compile time\nhelp: use it in the model, a def or the "
         "train block, or make it a `const`",
         declaration->name);
  if (global->value.kind != VALUE_UNSET) return global->value;
  if (global->is_pending)
    fail(evaluator, "the const `%s` is defined in terms of itself", declaration->name);

  global->is_pending = true;
  if (declaration->kind == DECLARATION_DEF) {
    Function *function = NEW(evaluator->arena, Function);
    function->declaration = declaration;
    global->value = (Value){.kind = VALUE_FUNCTION, .function = function};
  } else if (declaration->kind == DECLARATION_OPTION) {
    global->value = declare_option(evaluator, declaration);
  } else {
    global->value = evaluate_const(evaluator, declaration);
  }
  return global->value;
}

void evaluate_globals(Evaluator *evaluator) {
  const Program *program = evaluator->program;
  evaluator->globals = NEW_ARRAY(evaluator->arena, Global, program->declarations.count);
  evaluator->is_aside = reached_only_by_further_models(evaluator->arena, program);
  for (int i = 0; i < program->declarations.count; i++) {
    const Declaration *declaration = program->declarations.items[i];
    if ((declaration->kind == DECLARATION_CONST && declaration->unit != program->library) ||
        (declaration->kind == DECLARATION_OPTION && declaration->unit == program->main)) {
      point_at(evaluator, declaration->span);
      global_value(evaluator, declaration);
    }
  }
}
