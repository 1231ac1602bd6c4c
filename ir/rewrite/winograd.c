// Winograd's minimal filtering (Lavin and Gray, 2015). Along one axis, m outputs of a 3-tap filter
// g over m + 2 inputs d take m + 2 multiplications instead of 3m:
//   y = A'((G g) * (B' d))         and, for the filter's gradient,   dg = G'((A dy) * (B' d))
// On two axes, the products of all tiles and channels are (m + 2)^2 matrix products. The
// transforms are MIX nodes, so what comes out is an ordinary graph.
#include "ir/graph/labelled.h"
#include "ir/rewrite/rewrite.h"

#include <math.h>

enum { TAPS = 3, MOST_POINTS = 6 };

typedef struct {
  int tile;
  const double *input;  // B': [points][points]
  const double *filter; // G: [points][TAPS]
  const double *output; // A': [tile][points]
} Scheme;

// clang-format off
static const Scheme schemes[] = {
  {2, // at the points 0, 1, -1 and infinity
   (const double[]){1, 0, -1, 0,   0, 1, 1, 0,   0, -1, 1, 0,   0, -1, 0, 1},
   (const double[]){1, 0, 0,   0.5, 0.5, 0.5,   0.5, -0.5, 0.5,   0, 0, 1},
   (const double[]){1, 1, 1, 0,   0, 1, -1, 1}},
  {4, // at 0, 1, -1, 2, -2 and infinity
   (const double[]){4,  0, -5,  0, 1, 0,
                    0, -4, -4,  1, 1, 0,
                    0,  4, -4, -1, 1, 0,
                    0, -2, -1,  2, 1, 0,
                    0,  2, -1, -2, 1, 0,
                    0,  4,  0, -5, 0, 1},
   (const double[]){ 1 / 4.0,   0,         0,
                    -1 / 6.0,  -1 / 6.0,  -1 / 6.0,
                    -1 / 6.0,   1 / 6.0,  -1 / 6.0,
                     1 / 24.0,  1 / 12.0,  1 / 6.0,
                     1 / 24.0, -1 / 12.0,  1 / 6.0,
                     0,         0,         1},
   (const double[]){1, 1,  1, 1,  1, 0,
                    0, 1, -1, 2, -2, 0,
                    0, 1,  1, 4,  4, 0,
                    0, 1, -1, 8, -8, 1}},
};
// clang-format on

// A product of windows with something else. On each of two axes, label o counts the windows and
// label k the taps. Either the taps are summed (a filtering) or the windows (its gradient).
typedef struct {
  Graph *graph;
  Labelled windows, other;
  LabelList result, o, k;
  bool sums_windows;
  bool over_batch; // a BATCH_SUM follows
  const Scheme *scheme;
  const Target *target;
} Filtering;

static bool is_summed(const Filtering *f, int label) {
  return labels_find(&f->result, label) == NO_AXIS;
}

static bool in_other(const Filtering *f, int label) {
  return labelled_axis(&f->other, label) != NO_AXIS;
}

static void add_window_axis(Filtering *f, int o_axis, int k_axis) {
  const Node *windows = f->windows.node;
  const View *view = windows->view;
  int o = (int)f->windows.labels[o_axis];
  int k = (int)f->windows.labels[k_axis];
  if (o_axis == k_axis || view->source_axis[o_axis] != view->source_axis[k_axis] ||
      view->stride[o_axis] != 1 || view->stride[k_axis] != 1 ||
      windows->shape->extents[k_axis] != TAPS || windows->shape->extents[o_axis] <= TAPS)
    return;
  bool sums_windows = is_summed(f, o);
  if (is_summed(f, k) == sums_windows || in_other(f, sums_windows ? k : o)) return;
  if (f->o.count == 2 || (f->o.count == 1 && sums_windows != f->sums_windows)) return;
  if (labels_find(&f->o, o) != NO_AXIS || labels_find(&f->k, k) != NO_AXIS) return;
  f->sums_windows = sums_windows;
  labels_add(&f->o, o);
  labels_add(&f->k, k);
}

static bool find_filtering(const Einsum *einsum, int side, Filtering *f) {
  f->windows = einsum->operands[side];
  f->other = einsum->operands[1 - side];
  f->result = einsum->result;
  f->o.count = f->k.count = 0;
  const Node *windows = f->windows.node;
  if (windows->op != OP_VIEW || !isfinite(windows->view->fill)) return false;
  if (windows->shape->rank + 4 > MAX_RANK || f->result.count + 4 > MAX_RANK ||
      f->other.node->shape->rank + 4 > MAX_RANK)
    return false;
  for (int o = 0; o < windows->shape->rank; o++)
    for (int k = 0; k < windows->shape->rank; k++) add_window_axis(f, o, k);
  return f->o.count == 2;
}

