// Exports graphs, imports them again, and runs both in the interpreter. With TFCC_EXPORT_CASES set,
// each also goes to that folder with its inputs and outputs, for onnx_runtime.py.
#include "compiler/interop/export/export.h"
#include "compiler/pipeline.h"
#include "ir/interpreter/interpreter.h"
#include "runtime/support/elements.h"
#include "tests/backend/cases/cases.h"
#include "tests/backend/models.h"
#include "tests/compiler/interop/onnx/interpreted.h"
#include "tests/support/sandbox.h"

enum { ROWS = 3 };

TestSuite(round_trip, IN_SANDBOX);

// ---- Graphs that a model's prediction could be ----

static const Node *clamped(Graph *graph, const Node *indices, int64_t extent) {
  indices = graph_binary(graph, OP_MAXIMUM, indices, graph_scalar(graph, TYPE_I32, 0));
  return graph_binary(graph, OP_MINIMUM, indices,
                      graph_scalar(graph, TYPE_I32, (double)extent - 1));
}

// The language has no `mix` or `narrow`, and checks its indices. Random numbers cannot be compared.
static const Node *as_in_a_model(Graph *graph, const Node *old, const Node *node, void *context) {
  (void)old, (void)context;
  const Node *const *x = node->operands;
  switch (node->op) {
  case OP_NARROW: return x[0];
  case OP_RANDOM: return graph_constant(graph, TYPE_F32, node->shape, 0.375);
  case OP_MIX:
    return graph_slice(graph, x[0], node->mix.axis, 0, node->shape->extents[node->mix.axis], 1, 1);
  case OP_GATHER:
  case OP_SCATTER:
    if (x[1]->op == OP_SCAN_INDEX && node_is_iteration_of(node, x[1]->scan.loop)) return node;
    int64_t extent = (node->op == OP_GATHER ? x[0] : node)->shape->extents[node->axis];
    return graph_rebuild(graph, node, (const Node *[]){x[0], clamped(graph, x[1], extent)});
  default: return node;
  }
}

// Predicts all that the sample's entries compute, and so its gradients too.
static void predict_everything(Sample *s, bool tests_for_nan) {
  Entry all = {.name = ENTRY_PREDICT};
  for (int i = 0; i < s->module.entries.count; i++) {
    NodeList roots = entry_roots(s->arena, &s->module.entries.items[i]);
    graph_rewrite(s->graph, roots.items, roots.count, as_in_a_model, NULL);
    for (int k = 0; k < roots.count; k++) {
      const Node *y = roots.items[k];
      if (tests_for_nan)
        y = graph_select(s->graph, graph_binary(s->graph, OP_EQUAL, y, y), y,
                         graph_scalar(s->graph, y->type, -7));
      PUSH(s->arena, all.outputs, (Output){.name = "y", .value = y});
    }
  }
  s->module.entries.items[SAMPLE_PREDICT] = all;
}

// ---- There and back ----

static NumberType number_type(const Sample *s, const Node *node) {
  return node->type == TYPE_F32 ? sample_real(s) : node->type == TYPE_U8 ? NUMBER_U8 : NUMBER_I32;
}

static void export_sample(Sample *s, SampleData data, const char *path, const char *data_name) {
  const void **weights = NEW_ARRAY(s->arena, const void *, s->module.variables.count);
  for (int i = 0; i < s->module.variables.count; i++) {
    const Node *node = s->module.variables.items[i].node;
    void *values = NEW_ARRAY(s->arena, double, shape_size(node->shape));
    for (int64_t k = 0; k < shape_size(node->shape); k++)
      element_store(number_type(s, node), values, k, data.variables[i][k]);
    weights[i] = values;
  }
  Model model = {.name = "sample", .real = sample_real(s), .module = s->module};
  PUSH(s->arena, model.options, (TfccOption){.name = "rate"});
  Error error;
  const OnnxModel *onnx = export_onnx(
      s->arena, &(Exported){&model, .weights = weights, .settings = data.settings}, &error);
  FILE *file = fopen(path, "w"), *outside = data_name ? fopen(data_name, "w") : NULL;
  cr_assert(onnx && file && onnx_write(onnx, file, outside, data_name, &error), "%s",
            error.message);
  fclose(file);
  if (outside) fclose(outside);
}

