// Random graphs. Each step makes a new value, near 1 in size, from some of the earlier ones.
#include "tests/backend/cases/cases.h"
#include "tests/backend/cases/notation.h"

#include <stdlib.h>

enum { MAX_ELEMENTS = 1500, MAX_AXES = 4, RECENT = 4 };

typedef struct {
  Sample *s;
  NodeList values, *states;
  const Loop *loop; // being built, or NULL
} Maker;

static int below(Maker *m, int64_t limit) {
  return sample_below(m->s, limit);
}

static int64_t some_extent(Maker *m) {
  static const int64_t EXTENTS[] = {1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 24, 33};
  return EXTENTS[below(m, COUNT_OF(EXTENTS))];
}

// Appends the extent, or a smaller one if the shape would grow too large.
static void grow(Shape *shape, int64_t extent) {
  shape_append(shape, shape_size(shape) * extent > MAX_ELEMENTS ? 1 : extent);
}

static Shape some_shape(Maker *m, int rank) {
  Shape shape = {0};
  while (shape.rank < rank) grow(&shape, some_extent(m));
  return shape;
}

static const Node *some_value(Maker *m) {
  int count = m->values.count;
  return m->values.items[count - 1 - below(m, below(m, 3) && count > RECENT ? RECENT : count)];
}

static const Node *some_leaf(Maker *m, const Shape *shape) {
  return below(m, 3) ? weight(m->s, shape) : input(m->s, shape);
}

// Another value, brought to this shape by following its axes where they are long enough.
static const Node *fitted(Maker *m, const Shape *shape) {
  const Node *x = some_value(m);
  if (shape_size(x->shape) == shape_size(shape)) return graph_reshape(m->s->graph, x, shape);
  if (below(m, 3) == 0) return some_leaf(m, shape);
  View view = {0};
  AxisSet taken = 0;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    view.source_axis[axis] = NO_AXIS;
    for (int from = x->shape->rank - 1; from >= 0 && !view.stride[axis]; from--) {
      if (axis_in(taken, from) || x->shape->extents[from] < shape->extents[axis]) continue;
      view.source_axis[axis] = from;
      view.stride[axis] = 1;
      taken |= 1U << from;
    }
  }
  return graph_view(m->s->graph, x, shape, &view);
}

// Scales a sum of many terms back to about 1, even if they all agree.
static const Node *tamed(Maker *m, const Node *sum, int64_t terms) {
  return scale(m->s, sum, pow((double)terms, -0.75));
}

static const Node *step_function(Maker *m, const Node *x) {
  static const Op BOUNDED[] = {OP_TANH, OP_SIN, OP_COS, OP_ERF, OP_NEGATE, OP_COPY, OP_LOGISTIC};
  Sample *s = m->s;
  switch (below(m, 6)) {
  case 0: return unary(s, OP_EXP, scale(s, squash(s, x), 0.5));
  case 1: return unary(s, below(m, 2) ? OP_LOG : OP_SQRT, add(s, multiply(s, x, x), real(s, 0.5)));
  case 2: return rectify(s, add(s, x, real(s, 0.137)));
  default: return unary(s, BOUNDED[below(m, COUNT_OF(BOUNDED))], x);
  }
}

static const Node *step_pair(Maker *m, const Node *x) {
  Sample *s = m->s;
  const Node *y = fitted(m, x->shape);
  switch (below(m, 7)) {
  case 0: return binary(s, OP_DIVIDE, x, add(s, multiply(s, y, y), real(s, 1)));
  case 1: return binary(s, below(m, 2) ? OP_MAXIMUM : OP_MINIMUM, x, add(s, y, real(s, 0.071)));
  case 2:
    return graph_select(s->graph, binary(s, OP_LESS, fitted(m, x->shape), real(s, 0.213)), x, y);
  case 3: return scale(s, subtract(s, x, scale(s, y, 0.7)), 0.7);
  case 4: return scale(s, add(s, x, y), 0.6);
  default: return multiply(s, x, y);
  }
}

