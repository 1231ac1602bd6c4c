#include "runtime/support/cache_folder.h"

#include "runtime/support/heap.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

char *cache_folder(void) {
  const char *path;
  if ((path = variable("TFCC_CACHE"))) return heap_format("%s/", path);
  if ((path = variable("XDG_CACHE_HOME"))) return heap_format("%s/tfcc/", path);
  if ((path = variable("HOME"))) return heap_format("%s/.cache/tfcc/", path);
  return NULL;
}

void cache_folder_create(void) {
  AUTO_FREE char *folder = cache_folder();
  for (char *slash = folder; slash && (slash = strchr(slash + 1, '/'));) {
    *slash = 0;
    mkdir(folder, 0700);
    *slash = '/';
  }
}