static double **predicted(Arena *arena, const Module *module, LeafValues leaves) {
  NodeList roots =
      entry_roots(arena, &(Entry){.outputs = module_entry(module, ENTRY_PREDICT)->outputs});
  double **values = NEW_ARRAY(arena, double *, roots.count);
  interpret(arena, module->graph, &leaves, roots.items, roots.count, values);
  return values;
}

static NamedArray rows_of(const char *name, const Node *node, const double *values) {
  int64_t shape[MAX_RANK + 1] = {node->batched ? ROWS : 1};
  memcpy(shape + 1, node->shape->extents, sizeof node->shape->extents);
  return (NamedArray){name, array_dense(values, NUMBER_F64, node->shape->rank + 1, shape)};
}

static void keep_case(Sample *s, const char *stem, SampleData data, double **outputs) {
  const Entry *entry = module_entry(&s->module, ENTRY_PREDICT);
  LIST(NamedArray) arrays = {0};
  for (int i = 0; i < s->module.columns.count; i++)
    PUSH(
        s->arena, arrays,
        rows_of(s->module.columns.items[i].name, s->module.columns.items[i].node, data.columns[i]));
  for (int i = 0; i < entry->outputs.count; i++)
    PUSH(s->arena, arrays,
         rows_of(formatted("output %d", i), entry->outputs.items[i].value, outputs[i]));
  Error error;
  cr_assert(safetensors_write(
                formatted("%s.safetensors", stem),
                &(SafetensorsContents){.tensors = arrays.items, .count = arrays.count}, &error),
            "%s", error.message);
  export_sample(s, data, formatted("%s.onnx", stem), NULL);
}

static void compare_import(Sample *s, LeafValues leaves, double **expected) {
  Import *import = import_in_process(s->arena, "sample.onnx", NULL, 0);
  cr_expect(!import->refusals.count, "%s\n%s", s->name,
            import->refusals.count ? import->refusals.items[0] : "");
  if (import->refusals.count) return;
  const Model *model =
      model_load_text(&(Diagnostics){.arena = s->arena, .out = stderr}, "imported.model",
                      import_text(import), NULL, 0, sample_real(s));
  cr_expect_not_null(model, "%s", s->name);
  if (!model) return;
  leaves.variables = variable_values(import, &model->module);
  double **found = predicted(s->arena, &model->module, leaves);
  const Entry *own = module_entry(&s->module, ENTRY_PREDICT);
  const Entry *other = module_entry(&model->module, ENTRY_PREDICT);
  cr_assert_eq(own->outputs.count, other->outputs.count, "%s", s->name);
  for (int i = 0; i < own->outputs.count; i++) {
    const Node *y = own->outputs.items[i].value, *z = other->outputs.items[i].value;
    cr_assert(shape_equal(y->shape, z->shape), "%s", s->name);
    int64_t size = shape_size(y->shape), wrong = 0;
    for (int64_t k = 0; k < ROWS * size; k++) {
      double wanted = expected[i][y->batched ? k : k % size],
             got = found[i][z->batched ? k : k % size];
      wrong += got != wanted && !(isnan(got) && isnan(wanted)) &&
               !(fabs(got - wanted) <= 1e-5 * (1 + fabs(wanted)));
    }
    cr_expect_eq(wrong, 0, "%s\n%s", s->name, import_text(import));
  }
}

