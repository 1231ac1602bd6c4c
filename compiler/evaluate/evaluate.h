// The meaning of expressions, statements and calls.
#pragma once

#include "compiler/evaluate/evaluator.h"

Value evaluate(Evaluator *evaluator, const Expression *expr);
Value evaluate_block(Evaluator *evaluator, SyntaxBlock block);
void bind_local(Evaluator *evaluator, int local, Value value);

// Evaluates the user's consts and the main file's options, in order.
void evaluate_globals(Evaluator *evaluator);
Value global_value(Evaluator *evaluator, const Declaration *declaration);

// Makes `frame`, whose other members are set, the current one, with no name bound.
void enter_frame(Evaluator *evaluator, Frame *frame);
void leave_frame(Evaluator *evaluator);

// Every optimizer takes these beside its def's parameters. The compiler acts on them.
typedef enum {
  COMMON_ONLY,
  COMMON_EXCEPT,
  COMMON_MINIMIZE,
  COMMON_TIMES,
  COMMON_USE_EMA,
  COMMON_EMA_MOMENTUM,
  COMMON_EMA_OVERWRITE_FREQUENCY,
  COMMON_ACCUMULATION_STEPS,
  COMMON_COUNT
} CommonArgument;
extern const char *const common_arguments[COMMON_COUNT];

// A string names a function.
const Function *to_function(Evaluator *evaluator, Value value);
Value call_function(Evaluator *evaluator, const Function *function, const Argument *arguments,
                    int count);
Value call_with_two(Evaluator *evaluator, Value callee, Value first, Value second);
Value call_library(Evaluator *evaluator, const char *name, const Argument *arguments, int count);
// What a call would bind the parameter to if it did not name it: UNSET if nothing.
Value waiting_argument(Evaluator *evaluator, const Function *function, const char *name);

// "--lr, --decay", or NULL if the value reads anything else that is known only at run time.
const char *options_behind(Evaluator *evaluator, const Node *node);
void run_check(Evaluator *evaluator, const SyntaxStatement *check);
