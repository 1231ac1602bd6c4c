// Winograd's minimal filtering (Lavin and Gray, 2015). Along one axis, m outputs of a filter g of r
// taps over n = m + r - 1 inputs d take n multiplications instead of m * r:
//   y = A'((G g) * (B' d))         and, for the filter's gradient,   dg = G'((A dy) * (B' d))
// On two axes, the products of all tiles and channels are n^2 matrix products. A volume's third
// axis stays a plain convolution. The transforms are MIX nodes, so the result is an ordinary graph.
#include "ir/graph/labelled.h"
#include "ir/rewrite/rewrite.h"

#include <math.h>

enum { MOST_POINTS = 6, LONGEST_TILE = 4 }; // more would lose too many digits

// The polynomials are evaluated at the first n - 1 of these points, and at infinity.
static const double POINTS[MOST_POINTS - 1] = {0, 1, -1, 2, -2};

typedef struct {
  int points;
  const double *input;  // B': [points][points]
  const double *scales; // of the rows of G
} Scheme;

// clang-format off
static const Scheme SCHEMES[] = {
  {4, (const double[]){1, 0, -1, 0,   0, 1, 1, 0,   0, -1, 1, 0,   0, -1, 0, 1},
      (const double[]){1, 0.5, 0.5, 1}},
  {6, (const double[]){4,  0, -5,  0, 1, 0,
                       0, -4, -4,  1, 1, 0,
                       0,  4, -4, -1, 1, 0,
                       0, -2, -1,  2, 1, 0,
                       0,  2, -1, -2, 1, 0,
                       0,  4,  0, -5, 0, 1},
      (const double[]){1 / 4.0, -1 / 6.0, -1 / 6.0, 1 / 24.0, 1 / 24.0, 1}},
};
// clang-format on

