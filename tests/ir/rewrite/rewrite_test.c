#include "ir/rewrite/rewrite.h"

#include "ir/graph/labelled.h"
#include "ir/graph/verify.h"
#include "tests/backend/cases/cases.h"
#include "tests/ir/fixture.h"

static const Target EVERYTHING = {.caches.l3 = 8 << 20,
                                  .vector_bytes = 32,
                                  .precision.accumulate = NUMBER_F32,
                                  .uses = {[USE_VECTORS] = true,
                                           [USE_WINOGRAD] = true,
                                           [USE_SHARED_WINDOWS] = true,
                                           [USE_PHASE_SPLITTING] = true,
                                           [USE_RECOMPUTATION] = true,
                                           [USE_SORTED_SCATTERS] = true,
                                           [USE_MATMULS_ON_ROWS] = true}};

TestSuite(rewrite, WITH_SAMPLE);

static NodeList training_roots(const Module *module) {
  return entry_roots(s->arena, module_entry(module, ENTRY_TRAIN));
}

// Checks the rewritten training step against the first one, and returns all its nodes.
static NodeList rewritten(void) {
  enum { ROWS = 2 };
  const Module *module = rewrite_module(&s->module, &EVERYTHING);
  const char *fault = verify_module(module);
  cr_assert_null(fault, "%s: %s", s->name, fault);
  SampleData data = sample_data(s, ROWS);
  LeafValues bindings = {.rows = ROWS,
                         .inputs = (const double *const *)data.columns,
                         .variables = (const double *const *)data.variables,
                         .settings = data.settings};
  NodeList roots[] = {training_roots(&s->module), training_roots(module)};
  double **values[2];
  for (int i = 0; i < 2; i++) {
    values[i] = NEW_ARRAY(s->arena, double *, roots[i].count);
    interpret(s->arena, s->graph, &bindings, roots[i].items, roots[i].count, values[i]);
  }
  for (int i = 0; i < roots[0].count; i++) {
    const Node *root = roots[0].items[i];
    cr_assert_eq(root->batched, roots[1].items[i]->batched);
    int64_t wrong = 0;
    for (int64_t k = 0; k < shape_size(root->shape) * (root->batched ? ROWS : 1); k++)
      wrong += !(fabs(values[0][i][k] - values[1][i][k]) <= 1e-10 * (1 + fabs(values[0][i][k])));
    cr_assert_eq(wrong, 0, "%s: %ld elements of result %d", s->name, (long)wrong, i);
  }
  return graph_order(s->graph, roots[1].items, roots[1].count);
}

static int count_of(const NodeList *nodes, Op op) {
  int count = 0;
  for (int i = 0; i < nodes->count; i++) count += nodes->items[i]->op == op;
  return count;
}

static void train_convolution(const Shape *image, int64_t filters, Window window) {
  const Shape *shape = SHAPE(window.size[0], window.size[1], image->extents[2], filters);
  const Node *y = convolve(s, input(s, image), kernel(s, shape, shape_span(shape, 0, 3)), &window);
  sample_train(s, squash(s, y), SMOOTH);
}

Test(rewrite, takes_all_three_products_of_a_wide_convolution_through_winograd) {
  train_convolution(SHAPE(11, 12, 48), 48, (Window){.size = {3, 3}, .same = true});
  NodeList nodes = rewritten();
  // Each product has three transforms on two axes, and the gradients share that of dy.
  cr_assert_eq(count_of(&nodes, OP_MIX), (3 * 3 - 1) * 2);
}

Test(rewrite, takes_filters_of_other_sizes_through_winograd) {
  train_convolution(SHAPE(8, 9, 48), 48, (Window){.size = {5, 4}, .same = true});
  NodeList nodes = rewritten();
  cr_assert_eq(count_of(&nodes, OP_MIX), (3 * 3 - 1) * 2);
}

Test(rewrite, transforms_each_plane_of_a_volume_once) {
  const Node *x = input(s, SHAPE(8, 8, 6, 16));
  const Window window = {.size = {3, 3, 3}, .same = true};
  sample_train(s, convolve(s, x, kernel(s, SHAPE(3, 3, 3, 16, 16), 432), &window), SMOOTH);
  NodeList nodes = rewritten();
  cr_assert_gt(count_of(&nodes, OP_MIX), 0);
  for (int i = 0; i < nodes.count; i++)
    if (nodes.items[i]->op == OP_MIX && nodes.items[i]->batched)
      cr_assert_leq(shape_size(nodes.items[i]->shape), (int64_t)6 * 6 * 2 * 2 * (6 + 2) * 16);
}

Test(rewrite, multiplies_no_zero_taps_in_a_strided_gradient) {
  train_convolution(SHAPE(12, 12, 4), 5, (Window){.size = {3, 3}, .stride = 2, .same = true});
  NodeList nodes = rewritten();
  double multiplies = 0;
  for (int i = 0; i < nodes.count; i++) {
    if (nodes.items[i]->op != OP_CONTRACT) continue;
    Einsum einsum = einsum_of(nodes.items[i]);
    multiplies += einsum_multiplies(&einsum);
  }
  cr_assert_eq(multiplies, 3 * (6 * 6) * (3 * 3) * (4 * 5));
}

