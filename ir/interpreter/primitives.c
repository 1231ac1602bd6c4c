#include "ir/interpreter/primitives.h"

#include "ir/support/invariant.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Wider than a double, so that a long sum can judge one in f64.
typedef long double Total;

static Total add(Type type, Total a, double b) {
  return type == TYPE_F32 ? a + b : op_evaluate(OP_ADD, type, (double[]){(double)a, b});
}

static void clear(const Node *node, double *y) {
  memset(y, 0, (size_t)shape_size(node->shape) * sizeof *y);
}

static void elementwise(const Node *node, const double *const *x, double *y) {
  for (int64_t element = 0, size = shape_size(node->shape); element < size; element++) {
    double operands[3] = {0};
    for (int i = 0; i < node->operand_count; i++) operands[i] = x[i][element];
    y[element] = op_evaluate(node->op, node->type, operands);
  }
}

static void view(const Node *node, const double *x, double *y) {
  for (int64_t element = 0, size = shape_size(node->shape); element < size; element++) {
    int64_t from = view_source_element(node->view, node->shape, node->operands[0]->shape, element);
    y[element] = from < 0 ? node->view->fill : x[from];
  }
}

static void fold(const Node *node, const double *x, double *y) {
  const Shape *shape = node->operands[0]->shape;
  clear(node, y);
  for (int64_t element = 0, size = shape_size(shape); element < size; element++) {
    int64_t to = view_source_element(node->view, shape, node->shape, element);
    if (to >= 0) y[to] = (double)add(node->type, y[to], x[element]);
  }
}

static void concat(const Node *node, const double *const *x, double *y) {
  for (int64_t outer = 0; outer < shape_span(node->shape, 0, node->axis); outer++) {
    for (int i = 0; i < node->operand_count; i++) {
      int64_t run = shape_span(node->operands[i]->shape, node->axis, node->shape->rank);
      memcpy(y, x[i] + outer * run, (size_t)run * sizeof *y);
      y += run;
    }
  }
}

static void mix(const Node *node, const double *x, double *y) {
  int axis = node->mix.axis;
  int64_t rows = node->shape->extents[axis];
  int64_t columns = node->operands[0]->shape->extents[axis];
  int64_t inner = shape_span(node->shape, axis + 1, node->shape->rank);
  clear(node, y);
  for (int64_t element = 0, size = shape_size(node->shape); element < size; element++) {
    int64_t outer = element / inner / rows;
    const double *weights = &node->mix.matrix[element / inner % rows * columns];
    for (int64_t j = 0; j < columns; j++) {
      if (weights[j] != 0)
        y[element] += weights[j] * x[(outer * columns + j) * inner + element % inner];
    }
  }
}

// Walks some axes in row-major order, and keeps its position in two tensors that have them.
typedef struct {
  Shape shape;
  int64_t strides[MAX_RANK][2], index[MAX_RANK];
  int64_t at[2];
} Odometer;

static void cursor_add_axis(Odometer *cursor, int64_t extent, int64_t first, int64_t second) {
  shape_append(&cursor->shape, extent);
  cursor->strides[cursor->shape.rank - 1][0] = first;
  cursor->strides[cursor->shape.rank - 1][1] = second;
}

// False after the last element, when the cursor is back at the first.
static inline bool cursor_advance(Odometer *cursor) {
  for (int axis = cursor->shape.rank - 1; axis >= 0; axis--) {
    bool wraps = cursor->index[axis] + 1 == cursor->shape.extents[axis];
    int64_t move = wraps ? -cursor->index[axis] : 1;
    cursor->index[axis] += move;
    cursor->at[0] += move * cursor->strides[axis][0];
    cursor->at[1] += move * cursor->strides[axis][1];
    if (!wraps) return true;
  }
  return false;
}

static double reduce_elements(const Node *node, const double *x, Odometer *reduced) {
  Total result = *x;
  int64_t first_largest = 0;
  for (int64_t place = 1; cursor_advance(reduced); place++) {
    double value = x[reduced->at[0]];
    if (node->reduce.kind == REDUCE_SUM) {
      result = add(node->type, result, value);
    } else if (value > result || (isnan(value) && !isnan(result))) {
      result = value;
      first_largest = place;
    }
  }
  return node->reduce.kind == REDUCE_ARGMAX ? (double)first_largest : (double)result;
}

