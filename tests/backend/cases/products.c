// Contractions and both their gradients, over awkward sizes and over those with fast paths.
#include "tests/backend/cases/cases.h"
#include "tests/backend/cases/notation.h"

#include <string.h>

void cases_dense(Sample *s) {
  static const int64_t SIZES[][2] = {{1, 1},   {1, 7},   {7, 1},   {2, 3},    {13, 17},
                                     {16, 16}, {31, 70}, {70, 33}, {128, 10}, {257, 48}};
  for (int i = 0; i < COUNT_OF(SIZES); i++) {
    sample_begin(s, arena_format(s->arena, "dense_%d", i));
    const Node *y = affine(s, input(s, SHAPE(SIZES[i][0])), SIZES[i][1]);
    sample_train(s, i % 2 ? squash(s, y) : y, SMOOTH);
  }
  sample_begin(s, "each_position");
  sample_train(s, affine(s, squash(s, affine(s, input(s, SHAPE(3, 5, 6)), 19)), 4), SMOOTH);
}

// Multiples of 1/16, so that sums of products are exact and no rounding decides a kink.
static Values coarse(double limit, double zeros) {
  return (Values){.low = -limit, .high = limit, .step = 0x1p-4, .zeros = zeros};
}

// Keeps such sums away from 0.
static const Node *odd_bias(Sample *s, int64_t units) {
  return sample_weight(s, SHAPE(units),
                       (Values){.low = 0x1p-9 - 0.5, .high = 0x1p-9, .step = 0x1p-4});
}

void cases_sparse_dense(Sample *s) {
  sample_begin(s, "pixels");
  const Node *x =
      sample_column(s, TYPE_U8, SHAPE(28, 28), (Values){.high = 255, .step = 1, .zeros = 0.8});
  x = flat(s, binary(s, OP_DIVIDE, to_real(s, x), real(s, 255)));
  sample_train(s, affine(s, squash(s, affine(s, x, 128)), 10), SMOOTH);

  sample_begin(s, "rectified");
  x = sample_column(s, TYPE_F32, SHAPE(301), coarse(1, 0.9));
  x = einsum(s, "a,ab->b", x, sample_weight(s, SHAPE(301, 75), coarse(0.25, 0)));
  sample_train(s, affine(s, rectify(s, add(s, x, odd_bias(s, 75))), 40), SMOOTH);

  sample_begin(s, "nearly_empty");
  x = to_real(
      s, sample_column(s, TYPE_U8, SHAPE(257), (Values){.high = 3, .step = 1, .zeros = 0.995}));
  sample_train(s, affine(s, x, 67), SMOOTH);
}

static const Node *labelled(Sample *s, const char *labels, bool batched) {
  static const int64_t EXTENTS[] = {5, 19, 9, 3, 1, 32}; // of a, b, c...
  Shape shape = {0};
  for (; *labels >= 'a'; labels++) shape_append(&shape, EXTENTS[*labels - 'a']);
  return batched ? input(s, &shape) : weight(s, &shape);
}

void cases_products(Sample *s) {
  static const struct {
    const char *formula;
    bool batched[2];
  } PRODUCTS[] = {
      {"b,b->", {true, true}},         {"b,c->bc", {true, true}},
      {"b,c->cb", {true, false}},      {"ab,b->a", {true, false}},
      {"ab,b->a", {false, true}},      {"ab,bc->ac", {true, true}},
      {"ba,cb->ca", {true, true}},     {"ab,cb->ac", {true, false}},
      {"fb,bc->fc", {false, true}},    {"ab,bf->af", {false, false}},
      {"dab,dbc->dac", {true, false}}, {"adb,cdb->dac", {true, true}},
      {"abd,dcb->ca", {true, false}},  {"ab,ab->b", {true, false}},
      {"aeb,ecd->ac", {true, true}},
  };
  for (int i = 0; i < COUNT_OF(PRODUCTS); i++) {
    const char *formula = PRODUCTS[i].formula;
    sample_begin(s, arena_format(s->arena, "product_%d", i));
    const Node *a = labelled(s, formula, PRODUCTS[i].batched[0]);
    const Node *b = labelled(s, strchr(formula, ',') + 1, PRODUCTS[i].batched[1]);
    sample_train(s, einsum(s, formula, a, b), SMOOTH);
  }
  sample_begin(s, "attention");
  const Node *x = input(s, SHAPE(7, 12));
  const Node *heads[3];
  for (int i = 0; i < 3; i++) heads[i] = graph_reshape(s->graph, affine(s, x, 12), SHAPE(7, 2, 6));
  const Node *scores = softmax(s, einsum(s, "qhd,khd->hqk", heads[0], heads[1]));
  sample_train(s, einsum(s, "hqk,khd->qhd", scores, heads[2]), SMOOTH);
  sample_begin(s, "with_itself");
  x = input(s, SHAPE(11, 6));
  sample_train(s, einsum(s, "ab,cb->ac", x, x), SMOOTH);
}

