// A loaded data set, for another run on it. A view owns only what a hold-out changes or a run
// uses up: the lists of examples, the codes of categories, the schema and the feed.
#include "runtime/data/opened.h"

#include <stdlib.h>

static bool has_own_codes(const Dataset *view, const Loaded *loaded, int column) {
  return loaded->fields.is_training && column < input_count(&view->options) &&
         loaded->fields.items[column].has_own_levels;
}

static void view_split(Dataset *view, Loaded *loaded) {
  size_t columns = (size_t)view->declared_columns;
  Examples *examples = &loaded->examples;
  examples->stored = loaded->stored = heap_copy(loaded->stored, columns * sizeof(Stored));
  examples->options = loaded->fields.options = &view->options;
  loaded->fields.schema = view->schema;
  for (PlaceList *part = examples->parts; part < examples->parts + PART_COUNT; part++)
    if (part->places) part->places = heap_copy(part->places, (size_t)part->count * sizeof(int64_t));
  for (int i = 0; i < view->declared_columns; i++) {
    if (!has_own_codes(view, loaded, i)) continue;
    Stored *stored = &loaded->stored[i];
    size_t size = array_bytes(&stored->array);
    stored->content.owned = (HostBuffer){heap_copy(stored->array.data, size), size, false};
    stored->array.data = stored->content.owned.data;
    loaded->all.is_fleeting = true;
  }
  dataset_point_at_columns(view, loaded);
}

Dataset *dataset_view(const Dataset *whole, const DatasetOptions *options) {
  Dataset *view = heap_copy(whole, sizeof *whole);
  view->whole = whole;
  view->options.rows = options->rows;
  view->options.notes = options->notes;
  view->schema = json_deep_copy(whole->schema);
  if (whole->schema_text) view->schema_text = heap_format("%s", whole->schema_text);
  for (Loaded *loaded = view->splits; loaded < view->splits + 2; loaded++)
    if (loaded->all.columns) view_split(view, loaded);
  return view;
}

void dataset_close_view(Dataset *view) {
  for (int split = 0; split < 2; split++) {
    Loaded *loaded = &view->splits[split];
    if (loaded->source != view->whole->splits[split].source) source_close(loaded->source);
    if (!loaded->all.columns) continue;
    stream_close(loaded->all.feed);
    for (int i = 0; i < PART_COUNT; i++) free(loaded->examples.parts[i].places);
    for (int i = 0; i < view->declared_columns; i++)
      if (has_own_codes(view, loaded, i)) buffer_free(&loaded->stored[i].content.owned);
    free(loaded->stored);
    free((void *)loaded->all.columns);
    free((void *)loaded->all.strides);
  }
  json_decref(view->schema);
  free(view->schema_text);
  free(view);
}

static bool fields_agree(const TfccField *a, const TfccField *b) {
  bool agree = !a->levels == !b->levels;
  for (int i = 0; agree && a->levels && b->levels && (a->levels[i] || b->levels[i]); i++)
    agree = is_same_text(a->levels[i], b->levels[i]);
  return agree && a->is_declared == b->is_declared && a->allows_nan == b->allows_nan &&
         a->is_indirect == b->is_indirect && a->kind == b->kind && a->window == b->window &&
         is_same_text(a->from, b->from) && is_same_text(a->format, b->format) &&
         a->level_limit == b->level_limit && a->resizing == b->resizing;
}

static bool is_same_column(const TfccColumn *a, const TfccColumn *b) {
  return is_same_text(a->tensor.name, b->tensor.name) && a->tensor.type == b->tensor.type &&
         a->tensor.rank == b->tensor.rank &&
         !memcmp(a->tensor.shape, b->tensor.shape, (size_t)a->tensor.rank * sizeof(int64_t)) &&
         a->is_target == b->is_target && a->index_limit == b->index_limit &&
         a->is_probability == b->is_probability && a->range_count == b->range_count &&
         (!a->range_count ||
          !memcmp(a->ranges, b->ranges, (size_t)a->range_count * sizeof *a->ranges)) &&
         fields_agree(&a->field, &b->field);
}

bool columns_agree(const TfccColumn *a, const TfccColumn *b, int count) {
  for (int i = 0; a != b && i < count; i++)
    if (!is_same_column(&a[i], &b[i])) return false;
  return true;
}
