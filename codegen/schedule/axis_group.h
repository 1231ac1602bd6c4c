// Axes that one index runs through, the last fastest. The rows, if they are among them, are first.
#pragma once

#include "codegen/kernel/kernel.h"
#include "ir/support/invariant.h"

enum { VECTOR_WIDTH = 4 }; // elements in a GPU thread's widest load

typedef struct {
  LIST(Axis) axes;
  const Expr *rows; // or NULL
  int64_t fixed;    // the product of the other extents
  int64_t usual;
} AxisGroup;

#define NO_AXES ((AxisGroup){.fixed = 1, .usual = 1})

void group_add(Pool *pool, AxisGroup *group, Axis axis);
AxisGroup group_of_role(const Kernel *kernel, AxisRole role);
// VECTOR_WIDTH if the last axis is whole vectors, else 1.
int group_width(const AxisGroup *group);
// How many vectors of that width it has.
const Expr *group_vectors(Pool *pool, const AxisGroup *group, int width);
// Replaces each axis by its share of width * vector + lane.
void group_bind(const AxisGroup *group, Substitution *substitution, const Expr *vector, int width,
                int lane);
// Whether some load under `expr` moves to the next element as the group's last axis does.
bool group_is_contiguous_in(Pool *pool, const AxisGroup *group, const Expr *expr);
