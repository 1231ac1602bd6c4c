// NumPy's .npy files.
#pragma once

#include "runtime/formats/array.h"

#include <stdio.h>

bool is_npy(Bytes file);
// The array points into `file`. Messages call it `name`.
bool npy_parse(const char *name, Bytes file, Array *array, Error *error);

typedef struct {
  bool is_text;      // the array's last axis holds the letters of a string, padded with zeros
  char time_unit[4]; // of a datetime64, as in "s", or ""
} NpyMeaning;

// The same, but it also takes text and times, and says so in a zeroed `meaning`.
bool npy_parse_any(const char *name, Bytes file, Array *array, NpyMeaning *meaning, Error *error);
// Sets the array's type and byte order from a code such as "<f4".
bool npy_parse_type(const char *name, Bytes code, Array *array, Error *error);

// The caller then writes the values, densely.
void npy_write_header(FILE *stream, const Array *array);
// The same for a type that has only NumPy's code, such as "<U12".
void npy_write_header_of(FILE *stream, const char *code, const Array *array);
