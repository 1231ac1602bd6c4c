#include "codegen/gpu/cuda/toolkit.h"

#include "runtime/support/library_search.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

static const char *const NAMES[] = {"libnvrtc.so.12", "libnvrtc.so.13", "libnvrtc.so.11.2"};

typedef struct {
  Arena *arena;
  PathList paths;
} Collection;

static bool collect(const char *path, void *context) {
  Collection *found = context;
  PUSH(found->arena, found->paths, arena_format(found->arena, "%s", path));
  return false;
}

bool toolkit_is_declined(void) {
  const char *chosen = getenv("TFCC_NVRTC");
  return chosen && strcmp(chosen, "none") == 0;
}

PathList toolkit_find_nvrtc(Arena *arena) {
  Collection found = {.arena = arena};
  LibrarySearch search = {.chosen = getenv("TFCC_NVRTC"), .accept = collect, .context = &found};
  for (int i = 0; i < COUNT_OF(NAMES) && !toolkit_is_declined(); i++) {
    search.name = NAMES[i];
    library_find(&search);
  }
  return found.paths;
}

PathList toolkit_find_builtins(Arena *arena, const char *nvrtc) {
  Collection found = {.arena = arena};
  library_find_in(dirname(arena_format(arena, "%s", nvrtc)), "libnvrtc-builtins.so.*.*",
                  &(LibrarySearch){.accept = collect, .context = &found});
  return found.paths;
}
