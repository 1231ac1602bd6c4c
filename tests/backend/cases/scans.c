// Loops, and gradients of gradients.
#include "ir/autodiff/gradient.h"
#include "tests/backend/cases/cases.h"
#include "tests/backend/cases/notation.h"

static const Node *row_at(Sample *s, const Loop *loop, const Node *xs) {
  return graph_gather(s->graph, xs, graph_scan_index(s->graph, loop), 0);
}

static const Node *carry(Sample *s, const Loop *loop, int index, const Shape *shape) {
  return graph_scan_carry(s->graph, loop, index, TYPE_F32, shape, true);
}

static const Node *zeros_like(Sample *s, const Node *x) {
  return graph_constant(s->graph, x->type, x->shape, 0);
}

static const Node *close_loop(Sample *s, const Node *state, const Node *first, const Node *next) {
  return graph_scan(s->graph, state->scan.loop, 1, &state, &first, &next);
}

static const Node * final(Sample *s, const Node *scan) {
  return graph_scan_final(s->graph, scan, 0);
}

// All states of h = tanh(h U + b + x W + c).
static const Node *recurrence(Sample *s, const Node *xs, int64_t units, bool reversed) {
  const Loop *loop = graph_loop(s->graph, NULL, xs->shape->extents[0], reversed);
  const Node *h = carry(s, loop, 0, SHAPE(units));
  const Node *memory = affine(s, h, units);
  const Node *next = squash(s, add(s, memory, affine(s, row_at(s, loop, xs), units)));
  return graph_scan_stack(s->graph, close_loop(s, h, weight(s, h->shape), next), next);
}

static void gated(Sample *s) {
  sample_begin(s, "gated");
  const int64_t units = 11;
  const Node *xs = affine(s, input(s, SHAPE(6, 3)), 4 * units);
  const Loop *loop = graph_loop(s->graph, NULL, 6, false);
  const Node *states[] = {carry(s, loop, 0, SHAPE(units)), carry(s, loop, 1, SHAPE(units))};
  const Node *z = add(s, affine(s, states[0], 4 * units), row_at(s, loop, xs));
  const Node *gates[4];
  for (int i = 0; i < 4; i++)
    gates[i] = squash(s, graph_slice(s->graph, z, 0, i * units, units, 1, 0));
  const Node *element = add(s, multiply(s, gates[0], states[1]), multiply(s, gates[1], gates[2]));
  const Node *first[] = {zeros_like(s, element), zeros_like(s, element)};
  const Node *next[] = {multiply(s, gates[3], squash(s, element)), element};
  sample_train(s, final(s, graph_scan(s->graph, loop, 2, states, first, next)), SMOOTH);
}

// Carries that change places, stay, are replaced outright, count, and are shared.
static void odd_carries(Sample *s) {
  sample_begin(s, "odd_carries");
  Graph *graph = s->graph;
  const Node *x = input(s, SHAPE(9));
  const Node *w = weight(s, x->shape);
  const Loop *loop = graph_loop(graph, NULL, 5, false);
  const Node *c[7];
  for (int i = 0; i < 5; i++) c[i] = carry(s, loop, i, x->shape);
  c[5] = graph_scan_carry(graph, loop, 5, TYPE_F32, x->shape, false);
  c[6] = graph_scan_carry(graph, loop, 6, TYPE_I32, SCALAR, false);
  const Node *flipped = graph_slice(graph, c[4], 0, 8, 9, -1, 0);
  const Node *mixed =
      squash(s, add(s, multiply(s, flipped, c[0]), multiply(s, add(s, c[2], c[3]), c[5])));
  const Node *first[] = {x, w, x, x, x, w, whole(s, 3)};
  const Node *next[] = {c[1],
                        c[0],
                        c[2],
                        w,
                        mixed,
                        unary(s, OP_SIN, c[5]),
                        add(s, add(s, c[6], c[6]), graph_scan_index(graph, loop))};
  const Node *scan = graph_scan(graph, loop, COUNT_OF(c), c, first, next);
  sample_output(s, graph_scan_final(graph, scan, 6), EXACTLY);
  const Node *y = add(s, graph_scan_stack(graph, scan, c[4]), graph_scan_stack(graph, scan, c[5]));
  for (int i = 0; i < 6; i++) y = add(s, y, graph_scan_final(graph, scan, i));
  sample_train(s, y, SMOOTH);
}

