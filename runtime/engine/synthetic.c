#include "runtime/engine/synthetic.h"

#include "runtime/support/heap.h"
#include "runtime/support/memory.h"
#include "runtime/support/tensor.h"

#include <stdlib.h>

static void fill(const TfccColumn *column, void *values, int64_t count, uint64_t *state) {
  NumberType type = column->tensor.type;
  int64_t limit = type == NUMBER_U8 && !column->is_target ? 256 : 2;
  if (column->index_limit)
    limit = type == NUMBER_U8 && column->index_limit > 256 ? 256 : column->index_limit;
  for (int64_t i = 0; i < count; i++) {
    *state = *state * 6364136223846793005U + 1442695040888963407U; // Knuth's MMIX generator
    int64_t bits = (int64_t)(*state >> 40);
    bool is_whole = column->index_limit || !is_real(type);
    element_store(type, values, i, is_whole ? (double)(bits % limit) : (double)bits * 0x1p-24);
  }
}

bool synthetic_rows_create(SyntheticRows *synthetic, const TfccProgram *program, int64_t count,
                           Error *error) {
  const void **values = heap_zeroed((size_t)program->column_count, sizeof *values);
  *synthetic =
      (SyntheticRows){.rows = {count, .columns = values},
                      .columns = heap_zeroed((size_t)program->column_count, sizeof(HostBuffer)),
                      .column_count = program->column_count};
  // The device needs them once more, so this much cannot work, and filling it would only thrash.
  double all_bytes = 0;
  for (int i = 0; i < program->column_count; i++)
    all_bytes += (double)count * (double)tensor_bytes(&program->columns[i].tensor);
  if (2 * all_bytes > (double)memory_allowed())
    return FAIL(error, "out of memory: the batch's rows alone need %.0f MB; lower --batch-size",
                2 * all_bytes / 1e6);
  uint64_t state = 1;
  for (int i = 0; i < program->column_count; i++) {
    const TfccColumn *column = &program->columns[i];
    size_t bytes = (size_t)(count * tensor_bytes(&column->tensor));
    if (!buffer_allocate(&synthetic->columns[i], bytes, "a batch of made-up rows", error))
      return false;
    fill(column, synthetic->columns[i].data, count * tensor_size(&column->tensor), &state);
    values[i] = synthetic->columns[i].data;
  }
  return true;
}

void synthetic_rows_free(SyntheticRows *synthetic) {
  for (int i = 0; i < synthetic->column_count; i++) buffer_free(&synthetic->columns[i]);
  free(synthetic->columns);
  free((void *)synthetic->rows.columns);
}
