// Views, folds, joins, reductions, indexing, and values that examples share.
#include "tests/backend/cases/cases.h"
#include "tests/backend/cases/notation.h"

static void views(Sample *s) {
  static const struct {
    const char *name;
    Shape source, shape;
    View view;
  } VIEWS[] = {
      {"transpose", {2, {13, 17}}, {2, {17, 13}}, {{1, 0}, {1, 1}, {0}, 0}},
      {"rotate_axes", {3, {3, 8, 5}}, {3, {8, 5, 3}}, {{1, 2, 0}, {1, 1, 1}, {0}, 0}},
      {"flip", {2, {3, 19}}, {2, {3, 19}}, {{0, 1}, {-1, -1}, {2, 18}, 0}},
      {"crop", {2, {7, 20}}, {2, {3, 9}}, {{0, 1}, {1, 1}, {2, 5}, 0}},
      {"every_third", {1, {50}}, {1, {16}}, {{0}, {3}, {2}, 0}},
      {"every_other_back", {2, {9, 8}}, {2, {6, 8}}, {{0, 1}, {-2, 1}, {9, 0}, 2}},
      {"pad", {2, {4, 11}}, {2, {7, 23}}, {{0, 1}, {1, 1}, {-1, -9}, 0.5}},
      {"pad_unit", {2, {1, 5}}, {2, {3, 5}}, {{0, 1}, {1, 1}, {-1, 0}, -1}},
      {"column", {2, {9, 4}}, {1, {9}}, {{0}, {1}, {0, 3}, 0}},
      {"cell", {2, {3, 4}}, {0, {0}}, {{0}, {0}, {2, 1}, 0}},
      {"repeat", {2, {3, 5}}, {4, {3, 2, 5, 9}}, {{0, NO_AXIS, 1, NO_AXIS}, {1, 0, 1, 0}, {0}, 0}},
      {"toeplitz", {1, {9}}, {2, {7, 10}}, {{0, 0}, {1, -1}, {4}, 0}},
      {"sparse_windows", {2, {23, 3}}, {3, {5, 3, 3}}, {{0, 0, 1}, {6, 4, 1}, {-3, 0}, 0}},
  };
  for (int i = 0; i < COUNT_OF(VIEWS); i++) {
    sample_begin(s, VIEWS[i].name);
    const Node *x = multiply(s, input(s, &VIEWS[i].source), weight(s, &VIEWS[i].source));
    sample_train(s, graph_view(s->graph, x, &VIEWS[i].shape, &VIEWS[i].view), SMOOTH);
  }
  sample_begin(s, "fold");
  View spaced = {.source_axis = {0, 0, 1}, .stride = {2, 1, 1}, .offset = {-1}};
  sample_train(s, graph_fold(s->graph, input(s, SHAPE(6, 3, 9)), SHAPE(11, 9), &spaced), SMOOTH);
}

static void joins(Sample *s) {
  for (int axis = 0; axis < 3; axis++) {
    sample_begin(s, arena_format(s->arena, "concat_%d", axis));
    Shape shapes[] = {*SHAPE(2, 3, 9), *SHAPE(2, 3, 9), *SHAPE(2, 3, 9)};
    shapes[1].extents[axis] = 1;
    shapes[2].extents[axis] = 5;
    const Node *x = input(s, &shapes[0]);
    const Node *parts[] = {squash(s, x), weight(s, &shapes[1]),
                           graph_constant(s->graph, TYPE_F32, &shapes[2], 2), x};
    sample_train(s, squash(s, graph_concat(s->graph, parts, COUNT_OF(parts), axis)), SMOOTH);
  }
  sample_begin(s, "slices");
  const Node *x = input(s, SHAPE(3, 30));
  const Node *y = real(s, 1);
  const int64_t starts[] = {16, 0, 7, 9, 23};
  for (int i = 0; i < COUNT_OF(starts); i++)
    y = multiply(s, y, graph_slice(s->graph, x, 1, starts[i], 7, 1, 0));
  sample_train(s, y, SMOOTH);

  sample_begin(s, "regroup");
  x = graph_transpose(s->graph, input(s, SHAPE(6, 10)), (int[]){1, 0});
  x = graph_transpose(s->graph, graph_reshape(s->graph, x, SHAPE(4, 15)), (int[]){1, 0});
  sample_train(s, flat(s, squash(s, x)), SMOOTH);

  for (int axis = 0; axis < 2; axis++) {
    sample_begin(s, "mix");
    const double matrix[] = {1, 0, -1, 0.5, 2, 0, 0, 0, 0, -3, 1, 1};
    sample_train(s, graph_mix(s->graph, input(s, SHAPE(3, 3, 11)), axis, 4, matrix, 0), SMOOTH);
  }
}

