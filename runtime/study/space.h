// The settings that a study varies, and the value that each trial gives them.
#pragma once

#include "runtime/support/error.h"

#include <stdint.h>

enum { MOST_TRIALS = 10000000 };

// One word of the command line: NAME=A,B,C or NAME=LOW..HIGH or NAME=log:LOW..HIGH.
typedef struct {
  char *name;
  const char *text; // after the equals sign
  char **values;    // of a list; a range has only its two ends
  int count;
  bool is_range, is_logarithmic;
  bool is_whole; // its flag takes only integers; the owner sets this
  double low, high;
} Dimension;

typedef struct {
  Dimension *dimensions;
  int count;
  int64_t seed;
} Space;

// The word must outlive the space.
bool space_add(Space *space, const char *word, Error *error);
void space_free(Space *space); // takes a zeroed one

// The combinations of the lists, up to MOST_TRIALS + 1, or 0 if there is a range to draw from.
int64_t space_grid_size(const Space *space);
// As a flag takes it, for the caller to free. Trials count from 0, and no value depends on how many
// there are.
char *space_value(const Space *space, int64_t trial, int dimension);
