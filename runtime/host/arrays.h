// Between the host's arrays and the runtime's.
#pragma once

#include "runtime/data/sources/lent.h"
#include "runtime/host/host.h"

// The numbers or the codes, in place.
bool array_from_host(const TfccHostArray *given, Array *array, Error *error);
TfccHostArray array_to_host(const char *name, const Array *array);
bool array_holds_lowest(const Array *array); // of the values of an i32 or an i64

// The arrays of a flag, which stay the host's. Free the source's list either way.
bool source_from_host(const TfccHostFlag *flag, LentSource *source, Error *error);

bool array_read_columns(const TfccHostArray *given, double *values, Error *error);
