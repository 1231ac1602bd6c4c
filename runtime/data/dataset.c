#include "runtime/data/opened.h"

#include "runtime/data/sources/numbering.h"
#include "runtime/formats/dataset_names.h"
#include "runtime/formats/digest.h"
#include "runtime/formats/file.h"
#include "runtime/support/json.h"
#include "runtime/support/memory.h"
#include "runtime/support/tensor.h"

#include <stdlib.h>
#include <sys/mman.h>

// ---- Opening ----

static Dataset *create(const DatasetOptions *options) {
  Dataset *dataset = heap_zeroed(1, sizeof *dataset);
  dataset->options = *options;
  dataset->declared_columns = options->column_count;
  if (options->without_targets) dataset->options.column_count = input_count(options);
  for (int split = 0; split < 2; split++)
    dataset->splits[split].stored = heap_zeroed((size_t)options->column_count, sizeof(Stored));
  return dataset;
}

static bool open_by_name(Dataset *dataset, Split split, Error *error) {
  Loaded *loaded = &dataset->splits[split];
  if (!loaded->source)
    loaded->source = source_open(dataset->place, split, &dataset->options, error);
  return loaded->source != NULL;
}

static bool open_source(Dataset *dataset, const char *source, Error *error) {
  const DatasetOptions *options = &dataset->options;
  if (options->column_count == 0) return FAIL(error, "the model has no input for %s", source);
  if (options->schema) dataset->known = json_loads(options->schema, 0, NULL);
  if (options->schema && json_integer_at(dataset->known, "version") != 1)
    return FAIL(error,
                "the weights' record of the training columns is damaged, or from a newer tfcc");
  if (!(dataset->place = find_data_source(source, error))) return false;
  const LentSource *lent = lent_find(options->lent, source);
  if (!lent && *source == '<' && ends_with(source, ">"))
    return FAIL(error,
                "the run had its rows as arrays, from Python or R" REMEDY "give the data again");
  dataset->is_by_name = columns_are_fields(options->columns, dataset->declared_columns) ||
                        (lent ? !positions_fit(lent, options) : source_needs_names(dataset->place));
  if (!dataset->is_by_name && !positions_open(dataset, error)) {
    dataset->layout = NULL;
    dataset->is_by_name = folder_has_pictures(dataset->place);
    if (!dataset->is_by_name) return false;
  }
  if (dataset->is_by_name) return open_by_name(dataset, SPLIT_TRAIN, error);
  // With a schema the flags were meant for the training table, beside which arrays are fine.
  return dataset->table || (options->schema && !options->is_fine_tuning) ||
         !(options->target || options->features) ||
         FAIL(error, "--target and --features choose columns of a CSV file, which %s is not",
              source);
}

Dataset *dataset_open(const char *source, const DatasetOptions *options, Error *error) {
  Dataset *dataset = create(options);
  if (open_source(dataset, source, error)) return dataset;
  dataset_close(dataset);
  return NULL;
}

Dataset *dataset_adopt(const char *name, const DatasetOptions *options, const Stored *stored) {
  Dataset *dataset = create(options);
  dataset->place = heap_format("%s", name);
  dataset->is_adopted = true;
  dataset->splits[SPLIT_TRAIN].all.is_fleeting = options->is_short_lived;
  memcpy(dataset->splits[SPLIT_TRAIN].stored, stored,
         (size_t)options->column_count * sizeof *stored);
  return dataset;
}

void dataset_close(Dataset *dataset) {
  if (!dataset) return;
  if (dataset->whole) {
    dataset_close_view(dataset);
    return;
  }
  for (Loaded *loaded = dataset->splits; loaded < dataset->splits + 2; loaded++) {
    stream_close(loaded->all.feed);
    examples_free(&loaded->examples);
    for (int i = 0; i < dataset->declared_columns; i++) stored_free(&loaded->stored[i]);
    fields_close(&loaded->fields);
    source_close(loaded->source);
    free(loaded->stored);
    free((void *)loaded->all.columns);
    free((void *)loaded->all.strides);
    free((void *)loaded->all.block_starts);
  }
  table_close(dataset->table);
  archive_close(&dataset->archive);
  json_decref(dataset->known);
  json_decref(dataset->schema);
  free(dataset->schema_text);
  free(dataset->place);
  free(dataset);
}

