// Reading what a generated program wrote.
#pragma once

#include "runtime/formats/array.h"

// A member of the `index`th JSON line of that event. -1 is the last.
double event_number(const char *lines, const char *event, int index, const char *member);

// The largest difference between two weights files, as a share of the largest value in the first.
double weights_distance(const char *path, const char *other);
// The same for two npy files.
double arrays_distance(const char *path, const char *other);

// An npy file.
Array read_array(const char *path);