typedef struct {
  Shape image;
  int64_t filters;
  Window window;
  int64_t groups;
} Convolution;

static const Node *filters_for(Sample *s, const Convolution *c) {
  Shape shape = {0};
  for (int axis = 0; axis + 1 < c->image.rank; axis++) shape_append(&shape, c->window.size[axis]);
  shape_append(&shape, c->image.extents[shape.rank] / c->groups);
  int64_t terms = shape_size(&shape);
  shape_append(&shape, c->filters);
  return kernel(s, &shape, terms);
}

static void convolutions(Sample *s, const Convolution *table, int count) {
  for (int i = 0; i < count; i++) {
    const Convolution *c = &table[i];
    sample_begin(s, arena_format(s->arena, "convolution_%d", i));
    const Node *x = input(s, &c->image);
    const Node *y = convolve(s, x, filters_for(s, c), &c->window);
    sample_train(s, i % 2 ? y : squash(s, add(s, y, weight(s, SHAPE(c->filters)))), SMOOTH);
  }
}

void cases_convolutions_1d_3d(Sample *s) {
  static const Convolution TABLE[] = {
      {{2, {31, 1}}, 1, {.size = {5}}, 1},
      {{2, {29, 7}}, 19, {.size = {3}, .same = true}, 1},
      {{2, {23, 3}}, 8, {.size = {4}, .stride = 3, .same = true}, 1},
      {{2, {17, 5}}, 2, {.size = {3}, .dilation = 4, .same = true}, 1},
      {{2, {2, 3}}, 5, {.size = {7}, .same = true}, 1},
      {{2, {19, 2}}, 3, {.size = {3}, .stride = 2, .dilation = 2}, 1},
      {{4, {4, 5, 3, 2}}, 9, {.size = {3, 3, 3}, .same = true}, 1},
      {{4, {5, 4, 7, 3}}, 4, {.size = {2, 1, 3}, .stride = 2}, 1},
  };
  convolutions(s, TABLE, COUNT_OF(TABLE));
}

void cases_convolutions_2d(Sample *s) {
  static const Convolution TABLE[] = {
      {{3, {11, 13, 1}}, 6, {.size = {5, 5}}, 1},
      {{3, {9, 10, 3}}, 32, {.size = {3, 3}, .same = true}, 1},
      {{3, {7, 5, 17}}, 1, {.size = {3, 2}, .same = true}, 1},
      {{3, {5, 6, 70}}, 23, {.size = {1, 1}}, 1},
      {{3, {8, 7, 9}}, 16, {.size = {1, 1}, .stride = 2}, 1},
      {{3, {11, 8, 5}}, 70, {.size = {3, 3}, .stride = 2, .same = true}, 1},
      {{3, {13, 13, 3}}, 11, {.size = {7, 7}, .stride = 2, .same = true}, 1},
      {{3, {9, 11, 4}}, 7, {.size = {2, 2}, .stride = 3}, 1},
      {{3, {8, 8, 2}}, 9, {.size = {4, 4}, .stride = 4}, 1},
      {{3, {9, 8, 6}}, 5, {.size = {3, 3}, .dilation = 2, .same = true}, 1},
      {{3, {1, 2, 3}}, 4, {.size = {5, 5}, .same = true}, 1},
      {{3, {3, 3, 8}}, 8, {.size = {3, 3}}, 1},
  };
  convolutions(s, TABLE, COUNT_OF(TABLE));
}

