#include "runtime/data/source.h"

#include "runtime/data/sources/layout.h"
#include "runtime/formats/dataset_names.h"
#include "runtime/formats/file.h"

#include <stdlib.h>
#include <unistd.h>

static bool folder_includes(const char *place, const char *path, const DatasetOptions *options) {
  Archive folder = {0};
  Error ignored;
  bool found = archive_open_folder(&folder, place, &ignored) &&
               layout_find(&folder, options, &ignored) == &ARRAYS_LAYOUT &&
               folder.kind == ARCHIVE_FOLDER && arrays_include(&folder, options, path);
  archive_close(&folder);
  return found;
}

bool source_includes(const char *source, const char *path, const DatasetOptions *options) {
  if (access(path, F_OK) != 0) return false;
  Error ignored;
  char *named = is_dataset_name(source) ? find_named_dataset(source, &ignored) : NULL;
  const char *place = named ? named : source;
  bool found = is_listed_file(path, place) || folder_includes(place, path, options);
  free(named);
  return found;
}
