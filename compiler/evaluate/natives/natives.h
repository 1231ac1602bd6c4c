// The defs and consts that library/primitives.model declares without a body.
#pragma once

#include "compiler/evaluate/evaluator.h"

// Each table ends with a NULL name.
typedef struct {
  const char *name;
  Native *native;
} NativeEntry;

extern const NativeEntry value_natives[], arithmetic_natives[], arranging_natives[],
    training_natives[], field_natives[];

Native *find_native(const char *name);

// The type of an input or a field.
Value evaluate_field(Evaluator *evaluator, const Expression *expr);
Value native_scan(Evaluator *evaluator, const Value *arguments);

// Lets `reshaped` keep the logits of x, where they still mean the same.
void carry_logits(Evaluator *evaluator, const Node *x, const Node *reshaped);
bool are_logits(Evaluator *evaluator, const Node *x);
bool has_logits(const Evaluator *evaluator, const Node *x);
