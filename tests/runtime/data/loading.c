#include "tests/runtime/data/loading.h"

#include "runtime/support/heap.h"
#include "runtime/support/tensor.h"

#include <stdlib.h>

static const char *rows_text(const Rows *rows, const DatasetOptions *options) {
  const char *text = "";
  for (int i = 0; i < options->column_count && rows->columns[i]; i++) {
    const TfccTensor *tensor = &options->columns[i].tensor;
    int64_t count = rows->count * tensor_size(tensor);
    if (count > 24) count = 24;
    Array array = array_dense(rows->columns[i], tensor->type, 1, &count);
    text = formatted("%s%s%s", text, i ? " | " : "", array_text(&array));
  }
  return text;
}

LoadResult load_split(const char *source, DatasetOptions options, Split split) {
  HeapText notes;
  options.notes = heap_text_begin(&notes);
  Error error;
  Rows rows;
  LoadResult result = {0};
  Dataset *dataset = dataset_open(source, &options, &error);
  if (dataset && dataset_load(dataset, split, &rows, &error)) {
    result.text = rows_text(&rows, &options);
    cr_assert(dataset_fingerprint(dataset, split, &result.fingerprint, &error));
    if (dataset_schema(dataset)) result.schema = formatted("%s", dataset_schema(dataset));
  } else {
    result.text = formatted("%s", error.message);
  }
  dataset_close(dataset);
  char *printed = heap_text_end(&notes);
  result.notes = formatted("%s", printed);
  free(printed);
  return result;
}

const char *load_text(const char *source, DatasetOptions options) {
  return load_split(source, options, SPLIT_TRAIN).text;
}
