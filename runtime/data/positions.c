// Plain inputs and targets, which take a source's arrays or columns by their places.
#include "runtime/data/opened.h"

#include "runtime/formats/dataset_names.h"
#include "runtime/formats/idx.h"
#include "runtime/formats/npy.h"

#include <errno.h>
#include <inttypes.h>

int input_count(const DatasetOptions *options) {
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

// Plain numbers for each column in turn, as in X.npy,Y.npy. Several targets may go by their names.
bool positions_fit(const LentSource *lent, const DatasetOptions *options) {
  for (int i = 0; i < lent->count && i < options->column_count; i++) {
    const LentArray *array = &lent->arrays[i];
    if (!is_plain_numbers(array) ||
        (array->name && options->column_count > input_count(options) + 1) ||
        array->given != (options->columns[i].is_target ? GIVEN_AS_TARGET : GIVEN_AS_INPUT))
      return false;
  }
  return lent->count == options->column_count;
}

static bool open_lent(Dataset *dataset, const LentSource *lent) {
  for (int i = 0; i < lent->count; i++) {
    Stored *stored = &dataset->splits[SPLIT_TRAIN].stored[i];
    snprintf(stored->content.name, sizeof stored->content.name, "%s: %s", lent->name,
             dataset->options.columns[i].tensor.name);
    stored->array = lent->arrays[i].values;
  }
  return true;
}

bool positions_open(Dataset *dataset, Error *error) {
  const char *place = dataset->place;
  const LentSource *lent = lent_find(dataset->options.lent, place);
  if (lent) return open_lent(dataset, lent);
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

// ---- Reading ----

static bool read_split(Dataset *dataset, Split split, bool for_training, Error *error) {
  Stored *stored = dataset->splits[split].stored;
  if (dataset->table) return table_read(dataset->table, for_training, stored, error);
  if (!dataset->layout) return true; // array files were read to tell their format
  if (!dataset->layout->has(&dataset->archive, split, &dataset->options))
    return FAIL(error, "%s has a test split but no training split", dataset_place(dataset));
  return dataset->layout->read(&dataset->archive, split, &dataset->options, stored, error);
}

bool positions_read(Dataset *dataset, Split split, bool for_training, Error *error) {
  const DatasetOptions *options = &dataset->options;
  Stored *first = dataset->splits[split].stored;
  if (!read_split(dataset, split, for_training, error)) return false;
  for (int i = 0; i < options->column_count; i++) {
    Stored *stored = &first[i];
    if (!stored_check_shape(stored, &options->columns[i], error) ||
        !stored_convert(stored, &options->columns[i], &options->rows.missing_values, error))
      return false;
    if (stored->array.shape[0] != first->array.shape[0])
      return FAIL(error, "%s has %" PRId64 " rows, but %s has %" PRId64, first->content.name,
                  first->array.shape[0], stored->content.name, stored->array.shape[0]);
  }
  return true;
}
