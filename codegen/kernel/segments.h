// A scatter as a segmented sum. One kernel sorts the indices. The next gives each row of the result
// the values whose indices name it, in their order, and can go on to use that sum.
#pragma once

#include "codegen/kernel/elements.h"

// The term and the results of a GROUP_SORT's kernel. If it is batched, it has its rows already.
void lower_sorting(KernelBuilder *builder);
// The term of one element of a scatter that has Segments.
const Expr *segment_term(KernelBuilder *builder, const Element *element);
