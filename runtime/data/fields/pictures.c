// A field's pictures are decoded once, side by side, into one file of the cache. That file is named
// WHICH-STATE: digests of the paths and the form, and of each picture's size and times.
#include "runtime/data/fields/field.h"

#include "runtime/formats/digest.h"
#include "runtime/formats/file.h"
#include "runtime/formats/pictures/picture.h"
#include "runtime/support/cache_folder.h"
#include "runtime/support/parallel.h"
#include "runtime/support/tensor.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define CACHE_ENDING ".pixels"
enum {
  DECODING_VERSION = 1,
  UNUSED_SECONDS = 30 * 24 * 3600,
  TASK_BYTES = 1 << 20,
  MOST_IN_A_TASK = 16
};

struct Pictures {
  Texts paths; // "" for a gap
  PictureForm form;
  int64_t row_bytes;
  int cache; // -1 if there is none, so that each read decodes
};

bool picture_paths(const SourceArray *array, Texts *paths, Error *error) {
  if (first_part(array)->holding == HOLDS_PICTURES)
    return array_read_texts(array, NULL, paths, error);
  AUTO(texts_free) Texts names = {0};
  if (!array_read_texts(array, NULL, &names, error)) return false;
  for (int i = 0; i < array->file_count; i++) {
    Path folder = path_parent(array->files[i].path);
    bool is_decided = false, is_beside = true;
    for (int64_t row = array->starts[i]; row < array->starts[i + 1]; row++) {
      const char *name = texts_at(&names, row);
      Path beside = path_in(folder.text, name);
      if (*name && !is_decided)
        is_beside = access(beside.text, F_OK) == 0 || access(name, F_OK) != 0;
      is_decided |= *name != '\0';
      texts_add_raw(paths, is_beside && *name && *name != '/' ? beside.text : name);
    }
  }
  return true;
}

static bool decode_rows(const Pictures *pictures, int64_t first, int64_t rows,
                        unsigned char *values, Error *error) {
  for (int64_t row = first; row < first + rows; row++, values += pictures->row_bytes) {
    const char *path = texts_at(&pictures->paths, row);
    AUTO(picture_free) Picture picture = {0};
    if (!*path)
      memset(values, 0, (size_t)pictures->row_bytes);
    else if (!picture_load(path, &picture, error) ||
             !picture_fit(path, &picture, &pictures->form, values, error))
      return false;
  }
  return true;
}

// ---- The cache ----

static char *picture_cache_folder(void) {
  const char *own = getenv("TFCC_PICTURE_CACHE");
  if (own && *own) return strcmp(own, "none") == 0 ? NULL : heap_format("%s", own);
  AUTO_FREE char *base = cache_folder();
  return base ? heap_format("%spictures", base) : NULL;
}

typedef struct {
  const Texts *paths;
  uint64_t *states;
} Stating;