Split dataset_own_split(const Dataset *dataset, Split split) {
  bool has_own = dataset->is_by_name
                     ? dataset->splits[SPLIT_TRAIN].source->has_test
                     : dataset->layout &&
                           dataset->layout->has(&dataset->archive, SPLIT_TEST, &dataset->options);
  return has_own && !dataset->options.rows.test_from ? split : SPLIT_TRAIN;
}

bool dataset_has_test(const Dataset *dataset) {
  return dataset_own_split(dataset, SPLIT_TEST) == SPLIT_TEST ||
         dataset->splits[SPLIT_TRAIN].examples.parts[PART_TEST].count;
}

const char *dataset_place(const Dataset *dataset) {
  return dataset->layout ? dataset->archive.path : dataset->place;
}

// ---- The schema ----

const char *dataset_schema(const Dataset *dataset) {
  return dataset->schema_text;
}

const char *dataset_class_name(const Dataset *dataset, int64_t index) {
  return json_string_value(
      json_array_get(json_object_get(dataset->schema, "classes"), (size_t)index));
}

// Arrays have no names, so the weights keep those of their columns. The labels may mean anything.
static json_t *first_schema(const Dataset *dataset, bool is_training) {
  if (dataset->table) return json_incref(table_schema(dataset->table));
  if (!dataset->known || (is_training && dataset->is_by_name))
    return json_pack("{si}", "version", 1);
  json_t *schema = json_deep_copy(dataset->known);
  static const char *const OF_THE_DATA[] = {"classes", "numbers", "rows"};
  for (int i = 0; is_training && i < 3; i++) json_object_del(schema, OF_THE_DATA[i]);
  return schema;
}

// It tells whether a later file is the one that --test-from was chosen for.
static json_t *digest_times(const Examples *examples) {
  size_t size = row_times(examples) ? (size_t)examples->row_count * sizeof(double) : 0;
  return json_digest(digest(0, row_times(examples), size));
}

static bool is_foreign(const Examples *examples, const json_t *known) {
  json_auto_t *own = known && examples->options->rows.test_from ? digest_times(examples) : NULL;
  return own && !json_equal(own, json_object_get(json_object_get(known, "rows"), "times"));
}

// Later files are read under the same flags: see invocation_adopt_rows.
static void record_choices(const Dataset *dataset, const Examples *examples) {
  const RowChoices *choices = &dataset->options.rows;
  json_t *codes = choices->missing_values.count ? json_array() : NULL;
  for (int i = 0; i < choices->missing_values.count; i++)
    json_array_append_new(codes, json_real(choices->missing_values.values[i]));
  json_auto_t *rows =
      json_pack("{ss* ss* ss* so* so* so* so*}", "time", choices->time, "groups", choices->groups,
                "test_from", choices->test_from, "missing_values", codes, "stride",
                choices->stride ? json_integer(choices->stride) : NULL, "drops_missing",
                choices->drops_missing ? json_true() : NULL, "step",
                examples->step > 0 ? json_real(examples->step) : NULL);
  if (choices->test_from) json_object_set_new(rows, "times", digest_times(examples));
  if (json_object_size(rows)) json_object_set(dataset->schema, "rows", rows);
}

// ---- Loading ----

