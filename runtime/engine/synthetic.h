// Made-up rows, for work that needs no real data.
#pragma once

#include "runtime/data/examples/rows.h"
#include "runtime/formats/buffer.h"
#include "runtime/program.h"

typedef struct {
  Rows rows;
  HostBuffer *columns;
  int column_count;
} SyntheticRows;

// The same every time: bytes over their whole range, indices below their limit, and other numbers
// from 0 to 1. Free them either way.
bool synthetic_rows_create(SyntheticRows *synthetic, const TfccProgram *program, int64_t count,
                           Error *error);
void synthetic_rows_free(SyntheticRows *synthetic); // takes zeroed ones
