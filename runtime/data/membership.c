#include "runtime/data/membership.h"

#include "runtime/data/fields/field.h"
#include "runtime/data/sources/layout.h"
#include "runtime/formats/dataset_names.h"
#include "runtime/formats/file.h"

#include <unistd.h>

static bool folder_includes(const char *place, const char *path, const DatasetOptions *options) {
  AUTO(archive_close) Archive folder = {0};
  return archive_open_folder(&folder, place, IGNORED_ERROR) &&
         layout_find(&folder, options, IGNORED_ERROR) == &ARRAYS_LAYOUT &&
         folder.kind == ARCHIVE_FOLDER && arrays_include(&folder, options, path);
}

typedef struct {
  const char *path;
  const DatasetOptions *options;
} Sought;

// Fields may read any array of a folder.
static bool path_includes(const char *place, const void *context) {
  const Sought *sought = context;
  const DatasetOptions *options = sought->options;
  return is_same_file(sought->path, place) || folder_includes(place, sought->path, options) ||
         (columns_are_fields(options->columns, options->column_count) &&
          ends_with(sought->path, ".npy") && is_same_file(path_parent(sought->path).text, place));
}

bool source_includes(const char *source, const char *path, const DatasetOptions *options) {
  if (access(path, F_OK) != 0) return source_would_match(source, path);
  AUTO_FREE char *named = find_data_source(source, IGNORED_ERROR);
  const char *place = named ? named : source;
  return is_listed_file(path, place) ||
         source_visit_paths(place, path_includes, &(Sought){path, options});
}