static View some_view(Maker *m, const Shape *shape, const Shape *source) {
  static const int64_t STRIDES[] = {1, 1, 1, 1, 2, 3, -1, -2};
  View view = {.fill = below(m, 2) * 0.5};
  for (int axis = 0; axis < shape->rank; axis++) {
    int from = below(m, 2) && axis < source->rank ? axis : below(m, source->rank + 1) - 1;
    view.source_axis[axis] = from;
    view.stride[axis] = STRIDES[below(m, COUNT_OF(STRIDES))];
    if (from != NO_AXIS)
      view.offset[from] = (view.stride[axis] < 0 ? source->extents[from] - 1 : 0) + below(m, 3) - 1;
  }
  return view;
}

static const Node *step_view(Maker *m, const Node *x) {
  Shape shape = some_shape(m, below(m, MAX_AXES + 1));
  View view = some_view(m, &shape, x->shape);
  return graph_view(m->s->graph, x, &shape, &view);
}

static const Node *step_fold(Maker *m, const Node *x) {
  Shape shape = some_shape(m, 1 + below(m, 3));
  View view = some_view(m, x->shape, &shape);
  return tamed(m, graph_fold(m->s->graph, x, &shape, &view),
               1 + shape_size(x->shape) / shape_size(&shape));
}

static void shuffle(Maker *m, int *order, int count) {
  for (int i = 0; i < count; i++) {
    int other = below(m, i + 1);
    order[i] = other == i ? i : order[other];
    order[other] = i;
  }
}

static const Node *step_transpose(Maker *m, const Node *x) {
  int order[MAX_RANK] = {0};
  shuffle(m, order, x->shape->rank);
  return graph_transpose(m->s->graph, x, order);
}

static const Node *step_reshape(Maker *m, const Node *x) {
  Shape shape = {0};
  int64_t rest = shape_size(x->shape);
  for (int tries = 0; tries < 6 && shape.rank < MAX_AXES - 1; tries++) {
    int64_t extent = some_extent(m);
    if (rest % extent) continue;
    shape_append(&shape, extent);
    rest /= extent;
  }
  shape_append(&shape, rest);
  return graph_reshape(m->s->graph, x, &shape);
}

static const Node *step_reduce(Maker *m, const Node *x) {
  AxisSet axes = (AxisSet)below(m, 1 << x->shape->rank);
  // Elements that are equal only in exact arithmetic must not compete for the maximum.
  Reduction kind = below(m, 2) ? REDUCE_SUM : (Reduction)(REDUCE_MAX + below(m, 2));
  if (kind != REDUCE_SUM) x = add(m->s, x, some_leaf(m, x->shape));
  const Node *y = graph_reduce(m->s->graph, x, kind, axes);
  return tamed(m, y, kind == REDUCE_SUM ? shape_size(x->shape) / shape_size(y->shape) : 2);
}

static const Node *step_contract(Maker *m, const Node *x) {
  int64_t extents[MAX_LABELS] = {0};
  int8_t lists[2][MAX_RANK] = {0}; // the labels of the other operand, and of the result
  Shape shapes[2] = {0};
  Labels labels = {0};
  int64_t terms = 1;
  for (int8_t label = 0, last = (int8_t)x->shape->rank; label <= last; label++) {
    bool is_new = label == x->shape->rank;
    int64_t extent = is_new ? some_extent(m) : x->shape->extents[label];
    if (is_new && (shapes[1].rank >= MAX_AXES || extent * shape_size(&shapes[1]) > MAX_ELEMENTS))
      break;
    int role = is_new ? 4 : below(m, 5); // 0 and 1: summed; 2 and 3: x's own; 4: in both others
    extents[label] = extent;
    labels.operand[0][label] = label;
    terms *= role < 2 ? extent : 1;
    for (int k = 0; k < 2; k++) {
      if (role != 4 && role / 2 != k) continue;
      lists[k][shapes[k].rank] = label;
      shape_append(&shapes[k], extent);
    }
  }
  for (int k = 0; k < 2; k++) {
    int order[MAX_RANK] = {0};
    shuffle(m, order, shapes[k].rank);
    for (int axis = 0; axis < shapes[k].rank; axis++) {
      int8_t label = lists[k][order[axis]];
      (k == 0 ? labels.operand[1] : labels.result)[axis] = label;
      shapes[k].extents[axis] = extents[label];
    }
  }
  const Node *other = below(m, 2) ? weight(m->s, &shapes[0]) : fitted(m, &shapes[0]);
  return tamed(m, graph_contract(m->s->graph, x, other, shapes[1].rank, &labels), terms);
}

