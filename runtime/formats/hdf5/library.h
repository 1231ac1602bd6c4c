// libhdf5, as the files of this folder share it.
#pragma once

#include "runtime/formats/libraries.h"
#include "runtime/numbers.h"

#define H5_USE_110_API // which every later release still has
#include <hdf5.h>

// clang-format off
#define HDF5_SYMBOLS(X)                                                                            \
  X(H5open) X(H5Eset_auto2) X(H5Idec_ref) X(H5free_memory) X(H5Fopen) X(H5Lvisit) X(H5Oopen)       \
  X(H5Iget_type) X(H5Pcreate) X(H5Pset_fapl_core) X(H5Pset_file_image) X(H5Pset_elink_cb)          \
  X(H5Pget_layout) X(H5Pget_chunk) X(H5Pget_external_count) X(H5Pall_filters_avail)                \
  X(H5Dget_type) X(H5Dget_space) X(H5Dget_create_plist) X(H5Dread) X(H5Aopen_by_name)              \
  X(H5Aget_type) X(H5Aget_space) X(H5Aread) X(H5Sget_simple_extent_ndims)                          \
  X(H5Sget_simple_extent_dims) X(H5Sget_simple_extent_npoints) X(H5Sselect_hyperslab)              \
  X(H5Screate_simple) X(H5Tget_class) X(H5Tget_size) X(H5Tget_sign) X(H5Tis_variable_str)          \
  X(H5P_CLS_FILE_ACCESS_ID_g) X(H5P_CLS_LINK_ACCESS_ID_g) X(H5T_NATIVE_UINT8_g)                    \
  X(H5T_NATIVE_INT8_g) X(H5T_NATIVE_UINT16_g) X(H5T_NATIVE_INT16_g) X(H5T_NATIVE_UINT32_g)         \
  X(H5T_NATIVE_INT32_g) X(H5T_NATIVE_UINT64_g) X(H5T_NATIVE_INT64_g) X(H5T_NATIVE_FLOAT_g)         \
  X(H5T_NATIVE_DOUBLE_g) X(H5Pget_fill_value) X(H5Rcreate) X(H5Tequal) X(H5Pget_nfilters)          \
  X(H5Pget_filter2) X(H5Dread_chunk) X(H5Dget_chunk_storage_size)
// clang-format on

typedef struct {
  HDF5_SYMBOLS(SYMBOL_POINTER)
  hid_t links_within; // an access list under which no path leaves the file
} Hdf5Library;
extern Hdf5Library h5;

enum { READ_ONLY = 0 }; // H5F_ACC_RDONLY, which hides calls

bool h5_start(Error *error);
// The file to blame if this thread crashes, or NULL.
void h5_blame(const char *name);
hid_t h5_native_type(NumberType type);

// Every kind of handle closes when its count falls to zero.
static inline void h5_release(hid_t id) {
  if (id > 0) h5.H5Idec_ref(id);
}

// Rows of an open array, or all of one that has no axes.
bool h5_read_slab(hid_t dataset, int64_t first, int64_t rows, NumberType type, void *values);