Test(rewrite, takes_depthwise_gradients_as_windowed_products) {
  for (int64_t stride = 1; stride <= 2; stride++) {
    const Window window = {.size = {3, 5}, .stride = stride, .same = true};
    const Node *x = input(s, SHAPE(9, 10, 4));
    sample_train(s, convolve(s, x, kernel(s, SHAPE(3, 5, 1, 4), 15), &window), SMOOTH);
  }
  NodeList nodes = rewritten();
  cr_assert_eq(count_of(&nodes, OP_FOLD), 0);
}

Test(rewrite, computes_an_activation_again_behind_a_statistic_of_the_batch) {
  const Node *x = affine(s, input(s, SHAPE(5, 6)), 7);
  x = squash(s, subtract(s, x, batch_mean(s, graph_reduce(s->graph, x, REDUCE_SUM, 1))));
  sample_train(s, affine(s, squash(s, affine(s, x, 3)), 2), SMOOTH);
  NodeList nodes = rewritten();
  cr_assert_eq(count_of(&nodes, OP_TANH), 3); // the second one stands behind a product
}

Test(rewrite, leaves_a_narrow_convolution_direct) {
  train_convolution(SHAPE(11, 12, 3), 4, (Window){.size = {3, 3}});
  NodeList nodes = rewritten();
  cr_assert_eq(count_of(&nodes, OP_MIX), 0);
}

Test(rewrite, never_stores_the_windows_of_an_input_gradient) {
  for (int64_t stride = 1; stride <= 3; stride++)
    for (int64_t size = stride + 1; size <= 5; size++)
      for (int same = 0; same < 2; same++)
        train_convolution(SHAPE(11, 13, 2), 2,
                          (Window){.size = {size, size}, .stride = stride, .same = same});
  NodeList nodes = rewritten();
  cr_assert_eq(count_of(&nodes, OP_FOLD), 0);
}

Test(rewrite, splits_a_large_sum) {
  const Node *x = sample_state(s, SHAPE(64, 65, 67), AROUND_ZERO);
  sample_assign(s, sample_state(s, SCALAR, AROUND_ZERO), sum_all(s, x));
  NodeList nodes = rewritten();
  cr_assert_gt(count_of(&nodes, OP_REDUCE), 1);
}

Test(rewrite, multiplies_at_the_nodes_of_a_graph_and_never_at_its_edges) {
  enum { NODES = 7, EDGES = 31 };
  const Node *x = input(s, SHAPE(NODES, 8)), *ends[2], *parts[2];
  for (int i = 0; i < 2; i++) {
    ends[i] = sample_column(s, TYPE_I32, SHAPE(EDGES), WHOLE(0, NODES - 1));
    parts[i] = graph_gather(s->graph, x, ends[i], 0);
  }
  const Node *messages = affine(s, squash(s, affine(s, graph_concat(s->graph, parts, 2, 1), 9)), 8);
  sample_train(s, squash(s, graph_scatter(s->graph, messages, ends[1], 0, NODES)), SMOOTH);
  NodeList nodes = rewritten();
  cr_assert_eq(count_of(&nodes, OP_CONTRACT), 9);
  for (int i = 0; i < nodes.count; i++)
    for (int side = 0; nodes.items[i]->op == OP_CONTRACT && side < 2; side++)
      cr_assert_neq(shape_size(nodes.items[i]->operands[side]->shape) % EDGES, 0);
}

Test(rewrite, gives_a_large_table_one_scatter) {
  const Node *table = weight(s, SHAPE(900, 3)), *y = real(s, 1);
  const Shape *shapes[] = {SCALAR, SHAPE(2), SHAPE(3, 2)};
  for (int i = 0; i < COUNT_OF(shapes); i++) {
    const Node *rows = sample_column(s, TYPE_I32, shapes[i], WHOLE(0, 3));
    y = multiply(s, y, graph_gather(s->graph, table, rows, 0));
  }
  sample_train(s, y, SMOOTH);
  NodeList nodes = rewritten();
  cr_assert_eq(count_of(&nodes, OP_SCATTER), 1);
}

Test(rewrite, joins_many_parts_a_few_at_a_time) {
  const Node *parts[139];
  for (int i = 0; i < COUNT_OF(parts); i++) parts[i] = input(s, SHAPE(2, 1 + i % 3));
  sample_train(s, squash(s, graph_concat(s->graph, parts, COUNT_OF(parts), 1)), SMOOTH);
  NodeList nodes = rewritten();
  for (int i = 0; i < nodes.count; i++) cr_assert_leq(nodes.items[i]->operand_count, 8);
}

Test(rewrite, keeps_the_values_of_random_networks) {
  Seeds seeds = seeds_to_try(12);
  for (int seed = seeds.first; seed < seeds.end; seed++) {
    sample_destroy(s);
    s = random_network(seed);
    rewritten();
  }
}
