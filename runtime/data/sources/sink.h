// The one way from numbers as a file stores them to a column's type.
#pragma once

#include "runtime/data/sources/options.h"
#include "runtime/formats/array.h"
#include "runtime/formats/conventions.h"
#include "runtime/formats/dates.h"

typedef struct {
  NumberType type;
  unsigned char *values;
  int64_t width; // the elements of a row
  int64_t step;  // between them in `values`: more than 1 where several arrays fill one column
  const MissingCodes *codes; // or NULL
  bool *gaps; // by row. An integer cannot be NaN, so it is 0 and marked here; NULL refuses it.
  const Conventions *conventions; // or NULL
  TimeUnits time;                 // with a unit, numbers become times

  bool has_misfit; // an element that the type cannot hold; this is the first of them:
  int64_t misfit;
  double misfit_value;
} DataSink;

RunTaker sink_take;
// Hands over rows of an array of any layout, as a reader of files would.
void array_give_rows(const Array *array, int64_t first, int64_t rows, RunTaker *take,
                     void *context);
