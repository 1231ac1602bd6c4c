#include "runtime/support/json.h"

#include "runtime/support/heap.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

double shortest_decimal(float value) {
  char text[32];
  for (int digits = FLT_DIG; digits <= FLT_DECIMAL_DIG; digits++) {
    snprintf(text, sizeof text, "%.*g", digits, (double)value);
    if ((float)strtod(text, NULL) == value) break;
  }
  return strtod(text, NULL);
}

json_t *json_float(float value) {
  return isfinite(value) ? json_real(shortest_decimal(value)) : json_null();
}

float json_float_value(const json_t *json) {
  return json_is_number(json) ? (float)json_number_value(json) : NAN;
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
