// The meaning of the language's operators, on numbers, lists and tensors.
#pragma once

#include "compiler/evaluate/evaluator.h"

Value apply_unary(Evaluator *evaluator, TokenKind op, Value x);
Value apply_binary(Evaluator *evaluator, TokenKind op, Value a, Value b);
// `base[subscripts]`, as in NumPy.
Value apply_index(Evaluator *evaluator, Value base, const Value *subscripts, int count);
const Node *apply_matmul(Evaluator *evaluator, const Node *a, const Node *b);
const Node *apply_einsum(Evaluator *evaluator, const char *subscripts, const Node *const *operands,
                         int count);

// Checked positions along an axis of that extent, none of them negative.
const Node *to_indices(Evaluator *evaluator, Value value, int64_t extent);
const Node *checked_gather(Evaluator *evaluator, const Node *x, const Node *indices, int axis);
// Notes that the values lie in [*low, limit), or are indices of no known limit if that is 0. True
// if they come from data that will be checked for it; `low` rises to 0 if that refuses negative
// ones.
bool mark_as_index(Evaluator *evaluator, const Node *indices, int64_t *low, int64_t limit);
// Has the data checked for values outside [0, 1], if x is a target.
void mark_as_probability(Evaluator *evaluator, const Node *x);
// By column: whether any of the values is computed from it.
const bool *columns_behind(Evaluator *evaluator, const Node *const *values, int count);
