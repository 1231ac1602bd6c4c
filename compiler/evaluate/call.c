// Calls: finding the function, binding its arguments, and running it in a frame of its own.
#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/evaluate.h"
#include "compiler/evaluate/scope.h"
#include "compiler/evaluate/sites.h"
#include "compiler/syntax/habits.h"
#include "ir/support/invariant.h"
#include "ir/support/text.h"

#include <string.h>

enum { MAX_NATIVE_PARAMETERS = 8 };

// Every call takes these beside its def's parameters.
typedef enum { EXTRA_NAME, EXTRA_TRAINABLE, EXTRA_TRAINING, EXTRA_COUNT } Extra;
static const char *const extra_names[EXTRA_COUNT] = {"name", "trainable", "training"};

const char *const common_arguments[COMMON_COUNT] = {"only",
                                                    "except",
                                                    "minimize",
                                                    "times",
                                                    "use_ema",
                                                    "ema_momentum",
                                                    "ema_overwrite_frequency",
                                                    "gradient_accumulation_steps"};

typedef struct {
  const Declaration *def;
  Value *locals;
  Value extras[EXTRA_COUNT];
  int positional_end; // the parameters before this one are taken
  Argument common;    // one that only an optimizer takes, so the call must go on waiting
} Call;

// ---- Frames ----

// A frame keeps its own pointer, so a stack that outgrows its storage need not copy it.
static Value *push_locals(Evaluator *evaluator, int count) {
  spend(evaluator, 1 + count / 8);
  int end = evaluator->locals.count + count;
  if (end >= evaluator->locals.capacity) {
    evaluator->locals.capacity = 2 * end + 1024;
    evaluator->locals.items = spend_memory(evaluator, evaluator->locals.capacity, sizeof(Value));
  }
  Value *locals = evaluator->locals.items + evaluator->locals.count;
  evaluator->locals.count = end;
  return memset(locals, 0, (size_t)count * sizeof(Value));
}

void enter_frame(Evaluator *evaluator, Frame *frame) {
  if (!frame->locals) frame->locals = push_locals(evaluator, frame->declaration->locals.count);
  frame->caller = evaluator->frame;
  evaluator->frame = frame;
  evaluator->graph->origin.scope = frame->site->label;
}

void leave_frame(Evaluator *evaluator) {
  evaluator->locals.count -= evaluator->frame->declaration->locals.count;
  evaluator->frame = evaluator->frame->caller;
  if (evaluator->frame) evaluator->graph->origin.scope = evaluator->frame->site->label;
}

// ---- Functions ----

static const Function *function_named(Evaluator *evaluator, const char *name) {
  const Program *program = evaluator->program;
  const Frame *user = evaluator->frame;
  while (user && in_library(user)) user = user->caller;
  const Unit *unit = user ? user->declaration->unit : program->main;
  const Declaration *found = program_find(program, unit, name);
  if (!found) found = program_find(program, program->main, name);
  Value value = found ? global_value(evaluator, found) : NONE;
  if (value.kind == VALUE_FUNCTION) return value.function;
  Suggestion suggestion = {.wanted = name};
  if (!found) program_offer_names(program, unit, &suggestion);
  fail(evaluator, "the string \"%.100s\" names no function%s", name,
       help_for_habit(name) ? help_for_habit(name)
                            : suggestion_text(evaluator->arena, &suggestion));
}

const Function *to_function(Evaluator *evaluator, Value value) {
  if (value.kind == VALUE_STRING) return function_named(evaluator, value.string);
  if (value.kind != VALUE_FUNCTION)
    fail(evaluator,
         "expected a function, but got %s\nhelp: to pass a function on with some of its arguments, "
         "name them, as in `leaky_relu(negative_slope = 0.1)`",
         describe(evaluator, value));
  return value.function;
}