// Labels that a run knows as 0 to n - 1 stay so.
static bool number_labels(Dataset *dataset, const json_t *known, bool is_training,
                          const TfccColumn *column, Stored *stored, Error *error) {
  const DatasetOptions *options = &dataset->options;
  json_auto_t *labels =
      json_incref(json_object_get(json_object_get(known, "numbers"), column->tensor.name));
  if (labels && !numbering_apply(stored, labels, error)) {
    if (!is_training) return false;
    json_decref(labels);
    labels = NULL;
  }
  if (!labels && (is_training || options->weights != WEIGHTS_FROM_A_RUN) &&
      (labels = numbering_find(stored, column))) {
    if (!numbering_apply(stored, labels, error)) return false;
    if (options->notes)
      fprintf(options->notes, "%s: the %zu labels from %lld to %lld are numbered from 0\n",
              stored->content.name, json_array_size(labels),
              json_integer_value(json_array_get(labels, 0)),
              json_integer_value(json_array_get(labels, json_array_size(labels) - 1)));
  }
  if (!labels || !is_training) return true;
  json_auto_t *addition = json_pack("{s{sO}}", "numbers", column->tensor.name, labels);
  json_object_update_recursive(dataset->schema, addition);
  if (column == &options->columns[input_count(options)] ||
      !json_object_get(dataset->schema, "classes"))
    json_object_set_new(dataset->schema, "classes", numbering_names(labels));
  return true;
}

static bool check_values(Dataset *dataset, Loaded *loaded, const json_t *known, bool is_training,
                         Error *error) {
  for (int i = 0; i < dataset->options.column_count; i++) {
    const TfccColumn *column = &dataset->options.columns[i];
    const Field *field = loaded->fields.items ? &loaded->fields.items[i] : NULL;
    TfccColumn row = column_of_row(column);
    Stored *stored = &loaded->stored[i];
    if (!stored->array.data) continue;
    bool may_number = column->is_target && !dataset->is_adopted &&
                      !(field && (field->kind == FIELD_CATEGORY ||
                                  (loaded->fields.is_large && may_be_streamed(field))));
    if (!stored_find_gaps(stored, &row, error) ||
        (may_number && !number_labels(dataset, known, is_training, &row, stored, error)) ||
        !stored_check_ranges(stored, &row, error))
      return false;
    if (is_fixed(column) && stored->gaps)
      return FAIL(error,
                  "%s holds missing values (NaN)" REMEDY
                  "apply nan_to_num or isnan to `%s` in the model file",
                  stored->content.name, column->tensor.name);
  }
  return true;
}

static bool bind_fields(Dataset *dataset, Split split, const json_t *known, bool is_training,
                        Error *error) {
  Loaded *loaded = &dataset->splits[split];
  if (!open_by_name(dataset, split, error)) return false;
  loaded->fields = (Fields){
      loaded->source, &dataset->options,         dataset->declared_columns, dataset->schema,
      known,          .is_training = is_training};
  return fields_bind(&loaded->fields, error);
}

// Reading ahead of shuffled rows would only push out pages that are still needed.
static void expect_shuffling(const HostBuffer *buffer) {
  if (buffer->mapped && buffer->size > memory_allowed() / 2)
    (void)madvise(buffer->data, buffer->size, MADV_RANDOM);
}

void dataset_point_at_columns(const Dataset *dataset, Loaded *loaded) {
  const Examples *examples = &loaded->examples;
  const void **columns = heap_zeroed((size_t)dataset->declared_columns, sizeof *columns);
  int64_t *strides = heap_zeroed((size_t)dataset->declared_columns, sizeof *strides);
  for (int i = 0; i < dataset->options.column_count; i++) {
    const TfccColumn *column = &dataset->options.columns[i];
    const unsigned char *values = loaded->stored[i].array.data;
    strides[i] = is_fixed(column) ? 0 : tensor_bytes(&column->tensor) / column_rows(column);
    columns[i] = values ? values + examples_offset(examples, column) * strides[i] : NULL;
  }
  loaded->all.columns = columns;
  loaded->all.strides = strides;
  loaded->all.place_count = examples->row_count - examples->before - examples->after;
  if (loaded->fields.is_streamed)
    loaded->all.feed = stream_open(examples, &loaded->fields, &loaded->all);
}

static uint64_t digest_places(uint64_t seed, PlaceList list) {
  return digest(digest(seed, &list.count, sizeof list.count), list.places,
                list.places ? (size_t)list.count * sizeof *list.places : 0);
}