static bool state_picture(void *context, int64_t row, Error *error) {
  const Stating *all = context;
  const char *path = texts_at(all->paths, row);
  struct stat status = {0};
  if (*path && stat(path, &status) != 0) return FAIL(error, "cannot read the picture %s: %m", path);
  // cp -p keeps all but the time of the last change.
  int64_t facts[] = {(int64_t)status.st_ino, status.st_size,        status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  all->states[row] = digest(0, facts, sizeof facts);
  return true;
}

// The first picture's folder tells which set it is, so that a changed set replaces its own file.
static char *name_in_cache(const Pictures *pictures, Error *error) {
  const Texts *paths = &pictures->paths;
  AUTO_FREE uint64_t *states = heap_zeroed((size_t)paths->count, sizeof *states);
  if (!parallel_for(paths->count, state_picture, &(Stating){paths, states}, error)) return NULL;
  const PictureForm *form = &pictures->form;
  int64_t facts[] = {DECODING_VERSION, form->height,   form->width, form->channels,
                     form->type,       form->resizing, paths->count};
  char folder[PATH_MAX] = "";
  uint64_t which = digest(0, facts, sizeof facts);
  if (realpath(path_parent(texts_at(paths, 0)).text, folder))
    which = digest(which, folder, strlen(folder));
  return heap_format("%016" PRIx64 "-%016" PRIx64 CACHE_ENDING, which,
                     digest(0, states, (size_t)paths->count * sizeof *states));
}

static void remove_stale(const char *folder, const char *name) {
  DIR *listing = opendir(folder);
  for (const struct dirent *entry = NULL; listing && (entry = readdir(listing));) {
    struct stat status;
    if (strlen(entry->d_name) != strlen(name) || !ends_with(entry->d_name, CACHE_ENDING) ||
        !strcmp(entry->d_name, name) || fstatat(dirfd(listing), entry->d_name, &status, 0) != 0)
      continue;
    if (strncmp(entry->d_name, name, strcspn(name, "-")) == 0 ||
        time(NULL) - status.st_mtime > UNUSED_SECONDS)
      unlinkat(dirfd(listing), entry->d_name, 0);
  }
  if (listing) closedir(listing);
}

typedef struct {
  const Pictures *pictures;
  int64_t grain;
  int descriptor;
  _Atomic bool cannot_write;
} Filling;

static bool fill_rows(void *context, int64_t index, Error *error) {
  Filling *filling = context;
  const Pictures *pictures = filling->pictures;
  int64_t first = index * filling->grain, left = pictures->paths.count - first;
  int64_t rows = left < filling->grain ? left : filling->grain, size = rows * pictures->row_bytes;
  AUTO(buffer_free) HostBuffer values = {0};
  if (!buffer_allocate(&values, (size_t)size, "pictures", error) ||
      !decode_rows(pictures, first, rows, values.data, error))
    return false;
  if (pwrite(filling->descriptor, values.data, (size_t)size, first * pictures->row_bytes) == size) {
    (void)sync_file_range(filling->descriptor, first * pictures->row_bytes, size,
                          SYNC_FILE_RANGE_WRITE); // so the commit is short
    return true;
  }
  filling->cannot_write = true;
  return FAIL(error, "its disk or the quota is full");
}

// Fails only for a bad picture. A cache that cannot be written leaves the cause in `trouble`.
static bool fill_cache(const Pictures *pictures, const char *folder, const char *name,
                       Error *trouble, Error *error) {
  AUTO(replacement_abandon) Replacement file = {0};
  if (!folder_create(folder, trouble) ||
      !replacement_begin(&file, path_in(folder, name).text, trouble))
    return true;
  remove_stale(folder, name);
  int64_t grain = TASK_BYTES / pictures->row_bytes + 1;
  Filling filling = {pictures, grain < MOST_IN_A_TASK ? grain : MOST_IN_A_TASK, fileno(file.stream),
                     false};
  if (parallel_for((pictures->paths.count + filling.grain - 1) / filling.grain, fill_rows, &filling,
                   error)) {
    replacement_commit(&file, trouble);
    return true;
  }
  *trouble = *error;
  return filling.cannot_write;
}

static bool find_in_cache(Pictures *pictures, const char *path) {
  struct stat status;
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  if (fstat(descriptor, &status) != 0 ||
      status.st_size != pictures->paths.count * pictures->row_bytes) {
    close(descriptor);
    return false;
  }
  (void)futimens(descriptor, NULL);
  pictures->cache = descriptor;
  return true;
}

static bool open_cache(Pictures *pictures, FILE *notes, Error *error) {
  AUTO_FREE char *folder = picture_cache_folder();
  if (!folder) return true;
  AUTO_FREE char *name = name_in_cache(pictures, error);
  if (!name) return false;
  if (find_in_cache(pictures, path_in(folder, name).text)) return true;
  if (notes)
    fprintf(notes, "decoding %" PRId64 " pictures into %.0f MB in %s\n", pictures->paths.count,
            ceil((double)(pictures->paths.count * pictures->row_bytes) / 1e6), folder);
  Error trouble = {0};
  if (!fill_cache(pictures, folder, name, &trouble, error)) return false;
  if (!find_in_cache(pictures, path_in(folder, name).text) && notes)
    fprintf(notes,
            "warning: the pictures are not cached: %s; name another folder in TFCC_PICTURE_CACHE\n",
            trouble.message);
  return true;
}

// ---- Reading ----

Pictures *pictures_open(const Field *field, const DatasetOptions *options, Error *error) {
  const TfccTensor *tensor = &field->row.tensor;
  Pictures *pictures = heap_zeroed(1, sizeof *pictures);
  *pictures = (Pictures){.form = {tensor->shape[0], tensor->shape[1],
                                  tensor->rank > 2 ? tensor->shape[2] : 1, tensor->type,
                                  field->row.field.resizing},
                         .row_bytes = tensor_bytes(tensor),
                         .cache = -1};
  if (picture_paths(field->arrays.items[0], &pictures->paths, error) &&
      open_cache(pictures, options->notes, error))
    return pictures;
  pictures_close(pictures);
  return NULL;
}

bool pictures_read(const Pictures *pictures, int64_t first, int64_t rows, void *values, bool *gaps,
                   Error *error) {
  for (int64_t row = 0; gaps && row < rows; row++)
    gaps[row] = !*texts_at(&pictures->paths, first + row);
  if (pictures->cache < 0) return decode_rows(pictures, first, rows, values, error);
  for (int64_t done = 0, size = rows * pictures->row_bytes; done < size;) {
    ssize_t count = pread(pictures->cache, (char *)values + done, (size_t)(size - done),
                          first * pictures->row_bytes + done);
    if (count <= 0)
      return decode_rows(pictures, first, rows, values, error); // another host has removed it
    done += count;
  }
  return true;
}

void pictures_close(Pictures *pictures) {
  if (!pictures) return;
  if (pictures->cache >= 0) close(pictures->cache);
  texts_free(&pictures->paths);
  free(pictures);
}