static void odd_bodies(Sample *s) {
  Graph *graph = s->graph;
  sample_begin(s, "no_carry");
  const Loop *loop = graph_loop(graph, NULL, 4, true);
  const Node *position = graph_scan_index(graph, loop);
  const Node *word = row_at(s, loop, sample_column(s, TYPE_I32, SHAPE(4), WHOLE(0, 6)));
  const Node *counter = add(s, graph_iota(graph, SHAPE(5)), multiply(s, position, whole(s, 5)));
  const Node *y = multiply(s, graph_gather(graph, weight(s, SHAPE(5, 7)), word, 1),
                           graph_random(graph, counter, 9, true));
  y = add(s, y, multiply(s, row_at(s, loop, weight(s, SHAPE(4, 5))), to_real(s, position)));
  y = add(s, y, row_at(s, loop, input(s, SHAPE(3, 5))));
  sample_train(s, graph_scan_stack(graph, graph_scan(graph, loop, 0, NULL, NULL, NULL), y), SMOOTH);

  sample_begin(s, "batch_mean_inside");
  loop = graph_loop(graph, NULL, 3, false);
  const Node *h = carry(s, loop, 0, SHAPE(6));
  y = squash(s, affine(s, subtract(s, h, scale(s, batch_mean(s, h), 0.5)), 6));
  sample_train(s, final(s, close_loop(s, h, input(s, h->shape), y)), SMOOTH);

  sample_begin(s, "windows_inside");
  loop = graph_loop(graph, NULL, 3, false);
  h = carry(s, loop, 0, SHAPE(4, 5, 3));
  y = convolve(s, h, kernel(s, SHAPE(3, 3, 3, 3), 27), &(Window){.size = {3, 3}, .same = true});
  y = pool(s, add(s, y, weight(s, SHAPE(3))), &(Window){.size = {2, 2}, .same = true},
           REDUCE_FIRST_MAX);
  sample_train(s, final(s, close_loop(s, h, input(s, h->shape), squash(s, y))), SMOOTH);

  sample_begin(s, "late_stack");
  loop = graph_loop(graph, NULL, 3, false);
  h = carry(s, loop, 0, SHAPE(4));
  const Node *scan = close_loop(s, h, input(s, h->shape), squash(s, affine(s, h, 4)));
  sample_train(s, graph_scan_stack(graph, scan, multiply(s, h, squash(s, weight(s, h->shape)))),
               SMOOTH);
}

void cases_scans(Sample *s) {
  sample_begin(s, "there_and_back");
  sample_train(s, recurrence(s, recurrence(s, input(s, SHAPE(7, 3)), 17, false), 5, true), SMOOTH);
  sample_begin(s, "one_turn");
  sample_train(s, recurrence(s, input(s, SHAPE(1, 2)), 1, false), SMOOTH);
  gated(s);
  odd_carries(s);
  odd_bodies(s);
}

void cases_wide_scan(Sample *s) {
  s->module.usual_rows = 64;
  sample_begin(s, "wide");
  sample_train(s, recurrence(s, input(s, SHAPE(3, 2)), 256, false), SMOOTH);
}

// Loops within loops over the leading axes of xs, which all pass on one state.
static const Node *nest(Sample *s, const Loop *parent, const Node *xs, const Node *first) {
  if (xs->shape->rank == 1) return squash(s, add(s, affine(s, first, xs->shape->extents[0]), xs));
  const Loop *loop = graph_loop(s->graph, parent, xs->shape->extents[0], xs->shape->rank % 2 == 0);
  const Node *h = carry(s, loop, 0, first->shape);
  return final(s, close_loop(s, h, first, nest(s, loop, row_at(s, loop, xs), h)));
}

