#include "tests/ir/fixture.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

TestSuite(builders, WITH_SAMPLE);

Test(builders, intern_whatever_lies_in_unused_members) {
  Shape shape;
  View view;
  memset(&shape, 0x55, sizeof shape);
  memset(&view, 0x55, sizeof view);
  shape.rank = 1;
  shape.extents[0] = 3;
  view.source_axis[0] = 0;
  view.stride[0] = 2;
  view.offset[0] = 1;
  const Node *x = input(s, SHAPE(9));
  cr_assert_eq(graph_view(s->graph, x, &shape, &view), graph_slice(s->graph, x, 0, 1, 3, 2, 0));
  const Node *w = weight(s, SHAPE(9, 2));
  cr_assert_eq(einsum(s, "a,ab->b", x, w), einsum(s, "z,zk->k", x, w));
}

Test(builders, fold_constants_in_double_precision) {
  cr_assert(node_is_constant(subtract(s, real(s, 1), real(s, 1e-9)), 1 - 1e-9));
  const Node *pair = graph_literal(s->graph, TYPE_F32, SHAPE(2), (double[]){1, 2});
  const Node *table = add(s, pair, graph_reshape(s->graph, scale(s, pair, 10), SHAPE(2, 1)));
  cr_assert_eq(table, graph_literal(s->graph, TYPE_F32, SHAPE(2, 2), (double[]){11, 12, 21, 22}));
  cr_assert_eq(graph_gather(s->graph, pair, whole(s, 5), 0), real(s, 2));
  const Node *one = graph_constant(s->graph, TYPE_F32, SHAPE(1), 1);
  cr_assert_eq(graph_concat(s->graph, (const Node *[]){one, scale(s, one, 2)}, 2, 0), pair);
  cr_assert_eq(sum_all(s, graph_broadcast(s->graph, real(s, 2), SHAPE(3, 4))), real(s, 24));
  cr_assert_eq(unary(s, OP_COPY, one)->op, OP_COPY);
}

Test(builders, drop_only_what_changes_nothing) {
  const Node *x = input(s, SHAPE(3));
  cr_assert_eq(binary(s, OP_DIVIDE, add(s, real(s, 0), scale(s, x, 1)), real(s, 1)), x);
  cr_assert_eq(
      graph_select(s->graph, graph_scalar(s->graph, TYPE_BOOL, 0), real(s, 5), to_real(s, x)), x);
  cr_assert_eq(binary(s, OP_POWER, x, real(s, 3)), multiply(s, multiply(s, x, x), x));
  cr_assert_eq(binary(s, OP_POWER, x, real(s, 0.5)), unary(s, OP_SQRT, x));
  cr_assert_eq(scale(s, x, 0)->op, OP_MULTIPLY);
  const Node *count = graph_cast(s->graph, x, TYPE_I32);
  cr_assert(node_is_constant(multiply(s, count, whole(s, 0)), 0));
  cr_assert_neq(to_real(s, count), x);
  cr_assert_eq(scale(s, scale(s, x, 3), 5)->operands[0], scale(s, x, 3));
}

Test(builders, compute_on_a_scalar_before_broadcasting_it) {
  const Node *rate = graph_setting(s->graph, SETTING_RATE_SCALE);
  const Node *wide = graph_broadcast(s->graph, rate, SHAPE(4, 5));
  cr_assert_eq(scale(s, wide, 2), graph_broadcast(s->graph, scale(s, rate, 2), wide->shape));
}

Test(builders, merge_moves) {
  Graph *graph = s->graph;
  const Node *x = input(s, SHAPE(4, 6));
  cr_assert_eq(graph_transpose(graph, graph_transpose(graph, x, (int[]){1, 0}), (int[]){1, 0}), x);
  cr_assert_eq(graph_reshape(graph, flat(s, x), x->shape), x);
  cr_assert_eq(flat(s, graph_iota(graph, x->shape)), graph_iota(graph, SHAPE(24)));
  cr_assert_eq(graph_slice(graph, graph_slice(graph, x, 1, -2, 10, 1, 7), 1, 2, 6, 1, 0), x);
  const Node *column = graph_reshape(graph, x, SHAPE(4, 1, 6));
  cr_assert_eq(graph_broadcast(graph, column, SHAPE(4, 5, 6))->operands[0], x);
  cr_assert_eq(graph_reduce(graph, column, REDUCE_MAX, 2), x);
  cr_assert(node_is_constant(graph_slice(graph, x, 0, 4, 2, 1, 7), 7));
}

Test(builders, keep_padding_from_reading_elements_that_were_cut_off) {
  const Node *middle = graph_slice(s->graph, known(SHAPE(3), (double[]){1, 2, 3}), 0, 1, 1, 1, 0);
  ASSERT_ELEMENTS(graph_slice(s->graph, middle, 0, -1, 3, 1, 9), 9, 2, 9);
}

