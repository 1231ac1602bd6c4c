// The arrays of an HDF5 or NetCDF-4 file as npy files.
#pragma once

#include "ir/support/arena.h"
#include "runtime/formats/hdf5/file.h"

// Prints a line for each array.
void arrays_list(const Hdf5 *file);

// Each of the `names` is "ARRAY" or "FILE=ARRAY"; none stands for all arrays of numbers. `output`
// is a folder, or X.npy for one array. As NetCDF's conventions ask, packed values are unpacked and
// missing ones become NaN.
bool arrays_convert(Arena *arena, Hdf5 *file, const char *const *names, int count,
                    const char *output, Error *error);