void cases_grouped_convolutions(Sample *s) {
  static const Convolution TABLE[] = {
      {{3, {6, 7, 6}}, 10, {.size = {3, 3}, .same = true}, 2},
      {{3, {7, 6, 19}}, 19, {.size = {3, 3}, .same = true}, 19},
      {{3, {9, 9, 16}}, 16, {.size = {3, 3}, .stride = 2}, 16},
      {{3, {5, 5, 3}}, 6, {.size = {2, 3}}, 3},
      {{2, {13, 32}}, 64, {.size = {3}, .stride = 2, .same = true}, 4},
  };
  convolutions(s, TABLE, COUNT_OF(TABLE));

  for (int64_t size = 2; size <= 3; size++) {
    sample_begin(s, "transposed");
    const Node *patches =
        einsum(s, "xyc,ijfc->xyijf", input(s, SHAPE(4, 5, 7)), weight(s, SHAPE(size, size, 9, 7)));
    View spaced = {.source_axis = {0, 1, 0, 1, 2}, .stride = {2, 2, 1, 1, 1}};
    sample_train(s, squash(s, graph_fold(s->graph, patches, SHAPE(8, 10, 9), &spaced)), SMOOTH);
  }
  const Window window = {.size = {3, 3}, .same = true};
  sample_begin(s, "own_filters");
  const Node *x = input(s, SHAPE(5, 6, 3));
  sample_train(s, convolve(s, x, input(s, SHAPE(3, 3, 3, 4)), &window), SMOOTH);
  sample_begin(s, "two_branches");
  x = input(s, SHAPE(5, 6, 8));
  const Node *left = convolve(s, x, kernel(s, SHAPE(3, 3, 8, 8), 72), &window);
  const Node *right = convolve(s, x, kernel(s, SHAPE(3, 3, 8, 8), 72), &window);
  sample_train(s, add(s, x, multiply(s, left, right)), SMOOTH);
}

void cases_wide_convolutions(Sample *s) {
  static const Convolution TABLE[] = {
      {{3, {30, 30, 32}}, 32, {.size = {3, 3}}, 1},
      {{3, {13, 13, 64}}, 64, {.size = {3, 3}}, 1},
      {{3, {15, 14, 37}}, 50, {.size = {3, 3}, .same = true}, 1},
      {{3, {8, 9, 32}}, 48, {.size = {5, 5}, .same = true}, 1},
      {{4, {8, 7, 5, 16}}, 24, {.size = {3, 3, 3}, .same = true}, 1},
  };
  convolutions(s, TABLE, COUNT_OF(TABLE));
  sample_begin(s, "only_summed");
  const Node *x = sample_state(s, SHAPE(4, 40, 40, 3), BETWEEN(0, 1));
  View view = {.source_axis = {0, 1, 2, 1, 2, 3}, .stride = {1, 1, 1, 1, 1, 1}};
  x = graph_view(s->graph, x, SHAPE(4, 34, 34, 7, 7, 3), &view);
  const Node *filters = sample_state(s, SHAPE(7, 7, 3, 32), BETWEEN(0, 1));
  sample_output(s, sum_all(s, einsum(s, "nxyijc,ijcf->nxyf", x, filters)), ROUNDED);
}

void cases_network(Sample *s) {
  const Window same = {.size = {3, 3}, .same = true};
  const Window valid = {.size = {3, 3}};
  const Window halves = {.size = {2, 2}, .stride = 2};
  sample_begin(s, "network");
  const Node *x = sample_column(s, TYPE_F32, SHAPE(26, 26, 3), coarse(1, 0));
  x = convolve(s, x, sample_weight(s, SHAPE(3, 3, 3, 32), coarse(0.25, 0)), &same);
  x = pool(s, rectify(s, add(s, x, odd_bias(s, 32))), &halves, REDUCE_FIRST_MAX);
  x = squash(s, convolve(s, x, kernel(s, SHAPE(3, 3, 32, 48), 288), &same));
  x = squash(
      s, add(s, convolve(s, x, kernel(s, SHAPE(3, 3, 48, 32), 432), &valid), weight(s, SHAPE(32))));
  x = flat(s, scale(s, pool(s, x, &halves, REDUCE_SUM), 0.25));
  const Node *chance = graph_random(s->graph, graph_iota(s->graph, x->shape), 3, true);
  x = graph_select(s->graph, binary(s, OP_LESS, chance, real(s, 0.75)), x, real(s, 0));
  x = softmax(s, affine(s, squash(s, affine(s, x, 64)), 10));
  const Node *label = sample_column(s, TYPE_I32, SCALAR, WHOLE(0, 9));
  sample_train(s, unary(s, OP_LOG, graph_gather(s->graph, x, label, 0)), KINKED);
}
