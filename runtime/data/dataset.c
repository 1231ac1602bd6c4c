#include "runtime/data/dataset.h"

#include "runtime/data/csv/table.h"
#include "runtime/data/sources/layout.h"
#include "runtime/formats/dataset_names.h"
#include "runtime/formats/digest.h"
#include "runtime/formats/idx.h"
#include "runtime/formats/npy.h"
#include "runtime/support/memory.h"
#include "runtime/support/tensor.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
  Stored *stored;       // by column
  const void **columns; // the same, as Rows has them
  int64_t count;        // 0 until it is loaded
} Loaded;

// The source is a folder or archive with a layout, a table, or else one array file a column.
struct Dataset {
  DatasetOptions options; // with only the columns to read
  int declared_columns;
  char *place;
  Archive archive;
  const DataLayout *layout;
  CsvTable *table;
  char *kept_schema; // of arrays that fine-tune weights from a table
  Loaded splits[2];
};

static int input_count(const DatasetOptions *options) {
  int count = 0;
  while (count < options->column_count && !options->columns[count].is_target) count++;
  return count;
}

// ---- Opening ----

static bool check_file_count(const Dataset *dataset, int count, Error *error) {
  if (count == dataset->options.column_count || count == dataset->declared_columns) return true;
  int inputs = input_count(&dataset->options), needed = dataset->options.column_count;
  return FAIL(error, "%s names %d file%s, but %d %s needed: one for each input%s", dataset->place,
              count, count == 1 ? "" : "s", needed, needed == 1 ? "is" : "are",
              needed > inputs ? ", then the target, as in --data X.npy,Y.npy" : "");
}

static bool open_listed(const char *path, Stored *stored, Error *error) {
  if (ends_with(path, ".csv"))
    return FAIL(error,
                "%s is a table, but a list takes npy or IDX files" REMEDY
                "put the features and the target into one CSV file",
                path);
  return content_load(path, &stored->content, error) && stored_parse(stored, error);
}

static bool open_list(Dataset *dataset, Error *error) {
  int count = 1;
  for (const char *at = dataset->place; *at; at++) count += *at == ',';
  if (!check_file_count(dataset, count, error)) return false;
  AUTO_FREE char *list = heap_format("%s", dataset->place);
  char *rest = list;
  for (int i = 0; i < dataset->options.column_count; i++)
    if (!open_listed(strsep(&rest, ","), &dataset->splits[SPLIT_TRAIN].stored[i], error))
      return false;
  return true;
}

static bool find_layout(Dataset *dataset, Error *error) {
  const DatasetOptions *options = &dataset->options;
  dataset->layout = layout_find(&dataset->archive, options, error);
  if (!dataset->layout) return false;
  if (!dataset->layout->is_labelled_images) return true;
  return (input_count(options) == 1 && options->column_count <= 2) ||
         FAIL(error, "%s holds images and labels, but the model has %d inputs and %d targets",
              dataset->place, input_count(options), options->column_count - input_count(options));
}

static bool open_file(Dataset *dataset, Error *error) {
  Stored *first = dataset->splits[SPLIT_TRAIN].stored;
  Content *content = &first->content;
  if (!content_load(dataset->place, content, error)) return false;
  if (is_npy(content->bytes) || is_idx(content->bytes))
    return stored_parse(first, error) && check_file_count(dataset, 1, error);
  if (is_zip(content->bytes) || is_tar(content->bytes))
    return archive_open(&dataset->archive, dataset->place, &content->owned, error) &&
           find_layout(dataset, error);
  dataset->table = table_open(content, &dataset->options, dataset->declared_columns, error);
  return dataset->table != NULL;
}

static bool open_place(Dataset *dataset, Error *error) {
  const char *place = dataset->place;
  struct stat status;
  if (stat(place, &status) == 0) {
    if (!S_ISDIR(status.st_mode)) return open_file(dataset, error);
    return archive_open_folder(&dataset->archive, place, error) && find_layout(dataset, error);
  }
  int cause = errno;
  if (strchr(place, ',')) return open_list(dataset, error);
  error_set(error, "cannot read %s: %s", place, strerror(cause));
  const char *name = nearest_dataset_name(place);
  if (name) error_add(error, REMEDY "did you mean the data set %s?", name);
  return false;
}

// Arrays have no names, so the weights keep those of their columns. The labels may mean anything.
static char *without_classes(const char *text) {
  json_auto_t *schema = json_loads(text, 0, NULL);
  json_object_del(schema, "classes");
  return json_dumps(schema, JSON_COMPACT);
}

static bool open_source(Dataset *dataset, const char *source, Error *error) {
  if (dataset->options.column_count == 0)
    return FAIL(error, "the model has no input for %s", source);
  for (int split = 0; split < 2; split++) {
    Loaded *loaded = &dataset->splits[split];
    loaded->stored = heap_zeroed((size_t)dataset->declared_columns, sizeof *loaded->stored);
    loaded->columns = heap_zeroed((size_t)dataset->declared_columns, sizeof *loaded->columns);
  }
  dataset->place = find_data_source(source, error);
  if (!dataset->place || !open_place(dataset, error)) return false;
  // With a schema the flags were meant for the training table, beside which arrays are fine.
  const DatasetOptions *options = &dataset->options;
  if (!dataset->table && options->is_fine_tuning)
    dataset->kept_schema = without_classes(options->schema);
  return dataset->table || (options->schema && !options->is_fine_tuning) ||
         !(options->target || options->features) ||
         FAIL(error, "--target and --features choose columns of a CSV file, which %s is not",
              source);
}

