#include "runtime/data/arrays/source.h"

#include "runtime/data/csv/selection.h"
#include "runtime/formats/file.h"
#include "runtime/formats/pictures/picture.h"
#include "runtime/support/nearest.h"

#include <ctype.h>
#include <dirent.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// ---- What a place is ----

static bool exists(const char *path) {
  return access(path, F_OK) == 0;
}

// The length of the `image=` in "image=photos/", or 0.
static size_t name_length(const char *item) {
  size_t length = 0;
  while (isalnum((unsigned char)item[length]) || item[length] == '_') length++;
  return length && item[length] == '=' && !exists(item) ? length + 1 : 0;
}

// Commas inside braces belong to a pattern.
static char *take_item(char **rest) {
  char *item = *rest, *at = item;
  for (int depth = 0; *at && (*at != ',' || depth > 0); at++) depth += (*at == '{') - (*at == '}');
  *rest = *at ? at + 1 : NULL;
  *at = '\0';
  return item;
}

static bool is_pattern(const char *item) {
  return strpbrk(item, "*?[{") && !exists(item);
}

bool source_needs_names(const char *place) {
  AUTO_FREE char *list = heap_format("%s", place);
  char *rest = list;
  const char *first = exists(place) ? place : take_item(&rest);
  return name_length(first) || is_pattern(first) || grid_reader_for(first) ||
         (has_picture_ending(first) && exists(first));
}

static int by_natural_order(const void *left, const void *right) {
  return strverscmp(*(char *const *)left, *(char *const *)right);
}

// Before glibc 2.27, glob passes over a link whose file has gone, and its rows would go unmissed.
static int stat_file_or_link(const char *path, struct stat *status) {
  return stat(path, status) == 0 ? 0 : lstat(path, status);
}

static void *open_folder(const char *path) {
  return opendir(path);
}

static struct dirent *read_folder(void *folder) {
  return readdir(folder);
}

static void close_folder(void *folder) {
  closedir(folder);
}

// Folders end in a slash.
static void expand(const char *pattern, glob_t *found) {
  *found = (glob_t){.gl_opendir = open_folder,
                    .gl_readdir = read_folder,
                    .gl_closedir = close_folder,
                    .gl_stat = stat_file_or_link,
                    .gl_lstat = lstat};
  glob(pattern, GLOB_NOSORT | GLOB_BRACE | GLOB_TILDE | GLOB_MARK | GLOB_ALTDIRFUNC, NULL, found);
  if (found->gl_pathc)
    qsort((void *)found->gl_pathv, found->gl_pathc, sizeof(char *), by_natural_order);
}

bool source_visit_paths(const char *place, bool (*visit)(const char *path, const void *context),
                        const void *context) {
  if (exists(place)) return visit(place, context);
  AUTO_FREE char *list = heap_format("%s", place);
  for (char *rest = list; rest;) {
    const char *item = take_item(&rest);
    item += name_length(item);
    AUTO(globfree) glob_t found = {0};
    if (is_pattern(item)) expand(item, &found);
    if (exists(item) && visit(item, context)) return true;
    for (size_t i = 0; i < found.gl_pathc; i++)
      if (visit(found.gl_pathv[i], context)) return true;
  }
  return false;
}

// fnmatch writes {a,b} as @(a|b).
static bool name_matches(const char *pattern, const char *name) {
  HeapText text;
  FILE *out = heap_text_begin(&text);
  for (const char *c = pattern; *c; c++) {
    if (*c == '{') fputc('@', out);
    fputc(*c == '{' ? '(' : *c == ',' ? '|' : *c == '}' ? ')' : *c, out);
  }
  AUTO_FREE char *extended = heap_text_end(&text);
  return fnmatch(extended, name, FNM_EXTMATCH | FNM_PERIOD) == 0;
}

