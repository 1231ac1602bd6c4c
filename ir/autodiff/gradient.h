// Automatic differentiation. The result is an ordinary graph, and can be differentiated again.
#pragma once

#include "ir/graph/graph.h"

// Reverse mode. Sets gradients[i] to the gradient of the f32 scalar `y` by `xs[i]`, which may be
// any f32 node, or to NULL where `y` does not depend on it. If `y` is shared, the gradient by a
// shared value is summed over the batch. If `y` is batched, each example gets the gradient of its
// own `y`, and BATCH_SUM nodes count as constants. An x that is a reshape, slice or transpose
// stands for those elements of its operand, by whichever way `y` reads them.
void differentiate(Graph *graph, const Node *y, const Node *const *xs, int count,
                   const Node **gradients);

// The same gradient in forward mode, which takes one pass for each element of x. NULL unless y is
// batched, x is a leaf that it depends on, and no scan lies between them.
const Node *differentiate_forward(Graph *graph, const Node *y, const Node *x);
