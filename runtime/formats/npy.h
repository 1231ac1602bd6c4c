// NumPy's .npy files.
#pragma once

#include "runtime/formats/array.h"

#include <stdio.h>

bool is_npy(Bytes file);
// The array points into `file`. Messages call it `name`.
bool npy_parse(const char *name, Bytes file, Array *array, Error *error);
// Sets the array's type and byte order from a code such as "<f4".
bool npy_parse_type(const char *name, Bytes code, Array *array, Error *error);

// The caller then writes the values, densely.
void npy_write_header(FILE *stream, const Array *array);
