// What the runtime needs beside jansson.
#pragma once

#include <jansson.h>
#include <stdint.h>

// Enough digits for any f32 and for what people type, but few enough that 0.1 stays 0.1.
#define JSON_DIGITS JSON_REAL_PRECISION(15)

// The shortest decimal that reads back as `value`. Print it with %.9g.
double shortest_decimal(float value);

// null for a value that is not finite, which json_float_value gives back as NaN.
json_t *json_float(float value);
float json_float_value(const json_t *json);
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