static int64_t tile_count(const Filtering *f, const Scheme *scheme, int which) {
  return (labelled_extent(&f->windows, f->o.labels[which]) + scheme->tile - 1) / scheme->tile;
}

// The work of a scheme as a share of the direct product's, with transforms and the traffic of the
// larger filters counted in multiply-adds.
static double relative_cost(const Filtering *f, const Scheme *scheme, const Node *node,
                            double direct, double rows) {
  const double element_cost = 10;
  double windows = (double)labelled_extent(&f->windows, f->o.labels[0]) *
                   (double)labelled_extent(&f->windows, f->o.labels[1]);
  double points = (scheme->tile + 2) * (scheme->tile + 2);
  double tiles = (double)tile_count(f, scheme, 0) * (double)tile_count(f, scheme, 1);
  double taps = TAPS * TAPS;
  const Node *filter = f->sums_windows ? node : f->other.node;
  const Node *output = f->sums_windows ? f->other.node : node;
  double inputs = (double)shape_size(f->windows.node->shape) / windows / taps * points * tiles;
  double outputs = (double)shape_size(output->shape) / windows * points * tiles;
  double filters = (double)shape_size(filter->shape) / taps * points;
  double filter_cost = (filters * real_bytes(f->target) > (double)f->target->caches.l3 ? 16 : 4) +
                       2 * element_cost / rows;
  return points * tiles / (taps * windows) +
         (element_cost * (inputs + outputs) + filter_cost * filters) / direct;
}

// Applies the [rows][columns] matrix, or its transpose, along the first two axes.
static Labelled transform(const Filtering *f, Labelled x, const double *matrix, int rows,
                          int columns, bool transposed) {
  double flipped[MOST_POINTS * MOST_POINTS];
  for (int i = 0; i < rows * columns; i++) flipped[i % columns * rows + i / columns] = matrix[i];
  // The gradient transforms its input again: that is quicker than keeping it from the forward pass.
  for (int axis = 0; axis < 2; axis++)
    x.node = graph_mix(f->graph, x.node, axis, transposed ? columns : rows,
                       transposed ? flipped : matrix, f->sums_windows);
  return x;
}

// [k0, k1, o0, o1, ...], where k counts the points of a tile and o the tiles.
static LabelList tile_labels(const Filtering *f) {
  LabelList labels = f->k;
  labels_add(&labels, f->o.labels[0]);
  labels_add(&labels, f->o.labels[1]);
  return labels;
}

// The two tile axes become one, so that the products have long rows.
static Labelled store_tiles(const Filtering *f, const Labelled *x) {
  Labelled merged = labelled_merge(f->graph, x, f->o.labels[0]);
  merged.node = graph_unary(f->graph, OP_COPY, merged.node);
  return merged;
}

static Labelled transform_input(const Filtering *f) {
  int points = f->scheme->tile + 2;
  Labelled tiles = f->windows;
  View view = *tiles.node->view;
  Shape shape = *tiles.node->shape;
  for (int i = 0; i < 2; i++) {
    int o = labelled_axis(&tiles, f->o.labels[i]);
    view.stride[o] = f->scheme->tile;
    shape.extents[o] = tile_count(f, f->scheme, i);
    shape.extents[labelled_axis(&tiles, f->k.labels[i])] = points;
  }
  tiles.node = graph_view(f->graph, tiles.node->operands[0], &shape, &view);
  LabelList order = tile_labels(f);
  tiles = labelled_lead_with(f->graph, &tiles, &order);
  tiles = transform(f, tiles, f->scheme->input, points, points, false);
  return store_tiles(f, &tiles);
}

static Labelled multiply(const Filtering *f, const Labelled *other, LabelList leading) {
  for (int i = 0; i < f->result.count; i++) {
    int label = (int)f->result.labels[i];
    if (labels_find(&f->o, label) == NO_AXIS && labels_find(&f->k, label) == NO_AXIS)
      labels_add(&leading, label);
  }
  Labelled input = transform_input(f);
  return einsum_build(f->graph, &input, other, &leading);
}

