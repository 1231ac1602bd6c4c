// Numbers as tables spell them, whatever the locale, rounded to the nearest double.
#pragma once

#include "runtime/formats/buffer.h"

// Reads a plain number such as -1.5e3 or 1.0D+03, where `mark` is the decimal point or comma.
// Returns its end, or NULL if there is none.
const unsigned char *number_scan(const unsigned char *at, const unsigned char *end,
                                 unsigned char mark, double *value);

// Reads a whole cell, which may also group its thousands or say TRUE or FALSE.
bool number_read(Bytes text, unsigned char mark, double *value);

enum { SHORT_DIGITS = 7, SHORT_BYTES = 2 * SHORT_DIGITS + 3 };

// Quicker, for a number such as a pixel or -3.25. SHORT_BYTES must be readable. Unless a delimiter
// follows the result, it may be only the start of a longer number.
static inline const unsigned char *number_scan_short(const unsigned char *at, unsigned char mark,
                                                     double *value) {
  static const double SCALES[2][SHORT_DIGITS + 1] = {
      {1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7}, {-1e0, -1e1, -1e2, -1e3, -1e4, -1e5, -1e6, -1e7}};
  int negative = *at == '-', whole = 0, places = 0;
  at += negative;
  int64_t digits = 0;
  while (whole < SHORT_DIGITS && (unsigned)(at[whole] - '0') < 10)
    digits = digits * 10 + (at[whole++] - '0');
  if (!whole) return NULL;
  at += whole;
  if (*at == mark)
    for (at++; places < SHORT_DIGITS && (unsigned)(at[places] - '0') < 10;)
      digits = digits * 10 + (at[places++] - '0');
  *value = (double)digits / SCALES[negative][places];
  return at + places;
}
