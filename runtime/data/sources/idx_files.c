#include "runtime/data/sources/layout.h"

// Mirrors and relatives vary the names: train-images.idx3-ubyte,
// emnist-mnist-test-labels-idx1-ubyte.
static bool is_part(const Member *member, Split split, const char *part) {
  const char *name = basename(member->name);
  if (member->is_folder || !strstr(name, part)) return false;
  bool is_whole = ends_with(name, "byte") || ends_with(name, "idx") || ends_with(name, ".gz");
  if (!is_whole || !strstr(name, "idx")) return false;
  return split == SPLIT_TRAIN ? strstr(name, "train") != NULL
                              : strstr(name, "t10k") || strstr(name, "test");
}

static bool has(const Archive *archive, Split split, const DatasetOptions *options) {
  (void)options;
  for (int i = 0; i < archive->count; i++)
    if (is_part(&archive->members[i], split, "images") ||
        is_part(&archive->members[i], split, "labels"))
      return true;
  return false;
}

// Whether the names differ only in punctuation and in a final .gz.
static bool is_same_stem(const char *a, const char *b) {
  while (*a && (*a == *b || (*b && strchr(".-", *a) && strchr(".-", *b)))) a++, b++;
  return (!*a || strcmp(a, ".gz") == 0) && (!*b || strcmp(b, ".gz") == 0);
}

static bool find_part(const Archive *archive, Split split, const char *part, const Member **result,
                      Error *error) {
  const Member *found = NULL;
  for (int i = 0; i < archive->count; i++) {
    const Member *member = &archive->members[i];
    if (!is_part(member, split, part)) continue;
    if (!found)
      found = member; // sorted before its compressed twin
    else if (!is_same_stem(found->name, member->name))
      return FAIL(error,
                  "%s holds both %s and %s" REMEDY "name the files, as in --data IMAGES,LABELS",
                  archive->path, found->name, member->name);
  }
  if (!found)
    return FAIL(error, "%s lacks the file %s-%s-idx%d-ubyte, with or without .gz", archive->path,
                split == SPLIT_TRAIN ? "train" : "t10k", part, part[0] == 'i' ? 3 : 1);
  *result = found;
  return true;
}

static bool read_split(const Archive *archive, Split split, const DatasetOptions *options,
                       Stored *stored, Error *error) {
  const Member *members[2];
  return find_part(archive, split, "images", &members[0], error) &&
         (options->column_count == 1 || find_part(archive, split, "labels", &members[1], error)) &&
         stored_unpack(archive, members, options->column_count, stored, error);
}

const DataLayout IDX_LAYOUT = {has, read_split, .is_labelled_images = true};
