// A file holds the recipe with its zero, the input, the output, and a hash of the output. Since the
// first two are compared in full, no clash of names can give a wrong result.
#include "codegen/build/cache.h"

#include "ir/support/table.h"
#include "runtime/support/cache_folder.h"
#include "runtime/support/heap.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_BYTES = 256 << 20 }; // home folders on clusters have small quotas

static const char *entry_path(Arena *arena, const char *folder, const char *recipe, Blob input) {
  uint64_t hash = hash_bytes(hash_bytes(0, recipe, strlen(recipe)), input.bytes, input.size);
  return arena_format(arena, "%s%016" PRIx64 "%s", folder, hash, CACHE_SUFFIX);
}

Blob cache_find(Arena *arena, const char *recipe, Blob input) {
  AUTO_FREE char *folder = cache_folder();
  FILE *file = folder ? fopen(entry_path(arena, folder, recipe, input), "rbe") : NULL;
  if (!file) return (Blob){0};
  struct stat status;
  size_t size = fstat(fileno(file), &status) == 0 ? (size_t)status.st_size : 0;
  char *bytes = arena_allocate(arena, size + 1, 1);
  size = fread(bytes, 1, size, file);
  futimens(fileno(file), NULL);
  fclose(file);

  uint64_t hash;
  size_t recipe_size = strlen(recipe) + 1, start = recipe_size + input.size;
  if (size < start + sizeof hash || memcmp(bytes, recipe, recipe_size) != 0 ||
      memcmp(bytes + recipe_size, input.bytes, input.size) != 0)
    return (Blob){0};
  size -= sizeof hash;
  memcpy(&hash, bytes + size, sizeof hash);
  bytes[size] = 0;
  Blob output = {bytes + start, size - start};
  return hash == hash_bytes(0, output.bytes, output.size) ? output : (Blob){0};
}

typedef struct {
  const char *name;
  int64_t bytes;
  time_t used;
} Kept;

static int latest_first(const void *a, const void *b) {
  time_t first = ((const Kept *)a)->used, second = ((const Kept *)b)->used;
  return (first < second) - (first > second);
}

static void trim(Arena *arena, const char *folder) {
  DIR *listing = opendir(folder);
  if (!listing) return;
  LIST(Kept) files = {0};
  for (const struct dirent *file; (file = readdir(listing));) {
    struct stat status;
    if (strstr(file->d_name, CACHE_SUFFIX) &&
        fstatat(dirfd(listing), file->d_name, &status, 0) == 0)
      PUSH(arena, files,
           {arena_format(arena, "%s", file->d_name), status.st_size, status.st_mtime});
  }
  if (files.count) qsort(files.items, (size_t)files.count, sizeof(Kept), latest_first);
  int64_t total = 0;
  for (int i = 0; i < files.count; i++) {
    total += files.items[i].bytes;
    if (total > MOST_BYTES) unlinkat(dirfd(listing), files.items[i].name, 0);
  }
  closedir(listing);
}

static bool write_all(int file, const void *bytes, size_t size) {
  return write(file, bytes, size) == (ssize_t)size;
}

void cache_keep(Arena *arena, const char *recipe, Blob input, Blob output) {
  AUTO_FREE char *folder = cache_folder();
  if (!folder) return;
  cache_folder_create();
  const char *path = entry_path(arena, folder, recipe, input);
  char *temporary = arena_format(arena, "%s.XXXXXX", path);
  int file = mkostemp(temporary, O_CLOEXEC);
  if (file < 0) return;
  uint64_t hash = hash_bytes(0, output.bytes, output.size);
  bool written = write_all(file, recipe, strlen(recipe) + 1) &&
                 write_all(file, input.bytes, input.size) &&
                 write_all(file, output.bytes, output.size) && write_all(file, &hash, sizeof hash);
  if (close(file) != 0 || !written || rename(temporary, path) != 0) unlink(temporary);
  trim(arena, folder);
}
