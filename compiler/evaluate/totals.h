// Totals: sums that grow batch by batch over a pass through the data, which zeroes them first.
#pragma once

#include "compiler/evaluate/gaps.h"

// The mean of a value over the rows that a pass has seen.
typedef struct {
  const Node *before, *after; // the batch at hand
} RunningMean;

// Adds the batch's sum to the totals of that name, as an update of theirs.
RunningMean running_mean(Evaluator *evaluator, const char *name, const Node *batch_sum);
// The same for a value of each example. Where it has nothing but gaps, the mean is `otherwise`.
RunningMean running_mean_of(Evaluator *evaluator, const char *name, PresentPart x,
                            const Node *otherwise);

// For the metric that is being evaluated: the mean of x over a whole pass,
const Node *metric_mean(Evaluator *evaluator, const Node *x);
// its sum over the pass,
const Node *metric_sum(Evaluator *evaluator, const Node *x);
// and what the shared value x was in the pass's first batch.
const Node *kept_from_first_batch(Evaluator *evaluator, const Node *x);

// What a value needs in order to be computed.
typedef struct {
  bool rows, running_sums;
} Needs;
Needs needs_of(Evaluator *evaluator, const Node *x);