bool source_would_match(const char *place, const char *path) {
  AUTO_FREE char *list = heap_format("%s", place);
  for (char *rest = list; rest;) {
    const char *item = take_item(&rest);
    item += name_length(item);
    AUTO(globfree) glob_t folders = {0};
    if (is_pattern(item) && name_matches(basename(item), basename(path)))
      expand(path_parent(item).text, &folders);
    for (size_t i = 0; i < folders.gl_pathc; i++)
      if (is_same_file(folders.gl_pathv[i], path_parent(path).text)) return true;
  }
  return false;
}

char *source_validation(const char *place) {
  if (!place) return NULL;
  AUTO_FREE char *list = heap_format("%s", place);
  HeapText text;
  FILE *out = heap_text_begin(&text);
  bool all_have_one = true;
  for (char *rest = list; rest && all_have_one;) {
    const char *item = exists(place) ? strsep(&rest, "") : take_item(&rest);
    Path folder = picture_validation_folder(item + name_length(item));
    all_have_one = *folder.text;
    fprintf(out, "%.*s%s%s", (int)name_length(item), item, folder.text, rest ? "," : "");
  }
  AUTO_FREE char *source = heap_text_end(&text);
  return all_have_one ? heap_format("%s", source) : NULL;
}

// ---- Files ----

static void add_file(DataSource *source, const char *path, Split split,
                     const DatasetOptions *options) {
  HEAP_PUSH(source->files, source->file_count,
            ((SourceFile){.path = heap_format("%s", path), options, split}));
}

static void add_array(DataSource *source, const char *name, SourceArray array) {
  array.name = heap_format("%s", name);
  HEAP_PUSH(source->arrays, source->count, array);
}

static bool add_matches(DataSource *source, const char *pattern, Split split,
                        const DatasetOptions *options, Error *error) {
  AUTO(globfree) glob_t found = {0};
  expand(pattern, &found);
  AUTO_FREE char **pictures = heap_zeroed(found.gl_pathc, sizeof *pictures);
  size_t count = 0;
  for (size_t i = 0; i < found.gl_pathc; i++)
    if (has_picture_ending(found.gl_pathv[i])) pictures[count++] = found.gl_pathv[i];
  if (count) {
    add_file(source, pattern, split, options);
    picture_list_open(source->files, pictures, count);
    return true;
  }
  if (found.gl_pathc > ARCHIVE_MAX_MEMBERS)
    return FAIL(error, "%s matches more than the limit of %d files", pattern, ARCHIVE_MAX_MEMBERS);
  for (size_t i = 0; i < found.gl_pathc; i++)
    if (!ends_with(found.gl_pathv[i], "/")) add_file(source, found.gl_pathv[i], split, options);
  return source->file_count || FAIL(error,
                                    "the pattern %s matches no file" REMEDY
                                    "check it with ls, from the folder that the program runs in",
                                    pattern);
}

static bool add_path(DataSource *source, const char *path, Split split,
                     const DatasetOptions *options, Error *error) {
  add_file(source, path, split, options);
  SourceFile *file = source->files;
  if (has_picture_ending(path) && exists(path)) picture_list_open(file, &file->path, 1);
  if (source_file_open(file, error)) return true;
  if (!S_ISDIR(file->status.st_mode) || !folder_has_pictures(path)) return false;
  file->reader->close(file);
  source->is_joined = true;
  return picture_folder_open(file, error);
}

// x_train and train_x are the training split's `x`, and so on.
static void add_split_names(DataSource *source, Split split) {
  static const char *const WORDS[2][2] = {{"train_", "_train"}, {"test_", "_test"}};
  for (int i = 0, count = source->count; i < count; i++)
    for (Split own = SPLIT_TRAIN; own <= SPLIT_TEST; own++) {
      const char *name = source->arrays[i].name;
      size_t word = strlen(WORDS[own][0]);
      bool leads = strncmp(name, WORDS[own][0], word) == 0;
      if (!leads && !ends_with(name, WORDS[own][1])) continue;
      AUTO_FREE char *stem =
          heap_format("%.*s", (int)(strlen(name) - word), name + (leads ? word : 0));
      const SourceArray *plain = source_find(source, stem);
      if (plain && plain < source->arrays + count) continue;
      source->has_test |= own == SPLIT_TEST && strcmp(stem, "is") != 0;
      if (own == split && !plain) add_array(source, stem, source->arrays[i]);
      source->arrays[i].is_aside = true;
    }
}

