// What the runtime needs beside jansson.
#pragma once

#include "runtime/numbers.h"

#include <jansson.h>
#include <stdint.h>

typedef struct {
  char text[32];
} Decimal;

// The shortest that reads back as the value in that real type: 0.1, and not 0.100000001.
Decimal shortest_decimal(NumberType type, double value);
// As json_dumps, with no more digits in a number than tell it from its neighbours.
char *json_print(const json_t *json, size_t flags);

// null for a value that is not finite, which json_real_value_in gives back as NaN.
json_t *json_real_in(NumberType type, double value);
double json_real_value_in(NumberType type, const json_t *json);
json_t *json_float(float value); // for a measurement
// null for NULL. Paths need not be UTF-8, so bytes that JSON cannot hold become '?'.
json_t *json_text(const char *text);
json_t *json_digest(uint64_t value); // 16 hexadecimal digits

// "" and 0 where the member is missing or of another type.
const char *json_text_at(const json_t *object, const char *key);
int64_t json_integer_at(const json_t *object, const char *key);

typedef struct {
  const char *key; // NULL past the last
  json_t *value;
} JsonMember;

// The member after the one with the key `before`, which is the object's own string, or the first.
JsonMember json_member_after(const json_t *object, const char *before);

// Unlike json_object_foreach, it declares its variable and takes a const object.
#define FOR_EACH_MEMBER(member, object)                                                            \
  for (JsonMember member = json_member_after(object, NULL); (member).key;                          \
       (member) = json_member_after(object, (member).key))
