#include "runtime/formats/libraries.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

// The build says where it found each one: see runtime/CMakeLists.txt.
static const struct {
  const char *format, *path, *variable, *module, *debian, *conda;
} LIBRARIES[LIB_COUNT] = {
    {"HDF5", HDF5_PATH, "TFCC_LIBHDF5", "hdf5", "libhdf5-dev", "hdf5"},
    {"NetCDF", NETCDF_PATH, "TFCC_LIBNETCDF", "netcdf-c", "libnetcdf-dev", "libnetcdf"},
    {"JPEG", JPEG_PATH, "TFCC_LIBJPEG", "libjpeg-turbo", "libjpeg-dev", "libjpeg-turbo"},
    {"PNG", PNG_PATH, "TFCC_LIBPNG", "libpng", "libpng-dev", "libpng"},
    {"TIFF", TIFF_PATH, "TFCC_LIBTIFF", "libtiff", "libtiff-dev", "libtiff"},
};

const char *file_library_format(FileLibrary library) {
  return LIBRARIES[library].format;
}

const char *file_library_path(FileLibrary library) {
  const char *chosen = getenv(LIBRARIES[library].variable);
  return chosen && *chosen ? chosen : LIBRARIES[library].path;
}

bool file_library_open(FileLibrary library, const char *const *names, void *table, Error *error) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static const void *filled[LIB_COUNT];
  pthread_mutex_lock(&mutex);
  bool done = (table && filled[library] == table) ||
              open_on_demand(file_library_path(library), names, table, error);
  if (done) filled[library] = table;
  pthread_mutex_unlock(&mutex);
  if (done) return true;
  error_drop_remedy(error);
  return FAIL(error,
              "for %s files, %s" REMEDY
              "load the module %s, install %s (Debian) or %s (conda-forge), or name the library "
              "in %s",
              LIBRARIES[library].format, error->message, LIBRARIES[library].module,
              LIBRARIES[library].debian, LIBRARIES[library].conda, LIBRARIES[library].variable);
}

static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

void file_libraries_lock(void) {
  pthread_mutex_lock(&one_at_a_time);
}

void file_libraries_unlock(void) {
  pthread_mutex_unlock(&one_at_a_time);
}
