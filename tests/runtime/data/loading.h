// Loads a data set and gives all that came of it as text, so that a case is one comparison.
#pragma once

#include "runtime/data/dataset.h"
#include "tests/runtime/formats/makers.h"

#define INPUT(name, type, rank, ...) {{name, type, rank, {__VA_ARGS__}}, .is_target = false}
#define TARGET(type, rank, ...) {{"y", type, rank, {__VA_ARGS__}}, .is_target = true}
#define LABEL(classes) {{"y", NUMBER_I32, 0, {0}}, true, .index_limit = (classes)}
#define COLUMNS(...)                                                                               \
  .columns = (const TfccColumn[]){__VA_ARGS__},                                                    \
  .column_count = sizeof((const TfccColumn[]){__VA_ARGS__}) / sizeof(TfccColumn)

typedef struct {
  const char *text; // "1 2 3 4 | 0 1", column by column and at most 24 values of each; or the error
  const char *schema, *notes;
  uint64_t fingerprint;
} LoadResult;

LoadResult load_split(const char *source, DatasetOptions options, Split split);
const char *load_text(const char *source, DatasetOptions options);
