#include "runtime/formats/netcdf.h"

#include <math.h>
#include <stdlib.h>

NetcdfLibrary nc;

static const nc_type TYPES[] = {
    [NUMBER_U8] = NC_UBYTE,   [NUMBER_I8] = NC_BYTE,   [NUMBER_U16] = NC_USHORT,
    [NUMBER_I16] = NC_SHORT,  [NUMBER_U32] = NC_UINT,  [NUMBER_I32] = NC_INT,
    [NUMBER_U64] = NC_UINT64, [NUMBER_I64] = NC_INT64, [NUMBER_F32] = NC_FLOAT,
    [NUMBER_F64] = NC_DOUBLE};

NumberType netcdf_number_type(nc_type type) {
  NumberType found = NUMBER_F64;
  while (found != NUMBER_BOOL && TYPES[found] != type) found--;
  return found;
}

nc_type netcdf_type_of(NumberType type) {
  return TYPES[type];
}

bool is_classic_netcdf(Bytes start) {
  return start.size > 3 && bytes_start_with(start, "CDF", 3) &&
         (start.data[3] == 1 || start.data[3] == 2 || start.data[3] == 5);
}

bool netcdf_start(Error *error) {
  setenv("HDF5_USE_FILE_LOCKING", "FALSE", 0); // parallel file systems often have no locks
  return file_library_open(LIB_NETCDF, (const char *[]){NETCDF_SYMBOLS(SYMBOL_NAME) NULL}, &nc,
                           error);
}

bool netcdf_open(const char *path, int *id, Error *error) {
  AUTO_FREE char *real = realpath(path, NULL); // which the library cannot take for a URL
  int status = nc.nc_open(real ? real : "", NC_NOWRITE, id);
  return !status ||
         FAIL(error, "%s is truncated or damaged (%s)" REMEDY "copy or download it again", path,
              nc.nc_strerror(status));
}

Attribute netcdf_attribute(const void *variable, const char *name) {
  const NetcdfVariable *at = variable;
  nc_type type = NC_NAT;
  size_t count = 0;
  Attribute found = {.is_present =
                         !nc.nc_inq_att(at->file, at->variable, name, &type, &count) && count};
  found.type = netcdf_number_type(type);
  if (type == NC_CHAR && count < sizeof found.text)
    nc.nc_get_att_text(at->file, at->variable, name, found.text);
  else if (found.is_present && count <= MOST_MARKERS &&
           !nc.nc_get_att_double(at->file, at->variable, name, found.numbers))
    found.count = (int)count;
  return found;
}

// The header pads names and values to four bytes, and gives each a length of at least four.
static double padded(double bytes) {
  return 4 + ceil(bytes / 4) * 4;
}

static double attribute_bytes(int file, int variable, int count) {
  double bytes = 8;
  for (int i = 0; i < count; i++) {
    char name[NC_MAX_NAME + 1] = "";
    nc_type type = NC_NAT;
    size_t length = 0;
    nc.nc_inq_attname(file, variable, i, name);
    nc.nc_inq_att(file, variable, name, &type, &length);
    bytes += padded((double)strlen(name)) + 4 +
             padded((double)length * number_size(netcdf_number_type(type)));
  }
  return bytes;
}

double netcdf_least_bytes(int file) {
  int dimensions = 0, variables = 0, attributes = 0, rank = 0, axes[NC_MAX_VAR_DIMS];
  char name[NC_MAX_NAME + 1] = "";
  nc.nc_inq(file, &dimensions, &variables, &attributes, NULL);
  double bytes = 24 + attribute_bytes(file, NC_GLOBAL, attributes);
  for (int i = 0; i < dimensions && !nc.nc_inq_dim(file, i, name, NULL); i++)
    bytes += padded((double)strlen(name)) + 4;
  nc_type type = NC_NAT;
  for (int i = 0; i < variables && !nc.nc_inq_var(file, i, name, &type, &rank, axes, &attributes);
       i++) {
    double values = number_size(netcdf_number_type(type));
    size_t length = 0;
    for (int axis = 0; axis < rank && !nc.nc_inq_dim(file, axes[axis], NULL, &length); axis++)
      values *= (double)length;
    bytes += padded((double)strlen(name)) + 16 + 4 * rank + attribute_bytes(file, i, attributes) +
             values;
  }
  return bytes;
}
