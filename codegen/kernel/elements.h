// The expression for one element of a graph value, inside the kernel of one step.
#pragma once

#include "codegen/kernel/kernel.h"

typedef struct {
  const Expr *at[MAX_RANK];
  const Expr *flat;  // the row-major position, if it is known without the divisions in `at`
  const Expr *guard; // where it fails the element may lie outside the value, and must not be read
} Element;

typedef struct {
  Pool *pool;
  Kernel *kernel;
  const Step *step;
  const Expr *row;
  Table done;
} KernelBuilder;

Scalar scalar_of(Type type);
Element element_anywhere(Pool *pool); // with no guard, and its axes still to be set

const Expr *lower_element(KernelBuilder *builder, const Node *node, const Element *element);
// The LOAD of an element of a buffer. `copy` counts rows or partial accumulators.
const Expr *load_element(KernelBuilder *builder, const Buffer *buffer, const Element *element,
                         const Expr *copy);
const Expr *loop_position(const KernelBuilder *builder, const Loop *loop);
// An i32 from the data as an index below `extent`.
const Expr *clamped_index(Pool *pool, const Expr *index, int64_t extent);

// The element of a FOLD's operand that adds to this element of the fold, or 0. Where several do,
// `add_reduced` is asked for a reduced axis to run through them.
const Expr *lower_fold(KernelBuilder *builder, const Node *fold, const Element *element,
                       const Expr *(*add_reduced)(KernelBuilder *, int64_t extent));

// lower.c: adds an axis to the kernel and returns its variable, or returns 0 if its extent is 1.
const Expr *add_axis(KernelBuilder *builder, AxisRole role, const char *name, const Expr *extent,
                     int64_t usual);
// mix.c: row i of the matrix times the values, with the sums that rows have in common shared.
const Expr *mix_row(Pool *pool, const double *matrix, int rows, int columns, int row,
                    const Expr *const *values);
// random.c: random_uniform() of ir/graph/random.h.
const Expr *random_expr(Pool *pool, uint32_t site, const Expr *row, const Expr *counter);
// axes.c: splits axes to remove divisions, joins those that are contiguous, and sorts them.
void tidy_axes(Kernel *kernel);
