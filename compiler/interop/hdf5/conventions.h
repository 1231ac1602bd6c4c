// What NetCDF's attributes say of an array's numbers: how they are packed, and which are missing.
#pragma once

#include "compiler/interop/hdf5/file.h"

enum { MOST_MARKERS = 256 };

typedef struct {
  NumberType type; // of the stored bits, as _Unsigned has them read
  double span;     // of that type, if it is not the array's own
  bool is_packed;
  double scale, offset;
  double markers[MOST_MARKERS + 2]; // of missing values
  int marker_count;
  bool keeps_default_fill;
  double limits[2];            // of the valid values, as stored
  bool limits_may_be_unpacked; // some files give them so, against the conventions
} Conventions;

bool conventions_read(const Hdf5 *file, const Hdf5Array *array, Conventions *conventions,
                      Error *error);
// Takes the limits as they were given to be those of the unpacked values.
void conventions_pack_limits(Conventions *conventions);

bool conventions_can_mask(const Conventions *conventions);
// A number that was read in the array's own type, in the conventions' type.
double conventions_stored(const Conventions *conventions, double value);
bool conventions_marks(const Conventions *conventions, double stored);
