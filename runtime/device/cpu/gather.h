// From the data to the columns of a batch.
#pragma once

#include "runtime/device/cpu/batch.h"

// Copies these rows of the batch into a column that begins at `start`.
void gather_column(const Batch *batch, int column, TfccRange rows, char *start);
// Of the next batch. Call it between kernels, since a burst of prefetches would stall just as the
// loads do.
void gather_prefetch_row(const Batch *batch, int64_t row);
// Judged from a sample of the rows at this place in the order.
bool gather_finds_few_zeros(const Batch *batch, int64_t first, int64_t rows);
