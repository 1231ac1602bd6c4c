#include "runtime/formats/libraries.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

// The build says where it found each one: see runtime/CMakeLists.txt.
static const struct {
  const char *format, *path, *variable, *module, *wheel, *debian, *conda;
} LIBRARIES[LIB_COUNT] = {
    {"HDF5", HDF5_PATH, "TFCC_LIBHDF5", "hdf5", "h5py", "libhdf5-dev", "hdf5"},
    {"NetCDF", NETCDF_PATH, "TFCC_LIBNETCDF", "netcdf-c", "netCDF4", "libnetcdf-dev", "libnetcdf"},
    {"JPEG", JPEG_PATH, "TFCC_LIBJPEG", "libjpeg-turbo", "pillow", "libjpeg-dev", "libjpeg-turbo"},
    {"PNG", PNG_PATH, "TFCC_LIBPNG", "libpng", "pillow", "libpng-dev", "libpng"},
    {"TIFF", TIFF_PATH, "TFCC_LIBTIFF", "libtiff", "pillow", "libtiff-dev", "libtiff"},
};

const char *file_library_format(FileLibrary library) {
  return LIBRARIES[library].format;
}

static bool open_library(FileLibrary library, const char *const *names, void *table,
                         const char **opened, Error *error) {
  // libjpeg's releases differ in their structs, and libpng has its release in its name.
  OnDemand wanted = {LIBRARIES[library].path, .takes_any_release = library != LIB_JPEG,
                     getenv(LIBRARIES[library].variable), opened};
  if (open_on_demand(wanted, names, table, error)) return true;
  error_drop_remedy(error);
  return FAIL(error,
              "for %s files, %s" REMEDY
              "load the module %s, run `pip install %s`, install %s (Debian) or %s (conda-forge), "
              "or name the library in %s",
              LIBRARIES[library].format, error->message, LIBRARIES[library].module,
              LIBRARIES[library].wheel, LIBRARIES[library].debian, LIBRARIES[library].conda,
              LIBRARIES[library].variable);
}

const char *file_library_path(FileLibrary library, Error *error) {
  const char *opened = NULL;
  open_library(library, (const char *[]){NULL}, NULL, &opened, error);
  return opened;
}

bool file_library_open(FileLibrary library, const char *const *names, void *table, Error *error) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static const void *filled[LIB_COUNT];
  pthread_mutex_lock(&mutex);
  bool done = filled[library] == table || open_library(library, names, table, NULL, error);
  if (done) filled[library] = table;
  pthread_mutex_unlock(&mutex);
  return done;
}

static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

void file_libraries_lock(void) {
  pthread_mutex_lock(&one_at_a_time);
}

void file_libraries_unlock(void) {
  pthread_mutex_unlock(&one_at_a_time);
}
