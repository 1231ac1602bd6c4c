#include "runtime/support/json.h"

#include "runtime/support/elements.h"
#include "runtime/support/heap.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

// %g drops trailing zeros, so the search starts at the digits that every decimal keeps.
static int shortest_digits(NumberType type, double value, Decimal *decimal) {
  value = number_rounded(type, value);
  for (int digits = (number_traits(type)->significand_bits - 1) * 301 / 1000;; digits++) {
    snprintf(decimal->text, sizeof decimal->text, "%.*g", digits, value);
    if (digits == decimal_digits(type) ||
        number_rounded(type, strtod(decimal->text, NULL)) == value)
      return digits;
  }
}

// Below 1e9 it has no exponent, however few its digits.
Decimal shortest_decimal(NumberType type, double value) {
  Decimal decimal;
  int digits = shortest_digits(type, value, &decimal);
  if (digits < FLT_DECIMAL_DIG)
    snprintf(decimal.text, sizeof decimal.text, "%.*g", FLT_DECIMAL_DIG,
             strtod(decimal.text, NULL));
  return decimal;
}

static size_t string_length(const char *quote) {
  size_t length = 1;
  while (quote[length] != '"') length += quote[length] == '\\' ? 2 : 1;
  return length + 1;
}

// jansson has one precision for all numbers, so each long one is printed again with its own.
char *json_print(const json_t *json, size_t flags) {
  AUTO_FREE char *exact = json_dumps(json, flags | JSON_REAL_PRECISION(DBL_DECIMAL_DIG));
  if (!exact) return NULL;
  HeapText text;
  FILE *out = heap_text_begin(&text);
  for (const char *at = exact; *at;) {
    size_t length = *at == '"' ? string_length(at) : strspn(at, "-+.0123456789e");
    json_auto_t *number =
        *at != '"' && length > DBL_DIG ? json_loadb(at, length, JSON_DECODE_ANY, NULL) : NULL;
    length += !length;
    if (json_is_real(number)) {
      size_t digits = (size_t)shortest_digits(NUMBER_F64, json_real_value(number), &(Decimal){""});
      json_dumpf(number, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
    } else {
      fwrite(at, 1, length, out);
    }
    at += length;
  }
  return heap_text_end(&text);
}

json_t *json_real_in(NumberType type, double value) {
  Decimal decimal;
  shortest_digits(type, value, &decimal);
  value = strtod(decimal.text, NULL);
  return isfinite(value) ? json_real(value) : json_null();
}

double json_real_value_in(NumberType type, const json_t *json) {
  return json_is_number(json) ? number_rounded(type, json_number_value(json)) : NAN;
}

json_t *json_float(float value) {
  return json_real_in(NUMBER_F32, value);
}

json_t *json_text(const char *text) {
  if (!text) return json_null();
  json_t *json = json_string(text);
  if (json) return json;
  AUTO_FREE char *ascii = heap_format("%s", text);
  for (char *c = ascii; *c; c++)
    if ((unsigned char)*c > 127) *c = '?';
  return json_string(ascii);
}

json_t *json_digest(uint64_t value) {
  return json_sprintf("%016" PRIx64, value);
}

const char *json_text_at(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

int64_t json_integer_at(const json_t *object, const char *key) {
  return json_integer_value(json_object_get(object, key));
}

JsonMember json_member_after(const json_t *object, const char *before) {
  void *place = before ? json_object_iter_next((json_t *)object, json_object_key_to_iter(before))
                       : json_object_iter((json_t *)object);
  return (JsonMember){json_object_iter_key(place), json_object_iter_value(place)};
}
