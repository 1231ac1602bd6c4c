#include "ir/autodiff/gradient.h"

#include "ir/graph/verify.h"
#include "ir/interpreter/interpreter.h"
#include "tests/backend/cases/cases.h"
#include "tests/backend/cases/notation.h"
#include "tests/ir/fixture.h"

// Interprets in an arena of its own, and returns the sum of each element times its weight.
static double weighed(const SampleData *data, const Node *node, const double *weights) {
  int64_t rows = (int64_t)data->settings[SETTING_BATCH_ROWS];
  LeafValues bindings = {.rows = rows,
                         .inputs = (const double *const *)data->columns,
                         .variables = (const double *const *)data->variables,
                         .settings = data->settings};
  Arena *arena = arena_create();
  double *elements = NULL;
  interpret(arena, s->graph, &bindings, &node, 1, &elements);
  int64_t size = shape_size(node->shape);
  double sum = 0;
  for (int64_t i = 0; weights && i < size * (node->batched ? rows : 1); i++)
    sum += elements[i] * weights[i];
  sum = weights ? sum : elements[0];
  arena_destroy(arena);
  return sum;
}

// Compares the slope along one random direction for each leaf with a central difference.
static void check_slopes(const Objective *objective, const SampleData *data) {
  const double step = 1e-7;
  for (int i = 0; i < objective->leaves.count; i++) {
    const Node *leaf = objective->leaves.items[i];
    const Node *gradient = objective->gradients.items[i];
    int64_t count =
        shape_size(leaf->shape) * (leaf->batched ? (int64_t)data->settings[SETTING_BATCH_ROWS] : 1);
    double *elements = (leaf->batched ? data->columns : data->variables)[leaf->index];
    const double *direction = sample_draw(s, AROUND_ZERO, count);
    double slope = 0;
    if (gradient) {
      cr_assert(gradient->shape == leaf->shape && (leaf->batched || !gradient->batched), "%s",
                objective->name);
      slope = weighed(data, leaf->batched ? add(s, gradient, subtract(s, leaf, leaf)) : gradient,
                      direction);
    }
    double losses[2];
    for (int side = 0; side < 2; side++) {
      for (int64_t k = 0; k < count; k++) elements[k] += (side ? -2 : 1) * step * direction[k];
      losses[side] = weighed(data, objective->loss, NULL);
    }
    for (int64_t k = 0; k < count; k++) elements[k] += step * direction[k];
    double difference = (losses[0] - losses[1]) / (2 * step);
    cr_assert(fabs(slope - difference) <= 1e-6 * (1 + fabs(slope) + fabs(losses[0])),
              "%s, leaf %d: %.12g by the rules, %.12g by differences", objective->name, i, slope,
              difference);
  }
}

static Objective second_order(const Objective *first) {
  Objective second = {.name = arena_format(s->arena, "%s, twice", first->name),
                      .loss = real(s, 0),
                      .leaves = first->leaves};
  for (int i = 0; i < first->leaves.count; i++) {
    const Node *gradient = first->gradients.items[i];
    if (gradient) second.loss = add(s, second.loss, sample_weigh(s, gradient));
    PUSH(s->arena, second.gradients, NULL);
  }
  differentiate(s->graph, second.loss, second.leaves.items, second.leaves.count,
                second.gradients.items);
  return second;
}

static void check_sample(bool twice) {
  const char *fault = verify_module(&s->module);
  cr_assert_null(fault, "%s", fault);
  for (int i = 0, count = s->smooth.count; twice && i < count; i++) {
    PUSH(s->arena, s->smooth, second_order(&s->smooth.items[i]));
  }
  SampleData data = sample_data(s, twice ? 3 : 1);
  for (int i = 0; i < s->smooth.count; i++) check_slopes(&s->smooth.items[i], &data);
}

TestSuite(gradient, WITH_SAMPLE);

// Groups that take few rows are the large ones.
#define X(name, rows)                                                                              \
  Test(gradient, of_##name) {                                                                      \
    cases_##name(s);                                                                               \
    check_sample((rows) > 5);                                                                      \
  }
CASE_GROUPS(X)
#undef X

