// Sums of very many nearly equal terms, which drift if they are added one by one.
#include "tests/backend/cases/cases.h"
#include "tests/backend/cases/notation.h"

#include <math.h>

#define KELVIN BETWEEN(288, 289)
static const Tolerance CLOSE = {.relative = 4e-6};

void cases_drifting_sums(Sample *s) {
  sample_begin(s, "field");
  const Node *field = sample_column(s, TYPE_F32, SHAPE(300, 401, 3), KELVIN);
  sample_output(s, graph_reduce(s->graph, field, REDUCE_SUM, 3), CLOSE);
  const Node *series = graph_reshape(s->graph, field, SHAPE(120300, 3));
  sample_output(s, graph_reduce(s->graph, series, REDUCE_SUM, 1), CLOSE);
  sample_output(s, sum_all(s, graph_reshape(s->graph, field, SHAPE(360900))), CLOSE);
  sample_begin(s, "weighted");
  const Node *weights = sample_state(s, SHAPE(120300), BETWEEN(0.999, 1));
  sample_output(s, einsum(s, "k,ka->a", weights, series), ROUNDED);
  sample_begin(s, "regions");
  const Node *regions = sample_column(s, TYPE_I32, SHAPE(120300), WHOLE(0, 1));
  sample_output(s, graph_scatter(s->graph, series, regions, 0, 2), CLOSE);
  sample_output(s, graph_scatter(s->graph, series, regions, 0, 5000), CLOSE);
  sample_begin(s, "infinite");
  static const double SOME_INFINITE[] = {1, 2, 3, INFINITY};
  Values values = {.listed = SOME_INFINITE, .listed_count = COUNT_OF(SOME_INFINITE)};
  sample_output(s, sum_all(s, sample_column(s, TYPE_F32, SHAPE(40000), values)), EXACTLY);
}

void cases_large_batch(Sample *s) {
  sample_begin(s, "large_batch");
  const Node *x = sample_column(s, TYPE_F32, SHAPE(9), KELVIN);
  const Node *y = sample_column(s, TYPE_F32, SHAPE(2), BETWEEN(0.999, 1));
  sample_output(s, graph_batch_sum(s->graph, x), CLOSE);
  const Node *row = sample_column(s, TYPE_I32, SCALAR, WHOLE(0, 1));
  sample_output(s, graph_batch_sum(s->graph, graph_scatter(s->graph, x, row, 0, 3)), CLOSE);
  sample_output(s, graph_batch_sum(s->graph, einsum(s, "a,b->ab", x, y)), ROUNDED);
}
