// Small arithmetic on counts, places and order.
#pragma once

#include <stdint.h>

static inline int64_t quotient_up(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t multiple) {
  return quotient_up(a, multiple) * multiple;
}

// The number of elements of a shape.
static inline int64_t product_of_extents(const int64_t *extents, int rank) {
  int64_t product = 1;
  for (int axis = 0; axis < rank; axis++) product *= extents[axis];
  return product;
}

static inline int64_t smaller(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b) {
  return a > b ? a : b;
}

static inline int64_t clamp(int64_t value, int64_t least, int64_t most) {
  return value > most ? most : larger(value, least);
}

// Of so many consecutive ranges, the last that starts at `place` or before it.
static inline int64_t range_holding(const int64_t *starts, int64_t count, int64_t place) {
  int64_t low = 0, high = count - 1;
  while (low < high) {
    int64_t middle = (low + high + 1) / 2;
    if (starts[middle] <= place)
      low = middle;
    else
      high = middle - 1;
  }
  return low;
}

// For qsort.
static inline int compare_doubles(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}
