// Rewrites, plans and kernels together, with the simulator in place of a back end.
#include "ir/graph/verify.h"
#include "ir/rewrite/rewrite.h"
#include "tests/backend/cases/cases.h"
#include "tests/backend/harness.h"
#include "tests/backend/simulator/simulator.h"

#include <criterion/criterion.h>

// Narrow vectors and small caches let small graphs reach what large ones do on a real processor.
#define IN_F32 .precision = {PRECISION_F32, "f32", NUMBER_F32, NUMBER_F32}
#define WITH(NAME) [USE_##NAME] = true
static const Target TARGETS[] = {
    {IN_F32, .cores = 4, .caches = {64, 32 << 10, 64 << 10, 8 << 20}, .vector_bytes = 16,
     .panel_vectors = 1,
     .uses = {WITH(VECTORS), WITH(PANELS), WITH(PADDED_STRIDES), WITH(WINOGRAD), WITH(FUSED_TOTALS),
              WITH(MICROBATCHES), WITH(PARTIAL_ACCUMULATORS)}},
    {IN_F32, .uses_blas = true, .across_ranks = true},
    {IN_F32, .cores = 8, .caches = {64, 32 << 10, 4 << 20, 8 << 20}, .vector_bytes = 32,
     .panel_vectors = 2,
     .uses = {WITH(VECTORS), WITH(PANELS), WITH(MICROBATCHES), WITH(PARTIAL_ACCUMULATORS)},
     .across_ranks = true},
    {IN_F32, .caches = {64, 256, 4}, .uses = {WITH(MICROBATCHES), WITH(JOINED_LAUNCHES)}},
    {IN_F32},
};

static void simulate(Sample *s, int64_t rows, int first_target, int count) {
  Trials *trials = trials_create(s, rows);
  for (int i = first_target; i < first_target + count; i++) {
    const Target *target = &TARGETS[i % COUNT_OF(TARGETS)];
    const Plan *plan = plan_module(rewrite_module(&s->module, target), target);
    const char *fault = verify_module(plan->module);
    cr_assert_null(fault, "%s: %s", s->name, fault);
    Device *device = simulator_open(plan);
    trials_run(trials, device, MATCH_INTERPRETER, arena_format(s->arena, "target %d", i));
    device->close(device);
  }
  sample_destroy(s);
}

static void simulate_group(void (*add_cases)(Sample *)) {
  Sample *s = sample_create(1);
  add_cases(s);
  s->module.usual_rows = 20000; // so that sums over the batch go by micro-batches
  simulate(s, 6, 0, 2);
}

#define SIMULATE(name)                                                                             \
  Test(lowering, of_##name) {                                                                      \
    simulate_group(cases_##name);                                                                  \
  }
SIMULATE(arithmetic)
SIMULATE(functions)
SIMULATE(moves)
SIMULATE(reductions)
SIMULATE(pooling)
SIMULATE(indexing)
SIMULATE(sharing)
SIMULATE(products)
SIMULATE(convolutions_1d_3d)
SIMULATE(grouped_convolutions)
SIMULATE(scans)
SIMULATE(nested_scans)
SIMULATE(second_derivatives)

Test(lowering, of_random_graphs) {
  Seeds seeds = seeds_to_try(150);
  for (int seed = seeds.first; seed < seeds.end; seed++) simulate(random_sample(seed), 6, seed, 1);
}
