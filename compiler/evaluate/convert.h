// From a value to what C code needs, or else a diagnostic. `what` names the value in it.
#pragma once

#include "compiler/evaluate/evaluator.h"

enum { MAX_USER_RANK = 16 };

// A tensor that depends on nothing at run time becomes a number or a list; any other value stays.
Value known_value(Evaluator *evaluator, Value value);

bool to_bool(Evaluator *evaluator, Value value, const char *what);
int64_t to_integer(Evaluator *evaluator, Value value, const char *what);
double to_number(Evaluator *evaluator, Value value, const char *what);
const char *to_string(Evaluator *evaluator, Value value, const char *what);
Value to_list(Evaluator *evaluator, Value value, const char *what);
// A list, where a single integer stands for a list of one.
Value to_integers(Evaluator *evaluator, Value value, const char *what);
Shape to_shape(Evaluator *evaluator, Value value);
// Counted from the end if negative, in a tensor of x's rank plus `added`.
int to_axis(Evaluator *evaluator, Value value, const Node *x, int added);

const Node *to_tensor(Evaluator *evaluator, Value value);
const Node *to_type(Evaluator *evaluator, Value value, Type type);
// The type that holds both: bool, then i32, then f32.
Type common_type(Type a, Type b);
Type value_type(Evaluator *evaluator, Value value);

// Each of these checks the language's limits, so that no builder meets a shape past them.
void check_shape(Evaluator *evaluator, const Shape *shape);
void grow_shape(Evaluator *evaluator, Shape *shape, int64_t extent);
Shape broadcast_shapes(Evaluator *evaluator, const Shape *a, const Shape *b, const char *what);

const Node *sum_of_elements(Graph *graph, const Node *x);
const Node *mean_of_elements(Graph *graph, const Node *x);
