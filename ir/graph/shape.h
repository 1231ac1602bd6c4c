// Element types, and the logical shape of one example's tensor.
#pragma once

#include "ir/support/arena.h"
#include "ir/support/invariant.h"
#include "runtime/support/arithmetic.h"

#include <stdbool.h>
#include <stdint.h>

enum { MAX_RANK = 32 }; // twice the language's limit, since windows double the axes

// A u8 is only ever stored: the one thing to do with it is a cast. A bool is stored as a byte.
typedef enum { TYPE_F32, TYPE_I32, TYPE_U8, TYPE_BOOL } Type;

// Every extent is at least 1.
typedef struct {
  int rank;
  int64_t extents[MAX_RANK];
} Shape;

typedef uint32_t AxisSet; // bit i stands for axis i

static inline bool axis_in(AxisSet set, int axis) {
  return (set >> axis & 1U) != 0;
}

const char *type_name(Type type);

static inline bool type_is_byte(Type type) {
  return type == TYPE_U8 || type == TYPE_BOOL;
}

int64_t shape_size(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);
void shape_append(Shape *shape, int64_t extent);
Shape shape_without(const Shape *shape, AxisSet axes);
AxisSet shape_unit_axes(const Shape *shape); // those of extent 1
// The product of the extents of axes [first, end).
int64_t shape_span(const Shape *shape, int first, int end);
// NumPy's rule. False if the two do not fit.
bool shape_broadcast(const Shape *a, const Shape *b, Shape *result);
const char *shape_text(Arena *arena, const Shape *shape); // "[28, 28]"
