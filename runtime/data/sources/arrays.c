#include "runtime/data/sources/layout.h"

#include "runtime/formats/file.h"

#include <strings.h>

// "x" for a lone input and "y" for a lone target, else the column's own name. Several inputs go by
// their names, of which one may be y.
static const char *short_name(const DatasetOptions *options, int index) {
  const TfccColumn *column = &options->columns[index];
  bool has_several_inputs = options->column_count > 1 && !options->columns[1].is_target;
  for (int i = 0; i < options->column_count; i++) {
    const TfccColumn *other = &options->columns[i];
    if (i != index && (other->is_target == column->is_target ||
                       (has_several_inputs && strcasecmp(other->tensor.name, "y") == 0)))
      return column->tensor.name;
  }
  return column->is_target ? "y" : "x";
}

// Scripts write X_train as often as x_train, so case counts only between two that both exist.
static const Member *find_spelt(const Archive *archive, const char *stem, const char *suffix) {
  char name[1024];
  int length = snprintf(name, sizeof name, "%.450s%.450s.npy", stem, suffix);
  const Member *exact = archive_find(archive, name);
  for (int i = 0; !exact && i < archive->count; i++) {
    const char *found = basename(archive->members[i].name);
    if (strncasecmp(found, name, (size_t)length) == 0 &&
        (!found[length] || strcmp(found + length, ".gz") == 0))
      return &archive->members[i];
  }
  return exact;
}

// x_train or train_x.
static const Member *find_named(const Archive *archive, const char *stem, const char *suffix) {
  const Member *member = find_spelt(archive, stem, suffix);
  if (member || !*suffix) return member;
  return find_spelt(archive, strcmp(suffix, "_train") == 0 ? "train_" : "test_", stem);
}

// numpy.savez(file, x, y) numbers its arrays. With more of them than columns, their roles are
// unknown.
static const Member *find_numbered(const Archive *archive, const DatasetOptions *options,
                                   int index) {
  char number[16];
  snprintf(number, sizeof number, "%d", index);
  bool fits = archive->count <= options->column_count + options->without_targets;
  return fits ? find_spelt(archive, "arr_", number) : NULL;
}

static bool is_lone(const DatasetOptions *options, int index) {
  return strcmp(short_name(options, index), options->columns[index].is_target ? "y" : "x") == 0;
}

static bool names_a_column(const DatasetOptions *options, const char *name) {
  for (int i = 0; i < options->column_count; i++)
    if (strcasecmp(options->columns[i].tensor.name, name) == 0) return true;
  return false;
}

static const Member *find_column(const Archive *archive, const DatasetOptions *options, int index,
                                 const char *suffix) {
  const Member *member = find_named(archive, short_name(options, index), suffix);
  if (!member) member = find_named(archive, options->columns[index].tensor.name, suffix);
  const char *alias = options->columns[index].is_target ? "labels" : "images";
  if (!member && is_lone(options, index) && !names_a_column(options, alias))
    member = find_named(archive, alias, suffix);
  return member || *suffix ? member : find_numbered(archive, options, index);
}

// Any one array of the usual spelling shows that the split is meant to be there. Of the other
// spellings it takes all, since a stray `test_labels` may be anything.
static bool has_suffix(const Archive *archive, const DatasetOptions *options, const char *suffix) {
  bool has_all = true;
  for (int i = 0; i < options->column_count; i++) {
    if (find_spelt(archive, short_name(options, i), suffix) ||
        find_spelt(archive, options->columns[i].tensor.name, suffix))
      return true;
    has_all = has_all && find_column(archive, options, i, suffix);
  }
  return has_all;
}

// NULL if the archive lacks the split.
static const char *suffix_of(const Archive *archive, Split split, const DatasetOptions *options) {
  const char *suffix = split == SPLIT_TRAIN ? "_train" : "_test";
  if (has_suffix(archive, options, suffix)) return suffix;
  return split == SPLIT_TRAIN && has_suffix(archive, options, "") ? "" : NULL;
}

static bool has(const Archive *archive, Split split, const DatasetOptions *options) {
  return suffix_of(archive, split, options) != NULL;
}

// Another member that could be meant as well: one of the same name in another folder, or for x one
// that bears the input's own name.
static const Member *find_rival(const Archive *archive, const TfccColumn *column,
                                const char *suffix, const Member *member) {
  for (int i = 0; i < archive->count; i++) {
    const Member *other = &archive->members[i];
    if (strcmp(basename(other->name), basename(member->name)) == 0 &&
        strcmp(other->name, member->name) != 0)
      return other;
  }
  if (column->is_target || strcasecmp(column->tensor.name, "x") == 0 ||
      strcasecmp(column->tensor.name, "y") == 0)
    return NULL;
  const Member *named = find_named(archive, column->tensor.name, suffix);
  return named == member ? NULL : named;
}

static bool read_split(const Archive *archive, Split split, const DatasetOptions *options,
                       Stored *stored, Error *error) {
  const char *suffix = suffix_of(archive, split, options);
  AUTO_FREE const Member **members = heap_zeroed((size_t)options->column_count, sizeof *members);
  for (int i = 0; i < options->column_count; i++) {
    const Member *member = members[i] = find_column(archive, options, i, suffix);
    if (!member)
      return FAIL(error, "%s has no array %s%s for the model's %s" REMEDY "it holds %s",
                  archive->path, short_name(options, i), suffix,
                  options->columns[i].is_target ? "target" : "input", member_list(archive).text);
    const Member *rival = find_rival(archive, &options->columns[i], suffix, member);
    if (rival)
      return FAIL(error,
                  "%s holds both %s and %s for `%s`" REMEDY
                  "unpack it and name the files, as in --data X.npy,Y.npy",
                  archive->path, member->name, rival->name, options->columns[i].tensor.name);
  }
  return stored_unpack(archive, members, options->column_count, stored, error);
}

bool arrays_include(const Archive *folder, const DatasetOptions *options, const char *path) {
  for (Split split = SPLIT_TRAIN; split <= SPLIT_TEST; split++) {
    const char *suffix = suffix_of(folder, split, options);
    for (int i = 0; suffix && i < options->column_count; i++) {
      const Member *member = find_column(folder, options, i, suffix);
      if (member && is_same_file(path, path_in(folder->path, member->name).text)) return true;
    }
  }
  return false;
}

const DataLayout ARRAYS_LAYOUT = {has, read_split, .is_labelled_images = false};
