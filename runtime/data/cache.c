#include "runtime/data/cache.h"

#include "runtime/data/opened.h"

#include <pthread.h>
#include <stdlib.h>

enum { TEXT_COUNT = 8 };

typedef struct Cached {
  struct Cached *next;
  char *source;
  DatasetOptions options; // with texts of its own
  Split split;
  Dataset *dataset;
} Cached;

struct DatasetCache {
  pthread_mutex_t mutex;
  Cached *first;
};

typedef struct {
  const char **at[TEXT_COUNT];
} OptionTexts;

static OptionTexts texts_of(DatasetOptions *options) {
  RowChoices *rows = &options->rows;
  return (OptionTexts){{&options->target, &options->features, &options->keep, &options->schema,
                        &rows->time, &rows->groups, &rows->validation_from, &rows->test_from}};
}

static bool read_alike(DatasetOptions a, DatasetOptions b) {
  for (int i = 0; i < TEXT_COUNT; i++)
    if (!is_same_text(*texts_of(&a).at[i], *texts_of(&b).at[i])) return false;
  const MissingCodes *codes = &a.rows.missing_values;
  return a.column_count == b.column_count && columns_agree(a.columns, b.columns, a.column_count) &&
         a.header == b.header && a.decimal == b.decimal && a.splits_rows == b.splits_rows &&
         a.is_fine_tuning == b.is_fine_tuning && a.has_new_outputs == b.has_new_outputs &&
         a.rows.stride == b.rows.stride && a.rows.drops_missing == b.rows.drops_missing &&
         codes->count == b.rows.missing_values.count &&
         !memcmp(codes->values, b.rows.missing_values.values,
                 (size_t)codes->count * sizeof(double));
}

static void cached_free(Cached *cached) {
  dataset_close(cached->dataset);
  for (int i = 0; i < TEXT_COUNT; i++) free((char *)*texts_of(&cached->options).at[i]);
  free(cached->source);
  free(cached);
}

static Cached *read_source(const char *source, const DatasetOptions *options, Split split,
                           Error *error) {
  Cached *cached = heap_zeroed(1, sizeof *cached);
  *cached = (Cached){NULL, heap_format("%s", source), *options, .split = split};
  for (int i = 0; i < TEXT_COUNT; i++) {
    const char **text = texts_of(&cached->options).at[i];
    if (*text) *text = heap_format("%s", *text);
  }
  cached->dataset = dataset_open(cached->source, &cached->options, error);
  if (cached->dataset && dataset_load(cached->dataset, split, &(Rows){0}, error)) return cached;
  cached_free(cached);
  return NULL;
}

Dataset *dataset_cache_open(DatasetCache *cache, const char *source, const DatasetOptions *options,
                            Split split, Error *error) {
  pthread_mutex_lock(&cache->mutex);
  Cached **link = &cache->first;
  while (*link && ((*link)->split != split || strcmp((*link)->source, source) != 0 ||
                   !read_alike((*link)->options, *options)))
    link = &(*link)->next;
  const Cached *cached = *link ? *link : (*link = read_source(source, options, split, error));
  pthread_mutex_unlock(&cache->mutex);
  return cached ? dataset_view(cached->dataset, options) : NULL;
}

DatasetCache *dataset_cache_create(void) {
  return heap_copy(&(DatasetCache){PTHREAD_MUTEX_INITIALIZER, NULL}, sizeof(DatasetCache));
}

void dataset_cache_free(DatasetCache *cache) {
  for (Cached *next = cache ? cache->first : NULL, *cached; (cached = next);) {
    next = cached->next;
    cached_free(cached);
  }
  free(cache);
}
