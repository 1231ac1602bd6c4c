#include "runtime/support/on_demand.h"

#include "runtime/support/heap.h"
#include "runtime/support/library_search.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  const char *const *names;
  void **table;
  const char **opened;
  Error *error; // why the latest file was of no use
} Opening;

// A wheel's library may not know where its neighbours are, and the loader names each that it lacks.
static void *open_with_neighbours(const char *path, int depth, Error *error) {
  enum { MOST_NEIGHBOURS = 16 };
  for (; depth < MOST_NEIGHBOURS; depth++) {
    void *library = dlopen(path, RTLD_LAZY);
    if (library) return library;
    const char *cause = dlerror();
    error_set(error, "%s", cause);
    int folder_length = (int)(basename(path) - path);
    AUTO_FREE char *neighbour =
        heap_format("%.*s%.*s", folder_length, path, (int)strcspn(cause, ":"), cause);
    if (!folder_length || access(neighbour, R_OK) != 0 ||
        !open_with_neighbours(neighbour, depth + 1, error))
      break;
  }
  return NULL;
}

static bool fill_table(const char *path, void *context) {
  Opening *opening = context;
  void *library = open_with_neighbours(path, 0, opening->error);
  if (!library) return false;
  for (int i = 0; opening->names[i]; i++) {
    AUTO_FREE char *first_form = heap_format("%s1", opening->names[i]);
    opening->table[i] = dlsym(library, opening->names[i]);
    if (!opening->table[i]) opening->table[i] = dlsym(library, first_form);
    if (!opening->table[i]) return FAIL(opening->error, "%s lacks %s", path, opening->names[i]);
  }
  struct link_map *file = NULL;
  if (opening->opened && dlinfo(library, RTLD_DI_LINKMAP, (void *)&file) == 0)
    *opening->opened = file->l_name;
  return true;
}

// Debian's libhdf5_serial.so.103 is libhdf5.so.310 elsewhere, and libhdf5-8c29085d.so.310.5.1 in
// a wheel.
static bool search(OnDemand library, Opening *opening) {
  const char *soname = basename(library.path);
  AUTO_FREE char *pattern = heap_format("%.*s{,_serial,-*}%s*", (int)strcspn(soname, "._"), soname,
                                        library.takes_any_release ? ".so." : strchr(soname, '.'));
  return library_find(&(LibrarySearch){pattern, .accept = fill_table, .context = opening});
}

bool open_on_demand(OnDemand library, const char *const *names, void *table, Error *error) {
  Error cause;
  Opening opening = {names, (void **)table, library.opened, &cause};
  const char *soname = basename(library.path);
  if (library.chosen && *library.chosen
          ? fill_table(library.chosen, &opening)
          : fill_table(library.path, &opening) || fill_table(soname, &opening) ||
                search(library, &opening))
    return true;
  return FAIL(
      error, "this command needs %s (%s)" REMEDY "install it, or add its folder to LD_LIBRARY_PATH",
      soname, cause.message);
}
