// Each test of a suite declared WITH_SAMPLE builds its graphs in a fresh sample, `s`.
#pragma once

#include "ir/interpreter/interpreter.h"
#include "tests/backend/cases/notation.h"

#include <criterion/criterion.h>

#define WITH_SAMPLE .init = open_sample, .fini = close_sample

static Sample *s;
static const double *known_values[32];

static inline void open_sample(void) {
  s = sample_create(1);
}

static inline void close_sample(void) {
  sample_destroy(s);
}

// A variable with these values, which builders cannot fold.
static inline const Node *known(const Shape *shape, const double *values) {
  const Node *node = weight(s, shape);
  cr_assert_lt(node->index, COUNT_OF(known_values));
  known_values[node->index] =
      arena_copy(s->arena, values, (size_t)shape_size(shape) * sizeof *values);
  return node;
}

static inline void assert_elements(int line, const Node *node, const double *expected, int count) {
  cr_assert_eq(shape_size(node->shape), count, "line %d", line);
  double *elements = NULL;
  interpret(s->arena, s->graph, &(LeafValues){.variables = known_values}, &node, 1, &elements);
  for (int i = 0; i < count; i++) {
    cr_assert(elements[i] == expected[i] || (isnan(elements[i]) && isnan(expected[i])),
              "line %d: element %d is %g, not %g", line, i, elements[i], expected[i]);
  }
}

#define ASSERT_ELEMENTS(node, ...)                                                                 \
  assert_elements(__LINE__, node, (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))