static bool find_examples(Dataset *dataset, Split split, const json_t *known, bool is_training,
                          Error *error) {
  Loaded *loaded = &dataset->splits[split];
  Examples *examples = &loaded->examples;
  *examples = examples_begin(dataset_place(dataset), &dataset->options, dataset->declared_columns,
                             loaded->stored);
  if (!is_training)
    examples->step = json_number_value(json_object_get(json_object_get(known, "rows"), "step"));
  if (!dataset->is_adopted && examples_need_source(examples, dataset->is_by_name) &&
      !(open_by_name(dataset, split, error) &&
        examples_read_axes(examples, loaded->source, &loaded->fields, error)))
    return false;
  if (loaded->fields.is_large) blocks_cut(examples, &loaded->fields, &loaded->all);
  if (loaded->fields.is_streamed && dataset->options.rows.drops_missing &&
      !blocks_find_gaps(examples, &loaded->fields, &loaded->all, error))
    return false;
  if (!examples_find(examples, error) ||
      !examples_split_by_time(examples, is_training, !is_training && is_foreign(examples, known),
                              error))
    return false;
  const PlaceList *parts = examples->parts;
  if (parts[PART_TRAIN].count != examples->row_count)
    loaded->choice = digest_places(digest_places(0, parts[PART_TRAIN]), parts[PART_VALIDATION]);
  dataset_point_at_columns(dataset, loaded);
  return true;
}

static bool load_split(Dataset *dataset, Split split, bool for_training, Error *error) {
  Loaded *loaded = &dataset->splits[split];
  bool is_first = !dataset->schema;
  bool is_training =
      is_first && for_training && (!dataset->known || dataset->options.is_fine_tuning);
  if (is_first) dataset->schema = first_schema(dataset, is_training);
  const json_t *known = is_first ? dataset->known : dataset->schema;
  if (!is_first) dataset->options.weights = WEIGHTS_FROM_A_RUN; // or will be, by these rows' turn
  bool is_read = dataset->is_by_name ? bind_fields(dataset, split, known, is_training, error) &&
                                           fields_load(&loaded->fields, loaded->stored, error)
                                     : positions_read(dataset, split, for_training, error);
  if (!is_read || !check_values(dataset, loaded, known, is_training, error) ||
      !find_examples(dataset, split, known, is_training, error))
    return false;
  if (is_training) record_choices(dataset, &loaded->examples);
  if (is_first && json_object_size(dataset->schema) > 1)
    dataset->schema_text = json_dumps(dataset->schema, JSON_COMPACT);
  for (int i = 0; for_training && !loaded->fields.is_large && i < dataset->options.column_count;
       i++)
    expect_shuffling(&loaded->stored[i].content.owned);
  return true;
}

static Rows rows_of_part(const Loaded *loaded, ExamplePart part) {
  Rows rows = loaded->all;
  rows.count = loaded->examples.parts[part].count;
  rows.places = loaded->examples.parts[part].places;
  return rows;
}

bool dataset_load(Dataset *dataset, Split split, Rows *rows, Error *error) {
  bool for_training = split == SPLIT_TRAIN && !dataset->options.without_targets;
  Split own = dataset_own_split(dataset, split);
  const Loaded *loaded = &dataset->splits[own];
  if (!loaded->all.columns && !load_split(dataset, own, for_training, error)) return false;
  *rows = rows_of_part(loaded, split == SPLIT_TEST && loaded->examples.parts[PART_TEST].count
                                   ? PART_TEST
                                   : PART_TRAIN);
  return true;
}

// A level that only validation or test rows have would get weights that were never trained.
static void keep_trained_levels(Dataset *dataset, const Loaded *loaded) {
  for (int i = 0; loaded->fields.is_training && i < input_count(&dataset->options); i++) {
    const Field *field = &loaded->fields.items[i];
    if (!field->has_own_levels || is_fixed(&field->row)) continue;
    AUTO_FREE bool *is_trained =
        examples_trained_rows(&loaded->examples, &dataset->options.columns[i]);
    levels_keep_trained(&loaded->fields, field, is_trained, &loaded->stored[i]);
    free(dataset->schema_text);
    dataset->schema_text = json_dumps(dataset->schema, JSON_COMPACT);
  }
}