static void check_sample(Sample *s, const char *name, bool imports) {
  SampleData data = sample_data(s, ROWS);
  LeafValues leaves = {.rows = ROWS,
                       .inputs = (const double *const *)data.columns,
                       .variables = (const double *const *)data.variables,
                       .settings = data.settings};
  double **expected = predicted(s->arena, &s->module, leaves);
  const char *folder = getenv("TFCC_EXPORT_CASES");
  if (folder) keep_case(s, formatted("%s/%s", folder, name), data, expected);
  export_sample(s, data, "sample.onnx", "sample.data"); // as weights past 2 GiB are
  if (imports) compare_import(s, leaves, expected);
  sample_destroy(s);
}

// First weights have zeros for biases and ones for scales, which would hide mistakes.
static void disturb_weights(Sample *s) {
  for (int i = 0; i < s->variables.count; i++) {
    const double *given = s->variables.items[i].given;
    if (!given) continue;
    int64_t count = shape_size(s->module.variables.items[i].node->shape);
    double *values = sample_draw(s, BETWEEN(-0.125, 0.125), count);
    for (int64_t k = 0; k < count; k++) values[k] += given[k];
    s->variables.items[i].given = values;
  }
}

Test(round_trip, random_models) {
  need_onnx();
  Seeds seeds = seeds_to_try(40);
  for (int seed = seeds.first; seed < seeds.end; seed++) {
    Sample *s = random_model(seed);
    const char *folder = getenv("TFCC_EXPORT_CASES");
    if (folder)
      write_text(formatted("%s/model_%d.model", folder, seed), read_whole("random.model", NULL));
    if (seed % 4 == 3) s->precision = PRECISION_F64;
    disturb_weights(s);
    check_sample(s, formatted("model_%d", seed), true);
  }
}

Test(round_trip, corners) {
  need_onnx();
  static const char *const BODIES[] = {
      "(conv2d(x, 3, 1) - 2) |> zero_padding2d(3) |> max_pooling2d(2, padding = \"same\")",
      "x[::-1, 1:] |> conv2d(3, 3, 2, padding = \"same\") |> conv2d_transpose(2, 2, strides = 5)",
      "grad(sum(sin(conv2d(x, 6, 3, dilation_rate = 2, groups = 2) |> max_pooling2d())), x)",
      "conv(x, reshape(x[:3, :3], [3, 3, 2, 1]))",
      "grad(sum(square(grad(sum(gru(x[0], 3, go_backwards = true)), x))), x)",
      "conv_lstm1d(x, 2, 2, mask = x[:, 0, 0] > 0)",
      "y = log(x + 0.8)\nnan_to_num(max_pooling2d(relu(y))) + nan_to_num(max(maximum(y, -1), [0, "
      "1]))",
      "for i in range(40) { x = sin(pad(x[1:2], [[1, 0], [0, 0], [0, 0]], constant_values = i)) "
      "}\nx",
      "for i in range(40) { x = mean(broadcast_to(sin(x), [2, 7, 7, 2]), 0) }\nx",
  };
  for (int i = 0; i < COUNT_OF(BODIES); i++) {
    Sample *s = runnable_model_sample(formatted("model m(x: f32[7, 7, 2]) {\n%s\n}", BODIES[i]));
    s->name = BODIES[i];
    disturb_weights(s);
    check_sample(s, formatted("corner_%d", i), true);
  }
}

Test(round_trip, random_graphs) {
  need_onnx();
  Seeds seeds = seeds_to_try(40);
  for (int seed = seeds.first; seed < seeds.end; seed++) {
    Sample *s = random_sample(seed);
    if (seed % 4 == 3) s->precision = PRECISION_F64;
    predict_everything(s, false);
    check_sample(s, formatted("graph_%d", seed), false);
  }
}

Test(round_trip, cases) {
  need_onnx();
#define X(name, rows) {#name, cases_##name},
  static const struct {
    const char *name;
    void (*add)(Sample *s);
  } GROUPS[] = {CASE_GROUPS(X)};
#undef X
  for (int i = 0; i < COUNT_OF(GROUPS); i++) {
    Sample *s = sample_create((uint64_t)i);
    GROUPS[i].add(s);
    predict_everything(s, GROUPS[i].add == cases_reductions);
    check_sample(s, GROUPS[i].name, false);
  }
}
