// Pictures in a folder or in a list, as one file with a row for each. None is opened here.
#include "runtime/data/arrays/file.h"

#include "runtime/formats/file.h"
#include "runtime/formats/pictures/picture.h"

#include <stdlib.h>

enum { DEEPEST_FOLDER = 8, MOST_PICTURES = 50000000, MOST_FOLDERS = 1000000 };

typedef struct {
  char **paths;
  size_t count, most; // the search ends at `most`
  int64_t folders, others;
  Path other; // the first file that is no picture
} Listing;

static void listing_free(Listing *listing) {
  for (size_t i = 0; i < listing->count; i++) free(listing->paths[i]);
  free((void *)listing->paths);
}

static bool list_folder(Listing *listing, const char *path, int depth, Error *error) {
  AUTO(archive_close) Archive folder = {0};
  if (depth > DEEPEST_FOLDER || ++listing->folders > MOST_FOLDERS)
    return FAIL(
        error, "%s is past the limit of %d folders, %d deep" REMEDY "does a link lead in a circle?",
        path, MOST_FOLDERS, DEEPEST_FOLDER);
  bool done = archive_open_folder(&folder, path, error);
  for (int i = 0; done && i < folder.count && listing->count < listing->most; i++) {
    const Member *member = &folder.members[i];
    Path inner = path_in(folder.path, member->name);
    if (member->is_folder)
      done =
          !strcmp(member->name, "__MACOSX") || list_folder(listing, inner.text, depth + 1, error);
    else if (has_picture_ending(member->name))
      HEAP_PUSH(listing->paths, listing->count, heap_format("%s", inner.text));
    else if (strcmp(member->name, "Thumbs.db") != 0 && listing->others++ == 0)
      listing->other = inner;
  }
  return done;
}

bool folder_has_pictures(const char *path) {
  AUTO(listing_free) Listing listing = {.most = 1};
  return list_folder(&listing, path, DEEPEST_FOLDER - 4, IGNORED_ERROR) && listing.count;
}

int picture_stem_length(const char *name) {
  const char *dot = strrchr(basename(name), '.');
  return dot ? (int)(dot - name) : (int)strlen(name);
}

// Without the endings first, so that pictures and their masks come in the same order.
static int by_stem(const void *left, const void *right) {
  const char *a = *(char *const *)left, *b = *(char *const *)right;
  int order = strverscmp(strndupa(a, (size_t)picture_stem_length(a)),
                         strndupa(b, (size_t)picture_stem_length(b)));
  return order ? order : strcmp(a, b);
}

static bool do_nothing(SourceFile *file, Error *error) {
  (void)file, (void)error;
  return true;
}

static void keep(SourceFile *file) {
  (void)file;
}

static const FileReader PICTURE_READER = {do_nothing, do_nothing, keep, NULL, keep};

// `root` is the length of what all paths begin with.
static void add_arrays(SourceFile *file, char **paths, size_t count, size_t root) {
  qsort((void *)paths, count, sizeof *paths, by_stem);
  const char *stray = NULL; // outside the class folders
  bool has_classes = false;
  for (size_t i = 0; i < count; i++)
    if (strchr(paths[i] + root, '/'))
      has_classes = true;
    else
      stray = paths[i];
  source_file_add(file, "image")->holding = HOLDS_PICTURES;
  source_file_add(file, "file")->holding = HOLDS_TEXT;
  if (has_classes) source_file_add(file, "label")->holding = HOLDS_TEXT;
  for (size_t i = 0; i < count; i++) {
    const char *name = paths[i] + root;
    texts_add_raw(&file->arrays[0].texts, paths[i]);
    texts_add(&file->arrays[1].texts, bytes_of(name), false);
    if (has_classes && !stray)
      texts_add(&file->arrays[2].texts, (Bytes){(const unsigned char *)name, strcspn(name, "/")},
                false);
  }
  if (has_classes && stray) {
    AUTO_FREE char *problem = heap_format(
        "has no value for %s, which lies in no class folder" REMEDY "move it into one, or away",
        stray);
    texts_add_raw(&file->arrays[2].texts, problem); // which keeps it as long as the array
    file->arrays[2].problem = texts_at(&file->arrays[2].texts, 0);
  }
  for (int i = 0; i < file->count; i++)
    file->arrays[i].form = array_dense(NULL, NUMBER_U8, 1, &(int64_t){(int64_t)count});
  file->reader = &PICTURE_READER;
}

