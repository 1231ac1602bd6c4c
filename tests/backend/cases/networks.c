// Random networks of a few layers, large enough for tiles, panels, micro-batches and Winograd. They
// have no kinks but in pooling of raw inputs, since among so many elements rounding would decide
// one.
#include "tests/backend/cases/cases.h"
#include "tests/backend/cases/notation.h"

enum { MOST_PRODUCTS = 1500000 }; // in one layer, for one example

static int64_t some_width(Sample *s) {
  static const int64_t WIDTHS[] = {1,  2,  3,  5,  8,  10, 13, 16, 16, 17, 24,
                                   31, 32, 32, 33, 40, 48, 64, 64, 65, 96, 128};
  return WIDTHS[sample_below(s, COUNT_OF(WIDTHS))];
}

static int64_t channels_of(const Node *x) {
  return x->shape->extents[x->shape->rank - 1];
}

// A width for which each of `terms` products is done once for each unit.
static int64_t affordable_width(Sample *s, int64_t terms, int64_t wanted) {
  while (wanted > 1 && terms * wanted > MOST_PRODUCTS)
    wanted = wanted / 2 + (sample_below(s, 2) && wanted > 2);
  return wanted;
}

static Window some_window(Sample *s, const Node *x) {
  bool usual = sample_below(s, 2);
  Window window = {.stride = usual ? 1 : 1 + sample_below(s, 3),
                   .dilation = usual ? 1 : 1 + sample_below(s, 4) / 3,
                   .same = sample_below(s, 2)};
  for (int axis = 0; axis + 1 < x->shape->rank; axis++) {
    window.size[axis] = usual ? 3 : 1 + sample_below(s, x->shape->rank == 4 ? 3 : 5);
    window.same |= (window.size[axis] - 1) * window.dilation >= x->shape->extents[axis];
  }
  return window;
}

static const Node *layer_convolution(Sample *s, const Node *x) {
  Window window = some_window(s, x);
  int64_t channels = channels_of(x);
  int64_t groups = sample_below(s, 6) ? 1 : channels % 2 || sample_below(s, 2) ? channels : 2;
  Shape shape = {0};
  while (shape.rank + 1 < x->shape->rank) shape_append(&shape, window.size[shape.rank]);
  int64_t products = shape_size(x->shape) * shape_size(&shape);
  shape_append(&shape, channels / groups);
  int64_t terms = shape_size(&shape);
  int64_t filters =
      groups > 2 ? 1 + sample_below(s, 2) : affordable_width(s, products, some_width(s));
  shape_append(&shape, groups * filters);
  const Node *y = convolve(s, x, kernel(s, &shape, terms), &window);
  return sample_below(s, 2) ? squash(s, add(s, y, weight(s, SHAPE(channels_of(y))))) : y;
}

static const Node *layer_transposed(Sample *s, const Node *x) {
  const int64_t *extents = x->shape->extents;
  if (x->shape->rank != 3 || extents[0] * extents[1] > 200) return x;
  int64_t size = 1 + sample_below(s, 4);
  int64_t stride = 1 + sample_below(s, 3);
  int64_t filters = affordable_width(s, shape_size(x->shape) * size * size, some_width(s));
  const Node *filter = kernel(s, SHAPE(size, size, filters, extents[2]), size * extents[2]);
  int64_t cut = -sample_below(s, size);
  View spaced = {
      .source_axis = {0, 1, 0, 1, 2}, .stride = {stride, stride, 1, 1, 1}, .offset = {cut, cut}};
  return graph_fold(s->graph, einsum(s, "xyc,ijfc->xyijf", x, filter),
                    SHAPE(stride * extents[0], stride * extents[1], filters), &spaced);
}

static const Node *layer_average(Sample *s, const Node *x) {
  Window window = some_window(s, x);
  return scale(s, pool(s, x, &window, REDUCE_SUM), 0.25);
}

static const Node *layer_dense(Sample *s, const Node *x) {
  if (sample_below(s, 3) == 0) x = flat(s, x);
  int64_t wanted = some_width(s) * (x->shape->rank == 1 ? 1 + sample_below(s, 4) : 1);
  return squash(s, affine(s, x, affordable_width(s, 8 * shape_size(x->shape), wanted)));
}

static const Node *layer_normalization(Sample *s, const Node *x) {
  int64_t positions = shape_size(x->shape) / channels_of(x);
  const Node *squares = multiply(s, x, x);
  if (sample_below(s, 2)) {
    squares = scale(s, along_last(s, squares, REDUCE_SUM), 1 / (double)channels_of(x));
  } else {
    squares = graph_reduce(s->graph, squares, REDUCE_SUM, (1U << (x->shape->rank - 1)) - 1);
    squares = scale(s, batch_mean(s, squares), 1 / (double)positions);
  }
  x = binary(s, OP_DIVIDE, x, unary(s, OP_SQRT, add(s, squares, real(s, 0.5))));
  return multiply(s, x, weight(s, SHAPE(channels_of(x))));
}

