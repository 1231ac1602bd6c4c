// Short ways to write graphs in tests.
#pragma once

#include "tests/backend/cases/sample.h"

#include <math.h>

static inline const Node *input(Sample *s, const Shape *shape) {
  return sample_column(s, TYPE_F32, shape, AROUND_ZERO);
}

static inline const Node *weight(Sample *s, const Shape *shape) {
  return sample_weight(s, shape, AROUND_ZERO);
}

// Small enough that a sum of `terms` products stays near 1.
static inline const Node *kernel(Sample *s, const Shape *shape, int64_t terms) {
  double limit = 2 / sqrt((double)terms);
  return sample_weight(s, shape, BETWEEN(-limit, limit));
}

static inline const Node *real(Sample *s, double number) {
  return graph_scalar(s->graph, TYPE_F32, number);
}

static inline const Node *whole(Sample *s, double number) {
  return graph_scalar(s->graph, TYPE_I32, number);
}

static inline const Node *unary(Sample *s, Op op, const Node *x) {
  return graph_unary(s->graph, op, x);
}

static inline const Node *binary(Sample *s, Op op, const Node *a, const Node *b) {
  return graph_binary(s->graph, op, a, b);
}

static inline const Node *add(Sample *s, const Node *a, const Node *b) {
  return binary(s, OP_ADD, a, b);
}

static inline const Node *subtract(Sample *s, const Node *a, const Node *b) {
  return binary(s, OP_SUBTRACT, a, b);
}

static inline const Node *multiply(Sample *s, const Node *a, const Node *b) {
  return binary(s, OP_MULTIPLY, a, b);
}

static inline const Node *scale(Sample *s, const Node *x, double factor) {
  return multiply(s, x, real(s, factor));
}

static inline const Node *squash(Sample *s, const Node *x) {
  return unary(s, OP_TANH, x);
}

static inline const Node *rectify(Sample *s, const Node *x) {
  return binary(s, OP_MAXIMUM, real(s, 0), x);
}

static inline const Node *to_real(Sample *s, const Node *x) {
  return graph_cast(s->graph, x, TYPE_F32);
}

static inline const Node *sum_all(Sample *s, const Node *x) {
  return graph_reduce(s->graph, x, REDUCE_SUM, (1U << x->shape->rank) - 1);
}

static inline const Node *flat(Sample *s, const Node *x) {
  return graph_reshape(s->graph, x, SHAPE(shape_size(x->shape)));
}

static inline const Node *batch_mean(Sample *s, const Node *x) {
  const Node *rows = to_real(s, graph_setting(s->graph, SETTING_BATCH_ROWS));
  return binary(s, OP_DIVIDE, graph_batch_sum(s->graph, x), rows);
}

// `formula` is like "ab,bc->ac", in small letters.
const Node *einsum(Sample *s, const char *formula, const Node *a, const Node *b);
// x times a new kernel along its last axis, plus a new bias.
const Node *affine(Sample *s, const Node *x, int64_t units);
// The reduction of the last axis, which stays with extent 1.
const Node *along_last(Sample *s, const Node *x, Reduction kind);
const Node *softmax(Sample *s, const Node *x);

// A stride or dilation of 0 means 1.
typedef struct {
  int64_t size[3]; // by spatial axis; 0 after the last
  int64_t stride, dilation;
  bool same; // pad so that there is a window at every stride
} Window;

// x[positions..., channels] as [windows..., elements of a window..., groups, channels of a group].
const Node *windows(Sample *s, const Node *x, const Window *window, int64_t groups, double fill);
// The kernel is [elements of a window..., channels of a group, filters].
const Node *convolve(Sample *s, const Node *x, const Node *filters, const Window *window);
const Node *pool(Sample *s, const Node *x, const Window *window, Reduction kind);
