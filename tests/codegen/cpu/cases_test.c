// Machine code against the interpreter.
#include "compiler/pipeline.h"
#include "compiler/stages.h"
#include "ir/rewrite/rewrite.h"
#include "tests/backend/cases/cases.h"
#include "tests/backend/cases/notation.h"
#include "tests/backend/harness.h"
#include "tests/backend/models.h"
#include "tests/backend/ranks.h"
#include "tests/support/sandbox.h"

#include "tests/backend/functions.h"
#include <stdlib.h>
#include <string.h>

TestSuite(cpu, IN_SANDBOX);

static bool can_run(const char *cpu) {
#ifdef __x86_64__
  return strncmp(cpu, "x86-64-v2", 9) == 0 || strcmp(cpu, "native") == 0 ||
         (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
#else
  return strcmp(cpu, "native") == 0;
#endif
}

static Device *open_cpu(const TfccProgram *program, int threads) {
  Error error;
  setenv("TFCC_EXACT_THREADS", "1", true);
  Device *device = cpu_device_open(program, threads, &error);
  cr_assert_not_null(device, "%s", error.message);
  return device;
}

// Any number of threads must give the bits of one. With one row, two of three ranks have none.
static void check(Sample *s, Trials *trials, TargetOptions options) {
  static const int THREADS[] = {1, 2, 3, 8, 19};
  if (!can_run(options.cpus)) options.cpus = "native";
  const TfccProgram *program = load_program(s, &options);
  const char *label = formatted("%s on %s without %s", s->name, options.cpus,
                                options.disabled ? options.disabled : "nothing");
  for (int i = 0; i < COUNT_OF(THREADS); i++) {
    Device *device = open_cpu(program, THREADS[i]);
    trials_run(trials, device, i ? MATCH_LAST_RUN_TOO : MATCH_INTERPRETER,
               formatted("%s, %d threads", label, THREADS[i]));
    device->close(device);
  }
  if (!options.across_ranks) return;
  Device *ranks[] = {open_cpu(program, 1), open_cpu(program, 2), open_cpu(program, 1)};
  Device *job = ranks_device_open(program, ranks, COUNT_OF(ranks));
  trials_run(trials, job, MATCH_INTERPRETER, formatted("%s, on ranks", label));
  job->close(job);
}

// The processors in turn, every other time with one optimisation left out, and sometimes on ranks.
static TargetOptions variant(int number) {
  static const char *const CPUS[] = {"x86-64-v2", "x86-64-v4-on-v3", "x86-64-v3", "x86-64-v2-toy"};
  int round = number / COUNT_OF(CPUS);
  int switches = 1;
  while (optimization_name(switches) && strncmp(optimization_name(switches), "gpu-", 4) != 0)
    switches++;
  return (TargetOptions){.cpus = CPUS[number % COUNT_OF(CPUS)],
                         .disabled = round % 2 ? optimization_name(round / 2 % switches) : NULL,
                         .across_ranks = number % 5 < 2};
}

static void check_group(void (*add_cases)(Sample *), int64_t rows, int number) {
  Sample *s = sample_create(1);
  add_cases(s);
  Trials *trials = trials_create(s, rows);
  check(s, trials, (TargetOptions){.cpus = "native"});
  Seeds seeds = seeds_to_try(1);
  for (int seed = seeds.first; seed < seeds.end; seed++)
    check(s, trials, variant(seed + 7 * number));
  sample_destroy(s);
}

// Each group has another processor, and the functions have all.
static void check_group_in_f64(void (*add_cases)(Sample *), int64_t rows, int number) {
  Sample *s = sample_create(1);
  s->precision = PRECISION_F64;
  add_cases(s);
  Trials *trials = trials_create(s, rows);
  if (number % 2 == 0 || add_cases == cases_functions)
    check(s, trials, (TargetOptions){.cpus = "native"});
  Seeds seeds = seeds_to_try(add_cases == cases_functions ? 3 : number % 2);
  for (int seed = seeds.first; seed < seeds.end; seed++)
    check(s, trials, variant(seed + 7 * number));
  sample_destroy(s);
}

#define X(name, rows)                                                                              \
  Test(cpu, name) {                                                                                \
    check_group(cases_##name, rows, __COUNTER__);                                                  \
  }
CASE_GROUPS(X)
#undef X

#define X(name, rows)                                                                              \
  Test(cpu, f64_##name) {                                                                          \
    check_group_in_f64(cases_##name, rows, __COUNTER__);                                           \
  }
CASE_GROUPS(X)
#undef X

Test(cpu, reads_nothing_for_a_half_vector_of_padding) {
  Sample *s = sample_create(1);
  const Node *x = input(s, SHAPE(1, 3));
  View padded = view_identity(2);
  sample_output(s, scale(s, graph_view(s->graph, x, SHAPE(3, 9), &padded), 2), EXACTLY);
  check(s, trials_create(s, 9), (TargetOptions){.cpus = "x86-64-v4-on-v3"});
  sample_destroy(s);
}

// Outside the folded tensor, lanes hold 0 / 0 until they are masked.
Test(cpu, drops_the_quotients_of_padding) {
  static const char *const CPUS[] = {"x86-64-v2", "x86-64-v3", "x86-64-v4-on-v3", "native"};
  Sample *s = sample_create(1);
  const Node *x = softmax(s, weight(s, SHAPE(3, 24, 3)));
  View skewed = {.source_axis = {0, 1, 1}, .stride = {1, 1, -1}, .offset = {1, 3}};
  const Node *folded = graph_fold(s->graph, x, SHAPE(5, 3), &skewed);
  sample_output(s, multiply(s, input(s, SHAPE(5, 3)), folded), ROUNDED);
  Trials *trials = trials_create(s, 2);
  for (int i = 0; i < COUNT_OF(CPUS); i++) check(s, trials, (TargetOptions){.cpus = CPUS[i]});
  sample_destroy(s);
}

Test(cpu, tiles_bulky_values) {
  TargetOptions toy = {.cpus = "x86-64-v2-toy"};
  for (int i = 0; i < BULKY_MODELS; i++) {
    bool is_masked = false;
    Sample *s = bulky_model(i, 1 + i % 2, &is_masked);
    TargetList cpus;
    cr_assert(choose_cpus(s->arena, &toy, &cpus, IGNORED_ERROR));
    Tiling tiling = tiling_of(s, cpus.items);
    cr_expect_gt(tiling.nests, 0, "%s", s->name);
    cr_expect_eq(tiling.whole_loops == 0, is_masked, "%s", s->name);
    Trials *trials = trials_create(s, 3);
    check(s, trials, toy);
    if (i < 2)
      check(s, trials, (TargetOptions){toy.cpus, .disabled = "chunks", .across_ranks = true});
    sample_destroy(s);
  }
}

static void drop_dense_twins(const TfccProgram *program, TfccProgram *copy, Arena *arena) {
  TfccTarget *target = arena_copy(arena, program->cpus, sizeof *target);
  TfccPlan *plans = arena_copy(arena, target->plans, (size_t)target->plan_count * sizeof *plans);
  int twins = 0;
  for (TfccPlan *plan = plans; plan < plans + target->plan_count; plan++) {
    TfccStep *steps = arena_copy(arena, plan->steps, (size_t)plan->step_count * sizeof *steps);
    for (int i = 0; i < plan->step_count; i++) {
      twins += steps[i].kernel.dense != NULL;
      steps[i].kernel.dense = NULL;
    }
    plan->steps = steps;
  }
  cr_expect_eq(twins, 2); // of the product and of its gradient
  target->plans = plans;
  *copy = *program;
  copy->cpus = target;
}

Test(cpu, gives_the_same_bits_whether_it_skips_zeros_or_not) {
  static const int64_t WIDTHS[] = {784, 2306, 5000};
  for (int i = 0; i < COUNT_OF(WIDTHS); i++) {
    Sample *s = sample_create(1);
    const Node *x =
        sample_column(s, TYPE_U8, SHAPE(WIDTHS[i]), (Values){.high = 3, .step = 1, .zeros = 0.5});
    sample_train(s, affine(s, to_real(s, x), 70), SMOOTH);
    Trials *trials = trials_create(s, 45);
    TfccProgram programs[2] = {*load_program(s, &(TargetOptions){.cpus = "native"})};
    drop_dense_twins(&programs[0], &programs[1], s->arena);
    for (int skips = 0; skips < 2; skips++) {
      Device *device = open_cpu(&programs[skips], 2);
      trials_run(trials, device, skips ? MATCH_LAST_RUN_TOO : MATCH_INTERPRETER, "bytes");
      device->close(device);
    }
    sample_destroy(s);
  }
}

static int stretches_of(Sample *s, TargetOptions options) {
  TargetList cpus;
  cr_assert(choose_cpus(s->arena, &options, &cpus, IGNORED_ERROR));
  return tiling_of(s, cpus.items).stretches;
}

Test(cpu, takes_examples_tile_by_tile) {
  Seeds seeds = seeds_to_try(16);
  int tiled = 0;
  for (int seed = seeds.first; seed < seeds.end; seed++) {
    Sample *s = seed % 2 ? random_model(seed) : random_network(seed);
    s->module.usual_rows = 1 + seed % 3 * 7;
    TargetOptions toy = {.cpus = "x86-64-v2-toy", .across_ranks = seed % 5 == 0};
    if (stretches_of(s, toy)) {
      tiled++;
      check(s, trials_create(s, 3), toy);
    }
    sample_destroy(s);
  }
  cr_expect_geq(tiled, (seeds.end - seeds.first) / 5);
}

Test(cpu, tiles_a_volume_and_a_long_table_at_real_sizes) {
  static const char *const MODELS[] = {
      "model m(x: f32[16, 16, 20, 16]) {\n"
      "  x |> conv3d(16, 3, padding = \"same\", use_bias = false) |> group_normalization(groups = "
      "4)\n"
      "    |> tanh() |> conv3d(3, 1) |> global_average_pooling3d()\n",
      "model m(x: f32[3000, 24]) {\n"
      "  y = x |> dense(96, activation = tanh) |> layer_normalization() |> dropout(0.2)\n"
      "  mean(softmax(dense(y, 40)) * dense(y, 40), 0)\n"};
  for (int i = 0; i < COUNT_OF(MODELS); i++) {
    Sample *s = runnable_model_sample(
        formatted("%s}\ntrain { loss = mse, optimizer = sgd(), batch_size = 1 }\n", MODELS[i]));
    cr_expect_geq(stretches_of(s, (TargetOptions){.cpus = "native"}), 2);
    cr_expect_eq(stretches_of(s, (TargetOptions){.cpus = "native", .disabled = "stretches"}), 0);
    Trials *trials = trials_create(s, 2);
    check(s, trials, (TargetOptions){.cpus = "native"});
    s->module.usual_rows = 16;
    if (i == 1) cr_expect_geq(stretches_of(s, (TargetOptions){.cpus = "native"}), 1);
    check(s, trials, (TargetOptions){.cpus = "native"});
    sample_destroy(s);
  }
}

static Sample *rollout(int side, int steps, const char *recompute) {
  return runnable_model_sample(formatted(
      "def turn(u, nothing) {\n"
      "  change = u |> conv2d(32, 3, padding = \"same\", activation = tanh) |> dropout(0.1)\n"
      "  [u + 0.1 * conv2d(change, 2, 3, padding = \"same\"), mean(u)]\n"
      "}\n"
      "model m(u: f32[%d, %d, 2]) { scan(turn, u, length = %d, recompute = %s)[1] }\n"
      "train { loss = mse, optimizer = sgd(), batch_size = 16 }\n",
      side, side, steps, recompute));
}

static int64_t bytes_for_each_row(Sample *s) {
  TargetList cpus;
  cr_assert(choose_cpus(s->arena, &(TargetOptions){.cpus = "native"}, &cpus, IGNORED_ERROR));
  const Plan *plan = plan_for(&s->module, cpus.items);
  const EntryPlan *train =
      &plan->entries[module_entry(&s->module, ENTRY_TRAIN) - s->module.entries.items];
  int64_t bytes = train->row_bytes + train->scratch_bytes;
  sample_destroy(s);
  return bytes;
}

Test(cpu, recomputes_a_long_scan) {
  Sample *s = rollout(16, 12, "true");
  check(s, trials_create(s, 3), (TargetOptions){.cpus = "native", .across_ranks = true});
  sample_destroy(s);
  cr_expect_lt(20 * bytes_for_each_row(rollout(64, 600, "none")),
               bytes_for_each_row(rollout(64, 600, "false")));
  cr_expect_eq(bytes_for_each_row(rollout(64, 60, "none")),
               bytes_for_each_row(rollout(64, 60, "false")));
}

static bool shows(Sample *s, TargetOptions options, Stage stage, const char *words) {
  char *text = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&text, &size);
  cr_assert(print_stage(out, &s->module, options, stage, IGNORED_ERROR));
  fclose(out);
  bool found = strstr(text, words) != NULL;
  free(text);
  return found;
}

Test(cpu, takes_a_large_batch_in_m_blocks) {
  Sample *s = sample_create(1);
  s->module.usual_rows = 8;
  sample_train(s, affine(s, input(s, SHAPE(1024)), 70), SMOOTH);
  Trials *trials = trials_create(s, 130); // two M-blocks of 48 rows, and part of a third
  TargetOptions with = {.cpus = "native"}, without = {.cpus = "native", .disabled = "bands"};
  cr_expect(shows(s, with, STAGE_KERNEL, "for m_block"));
  cr_expect_not(shows(s, without, STAGE_KERNEL, "for m_block"));
  check(s, trials, with);
  check(s, trials, without);
  sample_destroy(s);
}

Test(cpu, transposes_in_registers) {
  Sample *s = sample_create(1);
  sample_output(s, graph_transpose(s->graph, input(s, SHAPE(37, 50)), (int[]){1, 0}), EXACTLY);
  const Node *cube = graph_transpose(s->graph, input(s, SHAPE(19, 9, 4)), (int[]){2, 1, 0});
  sample_output(s, add(s, cube, input(s, cube->shape)), EXACTLY);
  Trials *trials = trials_create(s, 3);
  TargetOptions without = {.cpus = "native", .disabled = "transposes"};
  cr_expect(shows(s, (TargetOptions){.cpus = "native"}, STAGE_KERNEL, "butterfly"));
  cr_expect_not(shows(s, without, STAGE_KERNEL, "butterfly"));
  for (int i = 0; i < 3; i++) check(s, trials, variant(i));
  sample_destroy(s);
}

// Its weight gradient takes K-blocks, and prefetches a panel whose terms are rows.
Test(cpu, takes_a_long_batch_in_k_blocks) {
  Sample *s = sample_create(1);
  s->module.usual_rows = 800;
  sample_train(s, einsum(s, "k,kn->n", input(s, SHAPE(60)), kernel(s, SHAPE(60, 70), 60)), SMOOTH);
  Trials *trials = trials_create(s, 900);
  TargetOptions options = {.cpus = "native", .disabled = "chunks"};
  cr_expect(shows(s, options, STAGE_SCHEDULE, "K-block"));
  check(s, trials, options);
  sample_destroy(s);
}

// Blocks of whole and of shorter tiles, K-blocks of which the last is short, and two summed axes.
// Packing depends on the size of the cache, so the target is not the native one.
Test(cpu, packs_the_operand_of_a_wide_gradient) {
  for (int has_positions = 0; has_positions < 2; has_positions++) {
    Sample *s = sample_create(1);
    s->module.usual_rows = has_positions ? 4 : 400;
    const Node *x = input(s, has_positions ? SHAPE(45, 197) : SHAPE(301));
    int64_t depth = x->shape->extents[has_positions];
    const Node *w = kernel(s, SHAPE(depth, 523), depth);
    sample_train(s, einsum(s, has_positions ? "mk,kn->mn" : "k,kn->n", x, w), SMOOTH);
    Trials *trials = trials_create(s, has_positions ? 5 : 190);
    TargetOptions with = {.cpus = "x86-64-v3", .disabled = has_positions ? NULL : "chunks"};
    cr_expect(shows(s, with, STAGE_SCHEDULE, "packed block"));
    cr_expect_not(
        shows(s, (TargetOptions){with.cpus, .disabled = "packing"}, STAGE_SCHEDULE, "packed"));
    check(s, trials, with);
    with.cpus = "x86-64-v4-on-v3";
    check(s, trials, with);
    sample_destroy(s);
  }
}

Test(cpu, joins_reductions_into_row_kernels) {
  static const char *const LAYERS[] = {"layer_normalization(y)", "rms_normalization(y)",
                                       "softmax(y)", "log_softmax(y)"};
  for (int i = 0; i < COUNT_OF(LAYERS); i++) {
    Sample *s = runnable_model_sample(
        formatted("model m(x: f32[96, 20]) {\n  y = dense(x, 200)\n  dense(%s, 3)\n}\n"
                  "train { loss = mse, optimizer = sgd(), batch_size = 16 }\n",
                  LAYERS[i]));
    TargetOptions with = {.cpus = "native"}, without = {.cpus = "native", .disabled = "rows"};
    cr_expect(shows(s, with, STAGE_KERNEL, "for row_tile"), "%s", LAYERS[i]);
    cr_expect_not(shows(s, without, STAGE_FUSED, "tiles of rows"));
    check(s, trials_create(s, 6), with);
    sample_destroy(s);
  }
}

// With dot products where this processor has them, with their imitation, and with multiply-adds.
// The batch size decides whether rows are paired, and whether that happens in micro-batches.
Test(cpu, narrowed_products) {
  static const struct {
    const char *cpu;
    int64_t usual_rows;
  } VARIANTS[] = {{"native", 512},
                  {"native", 6},
                  {"x86-64-v4-on-v3", 32},
                  {"x86-64-v2", 32},
                  {"x86-64-v4-amx-on-v3", 512}};
  Sample *s = narrowed_sample();
  Trials *trials = trials_create(s, 14);
  TargetOptions with = {.cpus = "x86-64-v4-bf16", .precision = PRECISION_BF16}, without = with;
  without.disabled = "dots";
  cr_expect(shows(s, with, STAGE_SCHEDULE, "dot products"));
  cr_expect_not(shows(s, without, STAGE_SCHEDULE, "dot products"));
  with.cpus = "x86-64-v4-amx";
  cr_expect(shows(s, with, STAGE_ASM, "tdpbf16ps"));
  for (int i = 0; i < COUNT_OF(VARIANTS); i++) {
    s->module.usual_rows = VARIANTS[i].usual_rows;
    check(s, trials, (TargetOptions){.cpus = VARIANTS[i].cpu, .precision = PRECISION_BF16});
  }
  sample_destroy(s);
}

// Whole and partial registers of a matrix unit along M, N and K, K-blocks, and an odd last row.
Test(cpu, narrowed_products_at_real_sizes) {
  static const struct {
    Shape x;
    int64_t units, usual_rows, rows;
  } LAYERS[] = {
      {{1, {1000}}, 129, 96, 100}, {{2, {45, 200}}, 75, 4, 3}, {{1, {5200}}, 40, 128, 35}};
  for (int i = 0; i < COUNT_OF(LAYERS); i++) {
    Sample *s = sample_create(1);
    const Shape *shape = &LAYERS[i].x;
    int64_t depth = shape->extents[shape->rank - 1];
    const Node *w = sample_weight(s, SHAPE(depth, LAYERS[i].units), BETWEEN(-1, 1));
    const Node *y = einsum(s, shape->rank == 1 ? "k,kn->n" : "mk,kn->mn", input(s, shape), w);
    sample_train(s, y, SMOOTH);
    narrow_module(&s->module, precision_of(PRECISION_BF16));
    s->module.usual_rows = LAYERS[i].usual_rows;
    check(s, trials_create(s, LAYERS[i].rows),
          (TargetOptions){"native", .precision = PRECISION_BF16});
    TargetOptions imitated = {"x86-64-v4-amx-on-v3", .precision = PRECISION_BF16};
    cr_expect(shows(s, imitated, STAGE_SCHEDULE, "matrix unit"));
    check(s, trials_create(s, LAYERS[i].rows), imitated);
    sample_destroy(s);
  }
}

Test(cpu, without_each_optimization) {
  for (int i = 0; i < OPTIMIZATION_COUNT; i++) {
    if (strncmp(optimization_name(i), "gpu-", 4) == 0) continue;
    Sample *s = random_network(i);
    check(s, trials_create(s, 5),
          (TargetOptions){.cpus = "native", .disabled = optimization_name(i)});
    sample_destroy(s);
  }
}

// At this batch size the activations are computed again, and kernels prefetch for each other.
Test(cpu, normalized_convolutions) {
  Sample *s = runnable_model_sample(
      "def unit(x, layer) { x |> layer() |> batch_normalization(epsilon = 0.3) |> silu() }\n"
      "model m(x: f32[12, 12, 16]) {\n"
      "  y = unit(x, conv2d(filters = 16, kernel_size = 3, padding = \"same\", use_bias = false))\n"
      "  unit(x + y, depthwise_conv2d(kernel_size = 3, strides = 2, use_bias = false))\n"
      "    |> conv2d(8, 1) |> global_average_pooling2d()\n"
      "}\n"
      "train { loss = mse, optimizer = sgd(), batch_size = 512 }\n");
  Trials *trials = trials_create(s, 7);
  TargetOptions with = {.cpus = "native"}, without = {.cpus = "x86-64-v3", .disabled = "streaming"};
  cr_expect(shows(s, with, STAGE_FUSED, "of the next micro-batch"));
  cr_expect_not(shows(s, without, STAGE_FUSED, "fetch"));
  check(s, trials, with);
  check(s, trials, without);
  sample_destroy(s);
}

// The squares of these values would keep no digit of their variance.
Test(cpu, normalizes_a_batch_far_from_zero) {
  Sample *s = runnable_model_sample(
      "model m(x: f32[20, 20, 3]) {\n"
      "  y = batch_normalization(floor(64 * x) + 100000, momentum = 0, center = false)\n"
      "  add_loss(mean(y * y))\n"
      "  x\n"
      "}\n"
      "train { loss = none, optimizer = sgd() }\n");
  check(s, trials_create(s, 9), (TargetOptions){.cpus = "native"});
  sample_destroy(s);
}

static void check_random(Sample *(*make)(int seed), int usual_count, int most_rows,
                         PrecisionId precision) {
  Seeds seeds = seeds_to_try(usual_count);
  for (int seed = seeds.first; seed < seeds.end; seed++) {
    Sample *s = make(seed);
    s->precision = precision;
    check(s, trials_create(s, 2 + sample_below(s, most_rows - 1)), variant(seed));
    sample_destroy(s);
  }
}

static Sample *equation(const char *residual) {
  return runnable_model_sample(
      formatted("model m(point: f32[3]) {\n x, y, t = point\n"
                " h = [x, y, t] |> dense(24, activation = tanh) |> dense(24)\n"
                " u = t * dense(sin(h), 1)[0] + x * y\n"
                " add_loss(square(%s))\n u\n}\n"
                "train {\n loss = none\n optimizer = sgd()\n}\n",
                residual));
}

// The interpreter takes all derivatives in reverse mode.
Test(cpu, takes_derivatives_in_the_mode_with_less_work) {
  Sample *s = equation("grad(u, t) + u * grad(u, x) - 0.1 * grad(grad(grad(u, x), x), x)");
  cr_expect_not_null(module_entry(&s->module, ENTRY_TRAIN)->in_forward_mode);
  check(s, trials_create(s, 19), (TargetOptions){.cpus = "native"});
  sample_destroy(s);
  s = equation("norm(grad(u, point)) - 1");
  cr_expect_null(module_entry(&s->module, ENTRY_TRAIN)->in_forward_mode);
  sample_destroy(s);
}

Test(cpu, gathers_by_indices_that_were_transposed_in_registers) {
  Sample *s = runnable_model_sample(
      "model m(x: f32[5, 17, 1], word: i32) {\n"
      "  means = x |> separable_conv1d(6, 2) |> transpose() |> global_average_pooling2d()\n"
      "  dense(segment_sum(means, (iota([5]) + word) % 3, 3), 3)\n"
      "}\ntrain { loss = mse, optimizer = sgd(), batch_size = 1 }\n");
  s->precision = PRECISION_F64;
  TargetOptions options = {.cpus = "x86-64-v3", .precision = PRECISION_F64};
  cr_expect(shows(s, options, STAGE_KERNEL, "butterfly(i32_arg"));
  check(s, trials_create(s, 8), options);
  sample_destroy(s);
}

Test(cpu, random_graphs) {
  check_random(random_sample, 12, 40, PRECISION_F32);
}

Test(cpu, random_networks) {
  check_random(random_network, 6, 10, PRECISION_F32);
}

Test(cpu, random_models) {
  check_random(random_model, 5, 12, PRECISION_F32);
}

Test(cpu, random_procedures) {
  check_random(random_procedure, 3, 12, PRECISION_F32);
}

Test(cpu, bf16_random_models) {
  static const char *const CPUS[] = {"x86-64-v4-amx-on-v3", "native", "x86-64-v4-on-v3"};
  Seeds seeds = seeds_to_try(2);
  for (int seed = seeds.first; seed < seeds.end; seed++) {
    Sample *s = random_bf16_model(seed);
    check(s, trials_create(s, 3), (TargetOptions){.cpus = CPUS[seed % COUNT_OF(CPUS)]});
    sample_destroy(s);
  }
}

Test(cpu, bf16_rounds_the_operands_of_a_moved_product_once) {
  Sample *s = random_bf16_model(121524);
  cr_assert(strstr(s->name, "segment_sum"), "the seed must give a scatter of a product");
  check(s, trials_create(s, 3), (TargetOptions){.cpus = "x86-64-v3"});
  sample_destroy(s);
}

Test(cpu, f64_random_graphs) {
  check_random(random_sample, 6, 40, PRECISION_F64);
}

Test(cpu, f64_random_networks) {
  check_random(random_network, 3, 10, PRECISION_F64);
}

Test(cpu, f64_random_models) {
  check_random(random_model, 3, 12, PRECISION_F64);
}

static void sweep_functions(PrecisionId precision) {
  static const char *const CPUS[] = {"x86-64-v2", "x86-64-v3", "x86-64-v4-on-v3", "native"};
  Sample *s = model_sample(functions_source(), precision);
  for (int i = 0; i < COUNT_OF(CPUS); i++) {
    if (!can_run(CPUS[i])) continue;
    const TfccProgram *program = load_program(s, &(TargetOptions){.cpus = CPUS[i]});
    Device *device = open_cpu(program, 2);
    check_functions(program, device, CPUS[i]);
    device->close(device);
  }
  sample_destroy(s);
}

Test(cpu, sweeps_every_function) {
  sweep_functions(PRECISION_F32);
}

Test(cpu, f64_sweeps_every_function) {
  sweep_functions(PRECISION_F64);
}

// Tuned for a small batch a sum is one kernel's, and for a large one it goes through partial
// accumulators.
Test(cpu, a_large_batch_does_not_drift) {
  Sample *s = sample_create(1);
  cases_large_batch(s);
  Trials *trials = trials_create(s, 200000);
  check(s, trials, (TargetOptions){.cpus = "native"});
  s->module.usual_rows = 50000;
  check(s, trials, (TargetOptions){.cpus = "native"});
  sample_destroy(s);
}