static bool list_files(DataSource *source, Split split, Error *error) {
  SourceFile *first = source->files;
  for (int i = 0; i < source->file_count; i++)
    source->files[i].is_one_of_many = source->file_count > 1;
  bool done = first->count || source_file_open(first, error);
  if (first->reader) first->reader->rest(first);
  if (!done) return false;
  source->form = first->reader == &LENT_READER ? first->state : first->form;
  source->has_test = first->has_test;
  for (int i = 0; i < first->count; i++)
    add_array(source, first->arrays[i].name, (SourceArray){.files = first, source->file_count, i});
  if (!source->form) add_split_names(source, split);
  return true;
}

// ---- Lists ----

// The only array, or the pictures, or else the array of that name.
static const SourceArray *array_of_item(DataSource *item, const char *name, Error *error) {
  const SourceArray *found = source_find(item, name);
  if (item->count == 1 || (item->count && first_part(item->arrays)->holding == HOLDS_PICTURES))
    found = item->arrays;
  ArrayList list = {0};
  if (!found && source_select(item, name, name, &list, error) && list.count) found = list.items[0];
  free((void *)list.items);
  return found;
}

static bool check_pairs(const DataSource *first, const DataSource *other, Error *error) {
  const Texts *a = &first->files->arrays[1].texts, *b = &other->files->arrays[1].texts;
  for (int64_t i = 0; i < a->count || i < b->count; i++) {
    const char *left = i < a->count ? texts_at(a, i) : "",
               *right = i < b->count ? texts_at(b, i) : "";
    int length = picture_stem_length(left);
    if (length == picture_stem_length(right) && strncmp(left, right, (size_t)length) == 0) continue;
    bool is_left = *left && (!*right || strverscmp(left, right) < 0);
    return FAIL(error,
                "%s has no partner in %s" REMEDY
                "pictures pair by their names without the ending, so rename or remove it",
                texts_at(&(is_left ? first : other)->files->arrays[0].texts, i),
                (is_left ? other : first)->name);
  }
  return true;
}

static bool has_pictures(const DataSource *source) {
  return source->count && first_part(source->arrays)->holding == HOLDS_PICTURES;
}

static bool add_item(DataSource *source, const char *text, Split split,
                     const DatasetOptions *options, Error *error) {
  size_t length = name_length(text);
  DataSource *item = source_open(text + length, split, options, error);
  if (!item) return false;
  HEAP_PUSH(source->items, source->item_count, item);
  if (!length && item->count != 1)
    return FAIL(error,
                "%s has several arrays, but a list takes one from each file" REMEDY
                "name it, as in x=%s",
                text, text);
  AUTO_FREE char *name =
      length ? heap_format("%.*s", (int)length - 1, text) : heap_format("%s", item->arrays->name);
  const SourceArray *array = array_of_item(item, name, error);
  if (!array) return false;
  if (length && source_find(source, name))
    return FAIL(error, "%s names `%s` twice", source->name, name);
  add_array(source, name, *array);
  source->has_test = item->has_test && (source->has_test || source->item_count == 1);
  for (int i = 0; has_pictures(item) && i < source->item_count - 1; i++)
    if (has_pictures(source->items[i])) return check_pairs(source->items[i], item, error);
  return true;
}

