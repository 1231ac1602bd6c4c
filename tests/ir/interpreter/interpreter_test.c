// The interpreter is what everything else is compared with, so these values are worked by hand.
#include "ir/graph/random.h"
#include "tests/ir/fixture.h"

TestSuite(interpreter, WITH_SAMPLE);

static const Node *two_by_three(void) {
  return known(SHAPE(2, 3), (double[]){1, 2, 3, 4, 5, 6});
}

static const Node *known_whole(const Shape *shape, const double *values) {
  return graph_cast(s->graph, known(shape, values), TYPE_I32);
}

Test(interpreter, whole_numbers_wrap_round_down_and_saturate) {
  const Node *a = known_whole(SHAPE(5), (double[]){7.9, -7.9, 1e10, -1e10, NAN});
  ASSERT_ELEMENTS(a, 7, -7, INT32_MAX, INT32_MIN, INT32_MIN);
  ASSERT_ELEMENTS(add(s, a, whole(s, 1)), 8, -6, INT32_MIN, INT32_MIN + 1, INT32_MIN + 1);
  ASSERT_ELEMENTS(binary(s, OP_DIVIDE, a, known_whole(SHAPE(5), (double[]){2, 2, 0, -1, 3})), 3, -4,
                  0, INT32_MIN, -715827883);
}

Test(interpreter, maxima_keep_nan) {
  const Node *x = known(SHAPE(3), (double[]){1, NAN, 3});
  ASSERT_ELEMENTS(binary(s, OP_MAXIMUM, x, real(s, 2)), 2, NAN, 3);
  ASSERT_ELEMENTS(binary(s, OP_MINIMUM, real(s, 2), x), 1, NAN, 2);
  ASSERT_ELEMENTS(graph_reduce(s->graph, x, REDUCE_MAX, 1), NAN);
}

Test(interpreter, narrowing_rounds_to_eight_bits_and_ties_to_even) {
  const Node *x = known(SHAPE(6), (double[]){257, 259, -257.01, 511, 3.4e38, NAN});
  ASSERT_ELEMENTS(unary(s, OP_NARROW, x), 256, 260, -258, 512, INFINITY, NAN);
}

Test(interpreter, moves_elements) {
  const Node *x = two_by_three();
  ASSERT_ELEMENTS(graph_transpose(s->graph, x, (int[]){1, 0}), 1, 4, 2, 5, 3, 6);
  ASSERT_ELEMENTS(graph_slice(s->graph, x, 1, 3, 3, -1, 9), 9, 3, 2, 9, 6, 5);
  ASSERT_ELEMENTS(
      graph_concat(s->graph, (const Node *[]){x, known(SHAPE(2, 1), (double[]){7, 8})}, 2, 1), 1, 2,
      3, 7, 4, 5, 6, 8);
  const Node *indices = known_whole(SHAPE(3), (double[]){5, -1, 2});
  ASSERT_ELEMENTS(graph_gather(s->graph, x, indices, 1), 3, 1, 3, 6, 4, 6);
  ASSERT_ELEMENTS(graph_scatter(s->graph, x, indices, 1, 3), 2, 0, 4, 5, 0, 10);
}

Test(interpreter, sums) {
  const Node *x = two_by_three();
  ASSERT_ELEMENTS(graph_fold(s->graph, x, SHAPE(4), &(View){.stride = {1, 1}}), 1, 6, 8, 6);
  ASSERT_ELEMENTS(graph_reduce(s->graph, x, REDUCE_SUM, 1), 5, 7, 9);
  ASSERT_ELEMENTS(
      graph_reduce(s->graph, known(SHAPE(2, 2), (double[]){1, 2, 3, 3}), REDUCE_ARGMAX, 3), 2);
  ASSERT_ELEMENTS(graph_mix(s->graph, x, 1, 2, (double[]){1, 0, -1, 0, 2, 1}, 0), -2, 7, -2, 16);
  ASSERT_ELEMENTS(einsum(s, "ab,cb->ac", x, x), 14, 32, 32, 77);
  ASSERT_ELEMENTS(einsum(s, "ab,ab->b", x, x), 17, 29, 45);
}

Test(interpreter, a_reversed_scan_stacks_by_position) {
  const Loop *loop = graph_loop(s->graph, NULL, 3, true);
  const Node *total = graph_scan_carry(s->graph, loop, 0, TYPE_F32, SCALAR, false);
  const Node *digit = graph_gather(s->graph, known(SHAPE(3), (double[]){1, 2, 3}),
                                   graph_scan_index(s->graph, loop), 0);
  const Node *first = real(s, 4);
  const Node *next = add(s, scale(s, total, 10), digit);
  const Node *scan = graph_scan(s->graph, loop, 1, &total, &first, &next);
  ASSERT_ELEMENTS(graph_scan_final(s->graph, scan, 0), 4321);
  ASSERT_ELEMENTS(graph_scan_stack(s->graph, scan, total), 432, 43, 4);
}

Test(interpreter, rows_come_first_and_draw_their_own_numbers) {
  const Node *x = input(s, SHAPE(2));
  const Node *roots[] = {subtract(s, x, graph_batch_sum(s->graph, x)),
                         graph_random(s->graph, whole(s, 4), 9, true)};
  LeafValues bindings = {.rows = 2,
                         .first_row = 5,
                         .inputs = (const double *[]){(double[]){1, 2, 10, 20}},
                         .settings = (double[]){[SETTING_SEED] = 3, [SETTING_STEP] = 8}};
  double *values[2];
  interpret(s->arena, s->graph, &bindings, roots, 2, values);
  const double expected[] = {-10, -20, -1, -2};
  for (int i = 0; i < COUNT_OF(expected); i++) cr_assert_eq(values[0][i], expected[i]);
  cr_assert_eq(values[1][1], random_uniform(3, 9, 8, 6, 4));
}