void cases_moves(Sample *s) {
  views(s);
  joins(s);
}

void cases_reductions(Sample *s) {
  for (AxisSet axes = 1; axes < 8; axes++) {
    sample_begin(s, arena_format(s->arena, "over_%u", axes));
    const Node *x = input(s, SHAPE(3, 5, 11));
    const Node *largest = graph_reduce(s->graph, x, axes % 2 ? REDUCE_MAX : REDUCE_FIRST_MAX, axes);
    sample_train(s, add(s, graph_reduce(s->graph, squash(s, x), REDUCE_SUM, axes), largest),
                 SMOOTH);
    x = sample_column(s, TYPE_F32, SHAPE(2, 3, 19), WHOLE(-3, -1));
    sample_output(s, graph_reduce(s->graph, x, REDUCE_ARGMAX, axes), EXACTLY);
    sample_train(s, graph_reduce(s->graph, x, axes % 2 ? REDUCE_FIRST_MAX : REDUCE_MAX, axes),
                 KINKED);
  }
  sample_begin(s, "whole");
  const Node *x = sample_column(s, TYPE_I32, SHAPE(9, 13), WHOLE(-900, -1));
  for (int kind = REDUCE_SUM; kind <= REDUCE_ARGMAX; kind++) {
    sample_output(s, graph_reduce(s->graph, x, (Reduction)kind, 1 + (AxisSet)kind % 2), EXACTLY);
  }
  static const double UNUSUAL[] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY, -INFINITY,
                                   -INFINITY, 1,         INFINITY,  NAN};
  sample_begin(s, "unusual");
  x = sample_column(s, TYPE_F32, SHAPE(9, 3),
                    (Values){.listed = UNUSUAL, .listed_count = COUNT_OF(UNUSUAL)});
  for (AxisSet axes = 1; axes <= 2; axes++)
    sample_output(s, graph_reduce(s->graph, x, REDUCE_MAX, axes), EXACTLY);
  x = sample_column(s, TYPE_F32, SHAPE(9, 3),
                    (Values){.listed = UNUSUAL, .listed_count = COUNT_OF(UNUSUAL) - 1});
  for (AxisSet axes = 1; axes <= 2; axes++)
    sample_output(s, graph_reduce(s->graph, x, REDUCE_ARGMAX, axes), EXACTLY);

  sample_begin(s, "long_sum");
  sample_train(s,
               sum_all(s, multiply(s, sample_column(s, TYPE_F32, SHAPE(10007), BETWEEN(0, 1)),
                                   sample_weight(s, SCALAR, BETWEEN(1, 2)))),
               SMOOTH);
  sample_begin(s, "softmax");
  sample_train(s, softmax(s, input(s, SHAPE(10))), SMOOTH);
  sample_train(s, softmax(s, input(s, SHAPE(7, 37))), SMOOTH);
  sample_begin(s, "standardize");
  x = input(s, SHAPE(5, 24));
  x = subtract(s, x, scale(s, along_last(s, x, REDUCE_SUM), 1.0 / 24));
  const Node *length = unary(s, OP_SQRT, along_last(s, multiply(s, x, x), REDUCE_SUM));
  sample_train(s, multiply(s, binary(s, OP_DIVIDE, x, length), weight(s, SHAPE(24))), SMOOTH);
}