Test(gradient, of_random_graphs) {
  Seeds seeds = seeds_to_try(100);
  for (int seed = seeds.first; seed < seeds.end; seed++) {
    sample_destroy(s);
    s = random_sample(seed);
    check_sample(true);
  }
}

static const Node *gradient_by(const Node *y, const Node *x) {
  const Node *gradient = NULL;
  differentiate(s->graph, y, &x, 1, &gradient);
  return gradient;
}

// Moves every real input and variable along a random direction, by a multiple of the probe.
static const Node *moved_by_probe(Graph *graph, const Node *old, const Node *node, void *probe) {
  if ((old->op != OP_INPUT && old->op != OP_VARIABLE) || old->type != TYPE_F32) return node;
  const double *direction = sample_draw(s, AROUND_ZERO, shape_size(node->shape));
  return add(s, node, multiply(s, probe, graph_literal(graph, TYPE_F32, node->shape, direction)));
}

// Returns how many first and second derivatives forward mode could take.
static int compare_modes(void) {
  const Node *probe = sample_state(s, SCALAR, BETWEEN(0, 0));
  NodeList outputs = entry_roots(s->arena, &s->module.entries.items[SAMPLE_PREDICT]);
  graph_rewrite(s->graph, outputs.items, outputs.count, moved_by_probe, (void *)probe);
  SampleData data = sample_data(s, 2);
  int compared = 0;
  for (int i = 0; i < outputs.count; i++) {
    if (outputs.items[i]->type != TYPE_F32) continue;
    const Node *y = sum_all(s, unary(s, OP_SIN, outputs.items[i]));
    if (!isfinite(weighed(&data, y, NULL))) continue;
    for (int order = 1; order <= 2; order++, compared++) {
      const Node *forward = differentiate_forward(s->graph, y, probe);
      if (!forward) break;
      double expected = weighed(&data, gradient_by(y, probe), NULL);
      double found = weighed(&data, forward, NULL);
      cr_assert(!isfinite(expected) || fabs(found - expected) <= 1e-9 * (1 + fabs(expected)),
                "%s, output %d, order %d: %.12g, but %.12g in reverse", s->name, i, order, found,
                expected);
      y = forward;
    }
  }
  return compared;
}

Test(gradient, is_the_same_in_forward_mode) {
  void (*const groups[])(Sample *) = {cases_arithmetic, cases_functions, cases_moves,
                                      cases_reductions, cases_pooling,   cases_indexing};
  for (int i = 0; i < COUNT_OF(groups); i++) {
    sample_destroy(s);
    s = sample_create(1);
    groups[i](s);
    cr_expect_gt(compare_modes(), 10, "group %d", i);
  }
  Seeds seeds = seeds_to_try(100);
  int compared = 0;
  for (int seed = seeds.first; seed < seeds.end; seed++) {
    sample_destroy(s);
    s = random_sample(seed);
    compared += compare_modes();
  }
  cr_expect_geq(compared, (seeds.end - seeds.first) / 2);
}

Test(gradient, in_forward_mode_is_zero_where_a_root_does_not_move) {
  const Node *x = sample_column(s, TYPE_F32, SHAPE(2), (Values){.given = (double[]){-1, 4}});
  const Node *y = sum_all(s, unary(s, OP_SQRT, rectify(s, x)));
  SampleData data = sample_data(s, 1);
  const Node *slopes = differentiate_forward(s->graph, y, x);
  for (int i = 0; i < 2; i++)
    cr_assert_eq(weighed(&data, graph_slice(s->graph, slopes, 0, i, 1, 1, 0), NULL), 0.25 * i);
}

Test(gradient, settles_ties) {
  const Node *x = known(SHAPE(4), (double[]){2, 0, 2, -1});
  ASSERT_ELEMENTS(gradient_by(graph_reduce(s->graph, x, REDUCE_MAX, 1), x), 0.5, 0, 0.5, 0);
  ASSERT_ELEMENTS(gradient_by(graph_reduce(s->graph, x, REDUCE_FIRST_MAX, 1), x), 1, 0, 0, 0);
  ASSERT_ELEMENTS(gradient_by(sum_all(s, rectify(s, x)), x), 1, 0, 1, 0);
  ASSERT_ELEMENTS(gradient_by(sum_all(s, binary(s, OP_MAXIMUM, x, real(s, 0))), x), 1, 1, 1, 0);
  ASSERT_ELEMENTS(gradient_by(sum_all(s, binary(s, OP_MINIMUM, real(s, 0), x)), x), 0, 0, 0, 1);
  ASSERT_ELEMENTS(gradient_by(sum_all(s, unary(s, OP_ABS, x)), x), 1, 0, 1, -1);
  ASSERT_ELEMENTS(gradient_by(sum_all(s, binary(s, OP_POWER, x, known(SCALAR, (double[]){0}))), x),
                  0, 0, 0, 0);
}