static const Node *layer_branches(Sample *s, const Node *x) {
  bool adds = sample_below(s, 2) && shape_size(x->shape) * channels_of(x) <= MOST_PRODUCTS;
  int64_t units = adds ? channels_of(x) : affordable_width(s, shape_size(x->shape), some_width(s));
  const Node *parts[] = {x, squash(s, affine(s, x, units))};
  return adds ? add(s, parts[0], parts[1]) : graph_concat(s->graph, parts, 2, x->shape->rank - 1);
}

static const Node *layer_attention(Sample *s, const Node *x) {
  int64_t positions = shape_size(x->shape) / channels_of(x);
  if (positions > 70 || channels_of(x) > 200) return x;
  x = graph_reshape(s->graph, x, SHAPE(positions, channels_of(x)));
  Shape split = {3, {positions, 1 + sample_below(s, 4), 1 + sample_below(s, 16)}};
  Shape joined = {2, {positions, shape_span(&split, 1, 3)}};
  const Node *heads[3];
  for (int i = 0; i < 3; i++)
    heads[i] = graph_reshape(s->graph, affine(s, x, joined.extents[1]), &split);
  const Node *scores = softmax(s, scale(s, einsum(s, "qhd,khd->hqk", heads[0], heads[1]), 0.2));
  return graph_reshape(s->graph, einsum(s, "hqk,khd->qhd", scores, heads[2]), &joined);
}

static const Node *layer_recurrence(Sample *s, const Node *x) {
  Graph *graph = s->graph;
  int64_t trip_count = x->shape->extents[0];
  if (trip_count > 20) return x;
  int64_t units = affordable_width(s, 8 * shape_size(x->shape), some_width(s));
  x = graph_reshape(graph, x, SHAPE(trip_count, shape_size(x->shape) / trip_count));
  const Loop *loop = graph_loop(graph, NULL, trip_count, sample_below(s, 2));
  const Node *state = graph_scan_carry(graph, loop, 0, TYPE_F32, SHAPE(units), true);
  const Node *z = graph_gather(graph, affine(s, x, 2 * units), graph_scan_index(graph, loop), 0);
  z = squash(s, add(s, z, affine(s, state, 2 * units)));
  const Node *next = multiply(s, graph_slice(graph, z, 0, 0, units, 1, 0),
                              graph_slice(graph, z, 0, units, units, 1, 0));
  const Node *first = graph_constant(graph, TYPE_F32, state->shape, 0);
  const Node *scan = graph_scan(graph, loop, 1, &state, &first, &next);
  return sample_below(s, 2) ? graph_scan_stack(graph, scan, next)
                            : graph_scan_final(graph, scan, 0);
}

static const Node *some_input(Sample *s) {
  static const int64_t LONGEST[] = {1, 70, 22, 22, 22, 7};
  static const int RANKS[] = {0, 1, 2, 2, 2, 3};
  int kind = sample_below(s, COUNT_OF(RANKS));
  Shape shape = {0};
  while (shape.rank < RANKS[kind]) shape_append(&shape, 1 + sample_below(s, LONGEST[kind]));
  int64_t channels = some_width(s) * (kind ? 1 : 1 + sample_below(s, 7));
  if (sample_below(s, 8) == 0)
    return graph_gather(s->graph, weight(s, SHAPE(50, channels)),
                        sample_column(s, TYPE_I32, &shape, WHOLE(0, 49)), 0);
  shape_append(&shape, channels);
  if (sample_below(s, 3) == 0) {
    Values pixels = {.high = 255, .step = 1, .zeros = 0.7};
    return scale(s, to_real(s, sample_column(s, TYPE_U8, &shape, pixels)), 0x1p-7);
  }
  const Node *x = input(s, &shape);
  Window window = some_window(s, x);
  return kind && sample_below(s, 5) == 0 ? pool(s, x, &window, REDUCE_FIRST_MAX) : x;
}

Sample *random_network(int seed) {
  // The first few need no positions.
  enum { FOR_VECTORS = 4 };
  static const Node *(*const LAYERS[])(Sample *, const Node *) = {
      layer_dense,       layer_dense,       layer_normalization, layer_branches,
      layer_convolution, layer_convolution, layer_convolution,   layer_convolution,
      layer_transposed,  layer_average,     layer_attention,     layer_recurrence};
  static const int64_t USUAL_ROWS[] = {1, 8, 32, 64, 128, 1024};
  Sample *s = sample_create((uint64_t)seed << 32);
  sample_begin(s, arena_format(s->arena, "network_%d", seed));
  s->module.usual_rows = USUAL_ROWS[sample_below(s, COUNT_OF(USUAL_ROWS))];
  const Node *x = some_input(s);
  for (int left = 1 + sample_below(s, 3); left > 0; left--)
    x = LAYERS[sample_below(s, x->shape->rank > 1 ? COUNT_OF(LAYERS) : FOR_VECTORS)](s, x);
  sample_train(s, x, SMOOTH);
  return s;
}