// A product of windows with something else. On each of two axes, label o counts the windows and
// label k the taps. Either the taps are summed (a filtering) or the windows (its gradient).
typedef struct {
  Graph *graph;
  Labelled windows, other;
  LabelList result, o, k;
  LIST(WindowAxes) plain; // windows along further axes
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

static bool add_window_axis(Filtering *f, WindowAxes axes) {
  const Node *windows = f->windows.node;
  int o = (int)f->windows.labels[axes.places], k = (int)f->windows.labels[axes.taps];
  bool sums_windows = is_summed(f, o);
  if (windows->view->stride[axes.places] != 1 || windows->view->stride[axes.taps] != 1 ||
      windows->shape->extents[axes.taps] >= MOST_POINTS || is_summed(f, k) == sums_windows ||
      in_other(f, sums_windows ? k : o) || !in_other(f, sums_windows ? o : k) || f->o.count == 2 ||
      (f->o.count == 1 && sums_windows != f->sums_windows))
    return false;
  f->sums_windows = sums_windows;
  labels_add(&f->o, o);
  labels_add(&f->k, k);
  return true;
}

// From the first element that the windows read along their axis to the last.
static int64_t window_span(const Node *windows, WindowAxes axes) {
  const int64_t *extents = windows->shape->extents, *stride = windows->view->stride;
  return (extents[axes.places] - 1) * stride[axes.places] +
         (extents[axes.taps] - 1) * stride[axes.taps] + 1;
}

// How many times the windows read each of those elements.
static double window_overlap(const Node *windows, WindowAxes axes) {
  return (double)(windows->shape->extents[axes.places] * windows->shape->extents[axes.taps]) /
         (double)window_span(windows, axes);
}

static bool find_filtering(const Einsum *einsum, int side, Filtering *f) {
  f->windows = einsum->operands[side];
  f->other = einsum->operands[1 - side];
  f->result = einsum->result;
  f->o.count = f->k.count = f->plain.count = 0;
  const Node *windows = f->windows.node;
  if (windows->op != OP_VIEW || !isfinite(windows->view->fill)) return false;
  if (windows->shape->rank + 4 > MAX_RANK || f->result.count + 4 > MAX_RANK ||
      f->other.node->shape->rank + 4 > MAX_RANK)
    return false;
  WindowAxes axes;
  for (int along = 0; along < windows->operands[0]->shape->rank; along++)
    if (find_window_axes(windows, along, &axes) && !add_window_axis(f, axes) &&
        window_overlap(windows, axes) > 1)
      PUSH(f->graph->arena, f->plain, axes);
  return f->o.count == 2;
}

// These take which of the two axes is meant.
static int tap_count(const Filtering *f, int which) {
  return (int)labelled_extent(&f->windows, f->k.labels[which]);
}

static int tile_length(const Filtering *f, int which) {
  return f->scheme->points - tap_count(f, which) + 1;
}

static int64_t tile_count(const Filtering *f, int which) {
  return quotient_up(labelled_extent(&f->windows, f->o.labels[which]), tile_length(f, which));
}

// The work of the scheme as a share of the direct product's, with transforms and the traffic of the
// larger filters counted in multiply-adds.
static double relative_cost(const Filtering *f, const Node *node, double direct, double rows) {
  const double element_cost = 10;
  double windows = 1, taps = 1, tiles = 1, points = f->scheme->points * f->scheme->points;
  for (int i = 0; i < 2; i++) {
    if (tile_length(f, i) < 2 || tile_length(f, i) > LONGEST_TILE) return INFINITY;
    windows *= (double)labelled_extent(&f->windows, f->o.labels[i]);
    taps *= tap_count(f, i);
    tiles *= (double)tile_count(f, i);
  }
  const Node *filter = f->sums_windows ? node : f->other.node;
  const Node *output = f->sums_windows ? f->other.node : node;
  double inputs = (double)shape_size(f->windows.node->shape) / windows / taps * points * tiles;
  for (int i = 0; i < f->plain.count; i++)
    inputs /= window_overlap(f->windows.node, f->plain.items[i]);
  double outputs = (double)shape_size(output->shape) / windows * points * tiles;
  double filters = (double)shape_size(filter->shape) / taps * points;
  double filter_cost = (filters * real_bytes(f->target) > (double)f->target->caches.l3 ? 16 : 4) +
                       2 * element_cost / rows;
  return points * tiles / (taps * windows) +
         (element_cost * (inputs + outputs) + filter_cost * filters) / direct;
}

// G and A evaluate a polynomial at the points, and their transposes go back.
typedef enum { MATRIX_G, MATRIX_A } Evaluation;
typedef enum { TO_POINTS, FROM_POINTS } TransformDirection;

// Applies the matrix along the first two axes.
static Labelled evaluate(const Filtering *f, Labelled x, Evaluation kind,
                         TransformDirection direction) {
  int points = f->scheme->points;
  for (int axis = 0; axis < 2; axis++) {
    int powers = kind == MATRIX_G ? tap_count(f, axis) : tile_length(f, axis);
    double matrix[MOST_POINTS * MOST_POINTS];
    for (int i = 0; i < points; i++)
      for (int j = 0; j < powers; j++)
        matrix[direction == TO_POINTS ? i * powers + j : j * points + i] =
            (i + 1 < points ? pow(POINTS[i], j) : j + 1 == powers) *
            (kind == MATRIX_G ? f->scheme->scales[i] : 1);
    x.node = graph_mix(f->graph, x.node, axis, direction == TO_POINTS ? points : powers, matrix, 0);
  }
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

// The windows as overlapping tiles, in which each element along a plain axis appears only once.
static Labelled input_tiles(const Filtering *f) {
  Labelled tiles = f->windows;
  View view = *tiles.node->view;
  Shape shape = *tiles.node->shape;
  for (int i = 0; i < 2; i++) {
    int o = labelled_axis(&tiles, f->o.labels[i]);
    view.stride[o] = tile_length(f, i);
    shape.extents[o] = tile_count(f, i);
    shape.extents[labelled_axis(&tiles, f->k.labels[i])] = f->scheme->points;
  }
  AxisSet dropped = 0;
  for (int i = 0; i < f->plain.count; i++) {
    WindowAxes axes = f->plain.items[i];
    view.stride[axes.places] = 1;
    shape.extents[axes.places] = window_span(tiles.node, axes);
    shape.extents[axes.taps] = 1;
    dropped |= (AxisSet)1 << axes.taps;
  }
  tiles.node = graph_view(f->graph, tiles.node->operands[0], &shape, &view);
  return labelled_without(f->graph, &tiles, dropped);
}

static Labelled transform_input(const Filtering *f) {
  const Node *windows = f->windows.node;
  LabelList order = tile_labels(f);
  Labelled x = input_tiles(f);
  x = labelled_lead_with(f->graph, &x, &order);
  // Transforming a forward value again is quicker than keeping its transform for the gradient.
  int copy = f->sums_windows && windows->origin.phase == PHASE_FORWARD;
  for (int axis = 0; axis < 2; axis++)
    x.node = graph_mix(f->graph, x.node, axis, f->scheme->points, f->scheme->input, copy);
  x = store_tiles(f, &x);
  for (int i = 0; i < f->plain.count; i++) {
    Part parts[2];
    for (int k = 0; k < 2; k++) {
      int axis = k ? f->plain.items[i].taps : f->plain.items[i].places;
      parts[k] = (Part){f->windows.labels[axis], windows->shape->extents[axis],
                        windows->view->stride[axis]};
    }
    x = labelled_split(f->graph, &x, parts[0].label, 0, parts[0], parts[1]);
  }
  return x;
}

// Where the product needs the filter transposed, that is done before the transform enlarges it.
static Labelled transform_filter(const Filtering *f) {
  Labelled filter = f->other;
  int last = (int)f->result.labels[f->result.count - 1];
  if (in_other(f, last) && operand_stride(filter.node, labelled_axis(&filter, last)) != 1)
    filter = labelled_copy_with_last(f->graph, &filter, last);
  filter = evaluate(f, labelled_lead_with(f->graph, &filter, &f->k), MATRIX_G, TO_POINTS);
  filter.node = graph_unary(f->graph, OP_COPY, filter.node);
  return filter;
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
  shape_append(&shape, tile_count(f, 0));
  shape_append(&shape, tile_count(f, 1));
  for (int axis = 3; axis < x->node->shape->rank; axis++) {
    labels_add(&labels, x->labels[axis]);
    shape_append(&shape, x->node->shape->extents[axis]);
  }
  Labelled y = {.node = graph_reshape(f->graph, x->node, &shape)};
  for (int axis = 0; axis < labels.count; axis++) y.labels[axis] = labels.labels[axis];
  return y;
}

static const Node *filter_by_tiles(const Filtering *f, const Shape *shape) {
  Labelled filter = transform_filter(f);
  LabelList leading = f->k;
  labels_add(&leading, f->o.labels[0]);
  Labelled y = multiply(f, &filter, leading);
  y = evaluate(f, part_tiles(f, &y), MATRIX_A, FROM_POINTS);

  LabelList order = {0};
  Shape whole_tiles = *shape;
  for (int axis = 0; axis < f->result.count; axis++) {
    int which = labels_find(&f->o, f->result.labels[axis]);
    labels_add(&order, f->result.labels[axis]);
    if (which == NO_AXIS) continue;
    labels_add(&order, f->k.labels[which]);
    whole_tiles.extents[axis] = tile_length(f, which) * tile_count(f, which);
  }
  y = labelled_lead_with(f->graph, &y, &order);
  View crop = view_identity(shape->rank);
  return graph_view(f->graph, graph_reshape(f->graph, y.node, &whole_tiles), shape, &crop);
}

static const Node *filter_gradient_by_tiles(const Filtering *f) {
  Labelled dy = f->other;
  for (int i = 0; i < 2; i++) {
    int tile = tile_length(f, i);
    Part tiles = {f->o.labels[i], tile_count(f, i), tile};
    dy = labelled_split(f->graph, &dy, f->o.labels[i], 0, tiles, (Part){f->k.labels[i], tile, 1});
  }
  LabelList order = tile_labels(f);
  dy = labelled_lead_with(f->graph, &dy, &order);
  dy = evaluate(f, dy, MATRIX_A, TO_POINTS);
  dy = store_tiles(f, &dy);
  Labelled dg = multiply(f, &dy, f->k);
  if (f->over_batch) dg.node = graph_batch_sum(f->graph, dg.node);
  dg = evaluate(f, dg, MATRIX_G, FROM_POINTS);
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
  double least = 0.8;
  if (target_takes_pairs(f.target) && node_is_narrowed_product(contraction))
    least = target_has_matrix_unit(f.target) ? 0.2 : 0.45;
  const Scheme *best = NULL;
  for (f.scheme = SCHEMES; f.scheme < SCHEMES + COUNT_OF(SCHEMES); f.scheme++) {
    double cost = relative_cost(&f, node, einsum_multiplies(&einsum), rows);
    if (cost >= least) continue;
    least = cost;
    best = f.scheme;
  }
  f.scheme = best;
  if (!f.scheme) return node;
  return f.sums_windows ? filter_gradient_by_tiles(&f) : filter_by_tiles(&f, node->shape);
}