Test(gradient, is_null_without_a_way_back) {
  const Node *x = weight(s, SCALAR);
  cr_assert_null(gradient_by(weight(s, SCALAR), x));
  cr_assert_null(gradient_by(unary(s, OP_STOP_GRADIENT, x), x));
  cr_assert_null(gradient_by(to_real(s, graph_cast(s->graph, x, TYPE_I32)), x));
}

Test(gradient, of_each_example_takes_batch_sums_for_constants) {
  const Node *x = input(s, SCALAR);
  const Node *w = weight(s, SCALAR);
  const Node *y = add(s, multiply(s, x, w), graph_batch_sum(s->graph, x));
  cr_assert_eq(gradient_by(y, w), x);
  cr_assert_eq(gradient_by(y, x), w);
}

Test(gradient, by_a_slice_sees_views_that_were_merged_with_it) {
  const Node *x = graph_gather(s->graph, known(SHAPE(3), (double[]){1, 2, 3}), whole(s, 1), 0);
  ASSERT_ELEMENTS(gradient_by(sum_all(s, multiply(s, x, known(SHAPE(2), (double[]){3, 4}))), x), 7);
}

Test(gradient, sums_the_batch_right_around_products_and_reductions) {
  s->graph->origin = (Origin){.scope = "layer"};
  const Node *y = affine(s, input(s, SHAPE(4, 3)), 5);
  const Node *z = affine(s, input(s, SHAPE(3)), 5);
  s->graph->origin = (Origin){0};
  const Node *loss = sample_weigh(s, add(s, y, z));
  const Op makers[] = {[1] = OP_CONTRACT, [2] = OP_REDUCE, [4] = OP_CONTRACT};
  for (int i = 0; i < COUNT_OF(makers); i++) {
    if (!makers[i]) continue;
    const Node *gradient = gradient_by(loss, s->leaves.items[i]);
    cr_assert(gradient->op == OP_BATCH_SUM && gradient->operands[0]->op == makers[i]);
    cr_assert_str_eq(gradient->origin.scope, "layer");
    cr_assert_eq(gradient->origin.phase, PHASE_BACKWARD);
  }
}

Test(gradient, sums_over_trip_count_after_the_loop) {
  const Node *xs = input(s, SHAPE(1000, 4));
  const Loop *loop = graph_loop(s->graph, NULL, 1000, false);
  const Node *h = graph_scan_carry(s->graph, loop, 0, TYPE_F32, SHAPE(4), true);
  const Node *next = squash(
      s, add(s, affine(s, h, 4), graph_gather(s->graph, xs, graph_scan_index(s->graph, loop), 0)));
  const Node *first = graph_constant(s->graph, TYPE_F32, h->shape, 0);
  const Node *loss = sample_weigh(
      s, graph_scan_final(s->graph, graph_scan(s->graph, loop, 1, &h, &first, &next), 0));
  const Node *gradients[3];
  differentiate(s->graph, loss, s->leaves.items, 3, gradients);
  cr_assert_eq(gradients[0]->op, OP_SCAN_STACK);
  cr_assert_eq(scan_carry_count(gradients[0]->operands[0]), 1);
  const Node *product = gradients[1]->operands[0];
  cr_assert(product->op == OP_CONTRACT && !product->inside && product->operands[1] == gradients[0]);
  const Node *sum = gradients[2]->operands[0];
  cr_assert(sum->op == OP_REDUCE && sum->operands[0] == gradients[0]);
}

Test(gradient, of_a_very_deep_graph) {
  const Node *x = known(SCALAR, (double[]){1});
  const Node *y = x;
  for (int i = 0; i < 100000; i++) y = add(s, y, x);
  ASSERT_ELEMENTS(gradient_by(y, x), 100001);
}
