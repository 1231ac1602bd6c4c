#include "runtime/data/sources/layout.h"

#include "runtime/formats/content.h"
#include "runtime/formats/file.h"

// Null unless tfcc has asked the linker for it, and with it for the pickle reader: see link.c.
#pragma weak CIFAR_LAYOUT

enum { MOST_LISTED = 8, MOST_WRAPPERS = 3 };

Place member_list(const Archive *archive) {
  Place list = {"nothing"};
  size_t length = 0;
  for (int i = 0; i < archive->count && i < MOST_LISTED; i++)
    length += (size_t)snprintf(list.text + length, sizeof list.text - length, "%s%.100s",
                               i ? ", " : "", archive->members[i].name);
  if (archive->count > MOST_LISTED)
    snprintf(list.text + length, sizeof list.text - length, " and %d more",
             archive->count - MOST_LISTED);
  return list;
}

static bool looks_like_archive(const char *name) {
  return ends_with(name, ".npz") || ends_with(name, ".tar") || ends_with(name, ".tar.gz") ||
         ends_with(name, ".tgz") || ends_with(name, ".zip");
}

// The only subfolder, or failing any, the only archive.
static const Member *wrapped_member(const Archive *folder) {
  const Member *subfolder = NULL, *archive = NULL;
  int subfolders = 0, archives = 0;
  for (int i = 0; i < folder->count; i++) {
    const Member *member = &folder->members[i];
    if (member->is_folder) {
      subfolder = member;
      subfolders++;
    } else if (looks_like_archive(member->name)) {
      archive = member;
      archives++;
    }
  }
  return subfolders == 1 ? subfolder : subfolders == 0 && archives == 1 ? archive : NULL;
}

static bool unwrap(Archive *archive, const Member *member, Error *error) {
  Path inner = path_in(archive->path, member->name);
  const char *path = inner.text;
  bool is_folder = member->is_folder;
  archive_close(archive);
  if (is_folder) return archive_open_folder(archive, path, error);
  AUTO(buffer_free) HostBuffer file = {0};
  if (!file_load(path, &file, error)) return false;
  if (is_zip(buffer_bytes(&file)) || is_tar(buffer_bytes(&file)))
    return archive_open(archive, path, &file, error);
  return FAIL(error, "%s is not a tar or zip archive%s", path, content_hint(buffer_bytes(&file)));
}

static void refuse(const Archive *archive, const DatasetOptions *options, Error *error) {
  if (archive_find(archive, "workbook.xml")) {
    error_set(error, "%s is an Excel workbook" REMEDY "save the sheet as CSV", archive->path);
    return;
  }
  for (int i = 0; archive->kind == ARCHIVE_FOLDER && i < archive->count; i++) {
    const char *ending = strrchr(archive->members[i].name, '.');
    if (!ending || !(ends_with(ending, ".nc") || ends_with(ending, ".nc4") ||
                     ends_with(ending, ".h5") || ends_with(ending, ".hdf5")))
      continue;
    error_set(error, "%s is a folder of %s files" REMEDY "to join them, give the pattern '%s%s'",
              archive->path, ending, path_in(archive->path, "*").text, ending);
    return;
  }
  bool several = options->column_count > 1 && !options->columns[1].is_target;
  const char *x = several ? options->columns[0].tensor.name : "x";
  error_set(error,
            "%s has no data set in it: it holds %s. Expected are the arrays %s and y, or %s_train, "
            "y_train, %s_test and y_test; the four IDX files; or CIFAR batches, if the model takes "
            "one 32 x 32 x 3 image; or a folder of pictures. To join tables or NetCDF files, give "
            "a pattern in quotes, such as '%s/*.nc'",
            archive->path, member_list(archive).text, x, x, x,
            archive->kind == ARCHIVE_FOLDER ? archive->path : "FOLDER");
}

const DataLayout *layout_find(Archive *archive, const DatasetOptions *options, Error *error) {
  static const DataLayout *const LAYOUTS[] = {&IDX_LAYOUT, &CIFAR_LAYOUT, &ARRAYS_LAYOUT};
  for (int depth = 0;; depth++) {
    for (size_t i = 0; i < sizeof LAYOUTS / sizeof *LAYOUTS; i++)
      if (LAYOUTS[i] && (LAYOUTS[i]->has(archive, SPLIT_TRAIN, options) ||
                         LAYOUTS[i]->has(archive, SPLIT_TEST, options)))
        return LAYOUTS[i];
    if (depth == 0) refuse(archive, options, error); // of what the user named, unless more is found
    bool may_wrap = archive->kind == ARCHIVE_FOLDER && depth < MOST_WRAPPERS;
    const Member *wrapped = may_wrap ? wrapped_member(archive) : NULL;
    if (!wrapped || !unwrap(archive, wrapped, error)) return NULL;
  }
}
