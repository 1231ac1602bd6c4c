#include "compiler/driver/tools.h"

#include "compiler/support/configuration.h"
#include "runtime/support/heap.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *absolute_path(Arena *arena, const char *path) {
  AUTO_FREE char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
  return here ? arena_format(arena, "%s/%s", here, path) : path;
}

static bool is_program(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static const char *look_up(Arena *arena, const char *name) {
  if (strchr(name, '/')) return is_program(name) ? absolute_path(arena, name) : NULL;
  const char *folders = getenv("PATH");
  for (const char *folder = folders ? folders : "/usr/bin:/bin"; *folder;) {
    size_t length = strcspn(folder, ":");
    const char *path = arena_format(arena, "%.*s/%s", (int)length, folder, name);
    if (length && is_program(path)) return absolute_path(arena, path);
    folder += length + (folder[length] == ':');
  }
  return NULL;
}

// The user's choice in `variable` is final. `names` ends in NULL.
static const char *find(Arena *arena, const char *variable, const char *const *names,
                        const char *remedy, Error *error) {
  const char *chosen = variable ? getenv(variable) : NULL, *path = NULL;
  if (chosen && *chosen) {
    path = look_up(arena, chosen);
    if (!path) error_set(error, "%s names %s, which is no program", variable, chosen);
    return path;
  }
  for (const char *const *name = names; *name && !path; name++) path = look_up(arena, *name);
  if (!path) error_set(error, "there is no %s on the PATH" REMEDY "%s", names[0], remedy);
  return path;
}

bool links_with_c_compiler(void) {
  const char *chosen = getenv("TFCC_CC");
  return (chosen && *chosen) || TFCC_SANITIZE[0];
}

const char *find_c_compiler(Arena *arena, Error *error) {
  // A sanitized runtime links only with the sanitizer of the compiler that built it.
  const char *names[] = {TFCC_SANITIZE[0] ? TFCC_BUILD_CC : "cc", "gcc", "clang", NULL};
  return find(arena, "TFCC_CC", names,
              "--static needs a C compiler: install gcc, load its module, or name one in TFCC_CC",
              error);
}

const char *find_mpi_compiler(Arena *arena, Error *error) {
  return find(arena, "TFCC_MPICC", (const char *[]){"mpicc", NULL},
              "--mpi needs it: load the site's MPI module, or name its wrapper in TFCC_MPICC",
              error);
}

const char *find_cross_compiler(Arena *arena, Error *error) {
  if (TFCC_CROSS)
    return find(arena, "TFCC_CROSS_CC", (const char *[]){"aarch64-linux-gnu-gcc", NULL},
                "install gcc-aarch64-linux-gnu, or name another in TFCC_CROSS_CC", error);
  error_set(error, "this tfcc carries no runtime for that architecture" REMEDY
                   "compile the model there, or for AArch64 build tfcc with -DTFCC_CROSS=ON");
  return NULL;
}
