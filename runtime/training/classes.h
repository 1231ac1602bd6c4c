// The classes that a target column holds.
#pragma once

#include "runtime/data/examples/rows.h"
#include "runtime/program.h"

enum { UNSEEN_CLASSES_NAMED = 8 };

typedef struct {
  int64_t count;
  int64_t first[UNSEEN_CLASSES_NAMED];
} UnseenClasses;

// Those in `other` and not in `known`. Classes are indices, or are marked with 0 and 1; any other
// column has none.
UnseenClasses classes_unseen(const TfccColumn *column, int index, const Rows *known,
                             const Rows *other);