// ---- Splits ----

typedef enum { FOR_TRAINING, FOR_TESTING, FOR_VALIDATION, FOR_OTHER, FOLDER_USES } FolderUse;

// Of "Train", "val" or "test_set".
static FolderUse folder_use(const char *name) {
  static const char *const WORDS[] = {" train training ", " test testing ",
                                      " val valid validation "};
  size_t length = strcspn(name, "_- ");
  AUTO_FREE char *word = heap_format(" %.*s ", (int)length, name);
  AUTO_FREE char *rest = heap_format(" %s ", name[length] ? name + length + 1 : "set");
  FolderUse use = FOR_TRAINING;
  while (use < FOR_OTHER && !strcasestr(WORDS[use], word)) use++;
  return strcasestr(" set data images ", rest) ? use : FOR_OTHER;
}

// The first subfolder of each use, or "". A second one for a split counts as another.
static void find_subfolders(const char *path, Path found[FOLDER_USES]) {
  AUTO(archive_close) Archive folder = {0};
  bool is_open = archive_open_folder(&folder, path, IGNORED_ERROR);
  for (int use = 0; use < FOLDER_USES; use++) found[use].text[0] = '\0';
  for (int i = 0; is_open && i < folder.count; i++) {
    const char *name = folder.members[i].name;
    FolderUse use = folder_use(name);
    if (folder.members[i].is_folder && strcmp(name, "__MACOSX") != 0)
      found[*found[use].text ? FOR_OTHER : use] = path_in(folder.path, name);
  }
}

Path picture_validation_folder(const char *path) {
  Path found[FOLDER_USES];
  find_subfolders(path, found);
  bool is_split = *found[FOR_TRAINING].text && *found[FOR_VALIDATION].text &&
                  folder_has_pictures(found[FOR_VALIDATION].text);
  return is_split ? found[FOR_VALIDATION] : (Path){""};
}

// The folder of the file's split. Beside bus/ and car/, a train/ of pictures is a class.
static Path choose_split(SourceFile *file) {
  Path found[FOLDER_USES], inner[FOLDER_USES];
  find_subfolders(file->path, found);
  if (!*found[FOR_TRAINING].text) return path_in(file->path, "");
  find_subfolders(found[FOR_TRAINING].text, inner);
  file->has_test = *found[FOR_TESTING].text;
  if (!file->has_test && !*found[FOR_VALIDATION].text && *found[FOR_OTHER].text &&
      !*inner[FOR_OTHER].text)
    return path_in(file->path, "");
  if (*found[FOR_OTHER].text && file->split == SPLIT_TRAIN && file->options->notes)
    fprintf(file->options->notes, "%s: passed over the folders that are no splits, such as %s\n",
            file->path, found[FOR_OTHER].text);
  return path_in(
      found[file->has_test && file->split == SPLIT_TEST ? FOR_TESTING : FOR_TRAINING].text, "");
}

bool picture_folder_open(SourceFile *file, Error *error) {
  Path root = choose_split(file);
  for (size_t end = strlen(root.text); end > 1 && root.text[end - 2] == '/';)
    root.text[--end] = '\0';
  AUTO(listing_free) Listing listing = {.most = MOST_PICTURES + 1};
  if (!list_folder(&listing, root.text, 0, error)) return false;
  if (listing.count == 0 || listing.count > MOST_PICTURES)
    return FAIL(error, "%s must hold from 1 to %d JPEG, PNG or TIFF files", root.text,
                MOST_PICTURES);
  if (listing.others && file->options->notes)
    fprintf(file->options->notes,
            "%s: passed over %lld that are no JPEG, PNG or TIFF files, such as %s\n", root.text,
            (long long)listing.others, listing.other.text);
  add_arrays(file, listing.paths, listing.count, strlen(root.text));
  return true;
}

void picture_list_open(SourceFile *file, char *const *paths, size_t count) {
  AUTO_FREE char **sorted = heap_copy((const void *)paths, count * sizeof *paths);
  size_t root = strlen(paths[0]);
  for (size_t i = 0; i < count; i++)
    while (root && (paths[0][root - 1] != '/' || strncmp(paths[0], paths[i], root) != 0)) root--;
  add_arrays(file, sorted, count, root);
}
