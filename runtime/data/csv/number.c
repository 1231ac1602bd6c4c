#include "runtime/data/csv/number.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXACT_DIGITS = 19, LARGEST_POWER = 59 }; // 19 digits always fit in 64 bits

#define DECADE(tens)                                                                               \
  1e##tens##0L, 1e##tens##1L, 1e##tens##2L, 1e##tens##3L, 1e##tens##4L, 1e##tens##5L,              \
      1e##tens##6L, 1e##tens##7L, 1e##tens##8L, 1e##tens##9L
static const long double POWERS[LARGEST_POWER + 1] = {DECADE(0), DECADE(1), DECADE(2),
                                                      DECADE(3), DECADE(4), DECADE(5)};

static bool is_digit(unsigned char byte) {
  return (unsigned)(byte - '0') < 10;
}

static const unsigned char *add_digits(const unsigned char *at, const unsigned char *end,
                                       uint64_t *number) {
  uint64_t sum = *number;
  for (; at < end && is_digit(*at); at++) sum = sum * 10 + (uint64_t)(*at - '0');
  *number = sum;
  return at;
}

// Four digits at a time while they last: pairs are summed side by side, then joined.
static const unsigned char *add_many_digits(const unsigned char *at, const unsigned char *end,
                                            uint64_t *number) {
  for (uint32_t four = 0; end - at >= 4; at += 4) {
    memcpy(&four, at, 4);
    four ^= 0x30303030;
    if ((four | (four + 0x76767676)) & 0x80808080) break;
    four = (four * 10 + (four >> 8)) & 0x00ff00ff;
    *number = *number * 10000 + ((four & 0xff) * 100 + (four >> 16));
  }
  return add_digits(at, end, number);
}

// Fortran drops the letter when the exponent takes three digits: 1.5-100.
static const unsigned char *scan_exponent(const unsigned char *start, const unsigned char *end,
                                          bool has_fraction, int64_t *exponent) {
  const unsigned char *at = start;
  bool lettered = (*at | 0x20) == 'e' || (*at | 0x20) == 'd';
  if (!lettered && !(has_fraction && (*at == '+' || *at == '-'))) return start;
  at += lettered;
  bool negative = at < end && *at == '-';
  at += at < end && (*at == '-' || *at == '+');
  uint64_t size = 0;
  const unsigned char *stop = add_digits(at, end, &size);
  if (stop == at || stop - at > 9 || (!lettered && (stop - at != 3 || size < 100))) return start;
  *exponent += negative ? -(int64_t)size : (int64_t)size;
  return stop;
}

// Hands strtod the digits without their mark, which is all that a locale could change.
static double convert_exactly(const unsigned char *at, const unsigned char *end, int64_t exponent) {
  char text[800]; // no later digit can change a double
  size_t size = 0;
  for (; at < end; at++) {
    if (!is_digit(*at) || (size == 0 && *at == '0')) continue;
    if (size < sizeof text - 32)
      text[size++] = (char)*at;
    else
      exponent++;
  }
  snprintf(text + size, sizeof text - size, "e%lld", (long long)exponent);
  return strtod(text, NULL);
}

// strtod is several times slower. The estimate has been rounded at most three times, so it gives
// the right double if all that lies within that error gives the same one.
static bool estimate(uint64_t digits, int64_t exponent, double *value) {
  if (exponent < -LARGEST_POWER || exponent > LARGEST_POWER) return false;
  long double near = exponent < 0 ? digits / POWERS[-exponent] : digits * POWERS[exponent];
  *value = (double)(near * (1 - 2 * LDBL_EPSILON));
  return *value == (double)(near * (1 + 2 * LDBL_EPSILON));
}

static int64_t leading_zeros(const unsigned char *at, const unsigned char *end) {
  int64_t count = 0;
  for (; at < end && (*at == '0' || !is_digit(*at)); at++) count += *at == '0';
  return count;
}

const unsigned char *number_scan(const unsigned char *at, const unsigned char *end,
                                 unsigned char mark, double *value) {
  if (at == end) return NULL;
  uint64_t sign = *at == '-', digits = 0; // signs are random, so nothing branches on them
  const unsigned char *start = at + (sign | (*at == '+'));
  at = add_digits(start, end, &digits);
  int64_t count = at - start, exponent = 0;
  if (at < end && *at == mark) {
    const unsigned char *fraction = at + 1;
    at = add_many_digits(fraction, end, &digits);
    exponent = fraction - at;
    count -= exponent;
  }
  if (count == 0) return NULL;
  const unsigned char *stop = at;
  if (at < end) at = scan_exponent(at, end, exponent < 0, &exponent);
  bool fits = count <= EXACT_DIGITS || count - leading_zeros(start, stop) <= EXACT_DIGITS;
  double size = 0;
  if (!fits || !estimate(digits, exponent, &size)) size = convert_exactly(start, stop, exponent);
  uint64_t bits;
  memcpy(&bits, &size, sizeof bits);
  bits |= sign << 63;
  memcpy(value, &bits, sizeof bits);
  return at;
}

// The length of the thousands separator that the text starts with, or 0.
static size_t separator_length(Bytes text, unsigned char mark) {
  const char *const separators[] = {
      mark == '.' ? "," : ".", " ", "'", "\xa0", "\u00a0", "\u202f", "\u2019"};
  for (size_t i = 0; i < sizeof separators / sizeof *separators; i++)
    if (bytes_start_with(text, separators[i], strlen(separators[i]))) return strlen(separators[i]);
  return 0;
}

static size_t move_digits(Bytes *text, unsigned char **out) {
  size_t count = 0;
  for (; text->size && is_digit(text->data[0]); count++, *text = bytes_from(*text, 1))
    *(*out)++ = text->data[0];
  return count;
}

// Spells "−1,234.5" as "-1234.5". Returns the end, or NULL if the groups are not of three.
static unsigned char *make_plain(Bytes text, unsigned char mark, unsigned char *out) {
  size_t minus = bytes_start_with(text, "\u2212", 3) ? 3 : bytes_start_with(text, "-", 1);
  if (minus) *out++ = '-';
  text = bytes_from(text, minus ? minus : bytes_start_with(text, "+", 1));
  bool from_zero = bytes_start_with(text, "0", 1);
  size_t lead = move_digits(&text, &out);
  for (size_t size = 0; (size = separator_length(text, mark));) {
    text = bytes_from(text, size);
    if (from_zero || lead < 1 || lead > 3 || move_digits(&text, &out) != 3) return NULL;
    if (text.size && text.data[0] != mark && !separator_length(text, mark)) return NULL;
  }
  return mempcpy(out, text.data, text.size);
}

bool number_read(Bytes text, unsigned char mark, double *value) {
  if (text.size == 0) return false;
  const unsigned char *end = text.data + text.size;
  if (number_scan(text.data, end, mark, value) == end) return true;
  for (int truth = 0; truth < 2; truth++) {
    const char *word = truth ? "true" : "false";
    *value = truth;
    if (text.size == strlen(word) && strncasecmp((const char *)text.data, word, text.size) == 0)
      return true;
  }
  unsigned char plain[64];
  end = text.size <= sizeof plain ? make_plain(text, mark, plain) : NULL;
  return end && number_scan(plain, end, mark, value) == end;
}
