#include "runtime/support/on_demand.h"

#include <dlfcn.h>
#include <string.h>

bool open_on_demand(const char *path, const char *const *names, void *table, Error *error) {
  const char *soname = basename(path);
  void *library = dlopen(path, RTLD_LAZY);
  if (!library) library = dlopen(soname, RTLD_LAZY);
  if (!library)
    return FAIL(error,
                "this command needs %s (%s)" REMEDY
                "install it, or add its folder to LD_LIBRARY_PATH",
                soname, dlerror());
  for (void **pointer = table; *names; names++, pointer++)
    if (!(*pointer = dlsym(library, *names))) return FAIL(error, "%s lacks %s", soname, *names);
  return true;
}