// The items bring their other arrays along, such as `file` or the coordinates. The first name wins.
static bool open_list(DataSource *source, Split split, const DatasetOptions *options,
                      Error *error) {
  AUTO_FREE char *list = heap_format("%s", source->name);
  source->is_list = true;
  for (char *rest = list; rest;)
    if (!add_item(source, take_item(&rest), split, options, error)) return false;
  for (int k = 0; k < source->item_count; k++)
    for (int i = 0; i < source->items[k]->count; i++) {
      SourceArray array = source->items[k]->arrays[i];
      array.is_aside = true;
      if (!source_find(source, array.name) && array.index != source->arrays[k].index)
        add_array(source, array.name, array);
    }
  return true;
}

static bool open_place(DataSource *source, Split split, const DatasetOptions *options,
                       Error *error) {
  const char *place = source->name;
  AUTO_FREE char *list = heap_format("%s", place);
  char *rest = list;
  const char *first = take_item(&rest);
  if (lent_find(options->lent, place)) {
    add_file(source, place, split, options);
    source->files->reader = &LENT_READER;
    return list_files(source, split, error);
  }
  source->is_joined = source_needs_names(place);
  if (exists(place) || !(rest || name_length(first) || is_pattern(first)))
    return add_path(source, place, split, options, error) && list_files(source, split, error);
  if (!rest && !name_length(first))
    return add_matches(source, place, split, options, error) && list_files(source, split, error);
  if (!grid_reader_for(first)) return open_list(source, split, options, error);
  for (add_file(source, first, split, options); rest;)
    add_file(source, take_item(&rest), split, options);
  return list_files(source, split, error);
}

DataSource *source_open(const char *place, Split split, const DatasetOptions *options,
                        Error *error) {
  DataSource *source = heap_zeroed(1, sizeof *source);
  source->name = heap_format("%s", place);
  if (open_place(source, split, options, error)) return source;
  source_close(source);
  return NULL;
}

void source_close(DataSource *source) {
  if (!source) return;
  for (int i = 0; i < source->count; i++) {
    free(source->arrays[i].name);
    free((void *)source->arrays[i].parts);
    free(source->arrays[i].starts);
  }
  for (int i = 0; i < source->file_count; i++) source_file_close(&source->files[i]);
  for (int i = 0; i < source->item_count; i++) source_close(source->items[i]);
  free(source->arrays);
  free(source->files);
  free((void *)source->items);
  free(source->name);
  free(source);
}

// ---- Names ----

SourceArray *source_find(const DataSource *source, const char *name) {
  for (int i = 0; i < source->count; i++)
    if (strcmp(source->arrays[i].name, name + (*name == '/' && !source->form)) == 0)
      return &source->arrays[i];
  return NULL;
}

static bool refuse_name(const DataSource *source, const char *asker, const char *name,
                        Error *error) {
  enum { MOST_LISTED = 12 };
  Nearest nearest = {.word = name};
  for (int i = 0; i < source->count; i++) nearest_offer(&nearest, source->arrays[i].name);
  error_set(error, "%s: %s has no array \"%s\"", asker, source->name, name);
  if (nearest.name) error_add(error, REMEDY "did you mean \"%s\"?", nearest.name);
  for (int i = 0; !nearest.name && i < source->count && i <= MOST_LISTED; i++)
    error_add(error, "%s %.60s", i ? "," : "; it holds",
              i < MOST_LISTED ? source->arrays[i].name : "...");
  return false;
}

bool source_select(const DataSource *source, const char *asker, const char *text, ArrayList *list,
                   Error *error) {
  if (source->form) {
    Selection selection = {0};
    bool done = selection_parse(source->form, asker, text, &selection, error);
    for (int i = 0; done && i < selection.count; i++)
      HEAP_PUSH(list->items, list->count, &source->arrays[selection.columns[i]]);
    free(selection.columns);
    return done;
  }
  AUTO_FREE char *names = heap_format("%s", text);
  for (char *rest = names; rest;) {
    const char *name = strsep(&rest, source_find(source, text) ? "" : ",");
    SourceArray *array = source_find(source, name + strspn(name, " "));
    if (!array) return refuse_name(source, asker, name, error);
    HEAP_PUSH(list->items, list->count, array);
  }
  return true;
}
