// What NetCDF's attributes say of an array's numbers: how they are packed, and which are missing.
#pragma once

#include "runtime/numbers.h"
#include "runtime/support/error.h"

#include <stdint.h>

enum { MOST_MARKERS = 256 };

typedef struct {
  bool is_present;
  NumberType type;
  int count; // of numbers: 0 for text, or for too many
  double numbers[MOST_MARKERS];
  char text[256];
} Attribute;

// An array of an HDF5 or NetCDF file, as far as the conventions go.
typedef struct {
  const char *file, *name; // for messages
  NumberType type;
  bool is_filled; // cells that were never written hold NetCDF's default
  Attribute (*attribute)(const void *context, const char *name);
  const void *context;
} AttributeOwner;

typedef struct {
  NumberType type; // of the stored bits, as _Unsigned has them read
  double span;     // of that type, if it is not the array's own
  bool is_packed;
  bool is_packed_in_f32; // so Python's readers also unpack it in f32
  double scale, offset;
  double markers[MOST_MARKERS + 2]; // of missing values
  int marker_count;
  bool keeps_default_fill;
  double limits[2];            // of the valid values, as stored
  bool limits_may_be_unpacked; // some files give them so, against the conventions
} Conventions;

// Takes `count` values of an array as they are stored, which belong at element `at` and after.
typedef void RunTaker(void *context, int64_t at, NumberType type, const void *values,
                      int64_t count);

double default_fill(NumberType type);
bool conventions_read(const AttributeOwner *owner, Conventions *conventions, Error *error);
bool conventions_can_mask(const Conventions *conventions);

typedef struct {
  int64_t all, marked, invalid; // the last two are missing by a marker, and by the limits
} MaskCounts;

// Gives numbers that were read in the array's own type the conventions' type, or NaN.
void conventions_mask(const Conventions *conventions, double *values, int64_t count,
                      MaskCounts *counts);
void conventions_unpack(const Conventions *conventions, double *values, int64_t count);
// Limits that are floats, and would exclude most of the packed values, are those of the unpacked.
void conventions_settle_limits(Conventions *conventions, MaskCounts counts);