void cases_pooling(Sample *s) {
  static const struct {
    Shape image;
    Window window;
  } POOLS[] = {
      {{3, {8, 8, 16}}, {.size = {2, 2}, .stride = 2}},
      {{3, {7, 9, 5}}, {.size = {2, 2}, .stride = 2}},
      {{3, {7, 6, 9}}, {.size = {3, 3}, .stride = 2, .same = true}},
      {{3, {4, 5, 1}}, {.size = {2, 3}}},
      {{3, {2, 1, 3}}, {.size = {5, 5}, .same = true}},
      {{2, {17, 3}}, {.size = {2}, .stride = 3}},
      {{4, {4, 3, 5, 2}}, {.size = {2, 2, 2}, .stride = 2, .same = true}},
  };
  for (int i = 0; i < COUNT_OF(POOLS); i++) {
    sample_begin(s, arena_format(s->arena, "pool_%d", i));
    const Node *x = sample_column(s, TYPE_F32, &POOLS[i].image, WHOLE(-3, 0));
    sample_train(s, pool(s, x, &POOLS[i].window, i == 3 ? REDUCE_MAX : REDUCE_FIRST_MAX), KINKED);
    sample_train(
        s,
        pool(s, input(s, x->shape), &POOLS[i].window, i % 3 == 1 ? REDUCE_FIRST_MAX : REDUCE_SUM),
        SMOOTH);
  }
}

static const Node *indices(Sample *s, const Shape *shape, int extent) {
  return sample_column(s, TYPE_I32, shape, WHOLE(-1, extent)); // some are clamped
}

void cases_indexing(Sample *s) {
  Graph *graph = s->graph;
  sample_begin(s, "table");
  sample_train(s, graph_gather(graph, weight(s, SHAPE(11, 19)), indices(s, SHAPE(6), 11), 0),
               SMOOTH);
  sample_begin(s, "label");
  const Node *chance =
      graph_gather(graph, softmax(s, input(s, SHAPE(10))), indices(s, SCALAR, 10), 0);
  sample_train(s, unary(s, OP_LOG, chance), SMOOTH);
  for (int axis = 0; axis < 3; axis++) {
    sample_begin(s, arena_format(s->arena, "gather_%d", axis));
    sample_train(s, graph_gather(graph, input(s, SHAPE(4, 4, 9)), indices(s, SHAPE(2, 5), 4), axis),
                 SMOOTH);
    sample_train(s, graph_gather(graph, weight(s, SHAPE(4, 4, 9)), indices(s, SHAPE(3), 4), axis),
                 SMOOTH);
  }
  sample_begin(s, "transposed_indices");
  const Node *picked = graph_gather(graph, input(s, SHAPE(30)), indices(s, SHAPE(16, 16), 30), 0);
  sample_output(s, graph_transpose(graph, picked, (int[]){1, 0}), EXACTLY);
  sample_begin(s, "fixed_indices");
  const Node *fixed = graph_literal(graph, TYPE_I32, SHAPE(5), (double[]){3, 0, 3, 9, 1});
  sample_train(s,
               add(s, graph_gather(graph, input(s, SHAPE(2, 5)), fixed, 1),
                   graph_gather(graph, weight(s, SHAPE(7)), fixed, 0)),
               SMOOTH);
  sample_begin(s, "scatter");
  sample_train(s, graph_scatter(graph, input(s, SHAPE(3, 13, 2)), indices(s, SHAPE(13), 5), 1, 5),
               SMOOTH);
  sample_begin(s, "histogram");
  const Node *counts = graph_scatter(graph, graph_constant(graph, TYPE_I32, SHAPE(20), 1),
                                     indices(s, SHAPE(20), 6), 0, 6);
  sample_output(s, graph_batch_sum(graph, to_real(s, counts)), EXACTLY);
  sample_output(s, graph_gather(graph, counts, graph_reduce(graph, counts, REDUCE_ARGMAX, 1), 0),
                EXACTLY);
  const Node *bytes = sample_column(s, TYPE_U8, SHAPE(6, 3), WHOLE(0, 255));
  sample_output(s, graph_gather(graph, bytes, counts, 0), EXACTLY);
}

