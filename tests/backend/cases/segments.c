// Scatters whose indices are sorted first.
#include "tests/backend/cases/cases.h"
#include "tests/backend/cases/notation.h"

static const Node *indices(Sample *s, const Shape *shape, double extent) {
  return sample_column(s, TYPE_I32, shape, WHOLE(-1, extent)); // some are clamped
}

static const Node *take(Sample *s, const Node *x, const Node *rows) {
  return graph_gather(s->graph, x, rows, 0);
}

static void tables(Sample *s) {
  sample_begin(s, "one_table_twice");
  const Node *table = weight(s, SHAPE(150, 9));
  const Node *item = take(s, table, indices(s, SCALAR, 150));
  const Node *history = take(s, table, indices(s, SHAPE(2, 2), 150));
  sample_train(s, squash(s, multiply(s, item, history)), SMOOTH);
  sample_begin(s, "two_tables_by_one_index");
  const Node *user = indices(s, SCALAR, 5);
  sample_train(
      s, multiply(s, take(s, weight(s, SHAPE(5, 140)), user), take(s, weight(s, SHAPE(5)), user)),
      SMOOTH);
  sample_begin(s, "keys_for_several_tasks");
  const Node *rows = indices(s, SHAPE(7), 1500);
  const Node *x = input(s, SHAPE(7));
  sample_output(s, graph_batch_sum(s->graph, graph_scatter(s->graph, x, rows, 0, 1500)), ROUNDED);
  const Node *wide = graph_scatter(s->graph, input(s, SHAPE(7, 8)), rows, 0, 600);
  sample_output(s, take(s, wide, rows), ROUNDED);
}

static void graphs(Sample *s) {
  Graph *graph = s->graph;
  sample_begin(s, "weighted_neighbours");
  const Node *senders = indices(s, SHAPE(14), 6), *receivers = indices(s, SHAPE(14), 6);
  const Node *messages =
      multiply(s, take(s, input(s, SHAPE(6, 19)), senders), input(s, SHAPE(14, 1)));
  sample_train(s, squash(s, graph_scatter(graph, messages, receivers, 0, 6)), SMOOTH);
  sample_begin(s, "many_edges");
  const Node *many = indices(s, SHAPE(150), 520);
  const Node *sums = graph_scatter(graph, input(s, SHAPE(150, 8)), many, 0, 520);
  sample_output(s, take(s, sums, many), ROUNDED);
  sample_begin(s, "degrees");
  const Node *ones = graph_constant(graph, TYPE_I32, SHAPE(14, 8), 1);
  sample_output(s, graph_scatter(graph, ones, receivers, 0, 6), EXACTLY);
  sample_output(s, graph_scatter(graph, ones, receivers, 0, 1), EXACTLY);
  sample_begin(s, "fixed_mesh");
  const Node *fixed = graph_literal(graph, TYPE_I32, SHAPE(5), (double[]){3, 0, 3, 9, 1});
  sample_train(s, graph_scatter(graph, input(s, SHAPE(2, 5, 2, 4)), fixed, 1, 4), SMOOTH);
  sample_train(s, multiply(s, take(s, weight(s, SHAPE(4, 8)), fixed), input(s, SHAPE(8))), SMOOTH);
}

static void products(Sample *s) {
  Graph *graph = s->graph;
  sample_begin(s, "message_passing");
  const Node *x = input(s, SHAPE(5, 8));
  const Node *senders = indices(s, SHAPE(12), 5), *receivers = indices(s, SHAPE(12), 5);
  const Node *parts[] = {take(s, x, senders), input(s, SHAPE(12, 2)), take(s, x, receivers)};
  const Node *messages = affine(s, squash(s, affine(s, graph_concat(graph, parts, 3, 1), 9)), 8);
  sample_train(s, graph_scatter(graph, messages, receivers, 0, 5), SMOOTH);
  sample_begin(s, "neighbours_in_the_middle");
  const Node *near = graph_gather(graph, input(s, SHAPE(2, 3, 4)), indices(s, SHAPE(3, 2), 3), 1);
  sample_train(s, squash(s, einsum(s, "hnkc,hcd->dkhn", near, weight(s, SHAPE(2, 4, 3)))), SMOOTH);
  sample_begin(s, "few_words");
  const Node *words = take(s, weight(s, SHAPE(3, 8)), indices(s, SHAPE(7), 3));
  sample_train(s, squash(s, affine(s, words, 4)), SMOOTH);
}

void cases_segments(Sample *s) {
  tables(s);
  graphs(s);
  products(s);
}