Dataset *dataset_open(const char *source, const DatasetOptions *options, Error *error) {
  Dataset *dataset = heap_zeroed(1, sizeof *dataset);
  dataset->options = *options;
  dataset->declared_columns = options->column_count;
  if (options->without_targets) dataset->options.column_count = input_count(options);
  if (open_source(dataset, source, error)) return dataset;
  dataset_close(dataset);
  return NULL;
}

void dataset_close(Dataset *dataset) {
  if (!dataset) return;
  for (int split = 0; split < 2; split++) {
    Loaded *loaded = &dataset->splits[split];
    for (int i = 0; loaded->stored && i < dataset->declared_columns; i++) {
      buffer_free(&loaded->stored[i].content.owned);
      free(loaded->stored[i].context);
    }
    free(loaded->stored);
    free((void *)loaded->columns);
  }
  table_close(dataset->table);
  archive_close(&dataset->archive);
  free(dataset->kept_schema);
  free(dataset->place);
  free(dataset);
}

bool dataset_has_test(const Dataset *dataset) {
  return dataset->layout && dataset->layout->has(&dataset->archive, SPLIT_TEST, &dataset->options);
}

const char *dataset_place(const Dataset *dataset) {
  return dataset->layout ? dataset->archive.path : dataset->place;
}

const char *dataset_schema(const Dataset *dataset) {
  return dataset->table ? table_schema(dataset->table) : dataset->kept_schema;
}

const char *dataset_class_name(const Dataset *dataset, int64_t index) {
  return dataset->table ? table_class_name(dataset->table, index) : NULL;
}

// ---- Loading ----

static bool read_split(Dataset *dataset, Split split, bool for_training, Error *error) {
  Stored *stored = dataset->splits[split].stored;
  if (dataset->table) return table_read(dataset->table, for_training, stored, error);
  if (!dataset->layout) return true; // array files were read to tell their format
  if (!dataset->layout->has(&dataset->archive, split, &dataset->options))
    return FAIL(error, "%s has a test split but no training split", dataset_place(dataset));
  return dataset->layout->read(&dataset->archive, split, &dataset->options, stored, error);
}

// Reading ahead of shuffled rows would only push out pages that are still needed.
static void expect_shuffling(const HostBuffer *buffer) {
  if (buffer->mapped && buffer->size > memory_allowed() / 2)
    (void)madvise(buffer->data, buffer->size, MADV_RANDOM);
}

static bool fit_split(const DatasetOptions *options, Loaded *loaded, Error *error) {
  const Stored *first = loaded->stored;
  for (int i = 0; i < options->column_count; i++) {
    Stored *stored = &loaded->stored[i];
    if (!stored_fit(stored, &options->columns[i], error)) return false;
    if (stored->array.shape[0] != first->array.shape[0])
      return FAIL(error, "%s has %" PRId64 " rows, but %s has %" PRId64, first->content.name,
                  first->array.shape[0], stored->content.name, stored->array.shape[0]);
    loaded->columns[i] = stored->array.data;
  }
  loaded->count = first->array.shape[0];
  return true;
}

bool dataset_load(Dataset *dataset, Split split, Rows *rows, Error *error) {
  const DatasetOptions *options = &dataset->options;
  bool for_training = split == SPLIT_TRAIN && !options->without_targets;
  if (!dataset_has_test(dataset)) split = SPLIT_TRAIN;
  Loaded *loaded = &dataset->splits[split];
  if (!loaded->count &&
      !(read_split(dataset, split, for_training, error) && fit_split(options, loaded, error)))
    return false;
  for (int i = 0; for_training && i < options->column_count; i++)
    expect_shuffling(&loaded->stored[i].content.owned);
  *rows = (Rows){.count = loaded->count, .columns = loaded->columns};
  return true;
}

uint64_t rows_fingerprint(const Rows *rows, const TfccColumn *columns, int column_count) {
  enum { PIECE = 1 << 20 };
  uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
  uint64_t fingerprint = digest(0, &rows->count, sizeof rows->count);
  for (int i = 0; i < column_count; i++) {
    const unsigned char *values = rows->columns[i];
    size_t size = values ? (size_t)(rows->count * tensor_bytes(&columns[i].tensor)) : 0;
    for (size_t done = 0; done < size; done += PIECE) {
      size_t piece = size - done < PIECE ? size - done : PIECE;
      const unsigned char *start = values + done;
      // A file beyond memory is not read ahead by itself.
      (void)madvise((void *)(start - (uintptr_t)start % page), piece, MADV_WILLNEED);
      fingerprint = digest(fingerprint, start, piece);
    }
  }
  return fingerprint;
}
