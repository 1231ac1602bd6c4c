// netCDF-C, which reads classic NetCDF files and writes predictions. NetCDF-4 is read as HDF5.
// Every call needs the lock of libraries.h.
#pragma once

#include "runtime/formats/buffer.h"
#include "runtime/formats/conventions.h"
#include "runtime/formats/libraries.h"

#include <netcdf.h>

// clang-format off
#define NETCDF_SYMBOLS(X)                                                                          \
  X(nc_open) X(nc_close) X(nc_strerror) X(nc_inq) X(nc_inq_var) X(nc_inq_dim) X(nc_inq_att)        \
  X(nc_inq_attname) X(nc_inq_varid) X(nc_get_att_double) X(nc_get_att_text)                        \
  X(nc_get_vara) X(nc_create) X(nc_def_dim) X(nc_def_var) X(nc_put_att_text) X(nc_put_vara)      \
  X(nc_put_var_double)
// clang-format on

typedef struct {
  NETCDF_SYMBOLS(SYMBOL_POINTER)
} NetcdfLibrary;
extern NetcdfLibrary nc;

bool is_classic_netcdf(Bytes start);
bool netcdf_start(Error *error);
bool netcdf_open(const char *path, int *id, Error *error);

// NUMBER_BOOL stands for any type that is no number.
NumberType netcdf_number_type(nc_type type);
nc_type netcdf_type_of(NumberType type);

typedef struct {
  int file, variable;
} NetcdfVariable;

// For an AttributeOwner, whose context is a NetcdfVariable.
Attribute netcdf_attribute(const void *variable, const char *name);
// No more than the file must hold. The library reads zeros where one is cut short.
double netcdf_least_bytes(int file);