static const Node *step_windows(Maker *m, const Node *x) {
  int spatial = x->shape->rank - 1;
  if (spatial < 1 || spatial > 3 || shape_size(x->shape) > MAX_ELEMENTS) return x;
  Window window = {.stride = 1 + below(m, 2), .dilation = 1 + below(m, 4) / 3};
  window.same = below(m, 2);
  Shape shape = {0};
  for (int axis = 0; axis < spatial; axis++) {
    window.size[axis] = 1 + below(m, 3);
    window.same |= (window.size[axis] - 1) * window.dilation >= x->shape->extents[axis];
    shape_append(&shape, window.size[axis]);
  }
  if (below(m, 3) == 0) return tamed(m, pool(m->s, x, &window, REDUCE_SUM), shape_size(&shape));
  int64_t channels = x->shape->extents[spatial];
  int64_t groups = below(m, 4) ? 1 : channels;
  shape_append(&shape, channels / groups);
  int64_t terms = shape_size(&shape);
  int64_t filters = groups > 1 ? groups : some_extent(m);
  shape_append(&shape, shape_size(x->shape) / channels * filters > MAX_ELEMENTS ? groups : filters);
  return tamed(m, convolve(m->s, x, weight(m->s, &shape), &window), terms);
}

static const Node *step_concat(Maker *m, const Node *x) {
  if (x->shape->rank == 0 || 2 * shape_size(x->shape) > MAX_ELEMENTS) return x;
  int axis = below(m, x->shape->rank);
  Shape shape = *x->shape;
  shape.extents[axis] = 1 + below(m, shape.extents[axis]);
  const Node *other = fitted(m, &shape);
  const Node *parts[] = {other, x, fitted(m, &shape), other};
  int count = 4 * shape_size(x->shape) > MAX_ELEMENTS ? 2 : 2 + below(m, 2);
  return graph_concat(m->s->graph, parts + below(m, 2), count, axis);
}

static const Node *step_slice(Maker *m, const Node *x) {
  if (x->shape->rank == 0 || shape_size(x->shape) > MAX_ELEMENTS) return x;
  int axis = below(m, x->shape->rank);
  int64_t extent = x->shape->extents[axis];
  int64_t start = below(m, extent + 2) - 2;
  int64_t step = 1 + below(m, 4) / 3;
  int64_t count = 1 + below(m, (extent - start) / step + 1);
  return graph_slice(m->s->graph, x, axis, start, count, step, 0);
}

static const Node *step_mix(Maker *m, const Node *x) {
  int axis = below(m, x->shape->rank);
  if (x->shape->rank == 0 || x->shape->extents[axis] > 5 || shape_size(x->shape) > MAX_ELEMENTS)
    return x;
  int rows = 1 + below(m, 4);
  Values factors = {.low = -1, .high = 1, .step = 0.5};
  const double *matrix = sample_draw(m->s, factors, rows * x->shape->extents[axis]);
  return graph_mix(m->s->graph, x, axis, rows, matrix, 0);
}

