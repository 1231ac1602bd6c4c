// Missing values. A column may hold NaN once the model file has tested it for that, and means over
// the data then leave its NaN out.
#pragma once

#include "compiler/evaluate/evaluator.h"

// The file tests x for NaN. That is a lesson for each column that x is computed from.
void note_gap_test(Evaluator *evaluator, const Node *x);
bool column_allows_nan(const Evaluator *evaluator, const char *name);

// The mean of x without its gaps is the mean of `values` over the mean of `share`.
typedef struct {
  const Node *values;
  const Node *share; // NULL if x has no gaps
} PresentPart;

// Sums and means inside x count as part of the mean, so one gap does not cost its whole row. In a
// metric, an element whose target is missing is a gap too.
PresentPart present_part(Evaluator *evaluator, const Node *x);
// sum / share, or `otherwise` where nothing was present.
const Node *mean_of_present(Graph *graph, const Node *sum, const Node *share,
                            const Node *otherwise);