static const char *signature(Evaluator *evaluator, const Declaration *def) {
  Text text = {.arena = evaluator->arena};
  for (int i = 0; i < def->bindings.count; i++)
    text_add(&text, "%s%s", i ? ", " : "", def->bindings.items[i].name);
  return arena_format(evaluator->arena, "\nhelp: it is `%s(%s)`", def->name, text_string(&text));
}

// ---- Arguments ----

static Value *parameter(const Call *call, int index) {
  return &call->locals[call->def->bindings.items[index].local];
}

static _Noreturn void unknown_argument(Evaluator *evaluator, const Declaration *def,
                                       const Argument *argument) {
  Suggestion suggestion = {.wanted = argument->name};
  for (int i = 0; i < def->bindings.count; i++)
    suggestion_offer(&suggestion, def->bindings.items[i].name);
  for (int i = 0; i < EXTRA_COUNT; i++) suggestion_offer(&suggestion, extra_names[i]);
  for (int i = 0; evaluator->purpose == FOR_TRAINING && i < COMMON_COUNT; i++)
    if (strcmp(argument->name, common_arguments[i]) != 0)
      suggestion_offer(&suggestion, common_arguments[i]);
  if (argument->span) point_at(evaluator, *argument->span);
  fail(evaluator, "`%s` has no argument `%s`%s", def->name, argument->name,
       suggestion.best ? suggestion_text(evaluator->arena, &suggestion)
                       : signature(evaluator, def));
}

// A def may also declare one of the extra arguments, and then gets whatever it is given.
static void bind_named(Evaluator *evaluator, Call *call, const Argument *argument) {
  spend(evaluator, call->def->bindings.count / 4);
  int index = parameter_named(call->def, argument->name);
  bool is_known = index >= 0;
  for (int i = 0; i < EXTRA_COUNT; i++) {
    if (strcmp(argument->name, extra_names[i]) != 0) continue;
    if (!is_known || argument->value.kind == (i == EXTRA_NAME ? VALUE_STRING : VALUE_BOOL))
      call->extras[i] = argument->value;
    is_known = true;
  }
  for (int i = 0; !is_known && i < COMMON_COUNT; i++) {
    is_known = strcmp(argument->name, common_arguments[i]) == 0;
    if (is_known) call->common = *argument;
  }
  if (!is_known) unknown_argument(evaluator, call->def, argument);
  if (index < 0) return;
  if (index < call->positional_end) {
    if (argument->span) point_at(evaluator, *argument->span);
    fail(evaluator, "the argument `%s` is given twice%s", argument->name,
         signature(evaluator, call->def));
  }
  *parameter(call, index) = argument->value;
}

static void bind_positional(Evaluator *evaluator, Call *call, Value value) {
  int count = call->def->bindings.count;
  while (call->positional_end < count && parameter(call, call->positional_end)->kind != VALUE_UNSET)
    call->positional_end++;
  if (call->positional_end == count)
    fail(evaluator, "too many arguments for `%s`%s", call->def->name,
         signature(evaluator, call->def));
  *parameter(call, call->positional_end++) = value;
}

// A number in the place of a tensor was meant for a later parameter. In the train block, whose
// functions get their required arguments from the compiler, that is the first with a default.
static _Noreturn void missing_argument(Evaluator *evaluator, const Call *call, int missing) {
  const Declaration *def = call->def;
  const char *help = signature(evaluator, def);
  Value first = *parameter(call, 0);
  bool is_scalar = first.kind == VALUE_TENSOR && !first.node->batched && !first.node->shape->rank;
  bool counts_steps =
      def->span.source->is_library && strcmp(def->bindings.items[0].name, "step") == 0;
  if (!counts_steps && (is_number(first) || is_scalar)) {
    int meant = missing;
    while (meant < def->bindings.count && !def->bindings.items[meant].value) meant++;
    if (meant == def->bindings.count || evaluator->purpose == FOR_MODEL) meant = missing;
    help = arena_format(evaluator->arena, "\nhelp: name the argument: `%s(%s = %s)`", def->name,
                        def->bindings.items[meant].name,
                        is_scalar ? "..." : value_text(evaluator, first));
  }
  fail(evaluator, "`%s` is missing its argument `%s`%s", def->name,
       def->bindings.items[missing].name, help);
}

