// The libraries behind HDF5, NetCDF and pictures. Each is opened when a file first needs it.
#pragma once

#include "runtime/support/on_demand.h"

typedef enum { LIB_HDF5, LIB_NETCDF, LIB_JPEG, LIB_PNG, LIB_TIFF, LIB_COUNT } FileLibrary;

const char *file_library_format(FileLibrary library); // "HDF5"
// The file that would be opened, or NULL with the remedy.
const char *file_library_path(FileLibrary library, Error *error);

// Fills the table as open_on_demand does, unless that has been done. Any thread may call it.
bool file_library_open(FileLibrary library, const char *const *names, void *table, Error *error);

// libhdf5 and netCDF-C, which calls it, take one thread at a time.
void file_libraries_lock(void);
void file_libraries_unlock(void);

static inline void file_libraries_release(const bool *is_held) {
  if (*is_held) file_libraries_unlock();
}

// Takes that lock until the end of the block.
#define HOLD_FILE_LIBRARIES                                                                        \
  __attribute__((cleanup(file_libraries_release), unused)) const bool is_held =                    \
      (file_libraries_lock(), true)
