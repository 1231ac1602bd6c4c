#include "ir/graph/shape.h"

#include "ir/support/invariant.h"
#include "ir/support/text.h"

#include <inttypes.h>
#include <string.h>

const char *type_name(Type type) {
  static const char *const NAMES[] = {"f32", "i32", "u8", "bool"};
  return NAMES[type];
}

int64_t shape_span(const Shape *shape, int first, int end) {
  int64_t size = 1;
  for (int axis = first; axis < end; axis++) size *= shape->extents[axis];
  return size;
}

int64_t shape_size(const Shape *shape) {
  return shape_span(shape, 0, shape->rank);
}

bool shape_equal(const Shape *a, const Shape *b) {
  return a->rank == b->rank &&
         memcmp(a->extents, b->extents, (size_t)a->rank * sizeof *a->extents) == 0;
}

void shape_append(Shape *shape, int64_t extent) {
  INVARIANT(shape->rank < MAX_RANK);
  shape->extents[shape->rank++] = extent;
}

Shape shape_without(const Shape *shape, AxisSet axes) {
  Shape rest = {0};
  for (int axis = 0; axis < shape->rank; axis++) {
    if (!axis_in(axes, axis)) shape_append(&rest, shape->extents[axis]);
  }
  return rest;
}

AxisSet shape_unit_axes(const Shape *shape) {
  AxisSet units = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->extents[axis] == 1) units |= 1U << axis;
  }
  return units;
}

bool shape_broadcast(const Shape *a, const Shape *b, Shape *result) {
  const Shape *shorter = a->rank < b->rank ? a : b;
  Shape both = a->rank < b->rank ? *b : *a;
  for (int axis = 0; axis < shorter->rank; axis++) {
    int64_t extent = shorter->extents[axis];
    int64_t *other = &both.extents[both.rank - shorter->rank + axis];
    if (*other == 1) *other = extent;
    if (extent != 1 && extent != *other) return false;
  }
  *result = both;
  return true;
}

const char *shape_text(Arena *arena, const Shape *shape) {
  Text text = {.arena = arena};
  text_add(&text, "[");
  for (int axis = 0; axis < shape->rank; axis++) {
    text_add(&text, "%s%" PRId64, axis ? ", " : "", shape->extents[axis]);
  }
  text_add(&text, "]");
  return text_string(&text);
}