static Value keep_waiting(Evaluator *evaluator, const Function *function, const Argument *arguments,
                          int count) {
  Function *waiting = spend_memory(evaluator, 1, sizeof *waiting);
  waiting->declaration = function->declaration;
  waiting->named.items = spend_memory(evaluator, function->named.count + count, sizeof(Argument));
  for (int i = 0; i < count; i++) waiting->named.items[waiting->named.count++] = arguments[i];
  for (int i = 0; i < function->named.count; i++) {
    bool is_replaced = false;
    for (int k = 0; k < count; k++)
      is_replaced |= strcmp(arguments[k].name, function->named.items[i].name) == 0;
    if (!is_replaced) waiting->named.items[waiting->named.count++] = function->named.items[i];
  }
  return (Value){.kind = VALUE_FUNCTION, .function = waiting};
}

// ---- Running ----

static bool extra_truth(Evaluator *evaluator, const Call *call, Extra extra, bool otherwise) {
  Value value = call->extras[extra];
  if (value.kind == VALUE_UNSET || is_none(value)) return otherwise;
  return to_bool(evaluator, value, extra == EXTRA_TRAINING ? "`training`" : "`trainable`");
}

static Value run_body(Evaluator *evaluator, const Call *call) {
  const Declaration *def = call->def;
  Value arguments[MAX_NATIVE_PARAMETERS];
  for (int i = 0; i < def->bindings.count; i++) {
    const Binding *binding = &def->bindings.items[i];
    Value given = *parameter(call, i);
    bind_local(evaluator, binding->local,
               given.kind == VALUE_UNSET ? evaluate(evaluator, binding->value) : given);
    if (!def->is_native) continue;
    INVARIANT(i < MAX_NATIVE_PARAMETERS);
    arguments[i] = *parameter(call, i);
  }
  return def->is_native ? native_of(evaluator, def)(evaluator, arguments)
                        : evaluate_block(evaluator, def->body);
}

// A named layer that is called again goes on with its draws, as one Keras layer does.
static SeededDraws *draws_of(Evaluator *evaluator, const Call *call, const char *name) {
  const Frame *caller = evaluator->frame;
  int index = call->def->span.source->is_library ? parameter_named(call->def, "seed") : -1;
  if (index < 0 || parameter(call, index)->kind == VALUE_UNSET || is_none(*parameter(call, index)))
    return caller->draws;
  int64_t stream[] = {to_integer(evaluator, *parameter(call, index), "`seed`"), 0};
  if (name && *name) {
    const char *outer = caller->site->label ? caller->site->label : "";
    stream[1] = count_up(&evaluator->counters,
                         arena_format(evaluator->arena, "/seeded/%s/%s", outer, name));
  }
  SeededDraws *draws = spend_memory(evaluator, 1, sizeof *draws);
  *draws = (SeededDraws){(uint32_t)hash_bytes(0, stream, sizeof stream), evaluator->initializing};
  return draws;
}

static void apply_freezing(Evaluator *evaluator, Frame *frame) {
  if (!evaluator->freezings.count || !frame->declaration->holds_variables || !frame->scope) return;
  scope_open(evaluator, frame->scope);
  const char *path = frame->scope->path;
  const Freezing *freezing = table_find(&evaluator->freezings, path, strlen(path));
  if (freezing && freezing->is_frozen) frame->trainable = false;
  if (freezing && freezing->holds_statistics) frame->training = false;
}

