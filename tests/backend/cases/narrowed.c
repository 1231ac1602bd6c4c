// Products in bf16. What they narrow is the same number in f32 and in the interpreter's doubles,
// so both round it the same way, and the usual tolerances hold.
#include "ir/rewrite/rewrite.h"
#include "tests/backend/cases/cases.h"
#include "tests/backend/cases/notation.h"

#include <float.h>

// Training leaves these as they are. They have 13 bits, of which narrowing keeps 8.
static const Node *fixed_weight(Sample *s, const Shape *shape) {
  return sample_weight(s, shape, (Values){.low = -1, .high = 1, .step = 0x1p-13});
}

static void add_rounding(Sample *s) {
  static const double HARD[] = {0x1.01p0, 0x1.03p0, -0x1.010002p0, 0x1.00fffep0, 0x1.ffp7, 0,
                                FLT_MAX,  FLT_MIN,  INFINITY,      -INFINITY,    NAN};
  sample_begin(s, "rounding");
  Values values = {.listed = HARD, .listed_count = COUNT_OF(HARD)};
  sample_output(s, unary(s, OP_NARROW, sample_column(s, TYPE_F32, SHAPE(37), values)), EXACTLY);
  sample_output(s, unary(s, OP_NARROW, sample_column(s, TYPE_F32, SCALAR, values)), EXACTLY);
}

static void add_matmuls(Sample *s) {
  static const struct {
    const char *formula;
    Shape a, b;
    bool both_batched;
  } PRODUCTS[] = {
      {"k,kn->n", {1, {96}}, {2, {96, 80}}, false},
      {"k,kn->n", {1, {67}}, {2, {67, 71}}, false},
      {"k,nk->n", {1, {300}}, {2, {18, 300}}, false},
      {"mk,khd->mhd", {2, {7, 20}}, {3, {20, 2, 17}}, false},
      {"mhd,nhd->hmn", {3, {18, 2, 16}}, {3, {17, 2, 16}}, true},
  };
  for (int i = 0; i < COUNT_OF(PRODUCTS); i++) {
    sample_begin(s, arena_format(s->arena, "matmul_%d", i));
    const Node *a = input(s, &PRODUCTS[i].a);
    const Node *b = (PRODUCTS[i].both_batched ? input : fixed_weight)(s, &PRODUCTS[i].b);
    sample_train(s, einsum(s, PRODUCTS[i].formula, a, b), SMOOTH);
  }
}

static void add_convolutions(Sample *s) {
  static const struct {
    Shape image, filters;
    Window window;
  } LAYERS[] = {
      {{3, {6, 7, 16}}, {4, {3, 3, 16, 18}}, {{3, 3}, .same = true}},
      {{3, {15, 15, 6}}, {4, {3, 3, 6, 16}}, {{3, 3}, .stride = 2}},
      {{2, {20, 7}}, {3, {3, 7, 17}}, {{3}, .dilation = 2}},
      {{3, {6, 6, 3}}, {4, {3, 3, 3, 16}}, {{3, 3}, .stride = 1}},
  };
  for (int i = 0; i < COUNT_OF(LAYERS); i++) {
    sample_begin(s, arena_format(s->arena, "convolution_%d", i));
    const Node *image = input(s, &LAYERS[i].image);
    sample_train(s, convolve(s, image, fixed_weight(s, &LAYERS[i].filters), &LAYERS[i].window),
                 SMOOTH);
  }
}

// The first layer's sums are exact, and its kernel narrows them for the second and its gradient.
static void add_hidden_layer(Sample *s) {
  sample_begin(s, "hidden_layer");
  Values coarse = {.low = -2, .high = 2, .step = 0x1p-5};
  const Node *x = sample_column(s, TYPE_F32, SHAPE(4, 32), coarse);
  x = rectify(s, einsum(s, "mk,kn->mn", x, sample_state(s, SHAPE(32, 42), coarse)));
  x = unary(s, OP_STOP_GRADIENT, flat(s, x));
  sample_train(s, einsum(s, "k,kn->n", x, fixed_weight(s, SHAPE(168, 34))), SMOOTH);
}

Sample *narrowed_sample(void) {
  Sample *s = sample_create(1);
  add_rounding(s);
  add_matmuls(s);
  add_convolutions(s);
  add_hidden_layer(s);
  narrow_module(&s->module, precision_of(PRECISION_BF16));
  return s;
}