static void assignments(Sample *s) {
  sample_begin(s, "exchange");
  const Node *a = sample_state(s, SHAPE(37, 37), AROUND_ZERO);
  const Node *b = sample_state(s, a->shape, AROUND_ZERO);
  const Node *c = sample_state(s, a->shape, AROUND_ZERO);
  const Node *d = sample_state(s, a->shape, AROUND_ZERO);
  sample_assign(s, a, b);
  sample_assign(s, b, a);
  sample_assign(s, c, add(s, graph_transpose(s->graph, c, (int[]){1, 0}), a));
  sample_assign(s, d, scale(s, einsum(s, "ab,bc->ac", d, d), 0.25));
  sample_begin(s, "shift");
  const Node *queue = sample_state(s, SHAPE(100), AROUND_ZERO);
  const Node *twin = sample_state(s, SHAPE(100), AROUND_ZERO);
  const Node *next = add(s, graph_slice(s->graph, queue, 0, -1, 100, 1, 3),
                         graph_reduce(s->graph, queue, REDUCE_MAX, 1));
  sample_assign(s, queue, next);
  sample_assign(s, twin, next);
  sample_begin(s, "plain");
  const Node *same = sample_state(s, SHAPE(3), AROUND_ZERO);
  sample_assign(s, same, same);
  sample_assign(s, sample_state(s, SCALAR, AROUND_ZERO), real(s, 4));
  const Node *total = sample_state(s, SCALAR, AROUND_ZERO);
  const Node *step = to_real(s, graph_setting(s->graph, SETTING_STEP));
  sample_assign(s, total,
                add(s, total, graph_batch_sum(s->graph, multiply(s, step, input(s, SCALAR)))));
}

void cases_sharing(Sample *s) {
  sample_begin(s, "batch_statistics");
  const Node *x = affine(s, input(s, SHAPE(3, 7)), 9);
  const Node *mean = batch_mean(s, scale(s, graph_reduce(s->graph, x, REDUCE_SUM, 1), 1.0 / 3));
  const Node *moving = sample_state(s, mean->shape, AROUND_ZERO);
  sample_assign(s, moving, add(s, scale(s, moving, 0.9), scale(s, mean, 0.1)));
  x = subtract(s, x, mean);
  const Node *variance = batch_mean(s, graph_reduce(s->graph, multiply(s, x, x), REDUCE_SUM, 1));
  x = binary(s, OP_DIVIDE, multiply(s, x, weight(s, SHAPE(9))),
             unary(s, OP_SQRT, add(s, variance, real(s, 0.1))));
  sample_train(s, affine(s, squash(s, x), 2), SMOOTH);

  sample_begin(s, "shared_term"); // each example adds the same to the weight's gradient
  x = add(s, sum_all(s, add(s, input(s, SHAPE(4, 3)), weight(s, SHAPE(3)))), weight(s, SCALAR));
  sample_train(s, batch_mean(s, x), SMOOTH);
  sample_begin(s, "no_examples");
  sample_train(s, squash(s, affine(s, weight(s, SHAPE(5, 6)), 7)), SMOOTH);
  sample_begin(s, "only_padding"); // a rewrite finds that the output is the same in every row
  x = graph_slice(s->graph, input(s, SHAPE(3)), 0, 0, 5, 1, 2);
  sample_output(s, graph_slice(s->graph, unary(s, OP_STOP_GRADIENT, x), 0, 3, 2, 1, 0), EXACTLY);
  sample_begin(s, "used_twice");
  const Node *w = kernel(s, SHAPE(9, 9), 9);
  x = squash(s, einsum(s, "a,ab->b", input(s, SHAPE(9)), w));
  sample_train(s, add(s, einsum(s, "b,ab->a", x, w), sum_all(s, multiply(s, w, w))), SMOOTH);
  assignments(s);
}