// Whole numbers, from the data and from each element's position.
static const Node *step_integers(Maker *m, const Node *x) {
  static const Op OPS[] = {OP_ADD, OP_MULTIPLY, OP_DIVIDE, OP_MAXIMUM, OP_SUBTRACT};
  Sample *s = m->s;
  const Node *n = sample_column(s, below(m, 2) ? TYPE_U8 : TYPE_I32, x->shape, WHOLE(0, 9));
  n = binary(s, OPS[below(m, COUNT_OF(OPS))], graph_iota(s->graph, x->shape),
             graph_cast(s->graph, n, TYPE_I32));
  const Node *y = graph_reduce(s->graph, n, (Reduction)below(m, REDUCE_ARGMAX + 1),
                               (1U << below(m, x->shape->rank + 1)) - 1);
  const Node *odd = subtract(s, y, multiply(s, binary(s, OP_DIVIDE, y, whole(s, 2)), whole(s, 2)));
  return graph_select(s->graph, graph_cast(s->graph, odd, TYPE_BOOL), x, scale(s, x, -0.5));
}

static const Node *step_index(Maker *m, const Node *x) {
  if (x->shape->rank == 0) return x;
  Graph *graph = m->s->graph;
  int axis = below(m, x->shape->rank);
  int64_t extent = x->shape->extents[axis];
  bool scatters = below(m, 3) == 0;
  Shape shape = {scatters ? 1 : below(m, 2), {scatters ? extent : 1 + below(m, extent)}};
  const Node *indices =
      below(m, 2) ? sample_column(m->s, TYPE_I32, &shape, WHOLE(-1, (double)extent))
                  : graph_literal(graph, TYPE_I32, &shape,
                                  sample_draw(m->s, WHOLE(0, (double)extent), shape_size(&shape)));
  if (m->loop && below(m, 2)) indices = add(m->s, indices, graph_scan_index(graph, m->loop));
  if (!scatters) return graph_gather(graph, x, indices, axis);
  int64_t bins = 1 + below(m, extent);
  return tamed(m, graph_scatter(graph, x, indices, axis, bins), 1 + extent / bins);
}

static const Node *step_batch(Maker *m, const Node *x) {
  const Node *mean = batch_mean(m->s, x);
  return below(m, 3) ? subtract(m->s, x, scale(m->s, mean, 0.5)) : mean;
}

static const Node *step_noise(Maker *m, const Node *x) {
  Graph *graph = m->s->graph;
  const Node *noise =
      graph_random(graph, graph_iota(graph, x->shape), (uint32_t)x->id, below(m, 4));
  return multiply(m->s, x, to_real(m->s, binary(m->s, OP_LESS, noise, real(m->s, 0.75))));
}

static const Node *step_row(Maker *m, const Node *x) {
  return x->shape->rank ? softmax(m->s, x) : x;
}

// A value that training replaces at the end, by whatever is there then.
static const Node *step_state(Maker *m, const Node *x) {
  const Node *state = sample_state(m->s, x->shape, AROUND_ZERO);
  PUSH(m->s->arena, *m->states, state);
  return below(m, 2) ? state : multiply(m->s, x, state);
}

static void take_steps(Maker *m, int count);