Test(builders, merge_padding_that_is_alike) {
  const Node *x = known(SHAPE(2), (double[]){1, 2});
  const Node *padded = graph_slice(s->graph, x, 0, -1, 3, 1, 7);
  cr_assert_eq(graph_slice(s->graph, padded, 0, -1, 5, 1, 7),
               graph_slice(s->graph, x, 0, -2, 5, 1, 7));
  ASSERT_ELEMENTS(graph_slice(s->graph, padded, 0, -1, 5, 1, 8), 8, 7, 1, 2, 8);
}

// A copy between two views keeps them from merging.
Test(builders, merge_views_without_changing_a_element) {
  const Node *source = known(SHAPE(2, 3), (double[]){1, 2, 3, 4, 5, 6});
  for (int round = 0; round < 3000; round++) {
    const Node *merged = source;
    const Node *apart = source;
    for (int depth = 0; depth < 3; depth++) {
      Shape shape = {.rank = 2 + sample_below(s, 2)};
      View view = {.fill = -sample_below(s, 2)};
      for (int axis = 0; axis < shape.rank; axis++) {
        shape.extents[axis] = 1 + sample_below(s, 4);
        view.source_axis[axis] = sample_below(s, 2) ? axis % 2 : sample_below(s, 3) - 1;
        view.stride[axis] = sample_below(s, 2) ? 1 : sample_below(s, 4) - 1;
        view.offset[axis] = sample_below(s, 3) - 1;
      }
      merged = graph_view(s->graph, merged, &shape, &view);
      apart = graph_view(s->graph, unary(s, OP_COPY, apart), &shape, &view);
    }
    ASSERT_ELEMENTS(sum_all(s, unary(s, OP_ABS, subtract(s, merged, apart))), 0);
  }
}

Test(builders, make_plain_folds_views_and_sums) {
  const Node *x = known(SHAPE(2), (double[]){1, 2});
  const Node *y = graph_fold(s->graph, x, SHAPE(2, 3),
                             &(View){.source_axis = {1}, .stride = {-1}, .offset = {1, 2}});
  cr_assert_eq(y->op, OP_VIEW);
  ASSERT_ELEMENTS(y, 0, 0, 0, 0, 2, 1);
  cr_assert_eq(graph_fold(s->graph, x, SCALAR, &(View){.source_axis = {NO_AXIS}}), sum_all(s, x));
  cr_assert_eq(graph_fold(s->graph, x, SHAPE(4), &(View){.stride = {2}})->op, OP_FOLD);
}

Test(builders, leave_only_real_products_in_contractions) {
  const Node *x = input(s, SHAPE(3));
  const Node *y = input(s, SHAPE(4));
  cr_assert_eq(einsum(s, "a,b->ab", x, y)->op, OP_CONTRACT);
  cr_assert_eq(einsum(s, "a,b->ab", x, weight(s, SHAPE(4)))->op, OP_MULTIPLY);
  cr_assert_eq(einsum(s, "a,b->a", x, y), multiply(s, x, sum_all(s, y)));
  const Node *w = weight(s, SHAPE(3, 1));
  cr_assert_eq(flat(s, einsum(s, "a,ab->b", x, w))->operands[0], einsum(s, "a,a->", x, flat(s, w)));
  cr_assert_eq(sum_all(s, einsum(s, "a,ab->b", x, weight(s, SHAPE(3, 4))))->operands[0]->op,
               OP_CONTRACT);
}

Test(builders, know_which_loops_change_a_value) {
  Graph *graph = s->graph;
  const Loop *loops[MAX_SCAN_DEPTH];
  for (int i = 0; i < MAX_SCAN_DEPTH; i++)
    loops[i] = graph_loop(graph, i ? loops[i - 1] : NULL, 2, false);
  const Node *value = add(s, graph_scan_index(graph, loops[3]), graph_scan_index(graph, loops[1]));
  cr_assert(value->inside == loops[3] && node_varies_in(value, loops[1]) &&
            !node_varies_in(value, loops[2]));
  const Node *scan = graph_scan(graph, loops[3], 0, NULL, NULL, NULL);
  cr_assert_null(scan->inside);
  cr_assert_eq(graph_scan_stack(graph, scan, value)->inside, loops[1]);
  cr_assert_eq(graph_scan_stack(graph, scan, input(s, SHAPE(3)))->op, OP_VIEW);
}

static const Node *drop_copies(Graph *graph, const Node *old, const Node *node, void *context) {
  (void)graph, (void)old, (void)context;
  return node->op == OP_COPY ? node->operands[0] : node;
}

Test(builders, simplify_again_when_a_deep_graph_is_rewritten) {
  const Node *y = real(s, 0);
  for (int i = 0; i < 100000; i++) y = add(s, unary(s, OP_COPY, y), real(s, 1));
  graph_rewrite(s->graph, &y, 1, drop_copies, NULL);
  cr_assert_eq(y, real(s, 100000));
}

Test(builders, abort_on_shapes_that_do_not_fit, .signal = SIGABRT) {
  fclose(stderr);
  add(s, input(s, SHAPE(2)), input(s, SHAPE(3)));
}
