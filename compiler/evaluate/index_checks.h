// An index outside its axis is an error, and so is a sum outside i32. It is found as early as it
// can be: at compile time, in the data before the first step, or else by a count that the kernels
// keep in a variable.
#pragma once

#include "compiler/evaluate/evaluator.h"
#include "ir/graph/interval.h"

// x as indices, which must lie in [low, end). With an end of 0 it only notes that x is an index.
const Node *require_in_range(Evaluator *evaluator, const Node *x, int64_t low, int64_t end);
// The integers must not have wrapped. The estimate is the same sum or product, taken in floats.
void require_no_wrap(Evaluator *evaluator, const Node *integers, const Node *estimate);
// Sums the counts of a scan's body over its iterations.
void close_index_checks(Evaluator *evaluator, const Node *scan);
// Adds the misses of the current pass, or only those of the model itself, to their variables.
void add_index_checks(Evaluator *evaluator, bool only_of_model);

// intervals.c: interval arithmetic, which spares most of those counts.
Interval interval_of(Evaluator *evaluator, const Node *node);
void assume_interval(Evaluator *evaluator, const Node *node, Interval interval);
// a % n of integers is written a - a // n * n. Returns n, or 0 for any other node.
double modulus_of(const Node *node);
