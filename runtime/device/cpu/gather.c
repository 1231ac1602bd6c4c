#include "runtime/device/cpu/gather.h"

#include "runtime/support/tensor.h"

enum { CACHE_LINE = 64, PREFETCHED_BYTES = 2048 }; // of a row; the processor sees the rest coming

static bool is_gathered(const Batch *batch, int column) {
  return batch->data && batch->plan->columns[column].row_stride && batch->data->columns[column];
}

static const char *example(const Batch *batch, int column, int64_t place, int64_t bytes) {
  return rows_value(batch->data, column, batch->order ? batch->order[place] : place, bytes);
}

void gather_column(const Batch *batch, int column, TfccRange rows, char *start) {
  if (!is_gathered(batch, column)) return;
  int64_t stride = batch->plan->columns[column].row_stride;
  int64_t bytes = tensor_bytes(&batch->program->columns[column].tensor);
  for (int64_t row = rows.first; row < rows.end; row++)
    memcpy(start + row * stride, example(batch, column, batch->first + row, bytes), (size_t)bytes);
}

void gather_prefetch_row(const Batch *batch, int64_t row) {
  for (int column = 0; column < batch->program->column_count; column++) {
    if (!is_gathered(batch, column)) continue;
    int64_t bytes = tensor_bytes(&batch->program->columns[column].tensor);
    const char *start = example(batch, column, batch->next_first + row, bytes);
    for (int64_t at = 0; at < bytes && at < PREFETCHED_BYTES; at += CACHE_LINE)
      __builtin_prefetch(start + at, 0, 2);
    __builtin_prefetch(start + bytes - 1, 0, 2);
  }
}

// A kernel skips only what is zero in all four rows of its tile, and gains from a third on.
bool gather_finds_few_zeros(const Batch *batch, int64_t first, int64_t rows) {
  enum { TILE_ROWS = 4, LEAST_ROWS = 8, SAMPLES = 61 };
  if (rows < LEAST_ROWS) return false;
  int64_t zeros = 0, all = 0;
  for (int column = 0; column < batch->program->column_count; column++) {
    const TfccTensor *tensor = &batch->program->columns[column].tensor;
    if (!is_gathered(batch, column) || tensor->type != NUMBER_U8) continue;
    int64_t bytes = tensor_bytes(tensor);
    for (int64_t i = 0; i < SAMPLES; i++) {
      int any = 0;
      for (int64_t row = i % 2 * TILE_ROWS; row < (i % 2 + 1) * TILE_ROWS; row++)
        any |= example(batch, column, first + row, bytes)[i * bytes / SAMPLES];
      zeros += any ? 0 : bytes;
      all += bytes;
    }
  }
  return 3 * zeros < all;
}