bool dataset_hold_out(Dataset *dataset, double share, int64_t seed, Rows *train, Rows *validation,
                      Error *error) {
  Loaded *loaded = &dataset->splits[SPLIT_TRAIN];
  Examples *examples = &loaded->examples;
  if (share > 0 && !examples_hold_out(examples, share, seed, error)) return false;
  bool has_folds = dataset->options.rows.folds.held_out > 0;
  if (has_folds && !examples_hold_out_fold(examples, error)) return false;
  if (has_folds ||
      (share > 0 && (examples->groups || dataset->options.rows.validation_by != BY_LAST)))
    loaded->choice = digest_places(loaded->choice, examples->parts[PART_VALIDATION]);
  keep_trained_levels(dataset, loaded);
  *train = rows_of_part(loaded, PART_TRAIN);
  *validation = rows_of_part(loaded, PART_VALIDATION);
  return true;
}

bool dataset_is_same_source(const Dataset *a, const Dataset *b) {
  return is_same_text(dataset_place(a), dataset_place(b)) ||
         is_same_file(dataset_place(a), dataset_place(b));
}

// Marks go by the source's rows, since other groups or strides give the examples other places.
static void mark_targets(const Examples *examples, ExamplePart part, bool *marks) {
  for (int64_t i = 0; i < examples->parts[part].count; i++) {
    int64_t own = place_at(examples->parts[part], i) + examples->before;
    int64_t last = smaller(own + examples->horizon, examples->row_count - 1);
    for (int64_t row = smaller(own + examples->first_target, last); row <= last; row++)
      marks[source_row(examples, row)] = true;
  }
}

bool dataset_trains_on_held_out(const Dataset *trained, const Dataset *other,
                                bool is_all_held_out) {
  if (!dataset_is_same_source(trained, other) ||
      (is_all_held_out && dataset_own_split(other, SPLIT_TEST) == SPLIT_TEST))
    return false;
  const Examples *ours = &trained->splits[SPLIT_TRAIN].examples;
  const Examples *theirs = &other->splits[SPLIT_TRAIN].examples;
  int64_t rows = larger(ours->row_count, theirs->row_count);
  AUTO_FREE bool *is_trained = heap_zeroed((size_t)rows, sizeof(bool));
  AUTO_FREE bool *is_held_out = heap_zeroed((size_t)rows, sizeof(bool));
  mark_targets(ours, PART_TRAIN, is_trained);
  mark_targets(theirs, is_all_held_out ? PART_TRAIN : PART_VALIDATION, is_held_out);
  mark_targets(theirs, PART_TEST, is_held_out);
  for (int64_t row = 0; row < rows; row++)
    if (is_trained[row] && is_held_out[row]) return true;
  return false;
}

// ---- For jobs and predictions ----

bool source_is_joined(const char *source) {
  return source_needs_names(source) || folder_has_pictures(source);
}

// A source is held only if it takes a third of the memory, and else a part of it is.
bool dataset_weigh(Dataset *dataset, double *examples, double *bytes, Error *error) {
  static const double MOST_HELD = 4.0 * (1 << 30), FOR_READING_AHEAD = 1 << 30;
  const Fields *fields = &dataset->splits[SPLIT_TRAIN].fields;
  if (!dataset->is_by_name) return true;
  dataset->schema = first_schema(dataset, true);
  if (!bind_fields(dataset, SPLIT_TRAIN, NULL, true, error) || !fields_try_pictures(fields, error))
    return false;
  *examples = (double)fields->rows;
  *bytes = (fields->bytes > MOST_HELD ? FOR_READING_AHEAD : 3 * fields->bytes) + 64 * *examples;
  return true;
}

bool dataset_caption(Dataset *dataset, Split split, const Rows *rows, Captions *captions,
                     Error *error) {
  split = dataset_own_split(dataset, split);
  Loaded *loaded = &dataset->splits[split];
  *captions = (Captions){0};
  if (dataset->options.splits_rows && dataset->options.rows.folds.held_out &&
      !captions_number_rows(captions, &loaded->examples, rows, error))
    return false;
  return (!dataset->options.keep || dataset->is_adopted || open_by_name(dataset, split, error)) &&
         captions_gather(captions, &loaded->examples, loaded->source, &loaded->fields, rows, error);
}