static void reduce(const Node *node, const double *x, double *y) {
  const Shape *shape = node->operands[0]->shape;
  Odometer kept = {0};
  Odometer reduced = {0};
  for (int axis = 0; axis < shape->rank; axis++) {
    cursor_add_axis(axis_in(node->reduce.axes, axis) ? &reduced : &kept, shape->extents[axis],
                    shape_span(shape, axis + 1, shape->rank), 0);
  }
  do {
    *y++ = reduce_elements(node, x + kept.at[0], &reduced);
  } while (cursor_advance(&kept));
}

// The sum over the cursor's axes. Its last, with the given extent and strides, is split off.
static double sum_products(const double *a, const double *b, Odometer *summed, int64_t extent,
                           const int64_t strides[2]) {
  double sum = 0;
  do {
    const double *from_a = a + summed->at[0];
    const double *from_b = b + summed->at[1];
    for (int64_t i = 0; i < extent; i++) sum += from_a[i * strides[0]] * from_b[i * strides[1]];
  } while (cursor_advance(summed));
  return sum;
}

static void contract(const Node *node, const double *const *x, double *y) {
  int64_t extents[MAX_LABELS] = {0};
  int64_t strides[MAX_LABELS][2] = {0};
  for (int side = 0; side < 2; side++) {
    const Shape *shape = node->operands[side]->shape;
    for (int axis = 0; axis < shape->rank; axis++) {
      extents[node->labels->operand[side][axis]] = shape->extents[axis];
      strides[node->labels->operand[side][axis]][side] = shape_span(shape, axis + 1, shape->rank);
    }
  }
  Odometer kept = {0};
  for (int axis = 0; axis < node->shape->rank; axis++) {
    const int64_t *stride = strides[node->labels->result[axis]];
    cursor_add_axis(&kept, node->shape->extents[axis], stride[0], stride[1]);
    extents[node->labels->result[axis]] = 0;
  }
  Odometer summed = {0};
  for (int label = 0; label < MAX_LABELS; label++) {
    if (extents[label])
      cursor_add_axis(&summed, extents[label], strides[label][0], strides[label][1]);
  }
  if (summed.shape.rank == 0) cursor_add_axis(&summed, 1, 0, 0);
  int last = --summed.shape.rank;
  do {
    *y++ = sum_products(x[0] + kept.at[0], x[1] + kept.at[1], &summed, summed.shape.extents[last],
                        summed.strides[last]);
  } while (cursor_advance(&kept));
}

// The element of the table, of the given shape, that an element of the picked values stands for.
static int64_t picked_element(const Node *node, const Shape *table, const double *indices,
                              int64_t element) {
  int64_t extent = table->extents[node->axis];
  int64_t inner = shape_span(table, node->axis + 1, table->rank);
  int64_t count = shape_size(node->operands[1]->shape);
  int64_t index = (int64_t)fmax(0, fmin(indices[element / inner % count], (double)(extent - 1)));
  return (element / inner / count * extent + index) * inner + element % inner;
}

static void gather(const Node *node, const double *const *x, double *y) {
  for (int64_t element = 0, size = shape_size(node->shape); element < size; element++) {
    y[element] = x[0][picked_element(node, node->operands[0]->shape, x[1], element)];
  }
}

static void scatter(const Node *node, const double *const *x, double *y) {
  Total *totals = calloc((size_t)shape_size(node->shape), sizeof *totals);
  INVARIANT(totals);
  for (int64_t element = 0, size = shape_size(node->operands[0]->shape); element < size;
       element++) {
    Total *to = &totals[picked_element(node, node->shape, x[1], element)];
    *to = add(node->type, *to, x[0][element]);
  }
  for (int64_t i = 0, size = shape_size(node->shape); i < size; i++) y[i] = (double)totals[i];
  free(totals);
}

void compute_primitive(const Node *node, const double *const *x, double *y) {
  switch (node->op) {
    CASE_ELEMENTWISE elementwise(node, x, y);
    break;
  case OP_RESHAPE: memcpy(y, x[0], (size_t)shape_size(node->shape) * sizeof *y); break;
  case OP_VIEW: view(node, x[0], y); break;
  case OP_FOLD: fold(node, x[0], y); break;
  case OP_CONCAT: concat(node, x, y); break;
  case OP_MIX: mix(node, x[0], y); break;
  case OP_REDUCE: reduce(node, x[0], y); break;
  case OP_CONTRACT: contract(node, x, y); break;
  case OP_GATHER: gather(node, x, y); break;
  case OP_SCATTER: scatter(node, x, y); break;
  case OP_BATCH_SUM:
  case OP_SCAN:
  case OP_SCAN_FINAL:
  case OP_SCAN_STACK: LEAF_OPS(OP_CASE) UNREACHABLE();
  }
}
