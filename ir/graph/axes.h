// Dependence analysis along one axis: which part of an operand each part of a value reads.
#pragma once

#include "ir/graph/graph.h"

enum { CROSSED_AXIS = -2 };

// Cut the node's axis into `parts` equal blocks. Returns the operand's axis if block i reads only
// block i along that one, NO_AXIS if all blocks read the same, and otherwise CROSSED_AXIS.
int operand_axis(const Node *node, int side, int axis, int64_t parts);
