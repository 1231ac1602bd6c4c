#include "tests/support/results.h"

#include "runtime/formats/npy.h"
#include "runtime/formats/safetensors.h"
#include "tests/support/sandbox.h"

#include <jansson.h>
#include <math.h>

double event_number(const char *lines, const char *event, int index, const char *member) {
  double value = NAN;
  int seen = 0;
  for (const char *line = lines; *line; line += strcspn(line, "\n") + 1) {
    json_t *object = json_loadb(line, strcspn(line, "\n"), 0, NULL);
    const char *name = json_string_value(json_object_get(object, "event"));
    cr_assert(name && strchr(line, '\n'), "not a line of JSON: %s", line);
    json_t *number = json_object_get(object, member);
    if (strcmp(name, event) == 0 && (seen++ == index || index < 0) && json_is_number(number))
      value = json_number_value(number);
    json_decref(object);
  }
  cr_assert(!isnan(value), "no %s in %s %d of:\n%s", member, event, index, lines);
  return value;
}

typedef struct {
  double largest, difference;
} Distance;

static void compare_arrays(const Array *first, const Array *second, Distance *distance) {
  cr_assert_eq(array_size(first), array_size(second));
  for (int64_t at = 0; at < array_size(first); at++) {
    double x = 0, y = 0;
    array_read(first, at, 1, &x);
    array_read(second, at, 1, &y);
    distance->largest = fmax(distance->largest, fabs(x));
    distance->difference = isnan(x - y) ? INFINITY : fmax(distance->difference, fabs(x - y));
  }
}

double weights_distance(const char *path, const char *other) {
  Safetensors a = {0}, b = {0};
  Error error;
  cr_assert(safetensors_open(&a, path, &error) && safetensors_open(&b, other, &error), "%s",
            error.message);
  cr_assert(a.count == b.count && a.count > 0);
  Distance distance = {0};
  for (int i = 0; i < a.count; i++)
    compare_arrays(&a.tensors[i].array, &b.tensors[i].array, &distance);
  safetensors_close(&a);
  safetensors_close(&b);
  return distance.difference / distance.largest;
}

double arrays_distance(const char *path, const char *other) {
  Array a = read_array(path), b = read_array(other);
  Distance distance = {0};
  compare_arrays(&a, &b, &distance);
  return distance.difference / distance.largest;
}

Array read_array(const char *path) {
  Bytes file = {0};
  file.data = (const unsigned char *)read_whole(path, &file.size);
  Array array;
  Error error;
  cr_assert(npy_parse(path, file, &array, &error), "%s", error.message);
  return array;
}