// Undoes store_tiles() by a reshape.
static Labelled part_tiles(const Filtering *f, const Labelled *x) {
  LabelList labels = tile_labels(f);
  Shape shape = {.rank = 2, .extents = {x->node->shape->extents[0], x->node->shape->extents[1]}};
  shape_append(&shape, tile_count(f, f->scheme, 0));
  shape_append(&shape, tile_count(f, f->scheme, 1));
  for (int axis = 3; axis < x->node->shape->rank; axis++) {
    labels_add(&labels, x->labels[axis]);
    shape_append(&shape, x->node->shape->extents[axis]);
  }
  Labelled y = {.node = graph_reshape(f->graph, x->node, &shape)};
  for (int axis = 0; axis < labels.count; axis++) y.labels[axis] = labels.labels[axis];
  return y;
}

static const Node *filter_by_tiles(const Filtering *f, const Shape *shape) {
  int tile = f->scheme->tile;
  Labelled filter = labelled_lead_with(f->graph, &f->other, &f->k);
  filter = transform(f, filter, f->scheme->filter, tile + 2, TAPS, false);
  filter.node = graph_unary(f->graph, OP_COPY, filter.node);
  LabelList leading = f->k;
  labels_add(&leading, f->o.labels[0]);
  Labelled y = multiply(f, &filter, leading);
  y = transform(f, part_tiles(f, &y), f->scheme->output, tile, tile + 2, false);

  LabelList order = {0};
  Shape whole_tiles = *shape;
  for (int axis = 0; axis < f->result.count; axis++) {
    int which = labels_find(&f->o, f->result.labels[axis]);
    labels_add(&order, f->result.labels[axis]);
    if (which == NO_AXIS) continue;
    labels_add(&order, f->k.labels[which]);
    whole_tiles.extents[axis] = tile * tile_count(f, f->scheme, which);
  }
  y = labelled_lead_with(f->graph, &y, &order);
  View crop = view_identity(shape->rank);
  return graph_view(f->graph, graph_reshape(f->graph, y.node, &whole_tiles), shape, &crop);
}

static const Node *filter_gradient_by_tiles(const Filtering *f) {
  int tile = f->scheme->tile;
  Labelled dy = f->other;
  for (int i = 0; i < 2; i++) {
    Part tiles = {f->o.labels[i], tile_count(f, f->scheme, i), tile};
    dy = labelled_split(f->graph, &dy, f->o.labels[i], 0, tiles, (Part){f->k.labels[i], tile, 1});
  }
  LabelList order = tile_labels(f);
  dy = labelled_lead_with(f->graph, &dy, &order);
  dy = transform(f, dy, f->scheme->output, tile, tile + 2, true);
  dy = store_tiles(f, &dy);
  Labelled dg = multiply(f, &dy, f->k);
  if (f->over_batch) dg.node = graph_batch_sum(f->graph, dg.node);
  dg = transform(f, dg, f->scheme->filter, tile + 2, TAPS, true);
  return labelled_lead_with(f->graph, &dg, &f->result).node;
}

const Node *rewrite_winograd(Graph *graph, const Node *old, const Node *node, void *context) {
  (void)old;
  const Rewriting *rewriting = context;
  Filtering f = {
      .graph = graph, .target = rewriting->target, .over_batch = node->op == OP_BATCH_SUM};
  const Node *contraction = f.over_batch ? node->operands[0] : node;
  if (contraction->op != OP_CONTRACT) return node;
  Einsum einsum = einsum_of(contraction);
  if (!find_filtering(&einsum, 0, &f) && !find_filtering(&einsum, 1, &f)) return node;
  // A filter's gradient is taken up at its BATCH_SUM, so that the last transform comes after it.
  if (f.sums_windows ? node->batched : f.over_batch) return node;

  double rows = contraction->batched ? (double)rewriting->usual_rows : 1;
  // Transformed operands are no longer narrow, so they lose the dot-product instruction.
  double best = target_takes_pairs(f.target) && node_is_narrowed_product(contraction) ? 0.45 : 0.8;
  for (int i = 0; i < COUNT_OF(schemes); i++) {
    double cost = relative_cost(&f, &schemes[i], node, einsum_multiplies(&einsum), rows);
    if (cost >= best) continue;
    best = cost;
    f.scheme = &schemes[i];
  }
  if (!f.scheme) return node;
  return f.sums_windows ? filter_gradient_by_tiles(&f) : filter_by_tiles(&f, node->shape);
}