static const Node *step_scan(Maker *m, const Node *x) {
  if (m->loop && m->loop->depth == 2) return x;
  Sample *s = m->s;
  bool walks = x->shape->rank > 0 && x->shape->extents[0] <= 9;
  int64_t trip_count = walks ? x->shape->extents[0] : 2;
  Maker body = {
      .s = s,
      .states = m->states,
      .loop = graph_loop_like(
          s->graph, (Loop){m->loop, .trip_count = trip_count, .reversed = below(m, 2),
                           .recomputation = trip_count % 2 ? RECOMPUTE_ALWAYS : RECOMPUTE_NEVER})};
  for (int i = 0; i < m->values.count; i++) PUSH(s->arena, body.values, m->values.items[i]);
  if (walks)
    PUSH(s->arena, body.values,
         graph_gather(s->graph, x, graph_scan_index(s->graph, body.loop), 0));
  const Node *carries[2] = {0};
  const Node *first[2] = {0};
  const Node *next[2] = {0};
  int count = 1 + below(m, 2);
  for (int i = 0; i < count; i++) {
    first[i] = some_value(m);
    carries[i] = graph_scan_carry(s->graph, body.loop, i, TYPE_F32, first[i]->shape,
                                  first[i]->batched || below(m, 2));
    PUSH(s->arena, body.values, carries[i]);
  }
  take_steps(&body, 1 + below(m, 4));
  for (int i = 0; i < count; i++) {
    next[i] = fitted(&body, carries[i]->shape);
    if (!carries[i]->batched && next[i]->batched) next[i] = batch_mean(s, next[i]);
    bool is_plain = next[i]->op == OP_SCAN_CARRY || !node_varies_in(next[i], body.loop);
    if (!is_plain || below(m, 2))
      next[i] = squash(s, add(s, scale(s, carries[i], below(m, 3) * 0.4), next[i]));
  }
  const Node *value = some_value(&body);
  const Node *scan = graph_scan(s->graph, body.loop, count, carries, first, next);
  PUSH(s->arena, m->values, graph_scan_final(s->graph, scan, 0));
  if (value->shape->rank >= MAX_AXES || trip_count * shape_size(value->shape) > MAX_ELEMENTS)
    return graph_scan_final(s->graph, scan, count - 1);
  return graph_scan_stack(s->graph, scan, value);
}

static void take_steps(Maker *m, int count) {
  static const Node *(*const STEPS[])(Maker *, const Node *) = {
      step_function, step_function, step_pair,      step_pair,     step_pair,
      step_view,     step_fold,     step_transpose, step_reshape,  step_reduce,
      step_reduce,   step_contract, step_contract,  step_windows,  step_windows,
      step_concat,   step_index,    step_batch,     step_noise,    step_row,
      step_scan,     step_slice,    step_mix,       step_integers, step_state};
  for (int i = 0; i < count; i++) {
    const Node *x = some_value(m);
    PUSH(m->s->arena, m->values, STEPS[below(m, COUNT_OF(STEPS))](m, x));
  }
}

void cases_random(Sample *s, int size) {
  NodeList states = {0};
  Maker maker = {.s = s, .states = &states};
  for (int i = 0; i < 2; i++) {
    Shape shape = some_shape(&maker, 1 + below(&maker, 3));
    PUSH(s->arena, maker.values, i == 0 ? some_leaf(&maker, &shape) : input(s, &shape));
  }
  take_steps(&maker, size);
  const Node *y = maker.values.items[maker.values.count - 1];
  const Node *other = some_value(&maker);
  sample_output(s, other, ROUNDED);
  for (int i = 0; i < states.count; i++) PUSH(s->arena, maker.values, states.items[i]);
  for (int i = 0; i < states.count; i++) {
    const Node *next = fitted(&maker, states.items[i]->shape);
    sample_assign(s, states.items[i], next->batched ? batch_mean(s, next) : next);
  }
  sample_train(s, add(s, y, tamed(&maker, sum_all(s, other), shape_size(other->shape))), SMOOTH);
}

Sample *random_sample(int seed) {
  static const int64_t USUAL_ROWS[] = {1, 5, 32, 32, 512, 20000};
  Sample *s = sample_create((uint64_t)seed << 32);
  sample_begin(s, arena_format(s->arena, "seed_%d", seed));
  s->module.usual_rows = USUAL_ROWS[sample_below(s, COUNT_OF(USUAL_ROWS))];
  cases_random(s, 6 + sample_below(s, 20));
  return s;
}

Seeds seeds_to_try(int usual) {
  const char *asked = getenv("TFCC_SEEDS");
  if (!asked) return (Seeds){0, usual};
  char *rest = NULL;
  int first = (int)strtol(asked, &rest, 10);
  return (Seeds){first, *rest == ':' ? (int)strtol(rest + 1, NULL, 10) : first + 1};
}