static Value run_call(Evaluator *evaluator, const Call *call) {
  const Declaration *def = call->def;
  const Frame *caller = evaluator->frame;
  Frame frame = {
      .declaration = def,
      .call = evaluator->at,
      .locals = call->locals,
      .scope = caller->scope,
      .site = caller->site,
      .depth = caller->depth + !def->span.source->is_library,
      .training = extra_truth(evaluator, call, EXTRA_TRAINING, caller->training),
      .trainable = extra_truth(evaluator, call, EXTRA_TRAINABLE, true) && caller->trainable,
  };
  if (frame.depth > MAX_CALL_DEPTH)
    fail(evaluator,
         "the call depth is past the limit of 1,000\nhelp: does `%s` call itself forever?",
         def->name);
  const char *name = scope_name_from(evaluator, call->extras[EXTRA_NAME]);
  frame.draws = draws_of(evaluator, call, name);
  Scope scope = {caller->scope, name ? name : def->name, !name, .call = frame.call};
  Site site = {0};
  if (caller->scope && in_library(caller) && strcmp(scope.name, ".") == 0) {
    scope = scope_reopened(evaluator, caller->scope);
    frame.scope = &scope;
  } else if (!def->is_native && *scope.name && caller->scope) {
    frame.scope = &scope;
    if (def->holds_variables) scope_open(evaluator, &scope);
    if (site_begin(evaluator, &site, &scope, def, call->locals)) frame.site = &site;
  }
  apply_freezing(evaluator, &frame);

  enter_frame(evaluator, &frame);
  Value result = run_body(evaluator, call);
  leave_frame(evaluator);
  if (frame.call.source) point_at(evaluator, frame.call);
  if (site.label) site_end(evaluator, &site, &scope, def, result);
  return result;
}

Value call_function(Evaluator *evaluator, const Function *function, const Argument *arguments,
                    int count) {
  const Declaration *def = function->declaration;
  Call call = {def, .locals = push_locals(evaluator, def->locals.count)};
  for (int i = 0; i < function->named.count; i++)
    bind_named(evaluator, &call, &function->named.items[i]);
  for (int i = 0; i < count; i++) {
    if (arguments[i].name)
      bind_named(evaluator, &call, &arguments[i]);
    else
      bind_positional(evaluator, &call, arguments[i].value);
  }
  for (int i = 0; i < def->bindings.count; i++) {
    if (parameter(&call, i)->kind != VALUE_UNSET || def->bindings.items[i].value) continue;
    if (i > 0) missing_argument(evaluator, &call, i);
    evaluator->locals.count -= def->locals.count;
    return keep_waiting(evaluator, function, arguments, count);
  }
  if (call.common.name) unknown_argument(evaluator, def, &call.common);
  return run_call(evaluator, &call);
}

Value call_with_two(Evaluator *evaluator, Value callee, Value first, Value second) {
  Argument arguments[] = {{.value = first}, {.value = second}};
  return call_function(evaluator, to_function(evaluator, callee), arguments, 2);
}

Value call_library(Evaluator *evaluator, const char *name, const Argument *arguments, int count) {
  const Program *program = evaluator->program;
  Value def = global_value(evaluator, program_find(program, program->library, name));
  return call_function(evaluator, def.function, arguments, count);
}

Value waiting_argument(Evaluator *evaluator, const Function *function, const char *name) {
  for (int i = 0; i < function->named.count; i++)
    if (strcmp(function->named.items[i].name, name) == 0) return function->named.items[i].value;
  const Declaration *def = function->declaration;
  int index = parameter_named(def, name);
  const Expression *fallback = index < 0 ? NULL : def->bindings.items[index].value;
  bool stands_alone =
      fallback &&
      (fallback->kind == EXPRESSION_LITERAL ||
       (fallback->kind == EXPRESSION_NAME && !def->locals.items[fallback->local].is_bound));
  if (!stands_alone) return (Value){.kind = VALUE_UNSET};
  Frame frame = {.declaration = def, .call = evaluator->at, .site = evaluator->frame->site};
  enter_frame(evaluator, &frame);
  Value value = evaluate(evaluator, fallback);
  leave_frame(evaluator);
  point_at(evaluator, frame.call);
  return value;
}