void cases_nested_scans(Sample *s) {
  Graph *graph = s->graph;
  sample_begin(s, "two_deep");
  const Node *xs = input(s, SHAPE(3, 4, 9));
  sample_train(s, nest(s, NULL, xs, weight(s, SHAPE(9))), SMOOTH);
  sample_begin(s, "four_deep");
  xs = input(s, SHAPE(2, 3, 2, 2, 3));
  sample_train(s, nest(s, NULL, xs, input(s, SHAPE(3))), SMOOTH);

  sample_begin(s, "idle_middle"); // nothing depends on the loop between the two
  const Loop *first = graph_loop(graph, NULL, 3, false);
  const Loop *third = graph_loop(graph, graph_loop(graph, first, 2, false), 4, false);
  const Node *c = carry(s, first, 0, SHAPE(5));
  const Node *d = carry(s, third, 0, SHAPE(5));
  const Node *last = final(s, close_loop(s, d, c, squash(s, affine(s, d, 5))));
  sample_train(s, final(s, close_loop(s, c, input(s, c->shape), last)), SMOOTH);

  // The inner scan is the same in every outer iteration, but one of its stacks is not.
  sample_begin(s, "hoisted");
  const Loop *outer = graph_loop(graph, NULL, 3, false);
  const Loop *inner = graph_loop(graph, outer, 4, true);
  const Node *h = carry(s, outer, 0, SHAPE(5));
  const Node *k = carry(s, inner, 0, SHAPE(5));
  const Node *both = squash(s, multiply(s, h, k));
  const Node *next = squash(s, affine(s, k, 5));
  const Node *scan = close_loop(s, k, input(s, k->shape), next);
  const Node *stack = graph_scan_stack(graph, scan, both);
  next = add(s, graph_reduce(graph, stack, REDUCE_SUM, 1), affine(s, final(s, scan), 5));
  sample_train(s, graph_scan_stack(graph, close_loop(s, h, input(s, h->shape), next), stack),
               SMOOTH);
}

static const Node *slope(Sample *s, const Node *y, const Node *x) {
  const Node *gradient = NULL;
  differentiate(s->graph, sum_all(s, y), &x, 1, &gradient);
  return gradient;
}

void cases_second_derivatives(Sample *s) {
  sample_begin(s, "curvature");
  const Node *x = input(s, SHAPE(2));
  const Node *y = affine(s, squash(s, affine(s, squash(s, affine(s, x, 13)), 9)), 1);
  sample_train(s, slope(s, graph_slice(s->graph, slope(s, y, x), 0, 0, 1, 1, 0), x), SMOOTH);

  sample_begin(s, "through_windows");
  x = input(s, SHAPE(6, 5, 2));
  y = convolve(s, x, kernel(s, SHAPE(3, 3, 2, 4), 18),
               &(Window){.size = {3, 3}, .stride = 2, .same = true});
  sample_train(s, slope(s, squash(s, y), x), SMOOTH);

  sample_begin(s, "by_a_weight");
  x = weight(s, SHAPE(3, 4));
  sample_train(s, slope(s, squash(s, einsum(s, "a,ab->b", input(s, SHAPE(3)), x)), x), SMOOTH);

  sample_begin(s, "through_a_scan");
  x = input(s, SHAPE(4, 3));
  sample_train(s, slope(s, recurrence(s, x, 5, false), x), SMOOTH);

  sample_begin(s, "within_a_scan");
  const Node *h = carry(s, graph_loop(s->graph, NULL, 3, false), 0, SHAPE(4));
  y = subtract(s, h, scale(s, slope(s, squash(s, affine(s, h, 6)), h), 0.5));
  sample_train(s, final(s, close_loop(s, h, input(s, h->shape), y)), SMOOTH);
}
