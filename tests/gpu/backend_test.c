// The GPU's kernels against the interpreter.
#include "ir/rewrite/rewrite.h"
#include "tests/backend/cases/cases.h"
#include "tests/backend/cases/notation.h"
#include "tests/gpu/checking.h"

#include "tests/backend/functions.h"
#include <stdlib.h>
#include <string.h>

TestSuite(backend, ON_GPU);

static Sample *sample_of(void (*cases)(Sample *)) {
  Sample *sample = sample_create(1);
  cases(sample);
  return sample;
}

#define X(name, rows)                                                                              \
  Test(backend, name) {                                                                            \
    check(sample_of(cases_##name), rows, #name, (Variant){.orders = (rows) > 17});                 \
  }
CASE_GROUPS(X)
#undef X

// These products are small, and would not be tiled unasked.
#define TILED(name, rows)                                                                          \
  Test(backend, tiled_##name) {                                                                    \
    check(sample_of(cases_##name), rows, "tiled_" #name,                                           \
          (Variant){.code.disabled = "gpu-direct"});                                               \
  }
TILED(products, 5)
TILED(convolutions_2d, 3)
TILED(grouped_convolutions, 3)

Test(backend, with_each_optimisation_off) {
  check(sample_of(cases_network), 5, "plain",
        (Variant){.code.disabled = "tiles,gpu-split,gpu-joining,gpu-chains,gpu-branches"});
}

Test(backend, scans_as_loops_of_launches) {
  check(sample_of(cases_nested_scans), 9, "unfused", (Variant){.code.disabled = "gpu-loops"});
}

Test(backend, random_graphs) {
  check_random(random_sample, "graph", 3, 9);
}

Test(backend, random_networks) {
  check_random(random_network, "network", 2, 5);
}

// Sums of products of these are exact even in TF32, which keeps 11 bits of each factor.
static const Node *coarse(Sample *s, const Shape *shape, bool batched) {
  Values values = {.low = -2, .high = 2, .step = 0x1p-4};
  return batched ? sample_column(s, TYPE_F32, shape, values) : sample_state(s, shape, values);
}

// Every shape of tile, each operand contiguous either way, with and without vectors and slices.
static void cases_tiles(Sample *s) {
  static const struct {
    const char *formula;
    int64_t a[2], b[2];
  } PRODUCTS[] = {
      {"ak,kb->ab", {2000, 20}, {20, 64}}, {"ka,bk->ab", {17, 60}, {2047, 17}},
      {"ak,bk->ab", {1999, 36}, {32, 36}}, {"ka,kb->ab", {9, 30}, {9, 2048}},
      {"ak,kb->ab", {63, 300}, {300, 31}}, {"ka,kb->ab", {500, 12}, {500, 100}},
      {"ak,kb->ab", {250, 33}, {33, 10}},
  };
  s->module.usual_rows = 48;
  for (int i = 0; i < COUNT_OF(PRODUCTS); i++) {
    sample_begin(s, arena_format(s->arena, "tiles_%d", i));
    const Node *a = coarse(s, SHAPE(PRODUCTS[i].a[0], PRODUCTS[i].a[1]), i % 2 == 0);
    const Node *b = coarse(s, SHAPE(PRODUCTS[i].b[0], PRODUCTS[i].b[1]), i % 2 == 1);
    sample_output(s, rectify(s, einsum(s, PRODUCTS[i].formula, a, b)), EXACTLY);
  }
  sample_begin(s, "padded_windows");
  const Node *image = coarse(s, SHAPE(9, 11, 8), true),
             *filters = coarse(s, SHAPE(3, 3, 8, 24), false);
  sample_output(s, convolve(s, image, filters, &(Window){{3, 3}, .same = true}), EXACTLY);
}

Test(backend, tiles_in_f32_and_tf32) {
  Sample *sample = sample_of(cases_tiles);
  const TfccProgram *program =
      gpu_program(sample, "tiles", (TargetOptions){.disabled = "gpu-direct"});
  Trials *trials = trials_create(sample, 2);
  check_on(program, trials, (Variant){.orders = 2}, "f32");
  check_on(program, trials, (Variant){.device.precision = PRECISION_TF32}, "tf32");
  sample_destroy(sample);
}

Test(backend, narrowed_products) {
  check(narrowed_sample(), 3, "bf16",
        (Variant){.code = {.disabled = "gpu-direct", .precision = PRECISION_BF16},
                  .device.precision = PRECISION_BF16});
}

Test(backend, tiles_through_registers) {
  check(sample_of(cases_tiles), 2, "registers", (Variant){.code.disabled = "gpu-direct,gpu-async"});
}

Test(backend, narrowed_products_in_four_bytes) {
  check(narrowed_sample(), 2, "bf16_wide",
        (Variant){.code = {.disabled = "gpu-direct,dots", .precision = PRECISION_BF16},
                  .device.precision = PRECISION_BF16});
}

// The factors are exact in TF32, but their sums are not, so another order would change bits.
static const Node *fine(Sample *s, const Shape *shape, bool batched) {
  Values values = {.low = -2, .high = 2, .step = 0x1p-9};
  return batched ? sample_column(s, TYPE_F32, shape, values) : sample_state(s, shape, values);
}

// Heavy at the usual rows: a layer's three products, a convolution, and one with long lines.
static void cases_heavy(Sample *s) {
  s->module.usual_rows = 1 << 15;
  sample_begin(s, "dense");
  const Node *x = fine(s, SHAPE(40, 96), true), *y = fine(s, SHAPE(40, 64), true);
  const Node *w = fine(s, SHAPE(96, 64), false);
  sample_output(s, einsum(s, "mk,kn->mn", x, w), ROUNDED);
  sample_output(s, einsum(s, "mn,kn->mk", y, w), ROUNDED);
  sample_output(s, graph_batch_sum(s->graph, einsum(s, "mk,mn->kn", x, y)), ROUNDED);
  sample_begin(s, "long_lines");
  sample_output(
      s, einsum(s, "mk,nk->mn", fine(s, SHAPE(9, 264), true), fine(s, SHAPE(40, 264), false)),
      ROUNDED);
  sample_begin(s, "convolution");
  sample_output(s,
                convolve(s, fine(s, SHAPE(6, 7, 16), true), fine(s, SHAPE(3, 3, 16, 32), false),
                         &(Window){{3, 3}, .same = true}),
                ROUNDED);
}

static void check_variants(PrecisionId precision) {
  Sample *sample = sample_of(cases_heavy);
  narrow_module(&sample->module, precision_of(precision));
  const char *name = formatted("variants_%s", precision_of(precision)->name);
  const TfccProgram *program = gpu_program(sample, name, (TargetOptions){.precision = precision});
  const TfccPlan *plan = &program->gpus->plans[entry_index(program, ENTRY_PREDICT)];
  int tuned = 0;
  for (int i = 0; i < plan->step_count; i++)
    tuned += plan->steps[i].launch && plan->steps[i].launch->variant_count > 1;
  cr_assert_geq(tuned, 3);
  Trials *trials = trials_create(sample, 3);
  for (int variant = 0; variant < 3; variant++) {
    Error error;
    setenv("TFCC_GPU_DEBUG", formatted("variant=%d", variant), 1);
    Device *device = gpu_device_open(program, &(GpuOptions){.precision = precision}, &error);
    cr_assert_not_null(device, "%s", error.message);
    trials_run(trials, device, variant ? MATCH_LAST_RUN_TOO : MATCH_INTERPRETER, name);
    device->close(device);
  }
  sample_destroy(sample);
}

#define VARIANTS(name, precision)                                                                  \
  Test(backend, variants_give_equal_bits_in_##name) {                                              \
    check_variants(precision);                                                                     \
  }
VARIANTS(f32, PRECISION_F32)
VARIANTS(tf32, PRECISION_TF32)
VARIANTS(bf16, PRECISION_BF16)

// Long enough that several blocks share them.
static void cases_long_sums(Sample *s) {
  sample_begin(s, "long_sums");
  const Node *x = coarse(s, SHAPE(3000, 12), true);
  s->module.usual_rows = 2;
  sample_output(s, sum_all(s, x), EXACTLY);
  sample_output(s, graph_reduce(s->graph, x, REDUCE_MAX, 1), EXACTLY);
  sample_output(s, graph_reduce(s->graph, x, REDUCE_ARGMAX, 3), EXACTLY);
  sample_output(s, sum_all(s, graph_cast(s->graph, x, TYPE_I32)), EXACTLY);
  sample_begin(s, "many_indices");
  const Node *indices = sample_column(s, TYPE_I32, SHAPE(150), WHOLE(0, 99));
  sample_train(s, graph_gather(s->graph, weight(s, SHAPE(100, 8)), indices, 0), SMOOTH);
  sample_begin(s, "many_keys");
  indices = sample_column(s, TYPE_I32, SHAPE(300), WHOLE(0, 4999));
  sample_train(s, graph_gather(s->graph, weight(s, SHAPE(5000, 2)), indices, 0), SMOOTH);
  sample_begin(s, "bias");
  sample_train(s, add(s, input(s, SHAPE(2500, 8)), weight(s, SHAPE(8))), SMOOTH);
}

Test(backend, long_sums) {
  check(sample_of(cases_long_sums), 4, "long_sums", (Variant){.orders = 2});
}

// The weights are more than any GPU's shared memory holds, so the loop reads them from both.
Test(backend, scans_with_cached_weights) {
  Sample *sample = sample_of(cases_wide_scan);
  const TfccProgram *program = gpu_program(sample, "cached", (TargetOptions){0});
  const TfccPlan *plan = &program->gpus->plans[entry_index(program, ENTRY_TRAIN)];
  int cached = 0;
  for (int i = 0; i < plan->step_count; i++)
    cached += plan->steps[i].kind == STEP_LOOP && plan->steps[i].launch &&
              plan->steps[i].launch->variants->cache_bytes >= 256 << 10;
  cr_assert_eq(cached, 2);
  check_on(program, trials_create(sample, 3), (Variant){.orders = 1}, "cached");
  sample_destroy(sample);
}

Test(backend, products_through_cublas) {
  check(sample_of(cases_products), 7, "cublas", (Variant){.code.blas = true});
}

Test(backend, with_tensors_apart) {
  setenv("TFCC_GPU_DEBUG", "separate", 1);
  check(sample_of(cases_network), 5, "apart", (Variant){0});
}

// A last batch of one row leaves a GPU none. Where there is only one GPU, it still sums through
// NCCL.
Test(backend, batches_shared_among_gpus) {
  setenv("STAND_IN_GPUS", "90,90,90", 1);
  setenv("TFCC_GPU_DEBUG", "nccl", 1);
  check(sample_of(cases_sharing), 35, "several", (Variant){.device.count = ALL_GPUS});
}

static void sweep_functions(const char *name, PrecisionId precision) {
  Error error;
  const TfccProgram *program = gpu_program_of(functions_source(), name, precision);
  Device *device = gpu_device_open(program, &(GpuOptions){0}, &error);
  cr_assert_not_null(device, "%s", error.message);
  check_functions(program, device, "GPU");
  device->close(device);
}

Test(backend, sweeps_every_function) {
  sweep_functions("functions", PRECISION_F32);
}

// ---- f64 ----

static Sample *in_f64(Sample *sample) {
  sample->precision = PRECISION_F64;
  return sample;
}

Test(backend, f64_sweeps_every_function) {
  sweep_functions("f64_functions", PRECISION_F64);
}

Test(backend, f64_arithmetic) {
  check(in_f64(sample_of(cases_arithmetic)), 5, "f64_arithmetic", (Variant){0});
}

Test(backend, f64_tiles) {
  check(in_f64(sample_of(cases_tiles)), 2, "f64_tiles", (Variant){.code.disabled = "gpu-direct"});
}

Test(backend, f64_long_sums) {
  check(in_f64(sample_of(cases_long_sums)), 4, "f64_long_sums", (Variant){0});
}

Test(backend, f64_products_through_cublas) {
  check(in_f64(sample_of(cases_products)), 7, "f64_cublas", (Variant){.code.blas = true});
}

Test(backend, f64_batches_shared_among_gpus) {
  setenv("STAND_IN_GPUS", "90,90,90", 1);
  setenv("TFCC_GPU_DEBUG", "nccl", 1);
  check(in_f64(sample_of(cases_sharing)), 35, "f64_several", (Variant){.device.count = ALL_GPUS});
}

static Sample *random_sample_in_f64(int seed) {
  return in_f64(random_sample(seed));
}

Test(backend, f64_random_graphs) {
  check_random(random_sample_in_f64, "f64_graph", 2, 9);
}
