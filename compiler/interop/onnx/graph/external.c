#include "compiler/interop/onnx/graph/external.h"

#include "compiler/interop/spelling.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

// With its last slash.
static const char *folder_of(Arena *arena, const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? arena_format(arena, "%.*s", (int)(slash - path) + 1, path) : "./";
}

static bool is_under(const char *real_path, const char *folder) {
  char real[PATH_MAX];
  if (!realpath(folder, real)) return false;
  size_t length = strcmp(real, "/") == 0 ? 0 : strlen(real);
  return strncmp(real_path, real, length) == 0 && real_path[length] == '/';
}

// A download cache links both the model and its data into one folder of its own.
static bool is_beside_model(Arena *arena, const char *real_path, const char *model_path) {
  char real_model[PATH_MAX];
  return is_under(real_path, folder_of(arena, model_path)) ||
         (realpath(model_path, real_model) && is_under(real_path, folder_of(arena, real_model)));
}

static bool leads_upward(Arena *arena, const char *location) {
  return *location == '/' || strstr(arena_format(arena, "/%s/", location), "/../");
}

bool onnx_read_external(Arena *arena, const char *model_path, const char *location, int64_t offset,
                        size_t size, const unsigned char **data, Error *error) {
  const char *path = arena_format(arena, "%s%s", folder_of(arena, model_path), location);
  const char *shown = printable(arena, path);
  char real[PATH_MAX];
  bool is_outside = leads_upward(arena, location);
  if (!is_outside && !realpath(path, real))
    return FAIL(error, "%s keeps its weights in %s: %m" REMEDY "copy the two files together",
                model_path, shown);
  if (is_outside || !is_beside_model(arena, real, model_path))
    return FAIL(error, "%s asks for the file %s, which is outside the model's folder", model_path,
                printable(arena, location));

  struct stat status;
  if (stat(real, &status) != 0 || !S_ISREG(status.st_mode))
    return FAIL(error, "%s keeps its weights in %s, which is not a plain file", model_path, shown);
  if (!bytes_hold((Bytes){.size = (size_t)status.st_size}, (uint64_t)offset, size))
    return FAIL(error, "%s is shorter than %s says" REMEDY "copy or download it again", shown,
                model_path);
  FILE *file = fopen(real, "rb");
  if (!file) return FAIL(error, "cannot read %s: %m", shown);
  unsigned char *bytes = arena_allocate(arena, size, 1);
  bool is_read = fseeko(file, offset, SEEK_SET) == 0 && fread(bytes, 1, size, file) == size;
  if (!is_read) error_set(error, "cannot read %s: %m", shown);
  fclose(file);
  *data = bytes;
  return is_read;
}
