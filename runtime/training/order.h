// The order of the examples in an epoch.
#pragma once

#include "runtime/data/examples/rows.h"

// Their places. It depends on nothing but the arguments, and must never change, because a
// checkpoint holds only a position in it. The last two matter only for a large source.
void order_examples(int64_t *order, const Rows *rows, int64_t seed, int64_t epoch,
                    int64_t batch_size, int ranks);
